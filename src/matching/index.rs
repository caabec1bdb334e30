//! All watchers, by shape; and the shapes, by the predicates that can set them off.

use std::sync::Arc;

use super::Selector;
use super::bag::{Bag, Map, take_out};
use super::round::{Outcome, Round};
use super::selector::Method;
use super::shape::Shape;
use super::table::{Member, Table};
use crate::graph::{Hashed, Slot};
use crate::model::{Key, Limits, Owner, Timestamp};
use crate::reasoning::Entailed;

/// A subscription, as far as matching knows it.
pub struct Watcher {
    pub key: Key,
    /// Whose budget its work comes out of.
    pub owner: Owner,
    pub selector: Arc<Selector>,
}

#[derive(Clone, Default)]
pub struct Index {
    serials: Map<Arc<Shape>, u64>,
    tables: Map<u64, Arc<Table>>,
    /// `None` holds the shapes that start from a variable predicate.
    by_predicate: Map<Option<Hashed>, Bag<u64, ()>>,
    unindexed: Bag<Key, Arc<Watcher>>,
    next_serial: u64,
}

fn members(watcher: &Arc<Watcher>) -> impl Iterator<Item = Member> {
    (0..watcher.selector.filings.len()).map(|filing| Member { watcher: Arc::clone(watcher), filing })
}

fn predicates(shape: &Shape) -> impl Iterator<Item = Option<Hashed>> {
    shape.patterns[shape.starts.clone()].iter().map(|[_, predicate, _]| match predicate {
        Slot::Term(term) => Some(term.clone()),
        Slot::Variable(_) => None,
    })
}

impl Index {
    /// The index must not hold a watcher of the same key.
    pub fn insert(&mut self, watcher: &Arc<Watcher>) {
        if let Method::Always(_) = watcher.selector.method {
            self.unindexed.insert(watcher.key, Arc::clone(watcher));
        }
        for member in members(watcher) {
            let shape = &member.filing().shape;
            let serial = *self.serials.entry(Arc::clone(shape)).or_insert_with(|| {
                self.next_serial += 1;
                for predicate in predicates(shape) {
                    self.by_predicate.entry(predicate).or_default().insert(self.next_serial, ());
                }
                self.next_serial
            });
            let table = self.tables.entry(serial).or_insert_with(|| Arc::new(Table::new(Arc::clone(shape))));
            Arc::make_mut(table).insert(&member);
        }
    }

    pub fn remove(&mut self, watcher: &Arc<Watcher>) {
        self.unindexed.remove(&watcher.key);
        for member in members(watcher) {
            let shape = &member.filing().shape;
            let Some(&serial) = self.serials.get(shape) else { continue };
            let Some(table) = self.tables.get_mut(&serial).map(Arc::make_mut) else { continue };
            table.remove(&member);
            if table.members.is_empty() {
                self.tables.remove(&serial);
                self.serials.remove(shape);
                predicates(shape).for_each(|predicate| take_out(&mut self.by_predicate, &predicate, &serial));
            }
        }
    }

    /// The watchers that the event matches or overruns, by key. Those that `admit` refuses are not evaluated.
    pub fn matches(
        &self,
        event: &Entailed,
        now: Timestamp,
        limits: &Limits,
        admit: &dyn Fn(Key) -> bool,
    ) -> Vec<(Key, Outcome)> {
        let mut round = Round::new(event, now, limits, admit);
        for table in self.candidates(event).iter().filter_map(|serial| self.tables.get(serial)) {
            round.search(table);
        }
        for (_, watcher) in self.unindexed.iter() {
            round.include(watcher);
        }
        round.finish()
    }

    /// The shapes with a predicate of the event's, or of what the knowledge says about its subjects.
    fn candidates(&self, event: &Entailed) -> Vec<u64> {
        let view = event.view();
        let around = event.subjects().iter().flat_map(|subject| view.base_predicates_around(*subject));
        let mut predicates: Vec<_> = view.top_predicates().chain(around).collect();
        predicates.sort_unstable();
        predicates.dedup();
        let keys = predicates.into_iter().map(|id| Some(view.hashed(id).clone())).chain([None]);
        let bags = keys.filter_map(|key| self.by_predicate.get(&key));
        let mut serials: Vec<_> = bags.flat_map(|bag| bag.iter().map(|(serial, ())| *serial)).collect();
        serials.sort_unstable();
        serials.dedup();
        serials
    }
}
