//! What stays in a composition's window: current records, and what lower readers need whatever secret events come.

use crate::harness::*;

const HOT: &str = "PREFIX f: <urn:infod:field:> CONSTRUCT { [] a :Hot ; :at ?t ; :over ?l }
    WHERE { ?a f:zone ?z ; f:limit ?l . ?b f:zone ?z ; f:temp ?t FILTER(?t > ?l) }";

/// An administrator's composition `hot`, a keyed source `limits`, a plain one `s`, and a user who wants the composites.
fn scene(gateway: &Gateway) -> Client {
    let user = gateway.user("user");
    gateway.admin().enter("compositions/hot", json!({"window": "PT1H", "construct": prefixed(HOT)}));
    user.enter("data-sources/limits", json!({"key": "id", "replaces": "was"}));
    user.source("s");
    user.watch("hot", "SELECT ?t ?l { [] a :Hot ; :at ?t ; :over ?l }");
    user
}

/// The temperature and the limit of the next composite.
fn next(user: &Client) -> String {
    let row = user.next("hot")["data"]["results"]["bindings"][0].take();
    ["t", "l"].map(|name| row[name]["value"].as_str().unwrap()).join(" > ")
}

/// Inputs are taken in order, so once a last composite has come, nothing before it is still to come.
fn assert_no_more(user: &Client) {
    user.report("s", json!({"zone": uuid::Uuid::new_v4().to_string(), "limit": 0, "temp": 1}));
    assert_eq!(next(user), "1 > 0");
}

#[test]
fn a_keyed_record_leaves_the_window_when_it_is_replaced_superseded_or_removed() {
    let mut gateway = Gateway::start();
    let user = scene(&gateway);
    let limit = |id: &str, limit: i64| json!({"id": id, "zone": "z", "limit": limit});
    user.report("limits", ["changed", "emptied", "superseded", "deleted"].map(|id| limit(id, 20)).into());
    user.report(
        "limits",
        json!([limit("changed", 22), limit("changed", 26), {"id": "emptied"}, {"id": "next", "was": "superseded"}]),
    );
    user.delete("/v1/data-sources/limits/records/deleted").is(204);
    user.report("s", json!([{"zone": "z", "temp": 24}, {"zone": "z", "temp": 27}]));
    assert_eq!(next(&user), "27 > 26");
    assert_no_more(&user);
    gateway.crash_and_restart();
    let user = gateway.user("user");
    user.report("s", json!({"zone": "z", "temp": 25}));
    assert_no_more(&user);
}

#[test]
fn the_versions_of_a_record_in_one_batch_are_each_current_in_turn() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    let limit = |n: i64| json!({"id": "l", "zone": "z", "limit": n});
    let temp = |n: i64| json!({"id": "t", "zone": "z", "temp": n});
    user.report("limits", json!([limit(20), temp(24), limit(30), temp(25), temp(31)]));
    assert_eq!([next(&user), next(&user)], ["24 > 20", "31 > 30"]);
    assert_no_more(&user);
}

#[test]
fn secret_events_that_fill_a_shared_window_cost_a_lower_reader_nothing() {
    let gateway = Gateway::with(&["--max-window-bytes", "100000"]);
    let user = scene(&gateway);
    user.report("s", (0..10).map(|zone| json!({"zone": zone, "limit": 20})).collect());
    for n in 0..5 {
        user.report("s?classification=SECRET", json!({"zone": format!("{n}{}", "x".repeat(30_000)), "limit": 0}));
    }
    user.report("s", json!({"zone": 0, "temp": 21}));
    assert_eq!(next(&user), "21 > 20");
    assert!(gateway.officer().get("/v1/compositions/hot").ok()["warnings"].to_string().contains("--max-window-bytes"));
    assert_eq!(gateway.admin().get("/v1/compositions/hot").ok()["warnings"], json!([]));
}

#[test]
fn secret_events_that_use_up_the_budget_cost_a_lower_reader_nothing() {
    let gateway = Gateway::with(&["--subscription-budget", "10000"]);
    let user = scene(&gateway);
    user.report("s", json!({"zone": "z", "limit": 20}));
    user.report("s?classification=SECRET", (0..200).map(|_| json!({"zone": "z", "limit": 0})).collect());
    user.report("s", json!({"zone": "z", "temp": 21}));
    assert_eq!(next(&user), "21 > 20");
    assert!(
        gateway.officer().get("/v1/compositions/hot").ok()["warnings"].to_string().contains("--subscription-budget")
    );
}
