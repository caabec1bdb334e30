//! What was accepted for a pattern, a composition or a replay is read under the definition of that time.

use crate::harness::*;

const PAIRS: &str = "PARTITION BY k MEASURES B.k AS k PATTERN (A B) DEFINE A AS v = 0, B AS v = 1";
const HITS: &str =
    "PREFIX f: <urn:infod:field:> CONSTRUCT { [] a :Hit ; :k ?k } WHERE { ?a f:k ?k ; f:v 0 . ?b f:k ?k ; f:v 1 }";

/// Nothing is read during `work`, as the lease on reading seems to be another gateway's.
fn with_a_backlog(gateway: &Gateway, work: impl FnOnce()) {
    let lease = |until: i64| {
        let sql = format!("UPDATE reading SET holder = 'another', leased_until = {until}, turn = turn + 1");
        eventually("the lease", || Database::run(&gateway.database_url(), &sql).ok());
    };
    lease(i64::MAX / 2);
    work();
    lease(0);
}

fn scene() -> (Gateway, Client) {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    (gateway, user)
}

/// Two records for each key, which make one match.
fn pairs(keys: std::ops::Range<i64>) -> Value {
    keys.flat_map(|k| [json!({"k": k, "v": 0}), json!({"k": k, "v": 1})]).collect()
}

/// What is at a pointer in the next so many notifications.
fn awaited(client: &Client, consumer: &str, pointer: &str, count: usize) -> Value {
    let mut got = Vec::new();
    eventually("the notifications", || {
        got.extend(client.got(consumer, pointer).as_array().unwrap().clone());
        (got.len() >= count).then_some(())
    });
    got.into()
}

fn act(client: &Client, action: &str) {
    client.post(&format!("/v1/subscriptions/p/{action}"), json!({})).ok();
}

#[test]
fn a_pattern_reads_its_backlog_across_a_pause_a_change_a_kill_and_its_deletion() {
    let (mut gateway, user) = scene();
    user.subscribe("p", json!({"pattern": PAIRS})).ok();
    with_a_backlog(&gateway, || {
        user.report("s", pairs(0..600));
        act(&user, "pause");
        user.report("s", pairs(9000..9001));
        act(&user, "resume");
        user.report("s", pairs(600..601));
        user.subscribe("p", json!({"pattern": PAIRS.replace("B.k AS", "-B.k AS")})).ok();
        user.report("s", pairs(601..602));
        user.delete("/v1/subscriptions/p").is(204);
        user.report("s", pairs(9001..9002));
        user.subscribe("p", json!({"filter": "v = 2"})).ok();
    });
    gateway.crash_and_restart();
    assert_eq!(awaited(&gateway.user("user"), "p", "/data/k", 602), (0..601).chain([-601]).collect::<Value>());
}

#[test]
fn a_consumer_that_is_taken_out_gets_the_matches_of_its_time_and_the_others_go_on() {
    let (gateway, user) = scene();
    ["stays", "leaves"].iter().for_each(|id| _ = user.enter(&format!("consumers/{id}"), json!({})));
    user.enter("subscriptions/p", json!({"consumers": ["stays", "leaves"], "pattern": PAIRS}));
    with_a_backlog(&gateway, || {
        user.report("s", json!([{"k": 1, "v": 0}, {"k": 1, "v": 1}, {"k": 2, "v": 0}]));
        user.enter("subscriptions/p", json!({"consumers": ["stays"], "pattern": PAIRS}));
        user.report("s", json!({"k": 2, "v": 1}));
    });
    assert_eq!(awaited(&user, "stays", "/data/k", 2), json!([1, 2]));
    assert_eq!(user.got("leaves", "/data/k"), json!([1]));
}

#[test]
fn deleting_a_source_costs_no_match_and_a_composite_that_it_costs_is_told_of() {
    let (gateway, user) = scene();
    user.subscribe("p", json!({"sources": ["s"], "pattern": PAIRS})).ok();
    user.enter("compositions/c", json!({"window": "PT1H", "construct": prefixed(HITS)}));
    with_a_backlog(&gateway, || {
        user.report("s", pairs(0..2));
        user.delete("/v1/data-sources/s?cascade=true").is(204);
    });
    assert_eq!(awaited(&user, "p", "/data/k", 2), json!([0, 1]));
    eventually("the warning", || {
        user.get("/v1/compositions/c").ok()["warnings"].to_string().contains("has been deleted").then_some(())
    });
}

#[test]
fn a_greedy_match_that_is_complete_is_sent_when_its_search_ends() {
    let (_gateway, user) = scene();
    user.subscribe("p", json!({"pattern": "MEASURES COUNT(*) AS n PATTERN (A+)"})).ok();
    user.report("s", pairs(0..2));
    act(&user, "pause");
    assert_eq!(user.next("p")["data"], json!({"n": 4}));
}

#[test]
fn a_composition_reads_its_backlog_across_a_change_and_its_deletion() {
    let (gateway, user) = scene();
    let write =
        |construct: &str| user.enter("compositions/c", json!({"window": "PT1H", "construct": prefixed(construct)}));
    write(HITS);
    user.watch("p", "SELECT ?k { [] a :Hit ; :k ?k }");
    with_a_backlog(&gateway, || {
        user.report("s", pairs(0..2));
        user.report("s", json!({"k": 2, "v": 0}));
        write(&HITS.replace(":k ?k } WHERE", ":k 'second' } WHERE"));
        user.report("s", json!({"k": 2, "v": 1}));
        user.delete("/v1/compositions/c").is(204);
    });
    assert_eq!(awaited(&user, "p", "/data/results/bindings/0/k/value", 3), json!(["0", "1", "second"]));
}

#[test]
fn a_replay_sends_each_event_by_the_filter_that_stood_when_it_came() {
    let (gateway, user) = scene();
    let report = |numbers: std::ops::Range<i64>| user.report("s", numbers.map(|n| json!({"n": n})).collect());
    let write = |filter: &str| user.subscribe("p", json!({"since": "2020-01-01T00:00:00Z", "filter": filter})).ok();
    report(0..1200);
    with_a_backlog(&gateway, || {
        write("n % 2 = 0");
        report(1200..1202);
        write("n % 2 = 1");
        report(1202..1204);
        user.delete("/v1/subscriptions/p").is(204);
        report(1204..1206);
    });
    assert_eq!(awaited(&user, "p", "/data/n", 602), (0..=1200).step_by(2).chain([1203]).collect::<Value>());
}

#[test]
fn a_replay_that_expires_is_first_sent_what_came_before() {
    let (gateway, user) = scene();
    with_a_backlog(&gateway, || {
        user.report("s", json!({"n": 1}));
        user.subscribe("p", json!({"since": "PT1H"})).ok();
        user.report("s", json!({"n": 2}));
        let end = user.post("/v1/subscriptions/p/renew", json!({"expires": "PT0.2S"})).ok()["expires"].take();
        let end: jiff::Timestamp = end.as_str().unwrap().parse().unwrap();
        eventually("the end", || (jiff::Timestamp::now() > end).then_some(()));
        user.report("s", json!({"n": 3}));
    });
    eventually("the expiry", || (user.get("/v1/subscriptions/p").ok()["status"] == "expired").then_some(()));
    assert_eq!(user.got("p", "/data/n"), json!([1, 2]));
}

#[test]
fn a_pause_leaves_no_gap_in_the_replay_of_a_pattern_and_deleting_a_paused_replay_ends_it() {
    let (gateway, user) = scene();
    user.report("s", json!({"k": 1, "v": 0}));
    with_a_backlog(&gateway, || {
        user.subscribe("p", json!({"since": "PT1H"})).ok();
        act(&user, "pause");
        user.delete("/v1/subscriptions/p").is(204);
        user.subscribe("p", json!({"since": "PT1H", "pattern": PAIRS})).ok();
        act(&user, "pause");
        user.report("s", json!({"k": 1, "v": 1}));
        act(&user, "resume");
    });
    assert_eq!(awaited(&user, "p", "/data", 1), json!([{"k": 1}]));
}

#[test]
fn shutting_an_owner_out_holds_back_what_their_pattern_and_their_replay_are_owed() {
    let (gateway, user) = scene();
    let admin = gateway.admin();
    let other = gateway.user("other");
    for (n, record) in (0..).zip([json!({"suspended": true}), json!({"roles": ["publisher"]})]) {
        let replay = format!("r{n}");
        with_a_backlog(&gateway, || {
            [&user, &other]
                .iter()
                .zip(["p", "control"])
                .for_each(|(it, id)| _ = it.subscribe(id, json!({"pattern": PAIRS})).ok());
            user.subscribe(&replay, json!({"since": "PT1H", "filter": format!("k = {n}")})).ok();
            user.report("s", pairs(n..n + 1));
            admin.enter("admin/principals/user", record);
        });
        other.next("control");
        admin.enter("admin/principals/user", json!({}));
        assert_eq!(awaited(&user, "p", "/data/k", 1), json!([n]));
        assert_eq!(awaited(&user, &replay, "/data/v", 2), json!([0, 1]));
    }
}

#[test]
fn a_subscription_that_is_paused_gets_the_composites_of_what_was_accepted_before() {
    let (_gateway, user) = scene();
    user.enter("compositions/c", json!({"window": "PT1H", "construct": prefixed(HITS)}));
    user.watch("p", "ASK { [] a :Hit }");
    user.report("s", pairs(0..300));
    act(&user, "pause");
    assert_eq!(user.drain("p").len(), 300);
}
