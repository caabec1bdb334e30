//! One layer of a graph: a dictionary of terms and an index of triples.
//!
//! `view.rs` reads layers, and `insertion.rs` adds to them.

use std::sync::Arc;

use super::dictionary::{BYTES_PER_TERM, Dictionary};
use super::spellings::Spellings;
use super::triples::Triples;
use super::{Statements, Triple, text_length, vocabulary};

/// An estimate of the memory that a triple takes in the index.
const BYTES_PER_TRIPLE: usize = 200;

/// The terms and triples that one layer adds to those below it.
///
/// An event's layer has no pointer to the knowledge under it, so the methods that need that take it as `base`.
#[derive(Clone)]
pub struct Layer {
    pub(super) terms: Dictionary,
    pub(super) triples: Triples,
    /// `None` if no rule will look this layer's literals up by value, which saves parsing them.
    pub(super) spellings: Option<Spellings>,
    /// The bottom layer, if this is an [overlay](Self::overlay) of it.
    pub(super) shared: Option<Arc<Layer>>,
}

impl Layer {
    /// A bottom layer, in which the [`vocabulary`] has its fixed ids.
    pub fn bottom() -> Self {
        let mut terms = Dictionary::default();
        for term in vocabulary::terms() {
            terms.intern(term.clone());
        }
        Self { terms, triples: Triples::default(), spellings: Some(Spellings::default()), shared: None }
    }

    /// An empty layer that is always read together with `bottom`, and holds only what that lacks. The two together can
    /// be an event's base.
    pub fn overlay(bottom: &Arc<Self>) -> Self {
        debug_assert!(bottom.shared.is_none(), "a view has room for only one overlay");
        Self { shared: Some(Arc::clone(bottom)), ..Self::above(bottom, &Statements::default(), true) }
    }

    /// An empty layer for an event, with capacity for its statements and a few entailments.
    pub fn above(base: &Self, statements: &Statements, is_read_by_value: bool) -> Self {
        Self {
            terms: Dictionary::starting_at(base.terms.end(), statements.terms.terms().len()),
            triples: Triples::with_capacity(statements.len() + 4 + statements.len().min(14)),
            spellings: is_read_by_value.then(Spellings::default),
            shared: None,
        }
    }

    /// The number of triples in this layer alone.
    pub fn len(&self) -> usize {
        self.triples.len()
    }

    /// An estimate of the memory that this layer alone takes.
    pub fn bytes(&self) -> usize {
        let terms = self.terms.terms().iter().map(|term| BYTES_PER_TERM + text_length(term.term()));
        BYTES_PER_TRIPLE * self.len() + terms.sum::<usize>()
    }

    /// One of this layer's triples. Rows are numbered from 0, in the order in which they were added.
    pub fn row(&self, row: usize) -> Option<Triple> {
        self.triples.get(row)
    }
}
