//! What a consumer's owner takes from its queue: pulling, and acknowledging.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::parcel::Packer;
use super::queue::Queue;
use super::{Delivery, Envelope};
use crate::engine::access::{Cleared, Principal};
use crate::model::{Id, Label, NotificationId, Originals, QueuedNotification, Result};
use crate::runtime::metrics::Count;
use crate::runtime::workers;
use crate::storage::PullOptions;

/// How often a waiting pull looks for what a lease has let go, or another gateway has queued unheard.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct PullParameters {
    pub max_count: usize,
    /// How long to wait if the queue is empty.
    pub wait: Duration,
    pub lease: Duration,
}

impl Delivery {
    pub(super) async fn envelopes(
        &self,
        queue: Queue,
        queued: Vec<Cleared<QueuedNotification>>,
    ) -> Result<Vec<Envelope>> {
        self.settings.metrics.count(Count::Pulled, queued.iter().map(|queued| &queued.attributes.label));
        let public_url = self.settings.public_url.clone();
        workers::run_unqueued(move || {
            let packer = Packer { consumer: &queue.consumer, public_url: &public_url, snapshot: &queue.snapshot };
            Ok(queued.iter().map(|queued| packer.envelope(queued)).collect())
        })
        .await
    }

    pub async fn pull(&self, caller: &Principal, id: &Id, pull: PullParameters) -> Result<Vec<Envelope>> {
        let deadline = Instant::now() + pull.wait.min(caller.time_left());
        loop {
            let queue = self.own_queue(caller, id).await?.pulled()?;
            let mut bell = self.bells.listen(queue.consumer.meta.key);
            let take = PullOptions {
                max_count: pull.max_count,
                lease: pull.lease,
                originals: queue.consumer.spec.originals(),
                stream: None,
            };
            let queued = self.replica.store.pull(queue.release(), take).await?.unwrap_or_default();
            let left = deadline.saturating_duration_since(Instant::now());
            if !queued.is_empty() || left.is_zero() || self.stopping.is_cancelled() {
                return self.envelopes(queue, queued).await;
            }
            drop(queue);
            bell.wait(left.min(POLL_INTERVAL)).await;
        }
    }

    /// As messages of WS-Notification, with the label of them all. That has no acknowledgement, so they leave the queue at once.
    pub async fn take_messages(&self, caller: &Principal, id: &Id, most: usize) -> Result<(String, Label)> {
        let queue = self.own_queue(caller, id).await?.pulled()?;
        let take =
            PullOptions { max_count: most, lease: Duration::from_secs(30), originals: Originals::OfXml, stream: None };
        let queued = self.replica.store.pull(queue.release(), take).await?.unwrap_or_default();
        if queued.is_empty() {
            return Ok(Default::default());
        }
        self.settings.metrics.count(Count::Pulled, queued.iter().map(|queued| &queued.attributes.label));
        let ids: Vec<_> = queued.iter().map(|queued| queued.id.clone()).collect();
        let label = queued
            .iter()
            .fold(Label::default(), |so_far, queued| queue.snapshot.join_labels(&so_far, &queued.attributes.label));
        let consumer = Arc::clone(&queue.consumer);
        let snapshot = Arc::clone(&queue.snapshot);
        let public_url = self.settings.public_url.clone();
        let messages = workers::run_unqueued(move || {
            let packer = Packer { consumer: &consumer, public_url: &public_url, snapshot: &snapshot };
            Ok(queued.iter().map(|queued| packer.message(queued)).collect())
        })
        .await?;
        self.replica.store.acknowledge(queue.release(), &ids).await?;
        Ok((messages, label))
    }

    /// Deletes notifications, dead letters too, and counts those that were still there.
    pub async fn acknowledge(&self, caller: &Principal, id: &Id, ids: &[NotificationId]) -> Result<u64> {
        self.replica.store.acknowledge(self.own_queue(caller, id).await?.release(), ids).await
    }
}
