//! One layer of a graph, and the loose statements that fill one.

use super::dictionary::Dictionary;
use super::triples::Triples;
use super::{Hashed, TermId, Triple, View, text_length, vocabulary};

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

    pub fn push(&mut self, triple: [Hashed; 3]) {
        let triple = triple.map(|term| {
            let (length, end) = (text_length(term.term()), self.terms.end());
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

    pub fn mentions(&self, term: &Hashed) -> bool {
        self.terms.find(term).is_some()
    }

    /// It takes time by the number of triples, as they have no index.
    pub fn contains(&self, triple: [&Hashed; 3]) -> bool {
        let [Some(s), Some(p), Some(o)] = triple.map(|term| self.terms.find(term)) else { return false };
        self.triples.contains(&[s, p, o])
    }

    pub fn iter(&self) -> impl Iterator<Item = [&Hashed; 3]> {
        self.triples.iter().map(|triple| triple.map(|id| &self.terms.terms()[id.0 as usize]))
    }
}

/// Terms and triples. It does not hold the layer below it, so what needs that one takes it as `base`.
#[derive(Clone)]
pub struct Layer {
    pub(super) terms: Dictionary,
    pub(super) triples: Triples,
}

impl Layer {
    /// A bottom layer, in which the [`vocabulary`] has its fixed ids.
    pub fn bottom() -> Self {
        let mut terms = Dictionary::default();
        for term in vocabulary::terms() {
            terms.intern(term.clone());
        }
        Self { terms, triples: Triples::default() }
    }

    /// With room for some statements, and for a few entailments.
    pub fn above(base: &Self, statements: &Statements) -> Self {
        Self {
            terms: Dictionary::starting_at(base.terms.end(), statements.terms.terms().len()),
            triples: Triples::with_capacity(statements.len() + 4 + statements.len().min(14)),
        }
    }

    /// A bottom layer on its own.
    pub fn view(&self) -> View<'_> {
        View::new(None, self)
    }

    pub fn len(&self) -> usize {
        self.triples.len()
    }

    /// Its own triples, counted in the order in which they were added.
    pub fn row(&self, row: usize) -> Option<Triple> {
        self.triples.get(row)
    }

    pub fn intern(&mut self, base: Option<&Self>, term: Hashed) -> TermId {
        base.and_then(|base| base.terms.find(&term)).unwrap_or_else(|| self.terms.intern(term))
    }

    /// Adds a triple, unless it or the layer below has it already.
    pub fn insert(&mut self, base: Option<&Self>, triple: Triple) -> bool {
        let is_below = |base: &Self| triple.iter().all(|id| *id < base.terms.end()) && base.triples.contains(triple);
        !base.is_some_and(is_below) && self.triples.insert(triple)
    }

    /// Adds a document, and returns its triples on this graph's ids.
    pub fn state(&mut self, base: Option<&Self>, statements: &Statements) -> Vec<Triple> {
        let ids: Vec<_> = statements
            .terms
            .terms()
            .iter()
            .map(|term| View::new(base, self).find(term).unwrap_or_else(|| self.terms.add(term.clone())))
            .collect();
        let triples: Vec<_> = statements.triples.iter().map(|triple| triple.map(|id| ids[id.0 as usize])).collect();
        for triple in &triples {
            self.insert(base, *triple);
        }
        triples
    }
}
