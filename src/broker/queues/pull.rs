//! What a consumer takes from its own queue: pulling, streaming and acknowledging.
//!
//! A pull leases notifications, which hides them from other pulls until they are acknowledged or the lease ends. A
//! stream is a series of pulls under one number. A queue has one stream at a time, and opening another ends the earlier
//! one.

use std::time::Duration;

use super::Queues;
use super::withheld::{WithheldFilter, released_positions};
use crate::engine::access::Cleared;
use crate::engine::routing::ReleaseCheck;
use crate::model::{Key, NotificationId, Originals, QueuedNotification, Result};
use crate::storage::QueuePart;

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
        release: ReleaseCheck<'_>,
        options: PullOptions,
    ) -> Result<Option<Vec<Cleared<QueuedNotification>>>> {
        let PullOptions { max_count, lease, originals, stream } = options;
        self.review(release).await?;
        let mut filter = WithheldFilter::new(release, QueuePart::Backlog);

        // A first look, which reads no data, spares the polls of an empty queue a write transaction.
        let mut reader = self.raw.reader(release.consumer.key).await?;
        let first = filter.head(&mut reader, 1, 0, Originals::None).await?;
        if first.items.is_empty() && first.next_size.is_none() {
            let Some(stream) = stream else { return Ok(Some(Vec::new())) };
            return Ok(reader.is_latest_stream(stream.number).await?.then(Vec::new));
        }
        drop(reader);

        let mut transaction = self.raw.begin(release.consumer.key).await?;
        let latest_stream = transaction.lock_queue().await?;
        if stream.is_some_and(|stream| Some(stream.number) != latest_stream) {
            return Ok(None);
        }
        let max_bytes = first.next_size.unwrap_or(0).max(MAX_PULLED_BYTES);
        let pulled = filter.head(&mut transaction, max_count, max_bytes, originals).await?.items;
        let positions = pulled.iter().map(|queued| queued.id.position).collect();
        transaction.lease(positions, lease, stream.map(|stream| stream.sent)).await?;
        transaction.commit().await?;
        Ok(Some(pulled))
    }

    /// Deletes notifications or dead letters, and returns how many were still there. One that is withheld stays, and is
    /// not counted.
    pub async fn acknowledge(&self, release: ReleaseCheck<'_>, ids: &[NotificationId]) -> Result<u64> {
        self.review(release).await?;
        let mut reader = self.raw.reader(release.consumer.key).await?;
        let positions = released_positions(release, &mut reader, ids).await?;
        drop(reader);

        let mut transaction = self.raw.begin(release.consumer.key).await?;
        let deleted = transaction.delete(positions).await?;
        transaction.commit().await?;
        Ok(deleted)
    }

    /// Opens a stream, and returns its number. `last` is the last notification that the client got from the previous
    /// stream. It is acknowledged with all that were sent before it, and the rest go back into the queue.
    pub async fn open_stream(&self, release: ReleaseCheck<'_>, last: Option<&NotificationId>) -> Result<i64> {
        self.review(release).await?;
        let mut transaction = self.raw.begin(release.consumer.key).await?;
        let number = transaction.start_stream().await?;
        let last = last.map_or(&[][..], std::slice::from_ref);
        if let Some(last) = released_positions(release, &mut transaction, last).await?.pop() {
            let mut filter = WithheldFilter::new(release, QueuePart::Backlog);
            let withheld = filter.find_withheld(&mut transaction).await?;
            transaction.delete_streamed_through(last, withheld).await?;
        }
        transaction.reset_streamed().await?;
        transaction.commit().await?;
        Ok(number)
    }

    /// Ends the leases of what a stream has sent, so that it can be pulled at once. A client can still resume the
    /// stream.
    pub async fn close_stream(&self, consumer: Key, number: i64) -> Result<()> {
        self.raw.close_stream(consumer, number).await
    }
}
