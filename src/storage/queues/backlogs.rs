//! Measuring queues, and cutting back those that are over their bounds.

use crate::model::{BacklogBound, Key, Label, Overflow, Owner, Result, Timestamp, now};
use crate::storage::backend::{Row, query, values};
use crate::storage::{LogWriter, Store};

/// The most notifications that one statement drops or moves, which keeps its transaction short.
const CUT_BATCH_ROWS: usize = 10_000;

/// Selects up to `$3` notifications beyond the first `$4` that a bound would keep. Higher priorities are kept first.
/// Within a priority, `ASC` keeps the oldest and `DESC` keeps the newest. Replayed dead letters and the queue's notice
/// of drops do not count against a bound.
macro_rules! beyond {
    ($order:literal) => {
        concat!(
            "(SELECT position FROM notifications WHERE consumer = $1 AND failed IS NULL AND (expires IS NULL OR expires > $2)
                AND replayed = 0
                AND position <> COALESCE((SELECT notice FROM queues WHERE consumer = $1), 0) ORDER BY priority DESC, position ",
            $order,
            " LIMIT $3 OFFSET $4)"
        )
    };
}

/// Which notifications of a queue to drop.
#[derive(Clone, Copy)]
pub enum DropSelection {
    /// Those of the backlog that are beyond its bound.
    BeyondBound(BacklogBound),
    /// The dead letters that failed before a time.
    DeadBefore(Timestamp),
}

/// The notifications of one queue that have the same label, and are either all dead letters or all in the backlog.
pub struct QueueGroup {
    pub consumer: Key,
    pub label: Label,
    pub is_dead: bool,
    pub count: u64,
    pub oldest: Timestamp,
}

impl LogWriter {
    /// Deletes one batch of the selection, and returns the label of each deleted notification.
    pub async fn drop_notifications(&mut self, consumer: Key, selection: DropSelection) -> Result<Vec<Label>> {
        let statement = match selection {
            DropSelection::BeyondBound(BacklogBound { limit, policy }) => {
                let sql = match policy {
                    Overflow::DropNewest => {
                        concat!("DELETE FROM notifications WHERE position IN ", beyond!("ASC"), " RETURNING label")
                    }
                    _ => concat!("DELETE FROM notifications WHERE position IN ", beyond!("DESC"), " RETURNING label"),
                };
                query(sql, values![consumer, now(), CUT_BATCH_ROWS, limit])
            }
            DropSelection::DeadBefore(cutoff) => {
                let sql = "DELETE FROM notifications WHERE position IN (
                    SELECT position FROM notifications WHERE consumer = $1 AND failed IS NOT NULL AND failed < $2 LIMIT $3) RETURNING label";
                query(sql, values![consumer, cutoff, CUT_BATCH_ROWS])
            }
        };
        statement.fetch_all(&mut self.transaction).await?.iter().map(Row::label).collect()
    }
}

impl Store {
    pub async fn backlog_exceeds(&self, consumer: Key, limit: usize) -> Result<bool> {
        let sql = concat!("SELECT position FROM ", beyond!("ASC"), " AS excess");
        Ok(query(sql, values![consumer, now(), 1_usize, limit]).fetch_optional(&self.readers).await?.is_some())
    }

    /// Whether a queue holds nothing but its notice of drops, or its endpoint has said that it wants no more.
    pub async fn is_drained_or_disabled(&self, consumer: Key) -> Result<bool> {
        let sql = "SELECT consumer FROM queues q WHERE consumer = $1 AND (disabled = 1 OR (
            NOT EXISTS (SELECT 1 FROM notifications WHERE consumer = $1 AND failed IS NULL AND position <> COALESCE(q.notice, 0)) AND
            NOT EXISTS (SELECT 1 FROM notifications WHERE consumer = $1 AND failed IS NOT NULL AND position <> COALESCE(q.notice, 0))))";
        Ok(query(sql, values![consumer]).fetch_optional(&self.readers).await?.is_some())
    }

    /// Turns one batch of the oldest notifications beyond `limit` into dead letters, and returns the label of each.
    pub async fn dead_letter_overflow(&self, consumer: Key, limit: usize) -> Result<Vec<Label>> {
        let sql = concat!(
            "UPDATE notifications SET failed = $2, reason = 'the backlog was over its `limit`' WHERE position IN ",
            beyond!("DESC"),
            " RETURNING label"
        );
        query(sql, values![consumer, now(), CUT_BATCH_ROWS, limit])
            .fetch_all(&self.writers)
            .await?
            .iter()
            .map(Row::label)
            .collect()
    }

    pub async fn queues_with_dead_letters_before(&self, cutoff: Timestamp) -> Result<Vec<Key>> {
        let sql = "SELECT DISTINCT consumer FROM notifications WHERE failed IS NOT NULL AND failed < $1";
        query(sql, values![cutoff]).fetch_all(&self.readers).await?.iter().map(|row| row.key("consumer")).collect()
    }

    /// How many undelivered notifications each sender has, dead letters included.
    pub async fn backlogs_by_sender(&self) -> Result<Vec<(Owner, u64)>> {
        let rows = query("SELECT sender, COUNT(*) AS length FROM notifications GROUP BY sender", []);
        let backlog = |row: &Row| Ok((row.parsed("sender")?, row.amount("length")?));
        rows.fetch_all(&self.readers).await?.iter().map(backlog).collect()
    }

    /// Counts the notifications of all queues that have not expired.
    pub async fn queue_groups(&self) -> Result<Vec<QueueGroup>> {
        let sql = "SELECT consumer, label, COUNT(failed) AS dead, COUNT(*) AS length, MIN(queued) AS oldest FROM notifications
                   WHERE expires IS NULL OR expires > $1 GROUP BY consumer, label, failed IS NULL";
        let group = |row: &Row| {
            let is_dead = row.integer("dead")? > 0;
            let count = row.amount("length")?;
            Ok(QueueGroup {
                consumer: row.key("consumer")?,
                label: row.label()?,
                is_dead,
                count,
                oldest: row.time("oldest")?,
            })
        };
        query(sql, values![now()]).fetch_all(&self.readers).await?.iter().map(group).collect()
    }
}
