//! Inspecting and repairing a queue: its status, the attempt log, pings, and dead letters.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::Delivery;
use super::admission::AdmittedQueue;
use super::attempt;
use super::batch::Batcher;
use crate::broker::queues::DeadLetterSelection;
use crate::engine::access::{Cleared, Principal};
use crate::model::{Attempt, DeadLetter, Error, Id, Kind, Position, Result, Timestamp, now};

/// The state of a consumer's queue. Notifications that are held back from the caller are not counted.
#[derive(Serialize, ToSchema)]
pub struct QueueStatus {
    /// `pulled` if the consumer has no endpoint. Otherwise `posting`, `waiting` (until `next_attempt`), or `disabled`
    /// (after the endpoint answered 410).
    state: &'static str,
    backlog: u64,
    /// When the oldest notification in the backlog was queued.
    #[schema(value_type = Option<String>, format = DateTime)]
    oldest: Option<Timestamp>,
    dead_letters: u64,
    /// How many notifications have been dropped in total, because the backlog was over its limit or because they were
    /// old dead letters.
    dropped: u64,
    #[schema(value_type = Option<String>, format = DateTime)]
    next_attempt: Option<Timestamp>,
    /// Why the last attempt failed, if it did.
    last_error: Option<String>,
}

/// One page of a listing.
pub struct CursorPage<T> {
    pub items: Vec<T>,
    /// The cursor from which the next page is read, or `None` on the last page.
    pub next: Option<i64>,
}

impl Delivery {
    pub async fn queue_status(&self, caller: &Principal, id: &Id) -> Result<QueueStatus> {
        self.status(&self.admit_manager(caller, id).await?).await
    }

    async fn status(&self, queue: &AdmittedQueue) -> Result<QueueStatus> {
        let store = &self.replica.store;
        let check = queue.exit_check();
        self.settler.flush().await?;
        let counts = self.replica.queues.count(check).await?;
        let row = store.queue_row(check.consumer.key).await?;
        let pushes = queue.consumer.spec.endpoint.is_some();
        let next_attempt =
            now().checked_add(row.pause).ok().filter(|_| pushes && !row.is_disabled && !row.pause.is_zero());
        let attempts = store.attempts(check.consumer.key).await?;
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
            dropped: if check.passes(&row.dropped_label) { row.dropped } else { 0 },
            next_attempt,
            last_error: attempts
                .into_iter()
                .map(|(_, attempt)| attempt)
                .find(|attempt| check.passes(&attempt.label))
                .and_then(|it| it.error),
        })
    }

    /// Ends a backoff, or enables a disabled endpoint.
    pub async fn enable(self: &Arc<Self>, caller: &Principal, id: &Id) -> Result<QueueStatus> {
        let queue = self.admit_manager(caller, id).await?;
        self.replica.store.enable_queue(queue.consumer.meta.key).await?;
        self.resume_queues(&queue.snapshot, [queue.consumer.meta.key]);
        self.status(&queue).await
    }

    /// Lists the attempts that the caller may see, the newest first. `before` is the cursor.
    pub async fn attempts(
        &self,
        caller: &Principal,
        id: &Id,
        before: Option<i64>,
        limit: usize,
    ) -> Result<CursorPage<Attempt>> {
        let queue = self.admit_manager(caller, id).await?;
        self.settler.flush().await?;
        let mut all = self.replica.store.attempts(queue.consumer.meta.key).await?;
        all.retain(|(number, attempt)| {
            before.is_none_or(|before| *number < before) && queue.exit_check().passes(&attempt.label)
        });
        let next = (all.len() > limit).then(|| all[limit - 1].0);
        Ok(CursorPage { items: all.into_iter().take(limit).map(|(_, attempt)| attempt).collect(), next })
    }

    /// Sends a test message that bypasses the queue. It changes nothing but the attempt log.
    pub async fn ping(&self, caller: &Principal, id: &Id) -> Result<Attempt> {
        let queue = self.admit_manager(caller, id).await?;
        let AdmittedQueue { snapshot, consumer, caller } = &queue;
        snapshot.visible_to(snapshot.access.caller_reader(caller)).require_visible(Kind::Consumer, id)?;
        let Some(endpoint) = &consumer.spec.endpoint else {
            return Err(Error::conflict(format!("the consumer `{id}` has no `endpoint` to ping")));
        };
        let sink = self.sink_for(endpoint)?;
        let ping =
            Batcher { sink, endpoint, context: queue.message_context(&self.settings.public_url) }.prepare_ping()?;
        let finished = attempt::send(sink, endpoint, &ping).await;
        let attempt = Attempt { label: consumer.meta.label.clone(), ..finished.log_entry };
        // The log keeps the order of the attempts.
        self.settler.flush().await?;
        self.replica.store.log_attempt(consumer.meta.key, &attempt).await?;
        Ok(attempt)
    }

    /// Lists dead letters in the order of publication. `after` is the cursor.
    pub async fn dead_letters(
        &self,
        caller: &Principal,
        id: &Id,
        after: Position,
        limit: usize,
    ) -> Result<CursorPage<Cleared<DeadLetter>>> {
        let queue = self.admit_manager(caller, id).await?;
        let mut letters = self.replica.queues.dead_letters(queue.exit_check(), after, limit + 1).await?;
        let next = (letters.len() > limit).then(|| letters[limit - 1].id.position.0);
        letters.truncate(limit);
        Ok(CursorPage { items: letters, next })
    }

    /// Queues dead letters again, and returns how many.
    pub async fn replay_dead_letters(
        self: &Arc<Self>,
        caller: &Principal,
        id: &Id,
        selection: &DeadLetterSelection,
    ) -> Result<u64> {
        let queue = self.admit_manager(caller, id).await?;
        let replayed = self.replica.queues.replay_dead_letters(queue.exit_check(), selection).await?;
        if replayed > 0 {
            self.resume_queues(&queue.snapshot, [queue.consumer.meta.key]);
        }
        Ok(replayed)
    }
}
