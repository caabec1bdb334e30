use std::collections::BTreeMap;
use std::thread;

use crate::constraints::amend;
use crate::harness::*;

fn stocked(gateway: &Gateway) -> Client {
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "id"}));
    user.report("s", json!([{"id": "a", "n": 1}, {"id": "b/ø", "n": 2}, {"id": 3, "n": 9}]));
    user
}

#[track_caller]
fn changes(user: &Client, consumer: &str) -> Vec<String> {
    let show = |item: &Value| {
        format!("{} {} {}", item["change"].as_str().unwrap(), item["subject"].as_str().unwrap(), item["data"]["n"])
    };
    user.drain(consumer).iter().map(show).collect()
}

#[test]
fn a_route_gets_the_current_matches_and_then_each_change() {
    let mut gateway = Gateway::with(&["--retention", "PT0S"]);
    stocked(&gateway).subscribe("c", json!({"filter": "n < 5"})).ok();
    assert_eq!(changes(&gateway.user("user"), "c"), ["added a 1", "added b/ø 2"]);

    gateway.crash_and_restart();
    let user = gateway.user("user");
    user.report("s", json!([{"id": "a", "n": 4}, {"id": "a", "n": 7}, {"id": "a", "n": 8}, {"id": 3.0, "n": 0}]));
    user.delete("/v1/data-sources/s/records/b%2F%C3%B8").is(204);
    user.delete("/v1/data-sources/s/records/b%2F%C3%B8").refused(404, "no record");
    assert_eq!(changes(&user, "c"), ["changed a 4", "removed a 4", "added 3 0", "removed b/ø 2"]);
}

#[test]
fn an_equal_or_older_record_makes_no_event() {
    let gateway = Gateway::start();
    let user = stocked(&gateway);
    user.subscribe("c", json!({})).ok();
    user.drain("c");
    assert_eq!(user.report("s", json!({"n": 1.0, "id": "a", "note": null})), json!({"ids": [], "unchanged": 1}));
    assert_eq!(user.report("s?time=2001-01-01T00:00:00Z", json!({"id": "a", "n": 2}))["unchanged"], 1);
    user.publish("s", JSON, r#"[{"id": "new"}, {"n": 1}]"#).refused(422, "row 2: `id` is the source's key");
    assert!(user.drain("c").is_empty());
}

#[test]
fn a_record_leaves_with_its_lifetime_or_when_a_snapshot_lacks_it() {
    let gateway = Gateway::start();
    let user = stocked(&gateway);
    user.subscribe("c", json!({"select": ["n"]})).ok();
    user.drain("c");
    assert_eq!(
        user.report("s?snapshot=true&lifetime=PT0.5S", json!([{"id": "a", "n": 1}])),
        json!({"ids": [], "unchanged": 1, "removed": 2})
    );
    let removed = [(); 3].map(|()| user.next("c")).map(|item| json!([item["change"], item["data"]]));
    assert_eq!(removed, [9, 2, 1].map(|n| json!(["removed", {"n": n}])));
    user.enter("data-sources/s", json!({"key": "other"}));
    user.report("s", json!({"other": 1}));
    user.put("/v1/data-sources/s", json!({})).refused(409, "holds records");
}

#[test]
fn a_changed_wish_gets_the_difference_and_a_route_that_comes_back_gets_all() {
    let gateway = Gateway::start();
    let user = stocked(&gateway);
    user.subscribe("c", json!({"filter": "n < 5"})).ok();
    user.drain("c");
    user.subscribe("c", json!({"filter": "n > 1"})).ok();
    assert_eq!(changes(&user, "c"), ["added 3 9", "removed a 1"]);
    amend(&user, "consumers/c", "constraint", "n < 9".into());
    assert_eq!(changes(&user, "c"), ["removed 3 9"]);

    user.post("/v1/subscriptions/c/pause", json!({})).ok();
    user.report("s", json!([{"id": "a", "n": 5}, {"id": "b/ø", "n": 0}]));
    assert!(user.drain("c").is_empty());
    user.post("/v1/subscriptions/c/resume", json!({})).ok();
    assert_eq!(changes(&user, "c"), ["added a 5", "removed b/ø 2"]);
}

#[test]
fn those_who_join_while_two_gateways_publish_see_no_gap_and_no_duplicate() {
    let one = Gateway::start();
    let other = one.twin();
    let users = [stocked(&one), other.user("user")];
    users[0].report("s?snapshot=true", json!([]));
    thread::scope(|scope| {
        for (seed, user) in (0..).zip(&users) {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                (0..60).for_each(|_| _ = user.report("s", json!({"id": random.u8(..6), "n": random.u8(..10)})));
            });
        }
        (0..10)
            .for_each(|number| _ = users[number % 2].subscribe(&format!("c{number}"), json!({"filter": "n < 6"})).ok());
    });
    let state = |consumer: &str| {
        let mut state = BTreeMap::new();
        for item in users[0].drain(consumer) {
            let key = item["subject"].to_string();
            let data = item["data"].clone();
            match item["change"].as_str().unwrap() {
                "added" => assert_eq!(state.insert(key, data), None),
                "changed" => assert!(state.insert(key, data.clone()).is_some_and(|old| old != data)),
                _ => assert_eq!(state.remove(&key), Some(data)),
            }
        }
        state
    };
    users[0].report("s", json!({"id": 6, "n": 0}));
    users[0].subscribe("last", json!({"filter": "n < 6"})).ok();
    let last = state("last");
    assert!(!last.is_empty() && (0..10).all(|number| state(&format!("c{number}")) == last));
}

#[test]
fn the_result_follows_the_knowledge_and_ends_with_its_source() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = stocked(&gateway);
    user.subscribe("c", json!({"filter": "is_a(id, 'wanted') OR n = 9"})).ok();
    admin.know("k", ":a rdfs:label 'a' ; a [ rdfs:label 'wanted' ] .").ok();
    admin.know("other", ":x :y :z .").ok();
    admin.delete("/v1/admin/knowledge/k").ok();
    user.delete("/v1/data-sources/s").ok();
    assert_eq!(changes(&user, "c"), ["added 3 9", "added a 1", "removed a 1", "removed 3 9"]);
}

#[test]
fn an_urgent_change_takes_the_earlier_ones_of_its_key_along() {
    let gateway = Gateway::start();
    let user = stocked(&gateway);
    user.subscribe("c", json!({})).ok();
    user.delete("/v1/data-sources/s/records/3").ok();
    user.report("s?priority=7", json!({"id": "b/ø", "n": 3}));
    user.report("s?priority=9", json!({"id": 3, "n": 8}));
    assert_eq!(
        changes(&user, "c"),
        ["added 3 9", "removed 3 9", "added 3 8", "added b/ø 2", "changed b/ø 3", "added a 1"]
    );
}

/// A minute of one morning in the past.
fn at(minute: u8) -> String {
    format!("2020-01-01T10:{minute:02}:00Z")
}

/// With `c` subscribed to all of the source `s`, whose records say their times in `at`.
fn timed(gateway: &Gateway) -> Client {
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "id", "replaces": "after", "derive": {"time": "at"}}));
    user.subscribe("c", json!({})).ok();
    user
}

#[test]
fn an_old_snapshot_removes_nothing_newer_and_brings_nothing_back() {
    let mut gateway = Gateway::start();
    let snapshot = |user: &Client, minute: u8, ids: &[&str]| {
        let records: Vec<_> = ids.iter().map(|id| json!({"id": id, "n": 1})).collect();
        user.report(&format!("s?snapshot=true&time={}", at(minute)), json!(records))
    };
    let user = timed(&gateway);
    snapshot(&user, 1, &["a", "gone"]);
    snapshot(&user, 5, &["a", "b"]);
    assert_eq!(changes(&user, "c"), ["added a 1", "added gone 1", "added b 1", "removed gone 1"]);

    gateway.crash_and_restart();
    let user = gateway.user("user");
    let answer = snapshot(&user, 3, &["a", "gone", "unseen"]);
    assert!(answer["unchanged"] == 3 && answer["warnings"].to_string().contains("older"), "{answer}");
    user.report("s", json!({"id": "gone", "n": 2, "at": at(4)}));
    user.report("s", json!({"id": "late", "n": 1, "at": at(9)}));
    snapshot(&user, 7, &["a", "gone"]);
    assert_eq!(changes(&user, "c"), ["added late 1", "added gone 1", "removed b 1"]);
    assert_eq!(user.report("s?snapshot=true", json!([]))["removed"], 3);
}

#[test]
fn a_snapshot_without_a_time_is_as_old_as_its_latest_record() {
    let gateway = Gateway::start();
    let user = timed(&gateway);
    let poll = |records: &[(&str, u8)]| {
        let records: Vec<_> =
            records.iter().map(|(id, minute)| json!({"id": id, "n": minute, "at": at(*minute)})).collect();
        user.report("s?snapshot=true", json!(records));
        changes(&user, "c").join(", ")
    };
    assert_eq!(poll(&[("a", 2), ("gone", 1)]), "added a 2, added gone 1");
    assert_eq!(poll(&[("a", 5), ("slow", 0)]), "changed a 5, added slow 0, removed gone 1");
    assert_eq!(poll(&[("a", 2), ("gone", 1)]), "");
    assert_eq!(poll(&[("a", 6), ("gone", 1)]), "changed a 6, added gone 1, removed slow 0");
    // A feed that has dropped its newest record still brings new ones, and an emptied source takes the same again.
    assert_eq!(poll(&[("gone", 1), ("new", 3)]), "added new 3");
    assert_eq!(poll(&[]), "removed a 6, removed gone 1, removed new 3");
    assert_eq!(poll(&[("a", 6)]), "added a 6");
}

#[test]
fn a_deleted_record_comes_back_only_with_later_word() {
    let gateway = Gateway::start();
    let user = timed(&gateway);
    let feed = json!([{"id": "a", "n": 1, "at": at(3)}, {"id": "b", "n": 1, "at": at(5)}]);
    user.report("s?snapshot=true", feed.clone());
    user.delete("/v1/data-sources/s/records/a").is(204);
    user.drain("c");
    for source in ["s?snapshot=true", "s"] {
        assert_eq!(user.report(source, feed.clone()), json!({"ids": [], "unchanged": 2}));
    }
    user.report("s", json!([{"id": "a", "n": 0, "at": at(2)}, {"id": "a", "n": 2, "at": at(6)}]));
    assert_eq!(changes(&user, "c"), ["added a 2"]);

    // Under another key, the same file may be loaded again.
    user.report("s?snapshot=true", json!([]));
    user.enter("data-sources/s", json!({"key": ["id", "n"], "derive": {"time": "at"}}));
    assert_eq!(user.report("s?snapshot=true", feed)["ids"].as_array().unwrap().len(), 2);
}

#[test]
fn one_wrong_date_freezes_no_key_and_no_snapshot() {
    let gateway = Gateway::start();
    let user = timed(&gateway);
    let wrong = "2099-01-01T00:00:00Z";
    let report = |source: &str, records: Value| {
        user.report(source, records);
        changes(&user, "c").join(", ")
    };
    report("s", json!({"id": "a", "n": 1, "at": wrong}));
    assert_eq!(report("s", json!({"id": "a", "n": 2, "at": at(2)})), "changed a 2");
    assert_eq!(report("s", json!({"id": "a", "n": 3, "at": at(1)})), "");
    report("s", json!({"id": "b", "n": 4, "at": wrong, "after": "a"}));
    assert_eq!(report("s", json!({"id": "a", "n": 5, "at": at(3)})), "added a 5");
    assert_eq!(report("s", json!({"id": "b", "n": 6})), "changed b 6");

    report(&format!("s?snapshot=true&time={wrong}"), json!([{"id": "c", "n": 7}]));
    let both = json!([{"id": "a", "n": 8, "at": at(4)}, {"id": "a", "n": 9, "at": wrong}]);
    assert_eq!(report("s?snapshot=true", both), "added a 8, removed c 7");
}

#[test]
fn a_feed_that_is_all_dated_ahead_keeps_its_order() {
    let gateway = Gateway::start();
    let user = timed(&gateway);
    let day = |n: u8| json!({"id": "a", "n": n, "at": format!("2099-01-0{n}T00:00:00Z")});
    user.report("s", json!([day(2), day(1), day(3)]));
    assert_eq!(changes(&user, "c"), ["added a 2", "changed a 3"]);
}

#[test]
fn a_route_that_opens_again_is_not_sent_what_it_has_been_sent() {
    let gateway = Gateway::start();
    let officer = gateway.officer();
    let user = gateway.cleared("user", "SECRET");
    let source = |label: Value| _ = user.enter("data-sources/s", json!({"key": "id", "label": label}));
    let principal = |record: Value| _ = officer.enter("admin/principals/reader", record);
    let reader = gateway.cleared("reader", "CONFIDENTIAL");
    let usual = json!({"classification": "CONFIDENTIAL"});
    let roles = json!(["subscriber", "consumer"]);
    source(usual.clone());
    reader.subscribe("c", json!({})).ok();
    let cleared = || principal(json!({"roles": roles, "clearance": "CONFIDENTIAL"}));
    let interruptions: [&dyn Fn(); 3] = [
        &|| {
            principal(json!({"roles": roles, "clearance": "UNCLASSIFIED"}));
            cleared();
        },
        &|| {
            principal(json!({"roles": roles, "clearance": "CONFIDENTIAL", "suspended": true}));
            cleared();
        },
        &|| {
            source(secret());
            source(usual.clone());
        },
    ];
    for (n, interrupt) in interruptions.into_iter().enumerate() {
        user.report("s", json!({"id": n, "n": n}));
        interrupt();
        assert_eq!(changes(&reader, "c"), [format!("added {n} {n}")]);
    }
}

#[test]
fn a_repeat_is_a_row_for_patterns_and_nothing_to_anyone_else() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "id"}));
    user.subscribe("plain", json!({})).ok();
    let report = |minute: u8, n: u8| user.report(&format!("s?time={}", at(minute)), json!([{"id": "a", "n": n}]));
    report(0, 1);
    let pattern =
        "PARTITION BY id MEASURES COUNT(*) AS n, event_time(A) AS last PATTERN (A+ B) DEFINE A AS n = 1, B AS n = 2";
    user.subscribe("rows", json!({"pattern": pattern, "within": "PT1H"})).ok();
    // A report that comes twice, or late, is no further row.
    for minute in [1, 2, 2, 3, 1] {
        assert_eq!(report(minute, 1), json!({"ids": [], "unchanged": 1}));
    }
    report(4, 2);
    let found = user.next("rows");
    assert_eq!((&found["data"]["n"], &found["data"]["last"]), (&json!(4), &json!(at(3))));
    assert_eq!(changes(&user, "plain"), ["added a 1", "changed a 2"]);
    assert_eq!(user.post("/v1/query", json!({"since": at(0)})).items().len(), 2);
}

#[test]
fn a_fan_out_of_many_pages_loses_and_repeats_nothing() {
    const RECORDS: usize = 90;
    // Each consumer gets a copy of `text` of its own, so a few records fill a page, and all pass the bound on one request.
    let gateway = Gateway::with(&["--max-batch-notifications", "100"]);
    let admin = gateway.admin();
    let user = gateway.user("user");
    let records = |n: u8, ids: std::ops::Range<usize>| -> Value {
        ids.map(|id| json!({"id": id, "n": n, "text": "x".repeat(100_000)})).collect()
    };
    user.enter("data-sources/s", json!({"key": "id"}));
    user.report("s", records(1, 0..RECORDS));
    (0..16).for_each(|number| _ = user.enter(&format!("consumers/c{number}"), json!({})));
    user.enter("subscriptions/all", json!({"consumers": "*", "select": ["n", "text"]}));
    let is_sent = |expected: &[(&str, std::ops::Range<usize>, u8)]| {
        let each = expected.iter().flat_map(|(change, ids, n)| ids.clone().map(move |id| format!("{change} {id} {n}")));
        let mut expected: Vec<_> = each.collect();
        expected.sort();
        for consumer in ["c0", "c15"] {
            let mut got = Vec::new();
            // On a slow machine, a catch-up goes on after its change has been answered.
            eventually("all changes", || {
                got.extend(changes(&user, consumer));
                (got.len() >= expected.len()).then_some(())
            });
            got.sort();
            assert_eq!(got, expected);
        }
    };
    admin.know("k", ":a :b :c .").ok();
    is_sent(&[("added", 0..RECORDS, 1)]);
    assert_eq!(user.report("s?snapshot=true", records(2, 3..RECORDS))["removed"], 3);
    is_sent(&[("changed", 3..RECORDS, 2), ("removed", 0..3, 1)]);
    user.delete("/v1/data-sources/s").ok();
    is_sent(&[("removed", 3..RECORDS, 2)]);
}

#[test]
fn resuming_sends_each_match_once_whether_or_not_it_is_still_queued() {
    let gateway = Gateway::start();
    let user = stocked(&gateway);
    user.subscribe("c", json!({"filter": "n < 5"})).ok();
    user.drain("c");
    user.report("s", json!({"id": "a", "n": 3}));
    ["pause", "resume"].iter().for_each(|it| _ = user.post(&format!("/v1/subscriptions/c/{it}"), json!({})).ok());
    assert_eq!(changes(&user, "c"), ["added b/ø 2", "added a 3"]);
}

#[test]
fn a_repeat_gives_its_new_lifetime_to_what_is_queued() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"key": "id"}));
    user.subscribe("c", json!({})).ok();
    user.subscribe("witness", json!({})).ok();
    user.report("s?lifetime=PT2S", json!([{"id": "b", "n": 2}, {"id": "c", "n": 3}]));
    user.report("s?lifetime=P1D", json!({"id": "b", "n": 2}));
    // Once `c` has expired, so has the first lifetime of `b`.
    eventually("the expiry", || changes(&user, "witness").contains(&"removed c 3".to_owned()).then_some(()));
    assert_eq!(changes(&user, "c"), ["added b 2", "removed c 3"]);
}
