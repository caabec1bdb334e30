//! Pulling: a consumer's owner takes notifications from the queue, and acknowledges them.
//!
//! A pull leases what it returns, which hides that from other pulls. What is not acknowledged before the lease ends is
//! returned again. So any number of callers, on any gateway, may pull one queue at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Delivery;
use super::admission::AdmittedQueue;
use super::cloud_event::CloudEvent;
use super::sink::MessageContext;
use crate::broker::queues::PullOptions;
use crate::engine::access::{Cleared, Principal};
use crate::model::{Id, Label, NotificationId, Originals, QueuedNotification, Result};
use crate::runtime::metrics::Count;
use crate::runtime::workers;

/// How often a waiting pull reads the queue without a wakeup. It may find an expired lease, or a commit of another
/// gateway whose hint was lost.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The lease that covers the time between the two steps of [`Delivery::pull_and_acknowledge`].
const ENCODING_LEASE: Duration = Duration::from_secs(30);

/// What a caller asks of a pull.
pub struct PullParameters {
    pub max_count: usize,
    /// How long to wait if the queue is empty.
    pub wait: Duration,
    /// How long the caller has to acknowledge.
    pub lease: Duration,
}

/// Notifications that were pulled and encoded as one text.
#[derive(Default)]
pub struct PulledText {
    pub text: String,
    /// The join of the notifications' labels.
    pub label: Label,
}

impl Delivery {
    /// Leases the head of the queue to its owner. An empty queue is waited on, but not beyond the caller's token.
    pub async fn pull(&self, caller: &Principal, id: &Id, parameters: PullParameters) -> Result<Vec<CloudEvent>> {
        let PullParameters { max_count, wait, lease } = parameters;
        let deadline = Instant::now() + wait.min(caller.time_left());
        loop {
            let queue = self.admit_owner(caller, id).await?.require_pullable()?;
            let mut wakeup = self.wakeups.listen(queue.consumer.meta.key);
            let options = PullOptions { max_count, lease, originals: queue.consumer.spec.originals(), stream: None };
            let notifications = self.replica.queues.pull(queue.exit_check(), options).await?.unwrap_or_default();
            let left = deadline.saturating_duration_since(Instant::now());
            if !notifications.is_empty() || left.is_zero() || self.stopping.is_cancelled() {
                return self.encode_pulled(queue, notifications).await;
            }
            // An old snapshot is not kept alive during the wait.
            drop(queue);
            wakeup.wait(left.min(POLL_INTERVAL)).await;
        }
    }

    /// Pulls for a protocol that has no acknowledgement, so the notifications leave the queue once they are encoded.
    ///
    /// `originals` says which records `encode` needs as the bytes that were published. An empty queue is not waited on.
    pub async fn pull_and_acknowledge(
        &self,
        caller: &Principal,
        id: &Id,
        max_count: usize,
        originals: Originals,
        encode: fn(MessageContext<'_>, &Cleared<QueuedNotification>) -> String,
    ) -> Result<PulledText> {
        let queue = Arc::new(self.admit_owner(caller, id).await?.require_pullable()?);
        let options = PullOptions { max_count, lease: ENCODING_LEASE, originals, stream: None };
        let notifications = self.replica.queues.pull(queue.exit_check(), options).await?.unwrap_or_default();
        if notifications.is_empty() {
            return Ok(PulledText::default());
        }
        let labels = notifications.iter().map(|it| &it.attributes.label);
        self.settings.metrics.count(Count::Pulled, labels.clone());
        let label = labels.fold(Label::default(), |joined, label| queue.snapshot.join_labels(&joined, label));
        let ids: Vec<_> = notifications.iter().map(|it| it.id.clone()).collect();
        let text = {
            let queue = Arc::clone(&queue);
            let public_url = self.settings.public_url.clone();
            workers::run_unqueued(move || {
                let context = queue.message_context(&public_url);
                Ok(notifications.iter().map(|it| encode(context, it)).collect())
            })
            .await?
        };
        self.replica.queues.acknowledge(queue.exit_check(), &ids).await?;
        Ok(PulledText { text, label })
    }

    /// Deletes notifications or dead letters. Returns how many of them were still there.
    pub async fn acknowledge(&self, caller: &Principal, id: &Id, ids: &[NotificationId]) -> Result<u64> {
        self.replica.queues.acknowledge(self.admit_owner(caller, id).await?.exit_check(), ids).await
    }

    /// Counts pulled notifications, and turns them into CloudEvents on a worker thread.
    pub(super) async fn encode_pulled(
        &self,
        queue: AdmittedQueue,
        notifications: Vec<Cleared<QueuedNotification>>,
    ) -> Result<Vec<CloudEvent>> {
        self.settings.metrics.count(Count::Pulled, notifications.iter().map(|it| &it.attributes.label));
        let public_url = self.settings.public_url.clone();
        workers::run_unqueued(move || {
            let context = queue.message_context(&public_url);
            Ok(notifications.iter().map(|it| context.cloud_event(it)).collect())
        })
        .await
    }
}
