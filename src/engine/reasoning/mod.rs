//! Rules to a fixed point: [OWL 2 RL](https://www.w3.org/TR/owl2-profiles/#Reasoning_in_OWL_2_RL_and_RDF_Graphs_using_Rules),
//! [SWRL](https://www.w3.org/submissions/SWRL/) and SPARQL CONSTRUCT, on one engine.
//!
//! [`Knowledge`] is the closure of all [`Document`]s, with the rules that it gives rise to. OWL's
//! rules are specialised against the ontology: `A rdfs:subClassOf B` becomes `?x a A → ?x a B`,
//! filed under `a A`. An event is reasoned over in a layer of its own, from its own triples
//! outwards, so its cost follows the event and not the knowledge. Rules are made only from the
//! knowledge, which is why an axiom inside an event is plain data.
//!
//! A rule's patterns match literals by value, and the graph keeps them as they were written.

mod bridges;
mod construct;
mod document;
mod engine;
mod findings;
mod join;
mod knowledge;
mod lexicon;
mod owl;
mod program;
mod proof;
mod rule;
mod support;
mod swrl;
mod taxonomy;
#[cfg(test)]
mod tests;

pub use construct::compile_over_graphs;
pub use document::Document;
pub use findings::Contradiction;
pub use join::{FactSource, Join};
pub use knowledge::{Entailed, Knowledge};
pub use proof::Prover;
pub use rule::ParsedRule;
pub use support::{Support, SupportFinder, TermDigests};
pub use taxonomy::{Concepts, Taxonomy};
