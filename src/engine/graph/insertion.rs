//! Adds terms and triples to a layer.
//!
//! A layer holds only what the layers below it lack, so each insertion first looks through a [`View`] of them all.
//! `base` is the knowledge when the layer is an event's, and `None` for a bottom layer or an overlay.

use super::spellings::canonical_if_different;
use super::{HashedTerm, Layer, Statements, TermId, Triple, View};

impl Layer {
    /// The id of a term, which is added if no layer has it. A new literal is also filed under its canonical spelling.
    pub fn intern(&mut self, base: Option<&Self>, term: &HashedTerm) -> TermId {
        if let Some(id) = View::new(base, self).find(term) {
            return id;
        }
        let id = self.terms.add(term.clone());
        if let Some(canonical) =
            self.spellings.as_ref().and_then(|_| canonical_if_different(term.term())).map(HashedTerm::new)
        {
            let canonical = View::new(base, self).find(&canonical).unwrap_or_else(|| self.terms.add(canonical));
            self.spellings.get_or_insert_default().add(id, canonical);
        }
        id
    }

    /// Adds a triple unless this layer or one below has it already, and returns whether it was new.
    pub fn insert(&mut self, base: Option<&Self>, triple: Triple) -> bool {
        !View::new(base, self).base_contains(triple) && self.triples.insert(triple)
    }

    /// Adds a document's triples, and returns them all in this graph's ids.
    pub fn add_statements(&mut self, base: Option<&Self>, statements: &Statements) -> Vec<Triple> {
        let ids: Vec<_> = statements.terms.terms().iter().map(|term| self.intern(base, term)).collect();
        let triples: Vec<_> = statements.triples.iter().map(|triple| triple.map(|id| ids[id.0 as usize])).collect();
        for triple in &triples {
            self.insert(base, *triple);
        }
        triples
    }
}
