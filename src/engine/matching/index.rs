//! The index of all queries: one table for each shape, and the predicate index that leads to the tables.

use std::sync::Arc;

use super::CompiledQuery;
use super::round::{MatchOutcome, Round};
use super::selector::Method;
use super::shape::Shape;
use super::stars::Stars;
use super::table::Table;
use crate::engine::reasoning::Entailed;
use crate::model::collections::{HashTrie, SmallOrdMap, hash};
use crate::model::{Key, Limits, Owner, Timestamp};

/// A class of events, by something other than their content, such as their source or topic. It is a hash, so two
/// classes may collide: a scope narrows the candidates, but the caller must still check them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventScope(pub u64);

impl EventScope {
    /// The scope that every event is in.
    pub const ALL: Self = Self(0);
}

/// What the index stores of a subscription.
pub struct IndexEntry {
    pub key: Key,
    /// The owner whose budget pays for evaluating it.
    pub owner: Owner,
    pub query: Arc<CompiledQuery>,
    /// The entry matches only events in one of these scopes. No event may be in two of them.
    pub scopes: Vec<EventScope>,
}

impl IndexEntry {
    /// An entry that matches events in any scope.
    pub fn unscoped(key: Key, owner: &Owner, selector: Arc<CompiledQuery>) -> Self {
        Self { key, owner: owner.clone(), query: selector, scopes: vec![EventScope::ALL] }
    }
}

/// Which entries may match one event, whatever its content.
#[derive(Clone, Copy)]
pub struct Eligibility<'a> {
    /// All the scopes that the event is in, including [`EventScope::ALL`], sorted.
    pub scopes: &'a [EventScope],
    /// Returns an entry's owner, or `None` if the entry is to be skipped for this event.
    pub admit: &'a dyn Fn(Key) -> Option<&'a Owner>,
}

/// A persistent index of queries. The [module's docs](super) give the algorithm and the concurrency contract.
#[derive(Clone, Default)]
pub struct QueryIndex {
    /// The tables, by the ids of their shapes.
    tables: HashTrie<Arc<Table>>,
    stars: Stars,
    /// The queries that are evaluated on every event.
    unindexed: SmallOrdMap<Key, Arc<CompiledQuery>>,
}

/// Shapes are interned, so the address identifies a shape for as long as its table holds it.
fn number(shape: &Arc<Shape>) -> u64 {
    Arc::as_ptr(shape).addr() as u64
}

fn is_numbered(wanted: u64) -> impl Fn(&Arc<Table>) -> bool {
    move |table| number(&table.shape) == wanted
}

impl QueryIndex {
    /// Adds an entry. The index must not already hold one with the same key.
    pub fn insert(&mut self, watcher: &IndexEntry) {
        if let Method::Always(_) = watcher.query.method() {
            self.unindexed.insert(watcher.key, Arc::clone(&watcher.query));
        }
        for (index, filing) in (0..).zip(&watcher.query.filings) {
            let number = number(&filing.shape);
            let new = || {
                self.stars.insert(&filing.shape, number);
                Arc::new(Table::new(Arc::clone(&filing.shape)))
            };
            self.tables
                .update(hash(number), is_numbered(number), new, |table| Arc::make_mut(table).insert(watcher, index));
        }
    }

    /// Removes an entry, which must be the same as when it was inserted.
    pub fn remove(&mut self, watcher: &IndexEntry) {
        if let Method::Always(_) = watcher.query.method() {
            self.unindexed.remove(&watcher.key);
        }
        for (index, filing) in (0..).zip(&watcher.query.filings) {
            let number = number(&filing.shape);
            self.tables.update_or_remove(hash(number), is_numbered(number), |table| {
                Arc::make_mut(table).remove(watcher, index);
                if table.size == 0 {
                    self.stars.remove(&filing.shape, number);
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
        audience: Eligibility<'a>,
    ) -> Vec<(Key, MatchOutcome)> {
        if self.tables.is_empty() && self.unindexed.is_empty() {
            return Vec::new();
        }
        let mut round = Round::new(event, now, limits, audience);
        for number in self.stars.candidates(event) {
            if let Some(table) = self.tables.find(hash(number), is_numbered(number)) {
                round.search(table);
            }
        }
        for (key, selector) in self.unindexed.iter() {
            round.include(*key, selector);
        }
        round.finish()
    }
}
