//! What a consumer takes from its own queue: pulling, streaming and acknowledging.
//!
//! A pull leases notifications, which hides them from other pulls until they are acknowledged or the lease ends. A
//! stream is a series of pulls under one number. A queue has one stream at a time, and opening another ends the earlier
//! one.

use std::time::Duration;

use super::{Queues, may_leave};
use crate::engine::access::Cleared;
use crate::engine::routing::ExitCheck;
use crate::model::{DeliveryStep, Key, NotificationId, Originals, QueuedNotification, Result};
use crate::storage::{Durability, HeadLimits, QueueEntry};

/// How many bytes of data one pull takes, unless its first notification alone has more.
const MAX_PULLED_BYTES: usize = 16 << 20;

/// How much one pull takes, and for how long.
pub struct PullOptions {
    pub max_count: usize,
    /// How long the notifications stay hidden from other pulls.
    pub lease: Duration,
    /// The events that are wanted as their original bytes.
    pub originals: Originals,
    /// The stream that the pull belongs to, if any.
    pub stream: Option<StreamProgress>,
}

/// How far a stream has got.
#[derive(Clone, Copy)]
pub struct StreamProgress {
    /// The number that [`Queues::open_stream`] gave it.
    pub number: i64,
    /// How many notifications it has sent.
    pub sent: usize,
}

impl Queues {
    /// Leases the head of a queue, and returns it. Returns `None` if the pull belongs to a stream, and a later stream
    /// has taken over.
    pub async fn pull(
        &self,
        check: ExitCheck<'_>,
        options: PullOptions,
    ) -> Result<Option<Vec<Cleared<QueuedNotification>>>> {
        let PullOptions { max_count, lease, originals, stream } = options;
        self.review(check).await?;
        let counts = |entry: &QueueEntry| may_leave(check, entry);

        // A first look spares the polls of an empty queue a write transaction.
        let mut reader = self.raw.reader(check.consumer.key).await?;
        let first = reader.head(HeadLimits { max_count: 1, max_bytes: 0, may_lag: false }, &counts, |_| false).await?;
        if first.entries.is_empty() && first.next_size.is_none() {
            let Some(stream) = stream else { return Ok(Some(Vec::new())) };
            return Ok(reader.is_latest_stream(stream.number).await?.then(Vec::new));
        }

        // A lease that a power cut undoes only returns its notifications early.
        let mut transaction = self.raw.begin_after(reader, Durability::Deferred).await?;
        if stream.is_some_and(|stream| Some(stream.number) != transaction.latest_stream) {
            return Ok(None);
        }
        let max_bytes = first.next_size.unwrap_or(0).max(MAX_PULLED_BYTES);
        let limits = HeadLimits { max_count, max_bytes, may_lag: false };
        let head = transaction.lease_head(limits, &counts, lease, stream.map(|stream| stream.sent)).await?;
        transaction.record(&head.entries, &check.recipient()?, DeliveryStep::Sent).await?;
        transaction.commit().await?;
        Ok(Some(self.load(check, head, originals).await?.items))
    }

    /// Deletes notifications or dead letters, and returns how many were still there. One that is withheld stays, and is
    /// not counted.
    pub async fn acknowledge(&self, check: ExitCheck<'_>, ids: &[NotificationId]) -> Result<u64> {
        self.review(check).await?;
        let mut transaction = self.raw.begin(check.consumer.key, Durability::Synced).await?;
        let mut deleted = transaction.delete(ids, &|entry| may_leave(check, entry)).await?;
        let count = deleted.len() as u64;
        deleted.retain(|entry| !entry.is_dead());
        transaction.record(&deleted, &check.recipient()?, DeliveryStep::Delivered).await?;
        transaction.commit().await?;
        Ok(count)
    }

    /// Opens a stream, and returns its number. `last` is the last notification that the client got from the previous
    /// stream. It is acknowledged with all that were sent before it, and the rest go back into the queue.
    pub async fn open_stream(&self, check: ExitCheck<'_>, last: Option<&NotificationId>) -> Result<i64> {
        self.review(check).await?;
        let mut transaction = self.raw.begin(check.consumer.key, Durability::Synced).await?;
        let (number, received) = transaction.start_stream(last, &|entry| may_leave(check, entry)).await?;
        transaction.record(&received, &check.recipient()?, DeliveryStep::Delivered).await?;
        transaction.commit().await?;
        Ok(number)
    }

    /// Ends the leases of what a stream has sent, so that it can be pulled at once. A client can still resume the
    /// stream.
    pub async fn close_stream(&self, consumer: Key, number: i64) -> Result<()> {
        self.raw.close_stream(consumer, number).await
    }
}
