//! Reading the keyed sources that gateways hold in memory, and telling other gateways that one has changed.
//!
//! A commit that changes such a *table* has the log to itself, and makes a new version of the registry. So a snapshot's
//! tables have exactly the records that were current at its position.

use std::collections::BTreeMap;

use hashbrown::HashSet;

use crate::engine::knowledge::{Table, TableRow};
use crate::model::{Key, Position, Result};
use crate::storage::backend::{Connection, execute_batched, query, values};
use crate::storage::events::{Parts, load_events};
use crate::storage::{LogWriter, Store};

const PAGE_ROWS: usize = 4096;

/// What has happened to a table, apart from its new records.
#[derive(Default)]
pub struct TableChange {
    /// Whether gateways have only just begun to hold it.
    pub is_new: bool,
    pub removed_keys: Vec<String>,
}

/// Adds the current records that have come after a position.
pub(super) async fn read_new_rows(
    connection: &mut Connection,
    source: Key,
    table: &mut Table,
    mut after: Position,
) -> Result<()> {
    loop {
        let sql =
            "SELECT event FROM records WHERE source = $1 AND priority >= 0 AND event > $2 ORDER BY event LIMIT $3";
        let rows = query(sql, values![source, after, PAGE_ROWS]).fetch_all(&mut *connection).await?;
        let positions = rows.iter().map(|row| row.position("event")).collect::<Result<Vec<_>>>()?;
        for (position, event) in load_events(connection, &positions, Parts::Whole).await? {
            table.insert(TableRow::new(position, &event).into());
        }
        match positions.get(PAGE_ROWS - 1) {
            Some(last) => after = *last,
            None => return Ok(()),
        }
    }
}

/// Brings a table up to date, whatever has happened to it. It may be empty to begin with.
pub(super) async fn refresh(connection: &mut Connection, source: Key, table: &mut Table) -> Result<()> {
    read_new_rows(connection, source, table, table.last_event()).await?;
    let count = query("SELECT COUNT(*) AS count FROM records WHERE source = $1 AND priority >= 0", values![source]);
    if count.fetch_one(&mut *connection).await?.integer("count")? != table.len() as i64 {
        let all = query("SELECT event FROM records WHERE source = $1 AND priority >= 0", values![source]);
        let current =
            all.fetch_all(connection).await?.iter().map(|row| row.position("event")).collect::<Result<HashSet<_>>>()?;
        table.retain(|event| current.contains(&event));
    }
    Ok(())
}

pub(super) async fn changes_after(
    connection: &mut Connection,
    position: Position,
) -> Result<BTreeMap<Key, TableChange>> {
    let select = query("SELECT source, is_new, removed_key FROM table_changes WHERE position > $1", values![position]);
    let mut changes = BTreeMap::<Key, TableChange>::new();
    for row in select.fetch_all(connection).await? {
        let change = changes.entry(row.key("source")?).or_default();
        change.is_new |= row.flag("is_new")?;
        change.removed_keys.extend(row.optional_string("removed_key")?);
    }
    Ok(changes)
}

impl Store {
    /// A source's current records. It takes no lock, so they may have changed by the time that it returns.
    pub async fn read_table(&self, source: Key) -> Result<Table> {
        let mut table = Table::default();
        read_new_rows(&mut self.readers.begin_snapshot().await?, source, &mut table, Position::default()).await?;
        Ok(table)
    }
}

impl LogWriter {
    /// Brings a table that was [read](Store::read_table) earlier, or an empty one, up to date.
    pub async fn refresh_table(&mut self, source: Key, table: &mut Table) -> Result<()> {
        refresh(&mut self.transaction, source, table).await
    }

    /// Makes a new version of the registry at `position`, in which these tables have changed.
    pub async fn write_table_changes(
        &mut self,
        position: Position,
        changes: &BTreeMap<Key, TableChange>,
    ) -> Result<()> {
        let rows = changes.iter().flat_map(|(source, change)| {
            let keys = change.removed_keys.iter().map(|key| Some(key.as_str())).chain([None]);
            keys.map(|key| values![position, *source, change.is_new, key])
        });
        let mut rows: Vec<_> = rows.collect();
        if let Some(last) = rows.pop() {
            self.defer(
                "INSERT INTO table_changes (position, source, is_new, removed_key) VALUES ($1, $2, $3, $4)",
                last,
            )
            .await?;
        }
        let sql = "INSERT INTO table_changes (position, source, is_new, removed_key) VALUES";
        execute_batched(&mut self.transaction, sql, &[], rows).await?;
        self.advance_registry(position);
        Ok(())
    }
}
