//! Keeps the tables in memory in step with the records that a transaction writes.

use std::collections::BTreeMap;

use crate::engine::knowledge::{Table, TableRow};
use crate::engine::routing::{Journal, Snapshot};
use crate::model::Key;
use crate::storage::TableChange;

/// The tables that a transaction has changed so far.
#[derive(Default)]
pub(super) struct TableEdits {
    pub tables: BTreeMap<Key, Table>,
    pub changes: BTreeMap<Key, TableChange>,
    /// Whether any has gained a record.
    pub has_new_rows: bool,
}

impl TableEdits {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn includes(&self, source: Key) -> bool {
        self.tables.contains_key(&source)
    }

    fn table(&mut self, source: Key, snapshot: &Snapshot) -> Option<&mut Table> {
        let held = snapshot.tables.get(&source)?;
        self.changes.entry(source).or_default();
        Some(self.tables.entry(source).or_insert_with(|| Table::clone(held)))
    }

    /// Takes in one page of the transaction.
    pub fn add(&mut self, journal: &Journal, snapshot: &Snapshot) {
        if snapshot.tables.is_empty() {
            return;
        }
        // A record that is only renewed has no event here.
        let written = journal.records.inserted.values().filter_map(|it| Some((it, journal.event_at(it.event)?)));
        for (record, event) in written {
            if let Some(table) = self.table(record.source, snapshot) {
                table.insert(TableRow::new(record.event, event).into());
                self.has_new_rows = true;
            }
        }
        for (source, key, event) in &journal.ended_keys {
            if self.table(*source, snapshot).is_some_and(|table| table.remove(key, Some(*event))) {
                self.changes.entry(*source).or_default().removed_keys.push(key.clone());
            }
        }
    }
}
