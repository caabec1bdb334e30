//! What is refused about connections, inputs and their consumers. No broker is needed for that.

use super::*;

/// A gateway with the connection `bus` to a server that accepts and never answers.
fn with_connection(fields: Value) -> (Gateway, std::net::TcpListener, Value) {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = Gateway::posting("1h");
    let mut connection = json!({"url": format!("nats://{}", server.local_addr().unwrap())});
    connection.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    gateway.officer().enter("admin/connections/bus", connection.clone());
    (gateway, server, connection)
}

fn reading(topic: &str) -> Value {
    json!({"input": {"connection": "bus", "topic": topic}})
}

fn writing(topic: &str) -> Value {
    json!({"endpoint": {"connection": "bus", "topic": topic}})
}

#[test]
fn a_connection_is_for_its_users_within_their_prefixes() {
    let (gateway, _server, mut connection) =
        with_connection(json!({"users": ["ann", {"name": "bob", "topics": ["plant."]}]}));
    let [ann, bob, eve] = ["ann", "bob", "eve"].map(|name| gateway.user(name));
    assert_eq!(ann.get("/v1/admin/connections/bus").status, 403);
    eve.put("/v1/data-sources/e", reading("plant.a")).refused(403, "is not among the `users`");
    eve.put("/v1/consumers/e", writing("plant.a")).refused(403, "is not among the `users`");
    for topic in [">", "*.a", "plant", "office.a"] {
        bob.put("/v1/data-sources/s", reading(topic)).refused(403, "may use only topics that start with");
    }
    bob.enter("data-sources/s", reading("plant.>"));
    ann.put("/v1/consumers/c", writing("$JS.API.STREAM.DELETE.in")).refused(422, "the broker's own");
    assert!(eve.get("/v1/data-sources/s").ok()["input"].is_null());
    assert_eq!(eve.get("/v1/data-sources/s/input").status, 403);
    assert_eq!(gateway.admin().delete("/v1/admin/connections/bus").status, 409);

    connection["users"] = json!(["ann"]);
    gateway.admin().enter("admin/connections/bus", connection);
    input_fails(&bob, "is not among the `users`");
}

#[test]
fn nobody_gives_a_connection_claims_that_they_lack_and_explain_names_its_cap() {
    let (gateway, _server, mut connection) = with_connection(json!({"users": ["ann"], "clearance": "CONFIDENTIAL"}));
    connection["clearance"] = "SECRET".into();
    assert_eq!(gateway.admin().put("/v1/admin/connections/bus", connection).status, 403);
    let ann = gateway.cleared("ann", "SECRET");
    ann.source("s");
    forward(&ann, json!({}));
    let explain = |classification: &str| {
        ann.post(&format!("/v1/subscriptions/out/explain?source=s&classification={classification}"), json!({"n": 1}))
            .ok()
    };
    let withheld = explain("SECRET");
    assert!(withheld["stage"] == "label" && withheld["reasons"].to_string().contains("connection"), "{withheld}");
    assert_eq!(explain("CONFIDENTIAL")["matched"], true);
}

#[test]
fn explain_takes_the_attributes_of_a_message() {
    let gateway = Gateway::start();
    let ann = gateway.user("ann");
    let subscription = json!({"filter": "attribute('Site') = 'north'"});
    ann.subscribe("c", subscription.clone()).ok();
    let matches =
        |query: &str| ann.post(&format!("/v1/subscriptions/c/explain?{query}"), json!({})).ok()["matched"] == true;
    assert_eq!([matches(r#"attributes={"SITE":"north"}"#), matches("")], [true, false]);
    let draft = json!({"subscription": subscription, "payload": "{}", "attributes": {"site": "south"}});
    let answer = ann.post("/v1/explain", draft).ok();
    assert!(answer["reasons"][0].as_str().unwrap().contains("south"), "{answer}");
}

#[test]
fn credentials_are_not_shown_or_sent_to_another_server() {
    let credentials = json!({"username": "infod", "password": "Nightjar"});
    let (gateway, _server, _) = with_connection(json!({"credentials": credentials}));
    let admin = gateway.admin();
    let feed = Receiver::answering(Some(204));
    for path in ["/v1/admin/connections", "/v1/admin/connections/bus", "/v1/admin/audit"] {
        assert!(!admin.get(path).ok().to_string().contains("Nightjar"), "{path}");
    }
    admin
        .put("/v1/admin/connections/bus", json!({"url": feed.url.replace("http", "nats").replace("/hook", "")}))
        .refused(422, "give them again");
}

#[test]
fn a_connection_that_could_not_work_is_refused_with_the_cause() {
    let (gateway, server, connection) = with_connection(json!({}));
    let address = server.local_addr().unwrap();
    for (scheme, credentials, words) in [
        ("amqp", json!({}), "kafka"),
        ("mqtt", json!({"token": "t"}), "are for NATS"),
        ("nats", json!({"password": "p"}), "needs a `username`"),
        ("nats", json!({"file": "no"}), "not the text of a credentials file"),
        ("nats", json!({"authority": "no"}), "need a `url` with TLS"),
        ("nats+tls", json!({"authority": "no"}), "`authority`"),
        ("nats+tls", json!({"certificate": "no"}), "go together"),
        #[cfg(not(feature = "kafka"))]
        ("kafka", json!({}), "`--features kafka`"),
    ] {
        let connection = json!({"url": format!("{scheme}://{address}"), "credentials": credentials});
        gateway.admin().put("/v1/admin/connections/other", connection).refused(422, words);
    }
    Gateway::start().admin().put("/v1/admin/connections/bus", connection).refused(422, "--allow-private");
}

#[test]
fn what_needs_history_or_a_queue_is_refused_with_the_reason() {
    let (gateway, _server, _) = with_connection(json!({"users": ["ann"]}));
    let ann = gateway.user("ann");
    let input = &reading("in")["input"];
    ann.put("/v1/data-sources/s", json!({"history": false})).refused(422, "a broker is its log");
    ann.put("/v1/data-sources/s", json!({"history": false, "input": input, "key": "id"})).refused(422, "has no `key`");
    ann.enter("data-sources/s", json!({"history": false, "input": input}));
    ann.subscribe("c", json!({"sources": ["s"], "since": "PT1H"})).refused(422, "history");
    ann.post("/v1/query", json!({"sources": ["s"], "since": "PT1H"})).refused(422, "history");
    ann.put("/v1/consumers/d", json!({"delivery": {"queue": false}})).refused(422, "with a `connection`");
    let endpoint = &writing("out")["endpoint"];
    ann.put("/v1/consumers/d", json!({"endpoint": endpoint, "delivery": {"gzip": true}})).refused(422, "for a `url`");
}

#[test]
fn a_webhook_can_take_the_data_alone() {
    let gateway = Gateway::posting("1h");
    let (ann, hook) = (gateway.user("ann"), Receiver::answering(Some(200)));
    let consumer = ann.enter("consumers/c", json!({"endpoint": {"url": hook.url, "format": "data"}}));
    ann.enter("subscriptions/c", json!({"consumers": ["c"]}));
    ann.enter("data-sources/s", json!({"key": "id"}));
    ann.report("s", json!({"id": "a \"%ø"}));
    let request = hook.answered(200, 1).remove(0);
    assert_eq!((request.json(), request.header("content-type")), (json!({"id": "a \"%ø"}), JSON));
    assert_eq!(request.header("ce-subject"), "a%20%22%25%C3%B8");
    assert!(request.is_signed_with(&consumer["secret"]));
}
