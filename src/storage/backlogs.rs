//! How long queues are, and cutting them back.

use sqlx::any::AnyRow;

use super::sql::{Columns, query, values};
use super::withheld::Sieve;
use super::{LogWriter, Store};
use crate::engine::routing::ReleaseCheck;
use crate::model::{BacklogBound, Key, Label, Overflow, Owner, Result, Timestamp, now};

/// Keeps each transaction short.
const MAX_CUT: usize = 10_000;

/// Those that count against a bound, from the one that is kept longest. `$order` says which of a priority that is.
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

#[derive(Clone, Copy)]
pub enum DropSelection {
    BeyondBound(BacklogBound),
    DeadBefore(Timestamp),
}

/// The notifications of one queue that have one label, and are all dead letters or none.
pub struct QueueGroup {
    pub consumer: Key,
    pub label: Label,
    pub is_dead: bool,
    pub count: u64,
    pub oldest: Timestamp,
}

pub struct QueueCounts {
    pub backlog: u64,
    pub oldest: Option<Timestamp>,
    pub dead_letters: u64,
}

impl LogWriter {
    /// Deletes some of it, and gives the label of each.
    pub async fn drop_notifications(&mut self, consumer: Key, excess: DropSelection) -> Result<Vec<Label>> {
        let statement = match excess {
            DropSelection::BeyondBound(BacklogBound { limit, policy }) => {
                let sql = match policy {
                    Overflow::DropNewest => {
                        concat!("DELETE FROM notifications WHERE position IN ", beyond!("ASC"), " RETURNING label")
                    }
                    _ => concat!("DELETE FROM notifications WHERE position IN ", beyond!("DESC"), " RETURNING label"),
                };
                query(sql, values![consumer, now(), MAX_CUT, limit])
            }
            DropSelection::DeadBefore(cutoff) => {
                let sql = "DELETE FROM notifications WHERE position IN (
                    SELECT position FROM notifications WHERE consumer = $1 AND failed IS NOT NULL AND failed < $2 LIMIT $3) RETURNING label";
                query(sql, values![consumer, cutoff, MAX_CUT])
            }
        };
        statement.fetch_all(&mut *self.transaction).await?.iter().map(Columns::label).collect()
    }
}

impl Store {
    pub async fn backlog_exceeds(&self, consumer: Key, limit: usize) -> Result<bool> {
        let sql = concat!("SELECT position FROM ", beyond!("ASC"), " AS excess");
        Ok(query(sql, values![consumer, now(), 1_usize, limit]).fetch_optional(&self.readers).await?.is_some())
    }

    /// Whether it has nothing but a notice of drops, or its endpoint has said that it wants no more.
    pub async fn is_drained_or_disabled(&self, consumer: Key) -> Result<bool> {
        let sql = "SELECT consumer FROM queues q WHERE consumer = $1 AND (disabled = 1 OR (
            NOT EXISTS (SELECT 1 FROM notifications WHERE consumer = $1 AND failed IS NULL AND position <> COALESCE(q.notice, 0)) AND
            NOT EXISTS (SELECT 1 FROM notifications WHERE consumer = $1 AND failed IS NOT NULL AND position <> COALESCE(q.notice, 0))))";
        Ok(query(sql, values![consumer]).fetch_optional(&self.readers).await?.is_some())
    }

    /// Makes dead letters of some of the oldest beyond the limit, and gives the label of each.
    pub async fn dead_letter_overflow(&self, consumer: Key, limit: usize) -> Result<Vec<Label>> {
        let sql = concat!(
            "UPDATE notifications SET failed = $2, reason = 'the backlog was over its `limit`' WHERE position IN ",
            beyond!("DESC"),
            " RETURNING label"
        );
        query(sql, values![consumer, now(), MAX_CUT, limit])
            .fetch_all(&self.writers)
            .await?
            .iter()
            .map(Columns::label)
            .collect()
    }

    pub async fn queues_with_dead_letters_before(&self, cutoff: Timestamp) -> Result<Vec<Key>> {
        let sql = "SELECT DISTINCT consumer FROM notifications WHERE failed IS NOT NULL AND failed < $1";
        query(sql, values![cutoff]).fetch_all(&self.readers).await?.iter().map(|row| row.key("consumer")).collect()
    }

    /// How many notifications each sender has that are not delivered.
    pub async fn backlogs_by_sender(&self) -> Result<Vec<(Owner, u64)>> {
        let rows = query("SELECT sender, COUNT(*) AS length FROM notifications GROUP BY sender", []);
        let backlog = |row: &AnyRow| Ok((row.parsed("sender")?, row.amount("length")?));
        rows.fetch_all(&self.readers).await?.iter().map(backlog).collect()
    }

    pub async fn queue_groups(&self) -> Result<Vec<QueueGroup>> {
        let sql = "SELECT consumer, label, COUNT(failed) AS dead, COUNT(*) AS length, MIN(queued) AS oldest FROM notifications
                   WHERE expires IS NULL OR expires > $1 GROUP BY consumer, label, failed IS NULL";
        let group = |row: &AnyRow| {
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

    /// Without what is held back.
    pub async fn count_queue(&self, release: ReleaseCheck<'_>) -> Result<QueueCounts> {
        self.review(release).await?;
        let mut connection = self.readers.acquire().await?;
        let mut count = async |mut sieve: Sieve<'_>, failed: &str| {
            sieve.find_withheld(&mut connection).await?;
            let sql = format!(
                "SELECT COUNT(*) AS length, COALESCE(MIN(queued), 0) AS oldest FROM notifications n
                 WHERE consumer = $1 AND failed {failed} AND (expires IS NULL OR expires > $2) {{released}}"
            );
            let row = sieve.statement(&sql, &values![release.consumer.key, now()]).fetch_one(&mut *connection).await?;
            Result::<_>::Ok((row.amount("length")?, row.time("oldest")?))
        };
        let (backlog, oldest) = count(Sieve::of_queue(release), "IS NULL").await?;
        let (dead_letters, _) = count(Sieve::of_dead_letters(release), "IS NOT NULL").await?;
        Ok(QueueCounts { backlog, oldest: (backlog > 0).then_some(oldest), dead_letters })
    }
}
