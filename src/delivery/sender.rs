//! Posts one consumer's queue, in order, while holding its lease.
//!
//! Each consumer with a backlog has a task of its own, so a slow endpoint delays no other. A turn
//! is: read the head of the queue, post, settle. No transaction is open while a request is.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::webhook::{Failure, TIME_LIMIT};
use super::{Delivery, Envelope, SWEEP_INTERVAL};
use crate::access::clear_for_consumer;
use crate::model::{Consumer, Entry, Key, Queued, Result, now};
use crate::routing::Member;
use crate::store::{Settlement, Verdict};

const LEASE: Duration = TIME_LIMIT.saturating_mul(2);
/// A turn starts no further request after this. It bounds what a crash sends twice, and how long a
/// notification of higher priority waits.
const TURN: Duration = Duration::from_millis(200);
const MOST_IN_A_TURN: usize = 64;
/// An idle sender keeps its lease this long, as more often follows.
const LINGER: Duration = Duration::from_millis(500);

/// Starts a sender for the consumer, unless it has one.
pub fn ensure(delivery: &Arc<Delivery>, consumer: Key) {
    if !delivery.stopping.is_cancelled()
        && delivery.sending.lock().unwrap_or_else(PoisonError::into_inner).insert(consumer)
    {
        let sender = Sender { delivery: Arc::clone(delivery), consumer };
        delivery.tasks.spawn(sender.run());
    }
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
            tracing::warn!(%error, "a sender stopped");
        }
    }

    async fn send(&self) -> Result<()> {
        let Delivery { replica, settings, bells, stopping, .. } = &*self.delivery;
        let (mut bell, mut settlement, mut batch) = (bells.listen(self.consumer), Settlement::default(), 1);
        while let Some(pause) = replica.store.settle(self.consumer, &settlement, &settings.holder, LEASE).await? {
            settlement = Settlement::default();
            // The sweep comes back for a longer pause when it is nearly over.
            if pause > 2 * SWEEP_INTERVAL || stopping.is_cancelled() {
                break;
            }
            if !pause.is_zero() {
                stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
                continue;
            }
            let mut queued = replica.store.peek(self.consumer, batch).await?;
            if queued.is_empty() {
                if stopping.run_until_cancelled(bell.wait(LINGER)).await != Some(true) {
                    break;
                }
                queued = replica.store.peek(self.consumer, batch).await?;
            }
            let snapshot = replica.fresh().await?;
            let Some(consumer) = snapshot.consumers.by_key(self.consumer).cloned() else { break };
            drop(snapshot);
            let offered = queued.len();
            settlement = self.turn(&consumer, queued).await;
            if offered > 0 && settlement.delivered.is_empty() && settlement.failed.is_none() {
                break;
            }
            // Reads little more than the endpoint has shown that it takes in a turn.
            batch = (4 * settlement.delivered.len()).clamp(1, MOST_IN_A_TURN);
        }
        replica.store.release(self.consumer, &settings.holder).await
    }

    async fn turn(&self, consumer: &Entry<Member<Consumer>>, queued: Vec<Queued>) -> Settlement {
        let Delivery { settings, webhooks, stopping, .. } = &*self.delivery;
        let (mut settlement, started) = (Settlement::default(), Instant::now());
        let Some(endpoint) = &consumer.spec.endpoint else { return settlement };
        for queued in
            queued.into_iter().filter_map(|queued| clear_for_consumer(&consumer.stamp, queued, |queued| &queued.label))
        {
            if queued.expires.is_some_and(|end| end <= now()) {
                continue;
            }
            let envelope = Envelope::new(&queued, &consumer.stamp.id, &settings.public_url);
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
            if started.elapsed() > TURN || stopping.is_cancelled() {
                break;
            }
        }
        settlement
    }
}
