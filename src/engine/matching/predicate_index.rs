//! The predicate index: it finds the shapes that an event could match, by the predicates that the event has.
//!
//! In every solution that counts, some variable is bound to a subject in the event's layer, or to a subject of the
//! event. That node must have all the predicates of the patterns that start at the variable. We call this set the
//! variable's *star*. In `?car :make ?m ; :price ?p`, the star of `?car` is `{:make, :price}`.
//!
//! Each shape is stored in a trie under each of its stars, as a sorted list. A look-up is a subset query: it descends
//! only along predicates that the event has, so it never visits most shapes. The result may have false positives, which
//! the search rejects.
//!
//! The shapes of filters are in a second such trie. A filter's one star is the names of the fields that it tests.
//!
//! The trie is persistent: clones share their nodes, and reading takes no lock.

use std::sync::Arc;

use smallvec::SmallVec;

use super::shape::{GraphShape, Shape};
use crate::engine::graph::{HashedTerm, Slot, TermId, record_terms};
use crate::engine::reasoning::Entailed;
use crate::model::collections::{PersistentMap, SmallOrdMap};

/// A larger star is cut to this many predicates, and the search checks the rest.
const MAX_STAR_SIZE: usize = 8;

/// A predicate's digest, or its bitwise complement if the predicate points at the node rather than away from it.
/// For filters, it is the digest of a field's name.
type PredicateKey = u64;

/// The keys that an event has, sorted.
pub type EventKeys = SmallVec<[PredicateKey; 32]>;

/// A node of the trie, and so also the whole index.
#[derive(Clone, Default)]
pub struct PredicateIndex {
    /// The ids of the shapes that have a star ending at this node.
    shapes: SmallOrdMap<u64, ()>,
    children: PersistentMap<PredicateKey, Arc<PredicateIndex>>,
}

fn sorted_star(mut keys: Vec<PredicateKey>) -> Vec<PredicateKey> {
    keys.sort_unstable();
    keys.dedup();
    keys.truncate(MAX_STAR_SIZE);
    keys
}

/// A shape's stars, each sorted. An empty star fits any event.
fn stars(shape: &Shape) -> Vec<Vec<PredicateKey>> {
    match shape {
        Shape::Graph(shape) => stars_of_graph(shape),
        Shape::Fields(shape) => {
            let paths = shape.columns.iter().map(|(path, _)| path).chain(&shape.ranged).chain(&shape.required);
            vec![sorted_star(paths.filter_map(|path| path.first_name_digest()).collect())]
        }
    }
}

/// The star of each variable at which a solution can start.
fn stars_of_graph(shape: &GraphShape) -> Vec<Vec<PredicateKey>> {
    let starts = &shape.patterns[shape.starts.clone()];
    let key = |predicate: &Slot<HashedTerm>| if let Slot::Term(term) = predicate { Some(term.digest()) } else { None };
    let star = |centre: Slot<HashedTerm>| {
        let mut keys: Vec<_> =
            shape.patterns.iter().filter(|[s, ..]| *s == centre).filter_map(|[_, p, _]| key(p)).collect();
        if keys.is_empty() && starts.iter().all(|[s, ..]| *s != centre) {
            keys.extend(starts.iter().filter(|[.., o]| *o == centre).find_map(|[_, p, _]| key(p)).map(|key| !key));
        }
        sorted_star(keys)
    };
    starts
        .iter()
        .map(|[subject, ..]| subject.clone())
        .chain(shape.witnesses.iter().copied().map(Slot::Variable))
        .map(star)
        .collect()
}

fn sorted(keys: impl Iterator<Item = PredicateKey>) -> EventKeys {
    let mut sorted = EventKeys::new();
    keys.for_each(|key| sorted.push(key));
    sorted.sort_unstable();
    sorted.dedup();
    sorted
}

/// The predicates of all the event's subjects together, including those that the knowledge has for them.
fn outward_predicates(event: &Entailed) -> impl Iterator<Item = TermId> {
    let view = event.view();
    let subjects = view.top_subjects().chain(event.subjects());
    view.top_predicates().chain(subjects.flat_map(move |id| view.base_predicates_of_subject(id)))
}

/// The keys by which an event finds the shapes of queries.
pub fn predicate_keys(event: &Entailed) -> EventKeys {
    if let Some(record) = event.record_in_place() {
        return sorted(record.possible_predicates().map(|predicate| predicate.digest()));
    }
    let view = event.view();
    let outward = outward_predicates(event).map(|id| view.hashed(id).digest());
    let inward = event.subjects().flat_map(|id| view.base_predicates_of_object(id));
    sorted(outward.chain(inward.map(|id| !view.hashed(id).digest())))
}

/// The keys by which an event finds the shapes of filters.
pub fn field_keys(event: &Entailed) -> EventKeys {
    match event.record_in_place() {
        Some(record) => sorted(record.values.all_fields().iter().map(|value| value.name_digest)),
        None => sorted(outward_predicates(event).filter_map(|id| record_terms::name_digest_of(event.view().term(id)))),
    }
}

impl PredicateIndex {
    pub fn insert(&mut self, shape: &Shape, shape_id: u64) {
        stars(shape).iter().for_each(|star| self.insert_star(star, shape_id));
    }

    pub fn remove(&mut self, shape: &Shape, shape_id: u64) {
        stars(shape).iter().for_each(|star| _ = self.remove_star(star, shape_id));
    }

    fn insert_star(&mut self, star: &[PredicateKey], shape_id: u64) {
        match star.split_first() {
            Some((key, rest)) => self.children.update(key, |child| Arc::make_mut(child).insert_star(rest, shape_id)),
            None => self.shapes.insert(shape_id, ()),
        }
    }

    /// Removes a shape from under one star, and returns whether this node still holds anything.
    fn remove_star(&mut self, star: &[PredicateKey], shape_id: u64) -> bool {
        match star.split_first() {
            Some((key, rest)) => {
                self.children.update_or_remove(key, |child| Arc::make_mut(child).remove_star(rest, shape_id))
            }
            None => self.shapes.remove(&shape_id),
        }
        !self.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.shapes.is_empty() && self.children.is_empty()
    }

    /// The ids of the shapes for which the event has every predicate of some star.
    pub fn candidates(&self, keys: &EventKeys) -> SmallVec<[u64; 16]> {
        let mut found = SmallVec::new();
        self.visit(keys, &mut found);
        found.sort_unstable();
        found.dedup();
        found
    }

    fn visit(&self, keys: &[PredicateKey], found: &mut SmallVec<[u64; 16]>) {
        if !self.shapes.is_empty() {
            self.shapes.iter().for_each(|(shape_id, ())| found.push(*shape_id));
        }
        if self.children.is_empty() {
            return;
        }
        let mut descend = |index: usize, child: &Self| child.visit(&keys[index + 1..], found);
        if self.children.len() < keys.len() {
            for (key, child) in self.children.iter() {
                if let Ok(index) = keys.binary_search(key) {
                    descend(index, child);
                }
            }
        } else {
            for (index, key) in keys.iter().enumerate() {
                if let Some(child) = self.children.get(key) {
                    descend(index, child);
                }
            }
        }
    }
}
