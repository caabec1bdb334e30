//! Listing a queue's dead letters, and replaying them into its backlog.

use std::ops::RangeInclusive;

use super::Queues;
use super::withheld::{WithheldFilter, released_positions};
use crate::engine::access::Cleared;
use crate::engine::routing::ReleaseCheck;
use crate::model::{DeadLetter, NotificationId, Position, Result, Timestamp};
use crate::storage::QueuePart;

/// Which dead letters to replay. They must meet both conditions.
pub struct DeadLetterSelection {
    /// `None` selects all.
    pub ids: Option<Vec<NotificationId>>,
    /// The period in which they were first queued.
    pub queued: RangeInclusive<Timestamp>,
}

impl Queues {
    /// Up to `limit` dead letters that are not withheld, from those after a position.
    pub async fn dead_letters(
        &self,
        release: ReleaseCheck<'_>,
        after: Position,
        limit: usize,
    ) -> Result<Vec<Cleared<DeadLetter>>> {
        self.review(release).await?;
        let mut reader = self.raw.reader(release.consumer.key).await?;
        WithheldFilter::new(release, QueuePart::DeadLetters).dead_letters(&mut reader, after, limit).await
    }

    /// Moves the selected dead letters that are not withheld back into the backlog, and returns how many. If there are
    /// any, it also ends the endpoint's backoff.
    pub async fn replay_dead_letters(&self, release: ReleaseCheck<'_>, selection: &DeadLetterSelection) -> Result<u64> {
        self.review(release).await?;
        let mut transaction = self.raw.begin(release.consumer.key).await?;
        // This comes first, because senders and deletions also lock the queue's row before its notifications.
        transaction.enable().await?;
        let replayed = match &selection.ids {
            Some(ids) => {
                let positions = released_positions(release, &mut transaction, ids).await?;
                transaction.replay_at(positions, &selection.queued).await?
            }
            None => {
                let mut filter = WithheldFilter::new(release, QueuePart::DeadLetters);
                let withheld = filter.find_withheld(&mut transaction).await?;
                transaction.replay_all(&selection.queued, withheld).await?
            }
        };
        if replayed > 0 {
            transaction.commit().await?;
        } else {
            transaction.rollback().await?;
        }
        Ok(replayed)
    }
}
