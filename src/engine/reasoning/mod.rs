//! The reasoner: computes everything that follows from the knowledge and from each event.
//!
//! It is a forward-chaining rule engine.
//! [OWL 2 RL](https://www.w3.org/TR/owl2-profiles/#Reasoning_in_OWL_2_RL_and_RDF_Graphs_using_Rules) axioms,
//! [SWRL](https://www.w3.org/submissions/SWRL/) rules and SPARQL CONSTRUCT rules are all compiled to one form of rule,
//! and applied until nothing new follows. The result is called the *closure*.
//!
//! 1. Each uploaded [`Document`] is parsed into triples and rules (`document.rs`, `swrl`, `construct.rs`).
//! 2. [`Knowledge`] materialises the closure of all documents. On the way, each OWL axiom is specialised into a rule
//!    (`owl`), and each rule is indexed by the triples that can trigger it (`program.rs`).
//!    A later change costs only what it changes (`maintenance.rs`, `retraction.rs`).
//! 3. [`Knowledge::entail`] puts an event in an overlay on that frozen closure, and runs semi-naive evaluation from the
//!    event's own triples (`fixpoint.rs`, `join.rs`). So the cost follows the size of the event, and not that of the
//!    knowledge.
//! 4. A record on which no rule can fire (`record_triggers.rs`) skips step 3. It gets a graph only if one is asked for.
//!
//! ```text
//! knowledge   :Truck rdfs:subClassOf :Vehicle
//! rule        ?x a :Truck → ?x a :Vehicle        indexed under (rdf:type, :Truck)
//! event       :t1 a :Truck                       triggers that rule, which adds  :t1 a :Vehicle
//! ```
//!
//! Rules are made only from the knowledge, which is why an axiom inside an event is plain data. A rule's patterns match
//! literals by value, and the graph keeps them as they were written.
//!
//! The other files answer questions about a closure: why a triple holds (`proof`), which knowledge a term depends on
//! (`support.rs`), and which concept lies below which (`taxonomy.rs`).
//!
//! # Concurrency
//!
//! A [`Knowledge`] is built by one thread, and is then immutable and shared through an `Arc`. Any number of threads may
//! reason over events on it at once, each in its own overlay, and reasoning takes no lock. A few indexes of the
//! knowledge are built on first use, behind a `OnceLock` or a mutex.

mod bridges;
mod computations;
mod construct;
mod derivation;
mod difference;
mod digests;
mod document;
mod entailed;
mod findings;
mod fixpoint;
mod join;
mod knowledge;
mod lexicon;
mod maintenance;
mod owl;
mod program;
mod proof;
mod record_triggers;
mod retraction;
mod rule;
mod support;
mod swrl;
mod taxonomy;
#[cfg(test)]
mod tests;

pub use construct::compile_over_graphs;
pub use difference::{Difference, Edit};
pub use digests::TermDigests;
pub use document::{Document, Patch};
pub use entailed::Entailed;
pub use findings::Contradiction;
pub use join::{FactSource, Join};
pub use knowledge::Knowledge;
pub use maintenance::ClosureLimits;
pub use proof::Prover;
pub use rule::{ParsedRule, Rule};
pub use support::{Support, SupportFinder};
pub use taxonomy::{Concepts, Taxonomy};
