use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::{Captures, Regex};

use super::suite;
use crate::harness::*;

const PASSWORD: &str = "only-for-tests-0123456789";

/// With a new time, and the digest that goes with that.
fn with_new_digest(body: &str) -> String {
    let nonce = STANDARD.decode(&texts(body, "Nonce")[0]).unwrap();
    let created = jiff::Timestamp::now().to_string();
    let body = body.replace(&texts(body, "Password")[0], &password_digest(&nonce, &created, PASSWORD));
    body.replace(&texts(&body, "Created")[0], &created)
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn the_recorded_requests_of_real_clients_are_served() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    gateway.admin().put("/v1/admin/principals/demo/password", json!({"password": PASSWORD})).is(201);
    let mut files: Vec<_> =
        std::fs::read_dir(suite("wsn/client-requests")).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    let addresses = Regex::new(r"http://127\.0\.0\.1:18765/([\w/]*)").unwrap();
    let mut resource = String::new();
    for file in &files {
        let text = std::fs::read_to_string(file).unwrap().replace("\r\n", "\n");
        let (head, body) = text.split_once("\n\n").unwrap();
        let operation = file.file_stem().unwrap().to_str().unwrap().rsplit('-').next().unwrap();
        let is_for_the_broker = ["Subscribe", "Notify", "CreatePullPoint", "RegisterPublisher"].contains(&operation);
        let to = if is_for_the_broker { format!("{}/soap", gateway.url) } else { resource.clone() };
        let body = addresses
            .replace_all(body, |found: &Captures<'_>| if &found[1] == "consumer" { &receiver.url } else { &to });
        let (client, body) = match body.contains("UsernameToken") {
            true => (gateway.anonymous(), with_new_digest(&body)),
            false => (gateway.user("user"), body.into_owned()),
        };
        let headers = head.lines().skip(1).filter_map(|line| line.split_once(": "));
        let headers = headers.filter(|(name, _)| !["Host", "Content-Length"].contains(name));
        let client = headers.fold(client, |client, (name, value)| client.with_header(name, value));
        let reply = client.send("POST", &to[gateway.url.len()..], "", body);
        assert_eq!(reply.status, if operation == "Notify" { 202 } else { 200 }, "{}: {}", file.display(), reply.text);
        if operation != "Notify" {
            assert_eq!(reply.texts(&format!("{operation}Response")).len(), 1);
            resource = reply.texts("Address").into_iter().next().unwrap_or(resource);
        }
    }
    assert!(files.len() > 30 && !receiver.answered(200, 4).is_empty());
}
