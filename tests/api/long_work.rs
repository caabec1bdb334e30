//! Work that is too long for one transaction, and reads that skip what does not concern them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::*;

/// More than a change catches up with in its own transaction.
const RECORDS: u64 = 1200;

/// A gateway whose keyed source `cars` has the records 0, 1, 2 and so on, each with a `price` of its own number.
fn market(records: u64) -> (Gateway, Client) {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/cars", json!({"key": "id"}));
    user.report("cars", (0..records).map(|id| json!({"id": id, "price": id})).collect());
    (gateway, user)
}

/// Applies notifications to a copy of the records' prices. Each must fit the copy as it then is.
fn apply(copy: &mut BTreeMap<u64, u64>, notifications: &[Value]) {
    for notification in notifications {
        let [id, price] = ["id", "price"].map(|field| notification["data"][field].as_u64().unwrap());
        let before = if notification["change"] == "removed" { copy.remove(&id) } else { copy.insert(id, price) };
        assert_eq!(before.is_none(), notification["change"] == "added", "{notification}");
        assert!(notification["change"] != "changed" || before != Some(price), "{notification}");
    }
}

/// A catch-up may go on after its change has been answered.
fn follow_until_it_has(records: u64, copy: &mut BTreeMap<u64, u64>, user: &Client, consumer: &str) {
    eventually("all records", || {
        apply(copy, &user.drain(consumer));
        (copy.len() as u64 == records).then_some(())
    });
}

fn current(user: &Client, filter: &str) -> BTreeMap<u64, u64> {
    let mut prices = BTreeMap::new();
    let mut cursor = Value::Null;
    loop {
        let mut page = user.post("/v1/query", json!({"filter": filter, "limit": 1000, "cursor": cursor})).ok();
        let records = page["items"].as_array().unwrap().iter().map(|item| &item["data"]);
        prices.extend(records.map(|record| (record["id"].as_u64().unwrap(), record["price"].as_u64().unwrap())));
        cursor = page["next"].take();
        if cursor.is_null() {
            return prices;
        }
    }
}

#[test]
fn records_that_change_during_a_catch_up_are_sent_once_and_end_as_they_are() {
    let (_gateway, user) = market(RECORDS);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            while !is_done.load(Ordering::SeqCst) {
                let id = random.u64(..RECORDS);
                match random.u8(..4) {
                    0 => drop(user.delete(&format!("/v1/data-sources/cars/records/{id}"))),
                    _ => drop(user.report("cars", json!({"id": id, "price": RECORDS + random.u64(..1_000_000)}))),
                }
            }
        });
        let replies =
            ["price >= 300", "price < 900"].map(|filter| user.subscribe("c", json!({"filter": filter})).status);
        is_done.store(true, Ordering::SeqCst);
        assert_eq!(replies, [201, 200]);
    });
    let expected = current(&user, "price < 900");
    let mut copy = BTreeMap::new();
    eventually("the end of the catch-up", || {
        apply(&mut copy, &user.drain("c"));
        (copy == expected).then_some(())
    });
}

#[test]
fn a_catch_up_outlasts_its_gateway() {
    let (mut gateway, user) = market(2 * RECORDS);
    user.enter("consumers/c", json!({}));
    std::thread::scope(|scope| {
        scope.spawn(|| user.try_send("PUT", "/v1/subscriptions/c", JSON, json!({"consumers": ["c"]}).to_string()));
        eventually("the subscription", || (user.get("/v1/subscriptions/c").status == 200).then_some(()));
        gateway.crash_and_restart();
    });
    let user = gateway.user("user");
    let mut ids = Vec::new();
    eventually("all records", || {
        ids.extend(user.drain("c").iter().map(|item| item["data"]["id"].as_u64().unwrap()));
        (ids.len() as u64 >= 2 * RECORDS).then_some(())
    });
    assert_eq!(ids, Vec::from_iter(0..2 * RECORDS));
}

#[test]
fn a_route_that_opens_again_is_told_of_all_that_was_removed_meanwhile() {
    let (_gateway, user) = market(RECORDS);
    user.subscribe("c", json!({})).ok();
    let mut copy = BTreeMap::new();
    follow_until_it_has(RECORDS, &mut copy, &user, "c");
    user.enter("consumers/c", json!({"constraint": "source.id = 'none'"}));
    user.report("cars?snapshot=true", json!([{"id": 7, "price": 8}]));
    user.enter("consumers/c", json!({}));
    eventually("all removals", || {
        let removals = user.drain("c").into_iter().filter(|item| item["change"] == "removed");
        apply(&mut copy, &Vec::from_iter(removals));
        (copy.len() <= 1).then_some(())
    });
    assert_eq!(Vec::from_iter(copy.into_keys()), [7]);
}

#[test]
fn a_large_source_is_deleted_with_all_its_records_unless_the_deletion_is_refused() {
    let (_gateway, user) = market(RECORDS);
    user.subscribe("c", json!({"sources": ["cars"], "filter": "id = 1"})).ok();
    user.subscribe("all", json!({})).ok();
    let mut copy = BTreeMap::new();
    follow_until_it_has(RECORDS, &mut copy, &user, "all");
    user.delete("/v1/data-sources/cars").refused(409, "cascade");
    assert_eq!(current(&user, "price >= 0"), copy);
    user.delete("/v1/data-sources/cars?cascade=true").ok();
    apply(&mut copy, &user.drain("all"));
    assert_eq!(copy, BTreeMap::new());
}

#[test]
fn a_key_is_looked_up_in_every_spelling_that_the_filter_finds_equal() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/by-id", json!({"key": "id"}));
    user.enter("data-sources/by-name", json!({"key": "name"}));
    let keys = ["7", "007", "7.0", "70", "yes", "1", "e\u{301}", "\u{e9}", "2026-01-01T01:00:00+01:00", "a"];
    for source in ["by-id", "by-name"] {
        user.report(source, keys.iter().enumerate().map(|(name, id)| json!({"id": id, "name": name})).collect());
    }
    let filters = ["id = 7", "id IN ('7', 'a')", "id = TRUE", "id = '\u{e9}'", "id = TIMESTAMP '2026-01-01T00:00:00Z'"];
    for (number, filter) in filters.into_iter().enumerate() {
        // The source `by-name` is scanned, so it shows what the look-up in `by-id` has to find.
        let of_source = |items: &[Value], source: &str| -> Vec<_> {
            let items = items.iter().filter(|item| item["source"].as_str().unwrap().ends_with(source));
            items.map(|item| item["data"].clone()).collect()
        };
        let id = format!("c{number}");
        user.subscribe(&id, json!({"filter": filter})).ok();
        for items in [user.post("/v1/query", json!({"filter": filter})).items(), user.drain(&id)] {
            assert!(!items.is_empty(), "{filter}");
            assert_eq!(of_source(&items, "by-id"), of_source(&items, "by-name"), "{filter}");
        }
    }
}

#[test]
fn a_large_batch_is_published_while_the_knowledge_keeps_changing() {
    let gateway = Gateway::start();
    let other = gateway.twin();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({"filter": "n = 7"})).ok();
    let is_done = AtomicBool::new(false);
    let reply = std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (0..).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                other.admin().know("positions", &format!(":unit :at :cell{n} .")).ok();
            }
        });
        let reply = user.publish("s", JSON, Value::from_iter((0..5000).map(|n| json!({"n": n}))).to_string());
        is_done.store(true, Ordering::SeqCst);
        reply
    });
    assert_eq!(reply.is(202)["ids"].as_array().unwrap().len(), 5000);
    assert_eq!(user.got("c", "/data/n"), json!([7]));
}

#[test]
fn a_new_source_among_many_subscriptions_has_its_routes_announced_once() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("consumers/dealer", json!({}));
    let add_buyer = |n: u64| {
        let constraint = format!("source.name = 'make {}'", n % 50);
        user.enter(&format!("consumers/buyer{n}"), json!({"constraint": constraint}));
        user.enter(&format!("subscriptions/buyer{n}"), json!({"consumers": [format!("buyer{n}")]}));
    };
    (0..250).for_each(add_buyer);
    let announced = || {
        let notices = user.drain("dealer");
        let mut routes: Vec<_> = notices.iter().map(|it| (it["type"].to_string(), it["data"].to_string())).collect();
        routes.sort();
        routes.dedup();
        assert_eq!(routes.len(), notices.len());
        notices.len()
    };
    // Further buyers come while the source's candidates are being checked.
    std::thread::scope(|scope| {
        scope.spawn(|| (0..10).map(|n| 250 + 50 * n).for_each(add_buyer));
        user.enter("data-sources/s", json!({"name": "make 0", "notify": "dealer"}));
    });
    assert_eq!(announced(), 15);
    user.enter("data-sources/s", json!({"name": "make 1", "notify": "dealer"}));
    assert_eq!(announced(), 15 + 5);
    user.delete("/v1/data-sources/s").ok();
    assert_eq!(announced(), 5);
}

#[test]
fn long_stretches_of_withheld_notifications_are_skipped_and_not_counted() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    ["hidden", "also-hidden", "open"].into_iter().for_each(|source| user.source(source));
    user.subscribe("c", json!({})).ok();
    let mut visible = Vec::new();
    for (n, (source, count)) in
        [("hidden", 1500), ("open", 1), ("also-hidden", 1500), ("hidden", 900), ("open", 300), ("hidden", 1500)]
            .into_iter()
            .enumerate()
    {
        for priority in [5, 2] {
            let records = vec![json!({"n": 10 * priority + n}); if priority == 5 { count } else { count.min(800) }];
            visible
                .extend(records.iter().filter(|_| source == "open").map(|record| (10 - priority, record["n"].clone())));
            user.report(&format!("{source}?priority={priority}"), records.into());
        }
    }
    for source in ["hidden", "also-hidden"] {
        user.enter(&format!("data-sources/{source}"), json!({"label": secret()}));
    }
    visible.sort_by_key(|(rank, _)| *rank);
    assert_eq!(user.get("/v1/consumers/c/queue").ok()["backlog"], visible.len());
    assert_eq!(user.got("c", "/data/n"), Value::from_iter(visible.into_iter().map(|(_, n)| n)));
    assert_eq!(user.get("/v1/consumers/c/queue").ok()["backlog"], 0);
}
