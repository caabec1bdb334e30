//! The classes and properties that the knowledge mentions, for suggesting a name in place of a misspelt one.

use hashbrown::HashSet;
use oxigraph::model::Term;

use super::rule::Rule;
use crate::engine::graph::vocabulary::{is_axiom, rdf};
use crate::engine::graph::{Scope, Slot, TermId, View};
use crate::model::nearest;

/// How many candidates are compared with a name. A candidate is about as long, and has the same first or last letter.
const MAX_COMPARED: usize = 5000;

/// The sorted IRIs of the classes and properties.
pub struct Lexicon(Vec<Box<str>>);

/// Splits an IRI into its namespace and its local name.
pub(super) fn split(iri: &str) -> (&str, &str) {
    iri.split_at(iri.rfind(['#', '/', ':']).map_or(0, |end| end + 1))
}

impl Lexicon {
    pub(super) fn of<'a>(view: View<'_>, rules: impl Iterator<Item = &'a Rule>) -> Self {
        let mut ids = HashSet::<TermId>::new();
        for triple @ [subject, predicate, object] in view.matching([None; 3], Scope::Both) {
            ids.insert(predicate);
            match is_axiom(triple) {
                true => ids.extend([subject, object]),
                false => ids.extend((predicate == rdf::TYPE).then_some(object)),
            }
        }
        let slots = rules.flat_map(|rule| rule.logic.body.iter().chain(&rule.logic.head).flatten());
        ids.extend(slots.filter_map(Slot::term));
        let iris = ids.into_iter().filter_map(|id| match view.term(id) {
            Term::NamedNode(iri) => Some(iri.as_str().into()),
            _ => None,
        });
        let mut iris: Vec<_> = iris.collect();
        iris.sort_unstable();
        Self(iris)
    }

    /// The IRIs that have this local name, in any letter case.
    pub fn with_local_name(&self, name: &str) -> impl Iterator<Item = &str> {
        crate::engine::budget::charge(self.0.len() as u64 / 64);
        self.0.iter().map(|iri| &**iri).filter(move |iri| split(iri).1.eq_ignore_ascii_case(name))
    }

    /// The IRI with the most similar local name. Among several with that name, it prefers the one in the same
    /// namespace.
    pub fn nearest(&self, iri: &str) -> Option<&str> {
        let (namespace, name) = split(iri);
        let ends =
            |name: &str| [name.bytes().next(), name.bytes().last()].map(|end| end.map(|it| it.to_ascii_lowercase()));
        let is_alike = |other: &str| {
            other.len().abs_diff(name.len()) <= 3 && ends(other).into_iter().zip(ends(name)).any(|(a, b)| a == b)
        };
        let alike: Vec<_> = self.0.iter().filter(|other| is_alike(split(other).1)).take(MAX_COMPARED).collect();
        let best = nearest(name, alike.iter().map(|other| split(other).1))?;
        let named = alike.into_iter().filter(|other| split(other).1 == best);
        named.min_by_key(|other| split(other).0 != namespace).map(|other| &**other)
    }
}
