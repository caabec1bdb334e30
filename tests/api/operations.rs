use crate::harness::*;

#[test]
fn health_and_readiness_need_no_token() {
    let gateway = Gateway::start();
    for path in ["/healthz", "/readyz"] {
        assert_eq!(gateway.anonymous().get(path).is(200)["status"], "ok");
    }
}

#[test]
fn the_committed_openapi_document_is_the_one_that_is_served() {
    let served = serde_json::to_string_pretty(&Gateway::start().anonymous().get("/openapi.json").ok()).unwrap() + "\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/infod.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(committed == served, "openapi/infod.json is stale; run `UPDATE_OPENAPI=1 cargo test openapi`");

    let document: Value = serde_json::from_str(&served).unwrap();
    for reference in served.split("\"$ref\": \"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference} is not in the document");
    }
}

#[test]
fn the_docs_page_needs_nothing_from_the_internet() {
    let gateway = Gateway::start();
    let page = gateway.anonymous().get("/docs").text;
    let links = regex::Regex::new(r#"(?:src|href)="([^"]+)""#).unwrap();
    let links: Vec<_> = links.captures_iter(&page).map(|found| found[1].to_owned()).collect();
    assert!(links.len() > 3);
    for link in links {
        assert!(!link.contains("//"), "{link}");
        gateway.anonymous().get(&format!("/docs/{link}")).is(200);
    }
}

#[test]
fn the_log_has_request_ids_and_no_token_or_payload() {
    let gateway = Gateway::with(&["--log-level", "debug"]);
    let user = gateway.user("user").with_header("X-Request-Id", "trace-7");
    user.source("s");
    user.state("s", ":a :p 'confidential' .");
    user.publish("s", TURTLE, "confidential").refused(400, "");
    let reply = user.get("/v1/knowledge/sparql?query=ASK%7B%3Fs%20%3Fp%20'confidential'%7D");
    assert_eq!(reply.header("x-request-id"), "trace-7");

    let log = gateway.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ours = lines.iter().filter(|line| line["span"]["request_id"] == "trace-7" && line["span"]["caller"] == "user");
    assert_eq!(ours.map(|line| &line["status"]).collect::<Vec<_>>(), [201, 202, 400, 200]);
    assert!([&user.token.unwrap(), SECRET, "confidential"].iter().all(|secret| !log.contains(secret)), "{log}");
}

#[cfg(unix)]
#[test]
fn a_signal_ends_waiting_pulls_and_then_the_process() {
    use std::io::{Read, Write};

    let mut gateway = Gateway::start();
    let user = gateway.user("user");
    user.put("/v1/consumers/c", json!({})).ok();
    let token = user.token.unwrap();
    let body = r#"{"wait": "PT5M"}"#;
    let mut connection = std::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    let head =
        format!("Host: a\r\nAuthorization: Bearer {token}\r\nExpect: 100-continue\r\nContent-Length: {}", body.len());
    write!(connection, "POST /v1/consumers/c/pull HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    // The gateway asks for the body once the request is in its handler.
    connection.read_exact(&mut [0; 12]).unwrap();
    connection.write_all(body.as_bytes()).unwrap();

    assert!(gateway.terminate().success());
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("200 OK") && answer.ends_with(r#"{"items":[]}"#), "{answer}");
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_gateway_that_is_still_waiting_for_its_database() {
    let database = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://infod@{}/infod", database.local_addr().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let flags = ["serve", "--listen", "127.0.0.1:0", "--jwt-secret", SECRET, "--database-url", &url];
    let mut process = command().current_dir(&folder).args(flags).spawn().unwrap();
    let _unanswered = database.accept().unwrap();
    assert!(terminate(&mut process).success());
}

#[test]
fn an_overloaded_gateway_refuses_publishers_and_still_serves_consumers() {
    use std::io::Write;

    let gateway = Gateway::with(&["--max-load-bytes", "200000"]);
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({})).ok();
    // Alone, a request may be larger than the bound.
    user.report("s", json!({"text": "x".repeat(300_000)}));

    let head = format!(
        "Host: a\r\nAuthorization: Bearer {}\r\nContent-Type: text/plain\r\nContent-Length: 200000",
        user.token.as_ref().unwrap()
    );
    // Of two that come at once, the one that is to stall may be the one that is refused.
    let (stalled, refusal) = eventually("the overload", || {
        let mut stalled = std::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
        write!(stalled, "POST /v1/data-sources/s/events HTTP/1.1\r\n{head}\r\n\r\n{}", "x".repeat(134_465)).ok()?;
        // An empty batch takes room, and publishes nothing.
        (0..20).map(|_| user.publish("s", JSON, "[]")).find(|reply| reply.status != 202).map(|reply| (stalled, reply))
    });
    refusal.refused(503, "--max-load-bytes");
    assert_eq!((refusal.header("retry-after"), user.drain("c").len()), ("1", 1));
    drop(stalled);
    eventually("room", || (user.publish("s", JSON, "{}").status == 202).then_some(()));
}

#[test]
fn batches_that_do_not_fit_in_memory_together_take_turns_and_all_arrive() {
    let gateway = Gateway::with(&["--max-work-bytes", "1000000"]);
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({})).ok();
    let batches = [
        (CSV, format!("n{}", "\n1".repeat(400))),
        ("application/x-ndjson", "{\"n\": 1}\n".repeat(400)),
        (JSON, json!(vec![json!({"n": 1}); 400]).to_string()),
        (JSON, json!({"n": 1}).to_string()),
    ];
    std::thread::scope(|scope| {
        for (media_type, body) in batches.iter().chain(&batches) {
            scope.spawn(|| user.publish("s", media_type, body.clone()).is(202));
        }
    });
    // A refused one gives its memory back.
    user.publish("s", CSV, format!("n{}\n1,2,3", "\n1".repeat(400))).refused(422, "row 401");
    user.publish("s", CSV, batches[0].1.clone()).is(202);
    assert_eq!(user.drain("c").len(), 7 * 400 + 2);
}
