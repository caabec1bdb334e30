//! The steps of a transaction that takes notifications from a queue: pulling, streaming, acknowledging and replaying.
//!
//! A pulled notification stays in its queue, hidden by its `leased_until`, until it is acknowledged or the lease ends.
//! A stream also sets `streamed` to how many notifications it had sent before that batch. Within a batch they go out
//! in the order of the queue, so `(streamed, lane, position)` is the order of sending.

use std::ops::RangeInclusive;
use std::time::Duration;

use hashbrown::HashSet;

use super::chunks::{Lanes, lane_of};
use super::entry::{Progress, QueueEntry};
use super::raw::{QueueTransaction, RawQueues};
use super::read::{EntryFilter, HeadBuilder, HeadLimits, StoredHead};
use super::rewrite::{Edit, Rewrite, edit_at, edit_chunks, edit_lanes};
use super::state::enable_queue;
use crate::model::{Key, NotificationId, Position, Result, Timestamp, now};
use crate::storage::backend::{Durability, query, values};

/// Moves a dead letter that was queued in a period back into the backlog, unless it has expired or cannot be replayed.
fn replay(entry: &mut QueueEntry, queued: &RangeInclusive<Timestamp>, count: &mut u64) -> Edit {
    if !entry.is_dead() || entry.progress.is_unmatched || !queued.contains(&entry.queued) || entry.has_expired(now()) {
        return Edit::Unchanged;
    }
    entry.progress = Progress { is_replayed: true, reviewed: entry.progress.reviewed, ..Progress::default() };
    *count += 1;
    Edit::Changed
}

/// An entry's place in the order in which the latest stream has sent the backlog.
fn streaming_order(entry: &QueueEntry) -> Option<(usize, i64, Position)> {
    Some((entry.progress.streamed.filter(|_| !entry.is_dead())?, lane_of(entry), entry.position()))
}

impl QueueTransaction {
    pub(super) async fn edit_at(
        &mut self,
        positions: impl IntoIterator<Item = Position>,
        edit: impl FnMut(&mut QueueEntry) -> Edit,
    ) -> Result<()> {
        let wanted = positions.into_iter().map(|position| (self.consumer, position)).collect();
        edit_at(&mut self.connection, wanted, edit).await
    }

    /// Edits the entries that have these ids and are visible. An id counts only if its event is right too, so guessing
    /// a position is not enough.
    async fn edit_named(
        &mut self,
        ids: &[NotificationId],
        is_visible: EntryFilter<'_>,
        mut edit: impl FnMut(&mut QueueEntry) -> Edit,
    ) -> Result<()> {
        let named: HashSet<_> = ids.iter().collect();
        let edit = |entry: &mut QueueEntry| match named.contains(&entry.id) && is_visible(entry) {
            true => edit(entry),
            false => Edit::Unchanged,
        };
        self.edit_at(Vec::from_iter(ids.iter().map(|id| id.position)), edit).await
    }

    /// Edits the entries that the latest stream has sent.
    async fn edit_streamed(&mut self, mut edit: impl FnMut(&mut QueueEntry) -> Edit) -> Result<()> {
        let select =
            query("SELECT position FROM chunks WHERE consumer = $1 AND has_streamed = 1", values![self.consumer]);
        let rows = select.fetch_all(&mut self.connection).await?;
        let chunks = rows.iter().map(|row| row.position("position")).collect::<Result<_>>()?;
        let edit =
            |entry: &mut QueueEntry| if entry.progress.streamed.is_some() { edit(entry) } else { Edit::Unchanged };
        edit_chunks(&mut self.connection, chunks, edit).await
    }

    /// Takes the queue's head, and hides it from other reads for a while. A stream passes how many notifications it has
    /// sent before these.
    pub async fn lease_head(
        &mut self,
        limits: HeadLimits,
        is_visible: EntryFilter<'_>,
        duration: Duration,
        streamed: Option<usize>,
    ) -> Result<StoredHead> {
        let clock = query("SELECT ms + $1 AS until FROM clock", values![duration]);
        let until = clock.fetch_one(&mut self.connection).await?.integer("until")?;
        let mut builder = HeadBuilder::new(self.consumer, self.view, limits, is_visible);
        let mut rewrite = Rewrite::default();
        while let Some(chunk) = builder.next_chunk(&mut self.connection).await? {
            rewrite.edit(chunk, |entry| {
                if !builder.offer(entry, |_| false) {
                    return Edit::Unchanged;
                }
                entry.progress.leased_until = until;
                entry.progress.streamed = streamed;
                Edit::Changed
            });
        }
        builder.head.entries.iter_mut().for_each(|entry| entry.progress.streamed = streamed);
        rewrite.write(&mut self.connection).await.map(|()| builder.head)
    }

    /// Deletes notifications or dead letters, and returns those that were still there.
    pub async fn delete(&mut self, ids: &[NotificationId], is_visible: EntryFilter<'_>) -> Result<Vec<QueueEntry>> {
        let mut deleted = Vec::new();
        let delete = |entry: &mut QueueEntry| {
            deleted.push(entry.clone());
            Edit::Removed
        };
        self.edit_named(ids, is_visible, delete).await?;
        Ok(deleted)
    }

    /// Numbers a new stream, which takes over from any earlier one. What that one sent up to and including `last` is
    /// deleted. The rest goes back in the queue, as if it had not been sent. Returns the number, and what was deleted.
    pub async fn start_stream(
        &mut self,
        last: Option<&NotificationId>,
        is_visible: EntryFilter<'_>,
    ) -> Result<(i64, Vec<QueueEntry>)> {
        let number = self.latest_stream.map_or(0, |latest| latest + 1);
        let sql = "UPDATE queues SET stream = $2 WHERE consumer = $1";
        query(sql, values![self.consumer, number]).execute(&mut self.connection).await?;

        let mut received = None;
        let find = |entry: &mut QueueEntry| {
            received = streaming_order(entry);
            Edit::Unchanged
        };
        self.edit_named(last.map_or(&[], std::slice::from_ref), is_visible, find).await?;
        let mut deleted = Vec::new();
        let settle = |entry: &mut QueueEntry| {
            if streaming_order(entry).is_some_and(|place| Some(place) <= received) && is_visible(entry) {
                deleted.push(entry.clone());
                return Edit::Removed;
            }
            entry.progress.streamed = None;
            entry.progress.leased_until = 0;
            Edit::Changed
        };
        self.edit_streamed(settle).await?;
        Ok((number, deleted))
    }

    /// Ends any backoff, and enables a disabled endpoint.
    pub async fn enable(&mut self) -> Result<()> {
        let consumer = self.consumer;
        enable_queue(&mut self.connection, consumer).await
    }

    /// Replays the dead letters that were queued in a period, or only those of them that have `ids`. Returns how many.
    pub async fn replay(
        &mut self,
        ids: Option<&[NotificationId]>,
        queued: &RangeInclusive<Timestamp>,
        is_visible: EntryFilter<'_>,
    ) -> Result<u64> {
        let consumer = self.consumer;
        let mut count = 0;
        match ids {
            Some(ids) => self.edit_named(ids, is_visible, |entry| replay(entry, queued, &mut count)).await?,
            None => {
                let edit = |entry: &mut QueueEntry| match is_visible(entry) {
                    true => replay(entry, queued, &mut count),
                    false => Edit::Unchanged,
                };
                edit_lanes(&mut self.connection, consumer, Lanes::DEAD_LETTERS, edit).await?;
            }
        }
        Ok(count)
    }
}

impl RawQueues {
    /// Ends the leases of what a stream has sent, unless a later stream has taken over. The order of sending is kept,
    /// for a client that resumes.
    pub async fn close_stream(&self, consumer: Key, number: i64) -> Result<()> {
        let mut transaction = self.begin(consumer, Durability::Deferred).await?;
        if transaction.latest_stream == Some(number) {
            let release = |entry: &mut QueueEntry| {
                entry.progress.leased_until = 0;
                Edit::Changed
            };
            transaction.edit_streamed(release).await?;
        }
        transaction.commit().await
    }
}
