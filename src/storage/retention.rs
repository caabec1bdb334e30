//! Deleting rows that are past their retention.
//!
//! Each method deletes one bounded batch, and returns whether there may be more. None takes the log's lock.

use crate::model::{Result, Timestamp};
use crate::storage::Store;
use crate::storage::backend::{query, values};

/// Keeps each transaction short.
const DELETE_BATCH_ROWS: usize = 2000;

impl Store {
    /// Runs `sql` with a time as `$1` and the batch size as `$2`. Returns whether the batch was full.
    async fn delete_batch(&self, sql: &'static str, time: Timestamp) -> Result<bool> {
        let deleted = query(sql, values![time, DELETE_BATCH_ROWS]).execute(&self.writers).await?;
        Ok(deleted == DELETE_BATCH_ROWS as u64)
    }

    /// Deletes expired notifications, and events that arrived before `cutoff` and that nothing needs any more. An event
    /// is needed while it is a current or a sent record, is in a queue or a window, or lies ahead of a replay that has
    /// moved in the last ten minutes. After the last batch, the topics of deleted events go too, and so do expired
    /// nonces.
    pub async fn delete_outdated(&self, now: Timestamp, cutoff: Timestamp) -> Result<bool> {
        let expired = "DELETE FROM notifications WHERE position IN (SELECT position FROM notifications WHERE expires <= $1 LIMIT $2)";
        let old = "DELETE FROM events WHERE position IN (SELECT position FROM events e
            WHERE received < $1 AND NOT EXISTS (SELECT 1 FROM notifications n WHERE n.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM notifications n WHERE n.shown = e.position)
            AND NOT EXISTS (SELECT 1 FROM records r WHERE r.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM holdings h WHERE h.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM inputs i WHERE i.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM replays r
                WHERE (r.time IS NOT NULL OR r.position < e.position) AND r.since <= e.time
                AND r.moved > (SELECT ms FROM clock) - 600000) LIMIT $2)";
        let has_more = self.delete_batch(expired, now).await? | self.delete_batch(old, cutoff).await?;
        if !has_more {
            let sql = "DELETE FROM topics WHERE NOT EXISTS (SELECT 1 FROM events e WHERE e.position = topics.event)";
            query(sql, []).execute(&self.writers).await?;
            query("DELETE FROM nonces WHERE expires < $1", values![now]).execute(&self.writers).await?;
        }
        Ok(has_more)
    }

    pub async fn delete_audit_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM audit WHERE number IN (SELECT number FROM audit WHERE time < $1 LIMIT $2)";
        self.delete_batch(sql, cutoff).await
    }

    pub async fn delete_receipts_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM receipts WHERE name IN (SELECT name FROM receipts WHERE time < $1 LIMIT $2)";
        self.delete_batch(sql, cutoff).await
    }

    pub async fn delete_arrivals_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM arrivals WHERE id IN (SELECT id FROM arrivals WHERE time < $1 LIMIT $2)";
        self.delete_batch(sql, cutoff).await
    }

    pub async fn delete_tombstones_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM former_records WHERE (source, record_key) IN (SELECT source, record_key FROM former_records WHERE seen < $1 LIMIT $2)";
        self.delete_batch(sql, cutoff).await
    }
}
