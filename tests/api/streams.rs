use std::io::{BufRead, BufReader, Lines};

use crate::harness::*;

struct Stream(Lines<BufReader<reqwest::blocking::Response>>);

impl Stream {
    fn open(user: &Client, last: Option<&Value>) -> Self {
        let user = last.map_or(user.clone(), |last| user.with_header("Last-Event-ID", last["id"].as_str().unwrap()));
        let response = user.open("/v1/consumers/c/stream");
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self(BufReader::new(response).lines())
    }

    /// Fewer if it ends.
    fn take(&mut self, count: usize) -> Vec<Value> {
        let mut id = String::new();
        let lines = self.0.by_ref().map_while(Result::ok);
        let data = lines.filter_map(|line| {
            id = line.strip_prefix("id: ").unwrap_or(&id).to_owned();
            let notification: Value = line.strip_prefix("data: ")?.parse().unwrap();
            assert_eq!(notification["id"], id);
            Some(notification)
        });
        data.take(count).collect()
    }
}

fn numbers(notifications: &[Value]) -> Value {
    notifications.iter().map(|it| it["data"]["n"].clone()).collect()
}

fn scene() -> (Gateway, Client) {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({})).ok();
    (gateway, user)
}

#[test]
fn a_stream_resumes_after_the_last_that_was_received_even_across_priorities_and_a_crash() {
    let (mut gateway, user) = scene();
    user.report("s", json!([{"n": 0}, {"n": 1}]));
    let mut stream = Stream::open(&user, None);
    let mut got = stream.take(2);
    user.report("s?priority=9", json!([{"n": 2}, {"n": 3}]));
    got.extend(stream.take(2));
    assert_eq!(numbers(&got), json!([0, 1, 2, 3]));
    assert!(user.pull("c", json!({})).is_empty());

    gateway.crash_and_restart();
    let user = gateway.user("user");
    user.report("s", json!({"n": 4}));
    let again = Stream::open(&user, Some(&got[2])).take(2);
    assert_eq!((numbers(&again), &again[0]["id"]), (json!([3, 4]), &got[3]["id"]));
    // What a closed stream has not had acknowledged is in the queue again.
    assert_eq!(numbers(&user.pull("c", json!({"wait": "PT60S"}))), json!([3, 4]));
}

#[test]
fn a_new_stream_takes_over_and_a_suspension_ends_one() {
    let (gateway, user) = scene();
    user.publish("s", "application/ld+json", "{\r\n\"@id\": \"urn:a\",\n\"urn:n\": 1}").is(202);
    let mut old = Stream::open(&user, None);
    let first = old.take(1);
    let mut new = Stream::open(&gateway.user("user"), None);
    assert_eq!(new.take(1), first);
    assert!(old.take(1).is_empty());

    gateway.admin().enter("admin/principals/user", json!({"suspended": true}));
    assert!(new.take(1).is_empty());
    gateway.admin().delete("/v1/admin/principals/user").is(204);
    user.with_header("Last-Event-ID", "7").get("/v1/consumers/c/stream").refused(422, "Last-Event-ID");
}
