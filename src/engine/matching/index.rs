//! The index of all queries: one table for each shape, and the predicate index that leads to the tables.

use std::sync::Arc;

use smallvec::SmallVec;

use super::entry::{Eligibility, IndexEntry};
use super::field_search::search_fields;
use super::matcher::{EventMatcher, MatchOutcome, NEGLIGIBLE_STEPS};
use super::predicate_index::{PredicateIndex, field_keys, predicate_keys};
use super::query::{CompiledQuery, Strategy};
use super::scope::EventScope;
use super::search::may_start_in_record;
use super::shape::Shape;
use super::table::ShapeTable;
use crate::engine::budget;
use crate::engine::reasoning::Entailed;
use crate::model::collections::{HashTrie, SmallOrdMap, hash};
use crate::model::{Key, Limits, Timestamp};

/// A persistent index of queries. The [module's docs](super) give the algorithm and the concurrency contract.
#[derive(Clone, Default)]
pub struct QueryIndex {
    /// The tables, by the ids of their shapes.
    tables: HashTrie<Arc<ShapeTable>>,
    /// Finds the shapes of queries.
    predicates: PredicateIndex,
    /// Finds the shapes of filters.
    fields: PredicateIndex,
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
                let finder =
                    if let Shape::Graph(_) = *instance.shape { &mut self.predicates } else { &mut self.fields };
                finder.insert(&instance.shape, id);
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
                    let finder =
                        if let Shape::Graph(_) = *instance.shape { &mut self.predicates } else { &mut self.fields };
                    finder.remove(&instance.shape, id);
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
        let table = |id: &u64| self.tables.find(hash(*id), has_shape_id(*id)).map(|table| &**table);
        let mut filters = SmallVec::<[Key; 8]>::new();
        let mut to_search = SmallVec::<[&ShapeTable; 8]>::new();
        if !self.fields.is_empty() {
            for table in self.fields.candidates(&field_keys(event)).iter().filter_map(table) {
                if !search_briefly(table, event, eligibility.scopes, &mut filters) {
                    to_search.push(table);
                }
            }
        }
        if !self.predicates.is_empty() {
            let keys = predicate_keys(event);
            let may_match = |table: &&ShapeTable| {
                event.record_in_place().is_none_or(|record| may_start_in_record(table, record, &keys))
            };
            to_search.extend(self.predicates.candidates(&keys).iter().filter_map(table).filter(may_match));
        }
        filters.sort_unstable();
        filters.dedup();
        let mut found = Vec::with_capacity(filters.len());
        found.extend(filters.iter().filter(|key| (eligibility.admit)(**key).is_some()).map(|key| (*key, Ok(None))));
        if to_search.is_empty() && self.unindexed.is_empty() {
            return found;
        }

        let mut matcher = EventMatcher::new(event, now, limits, eligibility);
        to_search.iter().for_each(|table| matcher.search(table));
        for (key, query) in self.unindexed.iter() {
            matcher.include(*key, query);
        }
        found.extend(matcher.finish());
        found.sort_by_key(|(key, _)| *key);
        found.dedup_by_key(|(key, _)| *key);
        found
    }
}

/// Searches a table of filters without the bookkeeping of an [`EventMatcher`], and adds the entries that it finds to
/// `found`. Returns false if the search takes so long that its cost must be charged to the entries' owners.
fn search_briefly(table: &ShapeTable, event: &Entailed, scopes: &[EventScope], found: &mut SmallVec<[Key; 8]>) -> bool {
    let Shape::Fields(shape) = &*table.shape else { return false };
    let before = found.len();
    let outcome = budget::run(&mut { NEGLIGIBLE_STEPS }, || {
        search_fields(table, shape, event, scopes, |posting| {
            // Beyond the table's size, entries are being found again.
            budget::charge((found.len() - before >= table.size).into());
            found.push(posting.key);
            true
        });
    });
    if outcome.is_err() {
        found.truncate(before);
    }
    outcome.is_ok()
}
