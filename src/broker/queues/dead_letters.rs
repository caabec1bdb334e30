//! Listing a queue's dead letters, and replaying them into its backlog.

use std::ops::RangeInclusive;

use super::{Queues, may_leave};
use crate::engine::access::Cleared;
use crate::engine::routing::ExitCheck;
use crate::model::{DeadLetter, NotificationId, Position, Result, Timestamp};
use crate::storage::Durability;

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
        check: ExitCheck<'_>,
        after: Position,
        limit: usize,
    ) -> Result<Vec<Cleared<DeadLetter>>> {
        self.review(check).await?;
        let mut reader = self.raw.reader(check.consumer.key).await?;
        let letters = reader.dead_letters(after, limit, &|entry| may_leave(check, entry)).await?;
        Ok(letters.into_iter().filter_map(|letter| check.clear(letter)).collect())
    }

    /// Moves the selected dead letters that are not withheld back into the backlog, and returns how many. If there are
    /// any, it also ends the endpoint's backoff.
    pub async fn replay_dead_letters(&self, check: ExitCheck<'_>, selection: &DeadLetterSelection) -> Result<u64> {
        self.review(check).await?;
        let mut transaction = self.raw.begin(check.consumer.key, Durability::Synced).await?;
        let DeadLetterSelection { ids, queued } = selection;
        let replayed = transaction.replay(ids.as_deref(), queued, &|entry| may_leave(check, entry)).await?;
        if replayed > 0 {
            transaction.enable().await?;
            transaction.commit().await?;
        } else {
            transaction.rollback().await?;
        }
        Ok(replayed)
    }
}
