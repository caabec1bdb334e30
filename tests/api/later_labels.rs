//! What a term's label, or a constraint, does to what was queued before it.

use crate::harness::*;

const INFORMANT: &str = ":Informant <urn:infod:classification> 'SECRET' .";
const ALIAS: &str = "<urn:infod:field:alias> <urn:infod:classification> 'SECRET' .";

/// The owner of a source `s`, and readers whose consumers and subscriptions have their names.
fn scene(gateway: &Gateway, subscription: Value) -> [Client; 3] {
    let sender = gateway.user("sender");
    let low = gateway.user("low");
    let high = gateway.cleared("high", "SECRET");
    sender.source("s");
    low.subscribe("low", subscription.clone()).ok();
    high.subscribe("high", subscription).ok();
    [sender, low, high]
}

fn backlog(reader: &Client, consumer: &str) -> Value {
    reader.get(&format!("/v1/consumers/{consumer}/queue")).ok()["backlog"].clone()
}

fn wait_for_backlog(reader: &Client, consumer: &str, length: usize) {
    eventually("the backlog", || (backlog(reader, consumer) == length).then_some(()));
}

fn label_all_the_same(gateway: &Gateway, text: &str) {
    gateway.officer().send("PUT", "/v1/admin/knowledge/labels?cascade=true", TURTLE, prefixed(text)).ok();
}

#[test]
fn a_terms_new_label_holds_back_just_the_events_that_have_it_until_it_is_lifted() {
    let mut gateway = Gateway::start();
    let [sender, ..] = scene(&gateway, json!({}));
    sender.report("s", (0..1200).map(|n| if n % 2 == 0 { json!({"alias": n}) } else { json!({"n": n}) }).collect());
    gateway.admin().know("labels", ALIAS).ok();
    gateway.crash_and_restart();
    let twin = gateway.twin();
    let low = twin.user("low");
    let high = gateway.cleared("high", "SECRET");
    assert_eq!(backlog(&low, "low"), 600);
    assert_eq!(low.got("low", "/data/n"), (1..1200).step_by(2).collect::<Value>());
    assert_eq!(
        high.got("high", "/classification"),
        ["SECRET", "UNCLASSIFIED"].repeat(600).into_iter().collect::<Value>()
    );

    gateway.officer().delete("/v1/admin/knowledge/labels").is(204);
    assert_eq!(low.got("low", "/data/alias"), (0..1200).step_by(2).collect::<Value>());
}

#[test]
fn a_new_axiom_rule_or_fact_holds_back_what_it_makes_entail_a_labelled_term() {
    let gateway = Gateway::start();
    let [sender, low, _] = scene(&gateway, json!({}));
    let admin = gateway.admin();
    admin.know("labels", INFORMANT).ok();
    admin
        .know("restriction", "[ owl:onProperty :reportsTo ; owl:someValuesFrom :Handler ] rdfs:subClassOf :Informant .")
        .ok();
    let events =
        [":a a :Courier .", ":a :pays :b .", ":a :reportsTo :bob .", ":a a :Baker ."].map(|it| sender.state("s", it));
    let additions = [
        ":Courier rdfs:subClassOf :Informant .",
        "CONSTRUCT { ?b a :Informant } WHERE { ?a :pays ?b }",
        ":bob a :Handler .",
    ];
    for (index, addition) in additions.iter().enumerate() {
        admin.know(&format!("k{index}"), addition).ok();
        assert_eq!(backlog(&low, "low"), 3 - index);
    }
    assert_eq!(low.event_ids("low"), events[3..]);
}

#[test]
fn a_terms_new_label_holds_back_dead_letters_and_webhooks() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(400));
    let [sender, low, _] = scene(&gateway, json!({}));
    low.enter("consumers/low", json!({"endpoint": {"url": receiver.url}}));
    let [_, open] = [":a a :Informant .", ":a a :Baker ."].map(|event| sender.state("s", event));
    eventually("two dead letters", || (low.dead_letters("low").len() == 2).then_some(()));
    low.enter("consumers/low", json!({}));
    sender.state("s", ":b a :Informant .");
    gateway.admin().know("labels", INFORMANT).ok();
    assert_eq!(each(&low.dead_letters("low"), "eventid"), [&open]);

    let receiver = Receiver::answering(Some(200));
    low.enter("consumers/low", json!({"endpoint": {"url": receiver.url}}));
    assert_eq!(low.post("/v1/consumers/low/replay", json!({})).ok()["replayed"], 1);
    assert_eq!(receiver.answered(200, 1)[0].json()["eventid"], open);
}

#[test]
fn a_terms_new_label_holds_back_composites_of_any_depth_in_queues_and_in_the_past() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway, json!({"sparql": prefixed("ASK { ?x a :Alarm }")}));
    let admin = gateway.admin();
    for (id, construct) in [
        ("meeting", "CONSTRUCT { ?a a :Meeting } WHERE { ?a :at :bridge }"),
        ("alarm", "CONSTRUCT { ?a a :Alarm } WHERE { ?a a :Meeting }"),
    ] {
        admin.enter(&format!("compositions/{id}"), json!({"construct": prefixed(construct), "window": "PT10M"}));
    }
    sender.state("s", ":a :at :bridge ; a :Informant .");
    sender.state("s", ":b :at :bridge .");
    wait_for_backlog(&low, "low", 2);
    let past = |reader: &Client| {
        reader
            .post("/v1/query", json!({"since": "2020-01-01T00:00:00Z", "sparql": prefixed("ASK { ?x a :Alarm }")}))
            .items()
            .len()
    };
    admin.know("labels", INFORMANT).ok();
    assert_eq!((backlog(&low, "low"), past(&low), past(&high)), (json!(1), 1, 2));
    admin.know("more", ":Meeting <urn:infod:classification> 'SECRET' .").ok();
    assert_eq!((low.drain("low").len(), past(&low)), (0, 0));
    assert_eq!(high.got("high", "/classification"), json!(["SECRET", "SECRET"]));
}

#[test]
fn a_terms_new_label_holds_back_a_match_whichever_row_has_the_term() {
    let gateway = Gateway::start();
    let pattern = "PARTITION BY k MEASURES A.k AS k PATTERN (A B C) DEFINE A AS A.n = 1, B AS B.n = 2, C AS C.n = 3";
    let [sender, low, _] = scene(&gateway, json!({"pattern": pattern, "within": "PT1H"}));
    for (k, n) in (0..4).flat_map(|k| (1..4).map(move |n| (k, n))) {
        sender.report("s", if k == n { json!({"k": k, "n": n, "alias": "x"}) } else { json!({"k": k, "n": n}) });
    }
    wait_for_backlog(&low, "low", 4);
    gateway.admin().know("labels", ALIAS).ok();
    assert_eq!(low.got("low", "/data/k"), json!([0]));
}

#[test]
fn a_keyed_record_that_is_held_back_is_not_shown_by_its_removal() {
    for subscription in [json!({}), json!({"select": ["id", "alias"]})] {
        let gateway = Gateway::start();
        let [sender, low, high] = scene(&gateway, subscription);
        sender.enter("data-sources/s", json!({"key": "id"}));
        sender.report("s", json!([{"id": 1, "alias": "a"}, {"id": 2, "alias": "b"}, {"id": 3, "alias": "c"}]));
        sender.delete("/v1/data-sources/s/records/1").is(204);
        label_all_the_same(&gateway, ALIAS);
        sender.delete("/v1/data-sources/s/records/2").is(204);
        sender.report("s", json!({"id": 3}));
        let changes = |reader: &Client, name: &str| -> Vec<_> {
            let all = reader.drain(name);
            each(&all, "change")
                .iter()
                .zip(each(&all, "subject"))
                .map(|(change, key)| format!("{change} {key}"))
                .collect()
        };
        assert_eq!(changes(&low, "low"), ["changed 3"]);
        assert_eq!(changes(&high, "high").len(), 6);

        // The first version of 3 must not come after the second.
        gateway.officer().delete("/v1/admin/knowledge/labels").is(204);
        assert_eq!(changes(&low, "low"), ["added 1", "added 2", "removed 1", "removed 2"]);
    }
}

#[test]
fn a_terms_new_label_holds_back_what_waits_for_a_peer_or_goes_with_it() {
    let mut network = Network::of("ab");
    network.user('a').source("s");
    network.link("a-b", json!({"clearance": "SECRET"}));
    let reader = network.officer('b');
    reader.watch("c", "ASK { ?x a ?class }");
    network.settle();
    network.cut("ab", true);
    [":a a :Informant .", ":a a :Mole .", ":a a :Baker ."].iter().for_each(|it| _ = network.user('a').state("s", it));
    network.officer('a').know("labels", &format!("{INFORMANT} :Mole <urn:infod:classification> 'TOP SECRET' .")).ok();
    network.cut("ab", false);
    assert_eq!([(); 2].map(|()| reader.next("c")["classification"].clone()), ["SECRET", "UNCLASSIFIED"]);
    assert!(reader.drain("c").is_empty());
}

#[test]
fn a_new_constraint_holds_back_what_waits_for_a_peer() {
    let mut network = Network::of("ab");
    network.user('a').source("s");
    network.link("a-b", json!({}));
    let sender = network.user('a');
    let reader = network.user('b');
    reader.subscribe("c", json!({"filter": "n > 0"})).ok();
    network.settle();
    network.cut("ab", true);
    sender.report("s", json!([{"n": 1}, {"n": 2}]));
    sender.enter("data-sources/s", json!({"constraint": "n <> 1"}));
    // This ends any parcel that was made before the change and is still on its way.
    network.crash_and_restart('a');
    network.cut("ab", false);
    assert_eq!(reader.next("c")["data"]["n"], 2);
}

#[test]
fn a_producers_new_constraint_holds_back_what_is_queued_until_it_passes() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway, json!({}));
    sender.enter("publishers/p", json!({}));
    sender.enter("data-sources/s", json!({"publisher": "p"}));
    sender.report("s", json!([{"n": 1}, {"n": 2}, {"n": 3}]));
    sender.enter("data-sources/s", json!({"publisher": "p", "constraint": "n <> 2"}));
    sender.enter("publishers/p", json!({"constraint": "consumer.name = 'friend'"}));
    assert!(low.drain("low").is_empty());
    low.enter("consumers/low", json!({"name": "friend"}));
    assert_eq!(low.got("low", "/data/n"), json!([1, 3]));

    // A party that changes afterwards loses nothing that has passed.
    sender.report("s", json!({"n": 4}));
    low.enter("consumers/low", json!({}));
    assert_eq!(low.got("low", "/data/n"), json!([4]));
    sender.enter("data-sources/s", json!({}));
    assert_eq!((low.got("low", "/data/n"), high.got("high", "/data/n")), (json!([2]), json!([1, 2, 3])));
}

#[test]
fn a_label_that_would_make_a_keyed_source_refuse_its_records_needs_the_cascade() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let officer = gateway.officer();
    let sender = gateway.cleared("sender", "SECRET");
    admin.vocabulary("staff", "data", record(json!({"id": "string", "salary": "number"}))).ok();
    sender.enter("data-sources/typed", json!({"key": "id", "vocabulary": "staff"}));
    sender.enter("data-sources/free", json!({"key": "id"}));
    sender.report("free", json!({"id": 1, "alias": "x"}));
    admin.know("labels", ALIAS).refused(409, "`free`");
    let salary = "<urn:infod:vocabulary:staff#salary> <urn:infod:classification> 'SECRET' .";
    admin.know("labels", salary).refused(409, "`typed`");
    admin.know("other", INFORMANT).ok();
    admin.know("axiom", "<urn:infod:field:alias> rdfs:domain :Informant .").refused(409, "?cascade=true");

    sender.enter("data-sources/typed", json!({"key": "id", "vocabulary": "staff", "label": secret()}));
    officer.know("salary", salary).ok();
    label_all_the_same(&gateway, ALIAS);
    sender.publish("free", JSON, r#"{"id": 2, "alias": "y"}"#).refused(422, "one label");
    admin.know("unrelated", ":Courier rdfs:subClassOf :Informant .").ok();
}
