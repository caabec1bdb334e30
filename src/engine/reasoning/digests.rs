//! Hashes by which terms can be compared between two closures.
//!
//! A blank node gets a new label each time that its document is parsed, so its label identifies nothing. It is hashed
//! by its structure instead: a list by its members, an anonymous class by its definition, and any other blank node by
//! the triples round it. Two parses of `[ owl:onProperty :p ; owl:hasValue 3 ]` then have the same digest.
//!
//! The hashes are valid only within one process. Plain data, no locks.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::engine::graph::vocabulary::{CLASS_CONSTRUCTORS, rdf};
use crate::engine::graph::{Scope, TermId, View};
use crate::model::collections::hash;

const MAX_DEPTH: usize = 64;

/// Computes the digests of one graph's terms, and remembers those of blank nodes and lists.
pub struct TermDigests<'a> {
    view: View<'a>,
    known: HashMap<TermId, u64>,
}

impl<'a> TermDigests<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, known: HashMap::new() }
    }

    /// Whether a term is hashed by its structure, and not by its name.
    pub(super) fn is_structure(&self, id: TermId) -> bool {
        self.view.term(id).is_blank_node() || self.view.object(id, rdf::FIRST).is_some()
    }

    pub fn get(&mut self, id: TermId) -> u64 {
        self.at_depth(id, 0)
    }

    fn at_depth(&mut self, id: TermId, depth: usize) -> u64 {
        let view = self.view;
        if depth > MAX_DEPTH || !self.is_structure(id) {
            return hash(view.term(id));
        }
        if let Some(digest) = self.known.get(&id) {
            return *digest;
        }
        // A placeholder ends the recursion if the definition leads back to this node.
        self.known.insert(id, 0);
        let digest = match view.list(id) {
            Some(members) => hash(members.iter().map(|it| self.at_depth(*it, depth + 1)).collect::<Vec<_>>()),
            None => {
                let parts = CLASS_CONSTRUCTORS
                    .into_iter()
                    .flat_map(|link| view.objects(id, link).map(move |part| (link, part)));
                let parts: BTreeSet<_> = parts.map(|(link, part)| (link, self.at_depth(part, depth + 1))).collect();
                if parts.is_empty() { self.by_neighbours(id) } else { hash(parts) }
            }
        };
        self.known.insert(id, digest);
        digest
    }

    /// The digest of an anonymous individual, from the named terms in the triples round it.
    fn by_neighbours(&self, id: TermId) -> u64 {
        let around = [[Some(id), None, None], [None, None, Some(id)]];
        let named = |id| Some(self.view.term(id)).filter(|term| !term.is_blank_node());
        let triples = around.into_iter().flat_map(|query| self.view.matching(query, Scope::Both));
        hash(triples.map(|triple| hash(triple.map(named))).collect::<BTreeSet<_>>())
    }
}
