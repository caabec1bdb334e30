//! From an event to the shapes that it could set off.
//!
//! A solution that counts has a variable whose value is a subject in the event's layer, or a subject of the event. That
//! value has all the predicates of the variable's patterns, which are its *star*. So shapes are filed in a trie of their
//! stars, and an event visits only the branches whose every predicate it has.

use std::sync::Arc;

use smallvec::SmallVec;

use super::shape::Shape;
use crate::engine::graph::{HashedTerm, Slot};
use crate::engine::reasoning::Entailed;
use crate::model::collections::{PersistentMap, SmallOrdMap};

/// Of a larger star, the rest is left for the search to check.
const MAX_RAYS: usize = 8;

/// A predicate's digest, or for one that points at the value its complement.
type Ray = u64;

#[derive(Clone, Default)]
pub struct Stars {
    shapes: SmallOrdMap<u64, ()>,
    below: PersistentMap<Ray, Arc<Stars>>,
}

/// Each sorted. An empty one fits any event.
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

/// Those of all its subjects together, sorted.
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

    /// Says whether anything is left.
    fn take_out(&mut self, star: &[Ray], number: u64) -> bool {
        match star.split_first() {
            Some((ray, rest)) => self.below.update_or_remove(ray, |below| Arc::make_mut(below).take_out(rest, number)),
            None => self.shapes.remove(&number),
        }
        !(self.shapes.is_empty() && self.below.is_empty())
    }

    /// The shapes' numbers.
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
