//! Numbers for terms.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use hashbrown::{DefaultHashBuilder, HashTable};
use oxigraph::model::Term;

/// One hasher for the process, so that a term is hashed once, whichever tables it is sought in.
static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermId(pub(super) u32);

/// A term with its hash. Unlike a [`TermId`], it means the same in every graph.
#[derive(Debug, Clone)]
pub struct Hashed {
    hash: u64,
    term: Arc<Term>,
}

impl Hashed {
    pub fn new(term: impl Into<Term>) -> Self {
        let term = term.into();
        Self { hash: HASHER.hash_one(&term), term: Arc::new(term) }
    }

    pub fn term(&self) -> &Term {
        &self.term
    }
}

impl PartialEq for Hashed {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.term == other.term
    }
}

impl Eq for Hashed {}

impl Hash for Hashed {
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
    terms: Vec<Hashed>,
    table: HashTable<u32>,
}

impl Dictionary {
    pub fn starting_at(first: TermId) -> Self {
        Self { first: first.0, ..Self::default() }
    }

    /// The id that the next new term gets.
    pub fn end(&self) -> TermId {
        // The limits on triples keep a graph far below 2³² terms.
        TermId(self.first + self.terms.len() as u32)
    }

    pub fn terms(&self) -> &[Hashed] {
        &self.terms
    }

    pub fn get(&self, id: TermId) -> Option<&Hashed> {
        self.terms.get(id.0.checked_sub(self.first)? as usize)
    }

    pub fn find(&self, term: &Hashed) -> Option<TermId> {
        let index = self.table.find(term.hash, |&index| self.terms[index as usize] == *term)?;
        Some(TermId(self.first + index))
    }

    pub fn intern(&mut self, term: Hashed) -> TermId {
        self.find(&term).unwrap_or_else(|| {
            let id = self.end();
            let terms = &self.terms;
            self.table.insert_unique(term.hash, id.0 - self.first, |&index| terms[index as usize].hash);
            self.terms.push(term);
            id
        })
    }
}
