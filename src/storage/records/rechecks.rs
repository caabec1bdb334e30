//! When keyed records must be matched again, as a filter with `now()` may then give another result.
//!
//! A key has one row, with its earliest such time. The row may outlast the record that it was written for, which costs
//! one look at the key.

use super::catch_up_keys::{CatchUpKey, key_of_record};
use crate::engine::routing::Journal;
use crate::model::{Result, Timestamp};
use crate::storage::backend::{execute_batched, query, values};
use crate::storage::{LogWriter, Store};

/// The most keys that one transaction takes, which keeps it short.
const BATCH_ROWS: usize = 256;

impl Store {
    pub async fn has_due_rechecks(&self, now: Timestamp) -> Result<bool> {
        let any = query("SELECT source FROM rechecks WHERE due <= $1 LIMIT 1", values![now]);
        Ok(any.fetch_optional(&self.readers).await?.is_some())
    }
}

impl LogWriter {
    pub(super) async fn write_rechecks(&mut self, journal: &Journal) -> Result<()> {
        let sql = "INSERT INTO rechecks (source, record_key, due) VALUES {}
        ON CONFLICT (source, record_key) DO UPDATE SET due = excluded.due WHERE excluded.due < rechecks.due";
        let rows = journal.rechecks.iter().map(|((source, key), due)| values![*source, key.as_str(), *due]);
        execute_batched(&mut self.transaction, sql, &[], rows.collect()).await.map(drop)
    }

    /// Deletes one batch of the rechecks that are due, and returns those of their keys that have a current record.
    pub async fn take_due_rechecks(&mut self, now: Timestamp) -> Result<Vec<CatchUpKey>> {
        let sql = "SELECT c.source, c.record_key, r.event,
                COALESCE((SELECT size FROM event_index i WHERE i.position = r.event), 0) AS bytes
            FROM rechecks c LEFT JOIN records r ON r.source = c.source AND r.record_key = c.record_key
            WHERE c.due <= $1 ORDER BY c.due LIMIT $2";
        let (mut keys, mut taken) = (Vec::new(), Vec::new());
        for row in &query(sql, values![now, BATCH_ROWS]).fetch_all(&mut self.transaction).await? {
            taken.push(values![row.key("source")?, row.string("record_key")?.as_str()]);
            if row.optional_integer("event")?.is_some() {
                keys.push(key_of_record(row)?);
            }
        }
        let sql = "DELETE FROM rechecks WHERE (source, record_key) IN (SELECT column1, column2 FROM (VALUES {}) taken)";
        execute_batched(&mut self.transaction, sql, &[], taken).await.map(|_| keys)
    }
}
