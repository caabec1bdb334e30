//! The index of all queries: one table for each shape, and the predicate index that leads to the tables.

use std::sync::Arc;

use super::entry::{Eligibility, IndexEntry};
use super::matcher::{EventMatcher, MatchOutcome};
use super::predicate_index::PredicateIndex;
use super::query::{CompiledQuery, Strategy};
use super::shape::Shape;
use super::table::ShapeTable;
use crate::engine::reasoning::Entailed;
use crate::model::collections::{HashTrie, SmallOrdMap, hash};
use crate::model::{Key, Limits, Timestamp};

/// A persistent index of queries. The [module's docs](super) give the algorithm and the concurrency contract.
#[derive(Clone, Default)]
pub struct QueryIndex {
    /// The tables, by the ids of their shapes.
    tables: HashTrie<Arc<ShapeTable>>,
    predicates: PredicateIndex,
    /// The queries that are evaluated on every event.
    unindexed: SmallOrdMap<Key, Arc<CompiledQuery>>,
}

/// Shapes are interned, so the address identifies a shape for as long as its table holds it.
fn shape_id(shape: &Arc<Shape>) -> u64 {
    Arc::as_ptr(shape).addr() as u64
}

fn has_shape_id(wanted: u64) -> impl Fn(&Arc<ShapeTable>) -> bool {
    move |table| shape_id(&table.shape) == wanted
}

impl QueryIndex {
    /// Adds an entry. The index must not already hold one with the same key.
    pub fn insert(&mut self, entry: &IndexEntry) {
        if let Strategy::Always(_) = entry.query.strategy() {
            self.unindexed.insert(entry.key, Arc::clone(&entry.query));
        }
        for (index, instance) in (0..).zip(&entry.query.instances) {
            let id = shape_id(&instance.shape);
            let new = || {
                self.predicates.insert(&instance.shape, id);
                Arc::new(ShapeTable::new(Arc::clone(&instance.shape)))
            };
            self.tables.update(hash(id), has_shape_id(id), new, |table| Arc::make_mut(table).insert(entry, index));
        }
    }

    /// Removes an entry, which must be the same as when it was inserted.
    pub fn remove(&mut self, entry: &IndexEntry) {
        if let Strategy::Always(_) = entry.query.strategy() {
            self.unindexed.remove(&entry.key);
        }
        for (index, instance) in (0..).zip(&entry.query.instances) {
            let id = shape_id(&instance.shape);
            self.tables.update_or_remove(hash(id), has_shape_id(id), |table| {
                Arc::make_mut(table).remove(entry, index);
                if table.size == 0 {
                    self.predicates.remove(&instance.shape, id);
                }
                table.size > 0
            });
        }
    }

    /// The entries that match the event, and those whose evaluation failed, sorted by key.
    pub fn matches<'a>(
        &'a self,
        event: &'a Entailed,
        now: Timestamp,
        limits: &'a Limits,
        eligibility: Eligibility<'a>,
    ) -> Vec<(Key, MatchOutcome)> {
        if self.tables.is_empty() && self.unindexed.is_empty() {
            return Vec::new();
        }
        let mut matcher = EventMatcher::new(event, now, limits, eligibility);
        for id in self.predicates.candidates(event) {
            if let Some(table) = self.tables.find(hash(id), has_shape_id(id)) {
                matcher.search(table);
            }
        }
        for (key, query) in self.unindexed.iter() {
            matcher.include(*key, query);
        }
        matcher.finish()
    }
}
