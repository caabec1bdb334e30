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
            let (key, data) = (item["subject"].to_string(), item["data"].clone());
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
    let (admin, user) = (gateway.admin(), stocked(&gateway));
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
