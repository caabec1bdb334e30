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
//! The trie is persistent: clones share their nodes, and reading takes no lock.

use std::sync::Arc;

use smallvec::SmallVec;

use super::shape::Shape;
use crate::engine::graph::{HashedTerm, Slot};
use crate::engine::reasoning::Entailed;
use crate::model::collections::{PersistentMap, SmallOrdMap};

/// A larger star is cut to this many predicates, and the search checks the rest.
const MAX_RAYS: usize = 8;

/// A predicate's digest, or its bitwise complement if the predicate points at the node rather than away from it.
type Ray = u64;

/// A node of the trie, and so also the whole index.
#[derive(Clone, Default)]
pub struct Stars {
    /// The ids of the shapes that have a star ending at this node.
    shapes: SmallOrdMap<u64, ()>,
    below: PersistentMap<Ray, Arc<Stars>>,
}

/// The star of each variable at which a solution can start, sorted. An empty star fits any event.
fn stars(shape: &Shape) -> Vec<Vec<Ray>> {
    let starts = &shape.patterns[shape.starts.clone()];
    let ray = |predicate: &Slot<HashedTerm>| if let Slot::Term(term) = predicate { Some(term.digest()) } else { None };
    let star = |centre: Slot<HashedTerm>| {
        let mut rays: Vec<_> =
            shape.patterns.iter().filter(|[s, ..]| *s == centre).filter_map(|[_, p, _]| ray(p)).collect();
        if rays.is_empty() && starts.iter().all(|[s, ..]| *s != centre) {
            rays.extend(starts.iter().filter(|[.., o]| *o == centre).find_map(|[_, p, _]| ray(p)).map(|ray| !ray));
        }
        rays.sort_unstable();
        rays.dedup();
        rays.truncate(MAX_RAYS);
        rays
    };
    starts
        .iter()
        .map(|[subject, ..]| subject.clone())
        .chain(shape.witnesses.iter().copied().map(Slot::Variable))
        .map(star)
        .collect()
}

/// The predicates of all the event's subjects together, sorted, including those that the knowledge has for them.
fn rays(event: &Entailed) -> SmallVec<[Ray; 32]> {
    let view = event.view();
    let known =
        view.top_subjects().chain(event.subjects().iter().copied()).flat_map(|id| view.base_predicates_around(id)[0]);
    let outward = view.top_predicates().chain(known.copied()).map(|id| view.hashed(id).digest());
    let inward = event.subjects().iter().flat_map(|id| view.base_predicates_around(*id)[1]);
    let mut rays: SmallVec<[Ray; 32]> = outward.chain(inward.map(|id| !view.hashed(*id).digest())).collect();
    rays.sort_unstable();
    rays.dedup();
    rays
}

impl Stars {
    pub fn insert(&mut self, shape: &Shape, number: u64) {
        stars(shape).iter().for_each(|star| self.add(star, number));
    }

    pub fn remove(&mut self, shape: &Shape, number: u64) {
        stars(shape).iter().for_each(|star| _ = self.take_out(star, number));
    }

    fn add(&mut self, star: &[Ray], number: u64) {
        match star.split_first() {
            Some((ray, rest)) => self.below.update(ray, |below| Arc::make_mut(below).add(rest, number)),
            None => self.shapes.insert(number, ()),
        }
    }

    /// Removes a shape from under one star, and returns whether this node still holds anything.
    fn take_out(&mut self, star: &[Ray], number: u64) -> bool {
        match star.split_first() {
            Some((ray, rest)) => self.below.update_or_remove(ray, |below| Arc::make_mut(below).take_out(rest, number)),
            None => self.shapes.remove(&number),
        }
        !(self.shapes.is_empty() && self.below.is_empty())
    }

    /// The ids of the shapes that have a star whose predicates the event all has.
    pub fn candidates(&self, event: &Entailed) -> SmallVec<[u64; 16]> {
        let mut found = SmallVec::new();
        self.visit(&rays(event), &mut found);
        found.sort_unstable();
        found.dedup();
        found
    }

    fn visit(&self, rays: &[Ray], found: &mut SmallVec<[u64; 16]>) {
        found.extend(self.shapes.iter().map(|(number, ())| *number));
        let mut descend = |index: usize, below: &Self| below.visit(&rays[index + 1..], found);
        if self.below.len() < rays.len() {
            for (ray, below) in self.below.iter() {
                if let Ok(index) = rays.binary_search(ray) {
                    descend(index, below);
                }
            }
        } else {
            for (index, ray) in rays.iter().enumerate() {
                if let Some(below) = self.below.get(ray) {
                    descend(index, below);
                }
            }
        }
    }
}
