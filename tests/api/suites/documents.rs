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
    let (admin, user) = (gateway.admin(), gateway.user("user"));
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
