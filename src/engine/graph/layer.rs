//! One layer of a graph: a dictionary of terms and an index of triples.
//!
//! `view.rs` reads layers, and `insertion.rs` adds to them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::dictionary::{BYTES_PER_TERM, Dictionary};
use super::spellings::Spellings;
use super::triples::Triples;
use super::{Statements, TermId, Triple, text_length, vocabulary};
use crate::model::collections::ShardedMap;

/// An estimate of the memory that a triple takes in the index.
const BYTES_PER_TRIPLE: usize = 200;

/// The terms and triples that one layer adds to those below it.
///
/// An event's layer has no pointer to the knowledge under it, so the methods that need that take it as `base`.
#[derive(Clone, Default)]
pub struct Layer {
    /// It may have terms that no triple uses. The bottom layer has those of all overlays, so that a term has the same id
    /// in each of them.
    pub(super) terms: Dictionary,
    pub(super) triples: Triples,
    /// `None` if no rule will look this layer's literals up by value, which saves parsing them.
    pub(super) spellings: Option<Spellings>,
    /// The literals that have been the name of a concept, by the hash of their text in lower case. An event has none.
    pub(super) names: ShardedMap<u64, SmallVec<[TermId; 2]>>,
    /// The bottom layer, if this is an [overlay](Self::overlay) of it.
    pub(super) shared: Option<Arc<Layer>>,
    /// Whether this event's layer also takes the triples that the overlay under it has.
    pub repeats_overlay: bool,
}

impl Layer {
    /// A bottom layer, in which the [`vocabulary`] has its fixed ids.
    pub fn bottom() -> Self {
        let mut terms = Dictionary::default();
        for term in vocabulary::terms() {
            terms.intern(term.clone());
        }
        Self { terms, spellings: Some(Spellings::default()), ..Self::default() }
    }

    /// An empty layer that is always read together with `bottom`, and holds only what that lacks. The two together can
    /// be an event's base.
    pub fn overlay(bottom: &Arc<Self>) -> Self {
        debug_assert!(bottom.shared.is_none(), "a view has room for only one overlay");
        Self {
            terms: Dictionary::starting_at(bottom.terms.end(), 0),
            spellings: Some(Spellings::default()),
            shared: Some(Arc::clone(bottom)),
            ..Self::default()
        }
    }

    /// Lays this overlay's triples on a later version of its bottom layer, which has all the terms that they use.
    pub fn move_onto(&mut self, bottom: &Arc<Self>) {
        *self = Self { triples: std::mem::take(&mut self.triples), ..Self::overlay(bottom) };
    }

    /// An empty layer for an event, with capacity for its statements and a few entailments.
    pub fn above(base: &Self, statements: &Statements, is_read_by_value: bool) -> Self {
        Self {
            terms: Dictionary::starting_at(base.terms.end(), statements.terms.terms().len()),
            triples: Triples::with_capacity(statements.len() + 4 + statements.len().min(14)),
            spellings: is_read_by_value.then(Spellings::default),
            ..Self::default()
        }
    }

    /// The number of triples in this layer alone.
    pub fn len(&self) -> usize {
        self.triples.len()
    }

    /// Whether this overlay knows a term, or the name of a concept, that its bottom layer does not.
    pub fn has_own_terms(&self) -> bool {
        !(self.terms.terms().is_empty() && self.names.is_empty())
    }

    /// An estimate of the memory that this layer alone takes.
    pub fn bytes(&self) -> usize {
        let terms = self.terms.terms().iter().map(|term| BYTES_PER_TERM + text_length(term.term()));
        BYTES_PER_TRIPLE * self.len() + terms.sum::<usize>()
    }

    /// The number of the next row. Rows are numbered from 0 in the order in which they were added, and a number is never
    /// used again.
    pub fn end(&self) -> usize {
        self.triples.end()
    }

    /// The triple of a row, unless that has been removed.
    pub fn row(&self, row: usize) -> Option<Triple> {
        self.triples.get(row)
    }

    pub fn row_of(&self, triple: Triple) -> Option<usize> {
        self.triples.row_of(triple)
    }

    /// Whether a row's triple only cuts short a path of others, as `:a :in :c` does that of `:a :in :b` and `:b :in :c`.
    /// Any other triple is an *edge*.
    pub fn is_shortcut(&self, row: usize) -> bool {
        self.triples.is_shortcut(row)
    }

    /// Removes a triple if this layer has it. Its terms stay.
    pub fn remove(&mut self, triple: Triple) {
        self.triples.remove(triple);
    }
}
