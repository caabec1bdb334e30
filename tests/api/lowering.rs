//! What an administrator without clearance may change of all that labels follow from.

use crate::harness::*;

const LABELS: &str = ":Informant <urn:infod:classification> 'SECRET' . :handles <urn:infod:classification> 'SECRET' .";
const RESTRICTION: &str = "[ owl:onProperty :reportsTo ; owl:someValuesFrom :Handler ] rdfs:subClassOf :Informant .";

#[test]
fn nothing_through_which_a_labelled_term_is_entailed_is_taken_away_without_clearance() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let officer = gateway.officer();
    admin.know("labels", LABELS).ok();
    admin.know("restriction", RESTRICTION).ok();
    admin.know("rule", "CONSTRUCT { ?a :handles ?b } WHERE { ?a :pays ?b . ?b :risk ?risk FILTER(?risk > 3) }").ok();
    for (text, weaker) in [
        (RESTRICTION.replace("reportsTo", "writesTo"), RESTRICTION.replace("reportsTo", "singsTo")),
        (
            ":handles owl:propertyChainAxiom (:runs :meets) .".into(),
            ":handles owl:propertyChainAxiom (:meets :runs) .".into(),
        ),
        (":Informant owl:equivalentClass [ owl:intersectionOf (:Paid :Local) ] .".into(), ":Paid a owl:Class .".into()),
        ("[ owl:onProperty :role ; owl:hasValue 'spy' ] rdfs:subClassOf :Informant .".into(), ":role a :Word .".into()),
        (":bob a :Handler .".into(), ":bob a :Baker .".into()),
        (":Officer rdfs:subClassOf :Handler .".into(), ":Officer rdfs:subClassOf :Person .".into()),
        (":briefs owl:inverseOf :reportsTo .".into(), ":briefs a :Word .".into()),
        (":tips owl:sameAs :pays .".into(), ":tips a :Word .".into()),
        (":eve :risk 5 .".into(), ":eve :risk 1 .".into()),
        ("[ owl:onProperty :p ; owl:hasValue 1 ] <urn:infod:compartment> 'A' .".into(), ":p a :Word .".into()),
    ] {
        admin.know("k", &text).ok();
        admin.delete("/v1/admin/knowledge/k").refused(403, "lower");
        admin.know("k", &weaker).refused(403, "lower");
        admin.know("k", &format!("[] a :Note . {text} :more a :Note .")).ok();
        let cleared = json!({"sub": "chief", "roles": ["admin"], "clearance": "SECRET", "compartments": ["A"]});
        gateway.bearing(cleared, SECRET).delete("/v1/admin/knowledge/k").is(204);
    }
    admin
        .know("rule", "CONSTRUCT { ?a :handles ?b } WHERE { ?a :pays ?b . ?b :risk ?risk FILTER(?risk > 9) }")
        .refused(403, "`rule`");
    officer.delete("/v1/admin/knowledge/restriction").is(204);
}

#[test]
fn knowledge_that_cannot_lead_to_a_labelled_term_stays_open_to_any_administrator() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    admin.know("labels", LABELS).ok();
    admin.know("restriction", RESTRICTION).ok();
    for text in [
        ":Informant rdfs:subClassOf :Person ; rdfs:label 'informant' . :ann a :Person .",
        ":Truck rdfs:subClassOf :Vehicle . :t a :Truck . :Handler rdfs:subClassOf :Person .",
        "[ owl:onProperty :reportsTo ; owl:someValuesFrom :Baker ] rdfs:subClassOf :Apprentice .",
        ":uncle owl:propertyChainAxiom (:parent :brother) . :handles rdfs:domain :Person .",
        "CONSTRUCT { ?a a :Employee } WHERE { ?a :reportsTo ?b }",
        // Another document says the same.
        RESTRICTION,
    ] {
        admin.know("k", text).ok();
        admin.delete("/v1/admin/knowledge/k").is(204);
    }
}

#[test]
fn a_context_that_can_spell_a_labelled_term_is_not_changed_without_clearance() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let write = |id: &str, iri: &str| {
        let context = json!({"@context": {"Word": iri}}).to_string();
        admin.send("PUT", &format!("/v1/admin/knowledge/{id}"), "application/ld+json", context)
    };
    admin.know("labels", LABELS).ok();
    write("words", "http://example.org/Informant").ok();
    write("words", "http://example.org/Baker").refused(403, "JSON-LD context");
    let rival = json!({"@id": "https://example.org/words.jsonld", "@context": {"Word": "urn:other"}}).to_string();
    admin.send("PUT", "/v1/admin/knowledge/rival", "application/ld+json", rival).refused(403, "JSON-LD context");
    write("trades", "http://example.org/Baker").ok();
    write("trades", "http://example.org/Cook").ok();
}

#[test]
fn the_taxonomy_and_the_rules_by_which_a_label_is_derived_are_not_changed_without_clearance() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    let weapons = ":Weapon rdfs:label 'weapon' . :Rifle rdfs:subClassOf :Weapon ; rdfs:label 'rifle' .";
    admin.know("kinds", weapons).ok();
    admin.know("words", "<urn:infod:field:art> rdfs:subPropertyOf <urn:infod:field:kind> .").ok();
    user.enter(
        "data-sources/s",
        json!({"derive": {"classification": "CASE WHEN is_a(kind, 'weapon') THEN 'SECRET' END"}}),
    );
    admin.delete("/v1/admin/knowledge/kinds").refused(403, "data source `s`");
    admin.know("kinds", &weapons.replace("'rifle'", "'flute'")).refused(403, "data source `s`");
    admin.delete("/v1/admin/knowledge/words").refused(403, "data source `s`");
    admin
        .know("more", "CONSTRUCT { ?r <urn:infod:field:kind> 'bread' } WHERE { ?r ?p ?o }")
        .refused(403, "data source `s`");

    admin.know("kinds", &format!("{weapons} :Weapon rdfs:subClassOf :Thing . :Loaf rdfs:subClassOf :Food .")).ok();
    let chief = gateway.bearing(json!({"sub": "chief", "roles": ["admin"], "clearance": "SECRET"}), SECRET);
    chief.delete("/v1/admin/knowledge/kinds").is(204);
}

#[test]
fn a_field_from_which_a_label_follows_is_not_read_differently_without_clearance() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    let replace = |client: &Client, fields: Value| {
        client.put("/v1/admin/vocabularies/v?cascade=true", json!({"schema": record(fields)}))
    };
    replace(&admin, json!({"marking": "string", "alias": "string"})).ok();
    admin.know("labels", "<urn:infod:vocabulary:v#alias> <urn:infod:classification> 'SECRET' .").ok();
    let source = json!({"vocabulary": "v", "derive": {"classification": "coalesce(marking, 'UNCLASSIFIED')"}});
    user.enter("data-sources/s", source.clone());
    for fields in [json!({"alias": "string"}), json!({"marking": "string", "Marking": "string", "alias": "string"})] {
        replace(&admin, fields).refused(403, "data source `s`");
    }
    replace(&admin, json!({"marking": "string", "ALIAS": "string"})).refused(403, "labelled term");
    for (field, value) in
        [("records", json!("inner")), ("charset", json!("utf-16")), ("csv", json!({"delimiter": ";"}))]
    {
        let mut changed = source.clone();
        changed[field] = value;
        admin.put("/v1/data-sources/s", changed).refused(403, "highest clearance");
    }

    replace(&admin, json!({"marking": "string", "alias": "string", "note": "string"})).ok();
    replace(&gateway.officer(), json!({"note": "string"})).ok();
}
