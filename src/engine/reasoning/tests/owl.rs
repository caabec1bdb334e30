//! OWL 2 RL by example.

use super::*;
use crate::engine::reasoning::Prover;
use crate::engine::testing::{QUERY_PREFIXES, document};
use crate::model::{ErrorKind, Limits, now};

#[test]
fn each_kind_of_axiom_bears_on_facts() {
    for (axioms, facts, conclusion) in [
        (":A rdfs:subClassOf :B . :B owl:equivalentClass :C .", ":x a :A .", ":x a :C ."),
        (":p rdfs:subPropertyOf :q . :q rdfs:domain :D ; rdfs:range :R .", ":x :p :y .", ":x a :D . :y a :R ."),
        (":p owl:inverseOf :q . :q a owl:SymmetricProperty .", ":x :p :y .", ":x :q :y ."),
        (":p a owl:TransitiveProperty . :a :p :b . :c :p :d .", ":b :p :c .", ":a :p :d ."),
        (":u owl:propertyChainAxiom (:p [ owl:inverseOf :q ]) . :z :q :y .", ":x :p :y .", ":x :u :z ."),
        (":p a owl:FunctionalProperty . :x :p :y . :y a :A .", ":x :p :z .", ":z a :A ."),
        (":p a owl:InverseFunctionalProperty . :y :p 7 ; a :A .", ":z :p 7 .", ":z a :A ; owl:sameAs :y ."),
        (":A owl:hasKey (:p :q) . :y a :A ; :p 1 ; :q 2 ; :r 3 .", ":x a :A ; :p 1 ; :q 2 .", ":x :r 3 ."),
        (":C owl:intersectionOf (:A :B) .", ":x a :A, :B . :y a :C .", ":x a :C . :y a :A, :B ."),
        (":C owl:unionOf (:A :B) .", ":x a :B .", ":x a :C ."),
        (":C owl:onProperty :p ; owl:someValuesFrom :A .", ":x :p :y . :y a :A .", ":x a :C ."),
        (":C owl:onProperty :p ; owl:someValuesFrom xsd:integer .", ":x :p 1 .", ":x a :C ."),
        (":C owl:onProperty :p ; owl:allValuesFrom :A .", ":x a :C ; :p :y .", ":y a :A ."),
        (":C owl:onProperty :p ; owl:hasValue :v .", ":x a :C . :y :p :v .", ":x :p :v . :y a :C ."),
        (":C owl:onProperty :p ; owl:maxCardinality 1 .", ":x a :C ; :p :y, :z .", ":y owl:sameAs :z ."),
        (":a :p :b . :c :q :a .", ":x owl:sameAs :a .", ":x :p :b . :c :q :x ."),
    ] {
        follows(&[axioms], facts, conclusion);
    }
}

#[test]
fn a_proof_rests_on_the_axiom_that_was_used() {
    for (axioms, facts, conclusion, premise) in [
        (":u owl:propertyChainAxiom (:p :p), (:q :q) .", ":x :p :y . :y :p :z .", ":x :u :z .", "(:p :p)"),
        (":u owl:propertyChainAxiom (:p :p), (:q :q) .", ":x :q :y . :y :q :z .", ":x :u :z .", "(:q :q)"),
        (
            ":C owl:onProperty :p ; owl:maxQualifiedCardinality 1 ; owl:onClass owl:Thing .",
            ":x a :C ; :p :y, :z .",
            ":y owl:sameAs :z .",
            "maxQualifiedCardinality",
        ),
    ] {
        let event = entailed(&knowledge(&[axioms]), facts);
        let id = "d0".parse().unwrap();
        let document = document(0, axioms).unwrap();
        let conclusion = statements(conclusion);
        let documents = [(&id, &document)];
        let triple = event.view().find_terms(conclusion.iter().next().unwrap());
        let proof = Prover::new(&event, &documents, Some(QUERY_PREFIXES), now()).prove(triple.unwrap());
        assert!(format!("{proof:?}").contains(premise), "{proof:#?}");
    }
}

#[test]
fn an_event_cannot_change_the_ontology() {
    let known = [":A rdfs:subClassOf :B . :p rdfs:domain :B ."];
    does_not_follow(&known, ":Z rdfs:subClassOf :A . :x a :Z .", ":x a :A .");
    does_not_follow(&known, ":Z owl:sameAs :A . :x a :Z .", ":x a :B .");
    does_not_follow(&known, ":z owl:sameAs :p . :x :z 1 .", ":x a :B .");
    does_not_follow(&known, ":q a owl:SymmetricProperty . :x :q :y .", ":y :q :x .");
}

#[test]
fn what_holds_of_everything_is_left_out() {
    let known = [":A a owl:Class . :p a owl:FunctionalProperty ; rdfs:domain owl:Thing ."];
    does_not_follow(&known, ":x a :A ; :p :y .", ":x a owl:Thing .");
    does_not_follow(&known, ":x a :A ; :p :y .", ":y owl:sameAs :y .");
}

#[test]
fn inconsistencies_name_their_rule() {
    for (turtle, rule) in [
        (":A owl:disjointWith :B . :x a :A, :B .", "cax-dw"),
        (":p a owl:FunctionalProperty . :x :p :y, :z . :y owl:differentFrom :z .", "eq-diff1"),
        (":p a owl:FunctionalProperty . :x :p 1, 2 .", "prp-fp"),
        (":p a owl:IrreflexiveProperty . :x :p :x .", "prp-irp"),
        (":p rdfs:range xsd:integer . :x :p 'seven' .", "prp-rng"),
        (":C owl:onProperty :p ; owl:maxCardinality 0 . :x a :C ; :p :y .", "cls-maxc"),
    ] {
        let found = knowledge(&[turtle]).inconsistencies();
        assert!(found.iter().any(|text| text.starts_with(rule)), "{turtle}: {found:?}");
    }
    assert_eq!(
        knowledge(&[":p rdfs:range xsd:integer . :x :p 'seven'^^xsd:integer, 7.0 ."]).inconsistencies(),
        [""; 0]
    );
}

#[test]
fn axioms_outside_the_profile_and_missing_imports_are_warned_of() {
    let text = ":o owl:imports :elsewhere . :A rdfs:subClassOf [ owl:onProperty :p ; owl:someValuesFrom :B ] .";
    let warnings = knowledge(&[text]).warnings(&[], document(0, text).unwrap().iter());
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert!(warnings[0].contains("elsewhere") && warnings[1].contains("someValuesFrom"), "{warnings:?}");
}

#[test]
fn a_circular_list_is_no_axiom() {
    does_not_follow(&[":C owl:unionOf :l . :l rdf:first :A ; rdf:rest :l ."], ":x a :A .", ":x a :C .");
}

#[test]
fn an_event_with_too_many_entailments_is_refused() {
    let chain: String = (0..100).map(|n| format!(":n{n} :p :n{} . ", n + 1)).collect();
    let limits = Limits { event_triples: 1000, ..Limits::DEFAULT };
    let error =
        knowledge(&[":p a owl:TransitiveProperty ."]).entail(&statements(&chain), now(), &limits).err().unwrap();
    assert!(error.kind == ErrorKind::OverLimit && error.detail.contains("--max-event-triples"), "{error}");
}
