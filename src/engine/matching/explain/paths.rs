//! Finds the triples along which a property path leads from one node to another. SPARQL's evaluator gives only the
//! ends.

use indexmap::IndexMap;
use oxigraph::model::{NamedNode, Term};
use spargebra::algebra::PropertyPathExpression as Path;

use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Scope, TermId, Triple, View};

/// The nodes reached so far, each with the triples of one route to it.
type Reached = IndexMap<TermId, Vec<Triple>>;

/// The triples of one route along `path`, if it leads from `from` to `to`.
pub fn between(path: &Path, from: TermId, to: TermId, view: View<'_>) -> Option<Vec<Triple>> {
    follow(path, false, &Reached::from([(from, Vec::new())]), view).swap_remove(&to)
}

/// The nodes that `path` leads to from those in `from`. Repetition is a breadth-first search.
fn follow(path: &Path, is_backwards: bool, from: &Reached, view: View<'_>) -> Reached {
    let along = |path: &Path, from: &Reached| follow(path, is_backwards, from, view);
    let either = |mut one: Reached, other: Reached| {
        other.into_iter().for_each(|(node, route)| _ = one.entry(node).or_insert(route));
        one
    };
    let closure = |path: &Path, mut all: Reached| {
        let mut latest = all.clone();
        while !latest.is_empty() {
            latest = along(path, &latest);
            latest.retain(|node, _| !all.contains_key(node));
            all.extend(latest.clone());
        }
        all
    };
    let one_link = |predicate: Option<TermId>, excluded: &[NamedNode]| {
        let is_excluded = |id| matches!(view.term(id), Term::NamedNode(iri) if excluded.contains(iri));
        let links = from.iter().flat_map(|(node, route)| {
            let query = if is_backwards { [None, predicate, Some(*node)] } else { [Some(*node), predicate, None] };
            view.matching(query, Scope::Both).filter(|link| !is_excluded(link[1])).map(move |link| {
                budget::charge(1 + route.len() as u64);
                (link[if is_backwards { 0 } else { 2 }], [route, &[link][..]].concat())
            })
        });
        links.collect()
    };
    match path {
        Path::NamedNode(iri) => {
            view.find(&HashedTerm::new(iri.clone())).map(|id| one_link(Some(id), &[])).unwrap_or_default()
        }
        Path::NegatedPropertySet(excluded) => one_link(None, excluded),
        Path::Reverse(inner) => follow(inner, !is_backwards, from, view),
        Path::Sequence(first, second) if is_backwards => along(first, &along(second, from)),
        Path::Sequence(first, second) => along(second, &along(first, from)),
        Path::Alternative(one, other) => either(along(one, from), along(other, from)),
        Path::ZeroOrOne(inner) => either(from.clone(), along(inner, from)),
        Path::ZeroOrMore(inner) => closure(inner, from.clone()),
        Path::OneOrMore(inner) => closure(inner, along(inner, from)),
    }
}
