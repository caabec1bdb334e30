//! Gateways join and are killed, and the broker restarts, each in the middle of a burst of messages.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::harness::buses::Message;

for_each_bus!(nothing_is_lost_through_the_database, nothing_is_lost_in_stream_mode);

const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
/// For each key.
const BURST: u64 = 200;
const BURSTS: u64 = 5;
const TOTAL: usize = KEYS.len() * (BURST * BURSTS) as usize;

/// Sends all bursts. Returns the gateways that are left.
fn send_through_faults(bus: &mut impl Bus, first: Gateway) -> Vec<Gateway> {
    let mut gateways = vec![first.twin(), first];
    for burst in 0..BURSTS {
        let numbers = burst * BURST..(burst + 1) * BURST;
        let of_key = |key| numbers.clone().map(move |n| Message::new(key, json!({"key": key, "n": n})));
        bus.send(&Vec::from_iter(KEYS.into_iter().flat_map(of_key)));
        match burst {
            0 => gateways.push(gateways[0].twin()),
            1 => gateways.iter_mut().take(2).for_each(Gateway::kill),
            2 => {
                bus.stop();
                gateways[0] = gateways[2].twin();
                bus.resume();
            }
            3 => {
                gateways[2].crash_and_restart();
                gateways[0].terminate();
            }
            _ => {}
        }
        // The next fault is to meet gateways that are at work again.
        let is_read = |message: &Message| message.json()["data"]["n"].as_u64().is_some_and(|n| n >= numbers.start);
        eventually("a message of the burst", || bus.output().iter().any(is_read).then_some(()));
    }
    gateways.split_off(2)
}

/// The numbers of each key, in the order of their first arrival if `skips_repeats`.
fn by_key(events: &[Value], skips_repeats: bool) -> BTreeMap<&str, Vec<u64>> {
    let mut numbers = BTreeMap::<_, Vec<_>>::new();
    let mut seen = BTreeSet::new();
    for data in events.iter().map(|event| &event["data"]) {
        let (key, n) = (data["key"].as_str().unwrap(), data["n"].as_u64().unwrap());
        if seen.insert((key, n)) || !skips_repeats {
            numbers.entry(key).or_default().push(n);
        }
    }
    numbers
}

fn expected(keep: impl Fn(u64) -> bool) -> BTreeMap<&'static str, Vec<u64>> {
    KEYS.into_iter().map(|key| (key, (0..BURST * BURSTS).filter(|n| keep(*n)).collect())).collect()
}

fn is_sent_on(n: u64) -> bool {
    n.is_multiple_of(4)
}

/// Waits for one notification of each message that [`is_sent_on`], and checks that a repeat has the id of the first.
fn output<B: Bus>(bus: &B) -> Vec<Value> {
    let events = eventually("all outputs", || {
        let events = Vec::from_iter(bus.output().iter().map(Message::json));
        (by_key(&events, true).values().map(Vec::len).sum::<usize>() == TOTAL / 4).then_some(events)
    });
    if B::HAS_POSITIONS {
        assert_eq!(BTreeSet::from_iter(each(&events, "id")).len(), TOTAL / 4);
    }
    events
}

fn forward_a_quarter(ann: &Client, delivery: Value) {
    forward(ann, json!({"delivery": delivery}));
    ann.enter("subscriptions/out", json!({"consumers": ["out"], "filter": "n % 4 = 0"}));
}

fn nothing_is_lost_through_the_database<B: Bus>() {
    let mut bus = B::start();
    let (first, ann) = connected(&bus);
    ann.subscribe("c", json!({})).ok();
    forward_a_quarter(&ann, json!({}));
    listen::<B>(&ann, json!({}));
    let left = send_through_faults(&mut bus, first);

    let ann = left[0].user("ann");
    let mut events = Vec::new();
    eventually("all events", || {
        events.extend(ann.drain("c"));
        (by_key(&events, true).values().map(Vec::len).sum::<usize>() == TOTAL).then_some(())
    });
    assert_eq!(by_key(&events, !B::HAS_POSITIONS), expected(|_| true));
    output(&bus);
    input_is(&ann, |it| it["lag"] == 0);
    assert!(!B::HAS_POSITIONS || ann.drain("c").is_empty());
}

fn nothing_is_lost_in_stream_mode<B: Bus>() {
    let mut bus = B::start();
    let (first, ann) = connected(&bus);
    forward_a_quarter(&ann, json!({"queue": false}));
    listen::<B>(&ann, json!({"history": false}));
    let _left = send_through_faults(&mut bus, first);
    // JetStream drops a repeat by its id.
    let drops_repeats = B::ATTRIBUTE_PREFIX == "ce-";
    assert_eq!(by_key(&output(&bus), !drops_repeats), expected(is_sent_on));
}
