//! Collects what a transaction does to the sources that have releases, so that those can follow in the same transaction.

use std::collections::BTreeMap;

use crate::engine::routing::{Journal, KeyLedger, Snapshot};
use crate::model::{Event, EventKind, Id, Position};

/// What has happened in one source.
#[derive(Default)]
pub struct OriginalChanges {
    /// The new events, in order.
    pub events: Vec<(Position, Event)>,
    /// The keys that have lost their records.
    pub removed_keys: Vec<String>,
}

#[derive(Default)]
pub(super) struct Originals {
    changes: BTreeMap<Id, OriginalChanges>,
    /// How many of the current page's events, and of its ended keys, have been looked at.
    seen: (usize, usize),
}

impl Originals {
    /// Takes in what the current page has gained.
    pub fn collect(&mut self, journal: &Journal, snapshot: &Snapshot) {
        let (events, keys) = std::mem::replace(&mut self.seen, (journal.events.len(), journal.ended_keys.len()));
        if !snapshot.has_releases() {
            return;
        }
        for (position, event) in &journal.events[events..] {
            if event.kind == EventKind::Published && !event.is_blank() && snapshot.is_released(&event.source) {
                self.changes.entry(event.source.clone()).or_default().events.push((*position, event.clone()));
            }
        }
        for (source, key, _) in &journal.ended_keys[keys..] {
            if let Some(source) = snapshot.sources.by_key(*source).filter(|it| snapshot.is_released(&it.meta.id)) {
                self.changes.entry(source.meta.id.clone()).or_default().removed_keys.push(key.clone());
            }
        }
    }

    pub fn start_page(&mut self) {
        self.seen = (0, 0);
    }

    /// All that has been collected, by source. A key whose record has been replaced does not count as removed.
    pub fn take(&mut self, ledger: &KeyLedger, snapshot: &Snapshot) -> BTreeMap<Id, OriginalChanges> {
        for (id, changes) in &mut self.changes {
            let source = snapshot.sources.get(id).map(|source| source.meta.key);
            changes.removed_keys.retain(|key| source.is_some_and(|source| !ledger.has_current_record(source, key)));
        }
        std::mem::take(&mut self.changes)
    }
}
