//! Posts one consumer's queue, in order, while holding its lease.
//!
//! Each consumer with a backlog has a task of its own, so a slow endpoint delays no other. A turn
//! is: read the head of the queue, post, settle. No transaction is open while a request is.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::webhook::{Failure, TIME_LIMIT};
use super::{Delivery, Envelope, SWEEP_INTERVAL};
use crate::access::Cleared;
use crate::model::{Consumer, Entry, Key, Queued, Result, now};
use crate::routing::{Member, Release, Snapshot};
use crate::store::{Settlement, Verdict};

const LEASE: Duration = TIME_LIMIT.saturating_mul(2);
/// A turn starts no further request after this. It bounds what a crash sends twice, and how long a
/// notification of higher priority waits.
const TURN: Duration = Duration::from_millis(200);
const MOST_IN_A_TURN: usize = 64;
/// An idle sender keeps its lease this long, as more often follows.
const LINGER: Duration = Duration::from_millis(500);

/// Starts a sender for the consumer, unless it has one, and says whether it did.
pub fn ensure(delivery: &Arc<Delivery>, consumer: Key) -> bool {
    let is_new = !delivery.stopping.is_cancelled()
        && delivery.sending.lock().unwrap_or_else(PoisonError::into_inner).insert(consumer);
    if is_new {
        let sender = Sender { delivery: Arc::clone(delivery), consumer };
        delivery.tasks.spawn(sender.run());
    }
    is_new
}

struct Sender {
    delivery: Arc<Delivery>,
    consumer: Key,
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.delivery.sending.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.consumer);
    }
}

impl Sender {
    async fn run(self) {
        // The sweep starts another sender, and what was posted but not settled is posted again.
        if let Err(error) = self.send().await {
            self.delivery.stalled().remove(&self.consumer);
            tracing::warn!(%error, "a sender stopped");
        }
    }

    async fn send(&self) -> Result<()> {
        let Delivery { replica, settings, bells, stopping, .. } = &*self.delivery;
        let (mut bell, mut settlement, mut batch) = (bells.listen(self.consumer), Settlement::default(), 1);
        loop {
            let Some(pause) = replica.store.settle(self.consumer, &settlement, &settings.holder, LEASE).await? else {
                self.delivery.stalled().remove(&self.consumer);
                break;
            };
            settlement = Settlement::default();
            if !pause.is_zero() {
                self.delivery.stalled().remove(&self.consumer);
            }
            // The sweep comes back for a longer pause when it is nearly over.
            if pause > 2 * SWEEP_INTERVAL || stopping.is_cancelled() {
                break;
            }
            if !pause.is_zero() {
                stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
                continue;
            }
            let (mut snapshot, mut queued) = self.head(batch).await?;
            if queued.is_empty() {
                if stopping.run_until_cancelled(bell.wait(LINGER)).await != Some(true) {
                    break;
                }
                (snapshot, queued) = self.head(batch).await?;
            }
            let Some(consumer) = snapshot.consumers.by_key(self.consumer) else { break };
            self.delivery.stalled().remove(&self.consumer);
            let offered = queued.len();
            settlement = self.turn(&snapshot, consumer, queued).await;
            if offered > 0 && settlement.delivered.is_empty() && settlement.failed.is_none() {
                break;
            }
            // Reads little more than the endpoint has shown that it takes in a turn.
            batch = (4 * settlement.delivered.len()).clamp(1, MOST_IN_A_TURN);
        }
        replica.store.release(self.consumer, &settings.holder).await
    }

    /// What may be sent next, with the registry that says so.
    async fn head(&self, most: usize) -> Result<(Arc<Snapshot>, Vec<Cleared<Queued>>)> {
        let snapshot = self.delivery.replica.fresh().await?;
        let queued = match snapshot.consumers.by_key(self.consumer) {
            Some(entry) => {
                self.delivery
                    .replica
                    .store
                    .peek(Release { snapshot: &snapshot, consumer: &entry.stamp, caller: None }, most)
                    .await?
            }
            None => Vec::new(),
        };
        Ok((snapshot, queued))
    }

    async fn turn(
        &self,
        snapshot: &Snapshot,
        consumer: &Entry<Member<Consumer>>,
        queued: Vec<Cleared<Queued>>,
    ) -> Settlement {
        let Delivery { replica, settings, webhooks, stopping, .. } = &*self.delivery;
        let (mut settlement, started) = (Settlement::default(), Instant::now());
        let Some(endpoint) = &consumer.spec.endpoint else { return settlement };
        for queued in queued {
            if queued.expires.is_some_and(|end| end <= now()) {
                continue;
            }
            let envelope = Envelope::new(&queued, &consumer.stamp.id, &settings.public_url, &snapshot.access.policy);
            if let Err(Failure { reason, is_final, retry_after }) =
                webhooks.post(endpoint, &consumer.spec.secret, &envelope).await
            {
                let pause = settings.schedule.pause(queued.attempts, retry_after).filter(|_| !is_final);
                let verdict = pause.map_or(Verdict::DeadLetter, Verdict::Retry);
                tracing::warn!(consumer = %consumer.stamp.id, notification = %queued.id, reason, ?verdict, "a delivery failed");
                settlement.failed = Some((queued.id.position, verdict, reason));
                break;
            }
            settlement.delivered.push(queued.id.position);
            // A change of the registry may hold the rest back.
            if started.elapsed() > TURN || replica.cached().position != snapshot.position || stopping.is_cancelled() {
                break;
            }
        }
        settlement
    }
}
