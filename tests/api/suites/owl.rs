use oxigraph::model::TermRef;

use super::*;

/// An ontology's header says nothing that follows from another ontology.
fn is_header(object: TermRef<'_>) -> bool {
    object.to_string() == "<http://www.w3.org/2002/07/owl#Ontology>"
}

fn check(admin: &Client, manifest: &Manifest, case: &Term) -> Result<(), String> {
    let premise = manifest.file(case, &format!("{MANIFEST}action"));
    // The one premise that imports another has that beside it.
    let imported =
        premise.with_file_name(premise.file_name().unwrap().to_str().unwrap().replace("premise", "support011-A"));
    let has_import = imported.exists();
    if has_import {
        upload(admin, "imported", &imported);
    }
    let inconsistencies = upload(admin, "premise", &premise)["inconsistencies"].clone();
    let outcome = match &*local_name(&manifest.values(case, rdf::TYPE.as_str())[0]) {
        "ConsistencyTest" => (inconsistencies == json!([])).then_some(()).ok_or(inconsistencies.to_string()),
        "InconsistencyTest" => (inconsistencies != json!([])).then_some(()).ok_or("no inconsistency".to_owned()),
        "PositiveEntailmentTest" => {
            let conclusion = read_rdf(&manifest.file(case, &format!("{MANIFEST}result")));
            let triples = conclusion.iter().filter(|triple| !is_header(triple.object));
            let pattern: String = triples.map(|triple| format!("{triple} . ")).collect();
            admin.holds(&pattern).then_some(()).ok_or(pattern)
        }
        other => panic!("a case of the kind {other}"),
    };
    if has_import {
        admin.delete("/v1/admin/knowledge/imported").ok();
    }
    outcome
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn the_owl_2_rl_cases_pass() {
    let gateway = Gateway::start();
    let manifest = Manifest(read_rdf(&suite("owl2-rl/manifest.ttl")));
    let outcomes = manifest.cases().into_iter().map(|(name, case)| (name, check(&gateway.admin(), &manifest, &case)));
    judge(&outcomes.collect(), include_str!("owl.skip"));
}
