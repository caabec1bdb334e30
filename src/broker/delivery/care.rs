//! Seeing to a queue: how it stands, what was tried, its dead letters, and a test of its endpoint.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::Delivery;
use super::parcel::Packer;
use super::queue::Queue;
use crate::engine::access::{Cleared, Principal};
use crate::model::{Attempt, DeadLetter, Error, Id, Kind, Position, Result, Timestamp, now};
use crate::storage::DeadLetterSelection;

/// How a consumer's queue stands, without what is held back from the caller.
#[derive(Serialize, ToSchema)]
pub struct QueueStatus {
    /// `pulled` without an endpoint. Else `posting`, `waiting` for `next_attempt`, or `disabled` by a 410.
    state: &'static str,
    backlog: u64,
    /// When the oldest of the backlog was queued.
    #[schema(value_type = Option<String>, format = DateTime)]
    oldest: Option<Timestamp>,
    dead_letters: u64,
    /// How many have been dropped in all: by the backlog's bound, or as old dead letters.
    dropped: u64,
    #[schema(value_type = Option<String>, format = DateTime)]
    next_attempt: Option<Timestamp>,
    /// Why the last attempt failed, if it did.
    last_error: Option<String>,
}

impl Delivery {
    pub async fn queue_status(&self, caller: &Principal, id: &Id) -> Result<QueueStatus> {
        self.status(&self.kept_queue(caller, id).await?).await
    }

    async fn status(&self, queue: &Queue) -> Result<QueueStatus> {
        let store = &self.replica.store;
        let release = queue.release();
        let counts = store.count_queue(release).await?;
        let row = store.queue_row(release.consumer.key).await?;
        let pushes = queue.consumer.spec.endpoint.is_some();
        let next_attempt =
            now().checked_add(row.pause).ok().filter(|_| pushes && !row.is_disabled && !row.pause.is_zero());
        let attempts = store.attempts(release.consumer.key).await?;
        Ok(QueueStatus {
            state: match next_attempt {
                _ if !pushes => "pulled",
                _ if row.is_disabled => "disabled",
                Some(_) => "waiting",
                None => "posting",
            },
            backlog: counts.backlog,
            oldest: counts.oldest,
            dead_letters: counts.dead_letters,
            dropped: if release.passes(&row.dropped_label) { row.dropped } else { 0 },
            next_attempt,
            last_error: attempts
                .into_iter()
                .map(|(_, attempt)| attempt)
                .find(|attempt| release.passes(&attempt.label))
                .and_then(|it| it.error),
        })
    }

    /// Ends a pause, or takes up a disabled endpoint again.
    pub async fn enable(self: &Arc<Self>, caller: &Principal, id: &Id) -> Result<QueueStatus> {
        let queue = self.kept_queue(caller, id).await?;
        self.replica.store.enable_queue(queue.consumer.meta.key).await?;
        self.resume_queues(&queue.snapshot, [queue.consumer.meta.key]);
        self.status(&queue).await
    }

    /// A page of them, the newest first, and the number of its last if there are more.
    pub async fn attempts(
        &self,
        caller: &Principal,
        id: &Id,
        before: Option<i64>,
        most: usize,
    ) -> Result<(Vec<Attempt>, Option<i64>)> {
        let queue = self.kept_queue(caller, id).await?;
        let mut all = self.replica.store.attempts(queue.consumer.meta.key).await?;
        all.retain(|(number, attempt)| {
            before.is_none_or(|before| *number < before) && queue.release().passes(&attempt.label)
        });
        let next = (all.len() > most).then(|| all[most - 1].0);
        Ok((all.into_iter().take(most).map(|(_, attempt)| attempt).collect(), next))
    }

    /// Posts a test past the queue, and changes nothing but the attempt log.
    pub async fn ping(&self, caller: &Principal, id: &Id) -> Result<Attempt> {
        let Queue { snapshot, consumer, caller } = self.kept_queue(caller, id).await?;
        snapshot.visible_to(snapshot.access.caller_reader(&caller)).require_visible(Kind::Consumer, id)?;
        if consumer.spec.endpoint.is_none() {
            return Err(Error::conflict(format!("the consumer `{id}` has no `endpoint` to ping")));
        }
        let parcel =
            Packer { consumer: &consumer, public_url: &self.settings.public_url, snapshot: &snapshot }.ping()?;
        let attempt =
            Attempt { label: consumer.meta.label.clone(), ..self.webhooks.post(&consumer.spec, &parcel).await.0 };
        self.replica.store.log_attempt(consumer.meta.key, &attempt).await?;
        Ok(attempt)
    }

    /// A page of dead letters, and where the next starts.
    pub async fn dead_letters(
        &self,
        caller: &Principal,
        id: &Id,
        after: Position,
        most: usize,
    ) -> Result<(Vec<Cleared<DeadLetter>>, Option<Position>)> {
        let queue = self.kept_queue(caller, id).await?;
        let mut letters = self.replica.store.dead_letters(queue.release(), after, most + 1).await?;
        let next = (letters.len() > most).then(|| letters[most - 1].id.position);
        letters.truncate(most);
        Ok((letters, next))
    }

    /// Queues dead letters again, and counts them.
    pub async fn replay(self: &Arc<Self>, caller: &Principal, id: &Id, which: &DeadLetterSelection) -> Result<u64> {
        let queue = self.kept_queue(caller, id).await?;
        let replayed = self.replica.store.replay(queue.release(), which).await?;
        if replayed > 0 {
            self.resume_queues(&queue.snapshot, [queue.consumer.meta.key]);
        }
        Ok(replayed)
    }
}
