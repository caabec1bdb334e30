//! The steps of a transaction that takes notifications from a queue: pulling, streaming, acknowledging and replaying.
//!
//! A pulled notification stays in its queue, hidden by its `leased_until`, until it is acknowledged or the lease ends.
//! A stream also sets `streamed` to how many notifications it had sent before that batch. Within a batch they go out
//! in the order of the queue, so `(streamed, -priority, position)` is the order of sending.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::class::{ClassSet, query_skipping};
use super::raw::{QueueTransaction, RawQueues};
use super::state::enable_queue;
use crate::model::{Key, Position, Result, Timestamp, now};
use crate::storage::backend::{execute_batched, in_list, query, values};

/// Moves dead letters back into the backlog, unless they have expired or cannot be replayed.
macro_rules! replay {
    ($and:literal) => {
        concat!(
            "UPDATE notifications AS n SET failed = NULL, reason = NULL, replayed = 1, attempts = 0, leased_until = 0, streamed = NULL
             WHERE consumer = $1 AND failed IS NOT NULL AND replayable = 1 AND queued >= $2 AND queued <= $3
                AND (expires IS NULL OR expires > $4) ",
            $and
        )
    };
}

impl QueueTransaction {
    /// Locks the queue's row, so that pulls of one queue take turns. Returns the number of the queue's latest stream,
    /// or `None` if the queue is deleted.
    pub async fn lock_queue(&mut self) -> Result<Option<i64>> {
        self.update_stream("UPDATE queues SET stream = stream WHERE consumer = $1 RETURNING stream").await
    }

    /// Locks the queue's row and numbers a new stream, which takes over from any earlier one.
    pub async fn start_stream(&mut self) -> Result<i64> {
        let sql = "UPDATE queues SET stream = stream + 1 WHERE consumer = $1 RETURNING stream";
        Ok(self.update_stream(sql).await?.unwrap_or(0))
    }

    async fn update_stream(&mut self, sql: &'static str) -> Result<Option<i64>> {
        let mut rows = query(sql, values![self.consumer]).fetch_all(&mut self.connection).await?;
        rows.pop().map(|row| row.integer("stream")).transpose()
    }

    /// Hides notifications from the queue's head for a while. A stream passes how many it has sent before these.
    pub async fn lease(&mut self, positions: Vec<Position>, duration: Duration, streamed: Option<usize>) -> Result<()> {
        let sql =
            "UPDATE notifications SET leased_until = (SELECT ms FROM clock) + $1, streamed = $2 WHERE position IN";
        execute_batched(&mut self.connection, sql, &values![duration, streamed], in_list(positions)).await.map(drop)
    }

    /// Deletes notifications, and returns how many were still there.
    pub async fn delete(&mut self, positions: Vec<Position>) -> Result<u64> {
        let sql = "DELETE FROM notifications WHERE position IN";
        execute_batched(&mut self.connection, sql, &[], in_list(positions)).await
    }

    /// Deletes what the previous stream sent, up to and including the notification at `last`.
    pub async fn delete_streamed_through(&mut self, last: Position, skipped: &ClassSet) -> Result<()> {
        let sql = "DELETE FROM notifications WHERE position IN (SELECT n.position FROM notifications n, notifications l
            WHERE l.position = $2 AND n.consumer = $1 AND n.failed IS NULL AND n.streamed IS NOT NULL {skip}
              AND (n.streamed, -n.priority, n.position) <= (l.streamed, -l.priority, l.position))";
        query_skipping(sql, skipped, values![self.consumer, last]).execute(&mut self.connection).await?;
        Ok(())
    }

    /// Puts all that a stream has sent back in the queue, as if it had not been sent.
    pub async fn reset_streamed(&mut self) -> Result<()> {
        let sql =
            "UPDATE notifications SET streamed = NULL, leased_until = 0 WHERE consumer = $1 AND streamed IS NOT NULL";
        query(sql, values![self.consumer]).execute(&mut self.connection).await?;
        Ok(())
    }

    /// Locks the queue's row, ends any backoff, and enables a disabled endpoint.
    pub async fn enable(&mut self) -> Result<()> {
        let consumer = self.consumer;
        enable_queue(&mut self.connection, consumer).await
    }

    /// Replays those of the dead letters at `positions` that were queued in a period, and returns how many.
    pub async fn replay_at(&mut self, positions: Vec<Position>, queued: &RangeInclusive<Timestamp>) -> Result<u64> {
        let parameters = values![self.consumer, *queued.start(), *queued.end(), now()];
        execute_batched(&mut self.connection, replay!("AND position IN"), &parameters, in_list(positions)).await
    }

    /// Replays all dead letters that were queued in a period, and returns how many.
    pub async fn replay_all(&mut self, queued: &RangeInclusive<Timestamp>, skipped: &ClassSet) -> Result<u64> {
        let parameters = values![self.consumer, *queued.start(), *queued.end(), now()];
        Ok(query_skipping(replay!("{skip}"), skipped, parameters).execute(&mut self.connection).await?)
    }
}

impl RawQueues {
    /// Ends the leases of what a stream has sent, unless a later stream has taken over. The order of sending is kept,
    /// for a client that resumes.
    pub async fn close_stream(&self, consumer: Key, number: i64) -> Result<()> {
        let mut transaction = self.store.writers.begin().await?;
        let lock =
            query("UPDATE queues SET stream = stream WHERE consumer = $1 AND stream = $2", values![consumer, number]);
        if lock.execute(&mut transaction).await? > 0 {
            let sql = "UPDATE notifications SET leased_until = 0 WHERE consumer = $1 AND streamed IS NOT NULL";
            query(sql, values![consumer]).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }
}
