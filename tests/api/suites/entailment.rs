use super::*;

const SERVICE: &str = "http://www.w3.org/ns/sparql-service-description#";

#[test]
#[ignore = "reads SUITES_DIR"]
fn the_rdfs_and_owl_2_rl_cases_of_sparql_entailment_pass() {
    let gateway = Gateway::start();
    let admin = gateway.admin().with_header("Accept", "application/sparql-results+xml");
    let manifest = Manifest(read_rdf(&suite("w3c-sparql/sparql11/entailment/manifest.ttl")));
    let mut outcomes = BTreeMap::new();
    for (name, case) in manifest.cases() {
        let action = &manifest.values(&case, &format!("{MANIFEST}action"))[0];
        let has = |property: &str, value: &str| {
            manifest.values(action, &format!("{SERVICE}{property}")).iter().any(|iri| local_name(iri) == value)
        };
        if !(has("entailmentRegime", "RDFS") || has("EntailmentProfile", "RL")) {
            continue;
        }
        upload(&admin, "data", &manifest.file(action, &format!("{QUERY}data")));
        let query = std::fs::read(manifest.file(action, &format!("{QUERY}query"))).unwrap();
        let answer = admin.send("POST", "/v1/knowledge/sparql", SPARQL, query);
        answer.is(200);
        let reference = std::fs::read(manifest.file(&case, &format!("{MANIFEST}result"))).unwrap();
        let found = solutions(answer.text.as_bytes(), QueryResultsFormat::Xml);
        let expected = solutions(&reference, QueryResultsFormat::Xml);
        outcomes.insert(name, (found == expected).then_some(()).ok_or(format!("{found:?}\n    for {expected:?}")));
    }
    judge(&outcomes, include_str!("entailment.skip"));
}
