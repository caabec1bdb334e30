//! Terms and triples, on integer ids.
//!
//! A [`Layer`] is a dictionary of terms with an index of triples. The knowledge is one layer,
//! frozen once its closure is computed. An event is a second, small layer whose ids continue where
//! the knowledge's end, and which holds only what the knowledge lacks. A [`View`] reads the two as
//! one graph. Dropping the event's layer leaves no trace of it. A composition's own knowledge is a
//! third layer, between the two.

pub mod datatypes;
mod dictionary;
mod layer;
mod names;
mod pattern;
pub mod record_terms;
mod scratch;
mod spellings;
mod triples;
mod view;
pub mod vocabulary;

pub use dictionary::{HashedTerm, TermId, text_length};
pub use layer::{Layer, Statements};
pub use names::TermFormatter;
pub use pattern::{Pattern, Slot, bind, resolve, unbind};
pub use scratch::ScratchTerms;
pub use triples::{Query, Triple};
pub use view::{Scope, View};
