//! The triples of one parsed document or event, before they are added to a graph.

use super::dictionary::{BYTES_PER_TERM, Dictionary};
use super::{HashedTerm, TermId, Triple, text_length};

/// A list of triples with a dictionary of its own, and no index. It belongs to no graph, so it can be added to any.
#[derive(Clone, Default)]
pub struct Statements {
    pub(super) terms: Dictionary,
    pub(super) triples: Vec<Triple>,
    text_length: usize,
}

impl Statements {
    /// An empty list, with capacity for a typical event.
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

    /// Keeps only the first of equal triples.
    pub fn remove_duplicates(&mut self) {
        let mut seen = hashbrown::HashSet::with_capacity(self.triples.len());
        self.triples.retain(|triple| seen.insert(*triple));
        self.triples.shrink_to_fit();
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

    /// An estimate of the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.triples[..]) + BYTES_PER_TERM * self.terms.terms().len() + self.text_length
    }

    pub fn mentions(&self, term: &HashedTerm) -> bool {
        self.terms.find(term).is_some()
    }

    /// Whether it has a triple. This is a linear search, as there is no index.
    pub fn contains(&self, triple: [&HashedTerm; 3]) -> bool {
        let [Some(s), Some(p), Some(o)] = triple.map(|term| self.terms.find(term)) else { return false };
        self.triples.contains(&[s, p, o])
    }

    /// Its triples in the ids of a graph. `id_of` is called once for each distinct term.
    pub fn encode(&self, id_of: impl FnMut(&HashedTerm) -> TermId) -> Vec<Triple> {
        let ids: Vec<_> = self.terms.terms().iter().map(id_of).collect();
        self.triples.iter().map(|triple| triple.map(|id| ids[id.0 as usize])).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = [&HashedTerm; 3]> {
        self.triples.iter().map(|triple| triple.map(|id| &self.terms.terms()[id.0 as usize]))
    }
}
