//! Input that would abort, hang or swell the libraries underneath.

use crate::harness::*;

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

/// Each construct that can hold itself, as the content of a WHERE clause.
fn nestings(depth: usize) -> Vec<String> {
    let patterns =
        ["{ ", "?s ?p ?o OPTIONAL { ", "?s ?p ?o MINUS { ", "{} UNION { ", "GRAPH ?g { ", "FILTER NOT EXISTS { "];
    let calls =
        ["(", "!(", "-(", "STR(", "SUBSTR(?o, ", "REGEX(?o, ", "IF(?o, 1, ", "COALESCE(", "?o IN (", "xsd:string("];
    let patterns = patterns.map(|open| nested(open, "?s ?p ?o", " }", depth));
    let calls = calls.map(|open| format!("?s ?p ?o FILTER({})", nested(open, "?o", ")", depth)));
    let others = [
        nested("{ SELECT * { ", "?s ?p ?o", " } }", depth / 2),
        format!("?s {} ?o", nested("(", ":p", ")*", depth)),
        format!("?s {} ?o", nested("^(", ":p", ")", depth)),
        format!("?s :p {}", nested("[ :p ", "?o", " ]", depth)),
        format!("?s :p {}", nested("( ", "?o", " )", depth)),
    ];
    [&patterns[..], &calls[..], &others[..]].concat()
}

#[test]
fn no_query_ends_the_process_or_makes_it_fail() {
    let gateway =
        Gateway::with(&["--max-nesting", "256", "--query-budget", "200000", "--subscription-budget", "50000"]);
    let user = gateway.user("user");
    gateway.admin().know("k", ":a :p :a .").ok();
    user.source("s");
    let chains = [
        vec!["{ ?s ?p ?o }"; 3000].join("UNION"),
        vec!["?s ?p ?o"; 3000].join("."),
        format!("?s ?p ?o FILTER(?o{})", "+1".repeat(20_000)),
        format!("?s ?p ?o FILTER(?o{})", "||?o".repeat(10_000)),
        format!("?s :p{} ?o", "/:p".repeat(10_000)),
        format!("?s :p{} ?o", "|:p".repeat(10_000)),
        format!("?s ?p ?o {}", "OPTIONAL{?s ?p ?o}".repeat(3000)),
        (0..20).map(|n| format!("VALUES ?v{n} {{ 1 2 3 4 5 6 7 8 9 }}")).collect(),
    ];
    for clause in [nestings(60), nestings(254), nestings(2000), chains.into()].concat() {
        // A syntax error at the core makes the parser try every other reading on its way out.
        for clause in [clause.replacen("?o)", "?o?)", 1).replacen("?o }", "?o ? }", 1), clause] {
            let query = format!("SELECT (COUNT(*) AS ?n) {{ {clause} }}");
            for reply in [user.query(&query), user.subscribe("a", json!({"sparql": prefixed(&query)}))] {
                assert!(reply.status < 500, "{}: {}", &clause[..60], reply.text);
            }
        }
        user.state("s", ":b :p :b .");
    }
}

#[test]
fn a_document_that_would_recurse_or_swell_is_refused() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    let laughs: String =
        (1..12).map(|n| format!("<!ENTITY e{n} \"{}\">", format!("&e{};", n - 1).repeat(10))).collect();
    let chained: Vec<_> = (0..5000).map(|n| format!("\"t{n}\": \"t{}:x\"", n + 1)).collect();
    let long = "x".repeat(1 << 20);
    for (media_type, body, status, words) in [
        (TURTLE, format!("<urn:a> <urn:p> {} .", nested("[ <urn:p> ", "1", " ]", 5000)), 413, "--max-nesting"),
        (TURTLE, format!("@prefix : <urn:{long}> . {}", ":a :b :c . ".repeat(5000)), 413, "out of proportion"),
        ("application/ld+json", nested("{\"urn:p\": ", "1", "}", 5000), 413, "--max-nesting"),
        (
            "application/ld+json",
            format!("{{\"@context\": {{{}}}, \"t0\": 1}}", chained.join(",")),
            413,
            "--max-nesting",
        ),
        ("application/rdf+xml", nested("<a>", "", "</a>", 5000), 413, "--max-nesting"),
        ("application/rdf+xml", format!("<!DOCTYPE a [<!ENTITY e0 \"ha\">{laughs}]><a>&e11;</a>"), 413, "entities"),
        ("application/rdf+xml", "<!DOCTYPE a [<!ENTITY e SYSTEM \"a.txt\">]><a>&e;</a>".into(), 422, "external"),
    ] {
        user.publish("s", media_type, body.clone()).refused(status, words);
        gateway.admin().send("PUT", "/v1/admin/knowledge/k", media_type, body).refused(status, words);
    }
}
