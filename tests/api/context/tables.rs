use super::*;

const ROWS: &str = "CONSTRUCT { ?u :in ?p } WHERE { ?row <urn:infod:recordOf> 'orbat' ; <urn:infod:field:unit> ?a ;
    <urn:infod:field:parent> ?b BIND(IRI(CONCAT(STR(:), ?a)) AS ?u) BIND(IRI(CONCAT(STR(:), ?b)) AS ?p) }";

fn in_brigade(client: &Client) -> String {
    let rows = client.query("SELECT ?u { ?u :in :brigade FILTER(?u != :battalion) } ORDER BY ?u").ok();
    let units = rows["results"]["bindings"].as_array().unwrap().iter().map(|row| row["u"]["value"].as_str().unwrap());
    units.map(|iri| iri.rsplit('/').next().unwrap()).collect()
}

#[test]
fn the_knowledge_follows_a_table_at_every_gateway_and_after_a_crash() {
    let mut gateway = Gateway::start();
    let twin = gateway.twin();
    let (user, here, there) = (scene(&gateway), chief(&gateway), chief(&twin));
    here.know("rows", ROWS).ok();
    here.enter("data-sources/orbat", json!({"key": "unit"}));
    here.publish("orbat", CSV, "unit,parent\na,battalion\nb,a\nc,depot\n").ok();
    assert_eq!(in_brigade(&there), "");
    here.enter("data-sources/orbat", json!({"key": "unit", "knowledge": true, "label": secret()}));
    assert_eq!([in_brigade(&there), in_brigade(&user)], ["ab", ""]);
    there.report("orbat", json!({"unit": "c", "parent": "b"}));
    assert_eq!(in_brigade(&here), "abc");
    here.delete("/v1/data-sources/orbat/records/b").is(204);
    assert_eq!(in_brigade(&there), "a");
    there.publish("orbat?snapshot=true", CSV, "unit,parent\nd,battalion\n").ok();
    assert_eq!(in_brigade(&here), "d");
    there.report("orbat?lifetime=PT1S", json!({"unit": "e", "parent": "d"}));
    eventually("the record's end", || (in_brigade(&here) == "d").then_some(()));

    gateway.crash_and_restart();
    assert_eq!(in_brigade(&chief(&gateway)), "d");
    there.delete("/v1/data-sources/orbat").is(204);
    assert_eq!(in_brigade(&chief(&gateway)), "");
}

#[test]
fn a_change_of_a_record_is_in_force_for_the_next_event_at_any_gateway() {
    let gateway = Gateway::start();
    let twin = gateway.twin();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    chief.know("rows", ROWS).ok();
    chief.enter("data-sources/orbat", json!({"key": "unit", "knowledge": true}));
    user.watch("c", IN_BRIGADE);
    for (round, publisher) in [user.clone(), twin.user("user")].iter().cycle().take(12).enumerate() {
        let is_in = round % 4 < 2;
        chief
            .report("orbat", json!({"unit": "a", "parent": if is_in { "battalion" } else { "depot" }, "round": round}));
        publisher.state("s", ":a :reports 1 .");
        assert_eq!(user.drain("c").len(), usize::from(is_in), "round {round}");
    }
}

#[test]
fn a_table_is_refused_what_a_document_would_be() {
    let gateway = Gateway::start();
    let (user, chief) = (scene(&gateway), chief(&gateway));
    user.put("/v1/data-sources/mine", json!({"key": "id", "knowledge": true})).refused(403, "admin");
    chief.put("/v1/data-sources/t", json!({"knowledge": true})).refused(422, "no `key`");
    chief
        .put("/v1/data-sources/t", json!({"key": "id", "knowledge": true, "constraint": "id = 1"}))
        .refused(422, "constraint");
    chief.enter("data-sources/t", json!({"key": "id", "knowledge": true}));
    chief.know("marks", ":Informant <urn:infod:classification> 'SECRET' .").ok();
    chief
        .know(
            "rule",
            "CONSTRUCT { ?r a :Informant } WHERE { ?r <urn:infod:recordOf> 't' ; <urn:infod:field:paid> true }",
        )
        .ok();
    chief.publish("t", JSON, r#"[{"id": 1}, {"id": 2, "paid": true}]"#).refused(422, "is labelled");
    assert!(!chief.holds("?r <urn:infod:recordOf> 't'"));
    chief.report("t", json!({"id": 1}));
    assert!(user.holds("?r <urn:infod:recordOf> 't'"));
}
