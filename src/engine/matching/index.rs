//! All watchers, by shape.

use std::sync::Arc;

use super::Selector;
use super::round::{Outcome, Round};
use super::selector::Method;
use super::shape::Shape;
use super::stars::Stars;
use super::table::Table;
use crate::engine::reasoning::Entailed;
use crate::model::collections::{Bag, Trie, hash};
use crate::model::{Key, Limits, Owner, Timestamp};

/// A class of events by something outside their content, such as their source. Two may be taken for one, so it only narrows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope(pub u64);

impl Scope {
    pub const ALL: Self = Self(0);
}

/// A subscription, as far as matching knows it.
pub struct Watcher {
    pub key: Key,
    /// Whose budget its work comes out of.
    pub owner: Owner,
    pub selector: Arc<Selector>,
    /// It wants only the events in these. No event is in two of them.
    pub scopes: Vec<Scope>,
}

impl Watcher {
    /// One that wants the events of every scope.
    pub fn unscoped(key: Key, owner: &Owner, selector: Arc<Selector>) -> Self {
        Self { key, owner: owner.clone(), selector, scopes: vec![Scope::ALL] }
    }
}

/// Whom one event is for.
#[derive(Clone, Copy)]
pub struct Audience<'a> {
    /// All that the event is in, with [`Scope::ALL`], sorted.
    pub scopes: &'a [Scope],
    /// Gives a watcher's owner, unless the watcher is not to be evaluated.
    pub admit: &'a dyn Fn(Key) -> Option<&'a Owner>,
}

#[derive(Clone, Default)]
pub struct Index {
    /// By their shapes' numbers.
    tables: Trie<Arc<Table>>,
    stars: Stars,
    unindexed: Bag<Key, Arc<Selector>>,
}

/// Equal shapes are one in memory.
fn number(shape: &Arc<Shape>) -> u64 {
    Arc::as_ptr(shape).addr() as u64
}

fn is_numbered(wanted: u64) -> impl Fn(&Arc<Table>) -> bool {
    move |table| number(&table.shape) == wanted
}

impl Index {
    /// The index must not hold a watcher of the same key.
    pub fn insert(&mut self, watcher: &Watcher) {
        if let Method::Always(_) = watcher.selector.method() {
            self.unindexed.insert(watcher.key, Arc::clone(&watcher.selector));
        }
        for (index, filing) in (0..).zip(&watcher.selector.filings) {
            let number = number(&filing.shape);
            let new = || {
                self.stars.insert(&filing.shape, number);
                Arc::new(Table::new(Arc::clone(&filing.shape)))
            };
            self.tables
                .update(hash(number), is_numbered(number), new, |table| Arc::make_mut(table).insert(watcher, index));
        }
    }

    pub fn remove(&mut self, watcher: &Watcher) {
        if let Method::Always(_) = watcher.selector.method() {
            self.unindexed.remove(&watcher.key);
        }
        for (index, filing) in (0..).zip(&watcher.selector.filings) {
            let number = number(&filing.shape);
            self.tables.shrink(hash(number), is_numbered(number), |table| {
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
        audience: Audience<'a>,
    ) -> Vec<(Key, Outcome)> {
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
