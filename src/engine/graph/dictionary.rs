//! Numbers for terms.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hashbrown::HashTable;
use oxigraph::model::Term;

use crate::model::collections::{self, Interner};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermId(pub(super) u32);

/// A term with its hash. Unlike a [`TermId`], it means the same in every graph.
#[derive(Debug, Clone)]
pub struct HashedTerm {
    hash: u64,
    term: Arc<Term>,
}

impl HashedTerm {
    pub fn new(term: impl Into<Term>) -> Self {
        let term = term.into();
        Self { hash: collections::hash(&term), term: Arc::new(term) }
    }

    /// For a term that is kept, as many others may keep it too.
    pub fn interned(self) -> Self {
        static TERMS: Interner<Term> = Interner::new();
        Self { term: TERMS.intern_by(self.hash, self.term, Term::eq), ..self }
    }

    pub fn digest(&self) -> u64 {
        self.hash
    }

    pub fn term(&self) -> &Term {
        &self.term
    }
}

impl PartialEq for HashedTerm {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.term == other.term
    }
}

impl Eq for HashedTerm {}

impl Hash for HashedTerm {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// The bytes of text in a term.
pub fn text_length(term: &Term) -> usize {
    match term {
        Term::NamedNode(iri) => iri.as_str().len(),
        Term::BlankNode(node) => node.as_str().len(),
        Term::Literal(literal) => literal.value().len() + literal.datatype().as_str().len(),
    }
}

/// Terms numbered from `first` upwards.
#[derive(Clone, Default)]
pub(super) struct Dictionary {
    first: u32,
    terms: Vec<HashedTerm>,
    table: HashTable<u32>,
}

impl Dictionary {
    pub fn starting_at(first: TermId, capacity: usize) -> Self {
        Self { first: first.0, terms: Vec::with_capacity(capacity), table: HashTable::with_capacity(capacity) }
    }

    /// The id that the next new term gets.
    pub fn end(&self) -> TermId {
        // The limits on triples keep a graph far below 2³² terms.
        TermId(self.first + self.terms.len() as u32)
    }

    pub fn terms(&self) -> &[HashedTerm] {
        &self.terms
    }

    pub fn get(&self, id: TermId) -> Option<&HashedTerm> {
        self.terms.get(id.0.checked_sub(self.first)? as usize)
    }

    pub fn find(&self, term: &HashedTerm) -> Option<TermId> {
        let index = self.table.find(term.hash, |&index| self.terms[index as usize] == *term)?;
        Some(TermId(self.first + index))
    }

    pub fn intern(&mut self, term: HashedTerm) -> TermId {
        self.find(&term).unwrap_or_else(|| self.add(term))
    }

    /// It must be new.
    pub fn add(&mut self, term: HashedTerm) -> TermId {
        let id = self.end();
        let terms = &self.terms;
        self.table.insert_unique(term.hash, id.0 - self.first, |&index| terms[index as usize].hash);
        self.terms.push(term);
        id
    }
}
