//! Temporary ids for the terms that an expression computes, such as the result of a `BIND`.
//!
//! A join works on ids, but cannot add terms to the layers that it is reading. So new terms go into a private
//! dictionary, which is dropped with the join. It is in a `RefCell`, and belongs to one thread.

use std::cell::RefCell;

use oxigraph::model::Term;

use super::dictionary::Dictionary;
use super::spellings::canonical_if_different;
use super::{HashedTerm, TermId, View};

/// A view, and computed terms whose ids follow those of the view.
pub struct ScratchTerms<'a> {
    pub view: View<'a>,
    computed: RefCell<Dictionary>,
}

impl<'a> ScratchTerms<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, computed: RefCell::new(Dictionary::starting_at(view.end(), 0)) }
    }

    /// The term's id in the view, or else a temporary one.
    pub fn intern(&self, term: HashedTerm) -> TermId {
        self.view.find(&term).unwrap_or_else(|| self.computed.borrow_mut().intern(term))
    }

    /// Whether an id is a temporary one, which no layer has.
    pub fn is_computed(&self, id: TermId) -> bool {
        id >= self.view.end()
    }

    /// As [`View::canonical`], for computed terms too.
    pub fn canonical(&self, id: TermId) -> TermId {
        match self.is_computed(id) {
            true => {
                self.inspect(id, canonical_if_different).map_or(id, |canonical| self.intern(HashedTerm::new(canonical)))
            }
            false => self.view.canonical(id),
        }
    }

    /// Calls `read` with the term of an id. It avoids the clone that [`Self::hashed`] makes, unless the term is
    /// computed.
    pub fn inspect<T>(&self, id: TermId, read: impl FnOnce(&Term) -> T) -> T {
        match self.is_computed(id) {
            true => read(self.hashed(id).term()),
            false => read(self.view.term(id)),
        }
    }

    pub fn hashed(&self, id: TermId) -> HashedTerm {
        self.computed.borrow().get(id).unwrap_or_else(|| self.view.hashed(id)).clone()
    }
}
