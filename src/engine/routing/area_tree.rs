//! Things with places, found by a place that may meet theirs.
//!
//! An R-tree cannot share its parts with a clone, so this is a few of them that never change: each new thing starts a tree,
//! and trees of about one size are merged. What is removed stays in its tree until that is merged, or half of all is dead.

use std::hash::Hash;
use std::sync::Arc;

use imbl::HashMap;
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use crate::engine::scalar::Place;

/// Each tree is more than this many times as large as the next.
const RATIO: usize = 8;

/// A box of a thing, with the number of the insertion that filed it.
type Filed<T> = GeomWithData<Rectangle<[f64; 2]>, (T, u64)>;

#[derive(Clone)]
pub struct AreaTree<T> {
    /// The largest first.
    trees: Vec<Arc<RTree<Filed<T>>>>,
    /// Each thing with how often it is there, and its insertion.
    alive: HashMap<T, (usize, u64)>,
    insertions: u64,
    dead: usize,
}

impl<T: Copy + Eq + Hash> Default for AreaTree<T> {
    fn default() -> Self {
        Self { trees: Vec::new(), alive: HashMap::new(), insertions: 0, dead: 0 }
    }
}

impl<T: Copy + Ord + Hash> AreaTree<T> {
    pub fn is_empty(&self) -> bool {
        self.alive.is_empty()
    }

    /// A thing that is there already must have the same place, and is counted.
    pub fn insert(&mut self, thing: T, place: &Place) {
        if let Some((count, _)) = self.alive.get_mut(&thing) {
            *count += 1;
            return;
        }
        self.insertions += 1;
        self.alive.insert(thing, (1, self.insertions));
        let file = |[west, south, east, north]: [f64; 4]| {
            Filed::new(Rectangle::from_corners([west, south], [east, north]), (thing, self.insertions))
        };
        self.merge(place.bounding_boxes().into_iter().map(file).collect(), RATIO);
    }

    pub fn remove(&mut self, thing: T) {
        let Some((count, _)) = self.alive.get_mut(&thing) else { return };
        *count -= 1;
        if *count == 0 {
            self.alive.remove(&thing);
            self.dead += 1;
        }
        if self.dead > self.alive.len() {
            self.dead = 0;
            self.merge(Vec::new(), usize::MAX);
        }
    }

    fn is_alive(&self, Filed { data: (thing, insertion), .. }: &Filed<T>) -> bool {
        self.alive.get(thing).is_some_and(|(_, latest)| latest == insertion)
    }

    /// Makes one tree of some boxes and of the trees that are at most `ratio` times as large.
    fn merge(&mut self, mut boxes: Vec<Filed<T>>, ratio: usize) {
        while let Some(tree) = self.trees.pop_if(|tree| tree.size() <= ratio.saturating_mul(boxes.len().max(1))) {
            boxes.extend(tree.iter().filter(|filed| self.is_alive(filed)));
        }
        self.trees.extend((!boxes.is_empty()).then(|| RTree::bulk_load(boxes).into()));
    }

    /// Each once, in order. All whose places intersect this one are among them.
    pub fn near(&self, place: &Place) -> Vec<T> {
        let mut found = Vec::new();
        for [west, south, east, north] in place.bounding_boxes() {
            let wanted = AABB::from_corners([west, south], [east, north]);
            let filed = self.trees.iter().flat_map(|tree| tree.locate_in_envelope_intersecting(wanted));
            found.extend(filed.filter(|filed| self.is_alive(filed)).map(|filed| filed.data.0));
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Many lie at a pole or on the antimeridian.
    fn place(random: &mut Rng) -> Place {
        let mut near = |edge: f64, reach: f64| match random.u8(..8) {
            0 => edge.copysign(random.f64() - 0.5),
            1..4 => (edge - reach * random.f64()).copysign(random.f64() - 0.5),
            _ => edge * (2.0 * random.f64() - 1.0),
        };
        let lon = near(180.0, 5.0);
        let lat = near(90.0, 8.0);
        let size = 30.0 * random.f64().powi(2) + 0.01;
        let east = (lon + size + 180.0).rem_euclid(360.0) - 180.0;
        let south = lat - size.copysign(lat);
        let text = match random.u8(..6) {
            0 | 1 => format!("POINT({lon} {lat})"),
            2 => format!("{lat},{lon} {}", 60.0 * size),
            3 => format!("LINESTRING({lon} {lat}, {east} {south}) {}", 10.0 * size),
            4 => format!("BOX({lon} {}, {east} {})", lat.min(south), lat.max(south)),
            _ => format!("POLYGON(({lon} {lat}, {east} {lat}, {east} {south}, {lon} {lat})); {south},{lon}"),
        };
        text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
    }

    #[test]
    fn it_finds_all_that_a_scan_does_and_little_else() {
        let mut hits = 0;
        let mut candidates = 0;
        let mut trials = 0;
        for mut random in crate::engine::testing::seeds(4).map(Rng::with_seed) {
            let mut tree = AreaTree::default();
            let mut places = std::collections::BTreeMap::new();
            for step in 0..600 {
                let thing = random.u8(..150);
                let earlier = tree.clone();
                match places.remove(&thing) {
                    Some(_) => tree.remove(thing),
                    None => tree.insert(thing, places.entry(thing).or_insert(place(&mut random))),
                }
                assert_ne!(earlier.alive.contains_key(&thing), tree.alive.contains_key(&thing));
                if step % 20 == 0 {
                    let wanted = place(&mut random);
                    let near = tree.near(&wanted);
                    assert!(near.iter().all(|thing| places.contains_key(thing)));
                    for (thing, place) in places.iter().filter(|(_, place)| place.intersects(&wanted)) {
                        assert!(near.contains(thing), "{place} meets {wanted}");
                        hits += 1;
                    }
                    (candidates, trials) = (candidates + near.len(), trials + places.len());
                }
            }
        }
        assert!(hits > 50 && candidates < trials / 5, "{hits} hits among {candidates} candidates of {trials}");
    }
}
