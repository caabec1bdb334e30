use super::*;

/// The keys that a new subscriber is sent.
fn state(client: &Client) -> Value {
    let id = uuid::Uuid::new_v4().to_string();
    client.subscribe(&id, json!({})).ok();
    let mut keys = client.got(&id, "/subject");
    keys.as_array_mut().unwrap().sort_by_key(Value::to_string);
    client.delete(&format!("/v1/subscriptions/{id}")).is(204);
    keys
}

/// `a` holds `x` and `y`, and an officer at `c` wants all.
fn stocked(links: &str) -> Network {
    let network = network("abc", links, json!({"clearance": "SECRET"}));
    network.officer('c').subscribe("all", json!({})).ok();
    network.officer('a').enter("data-sources/k", json!({"key": "id"}));
    network.officer('a').report("k", json!([{"id": "x"}, {"id": "y"}]));
    network.settle();
    assert_eq!(state(&network.user('c')), json!(["x", "y"]));
    network
}

#[test]
fn a_new_constraint_or_label_reaches_the_records_that_have_crossed() {
    let network = stocked("a-b b-c");
    let both = json!(["x", "y"]);
    let steps = [
        (json!({"key": "id", "constraint": "consumer.id = 'own'"}), [json!([]), json!([])]),
        (json!({"key": "id"}), [both.clone(), both.clone()]),
        (json!({"key": "id", "label": secret()}), [json!([]), both]),
    ];
    for (source, expected) in steps {
        network.officer('a').enter("data-sources/k", source.clone());
        network.settle();
        assert_eq!([state(&network.user('c')), state(&network.officer('c'))], expected, "{source}");
    }
}

#[test]
fn records_come_into_step_again_when_either_end_of_a_link_is_made_anew() {
    for (links, end, peer) in [("a-b", 'a', 'b'), ("a-b", 'b', 'a'), ("b>a", 'a', 'b'), ("a>b", 'a', 'b')] {
        let mut network = stocked(&format!("{links} b-c"));
        network.officer(end).delete(&format!("/v1/admin/peers/{peer}")).is(204);
        network.officer('a').delete("/v1/data-sources/k/records/x").is(204);
        network.officer('a').report("k", json!({"id": "z"}));
        network.link(links, json!({"clearance": "SECRET"}));
        network.settle();
        assert_eq!(state(&network.user('c')), json!(["y", "z"]), "{links}, at {end}");
    }
}

#[test]
fn a_reinstalled_gateways_records_replace_those_of_its_former_self() {
    let mut network = stocked("a-b b-c a-c");
    (0..30).for_each(|n| _ = network.officer('a').report("k", json!({"id": "x", "n": n})));
    network.settle();
    network.officer('c').drain("all");
    // An epoch counts seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    network.reinstall('a');
    network.link("a-b a-c", json!({"clearance": "SECRET"}));
    network.officer('a').enter("data-sources/k", json!({"key": "id"}));
    network.officer('a').report("k", json!({"id": "x", "n": "new"}));
    eventually("the new record", || (network.officer('c').next("all")["data"]["n"] == "new").then_some(()));
}

#[test]
fn a_repeat_reaches_a_distant_pattern_once_by_two_paths_and_is_no_change_there() {
    let network = network("abc", "a-b b-c a-c", json!({}));
    let near = network.officer('a');
    let far = network.officer('c');
    near.enter("data-sources/k", json!({"key": ["site", "id"]}));
    far.subscribe("all", json!({})).ok();
    let pattern = "MEASURES COUNT(*) AS n PATTERN (A+ B) DEFINE A AS n = 1, B AS n = 2";
    far.subscribe("rows", json!({"pattern": pattern, "within": "PT1H"})).ok();
    network.settle();
    for (minute, n) in [(1, 1), (2, 1), (3, 1), (4, 2)] {
        near.report(&format!("k?time=2020-01-01T10:0{minute}:00Z"), json!([{"site": "x,y", "id": 1, "n": n}]));
    }
    network.settle();
    assert_eq!(far.next("rows")["data"]["n"], 4);
    let changes = far.drain("all");
    assert_eq!((each(&changes, "change"), each(&changes, "subject")), (vec!["added", "changed"], vec![r"x\,y,1"; 2]));
}

#[test]
fn a_distant_copy_gets_the_lifetime_that_a_repeat_sets() {
    let network = stocked("a-b b-c");
    let near = network.officer('a');
    near.report("k?lifetime=PT5S", json!([{"id": "renewed"}, {"id": "left"}]));
    near.report("k?lifetime=PT1H", json!([{"id": "renewed"}]));
    eventually("the end of `left`", || (state(&near) == json!(["renewed", "x", "y"])).then_some(()));
    network.settle();
    assert_eq!(state(&network.user('c')), json!(["renewed", "x", "y"]));
}
