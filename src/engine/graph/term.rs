//! The two forms of an RDF term, [`TermId`] and [`HashedTerm`], and triples of ids.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use oxigraph::model::Term;

use crate::model::collections::{self, Interner};

/// The subject, the predicate and the object.
pub type Triple = [TermId; 3];
/// A look-up of triples by subject, predicate and object, in which `None` matches any term.
pub type Query = [Option<TermId>; 3];

/// A term's number in a graph's dictionary. It has no meaning in another graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermId(pub(super) u32);

/// A term with its hash, which is cheap to clone and to look up. Unlike a [`TermId`], it means the same in every graph.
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

    /// The process's one shared copy of this term. Use it for a term that is kept for long, as many registry entries
    /// may keep the same one.
    pub fn interned(self) -> Self {
        static TERMS: Interner<Term> = Interner::new();
        Self { term: TERMS.intern_by(self.hash, self.term, Term::eq), ..self }
    }

    /// The term's hash, which is valid only within this process.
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
