use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};

use crate::harness::*;

/// Sends every event of the source `s` to the receiver, and gives the consumer.
pub fn hook(user: &Client, id: &str, receiver: &Receiver) -> Value {
    user.source("s");
    let endpoint = json!({"url": receiver.url, "headers": {"X-Partner": "north"}});
    let consumer = user.put(&format!("/v1/consumers/{id}"), json!({"endpoint": endpoint})).ok();
    user.subscribe(id, json!({})).ok();
    consumer
}

#[test]
fn a_webhook_is_signed_as_standard_webhooks_say() {
    let (gateway, receiver) = (Gateway::posting("1s"), Receiver::answering(Some(200)));
    let user = gateway.user("user");
    let consumer = hook(&user, "c", &receiver);
    user.state("s", ":a :p 1 .");
    let request = receiver.answered(200, 1).remove(0);

    let key = STANDARD.decode(consumer["secret"].as_str().unwrap().strip_prefix("whsec_").unwrap()).unwrap();
    let signed = format!("{}.{}.{}", request.header("webhook-id"), request.header("webhook-timestamp"), request.body);
    let signature = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(signed).finalize().into_bytes();
    assert_eq!(request.header("webhook-signature"), format!("v1,{}", STANDARD.encode(signature)));
    assert_eq!(request.json()["id"], request.header("webhook-id"));
    assert_eq!(
        (request.header("content-type"), request.header("x-partner")),
        ("application/cloudevents+json", "north")
    );
}

#[test]
fn after_an_outage_all_arrives_in_order_under_the_same_ids() {
    let (gateway, receiver) = (Gateway::posting(&["50ms"; 2000].join(",")), Receiver::answering(Some(503)));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let ids: Vec<_> = (0..10).map(|n| user.state("s", &format!(":a :p {n} ."))).collect();
    let failed = receiver.answered(503, 3);
    receiver.answer(200);
    assert_eq!(receiver.event_ids(10), ids);
    let first = receiver.answered(200, 1).remove(0);
    assert!(failed.iter().all(|request| request.body == first.body));
}

#[test]
fn after_the_last_pause_it_is_a_dead_letter_until_it_is_replayed() {
    let (gateway, receiver) = (Gateway::posting("10ms,10ms"), Receiver::answering(Some(307)));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let id = user.state("s", ":a :p 1 .");
    let letter = eventually("a dead letter", || user.dead_letters("c").pop());
    assert!(letter["reason"].as_str().unwrap().contains("redirects are not followed"));
    assert_eq!((&letter["attempts"], receiver.requests().len()), (&json!(3), 3));

    receiver.answer(200);
    assert_eq!(user.post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 1);
    assert_eq!(receiver.event_ids(1), [id]);
    assert!(user.dead_letters("c").is_empty());
}

#[test]
fn a_refusal_is_a_dead_letter_at_once_and_the_queue_goes_on() {
    let (gateway, receiver) = (Gateway::posting("1h"), Receiver::answering(Some(422)));
    let user = gateway.user("user");
    hook(&user, "c", &receiver);
    let refused = user.state("s", ":a :p 1 .");
    assert_eq!(eventually("a dead letter", || user.dead_letters("c").pop())["eventid"], refused);
    receiver.answer(200);
    let next = user.state("s", ":a :p 2 .");
    assert_eq!(receiver.event_ids(1), [next]);
}

#[test]
fn an_endpoint_that_hangs_delays_no_other() {
    let (gateway, hanging, working) =
        (Gateway::posting("1h"), Receiver::answering(None), Receiver::answering(Some(200)));
    let user = gateway.user("user");
    hook(&user, "hanging", &hanging);
    hook(&user, "working", &working);
    let ids: Vec<_> = (0..5).map(|n| user.state("s", &format!(":a :p {n} ."))).collect();
    assert_eq!(working.event_ids(5), ids);
    assert!(hanging.requests().is_empty());
}

#[test]
fn mending_an_endpoint_ends_its_pause() {
    let (gateway, broken, mended) =
        (Gateway::posting("1h"), Receiver::answering(Some(500)), Receiver::answering(Some(200)));
    let user = gateway.user("user");
    hook(&user, "c", &broken);
    let id = user.state("s", ":a :p 1 .");
    broken.answered(500, 1);
    hook(&user, "c", &mended);
    assert_eq!(mended.event_ids(1), [id]);
}

#[test]
fn an_address_that_is_not_public_needs_the_flag() {
    let gateway = Gateway::start();
    for url in ["http://127.0.0.1:9/", "http://localhost:9/", "http://[::1]:9/"] {
        gateway.user("user").put("/v1/consumers/c", json!({"endpoint": {"url": url}})).refused(422, "--allow-private");
    }
}
