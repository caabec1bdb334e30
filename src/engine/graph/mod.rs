//! The in-memory RDF graph that reasoning, matching and SPARQL read.
//!
//! Terms are *dictionary encoded*: each distinct IRI, blank node or literal gets an integer [`TermId`], and a triple is
//! three ids. A [`Layer`] is such a dictionary with an index of triples.
//!
//! Layers stack. The common knowledge is the bottom layer, frozen once its closure is computed. An event is a small overlay on
//! it, whose ids follow those of the knowledge, and which holds only what the knowledge lacks. A [`View`] reads the
//! stack as one graph:
//!
//! ```text
//! event      ids 900..   :t1 a :Truck .  :t1 a :Vehicle .     dropped after routing
//! knowledge  ids 0..900  :Truck rdfs:subClassOf :Vehicle .    shared by all events
//! ```
//!
//! So adding an event copies nothing of the knowledge, and dropping the event's layer leaves no trace of it.
//! Labelled knowledge, and a composition's own, are an *overlay*: a third layer between the two.
//!
//! A clone of a layer shares its memory, and a change of the clone copies only what it touches.
//!
//! The terms are those of [RDF 1.1](https://www.w3.org/TR/rdf11-concepts/).
//!
//! # Concurrency
//!
//! A layer is plain data without locks. One thread fills it through `&mut`; after that it is shared through an `Arc`,
//! and any number of threads read it. A [`TermId`] means something only in the stack of layers that gave it. Use a
//! [`HashedTerm`] for a term that outlives an event.

pub mod datatypes;
mod dictionary;
mod formatter;
mod insertion;
mod layer;
mod pattern;
pub mod reads;
pub mod record_terms;
mod scratch;
mod spellings;
mod statements;
mod term;
mod triples;
mod view;
pub mod vocabulary;
mod xsd;

pub use formatter::TermFormatter;
pub use layer::Layer;
pub use pattern::{Pattern, Slot, bind, resolve, unbind};
pub use scratch::ScratchTerms;
pub use statements::Statements;
pub use term::{HashedTerm, Query, TermId, Triple, text_length};
pub use view::{Scope, View};
