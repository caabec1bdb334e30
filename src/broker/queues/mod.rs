//! Reads queues for those who may see what is in them.
//!
//! A notification was cleared for its consumer when it was queued, but labels, claims and constraints may have changed
//! since. So every read of a queue goes through [`Queues`], which takes three steps:
//!
//! 1. It carries out the reviews that registry changes have made due (`review`). Those decide the questions that need
//!    an event's content, and store the verdict with the notification.
//! 2. It reads rows from storage, and puts each through the reader's [`ReleaseCheck`]. A notification that fails is
//!    withheld: it stays in the queue, and the read skips it (`withheld`).
//! 3. It returns the rest as [`Cleared`](crate::engine::access::Cleared) values, which are all that delivery can send.
//!
//! A withheld notification is also not counted, and cannot be acknowledged or replayed. [`Queues`] owns storage's only
//! handle on queued notifications, so no other code can skip these steps.
//!
//! [`EventHistory`] does the same job for past events that are queried or replayed: it brings their labels up to date.
//!
//! # Concurrency
//!
//! Any task on any gateway may call any method, and none takes the log's lock. Pulls of one queue take turns on the
//! queue's row in the database. The only shared memory is the cache of queues that need no review, behind a mutex that
//! is never held across an `await`. Do not call [`Queues`] while holding a log transaction: on SQLite it would wait for
//! that.

mod dead_letters;
mod history;
mod pull;
mod review;
mod verdicts;
mod withheld;

use review::Reviewer;
use withheld::WithheldFilter;

use crate::engine::routing::ReleaseCheck;
use crate::model::{Limits, Originals, Result, Timestamp};
use crate::storage::{QueuePart, RawQueues};

pub use dead_letters::DeadLetterSelection;
pub use history::{EventHistory, relabel_sent_records};
pub use pull::{PullOptions, StreamProgress};
pub use withheld::QueueHead;

/// Reads and consumes queues, with the access check. A gateway has one.
pub struct Queues {
    raw: RawQueues,
    reviewer: Reviewer,
}

/// The size of a queue, as one reader may know it.
pub struct QueueCounts {
    pub backlog: u64,
    /// When the oldest notification of the backlog was queued.
    pub oldest: Option<Timestamp>,
    pub dead_letters: u64,
}

impl Queues {
    /// `limits` bound the reasoning that reviews do.
    pub fn new(raw: RawQueues, limits: Limits) -> Self {
        Self { raw, reviewer: Reviewer::new(limits) }
    }

    /// Carries out the reviews that a queue is due. Every read of a queue starts with it.
    async fn review(&self, release: ReleaseCheck<'_>) -> Result<()> {
        self.reviewer.review(&self.raw, release).await
    }

    /// Reads the head of a queue, and leaves it there. It is for a consumer's sender and for a link's outbox, which
    /// delete what they have sent once it is accepted.
    pub async fn peek(
        &self,
        release: ReleaseCheck<'_>,
        max_count: usize,
        max_bytes: usize,
        originals: Originals,
    ) -> Result<QueueHead> {
        self.review(release).await?;
        let mut reader = self.raw.reader(release.consumer.key).await?;
        WithheldFilter::new(release, QueuePart::Backlog).head(&mut reader, max_count, max_bytes, originals).await
    }

    /// Counts the notifications of a queue that are not withheld.
    pub async fn count(&self, release: ReleaseCheck<'_>) -> Result<QueueCounts> {
        self.review(release).await?;
        let mut reader = self.raw.reader(release.consumer.key).await?;
        let mut filter = WithheldFilter::new(release, QueuePart::Backlog);
        let withheld = filter.find_withheld(&mut reader).await?;
        let backlog = reader.length(QueuePart::Backlog, withheld).await?;

        let mut filter = WithheldFilter::new(release, QueuePart::DeadLetters);
        let withheld = filter.find_withheld(&mut reader).await?;
        let dead_letters = reader.length(QueuePart::DeadLetters, withheld).await?;
        Ok(QueueCounts { backlog: backlog.count, oldest: backlog.oldest, dead_letters: dead_letters.count })
    }
}
