use crate::harness::*;

const MEETING: &str =
    "CONSTRUCT { [] a :Meeting ; :of ?a, ?b } WHERE { ?a :at ?place . ?b :at ?place FILTER(STR(?a) < STR(?b)) }";

fn compose(client: &Client, id: &str, construct: &str, mut fields: Value) -> Reply {
    fields["construct"] = prefixed(construct).into();
    fields["window"] = fields.get("window").cloned().unwrap_or("PT10M".into());
    client.put(&format!("/v1/compositions/{id}"), fields)
}

/// An administrator's `meeting`, a source `s`, and a user who wants `meetings`.
fn scene(gateway: &Gateway) -> Client {
    let user = gateway.user("user");
    compose(&gateway.admin(), "meeting", MEETING, json!({})).ok();
    user.source("s");
    user.watch("meetings", "SELECT ?who { [] a :Meeting ; :of ?who } ORDER BY ?who");
    user
}

/// Who is in the next meeting.
fn met(client: &Client, consumer: &str) -> String {
    let rows = client.next(consumer)["data"]["results"]["bindings"].as_array().unwrap().clone();
    rows.iter().map(|row| row["who"]["value"].as_str().unwrap().rsplit('/').next().unwrap()).collect()
}

/// Inputs are taken in order, so once a last meeting has come, nothing before it is still to come.
fn assert_no_more(client: &Client, consumer: &str) {
    let place = uuid::Uuid::new_v4();
    client.state("s", &format!(":y :at '{place}' . :z :at '{place}' ."));
    assert_eq!(met(client, consumer), "yz");
}

#[test]
fn a_composite_fires_once_and_says_what_it_was_made_from() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    user.watch("whole", "ASK { [] a :Meeting }");
    let first = user.state("s?lifetime=PT1H&priority=7", ":a :at :bridge . <> <urn:infod:confidence> 0.9 .");
    user.state("s", ":c :at :ford .");
    let second = user.state("s?lifetime=PT2H", ":b :at :bridge . <> <urn:infod:confidence> 0.6 .");
    user.state("s", ":a :at :bridge .");
    assert_eq!(met(&user, "meetings"), "ab");
    assert_no_more(&user, "meetings");

    let whole = user.next("whole");
    assert_eq!(
        (&whole["type"], &whole["source"]),
        (&json!("infod.event"), &json!(format!("{}/v1/compositions/meeting", gateway.url)))
    );
    let end: jiff::Timestamp = user.get(&format!("/v1/events/{first}")).ok()["time"].as_str().unwrap().parse().unwrap();
    let about = format!(
        "PREFIX prov: <http://www.w3.org/ns/prov#> SELECT * {{ ?e prov:wasDerivedFrom <urn:infod:event:{first}>, <urn:infod:event:{second}> ;
        prov:wasAttributedTo <{}> ; <urn:infod:confidence> 0.6 ; <urn:infod:expires> ?end FILTER(?end = '{}'^^xsd:dateTime) }}",
        whole["source"].as_str().unwrap(),
        end + std::time::Duration::from_secs(3600)
    );
    assert_eq!(
        each(&user.post("/v1/query", json!({"sparql": prefixed(&about), "since": "PT1H"})).items(), "eventid"),
        [&whole["eventid"]]
    );
}

#[test]
fn a_window_survives_a_kill_and_a_change_of_knowledge() {
    let mut gateway = Gateway::start();
    let user = scene(&gateway);
    user.state("s", ":a :at :bridge . :b :at :bridge .");
    assert_eq!(met(&user, "meetings"), "ab");
    user.state("s", ":c :at :ford .");
    gateway.crash_and_restart();
    let user = gateway.user("user");
    gateway.admin().know("near", ":near rdfs:subPropertyOf :at .").ok();
    user.state("s", ":d :near :ford . :a :at :bridge .");
    assert_eq!(met(&user, "meetings"), "cd");
    assert_no_more(&user, "meetings");
}

#[test]
fn two_gateways_fire_each_solution_once_and_one_goes_on_without_the_other() {
    let mut first = Gateway::start();
    let second = first.twin();
    let user = scene(&first);
    let other = second.user("user");
    user.subscribe("pairs", json!({"pattern": "MEASURES A.n AS a, B.n AS b PATTERN (A B)"})).ok();
    for n in 0..20 {
        if n == 11 {
            first.kill();
        }
        let through = if n % 2 == 0 && n < 11 { &user } else { &other };
        through.state("s", &format!(":{} :at :place{} .", ["a", "b"][n % 2], n / 2));
        through.report("s", json!({"n": n}));
    }
    for n in 0..10 {
        assert_eq!(
            (met(&other, "meetings"), other.next("pairs")["data"].clone()),
            ("ab".to_owned(), json!({"a": 2 * n, "b": 2 * n + 1}))
        );
    }
    assert_no_more(&other, "meetings");
    assert!(other.drain("pairs").is_empty());
}

#[test]
fn a_firing_under_a_higher_label_does_not_suppress_one_under_a_lower() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    let high = gateway.cleared("high", "SECRET");
    high.watch("high", "ASK { [] a :Meeting }");
    user.state("s?classification=SECRET", ":a :at :bridge .");
    user.state("s", ":b :at :bridge .");
    assert_no_more(&user, "meetings");
    user.state("s", ":a :at :bridge .");
    assert_eq!(met(&user, "meetings"), "ab");
    assert_eq!(high.got("high", "/classification"), json!(["SECRET", "UNCLASSIFIED", "UNCLASSIFIED"]));
}

#[test]
fn a_queued_composite_is_held_back_when_a_source_of_it_is_labelled() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    user.source("t");
    user.state("t", ":a :at :bridge .");
    user.state("s", ":b :at :bridge .");
    eventually("the composite", || (user.get("/v1/consumers/meetings/queue").ok()["backlog"] == 1).then_some(()));
    user.enter("data-sources/t", json!({"label": secret()}));
    assert_no_more(&user, "meetings");
}

#[test]
fn a_composite_goes_only_where_each_of_its_inputs_may() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let admin = gateway.admin();
    let pair = "CONSTRUCT { [] a :Meeting ; :of ?a, ?b } WHERE { [] f:who ?a ; f:at ?p . [] f:who ?b ; f:at ?p FILTER(?a < ?b) }";
    compose(&admin, "pair", &format!("PREFIX f: <urn:infod:field:> {pair}"), json!({})).ok();
    user.source("s");
    user.enter("data-sources/guarded", json!({"constraint": "consumer.id = 'trusted' OR open = true"}));
    ["trusted", "anyone"]
        .iter()
        .for_each(|id| user.watch(id, "SELECT ?who { [] a :Meeting ; :of ?who } ORDER BY ?who"));
    user.report("guarded", json!([{"who": "a", "at": 1, "open": false}, {"who": "c", "at": 2, "open": true}]));
    user.report("s", json!([{"who": "b", "at": 1, "open": true}, {"who": "d", "at": 2}]));
    assert_eq!([met(&user, "trusted"), met(&user, "trusted"), met(&user, "anyone")], ["ab", "cd", "cd"]);
    let past = |consumer| {
        user.post(
            "/v1/query",
            json!({"since": "PT1H", "sparql": prefixed("ASK { [] a :Meeting }"), "consumer": consumer}),
        )
        .items()
        .len()
    };
    assert_eq!([past("trusted"), past("anyone")], [2, 1]);
}

#[test]
fn a_subscribers_composition_has_its_own_knowledge_and_sees_and_serves_only_its_owner() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let other = gateway.user("other");
    let own = json!({"knowledge": prefixed(":near rdfs:subPropertyOf :at ."), "rules": [prefixed("CONSTRUCT { ?x :near ?p } WHERE { ?x :crosses ?p }")]});
    assert_eq!(compose(&user, "mine", MEETING, own).is(201)["serves"], "owner");
    user.source("s");
    user.watch("meetings", "SELECT ?who { [] a :Meeting ; :of ?who } ORDER BY ?who");
    other.watch("theirs", "ASK { [] a :Meeting }");
    other.watch("near", "ASK { ?x :near ?y }");
    user.state("s?classification=SECRET", ":c :at :bridge .");
    user.state("s?to=meetings", ":d :at :bridge .");
    user.drain("meetings");
    user.state("s", ":a :crosses :bridge .");
    user.state("s", ":b :at :bridge .");
    let composite = user.next("meetings")["eventid"].as_str().unwrap().to_owned();
    assert_no_more(&user, "meetings");
    assert!(other.drain("theirs").is_empty() && other.drain("near").is_empty());
    user.get(&format!("/v1/events/{composite}")).ok();
    other.get(&format!("/v1/events/{composite}")).refused(404, "no event");
}

#[test]
fn own_knowledge_costs_what_it_adds_and_one_owners_is_bounded() {
    let gateway = Gateway::with(&["--max-window-bytes", "1000000"]);
    let user = gateway.user("user");
    let other = gateway.user("other");
    let trucks: String = (0..1000).map(|n| format!(":u{n} a :Truck ; :kg {n} ; :name 'unit {n}' . ")).collect();
    gateway.admin().know("fleet", &trucks).ok();
    for n in 0..25 {
        compose(&user, &format!("small{n}"), MEETING, json!({"knowledge": prefixed(":p :q :r .")})).is(201);
    }
    let large = json!({"knowledge": prefixed(":Truck rdfs:subClassOf :Mine .")});
    for id in ["a", "b", "b"] {
        compose(&user, id, MEETING, large.clone()).ok();
    }
    compose(&user, "c", MEETING, large.clone()).refused(413, "--max-window-bytes");
    compose(&other, "d", MEETING, large.clone()).is(201);
    user.delete("/v1/compositions/a").is(204);
    compose(&user, "c", MEETING, large).is(201);
}

#[test]
fn events_are_joined_by_value_and_another_spelling_is_nothing_new() {
    let gateway = Gateway::start();
    let user = scene(&gateway);
    let gate = "CONSTRUCT { [] a :Meeting ; :of ?a, ?b } WHERE { ?a :gate ?n ; :axles 3 . ?b :guards ?n }";
    compose(&gateway.admin(), "gate", gate, json!({})).ok();
    user.state("s", ":a :gate '07'^^xsd:int ; :axles 3.0 .");
    user.state("s", ":b :guards 7 . :c :guards '7' .");
    assert_eq!(met(&user, "meetings"), "ab");
    user.state("s", ":b :guards 7.0 . :a :axles 3e0 .");
    user.state("s", ":d :guards 7e0 .");
    assert_eq!(met(&user, "meetings"), "ad");
    assert_no_more(&user, "meetings");
}

#[test]
fn each_event_is_a_named_graph_with_its_time_and_what_the_knowledge_has_of_it_too() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let admin = gateway.admin();
    admin.know("roads", ":c1 a :Convoy . :Convoy rdfs:subClassOf :Unit . :a :km 0 . :b :km 60 .").ok();
    let construct = "CONSTRUCT { [] a :TooFast ; :of ?c ; :speed ?speed } WHERE {
        GRAPH ?g { ?c a :Unit ; :at ?p } GRAPH ?h { ?c :at ?q } ?g <urn:infod:time> ?s . ?h <urn:infod:time> ?t . ?p :km ?from . ?q :km ?to
        FILTER(?t > ?s) BIND(ABS(?to - ?from) * 60 / MINUTES('2000-01-01T00:00:00Z'^^xsd:dateTime + (?t - ?s)) AS ?speed) FILTER(?speed > 100) }";
    compose(&admin, "speed", construct, json!({})).ok();
    user.source("s");
    user.watch("fast", "SELECT ?speed { [] a :TooFast ; :speed ?speed }");
    user.state("s?time=2020-01-01T10:00:00Z", ":c1 a :Convoy ; :at :a .");
    user.state("s?time=2020-01-01T10:05:00Z", ":c1 :at :b .");
    assert_eq!(user.next("fast")["data"]["results"]["bindings"][0]["speed"]["value"], "720");
}

#[test]
fn recursion_ends_and_its_owner_is_told() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("consumers/told", json!({}));
    compose(&user, "echo", "CONSTRUCT { [] a :Echo } WHERE { ?x a :Echo }", json!({"notify": "told"})).ok();
    user.source("s");
    user.watch("echoes", "ASK { [] a :Echo }");
    user.state("s", "[] a :Echo .");
    let notice = user.next("told");
    assert_eq!(
        (&notice["type"], &notice["data"]["composition"]),
        (&json!("infod.composition.trouble"), &json!("echo"))
    );
    assert_eq!(user.drain("echoes").len(), 9);
    assert!(user.get("/v1/compositions/echo").ok()["warnings"][0].as_str().unwrap().contains("8 compositions deep"));
}

#[test]
fn a_window_that_overflows_or_overruns_tells_its_owner_and_goes_on() {
    let gateway = Gateway::with(&["--max-window-bytes", "100000", "--subscription-budget", "20000"]);
    let user = scene(&gateway);
    let admin = gateway.admin();
    let warning = |id: &str, words: &str| {
        eventually(words, || {
            admin.get(&format!("/v1/compositions/{id}")).ok()["warnings"][0]
                .as_str()
                .filter(|it| it.contains(words))
                .map(drop)
        })
    };
    compose(&admin, "cube", "CONSTRUCT { ?a :with ?b, ?c } WHERE { ?a :n ?x . ?b :n ?y . ?c :n ?z }", json!({})).ok();
    user.state("s", &(0..60).map(|n| format!(":t{n} :n {n} .")).collect::<String>());
    warning("cube", "--subscription-budget");
    (0..30).for_each(|n| _ = user.state("s", &(0..10).map(|m| format!(":t{n} :at :p{n}-{m} .")).collect::<String>()));
    warning("meeting", "--max-window-bytes");
    assert_no_more(&user, "meetings");
}

#[test]
fn a_composition_that_is_wrong_is_refused_by_name() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    gateway.officer().know("terms", ":Spy <urn:infod:classification> 'SECRET' .").ok();
    for (construct, fields, status, words) in [
        ("ASK { ?a :at ?b }", json!({}), 422, "not a CONSTRUCT"),
        ("CONSTRUCT { ?a a :X } WHERE { ?a :at ?b OPTIONAL { ?a :n ?n } }", json!({}), 422, "OPTIONAL"),
        ("CONSTRUCT { :a a :X } WHERE { }", json!({}), 422, "no triple pattern"),
        ("CONSTRUCT { ?a a :X } WHERE { ?a a :Spy }", json!({}), 403, "clearance of SECRET"),
        (MEETING, json!({"window": "PT0S"}), 422, "`window`"),
        (MEETING, json!({"knowledge": "this is no Turtle"}), 422, "`knowledge`"),
        (MEETING, json!({"rules": ["SELECT * {}"]}), 422, "`rules`"),
        (MEETING, json!({"notify": "nobody"}), 422, "`notify`"),
    ] {
        compose(&user, "c", construct, fields).refused(status, words);
    }
    let written = compose(&user, "c", MEETING, json!({})).is(201);
    assert_eq!(user.put("/v1/compositions/c", written.clone()).is(200), written);
}

#[test]
fn an_event_that_contradicts_the_ontology_is_delivered_and_so_is_the_news_of_that() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let high = gateway.cleared("high", "SECRET");
    let ontology = ":Convoy owl:disjointWith :Aircraft . :Jet rdfs:subClassOf :Aircraft . :c1 a :Convoy .
        [] a owl:AllDisjointClasses ; owl:members (:Red :Green :Blue) . :g a :Green . :callsign a owl:FunctionalProperty .";
    gateway.admin().know("units", ontology).ok();
    let query = "SELECT ?axiom ?event { [] a <urn:infod:Inconsistency> ; <urn:infod:axiom> ?axiom ; <http://www.w3.org/ns/prov#wasDerivedFrom> ?event }";
    user.source("s");
    user.watch("news", query);
    high.watch("high", query);
    user.watch("jets", "ASK { ?x a :Jet }");
    user.state("s", ":j1 a :Jet .");
    let id = user.state("s", ":c1 a :Jet .");
    [":g a :Red .", ":g a :Blue .", ":c1 :callsign 'A', 'B' ."]
        .iter()
        .for_each(|text| _ = user.state("s?classification=SECRET", text));
    let row = user.got("news", "/data/results/bindings/0");
    assert_eq!(
        (&row[0]["axiom"]["value"], &row[0]["event"]["value"], &row[1]),
        (
            &json!("<http://example.org/Convoy> owl:disjointWith <http://example.org/Aircraft>"),
            &json!(format!("urn:infod:event:{id}")),
            &Value::Null
        )
    );
    let axioms = high.got("high", "/data/results/bindings/0/axiom/value");
    assert_eq!(
        axioms.as_array().unwrap()[1..],
        [
            "[…] rdf:type owl:AllDisjointClasses",
            "[…] rdf:type owl:AllDisjointClasses",
            "<http://example.org/callsign> rdf:type owl:FunctionalProperty"
        ]
    );
    assert_eq!(user.drain("jets").len(), 2);
}

#[test]
fn a_subscribers_window_takes_only_what_constraints_let_out_to_them() {
    let gateway = Gateway::start();
    let owner = gateway.user("owner");
    let user = gateway.user("user");
    owner.enter("data-sources/s", json!({"constraint": "consumer.id = 'prices' AND price < 100"}));
    let echo = "CONSTRUCT { [] <urn:infod:field:price> ?v } WHERE { ?x <urn:infod:field:price> ?v FILTER(?v > 400) }";
    compose(&user, "echo", echo, json!({})).ok();
    compose(&user, "copy", "CONSTRUCT { [] :costs ?v } WHERE { ?x <urn:infod:field:price> ?v }", json!({})).ok();
    user.watch("prices", "SELECT ?v { [] :costs ?v }");
    owner.report("s", json!([{"price": 500}, {"price": 50}]));
    assert_eq!(user.next("prices")["data"]["results"]["bindings"][0]["v"]["value"], "50");
    eventually("the count", || {
        gateway.admin().get("/metrics").text.contains("infod_composites_total 1\n").then_some(())
    });
}
