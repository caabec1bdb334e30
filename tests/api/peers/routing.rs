use super::*;

#[test]
fn an_event_crosses_once_and_each_subscriber_gets_its_own_matches() {
    let network = network("ab", "a-b", json!({}));
    let sender = network.user('a');
    let reader = network.user('b');
    reader.watch("all", ANY_VEHICLE);
    network.settle();
    reader.watch("red", "SELECT ?t { ?t a :Truck ; :colour :red }");
    reader.watch("tanks", "ASK { ?t a :Tank }");
    network.settle();
    assert_eq!(network.peer("ba")["subscriptions_sent"], 1);
    let events = [":x a :Truck ; :colour :red .", ":y a :Tank .", ":z a :Tree ."].map(|text| sender.state("s", text));
    network.settle();
    assert_eq!(
        [reader.event_ids("all"), reader.event_ids("red"), reader.event_ids("tanks")],
        [&events[..2], &events[..1], &events[1..2]]
    );
    assert_eq!(network.peer("ab")["events_sent"], 2);
}

#[test]
fn no_event_is_lost_while_a_cover_comes_and_goes() {
    let network = network("abc", "a-b b-c", json!({}));
    let sender = network.user('a');
    let reader = network.user('c');
    (0..20).for_each(|n| reader.watch(&format!("c{n}"), &format!("ASK {{ ?t a :Truck ; :number {n} }}")));
    network.settle();
    let all = format!(":x a :Truck ; :number {} .", (0..20).map(|n| n.to_string()).collect::<Vec<_>>().join(","));
    let mut events = Vec::new();
    for held in [1, 20, 1, 20] {
        match held {
            1 => reader.watch("cover", ANY_VEHICLE),
            _ => _ = reader.delete("/v1/subscriptions/cover").is(204),
        }
        eventually("the change", || {
            events.push(sender.state("s", &all));
            (network.peer("ab")["subscriptions_held"] == held).then_some(())
        });
    }
    network.settle();
    (0..20).for_each(|n| assert_eq!(reader.event_ids(&format!("c{n}")), events));
}

#[test]
fn similar_subscriptions_go_as_one_for_their_ancestor() {
    let network = network("ab", "a-b", json!({"merge": true}));
    let reader = network.user('b');
    reader.watch("trucks", "ASK { ?t a :Truck ; :colour :red }");
    reader.watch("tanks", "ASK { ?k a :Tank ; :colour :red }");
    network.settle();
    assert_eq!(network.peer("ab")["subscriptions_held"], 1);
    let events =
        ["Truck", "Tank", "Bus"].map(|class| network.user('a').state("s", &format!(":x a :{class} ; :colour :red .")));
    network.settle();
    assert_eq!([reader.event_ids("trucks"), reader.event_ids("tanks")], [&events[..1], &events[1..2]]);
}

#[test]
fn differences_are_reported_keep_the_ontology_out_of_covering_and_can_be_imported() {
    let network = network("ab", "a-b", json!({}));
    let here = network.officer('a');
    let there = network.officer('b');
    let reader = network.user('b');
    there.know("more", ":Van rdfs:subClassOf :Vehicle .").ok();
    there.vocabulary("v", "data", record(json!({"n": "integer"}))).ok();
    here.vocabulary("v", "data", record(json!({"n": "string"}))).ok();
    reader.watch("all", ANY_VEHICLE);
    reader.watch("vans", "ASK { ?v a :Van }");
    network.settle();
    let differences = json!([{"kind": "knowledge", "id": "more", "state": "only there"}, {"kind": "vocabulary", "id": "v", "state": "differs"}]);
    assert_eq!(
        (&network.peer("ab")["differences"], &network.peer("ab")["subscriptions_held"]),
        (&differences, &json!(2))
    );
    let event = network.user('a').state("s", ":x a :Van .");
    assert_eq!(reader.next("vans")["eventid"], event);

    here.post("/v1/admin/peers/b/import", json!({"knowledge": "less"})).refused(404, "less");
    here.post("/v1/admin/peers/b/import", json!({})).refused(422, "either");
    let shell = crate::client::Shell::of(network.gateway('a'), &here);
    assert!(shell.run("get peers").out.contains("up"));
    assert_eq!(shell.run("import b").out, "knowledge/more imported\n");
    assert_eq!(shell.run("import b vocabulary/v").out, "vocabulary/v imported\n");
    network.settle();
    assert_eq!(
        (&network.peer("ab")["differences"], &network.peer("ab")["subscriptions_held"]),
        (&json!([]), &json!(1))
    );
    assert!(here.holds(":Van rdfs:subClassOf :Vehicle"));
}

#[test]
fn advertisements_keep_a_subscription_from_where_nothing_can_match() {
    let mut network = Network::of("abc");
    for officer in network.officers() {
        officer.vocabulary("wind", "data", record(json!({"speed": "number"}))).ok();
        officer.vocabulary("rain", "data", record(json!({"mm": "number"}))).ok();
    }
    network.link("a-b b-c", json!({"advertisements": true}));
    let sender = network.user('a');
    let reader = network.user('c');
    sender.enter("data-sources/s", json!({"vocabulary": "wind", "offer": "speed < 30"}));
    reader.source("s");
    for (id, vocabulary, filter) in
        [("calm", "wind", "speed < 2"), ("storm", "wind", "speed > 32"), ("wet", "rain", "mm > 1")]
    {
        reader.subscribe(id, json!({"vocabulary": vocabulary, "filter": filter})).ok();
    }
    network.settle();
    assert_eq!([&network.peer("cb")["subscriptions_sent"], &network.peer("ab")["subscriptions_held"]], [1, 1]);
    assert!(warnings(&reader, "storm").contains("advertises"));
    sender.enter("data-sources/s", json!({"vocabulary": "wind"}));
    network.settle();
    sender.report("s", json!({"speed": 40}));
    assert_eq!(
        (&reader.next("storm")["data"]["speed"], &network.peer("ab")["subscriptions_held"]),
        (&json!(40), &json!(2))
    );
}

#[test]
fn a_composition_draws_its_events_from_the_network() {
    let network = network("abc", "a-b b-c", json!({}));
    let construct = prefixed("CONSTRUCT { [] a :Meeting ; :in ?place } WHERE { ?a :at ?place . ?b :near ?place }");
    network.officer('b').enter("compositions/meeting", json!({"construct": construct, "window": "PT10M"}));
    network.user('c').watch("c", "SELECT ?place { [] a :Meeting ; :in ?place }");
    network.settle();
    network.user('a').state("s", ":z :likes :bridge .");
    network.user('a').state("s", ":x :at :bridge .");
    network.user('c').state("s", ":y :near :bridge .");
    assert_eq!(
        network.user('c').next("c")["data"]["results"]["bindings"][0]["place"]["value"],
        "http://example.org/bridge"
    );
    network.settle();
    assert_eq!(network.peer("ab")["events_sent"], 1);

    network.user('b').watch("c", "ASK { [] a :Meeting }");
    network.user('b').state("s?mode=local", ":w :near :bridge .");
    network.user('b').next("c");
    network.settle();
    assert!(network.user('c').drain("c").is_empty());
}
