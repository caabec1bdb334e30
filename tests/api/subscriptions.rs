use crate::harness::*;

fn gateway_with_source() -> (Gateway, Client) {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    (gateway, user)
}

#[test]
fn each_form_of_query_delivers_its_own_kind_of_data() {
    let (gateway, user) = gateway_with_source();
    gateway.admin().know("k", ":Convoy rdfs:subClassOf :Unit .").ok();
    user.watch("ask", "ASK { ?x a :Unit }");
    user.watch("select", "SELECT ?x { ?x a :Unit }");
    user.watch("construct", "CONSTRUCT { ?x a :Seen } WHERE { ?x a :Unit }");
    user.state("s", ":bus a :Bus .");
    user.state("s", ":c a :Convoy .");

    let only = |consumer| <[Value; 1]>::try_from(user.drain(consumer)).unwrap();
    let [ask] = only("ask");
    let [select] = only("select");
    let [construct] = only("construct");
    assert_eq!(ask["data"], prefixed(":c a :Convoy ."));
    assert_eq!(select["datacontenttype"], "application/sparql-results+json");
    assert_eq!(select["data"]["results"]["bindings"], json!([{"x": {"type": "uri", "value": "http://example.org/c"}}]));
    assert_eq!(construct["datacontenttype"], TURTLE);
    assert!(construct["data"].as_str().unwrap().contains("http://example.org/Seen"));
}

#[test]
fn an_event_changes_neither_the_ontology_nor_the_next_event() {
    let (_gateway, user) = gateway_with_source();
    user.watch("units", "ASK { ?x a :Unit }");
    user.watch("both", "ASK { :a :p 1 ; :q 2 }");
    user.state("s", ":Bus rdfs:subClassOf :Unit . :b a :Bus . :a :p 1 .");
    user.state("s", ":a :q 2 .");
    assert!(user.drain("units").is_empty() && user.drain("both").is_empty() && !user.holds("?s ?p ?o"));
}

#[test]
fn a_change_of_knowledge_or_query_holds_for_the_next_event() {
    let (gateway, user) = gateway_with_source();
    user.watch("a", "ASK { ?x a :Unit }");
    user.state("s", ":c a :Convoy .");
    gateway.admin().know("k", ":Convoy rdfs:subClassOf :Unit .").ok();
    let second = user.state("s", ":c a :Convoy .");
    user.watch("a", "ASK { ?x a :Ship }");
    user.state("s", ":c a :Convoy .");
    assert_eq!(user.event_ids("a"), [second]);
}

#[test]
fn a_pause_skips_events_and_what_is_queued_outlives_the_subscription() {
    let (_gateway, user) = gateway_with_source();
    user.subscribe("a", json!({})).ok();
    let before = user.state("s", ":a :p 1 .");
    assert_eq!(user.post("/v1/subscriptions/a/pause", json!({})).ok()["status"], "paused");
    assert_eq!(user.subscribe("a", json!({"name": "still"})).ok()["status"], "paused");
    user.state("s", ":a :p 2 .");
    assert_eq!(user.post("/v1/subscriptions/a/resume", json!({})).ok()["status"], "active");
    let after = user.state("s", ":a :p 3 .");
    user.delete("/v1/subscriptions/a").ok();
    user.state("s", ":a :p 4 .");
    assert_eq!(user.event_ids("a"), [before, after]);
}

#[test]
fn an_expired_subscription_matches_nothing_until_it_is_renewed() {
    let (_gateway, user) = gateway_with_source();
    user.subscribe("a", json!({"expires": "PT0.05S"})).ok();
    eventually("the expiry", || (user.get("/v1/subscriptions/a").ok()["status"] == "expired").then_some(()));
    user.state("s", ":a :p 1 .");
    assert_eq!(user.post("/v1/subscriptions/a/renew", json!({"expires": "PT1H"})).ok()["status"], "active");
    let renewed = user.state("s", ":a :p 2 .");
    assert_eq!(user.event_ids("a"), [renewed]);
}

#[test]
fn sources_narrow_a_subscription_and_a_star_reaches_every_open_consumer() {
    let (gateway, user) = gateway_with_source();
    let other = gateway.user("other");
    user.source("elsewhere");
    user.put("/v1/subscriptions/a", json!({"consumers": "*", "sources": ["s"]})).ok();
    user.put("/v1/consumers/own", json!({})).ok();
    other.put("/v1/consumers/open", json!({"shared": true})).ok();
    other.put("/v1/consumers/closed", json!({})).ok();
    user.state("elsewhere", ":a :p 1 .");
    let id = vec![user.state("s", ":a :p 2 .")];
    assert_eq!([user.event_ids("own"), other.event_ids("open"), other.event_ids("closed")], [id.clone(), id, vec![]]);
}

#[test]
fn a_query_that_cannot_be_a_subscription_is_refused_at_entry() {
    let (_gateway, user) = gateway_with_source();
    for (query, words) in [
        ("ASK {\n ?x a }", "line 2, column"),
        ("ASK { ?x a ex:Unit }", "prefix"),
        ("SELECT ?x ?y { ?x ?p ?y } GROUP BY ?x", "neither grouped"),
        ("ASK { ?x ?p ?y } GROUP BY ?x", "in a subquery"),
        ("SELECT * { ?x ?p ?y BIND(1 AS ?y) }", "bound again"),
        ("INSERT DATA { <urn:a> <urn:b> 1 }", "no updates"),
        ("ASK { ?x ?p ?o FILTER(RAND() < 0.5) }", "RAND"),
        ("ASK FROM <http://example.org/g> { ?x ?p ?o }", "FROM"),
        ("ASK { ?x ?p ?o FILTER(<urn:f>(?o)) }", "unknown"),
        ("ASK { ?x ?p ?o FILTER REGEX(?o, '(') }", "regular expression"),
    ] {
        user.subscribe("a", json!({"sparql": query})).refused(422, words);
    }
}

#[test]
fn an_overrun_is_a_dead_letter_of_that_subscription_alone() {
    let (_gateway, user) = gateway_with_source();
    user.watch("greedy", "SELECT (COUNT(*) AS ?n) { ?a :p ?v . ?b :p ?w . ?c :p ?x . ?d :p ?y . ?e :p ?z }");
    user.watch("modest", "ASK { ?a :p 7 }");
    let id = user.state("s", &(0..50).map(|n| format!(":a{n} :p {n} . ")).collect::<String>());
    assert!(user.drain("greedy").is_empty());
    let letters = user.dead_letters("greedy");
    assert!(each(&letters, "reason")[0].contains("--subscription-budget"));
    assert_eq!(user.event_ids("modest"), each(&letters, "eventid"));
    assert_eq!(letters[0]["eventid"], id);
    assert_eq!(user.post("/v1/consumers/greedy/replay", json!({})).ok()["replayed"], 0);
}
