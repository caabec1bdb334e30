//! A spatial index that finds the items whose areas may intersect a given area.
//!
//! An R-tree cannot share its nodes with a clone, so this index is a short list of immutable R-trees. Each insertion
//! starts a small tree, and trees of similar size are merged. A removed item stays in its tree and is skipped by
//! searches. It is dropped when that tree is merged, or when more items are dead than alive and all trees are rebuilt.
//!
//! It is plain data with no locks. Clones share the trees.

use std::hash::Hash;
use std::sync::Arc;

use imbl::HashMap;
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use crate::engine::scalar::Place;

/// Each tree is more than this many times as large as the one after it in the list.
const SIZE_RATIO: usize = 8;

/// One bounding box of an item. An area may have several.
type IndexedBox<T> = GeomWithData<Rectangle<[f64; 2]>, BoxTag<T>>;

#[derive(Clone, Copy)]
struct BoxTag<T> {
    item: T,
    /// The number of the insertion that made the box. It tells the box apart from the boxes that an earlier, removed
    /// insertion of the same item left behind.
    insertion: u64,
}

#[derive(Clone, Copy)]
struct LiveItem {
    /// How many times the item has been inserted and not removed.
    count: usize,
    /// The number of the insertion whose boxes are valid.
    insertion: u64,
}

/// A multiset of items, each with an area.
#[derive(Clone)]
pub struct AreaTree<T> {
    /// Ordered by size, with the largest first.
    trees: Vec<Arc<RTree<IndexedBox<T>>>>,
    alive: HashMap<T, LiveItem>,
    insertions: u64,
    /// How many items have been removed since the last full rebuild.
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

    /// Adds an item. If it is already there, it must have the same place, and only its count goes up.
    pub fn insert(&mut self, item: T, place: &Place) {
        if let Some(LiveItem { count, .. }) = self.alive.get_mut(&item) {
            *count += 1;
            return;
        }
        self.insertions += 1;
        self.alive.insert(item, LiveItem { count: 1, insertion: self.insertions });
        let index_box = |[west, south, east, north]: [f64; 4]| {
            IndexedBox::new(
                Rectangle::from_corners([west, south], [east, north]),
                BoxTag { item, insertion: self.insertions },
            )
        };
        self.merge(place.bounding_boxes().into_iter().map(index_box).collect(), SIZE_RATIO);
    }

    pub fn remove(&mut self, item: T) {
        let Some(LiveItem { count, .. }) = self.alive.get_mut(&item) else { return };
        *count -= 1;
        if *count == 0 {
            self.alive.remove(&item);
            self.dead += 1;
        }
        if self.dead > self.alive.len() {
            self.dead = 0;
            self.merge(Vec::new(), usize::MAX);
        }
    }

    fn is_alive(&self, IndexedBox { data: BoxTag { item, insertion }, .. }: &IndexedBox<T>) -> bool {
        self.alive.get(item).is_some_and(|live| live.insertion == *insertion)
    }

    /// Builds one tree from the boxes and from the existing trees that are at most `ratio` times as large.
    fn merge(&mut self, mut boxes: Vec<IndexedBox<T>>, ratio: usize) {
        while let Some(tree) = self.trees.pop_if(|tree| tree.size() <= ratio.saturating_mul(boxes.len().max(1))) {
            boxes.extend(tree.iter().filter(|indexed| self.is_alive(indexed)));
        }
        self.trees.extend((!boxes.is_empty()).then(|| RTree::bulk_load(boxes).into()));
    }

    /// The items whose bounding boxes intersect those of `place`, sorted and without duplicates. They include every
    /// item whose area intersects it.
    pub fn near(&self, place: &Place) -> Vec<T> {
        let mut found = Vec::new();
        for [west, south, east, north] in place.bounding_boxes() {
            let wanted = AABB::from_corners([west, south], [east, north]);
            let indexed = self.trees.iter().flat_map(|tree| tree.locate_in_envelope_intersecting(wanted));
            found.extend(indexed.filter(|indexed| self.is_alive(indexed)).map(|indexed| indexed.data.item));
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

    /// A random place, often at a pole or on the antimeridian.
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
                let item = random.u8(..150);
                let earlier = tree.clone();
                match places.remove(&item) {
                    Some(_) => tree.remove(item),
                    None => tree.insert(item, places.entry(item).or_insert(place(&mut random))),
                }
                assert_ne!(earlier.alive.contains_key(&item), tree.alive.contains_key(&item));
                if step % 20 == 0 {
                    let wanted = place(&mut random);
                    let near = tree.near(&wanted);
                    assert!(near.iter().all(|item| places.contains_key(item)));
                    for (item, place) in places.iter().filter(|(_, place)| place.intersects(&wanted)) {
                        assert!(near.contains(item), "{place} meets {wanted}");
                        hits += 1;
                    }
                    candidates += near.len();
                    trials += places.len();
                }
            }
        }
        assert!(hits > 50 && candidates < trials / 5, "{hits} hits among {candidates} candidates of {trials}");
    }
}
