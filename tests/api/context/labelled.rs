use super::*;

const SECRET_TEAM: &str = "team?classification=SECRET";

#[test]
fn a_notification_has_the_labels_that_it_needed_and_each_consumer_has_its_own_view() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.know("a?compartments=A", ":a :in :battalion . :both :in :b .").ok();
    chief.know("b?compartments=B", ":b :in :battalion .").ok();
    user.enter("consumers/low", json!({"shared": true}));
    chief.enter("consumers/high", json!({}));
    chief.enter("subscriptions/in", json!({"consumers": ["low", "high"], "sparql": prefixed(IN_BRIGADE)}));
    let ids = ["battalion", "a", "b", "both", "other"].map(|unit| user.state("s", &format!(":{unit} :reports 1 .")));
    assert_eq!(user.event_ids("low"), ids[..1]);
    let labels = chief.got("high", "/label").as_array().unwrap().clone();
    let compartments = |label: &Value| label.as_str().unwrap().parse::<Value>().unwrap()["compartments"].clone();
    assert_eq!(Value::from_iter(labels.iter().map(compartments)), json!([null, ["A"], ["B"], ["A", "B"]]));
}

#[test]
fn absence_is_judged_in_the_readers_view() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.know(SECRET_TEAM, ":team :in :battalion .").ok();
    let unattached = prefixed("ASK { ?u :reports ?r FILTER NOT EXISTS { ?u :in ?whole } }");
    user.subscribe("low", json!({"sparql": unattached})).ok();
    chief.subscribe("high", json!({"sparql": unattached})).ok();
    chief.subscribe("capped", json!({"sparql": unattached, "up_to": "RESTRICTED"})).ok();
    let id = user.state("s", ":team :reports 1 .");
    assert_eq!(
        [user.event_ids("low"), chief.event_ids("capped"), chief.event_ids("high")],
        [vec![id.clone()], vec![id], vec![]]
    );
}

#[test]
fn only_an_administrator_who_passes_the_label_reads_or_changes_a_document() {
    let mut gateway = Gateway::start();
    chief(&gateway).know(SECRET_TEAM, ":team :in :battalion .").is(201);
    gateway.crash_and_restart();
    let (admin, chief, path) = (gateway.admin(), chief(&gateway), "/v1/admin/knowledge/team");
    let attempts = [
        admin.get(path),
        admin.delete(path),
        admin.know("team", ":x :in :y ."),
        admin.patch("team", "INSERT DATA { :x :in :y }"),
    ];
    attempts.iter().for_each(|reply| reply.refused(403, "label"));
    admin.know("new?classification=SECRET", ":x :in :y .").refused(403, "SECRET");
    assert!(admin.get("/v1/admin/knowledge").items().is_empty() && !admin.holds(":team :in ?x"));
    assert_eq!(chief.get("/v1/admin/knowledge").items()[0]["label"], secret());
    assert!(chief.get(path).header("infod-label").contains("SECRET"));
    chief.know("team?classification=SECRT", ":x :in :y .").refused(422, "SECRT");

    chief.know("team", ":team :in :battalion .").is(200);
    assert!(admin.holds(":team :in :battalion"));
    let audit = chief.get("/v1/admin/audit?who=chief").text;
    assert!(audit.contains("its label goes from"), "{audit}");
}

#[test]
fn terms_are_labelled_by_all_the_knowledge_and_a_labelled_document_may_use_them() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.know("marks", ":Informant <urn:infod:classification> 'SECRET' .").ok();
    chief
        .know("who?classification=CONFIDENTIAL", ":ann a :Informant .")
        .refused(422, "give the document or the table that label");
    chief.know("who?classification=SECRET", ":ann a :Informant . :Courier rdfs:subClassOf :Informant .").ok();
    user.subscribe("low", json!({})).ok();
    chief.subscribe("high", json!({})).ok();
    for turtle in [":bo a :Courier .", ":ann a :Courier .", ":ann a :Informant .", ":bo a :Driver ."] {
        user.state("s", turtle);
    }
    assert_eq!(chief.got("high", "/classification"), json!(["SECRET", "SECRET", "SECRET", "UNCLASSIFIED"]));
    assert_eq!(user.drain("low").len(), 1);
}

#[test]
fn taxonomies_compositions_and_inconsistencies_go_by_the_view() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief
        .know(
            SECRET_TEAM,
            ":team :in :battalion ; a :Ours . :Ours owl:disjointWith :Theirs . :Kite rdfs:label 'Kite' ; rdfs:subClassOf :Drone . :Drone rdfs:label 'Drone' .",
        )
        .ok();
    let construct = prefixed("CONSTRUCT { ?u a :Active } WHERE { ?u :reports ?r ; :in :brigade }");
    gateway.admin().enter("compositions/active", json!({"construct": construct, "window": "PT10M"}));
    for (client, prefix) in [(&user, "low"), (&chief, "high")] {
        client.watch(&format!("{prefix}-active"), "SELECT ?u { ?u a :Active }");
        client.watch(&format!("{prefix}-wrong"), "ASK { ?e a <urn:infod:Inconsistency> }");
        client.subscribe(&format!("{prefix}-drones"), json!({"filter": "is_a(kind, 'Drone')"})).ok();
    }
    user.report("s", json!({"kind": "Kite"}));
    user.state("s", ":team :reports 1 ; a :Theirs .");
    user.state("s", ":battalion :reports 1 .");
    let active = |client: &Client, id| {
        let next = client.next(id);
        (next["data"]["results"]["bindings"][0]["u"]["value"].clone(), next["classification"].clone())
    };
    let of_battalion = (json!("http://example.org/battalion"), json!("UNCLASSIFIED"));
    assert_eq!(active(&user, "low-active"), of_battalion);
    assert_eq!(active(&chief, "high-active"), (json!("http://example.org/team"), json!("SECRET")));
    assert_eq!(active(&chief, "high-active"), of_battalion);
    for kind in ["wrong", "drones"] {
        assert_eq!(chief.got(&format!("high-{kind}"), "/classification"), json!(["SECRET"]), "{kind}");
        assert!(user.drain(&format!("low-{kind}")).is_empty(), "{kind}");
    }
}

#[test]
fn a_patterns_match_has_the_label_of_the_knowledge_that_it_read() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.know(SECRET_TEAM, ":Kite rdfs:label 'Kite' ; rdfs:subClassOf :Drone . :Drone rdfs:label 'Drone' .").ok();
    chief.know("open", ":Quad rdfs:label 'Quad' ; rdfs:subClassOf :Drone . :Drone rdfs:label 'Drone' .").ok();
    let pattern = json!({"pattern": "MEASURES A.kind AS kind PATTERN (A) DEFINE A AS is_a(kind, 'Drone')"});
    user.subscribe("low", pattern.clone()).ok();
    chief.subscribe("high", pattern).ok();
    user.report("s", json!([{"kind": "Kite"}, {"kind": "Quad"}]));
    assert_eq!(user.next("low")["data"]["kind"], "Quad");
    assert_eq!(
        [chief.next("high"), chief.next("high")].map(|it| it["classification"].clone()),
        ["SECRET", "UNCLASSIFIED"]
    );
}

#[test]
fn a_record_that_labelled_knowledge_takes_away_is_removed_under_that_label() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    user.enter("data-sources/keyed", json!({"key": "id"}));
    chief.subscribe("high", json!({"filter": "NOT is_a(kind, 'Drone')"})).ok();
    user.report("keyed", json!({"id": 1, "kind": "Kite"}));
    chief.know(SECRET_TEAM, ":Kite rdfs:label 'Kite' ; rdfs:subClassOf :Drone . :Drone rdfs:label 'Drone' .").ok();
    let changes = chief.drain("high").iter().map(|it| json!([it["change"], it["classification"]])).collect::<Value>();
    assert_eq!(changes, json!([["added", "UNCLASSIFIED"], ["removed", "SECRET"]]));
}

#[test]
fn an_explanation_uses_only_what_both_the_caller_and_the_route_may_know() {
    let gateway = Gateway::start();
    let (_, chief) = (scene(&gateway), chief(&gateway));
    chief.know(SECRET_TEAM, ":team :in :battalion .").ok();
    chief.watch("high", IN_BRIGADE);
    let explain = |client: &Client| {
        client.send("POST", "/v1/subscriptions/high/explain?source=s", TURTLE, prefixed(":team :reports 1 ."))
    };
    let (own, of_admin) = (explain(&chief), explain(&gateway.admin()));
    assert_eq!([&own.ok()["matched"], &of_admin.ok()["matched"]], [true, false]);
    assert!(
        own.text.contains(r#""document":"team""#) && own.text.contains("rests on labelled knowledge"),
        "{}",
        own.text
    );
    assert!(!of_admin.text.contains(r#""document":"team""#), "{}", of_admin.text);
}

#[test]
fn a_peer_learns_of_a_labelled_document_only_over_a_link_that_passes_it() {
    let mut network = Network::of("abc");
    network.link("a-b", json!({"clearance": "SECRET"}));
    network.link("a-c", json!({}));
    network.officer('a').know(SECRET_TEAM, ":team :in :brigade .").ok();
    for node in ['b', 'c'] {
        chief(network.gateway(node)).watch("in", IN_BRIGADE);
    }
    network.settle();
    let import = |node| network.officer(node).post("/v1/admin/peers/a/import", json!({"knowledge": "team"}));
    assert!(import('c').status >= 400 && !network.peer("c-a").to_string().contains("team"));
    assert_eq!(import('b').ok()["label"], secret());
    assert!(network.officer('b').holds(":team :in :brigade") && !network.user('b').holds(":team :in :brigade"));

    network.user('a').source("s");
    network.user('a').state("s", ":team :reports 1 .");
    assert_eq!(chief(network.gateway('b')).next("in")["classification"], "SECRET");
    network.settle();
    assert_eq!(network.peer("a-c")["events_sent"], 0);
}

#[test]
fn a_made_up_event_reveals_neither_a_hidden_context_nor_a_hidden_label_of_a_term() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    let context = r#"{"@id": "urn:context", "@context": {"@vocab": "urn:nightfall:"}}"#;
    chief.send("PUT", "/v1/admin/knowledge/context?classification=SECRET", "application/ld+json", context).ok();
    chief.know("marks?classification=SECRET", ":Raid <urn:infod:compartment> 'A' .").ok();
    user.watch("all", "SELECT * { ?s ?p ?o }");
    let event = r#"{"@context": "urn:context", "@id": "urn:u", "any": 1}"#;
    for path in ["subscriptions/all/explain?source=s&", "data-sources/s/events?"] {
        user.send("POST", &format!("/v1/{path}classification=SECRET"), "application/ld+json", event)
            .refused(422, "context");
    }
    chief.source("own");
    chief.publish("own?classification=SECRET", "application/ld+json", event).is(202);
    assert_eq!(
        user.send("POST", "/v1/subscriptions/all/explain?source=s", TURTLE, prefixed(":x a :Raid .")).ok()["matched"],
        true
    );
}

#[test]
fn a_composite_is_made_for_each_label_that_would_do_and_not_again_if_it_needs_none() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.know("a?compartments=A", ":team :in :battalion . :squad :in :brigade .").ok();
    chief.know("b?compartments=B", ":team :in :battalion .").ok();
    let construct = prefixed("CONSTRUCT { ?u a :Active } WHERE { ?u :reports ?r ; :in :brigade }");
    gateway.admin().enter("compositions/active", json!({"construct": construct, "window": "PT10M"}));
    user.watch("active", "ASK { :battalion a :Active }");
    for turtle in [":team :reports 1 .", ":squad :in :brigade .", ":squad :reports 1 .", ":battalion :reports 1 ."] {
        user.state("s", turtle);
    }
    user.next("active");
    let count = |compartment: &str, unit: &str| {
        let reader = gateway.holding("later", json!({"compartments": [compartment]}));
        reader
            .post("/v1/query", json!({"since": "PT1H", "sparql": prefixed(&format!("ASK {{ :{unit} a :Active }}"))}))
            .items()
            .len()
    };
    assert_eq!([count("A", "team"), count("B", "team"), count("C", "team"), count("A", "squad")], [1, 1, 0, 1]);
}
