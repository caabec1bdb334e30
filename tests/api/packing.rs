//! Events and notifications share rows in the database. These tests use enough of them to fill many rows, and hold the
//! gateway to a plain list.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::harness::*;
use crate::webhooks::queue;

fn number(item: &Value) -> u64 {
    item["data"]["n"].as_u64().unwrap()
}

fn records(numbers: std::ops::Range<u64>) -> Value {
    numbers.map(|n| json!({"n": n, "padding": "x".repeat(100)})).collect()
}

#[test]
fn a_queue_behaves_as_a_sorted_list_through_pulls_acknowledgements_and_crashes() {
    let mut gateway = Gateway::start();
    gateway.user("user").source("s");
    gateway.user("user").subscribe("c", json!({})).ok();
    let mut random = fastrand::Rng::with_seed(2);
    let mut waiting = BTreeSet::new();
    let mut leased = Vec::new();
    let mut count = 0;
    for step in 0..60 {
        let user = gateway.user("user");
        match random.u8(..3) {
            0 => {
                let priority = random.u8(3..6);
                let batch = count..count + random.u64(1..400);
                count = batch.end;
                user.report(&format!("s?priority={priority}"), records(batch.clone()));
                waiting.extend(batch.map(|n| (Reverse(priority), n)));
            }
            1 => {
                let max = random.usize(1..300);
                let pulled = user.pull("c", json!({"max": max, "lease": "PT1H"}));
                let expected = std::iter::from_fn(|| waiting.pop_first()).take(max).map(|(_, n)| n);
                assert_eq!(pulled.iter().map(number).collect::<Vec<_>>(), Vec::from_iter(expected));
                leased.extend(pulled.iter().map(|item| item["id"].clone()));
            }
            _ => {
                random.shuffle(&mut leased);
                let ids = leased.split_off(random.usize(..=leased.len()));
                assert_eq!(user.post("/v1/consumers/c/ack", json!({"ids": ids})).ok()["acknowledged"], ids.len());
            }
        }
        if step % 25 == 24 {
            gateway.crash_and_restart();
        }
        assert_eq!(queue(&gateway.user("user"))["backlog"], waiting.len() + leased.len());
    }
    assert_eq!(gateway.user("user").get("/v1/subscriptions/c").ok()["activity"]["matches"], count);
}

#[test]
fn replayed_dead_letters_go_back_to_their_places_among_the_rest() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.enter("consumers/c", json!({"delivery": {"backlog": {"limit": 100}}}));
    user.enter("subscriptions/c", json!({"consumers": ["c"]}));
    user.report("s", records(0..700));
    eventually("the bound", || (queue(&user)["dead_letters"] == 600).then_some(()));
    let letters = user.get("/v1/consumers/c/dead-letters?limit=1000").items();
    assert_eq!(letters.len(), 600);

    for remainder in [1, 0, 2] {
        let ids: Vec<_> = letters.iter().skip(remainder).step_by(3).map(|letter| &letter["id"]).collect();
        assert_eq!(user.post("/v1/consumers/c/replay", json!({"ids": ids})).ok()["replayed"], 200);
    }
    assert_eq!(user.pull("c", json!({"max": 1000})).iter().map(number).collect::<Vec<_>>(), Vec::from_iter(0..700));
}

#[test]
fn the_past_is_read_in_the_order_of_time_whether_that_was_stated_or_not() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"derive": {"time": "at"}}));
    let mut random = fastrand::Rng::with_seed(3);
    let mut ids = BTreeMap::new();
    for batch in 0..6 {
        let now = jiff::Timestamp::now();
        let record = |n| match random.bool() {
            true => json!({"n": n, "at": now - jiff::SignedDuration::from_millis(random.i64(0..3000))}),
            false => json!({"n": n}),
        };
        let accepted = user.report("s", (250 * batch..250 * (batch + 1)).map(record).collect());
        ids.extend((250 * batch..).zip(accepted["ids"].as_array().unwrap().clone()));
    }

    let mut found = Vec::new();
    let mut request = json!({"since": "2000-01-01T00:00:00Z", "limit": 700});
    loop {
        let page = user.post("/v1/query", request.clone()).ok();
        found.extend(page["items"].as_array().unwrap().clone());
        if page["next"].is_null() {
            break;
        }
        request["cursor"] = page["next"].clone();
    }
    let time = |item: &Value| item["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(found.is_sorted_by_key(|item| (time(item), number(item))));
    assert_eq!(found.len(), 1500);
    assert_eq!(BTreeMap::from_iter(found.iter().map(|item| (number(item), item["eventid"].clone()))), ids);
}

#[test]
fn retention_keeps_the_queued_events_of_a_row_and_erases_the_others() {
    let gateway = Gateway::with(&["--retention", "PT1S"]);
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({"filter": "n IN (0, 7, 8, 150, 299)"})).ok();
    user.report("s", records(0..300));
    let stored = || {
        let items = user.post("/v1/query", json!({"since": "2000-01-01T00:00:00Z", "limit": 1000})).items();
        items.iter().map(number).collect::<Vec<_>>()
    };
    eventually("retention", || (stored() == [0, 7, 8, 150, 299]).then_some(()));
    assert_eq!(user.got("c", "/data/n"), json!([0, 7, 8, 150, 299]));
    eventually("retention", || stored().is_empty().then_some(()));
}

#[test]
fn a_webhook_gets_the_commits_of_all_gateways_in_their_order() {
    let gateway = Gateway::posting("1s");
    let twin = Database::server().map(|_| gateway.twin());
    let receiver = Receiver::answering(Some(200));
    let users = [gateway.user("user"), twin.as_ref().unwrap_or(&gateway).user("user")];
    crate::webhooks::hook(&users[0], "c", &receiver);
    let mut random = fastrand::Rng::with_seed(4);
    let mut count = 0;
    for step in 0..80 {
        let user = &users[usize::from(random.u8(..5) == 0)];
        // A large batch and a change of the registry each make the sender read the database.
        let batch = count..count + if step == 30 { 300 } else { 1 };
        count = batch.end;
        user.report("s", records(batch));
        if step % 10 == 0 {
            user.source(&format!("other{step}"));
        }
    }
    let delivered = receiver.answered(200, count as usize);
    assert_eq!(delivered.iter().map(|request| number(&request.json())).collect::<Vec<_>>(), Vec::from_iter(0..count));
}

#[test]
fn a_sender_that_is_waiting_finds_the_dead_letters_that_another_gateway_replays() {
    let gateway = Gateway::posting("1s");
    let endpoint = ManualEndpoint::start();
    let user = gateway.user("user");
    user.source("s");
    user.enter("consumers/c", json!({"endpoint": {"url": endpoint.url}}));
    user.enter("subscriptions/c", json!({"consumers": ["c"]}));
    user.report("s", records(0..1));
    endpoint.next().answer(422);
    eventually("a dead letter", || user.dead_letters("c").pop());

    let twin = gateway.twin();
    assert_eq!(twin.user("user").post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 1);
    // New notifications of a higher priority keep the sender from ending, and come to it from memory.
    eventually("the replayed notification", || {
        user.post("/v1/data-sources/s/events?priority=9", records(1..2)).is(202);
        let mut is_replayed = false;
        for request in endpoint.take(1) {
            is_replayed |= request.number() == 0;
            request.answer(200);
        }
        is_replayed.then_some(())
    });
}

#[test]
fn a_large_keyed_load_raises_what_is_queued_of_its_records() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "n"}));
    user.subscribe("c", json!({})).ok();
    let publish = |priority: u8, numbers: std::ops::Range<u64>| {
        let batch: Value = numbers.map(|n| json!({"n": n, "priority": priority})).collect();
        user.post(&format!("/v1/data-sources/s/events?priority={priority}"), batch).is(202);
    };
    for (key, is_distributed) in [(0, true), (1000, false)] {
        publish(1, key..key + 1);
        if is_distributed {
            assert_eq!(queue(&user)["backlog"], 1);
        }
        publish(8, key..key + 600);
        let versions =
            user.drain("c").into_iter().filter(|it| number(it) == key).map(|it| it["data"]["priority"].clone());
        assert_eq!(versions.collect::<Value>(), json!([1, 8]));
    }
}

/// On SQLite, all writes share one lock.
#[test]
fn on_postgres_commits_go_on_while_the_queues_are_locked() {
    if Database::server().is_none() {
        return;
    }
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/keyed", json!({"key": "n"}));
    user.source("s");
    user.subscribe("c", json!({})).ok();
    std::thread::scope(|threads| {
        let lock = HeldLock::take(&gateway.database_url(), "SELECT 1 FROM intake_head FOR UPDATE");
        user.report("s", records(0..1));
        // There are more of these readers than the gateway has connections.
        let readers: Vec<_> = (0..12).map(|_| threads.spawn(|| queue(&user))).collect();
        user.report("keyed", records(0..600));
        (1..20).for_each(|n| _ = user.report("s", records(n..n + 1)));
        drop(lock);
        assert!(readers.into_iter().all(|reader| reader.join().unwrap()["backlog"].as_u64() >= Some(1)));
    });
    assert_eq!(queue(&user)["backlog"], 620);
}
