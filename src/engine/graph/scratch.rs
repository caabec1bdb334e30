//! Ids for terms that an expression computes, which no layer holds.

use std::cell::RefCell;

use oxigraph::model::Term;

use super::dictionary::Dictionary;
use super::spellings::respelt;
use super::{HashedTerm, TermId, View};

/// A view, and further terms whose ids continue where the view's end.
pub struct ScratchTerms<'a> {
    pub view: View<'a>,
    computed: RefCell<Dictionary>,
}

impl<'a> ScratchTerms<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, computed: RefCell::new(Dictionary::starting_at(view.end(), 0)) }
    }

    pub fn intern(&self, term: HashedTerm) -> TermId {
        self.view.find(&term).unwrap_or_else(|| self.computed.borrow_mut().intern(term))
    }

    pub fn is_computed(&self, id: TermId) -> bool {
        id >= self.view.end()
    }

    /// The same for all terms of one value.
    pub fn canonical(&self, id: TermId) -> TermId {
        match self.is_computed(id) {
            true => self.inspect(id, respelt).map_or(id, |canonical| self.intern(HashedTerm::new(canonical))),
            false => self.view.canonical(id),
        }
    }

    pub fn inspect<T>(&self, id: TermId, look: impl FnOnce(&Term) -> T) -> T {
        match self.is_computed(id) {
            true => look(self.hashed(id).term()),
            false => look(self.view.term(id)),
        }
    }

    pub fn hashed(&self, id: TermId) -> HashedTerm {
        self.computed.borrow().get(id).unwrap_or_else(|| self.view.hashed(id)).clone()
    }
}
