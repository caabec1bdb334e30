//! Literals are compared by value, and kept as they were written.

use super::*;
use crate::engine::reasoning::Prover;
use crate::engine::testing::document;
use crate::model::{Ground, ProofStep, now};

const LORRY: &str = ":Lorry owl:equivalentClass [ owl:onProperty :axles ; owl:hasValue 3 ] .";
/// Two spellings of one value, and another value.
const VALUES: [[&str; 3]; 6] = [
    ["3", "'3'^^xsd:int", "'3'"],
    ["'+03'^^xsd:long", "3.0", "3.1"],
    ["0.1", "1e-1", "0.11"],
    ["'1'^^xsd:boolean", "true", "1"],
    ["'a'", "'a'^^xsd:token", "'a'@en"],
    [
        "'2030-01-01T14:00:00+02:00'^^xsd:dateTime",
        "'2030-01-01T12:00:00'^^xsd:dateTime",
        "'2030-01-01T14:00:00'^^xsd:dateTime",
    ],
];

#[test]
fn axioms_and_rules_match_a_value_in_any_spelling() {
    let swrl = |atom: &str| {
        format!(
            ":x a swrl:Variable . :v a swrl:Variable . [] swrl:head ( [ swrl:classPredicate :C ; swrl:argument1 :x ] ) ;
            swrl:body ( [ swrl:propertyPredicate :p ; swrl:argument1 :x ; swrl:argument2 {atom} ] ) ."
        )
    };
    let cases = [
        ("[ owl:onProperty :p ; owl:hasValue VALUE ] rdfs:subClassOf :C .".to_owned(), ""),
        ("[ owl:onProperty :p ; owl:someValuesFrom [ owl:oneOf (9 VALUE) ] ] rdfs:subClassOf :C .".to_owned(), ""),
        (":K owl:hasKey (:p) . :a a :K .".to_owned(), ":b a :K, :C ; :p VALUE ."),
        (":p a owl:InverseFunctionalProperty .".to_owned(), ":b a :C ; :p VALUE ."),
        ("CONSTRUCT { ?x a :C } WHERE { ?x :p VALUE }".to_owned(), ""),
        ("CONSTRUCT { ?x a :C } WHERE { ?x :p ?v . ?y :q ?v }".to_owned(), ":b :q VALUE ."),
        ("CONSTRUCT { ?x a :C } WHERE { ?y :q ?w BIND(?w AS ?v) ?x :p ?v }".to_owned(), ":b :q VALUE ."),
        (swrl("VALUE"), ""),
        (swrl(":v ] [ swrl:dataRange [ owl:oneOf (VALUE) ] ; swrl:argument1 :v"), ""),
    ];
    for [one, another, different] in VALUES {
        for (rule, facts) in &cases {
            for (known, stated) in [(one, another), (another, one)] {
                let [rule, facts] = [rule, *facts].map(|text| text.replace("VALUE", known));
                follows(&[&rule, &facts], &format!(":a :p {stated} ."), ":a a :C .");
                follows(&[&rule], &format!("{facts} :a :p {stated} ."), ":a a :C .");
                does_not_follow(&[&rule, &facts], &format!(":a :p {different} ."), ":a a :C .");
            }
        }
    }
}

#[test]
fn contradictions_go_by_value() {
    let contradicts = |axiom: &str, event: &str| !entailed(&knowledge(&[axiom]), event).contradictions().is_empty();
    let dates = ["'2030-01-01'^^xsd:date", "'2030-01-01Z'^^xsd:date", "'2030-01-02'^^xsd:date"];
    for [one, another, different] in VALUES.into_iter().chain([dates]) {
        for (axiom, is_broken_by_the_same) in [
            (":p a owl:FunctionalProperty . :a :p VALUE .", false),
            (":a a [ owl:onProperty :p ; owl:maxCardinality 1.0 ] ; :p VALUE .", false),
            (":p rdfs:range :Some . :Some owl:equivalentClass [ owl:oneOf (VALUE 9) ] .", false),
            (":a a [ owl:onProperty :p ; owl:allValuesFrom [ owl:oneOf (VALUE) ] ] .", false),
            ("[] owl:sourceIndividual :a ; owl:assertionProperty :p ; owl:targetValue VALUE .", true),
            (":p owl:propertyDisjointWith :q . :a :q VALUE .", true),
        ] {
            let axiom = axiom.replace("VALUE", one);
            let found = [another, different].map(|value| contradicts(&axiom, &format!(":a :p {value} .")));
            assert_eq!(found, [is_broken_by_the_same, !is_broken_by_the_same], "{axiom} {another}");
        }
    }
}

#[test]
fn a_variable_has_the_spelling_of_its_first_pattern_whichever_triple_comes_last() {
    let rule = "CONSTRUCT { ?x :got ?v, ?text } WHERE { ?x :p ?v . ?y :q ?v BIND(STR(?v) AS ?text) }";
    let first = ":a :p '03'^^xsd:int .";
    let second = ":b :q 3.0 .";
    for (known, event) in [(first, second), (second, first)] {
        follows(&[rule, known], event, ":a :got '03'^^xsd:int, '03' .");
        does_not_follow(&[rule, known], event, ":a :got 3.0 .");
        does_not_follow(&[rule, known], event, ":a :got '3.0' .");
    }
}

#[test]
fn an_axiom_does_not_restate_a_value_in_its_own_spelling() {
    follows(&[LORRY], ":t a :Lorry .", ":t :axles 3 .");
    does_not_follow(&[LORRY], ":t :axles '3'^^xsd:int .", ":t :axles 3 .");
}

#[test]
fn a_proof_cites_the_literal_as_it_was_written() {
    fn grounds(step: &ProofStep) -> Vec<String> {
        let own = (step.kind == Ground::Event).then(|| step.statement.clone());
        own.into_iter().chain(step.because.iter().flat_map(grounds)).collect()
    }
    let event = entailed(&knowledge(&[LORRY]), ":t :axles '03'^^xsd:int .");
    let id = "d0".parse().unwrap();
    let documents = [(&id, &document(0, LORRY).unwrap())];
    let triple = event.view().find_terms(statements(":t a :Lorry .").iter().next().unwrap()).unwrap();
    let grounds = grounds(&Prover::new(&event, &documents, None, now()).prove(triple));
    assert!(matches!(&grounds[..], [only] if only.contains("03")), "{grounds:?}");
}
