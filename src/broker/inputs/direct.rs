//! Stream mode: sends the notifications of a source without history straight to their consumers' brokers.
//!
//! A batch is acknowledged to its own broker only after all that it has caused has been acknowledged. After a crash it is
//! read again, and its notifications get the same ids, as those follow from the position of the message and the route.
//!
//! A notification that its broker refuses, or has not taken for some time, goes to its consumer's queue instead. So one
//! consumer cannot hold up a source for the others, and retries and dead letters are the queue's. The consumer's later
//! notifications follow it there until the queue is empty, which keeps their order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use sha2::{Digest, Sha256};
use tokio::time::timeout_at;

use super::Inputs;
use crate::broker::connections::{Backoff, Progress};
use crate::broker::delivery::{ATTEMPT_TIMEOUT, Delivery, Message, Outcome};
use crate::broker::ingest::{AlreadySent, LiftedMessages};
use crate::model::{Error, Event, Key, Label, Notification, NotificationId, Position, Result};
use crate::runtime::metrics::Count;
use crate::runtime::workers;

/// Nothing is sent on a registry that was last known to be current longer ago than this.
const MAX_REGISTRY_AGE: Duration = Duration::from_secs(2);
/// How long a batch is tried before what is left of it goes to the queues.
const MAX_TRYING: Duration = Duration::from_secs(20);
/// How often the queues that have taken over are looked at.
const QUEUE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// More than this is sent in several rounds, so that a wide fan-out is not all in memory as messages.
const MAX_ROUND_MESSAGES: usize = 4000;
const MAX_ROUND_BYTES: usize = 16 << 20;

/// A notification that is ready for its broker.
struct Outgoing {
    id: NotificationId,
    consumer: Key,
    label: Label,
    message: Message,
}

/// What has become of the notifications of one batch so far.
#[derive(Default)]
struct Outcomes {
    sent: HashSet<NotificationId>,
    /// The consumers whose notifications go to their queues.
    diverted: HashSet<Key>,
}

pub struct DirectSender<'a> {
    inputs: &'a Inputs,
    progress: &'a Progress,
    diverted: HashSet<Key>,
    last_queue_check: Instant,
}

/// The id that a notification has outside a queue. It is the same on every gateway.
fn direct_id(event: &Event, notification: &Notification) -> NotificationId {
    let subscription = notification.subscription.as_ref().map_or(Key::default(), |(_, key)| *key);
    let hash =
        Sha256::new_with_prefix(subscription.0.to_be_bytes()).chain_update(notification.consumer.0.to_be_bytes());
    let route = hash.finalize()[..7].iter().fold(0, |route, byte| route << 8 | i64::from(*byte));
    NotificationId { event: event.id.clone(), position: Position(route) }
}

/// Makes the messages of the next round. A notification that may not leave at present is left to its queue.
fn prepare(lifted: &LiftedMessages, outcomes: &Outcomes, delivery: &Delivery) -> Result<Vec<Outgoing>> {
    let snapshot = &**lifted.snapshot();
    let mut round = Vec::new();
    let mut bytes = 0;
    for (received, routed) in lifted.events() {
        for notification in &routed.notifications {
            let Some(consumer) = snapshot.consumers.by_key(notification.consumer) else { continue };
            let is_direct =
                consumer.spec.options().bypasses_queue() && !outcomes.diverted.contains(&notification.consumer);
            let id = direct_id(&routed.event, notification);
            if !is_direct || outcomes.sent.contains(&id) {
                continue;
            }
            let prepared = delivery.prepare_unqueued(snapshot, &routed.event, notification, id.position)?;
            let Some((mut message, label)) = prepared else { continue };
            // Such a source has no record keys. The message's own keeps what was in one partition together.
            message.route.iter_mut().for_each(|route| route.key.clone_from(&received.key));
            bytes += message.body.len();
            round.push(Outgoing { id, consumer: notification.consumer, label, message });
            if round.len() >= MAX_ROUND_MESSAGES || bytes >= MAX_ROUND_BYTES {
                return Ok(round);
            }
        }
    }
    Ok(round)
}

impl<'a> DirectSender<'a> {
    pub fn new(inputs: &'a Inputs, progress: &'a Progress) -> Self {
        Self { inputs, progress, diverted: HashSet::new(), last_queue_check: Instant::now() }
    }

    /// Sends all that can go directly, and returns the batch with what tells those notifications from the rest.
    /// `lift_again` lifts the same batch on the current registry.
    pub async fn send<F: Future<Output = Result<LiftedMessages>>>(
        &mut self,
        mut lifted: LiftedMessages,
        lift_again: impl Fn() -> F,
    ) -> Result<(LiftedMessages, AlreadySent)> {
        self.end_diversions().await?;
        let mut outcomes = Outcomes { diverted: std::mem::take(&mut self.diverted), ..Outcomes::default() };
        let mut failing_since = None;
        let mut backoff = Backoff::default();
        while lifted.events().next().is_some() {
            if lifted.confirmed.elapsed() > MAX_REGISTRY_AGE {
                lifted = lift_again().await?;
            }
            let delivery = Arc::clone(&self.inputs.delivery);
            let prepare = move || Ok((prepare(&lifted, &outcomes, &delivery)?, lifted, outcomes));
            let round;
            (round, lifted, outcomes) = workers::run_unqueued(prepare).await?;
            let is_last = round.len() < MAX_ROUND_MESSAGES
                && round.iter().map(|it| it.message.body.len()).sum::<usize>() < MAX_ROUND_BYTES;
            let failed = self.send_round(round, &mut outcomes).await;
            if failed.is_empty() && is_last {
                break;
            }
            if !failed.is_empty() && failing_since.get_or_insert_with(Instant::now).elapsed() > MAX_TRYING {
                outcomes.diverted.extend(failed);
            } else if !failed.is_empty() {
                // The source's owner may not know of the consumer, so it is not named.
                self.progress.set_down(&Error::unavailable("it waits for the broker of a consumer without a queue"));
                backoff.wait().await;
            }
        }
        let Outcomes { sent, diverted } = outcomes;
        self.diverted = diverted;
        let is_sent = move |event: &Event, notification: &Notification| {
            !sent.is_empty() && sent.contains(&direct_id(event, notification))
        };
        Ok((lifted, Arc::new(is_sent)))
    }

    /// Sends each message once, and returns the consumers for which one has to be sent again.
    async fn send_round(&self, round: Vec<Outgoing>, outcomes: &mut Outcomes) -> HashSet<Key> {
        let deadline = (Instant::now() + ATTEMPT_TIMEOUT).into();
        let mut answers = Vec::with_capacity(round.len());
        for outgoing in &round {
            answers.push(timeout_at(deadline, self.inputs.connections.publish(&outgoing.message)).await);
        }
        let mut failed = HashSet::new();
        for (Outgoing { id, consumer, label, message }, answer) in round.into_iter().zip(answers) {
            let outcome = match answer {
                Ok(answer) => timeout_at(deadline, answer).await.ok().map(|report| report.outcome),
                Err(_) => None,
            };
            self.inputs.delivery.settings.metrics.record(Some(&label), |traffic| {
                traffic.add(Count::PostedBytes, message.body.len());
                traffic.add(if outcome == Some(Outcome::Delivered) { Count::Posted } else { Count::Failures }, 1);
            });
            match outcome {
                Some(Outcome::Delivered) => outcomes.sent.insert(id),
                Some(Outcome::Refused { .. } | Outcome::Gone) => outcomes.diverted.insert(consumer),
                Some(Outcome::Retry { .. }) | None => failed.insert(consumer),
            };
        }
        failed
    }

    /// Goes back to sending directly for the consumers whose queues have been emptied.
    async fn end_diversions(&mut self) -> Result<()> {
        if !self.diverted.is_empty() && self.last_queue_check.elapsed() > QUEUE_CHECK_INTERVAL {
            self.last_queue_check = Instant::now();
            self.diverted =
                self.inputs.replica.store.queues_with_backlogs(self.diverted.iter().copied().collect()).await?;
        }
        Ok(())
    }
}
