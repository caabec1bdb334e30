use crate::harness::*;

#[test]
fn an_entry_is_shown_only_to_those_who_pass_its_label_even_if_they_own_it() {
    let gateway = Gateway::start();
    let high = gateway.cleared("high", "SECRET");
    for id in ["a", "c"] {
        high.enter(&format!("publishers/{id}"), json!({"name": "Nightjar", "label": secret()}));
    }
    high.enter("publishers/b", json!({}));
    high.subscribe("s", json!({"filter": "word = 'Nightjar'", "label": secret()})).ok();
    for reader in [gateway.user("low"), gateway.admin(), gateway.user("high")] {
        let page = reader.get("/v1/publishers?limit=1").ok();
        assert_eq!((&page["items"][0]["id"], &page["next"]), (&json!("b"), &Value::Null));
        reader.get("/v1/publishers/a").refused(403, "do not pass");
        reader.get("/v1/publishers/a/properties/v").refused(403, "do not pass");
        let graph = reader.send("POST", "/v1/registry/sparql", SPARQL, "SELECT * { ?s ?p ?o }").text;
        assert!(!(graph + &reader.post("/v1/subscriptions/s/pause", json!({})).text).contains("Nightjar"));
    }
    assert_eq!(high.get("/v1/publishers/a").ok()["label"], secret());
}

#[test]
fn a_labelled_vocabulary_gives_away_none_of_its_fields() {
    let gateway = Gateway::start();
    let officer = gateway.officer();
    let low = gateway.user("low");
    let high = gateway.cleared("high", "SECRET");
    let schema = json!({"properties": {"Nightjar": {"type": "integer"}}, "required": ["Nightjar"]});
    officer.enter("admin/vocabularies/data", json!({"schema": schema}));
    low.enter("data-sources/s", json!({"vocabulary": "data"}));
    officer.enter("admin/vocabularies/data", json!({"schema": schema, "label": secret()}));
    officer.enter("admin/vocabularies/importer", json!({"schema": {"$ref": "data.json"}}));
    officer.enter(
        "admin/vocabularies/vetting",
        json!({"schema": schema, "kind": "property", "attested": true, "label": secret()}),
    );
    low.enter("consumers/c", json!({}));
    officer.enter("consumers/c/properties/vetting", json!({"Nightjar": 1}));
    high.subscribe("h", json!({"vocabulary": "data", "filter": "Nightjar > 1"})).ok();

    high.subscribe("q", json!({"sparql": "ASK { ?r <urn:infod:vocabulary:data#Nightjar> 1 }"})).ok();

    let replies = [
        low.get("/v1/vocabularies"),
        low.get("/v1/subscriptions"),
        low.get("/v1/routes"),
        low.put("/v1/consumers/c", json!({})),
        low.get("/v1/consumers/c/properties/vetting"),
        low.put("/v1/consumers/d", json!({"constraint": "consumer.Nightjab = 1"})),
        low.put("/v1/consumers/d", json!({"properties": {"vetting": {}}})),
        low.put("/v1/data-sources/t", json!({"vocabulary": "data", "key": "Nightjab"})),
        low.publish("s", JSON, "{}"),
        low.send("POST", "/v1/registry/sparql", SPARQL, "SELECT * { ?s ?p ?o }"),
        gateway.admin().put("/v1/admin/vocabularies/copy", json!({"schema": {"$ref": "data.json"}})),
    ];
    assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 200, 200, 200, 403, 422, 403, 403, 422, 200, 422]);
    replies.iter().for_each(|reply| assert!(!reply.text.contains("Nightjar"), "{}", reply.text));
    assert_eq!(officer.get("/v1/consumers/c").ok()["properties"]["vetting"]["Nightjar"], 1);
}

#[test]
fn a_constraint_or_a_selection_cannot_probe_a_party_that_its_readers_may_not_see() {
    let gateway = Gateway::start();
    let sender = gateway.cleared("sender", "SECRET");
    let low = gateway.user("low");
    let high = gateway.cleared("high", "SECRET");
    sender.enter("publishers/p", json!({"name": "Nightjar", "label": secret()}));
    sender.enter("data-sources/s", json!({"publisher": "p"}));
    low.enter("consumers/low", json!({"shared": true}));
    high.enter("consumers/high", json!({}));
    let wishes = [
        ("right", json!({"constraint": "publisher.name = 'Nightjar'"})),
        ("wrong", json!({"filter": "NOT publisher.name = 'Owl'"})),
        ("absent", json!({"constraint": "publisher.name IS NULL"})),
        ("anyhow", json!({"constraint": "publisher.name = 'Owl' OR n = 1"})),
        ("copy", json!({"select": ["publisher.name AS name"]})),
    ];
    for (id, mut fields) in wishes {
        fields["consumers"] = json!(["low"]);
        low.enter(&format!("subscriptions/low-{id}"), fields.clone());
        fields["consumers"] = json!(["low", "high"]);
        high.enter(&format!("subscriptions/high-{id}"), fields);
    }
    sender.report("s", json!({"n": 1}));
    let got = low.drain("low");
    assert_eq!(
        (each(&got, "subscription"), &got[2]["data"]),
        (vec!["low-anyhow", "high-anyhow", "low-copy"], &json!({}))
    );
    let got = high.drain("high");
    assert_eq!(each(&got, "subscription"), ["high-right", "high-wrong", "high-anyhow", "high-copy"]);
    assert_eq!((&got[3]["data"]["name"], &got[3]["classification"]), (&json!("Nightjar"), &json!("SECRET")));
    assert!(low.get("/v1/routes").items().is_empty());
}

#[test]
fn routes_notices_and_standing_queries_follow_labels() {
    let gateway = Gateway::start();
    let low = gateway.user("low");
    let high = gateway.cleared("high", "SECRET");
    low.enter("consumers/told", json!({}));
    low.enter("data-sources/s", json!({"notify": "told"}));
    high.subscribe("h", json!({"filter": "word = 'Nightjar'", "label": secret()})).ok();
    assert!(low.drain("told").is_empty() && low.get("/v1/routes").items().is_empty());
    assert!(gateway.admin().get("/v1/routes").items().is_empty() && high.get("/v1/routes").items().len() == 1);
    low.get("/v1/routes?subscription=h").refused(403, "do not pass");

    high.subscribe("h", json!({"filter": "n = 1"})).ok();
    high.subscribe("h", json!({"filter": "word = 'Nightjar'", "label": secret()})).ok();
    let notices = low.drain("told");
    assert_eq!(each(&notices, "type"), ["infod.route.added", "infod.route.removed"]);
    assert_eq!(notices[1]["data"], json!({"subscription": "h", "source": "s", "consumer": "h"}));

    let query = |consumer| json!({"sparql": "SELECT ?f { ?s <urn:infod:filter> ?f }", "consumer": consumer});
    low.enter("registry/queries/low", query("told"));
    high.enter("registry/queries/high", query("h"));
    assert_eq!(low.next("told")["data"]["added"], json!([]));
    let told = high.next("h");
    assert!(told["classification"] == "SECRET" && told["data"].to_string().contains("Nightjar"));

    // Neither the refusal nor a cascade says what the hidden subscription names.
    high.subscribe("h", json!({"sources": ["s"], "label": secret()})).ok();
    low.delete("/v1/data-sources/s").is(204);
    assert_eq!(high.get("/v1/subscriptions/h").ok()["sources"], json!(["s"]));
}

#[test]
fn dead_letters_are_listed_and_replayed_under_their_labels() {
    let gateway = Gateway::posting("1s");
    let hook = Receiver::answering(Some(422));
    let high = gateway.cleared("high", "SECRET");
    let lower = gateway.user("high");
    high.source("s");
    high.enter("consumers/c", json!({"endpoint": {"url": hook.url}}));
    high.subscribe("c", json!({})).ok();
    for (n, source) in ["s?classification=SECRET", "s", "s?classification=SECRET"].iter().enumerate() {
        high.report(source, json!({"n": n}));
    }
    let letters = eventually("dead letters", || Some(high.dead_letters("c")).filter(|letters| letters.len() == 3));
    let page = lower.get("/v1/consumers/c/dead-letters?limit=1").ok();
    assert_eq!((&page["items"][0]["id"], &page["next"]), (&letters[1]["id"], &Value::Null));
    hook.answer(200);
    assert_eq!(lower.post("/v1/consumers/c/replay", json!({"ids": [letters[0]["id"]]})).ok()["replayed"], 0);
    assert_eq!(lower.post("/v1/consumers/c/replay", json!({})).ok()["replayed"], 1);
    assert_eq!((hook.answered(200, 1)[0].json()["data"]["n"].as_i64(), high.dead_letters("c").len()), (Some(1), 2));
}

#[test]
fn an_administrator_gains_nothing_by_replacing_an_entry() {
    let gateway = Gateway::posting("1s");
    let hook = Receiver::answering(Some(200));
    let admin = gateway.admin();
    let high = gateway.cleared("high", "SECRET");
    high.source("s");
    high.subscribe("c", json!({})).ok();
    high.report("s?classification=SECRET", json!({"n": 1}));
    let replaced = admin.enter("consumers/c", json!({"endpoint": {"url": hook.url}}));
    assert!(replaced["warnings"][0].as_str().unwrap().contains("lowered"));
    high.report("s?classification=SECRET", json!({"n": 2}));
    high.report("s", json!({"n": 3}));
    assert_eq!(hook.answered(200, 1)[0].json()["data"]["n"], 3);

    // What was queued is held back, and not lost.
    assert_eq!(gateway.officer().enter("consumers/c", json!({"endpoint": {"url": hook.url}}))["warnings"], json!([]));
    assert_eq!(hook.answered(200, 2)[1].json()["data"]["n"], 1);

    admin.enter("admin/principals/mole", json!({"clearance": "SECRET"}));
    admin
        .put("/v1/subscriptions/m", json!({"owner": "mole", "consumers": "*", "up_to": "SECRET"}))
        .refused(403, "clearance");
}

#[test]
fn nobody_lowers_a_label_that_they_do_not_pass_even_by_reusing_an_id() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let high = gateway.cleared("high", "SECRET");
    admin.enter("admin/vocabularies/v", json!({"schema": {}, "label": secret()}));
    high.enter("data-sources/labelled", json!({"label": secret()}));
    high.enter("data-sources/typed", json!({"vocabulary": "v"}));
    for (path, lowered) in [
        ("data-sources/labelled", json!({})),
        ("data-sources/typed", json!({})),
        ("admin/vocabularies/v", json!({"schema": {}})),
    ] {
        let path = format!("/v1/{path}");
        admin.put(&path, lowered.clone()).refused(403, "not lower");
        admin.delete(&path).is(204);
        admin.put(&path, lowered).refused(403, "not lower");
    }
    assert_eq!(
        admin.enter("data-sources/labelled", json!({"label": {"classification": "TOP SECRET"}}))["owner"],
        "high"
    );
    high.put("/v1/data-sources/labelled", json!({"label": secret()})).refused(403, "not lower");
    high.enter("data-sources/typed", json!({}));

    high.enter("data-sources/derived", json!({"derive": {"classification": "level"}}));
    admin.put("/v1/data-sources/derived", json!({})).refused(403, "derives its events' labels");
    admin.delete("/v1/data-sources/derived").refused(403, "derives its events' labels");
    high.put("/v1/data-sources/derived", json!({"derive": {"classification": "source.name"}}))
        .refused(422, "only the record");

    admin.vocabulary("report", "data", record(json!({"agent": "string"}))).ok();
    admin.know("terms", "<urn:infod:vocabulary:report#agent> <urn:infod:classification> 'SECRET' .").ok();
    high.enter("data-sources/reports", json!({"vocabulary": "report"}));
    admin.put("/v1/data-sources/reports", json!({})).refused(403, "has a term whose label");
}

#[test]
fn writing_a_property_does_not_raise_the_claims_of_an_entry_that_someone_lower_wrote() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let high = gateway.cleared("high", "SECRET");
    admin.vocabulary("place", "property", record(json!({}))).ok();
    high.source("s");
    high.subscribe("c", json!({})).ok();
    high.report("s?classification=SECRET", json!({}));
    admin.enter("consumers/c", json!({}));
    high.enter("consumers/c/properties/place", json!({"x": 1}));
    assert!(high.drain("c").is_empty());
    high.enter("consumers/c", json!({}));
    assert_eq!(high.drain("c").len(), 1);
}

#[test]
fn an_attested_record_that_a_replacement_keeps_cannot_be_probed_by_the_replacer() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let high = gateway.cleared("high", "SECRET");
    admin.enter(
        "admin/vocabularies/org",
        json!({"kind": "property", "attested": true, "schema": record(json!({"n": "integer"}))}),
    );
    let consumer = json!({"label": secret(), "constraint": "consumer.n = event.guess"});
    high.enter("consumers/c", consumer.clone());
    gateway.officer().enter("consumers/c/properties/org", json!({"n": 7}));
    high.source("s");
    high.subscribe("c", json!({})).ok();
    high.report("s", json!([{"guess": 6}, {"guess": 7}]));
    admin.enter("consumers/c", consumer);
    high.report("s", json!([{"guess": 6}, {"guess": 7}]));
    assert_eq!(high.got("c", "/data/guess"), json!([7]));
}
