//! Deleting what is past its time, some rows at once. Each function says whether there may be more.

use super::Store;
use super::sql::{query, values};
use crate::model::{Result, Timestamp};

/// Keeps each transaction short.
const MAX_DELETED: usize = 2000;

impl Store {
    /// `sql` takes a time as `$1`, and its limit as `$2`.
    async fn delete_some(&self, sql: &'static str, time: Timestamp) -> Result<bool> {
        let deleted = query(sql, values![time, MAX_DELETED]).execute(&self.writers).await?;
        Ok(deleted.rows_affected() == MAX_DELETED as u64)
    }

    /// Deletes some notifications that are past their lifetime, and some events that arrived before
    /// `cutoff` and are neither current, nor in a queue or a window, nor ahead of a replay that is moving.
    /// Once there are no more, the topics of deleted events go too, and so do expired nonces.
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
        let has_more = self.delete_some(expired, now).await? | self.delete_some(old, cutoff).await?;
        if !has_more {
            let sql = "DELETE FROM topics WHERE NOT EXISTS (SELECT 1 FROM events e WHERE e.position = topics.event)";
            query(sql, []).execute(&self.writers).await?;
            query("DELETE FROM nonces WHERE expires < $1", values![now]).execute(&self.writers).await?;
        }
        Ok(has_more)
    }

    pub async fn delete_audit_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM audit WHERE number IN (SELECT number FROM audit WHERE time < $1 LIMIT $2)";
        self.delete_some(sql, cutoff).await
    }

    pub async fn delete_receipts_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM receipts WHERE name IN (SELECT name FROM receipts WHERE time < $1 LIMIT $2)";
        self.delete_some(sql, cutoff).await
    }

    pub async fn delete_arrivals_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM arrivals WHERE id IN (SELECT id FROM arrivals WHERE time < $1 LIMIT $2)";
        self.delete_some(sql, cutoff).await
    }

    pub async fn delete_former_records_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM former_records WHERE (source, record_key) IN (SELECT source, record_key FROM former_records WHERE seen < $1 LIMIT $2)";
        self.delete_some(sql, cutoff).await
    }
}
