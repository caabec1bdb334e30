//! How the console is served. What it does in a browser is tested in `tests/browser`.

use crate::harness::Gateway;

/// The addresses that a page names.
fn addresses(page: &str) -> Vec<&str> {
    ["href=\"", "src=\""]
        .iter()
        .flat_map(|key| page.split(key).skip(1))
        .filter_map(|rest| rest.split('"').next())
        .collect()
}

#[test]
fn the_console_and_all_that_it_names_are_served_without_a_token_at_relative_addresses() {
    let gateway = Gateway::start();
    let page = gateway.anonymous().open("/console");
    assert_eq!(page.headers()["content-type"], "text/html; charset=utf-8");
    let page = page.text().unwrap();
    assert!(addresses(&page).contains(&"console/main.js"), "{page}");
    for address in addresses(&page) {
        assert!(address.starts_with("console/"), "{address}");
        assert_eq!(gateway.anonymous().open(&format!("/{address}")).status(), 200, "{address}");
    }
    assert_eq!(gateway.anonymous().get("/console/main.js").header("content-type"), "text/javascript; charset=utf-8");
}

#[test]
fn the_console_may_run_only_its_own_files_and_is_never_framed() {
    let gateway = Gateway::start();
    for path in ["/console", "/console/main.js", "/console/icon.svg"] {
        let reply = gateway.anonymous().get(path);
        let policy: Vec<_> = reply.header("content-security-policy").split("; ").collect();
        for rule in [
            "default-src 'none'",
            "script-src 'self'",
            "style-src 'self'",
            "connect-src 'self'",
            "frame-ancestors 'none'",
            "require-trusted-types-for 'script'",
            "trusted-types 'none'",
        ] {
            assert!(policy.contains(&rule), "{path} lacks {rule}");
        }
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
        assert_eq!(reply.header("referrer-policy"), "no-referrer");
    }
}

#[test]
fn a_file_that_the_browser_has_is_not_sent_again() {
    let gateway = Gateway::start();
    let first = gateway.anonymous().get("/console/main.js");
    let returning = gateway.anonymous().with_header("If-None-Match", &format!("\"old\", W/{}", first.header("etag")));
    assert_eq!(returning.open("/console/main.js").status(), 304);
    assert_eq!(returning.open("/console/icon.svg").status(), 200);
}

#[test]
fn nothing_else_is_served_below_the_console() {
    let gateway = Gateway::start();
    for path in ["/console/missing.js", "/console/styles", "/console/..%2Fmod.rs"] {
        gateway.anonymous().get(path).refused(404, "no route");
    }
}
