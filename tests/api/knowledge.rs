use crate::harness::*;

#[test]
fn knowledge_comes_in_four_syntaxes_and_reads_back_as_written() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let xml = r#"<!DOCTYPE r [<!ENTITY ex "http://example.org/">]>
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://example.org/">
        <rdf:Description rdf:about="&ex;c"><in rdf:resource="&ex;d"/></rdf:Description></rdf:RDF>"#;
    for (id, media_type, text) in [
        ("turtle", TURTLE, &*prefixed(":in a owl:TransitiveProperty . :a :in :b .")),
        ("triples", "application/n-triples", "<http://example.org/b> <http://example.org/in> <http://example.org/c> ."),
        ("xml", "application/rdf+xml", xml),
        (
            "json",
            "application/ld+json",
            r#"{"@context": {"@base": "http://example.org/", "@vocab": ""}, "@id": "d", "in": {"@id": "e"}}"#,
        ),
    ] {
        let path = format!("/v1/admin/knowledge/{id}");
        admin.send("PUT", &path, media_type, text).is(201);
        let read = admin.get(&path);
        assert_eq!((read.header("content-type"), &*read.text), (media_type, text));
    }
    assert!(admin.holds(":a :in :e"));
}

#[test]
fn replacing_or_removing_a_document_takes_its_entailments_along() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    admin.know("facts", ":a a :Truck ; :load 9 .").ok();
    admin.know("classes", ":Truck rdfs:subClassOf :Vehicle .").ok();
    admin.know("rule", "CONSTRUCT { ?x a :Heavy } WHERE { ?x a :Vehicle ; :load ?t FILTER(?t > 7) }").is(201);
    assert!(admin.holds(":a a :Heavy"));
    admin.know("classes", ":Truck rdfs:subClassOf :Asset .").is(200);
    assert!(admin.holds(":a a :Asset") && !admin.holds(":a a :Heavy"));
    admin.delete("/v1/admin/knowledge/classes").is(204);
    assert!(admin.holds(":a a :Truck") && !admin.holds(":a a :Asset"));
}

#[test]
fn the_answer_lists_inconsistencies_and_what_is_not_acted_on() {
    let gateway = Gateway::start();
    let report = gateway.admin().know(
        "k",
        ":Car owl:disjointWith :Boat . :x a :Car, :Boat .
         :Car rdfs:subClassOf [ owl:onProperty :wheel ; owl:minCardinality 3 ] .
         <urn:o> owl:imports <http://example.org/elsewhere> .",
    );
    let report = report.is(201);
    assert!(report["inconsistencies"][0].as_str().unwrap().contains("http://example.org/x"), "{report}");
    let warnings = report["warnings"].to_string();
    assert!(warnings.contains("minCardinality") && warnings.contains("not fetched"), "{warnings}");
}

#[test]
fn a_bad_document_is_refused_and_the_old_one_stays() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    admin.know("k", ":a :count 0 .").ok();
    admin.know("k", ":a :b :c .\n:a :b .").refused(400, "line 3, column 7");
    admin.know("k", "CONSTRUCT { ?x :p ?y } WHERE { ?x :q ?y OPTIONAL { ?y :r ?z } }").refused(422, "OPTIONAL");
    admin
        .know("rule", "CONSTRUCT { ?x :count ?m } WHERE { ?x :count ?n BIND(?n + 1 AS ?m) }")
        .refused(422, "never to end");
    admin.send("PUT", "/v1/admin/knowledge/k", "text/html", "<p>").refused(415, "text/turtle");
    assert_eq!(admin.get("/v1/admin/knowledge").items().len(), 1);
    assert!(admin.holds(":a :count 0"));
}

#[test]
fn the_endpoint_speaks_the_sparql_protocol_and_only_reads() {
    let gateway = Gateway::start();
    gateway.admin().know("k", ":a :name 'A' .").ok();
    let reader = gateway.caller("reader", &[]);
    let path = "/v1/knowledge/sparql";
    let form = "query=SELECT+%3Fn+%7B%3Fs+%3Fp+%3Fn%7D";
    assert_eq!(reader.get(&format!("{path}?{form}")).ok()["results"]["bindings"][0]["n"]["value"], "A");
    let csv = reader.with_header("Accept", "text/csv").send("POST", path, "application/x-www-form-urlencoded", form);
    assert_eq!((csv.header("content-type"), &*csv.text), ("text/csv; charset=utf-8", "n\r\nA\r\n"));
    let tsv = reader.get(&format!("{path}?{form}&format=tsv&output=tsv&results=tsv&format="));
    assert_eq!(tsv.header("content-type"), "text/tab-separated-values; charset=utf-8");
    reader.get(&format!("{path}?{form}&format=jsno")).refused(422, "`json`");
    let graph = reader.query("CONSTRUCT WHERE { ?s ?p ?o }");
    assert!(graph.header("content-type") == TURTLE && graph.text.contains("\"A\""));

    reader.send("POST", path, "application/sparql-update", "CLEAR ALL").refused(415, "read-only");
    reader.query("INSERT DATA { :a :b :c }").refused(400, "line 2");
    reader.query("ASK { SERVICE <http://127.0.0.1:9/> { ?s ?p ?o } }").refused(422, "SERVICE");
    reader.with_header("Accept", "image/png").query("ASK {}").refused(406, "text/csv");
}

#[test]
fn the_shipped_ontologies_are_consistent_and_within_owl_2_rl() {
    let gateway = Gateway::start();
    for (id, text) in
        [("infod", include_str!("../../ontologies/infod.ttl")), ("events", include_str!("../../ontologies/events.ttl"))]
    {
        let report = gateway.admin().send("PUT", &format!("/v1/admin/knowledge/{id}"), TURTLE, text).ok();
        assert_eq!((&report["inconsistencies"], &report["warnings"]), (&json!([]), &json!([])), "{id}");
    }
}

#[test]
fn the_reasoner_goes_by_a_literals_value_and_a_query_still_sees_its_spelling() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    gateway.admin().know("k", ":Lorry owl:equivalentClass [ owl:onProperty :axles ; owl:hasValue 3 ] .").ok();
    user.source("s");
    user.watch("c", "SELECT (GROUP_CONCAT(?n) AS ?all) { ?x a :Lorry ; :axles ?n FILTER(DATATYPE(?n) = xsd:int) }");
    user.state("s", ":t :axles '03'^^xsd:int . :u :axles '4'^^xsd:int . :v :axles 3.0 .");
    assert_eq!(user.got("c", "/data/results/bindings/0/all/value"), json!(["03"]));
}

#[test]
fn the_index_finds_infinity_and_times_with_and_without_a_zone() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    gateway.admin().know("k", ":v a owl:DatatypeProperty .").ok();
    user.source("s");
    for (condition, passes, fails) in [
        ("?v > 1e300", "'INF'^^xsd:double", "'-INF'^^xsd:double"),
        ("?v = '-INF'^^xsd:double", "'-INF'^^xsd:float", "-1e308"),
        ("?v < 'INF'^^xsd:double", "5", "'INF'^^xsd:float"),
        ("?v > '12:00:00'^^xsd:time", "'11:00:00-02:00'^^xsd:time", "'13:00:00+02:00'^^xsd:time"),
        ("?v = '14:00:00+02:00'^^xsd:time", "'12:00:00'^^xsd:time", "'14:00:00'^^xsd:time"),
        (
            "?v >= '2030-01-01T08:00:00+02:00'^^xsd:dateTime",
            "'2030-01-01T06:00:00'^^xsd:dateTime",
            "'2030-01-01T05:59:59'^^xsd:dateTime",
        ),
    ] {
        let query = prefixed(&format!("SELECT ?x {{ ?x :v ?v FILTER({condition}) }}"));
        assert_eq!(user.subscribe("c", json!({"sparql": query})).ok()["warnings"], json!([]), "{condition}");
        user.state("s", &format!(":passes :v {passes} ."));
        user.state("s", &format!(":fails :v {fails} ."));
        let found = user.got("c", "/data/results/bindings/0/x/value");
        assert_eq!(found, json!(["http://example.org/passes"]), "{condition}");
    }
}
