//! Pushes one consumer's queue to its endpoint, in order, while holding the queue's lease.
//!
//! A sender works in turns. In each it reads the head of the queue, and then:
//!
//! 1. **Prepare.** The endpoint's sink makes a message of the next [batch](super::batch).
//! 2. **Send.** The sink makes one [attempt], and the [retry rule](super::retry) decides what follows. Steps 1 and 2
//!    repeat while attempts succeed, for up to [`MAX_TURN`].
//! 3. **Settle.** One write deletes what was delivered, records failures and backoff, and renews the [lease](Lease).
//!
//! A crash between sending and settling repeats that turn's messages, which at-least-once delivery allows.
//!
//! # Concurrency
//!
//! Each queue with a backlog has a task of its own, so a slow endpoint delays no other. A queue has at most one sender
//! in a process, by [`active_senders`](super::active_senders), and across gateways, by its lease. No transaction is
//! open during an attempt.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::active_senders::Dormant;
use super::attempt::{self, FinishedAttempt};
use super::batch::{Batcher, OutgoingBatch, time_to_fill};
use super::lease::Lease;
use super::memory_budget::MemoryPermit;
use super::retry::{Decision, RetryState};
use super::sink::{MessageContext, Outcome};
use super::wakeups::WakeupListener;
use super::{Delivery, SWEEP_INTERVAL};
use crate::broker::queues::QueueHead;
use crate::engine::access::Cleared;
use crate::engine::routing::{Member, ReleaseCheck, Snapshot};
use crate::model::{Bundle, Consumer, Endpoint, Entry, Error, Key, QueuedNotification, Result, now};
use crate::runtime::metrics::Count;
use crate::runtime::workers;
use crate::storage::{Backoff, LeaseAction, Settlement};

/// A turn starts no further attempt after this time. That bounds what a crash sends twice, and how long a notification
/// of higher priority waits.
const MAX_TURN: Duration = Duration::from_millis(200);
/// The most notifications that a turn reads for a consumer without `bundle`.
const MAX_READ_COUNT: usize = 64;
/// How much a sender reads without a permit from the [memory budget](super::memory_budget).
const UNBUDGETED_BYTES: usize = 64 << 10;
/// A larger head is prepared on a worker thread, so that it does not stall the async threads.
const MAX_INLINE_PREPARE_BYTES: usize = 64 << 10;
/// Roughly what encoding adds to a notification's data.
const ENCODING_OVERHEAD_BYTES: usize = 512;
/// An idle sender keeps its lease this long, as more notifications often follow.
const LINGER: Duration = Duration::from_secs(2);
/// The queue of a bundle that is filling is read no more often than this.
const MIN_FILL_INTERVAL: Duration = Duration::from_millis(50);

/// Starts the sender of a queue that has been given a slot among the active senders.
pub fn spawn(delivery: &Arc<Delivery>, consumer: Key) {
    let sender = Sender {
        delivery: Arc::clone(delivery),
        consumer,
        lease: Lease::default(),
        retry: RetryState::default(),
        read_count: 1,
        dormant: None,
        has_more: false,
    };
    delivery.tasks.spawn(sender.run());
}

struct Sender {
    delivery: Arc<Delivery>,
    consumer: Key,
    lease: Lease,
    retry: RetryState,
    /// How many notifications the next turn reads, if the consumer has no `bundle`.
    read_count: usize,
    /// Why the queue needs no sender once this one has ended.
    dormant: Option<Dormant>,
    /// Whether this sender ends only to give its slot to a waiting queue, so that its own queue must wait for one too.
    has_more: bool,
}

impl Drop for Sender {
    /// Hands the slot to the next queue, also if this sender has panicked.
    fn drop(&mut self) {
        let next = self.delivery.active_senders().finish(self.consumer, self.dormant, self.has_more);
        if let Some(next) = next.filter(|_| !self.delivery.stopping.is_cancelled()) {
            spawn(&self.delivery, next);
        }
    }
}

/// The head of a queue as one turn has read it, with the registry by which it was cleared.
struct Turn {
    snapshot: Arc<Snapshot>,
    consumer: Arc<Entry<Member<Consumer>>>,
    /// There is at least one.
    notifications: Vec<Cleared<QueuedNotification>>,
    /// Whether the queue has a further notification that did not fit into the bytes that were read.
    is_cut_short: bool,
    bundle: Option<Bundle>,
    /// Held until the turn is over.
    _memory: Option<MemoryPermit>,
}

/// How a turn ended.
enum TurnEnd {
    Sent(Settlement),
    /// There is nothing to send until the queue or the registry changes.
    Idle(Dormant),
    /// A bundle is not full, and waits this long for more.
    Filling(Duration),
}

impl Sender {
    async fn run(mut self) {
        // After an error the sweep starts another sender, which repeats what was sent but not settled.
        if let Err(error) = self.take_turns().await {
            tracing::warn!(%error, "a sender stopped");
            self.dormant = Some(Dormant::UntilDue);
        }
    }

    async fn take_turns(&mut self) -> Result<()> {
        let delivery = Arc::clone(&self.delivery);
        let mut wakeup = delivery.wakeups.listen(self.consumer);
        // The first settlement is empty, and only takes the lease.
        let mut unsettled = Settlement::new(self.consumer);
        let mut has_had_a_turn = false;
        loop {
            delivery.active_senders().clear_wakeup(self.consumer);
            let settlement = std::mem::replace(&mut unsettled, Settlement::new(self.consumer));
            let Some(backoff) = self.settle(settlement).await? else {
                self.dormant = Some(Dormant::UntilDue);
                return Ok(());
            };
            // A long backoff is not slept through. The sweep starts a new sender when it is nearly over.
            if backoff > 2 * SWEEP_INTERVAL || delivery.stopping.is_cancelled() {
                self.dormant = Some(Dormant::UntilDue);
                break;
            }
            if has_had_a_turn && delivery.active_senders().has_waiting_queues() {
                self.has_more = true;
                break;
            }
            if !backoff.is_zero() && delivery.stopping.run_until_cancelled(tokio::time::sleep(backoff)).await.is_none()
            {
                break;
            }
            has_had_a_turn = true;
            match self.take_turn().await? {
                TurnEnd::Sent(settlement) => unsettled = settlement,
                TurnEnd::Idle(dormant) => {
                    let is_slot_wanted = delivery.active_senders().has_waiting_queues();
                    if is_slot_wanted || !self.wait_for_wakeup(&mut wakeup, LINGER).await {
                        self.dormant = Some(dormant);
                        break;
                    }
                }
                TurnEnd::Filling(left) => {
                    tokio::time::sleep(left.min(MIN_FILL_INTERVAL)).await;
                    self.wait_for_wakeup(&mut wakeup, left.saturating_sub(MIN_FILL_INTERVAL).min(LINGER)).await;
                }
            }
        }
        let release = Settlement { lease: LeaseAction::Release, ..Settlement::new(self.consumer) };
        delivery.settler.settle(release).await.map(drop)
    }

    /// Returns whether the queue grew before the timeout or the gateway's shutdown.
    async fn wait_for_wakeup(&self, wakeup: &mut WakeupListener<'_>, timeout: Duration) -> bool {
        self.delivery.stopping.run_until_cancelled(wakeup.wait(timeout)).await == Some(true)
    }

    async fn take_turn(&mut self) -> Result<TurnEnd> {
        let snapshot = self.delivery.replica.fresh().await?;
        let idle = Dormant::Stalled { registry: snapshot.position, since: Instant::now() };
        match self.read_head(snapshot).await? {
            Some(turn) => self.send_head(Arc::new(turn)).await,
            None => Ok(TurnEnd::Idle(idle)),
        }
    }

    /// Reads the notifications that may leave next. Returns `None` if there are none, or the endpoint is gone.
    async fn read_head(&self, snapshot: Arc<Snapshot>) -> Result<Option<Turn>> {
        let Delivery { replica, memory_budget, .. } = &*self.delivery;
        let Some(consumer) = snapshot.consumers.by_key(self.consumer).filter(|it| it.spec.endpoint.is_some()).cloned()
        else {
            return Ok(None);
        };
        let release = ReleaseCheck { snapshot: &snapshot, consumer: &consumer.meta, caller: None };
        let bundle = consumer.spec.options().bundle.map(|bundle| self.retry.next_bundle(bundle));
        let max_count = bundle.map_or(self.read_count, |bundle| bundle.count);
        let mut max_bytes = bundle.map_or(UNBUDGETED_BYTES, |bundle| bundle.bytes);
        let mut memory = None;
        let head = loop {
            match replica.queues.peek(release, max_count, max_bytes, consumer.spec.originals()).await? {
                // The first notification alone is too large, so it needs a permit.
                QueueHead { items, next_size: Some(size) } if items.is_empty() => {
                    // Holding one permit while waiting for a larger one could deadlock.
                    drop(memory.take());
                    let is_failing = self.retry.endpoint_failures > 0;
                    memory = Some(memory_budget.acquire(&consumer.meta.owner, is_failing, size).await?);
                    max_bytes = size;
                }
                head => break head,
            }
        };
        if head.items.is_empty() {
            return Ok(None);
        }
        let is_cut_short = head.next_size.is_some();
        Ok(Some(Turn { snapshot, consumer, notifications: head.items, is_cut_short, bundle, _memory: memory }))
    }

    /// Prepares and sends batches from the front of the turn's notifications, until one fails or the turn is over.
    async fn send_head(&mut self, turn: Arc<Turn>) -> Result<TurnEnd> {
        let started = Instant::now();
        let mut settlement = Settlement { version: turn.consumer.meta.position, ..Settlement::new(self.consumer) };
        let mut sent = 0;
        // The notifications were cleared by the turn's snapshot, so a change of the registry may withhold the rest.
        while sent < turn.notifications.len()
            && self.lease.outlasts_an_attempt()
            && self.delivery.replica.cached().position == turn.snapshot.position
        {
            let batch = self.prepare(&turn, sent).await?;
            let notifications = &turn.notifications[sent..sent + batch.count];
            if let Some(left) = turn.time_to_fill(notifications) {
                return Ok(TurnEnd::Filling(left));
            }
            if notifications.iter().any(|it| it.expires.is_some_and(|end| end <= now())) {
                break;
            }
            let attempt_started = Instant::now();
            let outcome = self.send(&turn, &batch, notifications, &mut settlement).await?;
            if let Some(rate) = turn.consumer.spec.options().rate {
                let interval = rate.interval(batch.message.body.len());
                throttle(interval.saturating_sub(attempt_started.elapsed()), &mut settlement).await;
            }
            sent += batch.count;
            let is_over = started.elapsed() > MAX_TURN || self.delivery.stopping.is_cancelled();
            if outcome != Outcome::Delivered || is_over || turn.bundle.is_some() || settlement.backoff.is_some() {
                break;
            }
        }
        // The next turn reads little more than the endpoint has shown that it takes in one.
        self.read_count = (4 * settlement.delivered.len()).clamp(1, MAX_READ_COUNT);
        Ok(TurnEnd::Sent(settlement))
    }

    /// Prepares the batch that starts at the turn's notification `first`.
    async fn prepare(&self, turn: &Arc<Turn>, first: usize) -> Result<OutgoingBatch> {
        let bytes: usize = turn.notifications.iter().map(|it| it.data.bytes.len() + ENCODING_OVERHEAD_BYTES).sum();
        if bytes <= MAX_INLINE_PREPARE_BYTES {
            return turn.prepare(&self.delivery, first);
        }
        let delivery = Arc::clone(&self.delivery);
        let turn = Arc::clone(turn);
        workers::run_unqueued(move || turn.prepare(&delivery, first)).await
    }

    /// Makes one attempt with a batch of `notifications`, and adds what follows from it to the settlement.
    async fn send(
        &mut self,
        turn: &Turn,
        batch: &OutgoingBatch,
        notifications: &[Cleared<QueuedNotification>],
        settlement: &mut Settlement,
    ) -> Result<Outcome> {
        let settings = &self.delivery.settings;
        let endpoint = turn.endpoint()?;
        let sink = self.delivery.sink_for(endpoint)?;
        let FinishedAttempt { outcome, log_entry } = attempt::send(sink, endpoint, batch).await;
        attempt::record_metrics(&settings.metrics, &log_entry, batch, notifications);
        let reason = log_entry.error.clone().unwrap_or_default();
        if outcome != Outcome::Delivered {
            tracing::warn!(consumer = %turn.consumer.meta.id, notification = batch.id, reason, "a delivery failed");
        }
        settlement.attempts.push(log_entry);

        let decision = self.retry.decide(&settings.retry_schedule, outcome, batch.count, notifications[0].attempts);
        self.retry.apply(decision, notifications, reason, settlement);
        if let (Decision::DeadLetter { .. }, Some(dead)) = (decision, &settlement.failed) {
            settings
                .metrics
                .record(Some(&batch.label), |traffic| traffic.add(Count::DeadLetters, dead.positions.len()));
        }
        Ok(outcome)
    }

    /// Writes a settlement, and takes or renews the lease if that is due.
    ///
    /// Returns how long the queue must still back off, or `None` if another gateway has its lease or it is gone.
    async fn settle(&mut self, mut settlement: Settlement) -> Result<Option<Duration>> {
        // The endpoint's state is written only together with the lease, so that only the holder can change it.
        let changes_endpoint_state = settlement.backoff.is_some() || settlement.failures.is_some();
        if !changes_endpoint_state && !self.lease.needs_renewal() {
            if !settlement.attempts.is_empty() {
                self.delivery.settler.settle(settlement).await?;
            }
            return Ok(Some(Duration::ZERO));
        }
        settlement.lease = LeaseAction::Renew;
        let requested_at = Instant::now();
        let Some(state) = self.delivery.settler.settle(settlement).await? else { return Ok(None) };
        self.lease = Lease::granted(requested_at);
        self.retry.endpoint_failures = state.failures;
        Ok(Some(state.pause))
    }
}

impl Turn {
    fn endpoint(&self) -> Result<&Endpoint> {
        self.consumer.spec.endpoint.as_ref().ok_or_else(|| Error::internal("a turn was taken without an endpoint"))
    }

    fn prepare(&self, delivery: &Delivery, first: usize) -> Result<OutgoingBatch> {
        let endpoint = self.endpoint()?;
        let public_url = &delivery.settings.public_url;
        let context = MessageContext { consumer: &self.consumer, public_url, snapshot: &self.snapshot };
        let batcher = Batcher { sink: delivery.sink_for(endpoint)?, endpoint, context };
        batcher.prepare(&self.notifications[first..], self.bundle)
    }

    /// How long a batch should wait for more notifications, if it is a bundle that is not full.
    fn time_to_fill(&self, batch: &[Cleared<QueuedNotification>]) -> Option<Duration> {
        let bundle = self.bundle?;
        let is_full = self.is_cut_short || batch.len() < self.notifications.len() || batch.len() == bundle.count;
        if is_full { None } else { time_to_fill(bundle, batch) }
    }
}

/// Delays the next attempt for a consumer's rate limit. A short delay is slept, and a long one is stored as a backoff.
async fn throttle(delay: Duration, settlement: &mut Settlement) {
    match &mut settlement.backoff {
        Some(Backoff::For(backoff)) => *backoff = delay.max(*backoff),
        None if delay > MAX_TURN => settlement.backoff = Some(Backoff::For(delay)),
        None if !delay.is_zero() => tokio::time::sleep(delay).await,
        _ => {}
    }
}
