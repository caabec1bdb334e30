use super::*;

#[test]
fn an_event_arrives_as_it_was_published() {
    let network = network("abc", "a-b b-c", json!({}));
    let sender = network.user('a');
    let reader = network.user('c');
    [&sender, &reader].into_iter().for_each(|user| _ = user.subscribe("c", json!({})).ok());
    network.settle();
    sender
        .report("s?topic=sea/state&priority=8&lifetime=PT1H&area=60,10+5&trust=0.5", json!({"n": 0.10, "t": "æ\"\n"}));
    sender.state("s", "<> :about [ :n 1 ] .");
    sender.publish("s", XML, "<w:Wind xmlns:w='urn:w' unit='kn'><w:Speed>7</w:Speed></w:Wind>").is(202);
    sender.publish("s", "image/png", [0x89, 0, 0xff]).is(202);
    network.settle();
    let mut here = sender.drain("c");
    let mut there = reader.drain("c");
    assert!(
        there.len() == 4 && each(&there, "source").iter().all(|source| source.ends_with("/v1/data-sources/peer.a.s"))
    );
    for fields in here.iter_mut().chain(&mut there).filter_map(Value::as_object_mut) {
        fields.retain(|name, _| !["id", "source", "sequence"].contains(&name.as_str()));
    }
    assert_eq!(here, there);
}

#[test]
fn a_subscription_may_name_a_source_of_another_gateway() {
    let network = network("abc", "a-b b-c", json!({}));
    let sender = network.user('a');
    let reader = network.user('c');
    sender.source("t");
    reader.subscribe("all", json!({})).ok();
    network.settle();
    sender.report("s", json!({"n": 0}));
    reader.next("all");
    reader.delete("/v1/subscriptions/all").is(204);
    reader.subscribe("c", json!({"sources": ["peer.a.s"]})).ok();
    network.settle();
    ["t", "s"].into_iter().for_each(|source| _ = sender.report(source, json!({"n": source})));
    network.user('b').report("s", json!({"n": "b"}));
    network.settle();
    assert_eq!((reader.got("c", "/data/n"), &network.peer("bc")["events_sent"]), (json!(["s"]), &json!(2)));
}

#[test]
fn keyed_records_are_added_changed_replaced_and_removed_as_at_home() {
    let network = network("abc", "a-b b-c a-c", json!({}));
    let sender = network.user('a');
    let reader = network.user('c');
    sender.enter("data-sources/k", json!({"key": "id", "replaces": "after"}));
    sender.report("k", json!({"id": "old", "n": 9}));
    [&sender, &reader].into_iter().for_each(|user| _ = user.subscribe("c", json!({"filter": "n > 5"})).ok());
    let changes = |user: &Client| -> Vec<_> {
        user.drain("c").iter().map(|it| json!([it["change"], it["subject"], it["data"]])).collect()
    };
    let records = [
        json!({"id": "x", "n": 6}),
        json!({"id": "x", "n": 7}),
        json!({"id": "x", "n": 1}),
        json!({"id": "y", "n": 8}),
        json!({"id": "z", "n": 0, "after": "y"}),
    ];
    for record in records {
        network.settle();
        sender.report("k", record);
    }
    network.settle();
    sender.delete("/v1/data-sources/k/records/old").ok();
    network.settle();
    let at_home = changes(&sender);
    assert!(at_home.len() >= 7, "{at_home:?}");
    assert_eq!(changes(&reader), at_home);
}

#[test]
fn a_link_carries_events_bare_or_with_their_entailments() {
    let network = network("ab", "a-b", json!({}));
    network.officer('a').know("more", ":Van rdfs:subClassOf :Vehicle .").ok();
    network.user('b').watch("c", ANY_VEHICLE);
    for entailments in [false, true] {
        network.amend("ab", "entailments", entailments.into());
        network.settle();
        network.user('a').state("s", "[] a :Van .");
        network.settle();
        assert_eq!(network.user('b').drain("c").len(), usize::from(entailments));
    }
    assert_eq!(network.peer("ab")["events_sent"], 2);
}

#[test]
fn a_gateway_passes_on_records_of_a_vocabulary_that_it_lacks() {
    let network = network("abc", "a-b b-c", json!({}));
    for node in ['a', 'c'] {
        network.officer(node).vocabulary("cars", "data", record(json!({"n": "number"}))).ok();
    }
    network.user('a').enter("data-sources/lot", json!({"vocabulary": "cars"}));
    network.user('c').subscribe("c", json!({"vocabulary": "cars", "filter": "n > 1"})).ok();
    network.user('b').subscribe("c", json!({"filter": "n < 3"})).ok();
    network.settle();
    network.user('a').report("lot", json!([{"n": 1}, {"n": 2}, {"n": 3}]));
    network.settle();
    assert_eq!(['b', 'c'].map(|node| network.user(node).got("c", "/data/n")), [json!([1, 2]), json!([2, 3])]);
    assert_eq!(network.peer("bc")["events_sent"], 2);
}

#[test]
fn an_event_ends_with_its_lifetime_while_it_waits() {
    let network = network("ab", "a-b", json!({"delivery": {"bundle": {"count": 10, "delay": "PT0.2S"}}}));
    network.user('b').subscribe("c", json!({})).ok();
    network.settle();
    network.cut("ab", true);
    network.user('a').report("s?lifetime=PT1S", json!({"n": 1}));
    network.user('a').report("s?lifetime=PT1H", json!({"n": 2}));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    network.cut("ab", false);
    network.settle();
    assert_eq!((network.user('b').got("c", "/data/n"), &network.peer("ab")["events_sent"]), (json!([2]), &json!(1)));
}
