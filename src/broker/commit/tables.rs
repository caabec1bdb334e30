//! Keeps the tables in memory in step with the records that a transaction writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::transaction::LogTransaction;
use crate::engine::knowledge::{Table, TableRow};
use crate::engine::routing::{Journal, Snapshot};
use crate::model::{Key, Result};
use crate::storage::TableChange;

/// The tables that a transaction has changed so far.
#[derive(Default)]
pub(super) struct TableEdits {
    tables: BTreeMap<Key, Table>,
    changes: BTreeMap<Key, TableChange>,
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

impl LogTransaction {
    /// Gives `next` exactly the tables that it wants, as they are with all the pages so far, and stores what other gateways
    /// need to do the same. A table that is new is made from the one in `read_ahead`, if there is one.
    pub(super) async fn settle_tables(
        &mut self,
        next: &mut Snapshot,
        mut read_ahead: BTreeMap<Key, Table>,
    ) -> Result<()> {
        let TableEdits { mut tables, mut changes, .. } = std::mem::take(&mut self.table_edits);
        let held = std::mem::take(&mut next.tables);
        for source in next.wanted_tables() {
            let table = match (tables.remove(&source), held.get(&source)) {
                (Some(edited), _) => edited.into(),
                (None, Some(held)) => Arc::clone(held),
                (None, None) => {
                    let mut table = read_ahead.remove(&source).unwrap_or_default();
                    self.writer.refresh_table(source, &mut table).await?;
                    changes.entry(source).or_default().is_new = true;
                    table.into()
                }
            };
            next.tables.insert(source, table);
        }
        changes.retain(|source, _| next.tables.contains_key(source));
        if !changes.is_empty() {
            (next.position, next.stamp) = (self.next_position(), self.writer.next_stamp());
            self.writer.write_table_changes(next.position, &changes).await?;
        }
        Ok(())
    }
}
