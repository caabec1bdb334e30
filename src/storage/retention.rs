//! Deleting rows that are past their retention.
//!
//! All of it is done in short transactions, and none takes the log's lock. A method that returns a flag has deleted one
//! batch, and says whether there may be more.

use std::collections::BTreeSet;

use super::events::rewrite_segment;
use super::queues::{chunks_referring_to, lock_intake, visit_entries};
use crate::model::{Position, Result, Timestamp};
use crate::storage::Store;
use crate::storage::backend::{Durability, Row, execute_batched, in_list, query, values};

/// How many segments one step looks at.
const STEP_SEGMENTS: usize = 256;
/// Keeps each transaction short.
const DELETE_BATCH_ROWS: usize = 2000;

/// A segment whose events are all past their retention.
struct OldSegment {
    first: Position,
    last: Position,
    count: usize,
}

impl Store {
    /// Runs `sql` with a time as `$1` and the batch size as `$2`. Returns whether the batch was full.
    async fn delete_batch(&self, sql: &'static str, time: Timestamp) -> Result<bool> {
        let deleted = query(sql, values![time, DELETE_BATCH_ROWS]).execute(&self.writers).await?;
        Ok(deleted == DELETE_BATCH_ROWS as u64)
    }

    /// Deletes expired notifications and nonces, and the events that arrived before `cutoff` and that nothing needs any
    /// more. An event is needed while it is a current or a sent record, is in a queue or a window, or lies ahead of a
    /// replay that has moved in the last ten minutes.
    pub async fn delete_outdated(&self, now: Timestamp, cutoff: Timestamp) -> Result<()> {
        self.delete_expired(now).await?;
        query("DELETE FROM nonces WHERE expires < $1", values![now]).execute(&self.writers).await?;
        // A tally that is applied later could make a deleted event the last on its topic.
        self.apply_tallies().await?;
        let newest = query("SELECT MAX(position + 0) AS position FROM segments WHERE earliest < $1", values![cutoff]);
        let Some(newest) = newest.fetch_one(&self.readers).await?.optional_integer("position")? else { return Ok(()) };
        let mut after = Position(0);
        loop {
            let segments = self.old_segments(after, Position(newest), cutoff).await?;
            let Some((first, last)) = segments.first().zip(segments.last()) else { return Ok(()) };
            let needed = self.needed_events(first.first, last.last).await?;
            self.delete_events(&segments, &needed).await?;
            after = last.last;
        }
    }

    /// The next segments whose events all arrived before `cutoff`, and that no replay has yet to read.
    async fn old_segments(&self, after: Position, up_to: Position, cutoff: Timestamp) -> Result<Vec<OldSegment>> {
        let sql =
            "SELECT position, last, count FROM segments s WHERE position > $1 AND position <= $2 AND latest + 0 < $3
            AND NOT EXISTS (SELECT 1 FROM replays r
                WHERE (r.time IS NOT NULL OR r.position < s.last) AND r.moved > (SELECT ms FROM clock) - 600000
                AND (r.since <= s.latest OR r.since <= (
                    SELECT MAX(time + 0) FROM event_index i WHERE i.position >= s.position AND i.position <= s.last)))
            ORDER BY position LIMIT $4";
        let decode = |row: &Row| {
            Ok(OldSegment {
                first: row.position("position")?,
                last: row.position("last")?,
                count: row.amount("count")?,
            })
        };
        query(sql, values![after, up_to, cutoff, STEP_SEGMENTS])
            .fetch_all(&self.readers)
            .await?
            .iter()
            .map(decode)
            .collect()
    }

    /// The events from `first` to `last` that something refers to.
    ///
    /// Commits go on meanwhile. But they queue an old event only if a replay, a record or a window still has it. So the
    /// queues are read after those, and an event that is found in none can no longer come to be needed.
    async fn needed_events(&self, first: Position, last: Position) -> Result<BTreeSet<Position>> {
        let sql = "SELECT event FROM records WHERE event >= $1 AND event <= $2
            UNION SELECT event FROM holdings WHERE event >= $1 AND event <= $2
            UNION SELECT event FROM inputs WHERE event >= $1 AND event <= $2";
        let rows = query(sql, values![first, last]).fetch_all(&self.readers).await?;
        let mut needed = rows.iter().map(|row| row.position("event")).collect::<Result<BTreeSet<_>>>()?;
        self.distribute().await?;
        visit_entries(&mut self.readers.acquire().await?, chunks_referring_to(first, last), |entry| {
            needed.extend(entry.events().filter(|event| (first..=last).contains(event)));
        })
        .await?;
        Ok(needed)
    }

    /// Deletes the events of segments, but for the `needed`, with the rows that belong to them.
    async fn delete_events(&self, segments: &[OldSegment], needed: &BTreeSet<Position>) -> Result<()> {
        let needed_in = |segment: &OldSegment| needed.range(segment.first..=segment.last).count();
        let shrinking: Vec<_> = segments.iter().filter(|segment| needed_in(segment) < segment.count).collect();
        let Some((first, last)) = shrinking.first().zip(shrinking.last()) else { return Ok(()) };
        let mut transaction = self.writers.begin_with(Durability::Deferred).await?;
        // This keeps two gateways from deleting the same rows in different orders.
        lock_intake(&mut transaction).await?;
        let (unneeded, partly_needed): (Vec<&OldSegment>, Vec<_>) = shrinking.iter().partition(|it| needed_in(it) == 0);
        let unneeded = in_list(unneeded.iter().map(|segment| segment.first));
        execute_batched(&mut transaction, "DELETE FROM segments WHERE position IN", &[], unneeded).await?;
        for segment in partly_needed {
            let keep = |position, event| needed.contains(&position).then_some(event);
            rewrite_segment(&mut transaction, segment.first, keep).await?;
        }

        let is_deleted = |event: &Position| {
            let segment = shrinking.get(shrinking.partition_point(|segment| segment.last < *event));
            segment.is_some_and(|segment| segment.first <= *event) && !needed.contains(event)
        };
        macro_rules! rows_by {
            ($table:literal, $column:literal) => {
                (
                    concat!("SELECT ", $column, " AS event FROM ", $table, " WHERE ", $column, " BETWEEN $1 AND $2"),
                    concat!("DELETE FROM ", $table, " WHERE ", $column, " IN"),
                )
            };
        }
        for (select, delete) in
            [rows_by!("event_index", "position"), rows_by!("attachments", "event"), rows_by!("topics", "event")]
        {
            let rows = query(select, values![first.first, last.last]).fetch_all(&mut transaction).await?;
            let events = rows.iter().map(|row| row.position("event")).collect::<Result<Vec<_>>>()?;
            execute_batched(&mut transaction, delete, &[], in_list(events.into_iter().filter(is_deleted))).await?;
        }
        transaction.commit().await
    }

    pub async fn delete_audit_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM audit WHERE number IN (SELECT number FROM audit WHERE time < $1 LIMIT $2)";
        self.delete_batch(sql, cutoff).await
    }

    pub async fn delete_deliveries_before(&self, cutoff: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM deliveries WHERE number IN (SELECT number FROM deliveries WHERE time < $1 LIMIT $2)";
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
