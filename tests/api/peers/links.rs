use super::*;

#[test]
fn events_cross_both_ways_whichever_end_dials_and_outlast_crashes() {
    let mut network = network("abc", "a>b c>b", json!({}));
    "ac".chars().for_each(|node| network.user(node).watch("c", ANY_VEHICLE));
    network.settle();
    assert_eq!(network.peer("ab")["gateways"], json!(["b", "c"]));
    network.cut("bc", true);
    let from_a = network.user('a').state("s", ":x a :Truck .");
    let from_c = network.user('c').state("s", ":y a :Bus .");
    network.settle();
    eventually("the failure", || (network.peer("cb")["state"] == "down").then_some(()));
    assert!(network.peer("cb")["last_error"].is_string() && warnings(&network.user('c'), "c").contains("link is down"));
    assert_eq!([&network.peer("bc")["backlog"], &network.peer("cb")["backlog"]], [1, 1]);

    "bc".chars().for_each(|node| network.crash_and_restart(node));
    network.cut("bc", false);
    network.settle();
    assert_eq!(network.user('a').event_ids("c"), [&*from_a, &from_c]);
    assert_eq!(network.user('c').event_ids("c"), [&*from_c, &from_a]);
    let link = network.peer("cb");
    assert_eq!([&link["state"], &link["last_error"], &link["events_sent"]], [&json!("up"), &Value::Null, &json!(1)]);
}

#[test]
fn a_second_path_takes_over_and_no_subscription_lives_on_round_a_cycle() {
    let network = network("abcd", "a-b b-d a-c c-d", json!({}));
    let sender = network.user('a');
    let reader = network.user('d');
    reader.watch("c", ANY_VEHICLE);
    network.settle();
    for cut in ["bd", "ac"] {
        network.cut(cut, true);
        let event = sender.state("s", ":x a :Truck .");
        assert_eq!(reader.next("c")["eventid"], event);
        network.cut(cut, false);
        network.settle();
        assert!(reader.drain("c").is_empty());
    }
    reader.delete("/v1/subscriptions/c").is(204);
    network.settle();
    let links = network.officers().flat_map(|officer| officer.get("/v1/admin/peers").items());
    assert_eq!(links.map(|link| link["subscriptions_held"].as_u64().unwrap()).sum::<u64>(), 0);
}

#[test]
fn subscriptions_lapse_with_their_lease_and_come_back_with_the_link() {
    let network = network("ab", "a-b", json!({"lease": "PT3S"}));
    network.user('b').watch("c", ANY_VEHICLE);
    network.settle();
    network.cut("ab", true);
    eventually("the lapse", || (network.peer("ab")["subscriptions_held"] == 0).then_some(()));
    network.user('a').state("s", ":x a :Truck .");
    network.cut("ab", false);
    eventually("the renewal", || (network.peer("ab")["subscriptions_held"] == 1).then_some(()));
    let event = network.user('a').state("s", ":y a :Truck .");
    assert_eq!(network.user('b').next("c")["eventid"], event);
}

#[test]
fn deleting_a_peer_deletes_its_subscriptions_and_its_queue() {
    let network = network("ab", "a-b", json!({}));
    network.user('b').watch("c", ANY_VEHICLE);
    network.settle();
    let officer = network.officer('a');
    officer.delete("/v1/consumers/peer.b").refused(409, "peer");
    officer.delete("/v1/admin/peers/b").is(204);
    assert!(officer.get("/v1/subscriptions").items().is_empty() && officer.get("/v1/consumers").items().is_empty());
    network.user('b').watch("d", "ASK { ?t a :Tree }");
    eventually("the reason", || {
        network.peer("ba")["last_error"].as_str()?.contains("`a` has no peer `b`").then_some(())
    });
}

#[test]
fn a_peers_entry_is_checked_and_its_token_is_never_shown() {
    let network = network("ab", "a-b", json!({"delivery": {"gzip": false}}));
    let gateway = network.gateway('a');
    let url = &network.gateway('b').url;
    assert!(network.peer("ab").get("token").is_none());
    let put = |id: &str, entry: Value| gateway.admin().put(&format!("/v1/admin/peers/{id}"), entry);
    put("a", json!({})).refused(422, "own node id");
    put("x", json!({"url": url})).refused(422, "`token`");
    put("x", json!({"mode": "local"})).refused(422, "`cloud` or `mobile`");
    put("x", json!({"lease": "PT1S"})).refused(422, "at least");
    put("x", json!({"clearance": "SECRET"})).refused(403, "that they lack");
    put("x", json!({"delivery": {"original": true}})).refused(422, "whole");
    put("x", json!({"delivery": {"backlog": {"limit": 9}}})).refused(422, "drops none");
    network.user('a').put("/v1/admin/peers/x", json!({})).refused(403, "admin");
    network.user('a').put("/v1/data-sources/peer.b.s", json!({})).refused(403, "peer.");
    let strict = Gateway::start();
    strict.admin().put("/v1/admin/peers/b", json!({"url": url, "token": "t"})).refused(422, "--allow-private");

    network.user('a').post("/v1/peers/a/parcels", json!({})).refused(403, "`peer`");
    gateway.caller("x", &["peer"]).post("/v1/peers/a/parcels", json!({})).refused(403, "has no peer `x`");
    let peer = gateway.caller("b", &["peer"]);
    peer.post("/v1/peers/z/parcels", json!({})).refused(409, "node id is `a`");
    let events =
        [json!(7), json!({"id": "e", "source": "s"}), json!({"id": "f", "source": "s", "record": {}, "area": "?"})];
    let receipt = peer.post("/v1/peers/a/parcels", json!({"events": (0..).zip(events).collect::<Vec<_>>()})).ok();
    assert_eq!(receipt["refused"].as_array().unwrap().len(), 3, "{receipt}");
}

#[test]
fn a_publication_or_a_subscription_keeps_to_its_kind_of_link() {
    let mut network = network("abc", "a-b", json!({}));
    network.link("a-c", json!({"mode": "mobile"}));
    "abc".chars().for_each(|node| _ = network.user(node).subscribe("c", json!({"filter": "n > 0"})).ok());
    network.user('a').subscribe("near", json!({"filter": "m > 0", "mode": "mobile"})).ok();
    network.settle();
    assert_eq!([&network.peer("ba")["subscriptions_held"], &network.peer("ca")["subscriptions_held"]], [1, 2]);
    assert!(warnings(&network.user('a'), "near").contains("peer `b`: its `mode`"));
    for (n, mode) in [(1, "local"), (2, "cloud"), (3, "mobile"), (4, "mixed")] {
        network.user('a').report(&format!("s?mode={mode}"), json!({"n": n}));
    }
    eventually("the mobile link", || (network.peer("ac")["backlog"] == 0).then_some(()));
    network.settle();
    let got: Value = "abc".chars().map(|node| network.user(node).got("c", "/data/n")).collect();
    assert_eq!(got, json!([[1, 2, 3, 4], [2, 4], [3, 4]]));
    network.user('a').publish("s?mode=radio", JSON, "{}").refused(422, "mode");
}

#[test]
fn a_gateway_carries_an_event_to_one_that_its_publisher_never_meets() {
    let network = network("abc", "a-b b-c", json!({"mode": "mobile"}));
    let locate = |node, place: &str| network.officer(node).enter("admin/node", json!({"location": place}));
    network.cut("bc", true);
    network.user('c').subscribe("c", json!({"filter": "n > 0"})).ok();
    locate('b', "POINT(30 30)");
    locate('c', "POINT(10 60)");
    network.settle();
    for (n, query) in [(1, "area=60,10+50&lifetime=PT1H"), (2, "area=40,10+50&lifetime=PT1H"), (3, "area=60,10+50")] {
        network.user('a').report(&format!("s?{query}"), json!({"n": n}));
    }
    network.settle();
    assert_eq!(network.peer("ba")["events_received"], 0);
    locate('b', "POINT(10.1 60)");
    eventually("the handing over", || (network.peer("ab")["events_sent"] == 1).then_some(()));
    network.cut("ab", true);
    network.cut("bc", false);
    assert_eq!(network.user('c').next("c")["data"]["n"], 1);
    network.settle();
    assert_eq!(network.peer("bc")["events_sent"], 1);
}
