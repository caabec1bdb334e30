//! What changes from one version of some knowledge to the next.

use std::sync::Arc;

use super::Knowledge;
use super::rule::Rule;
use crate::engine::graph::Triple;
use crate::engine::graph::vocabulary::{is_axiom, rdf, rdfs};

/// Triples and rules that have come and gone. A triple that has been taken out and added again is in both lists.
#[derive(Default, Clone)]
pub struct Difference {
    pub added: Vec<Triple>,
    pub removed: Vec<Triple>,
    pub added_rules: Vec<Arc<Rule>>,
    pub removed_rules: Vec<Arc<Rule>>,
}

/// A change of what is stated.
pub struct Edit<'a> {
    pub stated: &'a Difference,
    /// Whether a triple is stated, after the change.
    pub is_stated: &'a dyn Fn(Triple) -> bool,
    /// Whether a stated rule tests for `owl:differentFrom`, after the change.
    pub asks_for_differences: bool,
    /// For an overlay: a later version of the knowledge under it, and how that differs.
    pub below: Option<(&'a Arc<Knowledge>, &'a Difference)>,
}

/// Whether the rules that are made from axioms may depend on a triple.
pub(super) fn bears_on_rules(triple: &Triple) -> bool {
    is_axiom(*triple) || matches!(*triple, [_, rdf::FIRST | rdf::REST, _] | [_, rdf::TYPE, rdfs::DATATYPE])
}

impl Difference {
    pub fn len(&self) -> usize {
        self.added.len() + self.removed.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0 && !self.has_rules()
    }

    pub fn has_rules(&self) -> bool {
        !(self.added_rules.is_empty() && self.removed_rules.is_empty())
    }

    pub fn triples(&self) -> impl Iterator<Item = &Triple> {
        self.added.iter().chain(&self.removed)
    }

    pub fn extend(&mut self, other: &Self) {
        self.added.extend(&other.added);
        self.removed.extend(&other.removed);
        self.added_rules.extend(other.added_rules.iter().cloned());
        self.removed_rules.extend(other.removed_rules.iter().cloned());
    }
}
