use crate::harness::*;

fn numbers(items: &[Value]) -> Vec<i64> {
    items.iter().map(|item| item["data"]["n"].as_i64().unwrap()).collect()
}

fn past(client: &Client, mut query: Value) -> Vec<i64> {
    query["since"] = "PT1H".into();
    numbers(&client.post("/v1/query", query).items())
}

#[test]
fn pages_of_the_past_come_in_the_order_of_time_with_no_gap_and_no_repeat() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"derive": {"time": "epoch(t)"}}));
    user.report("s", (0..1500).rev().map(|n| json!({"n": n, "t": 1000 + n / 2})).collect());
    let query = json!({"filter": "n % 2 = 0", "select": ["n"], "since": "1970-01-01T00:16:41Z", "until": "1970-01-01T00:28:20Z", "limit": 350});
    let first = user.post("/v1/query", query.clone()).ok();
    let second = user.post(&format!("/v1/query?cursor={}", first["next"].as_str().unwrap()), query).ok();
    let all = [&first, &second].map(|page| numbers(page["items"].as_array().unwrap())).concat();
    assert_eq!(
        (all, &second["next"], &first["items"][0]["data"]),
        ((2..=1400).step_by(2).collect(), &Value::Null, &json!({"n": 2}))
    );
}

#[test]
fn the_past_is_read_under_the_rules_of_today() {
    let gateway = Gateway::start();
    let owner = gateway.user("owner");
    let user = gateway.user("user");
    let high = gateway.cleared("high", "SECRET");
    owner.source("s");
    user.enter("consumers/mine", json!({"shared": true}));
    let ids = [("s", 1), ("s?classification=SECRET", 2), ("s?to=mine", 3)]
        .map(|(source, n)| owner.report(source, json!({"n": n}))["ids"][0].clone());
    let seen = |client: &Client, with: &str| {
        ids.each_ref().map(|id| client.get(&format!("/v1/events/{}{with}", id.as_str().unwrap())).status)
    };
    assert_eq!(
        (past(&user, json!({})), past(&high, json!({})), past(&high, json!({"up_to": "RESTRICTED"}))),
        (vec![1], vec![1, 2], vec![1])
    );
    assert_eq!(
        [seen(&user, ""), seen(&user, "?consumer=mine"), seen(&high, ""), seen(&owner, "")],
        [[200, 404, 404], [200, 404, 200], [200, 200, 404], [200, 404, 200]]
    );

    owner.enter("data-sources/s", json!({"constraint": "consumer.id <> 'other'"}));
    assert_eq!(
        (past(&user, json!({})), past(&user, json!({"consumer": "mine"})), seen(&user, "")[0]),
        (vec![], vec![1], 404)
    );
    high.post("/v1/query", json!({"consumer": "mine"})).refused(403, "someone else");
    owner.enter("data-sources/s", json!({"label": secret()}));
    assert_eq!((past(&user, json!({})), past(&high, json!({}))), (vec![], vec![1, 2]));
    user.post("/v1/query", json!({"sources": ["s"]})).refused(403, "label");
    gateway.caller("publisher", &["publisher"]).post("/v1/query", json!({})).refused(403, "subscriber");
}

#[test]
fn without_a_time_a_query_lists_current_records() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/lot", json!({"key": "id"}));
    user.source("plain");
    user.report("plain", json!({"n": 9}));
    user.report("lot", json!([{"id": "a", "n": 1}, {"id": "b", "n": 2}, {"id": "c", "n": 3}]));
    user.report("lot", json!({"id": "a", "n": 4}));
    user.delete("/v1/data-sources/lot/records/b").is(204);
    let current = user.post("/v1/query", json!({})).items();
    assert_eq!((numbers(&current), each(&current, "subject")), (vec![3, 4], vec!["c", "a"]));
    assert_eq!(past(&user, json!({"sources": ["lot"]})), [1, 2, 3, 4]);
    user.subscribe("state", json!({"sources": ["lot"], "since": "PT1H"})).ok();
    eventually("the replay", || (user.get("/v1/subscriptions/state").ok()["replaying"] == false).then_some(()));
    assert_eq!(numbers(&user.drain("state")), [3, 4]);
}

#[test]
fn a_query_that_is_wrong_is_refused_by_name() {
    let gateway = Gateway::start();
    for (query, words) in [
        (json!({"since": "yesterday"}), "`since`"),
        (json!({"since": "PT1H", "until": "PT2H"}), "later than"),
        (json!({"filtre": "a = 1"}), "did you mean `filter`"),
        (json!({"filter": "a = "}), "`filter`"),
        (json!({"sources": ["nowhere"]}), "`sources`"),
        (json!({"cursor": "x"}), "`cursor`"),
        (json!({"limit": 0}), "`limit`"),
        (json!({"pattern": "PATTERN (A)"}), "give `since`"),
    ] {
        gateway.user("user").post("/v1/query", query).refused(422, words);
    }
}

#[test]
fn a_subscription_from_the_past_gets_each_event_once_and_in_order_while_more_are_published_and_across_a_kill() {
    let mut gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.report("s?time=2000-01-01T00:00:00Z", json!({"n": -1}));
    user.report("s", (0..3000).map(|n| json!({"n": n})).collect());
    user.subscribe("all", json!({"since": "2010-01-01T00:00:00Z"})).ok();
    // What comes from now on is owed whenever it happened.
    user.report("s?time=2000-01-01T00:00:00Z", json!({"n": 3000}));
    gateway.crash_and_restart();
    let user = gateway.user("user");
    let mut count = 3001;
    let entry = eventually("the replay", || {
        let entry = user.get("/v1/subscriptions/all").ok();
        for _ in 0..5 {
            user.report("s", json!({"n": count}));
            count += 1;
        }
        (entry["replaying"] == false).then_some(entry)
    });
    assert_eq!(user.enter("subscriptions/all", entry)["replaying"], false);
    assert_eq!(numbers(&user.drain("all")), Vec::from_iter(0..count));
    user.subscribe("later", json!({"since": "2999-01-01T00:00:00Z"})).refused(422, "still to come");
}

#[test]
fn retention_ends_the_past_but_spares_what_a_pattern_holds() {
    let mut gateway = Gateway::with(&["--retention", "PT1S"]);
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("pairs", json!({"filter": "n > 1", "pattern": "MEASURES A.n + B.n AS n PATTERN (A B)"})).ok();
    user.report("s", json!([{"n": 2}, {"n": 1}]));
    eventually("the deletion", || (past(&user, json!({})) == [2]).then_some(()));
    gateway.crash_and_restart();
    gateway.user("user").report("s", json!({"n": 3}));
    assert_eq!(gateway.user("user").next("pairs")["data"]["n"], 5);
}

#[test]
fn an_event_that_can_no_longer_be_reasoned_over_is_reported_to_those_who_might_have_got_it() {
    let gateway = Gateway::with(&["--max-event-triples", "200"]);
    let user = gateway.user("user");
    let reader = gateway.user("reader");
    user.source("s");
    let id = user.state("s", ":counter :n 0 .");
    user.state("s?classification=SECRET", ":counter :n 0 .");
    user.report("s", json!({"n": 1}));
    gateway.admin().know("endless", "CONSTRUCT { ?x :n ?m } WHERE { ?x :n ?n BIND(?n + 1 AS ?m) }").ok();
    let page = reader.post("/v1/query", json!({"since": "PT1H"})).ok();
    assert_eq!(numbers(page["items"].as_array().unwrap()), [1]);
    assert!(page["warnings"][0].as_str().unwrap().ends_with(&format!("came: `{id}`")), "{page}");
    reader.get(&format!("/v1/events/{id}")).refused(409, "no longer be reasoned over");
    reader.subscribe("c", json!({"since": "PT1H"})).ok();
    assert_eq!(reader.next("c")["data"]["n"], 1);
    assert_eq!(each(&reader.dead_letters("c"), "eventid"), [id]);
}
