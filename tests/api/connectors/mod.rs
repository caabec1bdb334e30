//! Sources that read from message brokers and feeds, and consumers that write to brokers.
//!
//! A test that needs a broker is ignored by default. `cargo test --features kafka connectors -- --ignored` runs those.

mod faults;
mod feeds;
#[cfg(feature = "kafka")]
mod kafka;
mod messages;
mod nats;
mod registry;
mod security;

use crate::harness::buses::Bus;
use crate::harness::*;

/// Makes a test for each broker of each of the functions, which are generic over [`Bus`].
macro_rules! for_each_bus {
    ($($test:ident),+ $(,)?) => {
        for_each_bus!(@one mqtt, Mosquitto, "needs mosquitto and its clients", $($test),+);
        for_each_bus!(@one nats, Nats, "needs nats-server", $($test),+);
        #[cfg(feature = "kafka")]
        for_each_bus!(@one kafka, Kafka, "waits for the rebalances of a mock cluster", $($test),+);
    };
    (@one $module:ident, $bus:ident, $reason:literal, $($test:ident),+) => {
        mod $module {
            $(#[test]
            #[ignore = $reason]
            fn $test() {
                super::$test::<crate::harness::buses::$bus>();
            })+
        }
    };
}
use for_each_bus;

/// A gateway with the connection `bus` for `ann`, who is cleared for SECRET. The connection is not.
fn connected(bus: &impl Bus) -> (Gateway, Client) {
    let gateway = Gateway::posting("100ms,100ms,1s,1s,1s,2s,2s,2s,5s,5s,10s,10s,20s,1h");
    gateway.admin().enter("admin/connections/bus", json!({"url": bus.url(), "users": ["ann"]}));
    let ann = gateway.cleared("ann", "SECRET");
    (gateway, ann)
}

/// Waits until the input of the source `s` is so, and gives its state.
#[track_caller]
fn input_is(owner: &Client, is_so: impl Fn(&Value) -> bool) -> Value {
    let mut last = Value::Null;
    eventually("the input's state", || {
        let state = owner.get("/v1/data-sources/s/input").ok();
        if std::mem::replace(&mut last, state.clone()) != state {
            println!("{state}");
        }
        Some(state).filter(&is_so)
    })
}

#[track_caller]
fn input_fails(owner: &Client, words: &str) {
    input_is(owner, |it| it["state"] == "down" && it["last_error"].as_str().unwrap().contains(words));
}

/// Has the source `s` read all of a bus, with further `fields`.
#[track_caller]
fn listen<B: Bus>(owner: &Client, mut fields: Value) {
    fields["input"]["connection"] = "bus".into();
    fields["input"]["topic"] = B::INPUT.into();
    owner.enter("data-sources/s", fields);
    input_is(owner, |it| it["state"] == "up");
}

/// Sends all events to the topic `out`, through a consumer with further `fields`.
#[track_caller]
fn forward(owner: &Client, mut fields: Value) {
    fields["endpoint"]["connection"] = "bus".into();
    fields["endpoint"]["topic"] = "out".into();
    owner.enter("consumers/out", fields);
    owner.enter("subscriptions/out", json!({"consumers": ["out"]}));
}

/// Waits for the next notifications of the consumer `c`, and gives what is at a JSON pointer in each.
#[track_caller]
fn next(owner: &Client, count: usize, pointer: &str) -> Value {
    (0..count).map(|_| owner.next("c").pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[track_caller]
fn rejected(owner: &Client, count: usize) -> Vec<Value> {
    eventually("rejected messages", || {
        Some(owner.get("/v1/data-sources/s/rejected").items()).filter(|items| items.len() >= count)
    })
}
