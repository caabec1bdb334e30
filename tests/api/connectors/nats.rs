//! What only JetStream has.

use async_nats::jetstream::stream::{Config, RetentionPolicy};

use super::*;
use crate::harness::buses::{Message, Nats};

fn replace_stream(bus: &Nats, name: &str, subject: &str, config: Config) {
    runtime().block_on(bus.context.delete_stream(name)).unwrap();
    bus.add_stream(name, subject, config);
}

#[test]
#[ignore = "needs nats-server"]
fn a_stream_that_is_made_anew_is_read_from_its_start_and_a_deleted_source_leaves_no_consumer() {
    let bus = Nats::start();
    let (_gateway, ann) = connected(&bus);
    ann.subscribe("c", json!({})).ok();
    listen::<Nats>(&ann, json!({}));
    bus.send(&[1, 2].map(|n| Message::new("a", json!({"n": n}))));
    assert_eq!(next(&ann, 2, "/data/n"), json!([1, 2]));
    runtime().block_on(bus.context.delete_stream("in")).unwrap();
    input_is(&ann, |it| it["state"] == "down");
    bus.add_stream("in", "in.>", Config { retention: RetentionPolicy::WorkQueue, ..Config::default() });
    bus.send(&[Message::new("a", json!({"n": 3}))]);
    assert_eq!(next(&ann, 1, "/data/n"), json!([3]));

    let state = || runtime().block_on(bus.context.get_stream("in")).unwrap().cached_info().state.clone();
    eventually("the acknowledgement", || (state().messages == 0).then_some(()));
    ann.delete("/v1/data-sources/s").ok();
    eventually("the consumer's end", || (state().consumer_count == 0).then_some(()));
}

#[test]
#[ignore = "needs nats-server"]
fn what_a_stream_refuses_becomes_a_dead_letter_and_the_rest_go_on() {
    let bus = Nats::start();
    replace_stream(&bus, "out", "out", Config { max_message_size: 2000, ..Config::default() });
    let (_gateway, ann) = connected(&bus);
    forward(&ann, json!({"delivery": {"queue": false, "max_attempts": 1}}));
    listen::<Nats>(&ann, json!({"history": false}));
    bus.send(&["x".repeat(3000), "short".to_owned()].map(|text| Message::new("a", json!({"text": text}))));
    assert_eq!(bus.written(1)[0].json()["data"]["text"], "short");
    let letter = eventually("the dead letter", || ann.dead_letters("out").pop());
    assert!(letter.to_string().contains("larger than the stream takes"), "{letter}");
}

#[test]
#[ignore = "needs nats-server"]
fn a_notification_that_comes_round_to_its_own_source_is_skipped() {
    let bus = Nats::start();
    let (_gateway, ann) = connected(&bus);
    ann.enter("consumers/back", json!({"endpoint": {"connection": "bus", "topic": "in.back"}}));
    ann.enter("subscriptions/back", json!({"consumers": ["back"]}));
    listen::<Nats>(&ann, json!({}));
    ann.subscribe("c", json!({"sources": ["s"]})).ok();
    ann.enter("data-sources/echoes", json!({"input": {"connection": "bus", "topic": "in.back"}}));
    let length = || runtime().block_on(bus.context.get_stream("in")).unwrap().cached_info().state.messages;
    for n in 1..=2 {
        bus.send(&[Message::new("a", json!({"n": n}))]);
        eventually("an echo from each source", || (length() == 3 * n).then_some(()));
    }
    input_is(&ann, |it| it["lag"] == 0);
    assert_eq!(ann.got("c", "/data/n"), json!([1, 2]));
}

#[test]
#[ignore = "needs nats-server"]
fn stream_mode_stops_while_the_registry_cannot_be_confirmed() {
    if Database::server().is_none() {
        return;
    }
    let bus = Nats::start();
    let (gateway, ann) = connected(&bus);
    forward(&ann, json!({"delivery": {"queue": false}}));
    listen::<Nats>(&ann, json!({"history": false}));
    let lock = HeldLock::take(&gateway.database_url(), "LOCK TABLE log_head");
    // This is the bound that the manual states.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    bus.send(&[Message::new("a", json!({"n": 1}))]);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(bus.output().is_empty());
    drop(lock);
    assert_eq!(bus.written(1)[0].json()["data"]["n"], 1);
}
