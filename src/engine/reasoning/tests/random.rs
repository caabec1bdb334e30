//! Compares the specialised, incremental reasoner with the specification's rules as they are written, on random
//! ontologies.

use fastrand::Rng;

use super::*;
use crate::engine::graph::Scope;
use crate::engine::reasoning::Prover;
use crate::engine::testing::{document, knowledge_base, random_axiom as axiom, random_facts as facts, seeds};
use crate::model::{Ground, Limits, ProofStep, now};

/// The OWL 2 RL rules that bear on individuals, for lists of two, as rules that know nothing of OWL.
const PLAIN_RULES: [(&str, &str); 23] = [
    ("?c :sub ?d . ?x a ?c", "?x a ?d"),
    ("?p :subp ?q . ?x ?p ?y", "?x ?q ?y"),
    ("?p :dom ?c . ?x ?p ?y", "?x a ?c"),
    ("?p :rng ?c . ?x ?p ?y", "?y a ?c"),
    ("?p :inv ?q . ?x ?p ?y", "?y ?q ?x"),
    ("?p :inv ?q . ?x ?q ?y", "?y ?p ?x"),
    ("?p :is :Transitive . ?x ?p ?y . ?y ?p ?z", "?x ?p ?z"),
    ("?p :is :Functional . ?x ?p ?y, ?z", "?y owl:sameAs ?z"),
    ("?p :chain (?q ?r) . ?x ?q ?y . ?y ?r ?z", "?x ?p ?z"),
    ("?c :and (?d ?e) . ?x a ?d, ?e", "?x a ?c"),
    ("?c :and (?d ?e)", "?c :sub ?d, ?e"),
    ("?c :sub ?d . ?d :sub ?e", "?c :sub ?e"),
    ("?p :subp ?q . ?q :subp ?r", "?p :subp ?r"),
    ("?c :some (?p ?d) . ?e :some (?p ?f) . ?d :sub ?f", "?c :sub ?e"),
    ("?c :some (?p ?d) . ?e :some (?q ?d) . ?p :subp ?q", "?c :sub ?e"),
    ("?c :all (?p ?d) . ?e :all (?p ?f) . ?d :sub ?f", "?c :sub ?e"),
    ("?c :all (?p ?d) . ?e :all (?q ?d) . ?p :subp ?q", "?e :sub ?c"),
    ("?c :value (?p ?v) . ?e :value (?q ?v) . ?p :subp ?q", "?c :sub ?e"),
    ("?c :some (?p ?d) . ?x ?p ?y . ?y a ?d", "?x a ?c"),
    ("?c :all (?p ?d) . ?x a ?c ; ?p ?y", "?y a ?d"),
    ("?c :value (?p ?v) . ?x ?p ?v", "?x a ?c"),
    ("?c :value (?p ?v) . ?x a ?c", "?x ?p ?v"),
    ("?c :key ?p . ?x a ?c ; ?p ?v . ?y a ?c ; ?p ?v", "?x owl:sameAs ?y"),
];

fn about_individuals(view: View<'_>) -> BTreeSet<[String; 3]> {
    triples(view).into_iter().filter(|[subject, ..]| subject.starts_with("<http://example.org/i")).collect()
}

#[test]
fn overlays_and_the_closure_agree_with_the_plain_rules() {
    let plain: Vec<_> =
        PLAIN_RULES.iter().map(|(body, head)| format!("CONSTRUCT {{ {head} }} WHERE {{ {body} }}")).collect();
    for seed in seeds(60) {
        let random = &mut Rng::with_seed(seed);
        let (owl, spelt_out): (String, String) = (0..6).map(|number| axiom(random, number)).unzip();
        let known = facts(random, 5);
        let event = facts(random, 3);
        let mut documents: Vec<&str> = plain.iter().map(String::as_str).collect();
        documents.extend([&*spelt_out, &known, &event]);
        let expected = about_individuals(knowledge(&documents).view());

        let case = format!("seed {seed}: {owl}\n{known}\n{event}");
        assert_eq!(about_individuals(knowledge(&[&owl, &known, &event]).view()), expected, "rebuild, {case}");
        assert_eq!(
            about_individuals(entailed(&knowledge(&[&owl, &known]), &event).view()),
            expected,
            "overlay, {case}"
        );

        let (shared_axioms, own_axioms) = owl.split_at(owl.match_indices(" .").nth(2).map_or(0, |(end, _)| end + 2));
        for (shared, own) in [(format!("{shared_axioms} {known}"), own_axioms), (owl.clone(), &known)] {
            let overlay =
                knowledge(&[&shared]).with_documents(&[document(1, own).unwrap()], usize::MAX, &Limits::DEFAULT);
            let found = about_individuals(entailed(&overlay.unwrap().0.into(), &event).view());
            assert_eq!(found, expected, "own knowledge, {case}");
        }
    }
}

/// Whether every branch of a proof ends in a stated triple, or in one that was proved earlier.
fn is_grounded(step: &ProofStep) -> bool {
    (step.kind != Ground::Rule || !step.because.is_empty()) && step.because.iter().all(is_grounded)
}

#[test]
fn every_entailed_triple_has_a_proof_from_what_is_stated() {
    let mut derived = 0;
    for seed in seeds(60) {
        let random = &mut Rng::with_seed(seed);
        let owl: String = (0..6).map(|number| axiom(random, number).0).collect();
        let documents = [document(0, &owl).unwrap(), document(1, &facts(random, 5)).unwrap()];
        let known = knowledge_base(documents.to_vec(), &Limits::DEFAULT).unwrap().common().clone();
        let event = entailed(&known, &facts(random, 3));
        let id = "d".parse().unwrap();
        let documents = documents.each_ref().map(|document| (&id, document));
        for triple in event.view().matching([None; 3], Scope::Both) {
            let step = Prover::new(&event, &documents, None, now()).prove(triple);
            assert!(is_grounded(&step), "seed {seed}: {owl}\n{step:#?}");
            derived += usize::from(step.kind == Ground::Rule);
        }
    }
    assert!(derived > 100);
}
