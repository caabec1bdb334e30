use super::*;

#[test]
fn a_link_is_capped_by_the_claims_at_each_of_its_ends() {
    let network = network("ab", "a-b", json!({"clearance": "SECRET", "affiliations": ["NOR"]}));
    let sender = network.user('a');
    let reader = network.officer('b');
    reader.watch("c", ANY_VEHICLE);
    network.settle();
    let publish = |label: &str| sender.state(&format!("s?{label}"), ":x a :Truck .");
    publish("classification=TOP%20SECRET");
    publish("classification=RESTRICTED&releasable_to=SWE");
    let event = publish("classification=SECRET&releasable_to=NOR");
    network.settle();
    let got = reader.drain("c");
    assert_eq!((each(&got, "eventid"), each(&got, "classification")), (vec![&*event], vec!["SECRET"]));
    assert_eq!(network.peer("ab")["events_sent"], 1);

    network.cut("ab", true);
    publish("classification=SECRET");
    network.amend("ba", "clearance", json!("RESTRICTED"));
    network.cut("ab", false);
    network.settle();
    assert!(reader.drain("c").is_empty());
    assert!(each(&network.officer('a').dead_letters("peer.b"), "reason")[0].contains("beyond the claims"));
}

#[test]
fn nothing_crosses_that_no_subscriber_beyond_is_cleared_for_nor_a_subscription_above_the_link() {
    let network = network("ab", "a-b", json!({"clearance": "CONFIDENTIAL"}));
    network.user('b').watch("c", ANY_VEHICLE);
    network.officer('b').subscribe("hush", json!({"filter": "n > 0", "label": secret()})).ok();
    network.settle();
    network.user('a').state("s?classification=RESTRICTED", ":x a :Truck .");
    network.settle();
    assert_eq!([&network.peer("ab")["subscriptions_held"], &network.peer("ab")["events_sent"]], [1, 0]);
    assert!(warnings(&network.officer('b'), "hush").contains("label is beyond"));
    network.user('b').subscribe("picky", json!({"constraint": "source.id = 's'"})).ok();
    assert!(warnings(&network.user('b'), "picky").contains("no properties here"));
}

#[test]
fn a_peer_never_learns_who_subscribes() {
    let network = network("ab", "a-b", json!({"delivery": {"gzip": false}}));
    let reader = network.gateway('b').user("quietowner");
    network.officer('b').vocabulary("party", "property", record(json!({"quietrank": "integer"}))).ok();
    reader.enter("consumers/quietid", json!({"properties": {"party": {"quietrank": 3}}}));
    reader.subscribe("quietid", json!({"name": "quietname", "filter": "n > 1 AND n < consumer.quietrank"})).ok();
    network.settle();
    network.user('a').report("s", (1..4).map(|n| json!({"n": n})).collect());
    network.settle();
    assert_eq!(reader.got("quietid", "/data/n"), json!([2]));
    let heard = String::from_utf8([network.line("ab").heard(), network.line("ba").heard()].concat()).unwrap();
    assert!(heard.contains("n > 1") && !heard.contains("quiet"), "{heard}");
}

#[test]
fn a_constraint_that_cannot_be_enforced_beyond_a_link_keeps_events_from_it() {
    let network = network("ab", "a-b", json!({}));
    network.officer('a').vocabulary("party", "property", record(json!({"level": "integer"}))).ok();
    network.user('b').subscribe("c", json!({"filter": "n > 0"})).ok();
    network.settle();
    let cases = [
        ("consumer.level > 1", false),
        ("consumer.level IS NULL", false),
        ("consumer.id <> 'c'", false),
        ("NOT (subscriber.id = 'x' AND event.n > 0)", false),
        ("event.n < 0", false),
        ("event.n > 0", true),
        ("event.n > 0 OR consumer.level > 1", true),
    ];
    for (constraint, crosses) in cases {
        network.user('a').enter("data-sources/s", json!({"constraint": constraint}));
        network.user('a').report("s", json!({"n": 1}));
        network.settle();
        assert_eq!(network.user('b').drain("c").len(), usize::from(crosses), "{constraint}");
    }
}
