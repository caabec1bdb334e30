//! All compositions, indexed by what in an event can trigger them.

use std::collections::BTreeSet;

use super::entry_table::EntryTable;
use crate::engine::patterns::{event_triggers, possible_record_triggers};
use crate::engine::reasoning::Entailed;
use crate::engine::routing::entries::CompiledComposition;
use crate::model::collections::{PersistentMap, SmallOrdMap};
use crate::model::{Entry, Id, Key, Kind, Position};

/// The table of compositions, with its index.
#[derive(Clone)]
pub struct Compositions {
    pub table: EntryTable<CompiledComposition>,
    /// The position of the last change to any composition.
    pub(in crate::engine::routing) position: Position,
    by_trigger: PersistentMap<u64, SmallOrdMap<Key, ()>>,
}

impl Default for Compositions {
    fn default() -> Self {
        Self {
            table: EntryTable::new(Kind::Composition),
            position: Position::default(),
            by_trigger: PersistentMap::default(),
        }
    }
}

impl Compositions {
    /// The keys of the compositions whose queries could use something that the event states or entails.
    pub(in crate::engine::routing) fn triggered_by(&self, event: &Entailed) -> BTreeSet<Key> {
        let is_wanted = |trigger| self.by_trigger.get(&trigger).is_some();
        if event.record_in_place().is_some_and(|record| !possible_record_triggers(record).any(is_wanted)) {
            return BTreeSet::new();
        }
        let indexed = event_triggers(event).into_iter().filter_map(|trigger| self.by_trigger.get(&trigger));
        indexed.flat_map(SmallOrdMap::iter).map(|(key, ())| *key).collect()
    }

    pub(in crate::engine::routing) fn insert(&mut self, entry: Entry<CompiledComposition>) {
        let entry = self.table.insert(entry);
        for trigger in entry.spec.plan.triggers() {
            self.by_trigger.update(&trigger, |keys| keys.insert(entry.meta.key, ()));
        }
    }

    pub(in crate::engine::routing) fn remove(&mut self, id: &Id) {
        let Some(entry) = self.table.remove(id) else { return };
        for trigger in entry.spec.plan.triggers() {
            self.by_trigger.update_or_remove(&trigger, |keys| {
                keys.remove(&entry.meta.key);
                !keys.is_empty()
            });
        }
    }
}
