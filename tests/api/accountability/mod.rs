//! Releasing a reduced copy, knowing who has had an event, and taking it back.

mod deliveries;
mod peers;
mod recalls;
mod releases;
mod tokens;

use crate::harness::*;

const RECALLED: &str = "infod.event.recalled";

fn releaser(gateway: &Gateway) -> Client {
    gateway.holding("owner", json!({"roles": ["releaser"], "clearance": "TOP SECRET"}))
}

/// A keyed release of `tracks`, with some fields replaced.
fn coarse(changes: Value) -> Value {
    let mut release = json!({"of": "tracks", "select": ["callsign", "round(lat, 1) AS lat"]});
    release.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!({"release": release, "key": "callsign"})
}

#[track_caller]
fn publish(client: &Client, source: &str, record: Value) -> String {
    client.report(source, record)["ids"][0].as_str().unwrap().to_owned()
}

fn recall(client: &Client, event: &str, erase: bool) -> Reply {
    client.post(&format!("/v1/events/{event}/recall"), json!({"reason": "wrong label", "erase": erase}))
}

/// Each delivery of an event as its owner, way and state, sorted.
#[track_caller]
fn who_had(auditor: &Client, event: &str) -> Vec<String> {
    let line = |it: &Value| ["owner", "via", "state"].map(|field| it[field].as_str().unwrap()).join(" ");
    let mut lines = Vec::from_iter(auditor.get(&format!("/v1/events/{event}/deliveries")).items().iter().map(line));
    lines.sort();
    lines
}

/// Drains a queue, and gives each notification's change, key and data.
#[track_caller]
fn changes(client: &Client, consumer: &str) -> Vec<String> {
    let line = |it: &Value| match it["change"].as_str() {
        Some(change) => format!("{change} {} {}", it["subject"].as_str().unwrap(), it["data"]),
        None if it["type"] == RECALLED => "recalled".to_owned(),
        None => it["data"].to_string(),
    };
    client.drain(consumer).iter().map(line).collect()
}

/// A user with a consumer and a subscription of their name.
fn listener(gateway: &Gateway, name: &str, subscription: Value) -> Client {
    let client = gateway.user(name);
    client.subscribe(name, subscription).ok();
    client
}

/// The same, with a webhook.
fn hooked(gateway: &Gateway, name: &str, url: &str) {
    gateway.user(name).enter(&format!("consumers/{name}"), json!({"endpoint": {"url": url}}));
    listener(gateway, name, json!({}));
}
