//! Short ways for unit tests to make knowledge and events.

use std::sync::Arc;

use crate::engine::formats::{RdfReadOptions, RdfSyntax, read_rdf};
use crate::engine::graph::Statements;
use crate::engine::reasoning::{Document, Entailed, Knowledge};
use crate::model::{Content, Limits, Result, now};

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
    Knowledge::default().extended(&documents, &Limits::DEFAULT)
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
