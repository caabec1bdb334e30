//! How far each partition of an input has been read. A position is written while its source is locked.

use std::collections::BTreeMap;

use crate::model::{Key, Result, ResumePosition};
use crate::storage::backend::{Connection, execute_batched, query, values};
use crate::storage::{LogWriter, Store};

async fn read(connection: &mut Connection, source: Key) -> Result<BTreeMap<String, ResumePosition>> {
    let select = query("SELECT part, next, is_lower_bound FROM input_positions WHERE source = $1", values![source]);
    let rows = select.fetch_all(connection).await?;
    rows.iter()
        .map(|row| {
            let position = ResumePosition { next: row.integer("next")?, is_lower_bound: row.flag("is_lower_bound")? };
            Ok((row.string("part")?, position))
        })
        .collect()
}

impl Store {
    /// The positions of a source's input, by partition.
    pub async fn input_positions(&self, source: Key) -> Result<BTreeMap<String, ResumePosition>> {
        read(&mut self.readers.acquire().await?, source).await
    }
}

impl LogWriter {
    pub async fn input_positions(&mut self, source: Key) -> Result<BTreeMap<String, ResumePosition>> {
        read(&mut self.transaction, source).await
    }

    pub async fn write_input_positions(&mut self, source: Key, positions: &[(&str, ResumePosition)]) -> Result<()> {
        let sql = "INSERT INTO input_positions (source, part, next, is_lower_bound) VALUES {}
            ON CONFLICT (source, part) DO UPDATE SET next = excluded.next, is_lower_bound = excluded.is_lower_bound";
        let rows = positions.iter().map(|(partition, it)| values![source, *partition, it.next, it.is_lower_bound]);
        execute_batched(&mut self.transaction, sql, &[], rows.collect()).await.map(drop)
    }

    /// Notes that a source will from now on handle messages without writing their positions.
    pub async fn loosen_input_positions(&mut self, source: Key) -> Result<()> {
        let update = query("UPDATE input_positions SET is_lower_bound = 1 WHERE source = $1", values![source]);
        Ok(update.execute(&mut self.transaction).await.map(drop)?)
    }
}
