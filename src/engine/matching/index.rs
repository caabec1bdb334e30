//! All watchers, by shape.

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

/// A class of events by something outside their content, such as their source. Two may be taken for one, so it only narrows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventScope(pub u64);

impl EventScope {
    pub const ALL: Self = Self(0);
}

/// A subscription, as far as matching knows it.
pub struct IndexEntry {
    pub key: Key,
    /// Whose budget its work comes out of.
    pub owner: Owner,
    pub query: Arc<CompiledQuery>,
    /// It wants only the events in these. No event is in two of them.
    pub scopes: Vec<EventScope>,
}

impl IndexEntry {
    /// One that wants the events of every scope.
    pub fn unscoped(key: Key, owner: &Owner, selector: Arc<CompiledQuery>) -> Self {
        Self { key, owner: owner.clone(), query: selector, scopes: vec![EventScope::ALL] }
    }
}

/// Whom one event is for.
#[derive(Clone, Copy)]
pub struct Eligibility<'a> {
    /// All that the event is in, with [`EventScope::ALL`], sorted.
    pub scopes: &'a [EventScope],
    /// Gives a watcher's owner, unless the watcher is not to be evaluated.
    pub admit: &'a dyn Fn(Key) -> Option<&'a Owner>,
}

#[derive(Clone, Default)]
pub struct QueryIndex {
    /// By their shapes' numbers.
    tables: HashTrie<Arc<Table>>,
    stars: Stars,
    unindexed: SmallOrdMap<Key, Arc<CompiledQuery>>,
}

/// Equal shapes are one in memory.
fn number(shape: &Arc<Shape>) -> u64 {
    Arc::as_ptr(shape).addr() as u64
}

fn is_numbered(wanted: u64) -> impl Fn(&Arc<Table>) -> bool {
    move |table| number(&table.shape) == wanted
}

impl QueryIndex {
    /// The index must not hold a watcher of the same key.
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

    /// The watchers that the event matches or overruns, by key.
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
