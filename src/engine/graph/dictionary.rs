//! Dictionary encoding: a two-way map between terms and consecutive integer ids.
//!
//! A vector gives the term of an id. A hash table of indexes into that vector gives the id of a term, so each term is
//! stored once. Terms are never removed. Plain data, no locks.

use super::{HashedTerm, TermId};
use crate::model::collections::{ChunkedVec, ShardedTable};

/// An estimate of the memory that a term takes in a dictionary, apart from its text.
pub(super) const BYTES_PER_TERM: usize = 150;

/// Terms numbered from `first` upwards. The ids below `first` belong to the layers underneath.
#[derive(Clone, Default)]
pub(super) struct Dictionary {
    first: u32,
    terms: ChunkedVec<HashedTerm>,
    table: ShardedTable<u32>,
}

impl Dictionary {
    pub fn starting_at(first: TermId, capacity: usize) -> Self {
        Self {
            first: first.0,
            terms: ChunkedVec::with_capacity(capacity),
            table: ShardedTable::with_capacity(capacity),
        }
    }

    /// The id that the next new term gets.
    pub fn end(&self) -> TermId {
        // The limits on triples keep a graph far below 2³² terms.
        TermId(self.first + self.terms.len() as u32)
    }

    pub fn terms(&self) -> &ChunkedVec<HashedTerm> {
        &self.terms
    }

    pub fn get(&self, id: TermId) -> Option<&HashedTerm> {
        self.terms.get(id.0.checked_sub(self.first)? as usize)
    }

    pub fn find(&self, term: &HashedTerm) -> Option<TermId> {
        let index = self.table.find(term.digest(), |&index| self.terms[index as usize] == *term)?;
        Some(TermId(self.first + index))
    }

    pub fn intern(&mut self, term: HashedTerm) -> TermId {
        self.find(&term).unwrap_or_else(|| self.add(term))
    }

    /// Adds a term that the caller knows is not in the dictionary.
    pub fn add(&mut self, term: HashedTerm) -> TermId {
        let id = self.end();
        let terms = &self.terms;
        self.table.find_or_insert(
            term.digest(),
            |_| false,
            |&index| terms[index as usize].digest(),
            || id.0 - self.first,
        );
        self.terms.push(term);
        id
    }
}
