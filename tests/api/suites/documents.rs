//! Real RDF: feeds of RSS 1.0, and well-known ontologies.

use super::*;

#[test]
#[ignore = "reads SUITES_DIR"]
fn every_rss_feed_publishes_with_its_items() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.watch("c", "SELECT ?item { ?item a <http://purl.org/rss/1.0/item> }");
    let feeds: Vec<_> =
        files(&suite("rss1")).into_iter().filter(|file| file.extension().is_some_and(|it| it == "xml")).collect();
    assert_eq!(feeds.len(), 7);
    for file in feeds {
        let bytes = std::fs::read(&file).unwrap();
        let items = String::from_utf8_lossy(&bytes).matches("</item>").count();
        let reply = user.publish("s", "application/rdf+xml", bytes);
        assert_eq!(reply.status, 202, "{}: {}", file.display(), reply.text);
        assert_eq!(
            user.next("c")["data"]["results"]["bindings"].as_array().unwrap().len(),
            items,
            "{}",
            file.display()
        );
    }
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn well_known_ontologies_load_together_and_are_reasoned_with() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    for file in
        files(&suite("ontologies")).iter().filter(|file| file.extension().is_some_and(|it| it == "ttl" || it == "n3"))
    {
        assert_eq!(upload(&admin, file.file_stem().unwrap().to_str().unwrap(), file)["inconsistencies"], json!([]));
    }
    user.source("s");
    user.watch("c", "ASK { ?x a <https://schema.org/Organization> }");
    let event = user.state("s", ":x a <https://schema.org/Bakery> .");
    assert_eq!(user.event_ids("c"), [event]);
    assert!(user.holds("?x a <https://brickschema.org/schema/1.1/Brick#Temperature_Sensor>"));
}

/// The suite has schema.org's ontology and not its context, so that is made here, in the form in which schema.org publishes it.
#[test]
#[ignore = "reads SUITES_DIR"]
fn a_context_with_all_of_schema_orgs_terms_serves_its_documents() {
    const SCHEMA: &str = "https://schema.org/";
    let file = suite("ontologies/schemaorg/schemaorg-current-https.ttl");
    let mut terms = json!({"type": "@type", "id": "@id", "@vocab": SCHEMA, "schema": SCHEMA});
    for triple in &read_rdf(&file) {
        let subject = triple.subject.to_string();
        let object = triple.object.into_owned();
        let Some(name) = subject.trim_matches(['<', '>']).strip_prefix(SCHEMA) else { continue };
        terms[name]["@id"] = format!("schema:{name}").into();
        match &*local_name(&object) {
            _ if !triple.predicate.as_str().ends_with("rangeIncludes") => {}
            "URL" => terms[name]["@type"] = "@id".into(),
            "Date" => terms[name]["@type"] = "Date".into(),
            _ => {}
        }
    }
    assert!(terms.as_object().unwrap().len() > 2500);

    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    upload(&admin, "schemaorg", &file);
    let context = json!({"@context": terms}).to_string();
    admin.send("PUT", "/v1/admin/knowledge/schemaorgcontext", "application/ld+json", context).is(201);
    user.source("s");
    user.watch(
        "c",
        &format!("PREFIX s: <{SCHEMA}> ASK {{ ?x a s:Organization ; s:url <urn:b> ; s:foundingDate '1999'^^s:Date }}"),
    );
    let ids = ["https://schema.org", "http://schema.org/"].map(|context| {
        let bakery = json!({"@context": context, "type": "Bakery", "url": "urn:b", "foundingDate": "1999"});
        user.publish("s", "application/ld+json", bakery.to_string()).is(202)["ids"][0].take()
    });
    assert_eq!(user.got("c", "/eventid"), json!(ids));
}
