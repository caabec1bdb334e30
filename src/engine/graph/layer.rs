//! One layer of a graph, and the loose statements that fill one.

use std::sync::Arc;

use super::dictionary::Dictionary;
use super::spellings::{Spellings, respelt};
use super::triples::Triples;
use super::{HashedTerm, TermId, Triple, View, text_length, vocabulary};

/// What these take in memory, roughly, beside the terms' text.
const BYTES_PER_TRIPLE: usize = 200;
const BYTES_PER_TERM: usize = 150;

/// The triples of one document, not yet part of any graph.
#[derive(Clone, Default)]
pub struct Statements {
    terms: Dictionary,
    triples: Vec<Triple>,
    text_length: usize,
}

impl Statements {
    /// With room for a usual event.
    pub fn small() -> Self {
        Self { terms: Dictionary::starting_at(TermId(0), 28), triples: Vec::with_capacity(14), text_length: 0 }
    }

    pub fn push(&mut self, triple: [HashedTerm; 3]) {
        let triple = triple.map(|term| {
            let length = text_length(term.term());
            let end = self.terms.end();
            let id = self.terms.intern(term);
            if id == end {
                self.text_length += length;
            }
            id
        });
        self.triples.push(triple);
    }

    pub fn len(&self) -> usize {
        self.triples.len()
    }

    pub fn is_empty(&self) -> bool {
        self.triples.is_empty()
    }

    /// The bytes of text in its distinct terms.
    pub fn text_length(&self) -> usize {
        self.text_length
    }

    /// What it takes in memory, roughly.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.triples[..]) + BYTES_PER_TERM * self.terms.terms().len() + self.text_length
    }

    pub fn mentions(&self, term: &HashedTerm) -> bool {
        self.terms.find(term).is_some()
    }

    /// It takes time by the number of triples, as they have no index.
    pub fn contains(&self, triple: [&HashedTerm; 3]) -> bool {
        let [Some(s), Some(p), Some(o)] = triple.map(|term| self.terms.find(term)) else { return false };
        self.triples.contains(&[s, p, o])
    }

    pub fn iter(&self) -> impl Iterator<Item = [&HashedTerm; 3]> {
        self.triples.iter().map(|triple| triple.map(|id| &self.terms.terms()[id.0 as usize]))
    }
}

/// Terms and triples. An event's layer does not hold the one below it, so what needs that one takes it as `base`.
#[derive(Clone)]
pub struct Layer {
    pub(super) terms: Dictionary,
    pub(super) triples: Triples,
    /// `None` if nothing will look its literals up by value.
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

    /// A layer that is read together with a bottom one, and holds only what that lacks. The two can be an event's base.
    pub fn overlay(bottom: &Arc<Self>) -> Self {
        debug_assert!(bottom.shared.is_none(), "a view has room for only one overlay");
        Self { shared: Some(Arc::clone(bottom)), ..Self::above(bottom, &Statements::default(), true) }
    }

    /// With room for some statements, and for a few entailments.
    pub fn above(base: &Self, statements: &Statements, is_read_by_value: bool) -> Self {
        Self {
            terms: Dictionary::starting_at(base.terms.end(), statements.terms.terms().len()),
            triples: Triples::with_capacity(statements.len() + 4 + statements.len().min(14)),
            spellings: is_read_by_value.then(Spellings::default),
            shared: None,
        }
    }

    /// A bottom layer on its own, or an overlay on top of its bottom layer.
    pub fn view(&self) -> View<'_> {
        View::new(None, self)
    }

    /// How many triples it has of its own.
    pub fn len(&self) -> usize {
        self.triples.len()
    }

    /// What its own terms and triples take in memory, roughly.
    pub fn bytes(&self) -> usize {
        let terms = self.terms.terms().iter().map(|term| BYTES_PER_TERM + text_length(term.term()));
        BYTES_PER_TRIPLE * self.len() + terms.sum::<usize>()
    }

    /// Its own triples, counted in the order in which they were added.
    pub fn row(&self, row: usize) -> Option<Triple> {
        self.triples.get(row)
    }

    pub fn intern(&mut self, base: Option<&Self>, term: &HashedTerm) -> TermId {
        if let Some(id) = View::new(base, self).find(term) {
            return id;
        }
        let id = self.terms.add(term.clone());
        if let Some(canonical) = self.spellings.as_ref().and_then(|_| respelt(term.term())).map(HashedTerm::new) {
            let canonical = View::new(base, self).find(&canonical).unwrap_or_else(|| self.terms.add(canonical));
            self.spellings.get_or_insert_default().add(id, canonical);
        }
        id
    }

    /// Adds a triple, unless it or a layer below has it already.
    pub fn insert(&mut self, base: Option<&Self>, triple: Triple) -> bool {
        !View::new(base, self).base_contains(triple) && self.triples.insert(triple)
    }

    /// Adds a document, and returns its triples on this graph's ids.
    pub fn state(&mut self, base: Option<&Self>, statements: &Statements) -> Vec<Triple> {
        let ids: Vec<_> = statements.terms.terms().iter().map(|term| self.intern(base, term)).collect();
        let triples: Vec<_> = statements.triples.iter().map(|triple| triple.map(|id| ids[id.0 as usize])).collect();
        for triple in &triples {
            self.insert(base, *triple);
        }
        triples
    }
}
