//! Adds terms and triples to a layer.
//!
//! A layer holds only what the layers below it lack, so each insertion first looks through a [`View`] of them all.
//! `base` is the knowledge when the layer is an event's, and `None` for a bottom layer or an overlay.

use oxigraph::model::Term;

use super::spellings::canonical_if_different;
use super::vocabulary::LABEL_PROPERTIES;
use super::{HashedTerm, Layer, Statements, TermId, Triple, View};
use crate::model::collections::hash;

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
    #[inline]
    pub fn insert(&mut self, base: Option<&Self>, triple: Triple) -> bool {
        self.insert_as(base, triple, false)
    }

    /// As [`Self::insert`], and says whether the triple is a [shortcut](Self::is_shortcut).
    pub fn insert_as(&mut self, base: Option<&Self>, triple: Triple, is_shortcut: bool) -> bool {
        let is_new = !View::new(base, self).base_contains(triple) && self.triples.insert(triple, is_shortcut);
        if is_new && base.is_none() && LABEL_PROPERTIES.contains(&triple[1]) {
            self.index_name(triple[2]);
        }
        is_new
    }

    fn index_name(&mut self, id: TermId) {
        let Term::Literal(literal) = self.view().term(id) else { return };
        let name = literal.value().to_lowercase();
        if !self.view().name_literals(&name).any(|known| known == id) {
            self.names.get_or_default(hash(&name)).push(id);
        }
    }

    /// Adds a document's triples, and returns them all in this graph's ids.
    pub fn add_statements(&mut self, base: Option<&Self>, statements: &Statements) -> Vec<Triple> {
        let triples = statements.encode(|term| self.intern(base, term));
        for triple in &triples {
            self.insert(base, *triple);
        }
        triples
    }

    /// Moves an overlay's own terms into this layer, where they keep their ids. The overlay must lie on a layer with the
    /// same terms as this one, and must be [moved](Self::move_onto) afterwards.
    pub fn adopt_terms_of(&mut self, overlay: &Self) {
        for term in overlay.terms.terms().iter() {
            let id = self.terms.add(term.clone());
            if let Some(canonical) = overlay.spellings.as_ref().and_then(|spellings| spellings.canonical(id)) {
                self.spellings.get_or_insert_default().add(id, canonical);
            }
        }
        overlay.names.iter().flat_map(|(_, literals)| literals).for_each(|id| self.index_name(*id));
    }
}
