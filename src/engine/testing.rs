//! Short ways for unit tests to make knowledge and events.

use std::str::FromStr;
use std::sync::Arc;

use fastrand::Rng;

use crate::engine::formats::{RdfReadOptions, RdfSyntax, read_rdf};
use crate::engine::graph::Statements;
use crate::engine::knowledge::{Contribution, Contributor, KnowledgeBase};
use crate::engine::reasoning::{Document, Entailed, Knowledge};
use crate::model::{Content, Id, Kind, Limits, Result, now};

pub const QUERY_PREFIXES: &str = "PREFIX : <http://example.org/> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>
PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
PREFIX owl: <http://www.w3.org/2002/07/owl#> PREFIX swrl: <http://www.w3.org/2003/11/swrl#>
PREFIX swrlb: <http://www.w3.org/2003/11/swrlb#>
";

/// Turtle, or a rule if it starts with CONSTRUCT.
pub fn document(number: usize, text: &str) -> Result<Document> {
    let media_type = if text.starts_with("CONSTRUCT") { "application/sparql-query" } else { "text/turtle" };
    let content = Content::new(media_type, format!("{QUERY_PREFIXES}{text}"));
    Document::parse(&format!("d{number}").parse()?, &content, &Limits::DEFAULT)
}

pub fn try_knowledge(texts: &[&str]) -> Result<Knowledge> {
    let documents =
        texts.iter().enumerate().map(|(number, text)| document(number, text)).collect::<Result<Vec<_>>>()?;
    Ok(Knowledge::clone(knowledge_base(documents, &Limits::DEFAULT)?.common()))
}

/// The knowledge of documents that have no label.
pub fn knowledge_base(documents: Vec<Document>, limits: &Limits) -> Result<KnowledgeBase> {
    let contributions = documents.into_iter().enumerate().map(|(number, document)| {
        let contribution =
            Contribution { label: Default::default(), contributor: Contributor::Document(document.into()) };
        ((Kind::Knowledge, Id::from_str(&format!("d{number:04}")).unwrap()), contribution)
    });
    Ok(KnowledgeBase::empty(Arc::default()).updated(contributions.collect(), limits)?.0)
}

pub fn knowledge(texts: &[&str]) -> Arc<Knowledge> {
    Arc::new(try_knowledge(texts).unwrap())
}

pub fn statements(turtle: &str) -> Statements {
    let origin = RdfReadOptions {
        base: "urn:test",
        blank_prefix: "e",
        nesting: 64,
        max_triples: usize::MAX,
        max_triples_flag: "",
        may_be_a_context: false,
    };
    read_rdf(&Content::new("text/turtle", format!("{QUERY_PREFIXES}{turtle}")), RdfSyntax::Turtle, &origin).unwrap()
}

pub fn entailed(knowledge: &Arc<Knowledge>, turtle: &str) -> Entailed {
    knowledge.entail(&statements(turtle), now(), &Limits::DEFAULT).unwrap()
}

/// The seeds of a property test: as many as `TEST_SEEDS` says, if that is set.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// One random axiom twice: in OWL, and in the terms of the plain rules.
pub fn random_axiom(random: &mut Rng, number: usize) -> (String, String) {
    let [c, d, e] = [(); 3].map(|()| format!(":C{}", random.u8(..5)));
    let [p, q, r] = [(); 3].map(|()| format!(":p{}", random.u8(..4)));
    let own = format!(":R{number}");
    let v = format!(":i{}", random.u8(..6));
    let restriction = |owl: &str, plain: &str, filler: &str| {
        (
            format!(
                "{own} owl:onProperty {p} ; owl:{owl} {filler} ; rdfs:subClassOf {c} . {e} rdfs:subClassOf {own} ."
            ),
            format!("{own} :{plain} ({p} {filler}) ; :sub {c} . {e} :sub {own} ."),
        )
    };
    match random.u8(..14) {
        0 | 1 => (format!("{c} rdfs:subClassOf {d} ."), format!("{c} :sub {d} .")),
        2 => (format!("{p} rdfs:subPropertyOf {q} ."), format!("{p} :subp {q} .")),
        3 => (format!("{p} rdfs:domain {c} ."), format!("{p} :dom {c} .")),
        4 => (format!("{p} rdfs:range {c} ."), format!("{p} :rng {c} .")),
        5 => (format!("{p} owl:inverseOf {q} ."), format!("{p} :inv {q} .")),
        6 => (format!("{p} a owl:TransitiveProperty ."), format!("{p} :is :Transitive .")),
        7 => (format!("{p} a owl:FunctionalProperty ."), format!("{p} :is :Functional .")),
        8 => (format!("{p} owl:propertyChainAxiom ({q} {r}) ."), format!("{p} :chain ({q} {r}) .")),
        9 => (format!("{c} owl:intersectionOf ({d} {e}) ."), format!("{c} :and ({d} {e}) .")),
        10 => restriction("someValuesFrom", "some", &d),
        11 => restriction("allValuesFrom", "all", &d),
        12 => restriction("hasValue", "value", &v),
        _ => (format!("{c} owl:hasKey ({p}) ."), format!("{c} :key {p} .")),
    }
}

pub fn random_facts(random: &mut Rng, count: usize) -> String {
    let fact = |_| match random.u8(..3) {
        0 => format!(":i{} a :C{} .\n", random.u8(..8), random.u8(..5)),
        _ => format!(":i{} :p{} :i{} .\n", random.u8(..8), random.u8(..4), random.u8(..8)),
    };
    (0..count).map(fact).collect()
}
