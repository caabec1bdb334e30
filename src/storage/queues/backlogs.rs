//! Cutting queues back: the excess over a bound, old dead letters, and notifications that have expired.

use hashbrown::HashSet;

use super::chunks::{BATCH_CHUNKS, Lanes, lane_of};
use super::classes::{Group, visit_groups};
use super::entry::QueueEntry;
use super::intake::lock_intake;
use super::raw::QueueTransaction;
use super::rewrite::{Edit, Rewrite, edit_chunks, lock_queues};
use super::scan::Scan;
use crate::model::{BacklogBound, Key, Label, Overflow, Position, Priority, Result, Timestamp, now};
use crate::storage::backend::{Connection, Durability, fetch_batched, in_list, query, values};
use crate::storage::{LogWriter, Store};

/// The most notifications that one transaction drops or moves, which keeps it short.
const CUT_BATCH: usize = 10_000;
const OVER_LIMIT: &str = "the backlog was over its `limit`";

/// Which notifications of a queue to drop.
#[derive(Clone, Copy)]
pub enum DropSelection {
    /// Those of the backlog that are beyond its bound.
    BeyondBound(BacklogBound),
    /// The dead letters that failed before a time.
    DeadBefore(Timestamp),
}

/// The notifications of a backlog that are beyond its bound. Higher priorities are kept first.
struct Excess {
    consumer: Key,
    /// The queue's notice of drops.
    notice: Option<Position>,
    time: Timestamp,
    /// How many notifications count against the bound, by lane.
    lengths: [usize; Lanes::BACKLOG.last as usize + 1],
    limit: usize,
}

impl Excess {
    async fn measure(connection: &mut Connection, consumer: Key, limit: usize) -> Result<Self> {
        let sql = "SELECT (SELECT notice FROM queues WHERE consumer = $1) AS notice,
            (SELECT CAST(SUM(count) AS BIGINT) FROM chunks WHERE consumer = $1 AND lane <= $2) AS length";
        let row = query(sql, values![consumer, Lanes::BACKLOG.last]).fetch_one(&mut *connection).await?;
        let notice = row.optional_integer("notice")?.map(Position);
        let mut excess = Self { consumer, notice, time: now(), lengths: Default::default(), limit };
        if row.optional_integer("length")?.is_some() && row.amount::<usize>("length")? > limit {
            let mut lengths = excess.lengths;
            let counts = |entry: &QueueEntry| !entry.is_dead() && excess.counts(entry);
            let add = |Group { sample, count, .. }: Group<'_>| {
                if counts(sample) {
                    lengths[lane_of(sample) as usize] += count as usize;
                }
            };
            visit_groups(connection, Some(consumer), excess.time, counts, add).await?;
            excess.lengths = lengths;
        }
        Ok(excess)
    }

    /// Expired notifications, replayed dead letters and the notices of drops and recalls do not count against a bound.
    fn counts(&self, entry: &QueueEntry) -> bool {
        entry.priority != Priority::URGENT
            && !entry.has_expired(self.time)
            && !entry.progress.is_replayed
            && Some(entry.position()) != self.notice
    }

    fn count(&self) -> usize {
        self.lengths.iter().sum::<usize>().saturating_sub(self.limit)
    }

    /// Applies `cut` to one batch of the excess, and returns the label of each notification.
    async fn cut(
        &self,
        connection: &mut Connection,
        policy: Overflow,
        cut: impl Fn(&mut QueueEntry) -> Edit,
    ) -> Result<Vec<Label>> {
        let count = self.count().min(CUT_BATCH);
        let mut labels = Vec::new();
        let mut rewrite = Rewrite::default();
        for (lane, length) in (0..).zip(self.lengths).collect::<Vec<_>>().into_iter().rev() {
            let of_lane = length.min(count - labels.len());
            let goal = labels.len() + of_lane;
            let mut to_keep = if policy == Overflow::DropNewest { length - of_lane } else { 0 };
            let mut scan = Scan::new(self.consumer, Lanes { first: lane, last: lane });
            while labels.len() < goal
                && let Some(chunk) = scan.next(connection).await?
            {
                rewrite.edit(chunk, |entry| {
                    if !self.counts(entry) || labels.len() == goal {
                        Edit::Unchanged
                    } else if to_keep > 0 {
                        to_keep -= 1;
                        Edit::Unchanged
                    } else {
                        labels.push(entry.attributes.label.clone());
                        cut(entry)
                    }
                });
            }
        }
        rewrite.write(connection).await?;
        Ok(labels)
    }
}

impl LogWriter {
    /// Deletes one batch of the selection, and returns the label of each deleted notification.
    pub async fn drop_notifications(&mut self, consumer: Key, selection: DropSelection) -> Result<Vec<Label>> {
        self.lock_queues(vec![consumer]).await?;
        let connection = &mut self.transaction;
        match selection {
            DropSelection::BeyondBound(BacklogBound { limit, policy }) => {
                Excess::measure(connection, consumer, limit).await?.cut(connection, policy, |_| Edit::Removed).await
            }
            DropSelection::DeadBefore(cutoff) => {
                let sql =
                    "SELECT position FROM chunks WHERE consumer = $1 AND lane = $2 AND first_failure + 0 < $3 LIMIT $4";
                let select = query(sql, values![consumer, Lanes::DEAD_LETTERS.first, cutoff, BATCH_CHUNKS]);
                let rows = select.fetch_all(&mut *connection).await?;
                let chunks = rows.iter().map(|row| row.position("position")).collect::<Result<_>>()?;
                let mut labels = Vec::new();
                let drop = |entry: &mut QueueEntry| {
                    let is_old = entry.progress.failed.is_some_and(|time| time < cutoff.as_millisecond());
                    labels.extend(is_old.then(|| entry.attributes.label.clone()));
                    Edit::remove_if(is_old)
                };
                edit_chunks(connection, chunks, drop).await?;
                Ok(labels)
            }
        }
    }
}

impl Store {
    pub async fn backlog_exceeds(&self, consumer: Key, limit: usize) -> Result<bool> {
        self.distribute().await?;
        Ok(Excess::measure(&mut self.readers.begin_snapshot().await?, consumer, limit).await?.count() > 0)
    }

    /// Those of `consumers` whose endpoints are enabled and not failing, and whose backlogs may have a length.
    pub async fn posting_backlogs_of_at_least(&self, length: u64, consumers: Vec<Key>) -> Result<HashSet<Key>> {
        self.distribute().await?;
        let sql = "SELECT consumer FROM queues q WHERE disabled = 0 AND failures = 0 AND $1 <= (SELECT SUM(count) FROM (
                SELECT count FROM chunks WHERE consumer = q.consumer AND lane <= $2 LIMIT $1) first_chunks) AND consumer IN";
        let shared = values![length.cast_signed(), Lanes::BACKLOG.last];
        let connection = &mut self.readers.acquire().await?;
        Ok(fetch_batched(connection, sql, &shared, in_list(consumers), |row| row.key("consumer"))
            .await?
            .into_iter()
            .collect())
    }

    /// Those of `consumers` whose queues hold anything but dead letters.
    pub async fn queues_with_backlogs(&self, consumers: Vec<Key>) -> Result<HashSet<Key>> {
        self.distribute().await?;
        let sql = "SELECT DISTINCT consumer FROM chunks WHERE lane <= $1 AND consumer IN";
        let connection = &mut self.readers.acquire().await?;
        let shared = values![Lanes::BACKLOG.last];
        let found = fetch_batched(connection, sql, &shared, in_list(consumers), |row| row.key("consumer"));
        Ok(found.await?.into_iter().collect())
    }

    /// Turns one batch of the oldest notifications beyond `limit` into dead letters, and returns the label of each.
    pub async fn dead_letter_overflow(&self, consumer: Key, limit: usize) -> Result<Vec<Label>> {
        let view = self.distribute().await?;
        let mut transaction = QueueTransaction::begin(self, consumer, view, Durability::Synced).await?;
        let excess = Excess::measure(&mut transaction.connection, consumer, limit).await?;
        let fail = |entry: &mut QueueEntry| {
            entry.fail(excess.time, OVER_LIMIT);
            Edit::Changed
        };
        let labels = excess.cut(&mut transaction.connection, Overflow::DeadLetterOldest, fail).await?;
        transaction.commit().await?;
        Ok(labels)
    }

    pub async fn queues_with_dead_letters_before(&self, cutoff: Timestamp) -> Result<Vec<Key>> {
        let sql = "SELECT DISTINCT consumer + 0 AS consumer FROM chunks WHERE first_failure < $1";
        query(sql, values![cutoff]).fetch_all(&self.readers).await?.iter().map(|row| row.key("consumer")).collect()
    }

    /// Deletes the notifications that have expired by `time`, in short transactions.
    pub(in crate::storage) async fn delete_expired(&self, time: Timestamp) -> Result<()> {
        self.distribute().await?;
        loop {
            let sql = "SELECT consumer, position FROM chunks WHERE first_expiry <= $1 ORDER BY first_expiry LIMIT $2";
            let rows = query(sql, values![time, BATCH_CHUNKS]).fetch_all(&self.readers).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let mut transaction = self.writers.begin_with(Durability::Deferred).await?;
            lock_intake(&mut transaction).await?;
            lock_queues(&mut transaction, rows.iter().map(|row| row.key("consumer")).collect::<Result<_>>()?).await?;
            let chunks = rows.iter().map(|row| row.position("position")).collect::<Result<_>>()?;
            edit_chunks(&mut transaction, chunks, |entry| Edit::remove_if(entry.has_expired(time))).await?;
            transaction.commit().await?;
        }
    }
}
