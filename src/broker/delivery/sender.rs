//! Pushes one consumer's queue to its endpoint, while holding the queue's lease.
//!
//! A sender repeats three steps:
//!
//! 1. **Prepare.** It takes the next notifications from its [`Head`], and the endpoint's sink makes a message of that
//!    [batch](super::batch).
//! 2. **Send.** The message starts as one of its [`Requests`]. By default the sender waits for it, which keeps the queue
//!    in order. With the option `concurrency`, it starts as many as its [`Window`] allows.
//! 3. **Settle.** The [retry rule](super::retry) decides what follows from each outcome. A delivery is noted for the
//!    [settler](super::settler), and the sender goes on. A failure is written at once, with any backoff.
//!
//! # Concurrency
//!
//! Each queue with a backlog has a task of its own, so a slow endpoint delays no other. A queue has at most one sender
//! in a process, by [`active_senders`](super::active_senders), and across gateways, by its [`Lease`]. No transaction is
//! open during an attempt.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::active_senders::Dormant;
use super::attempt::FinishedAttempt;
use super::batch::{Batcher, OutgoingBatch, time_to_fill};
use super::head::{Candidates, Head};
use super::lease::{KEEP_INTERVAL, Lease};
use super::requests::{Finished, Request, Requests};
use super::retry::{RetryState, SentBatch};
use super::sink::{MessageContext, Outcome, RetryCause};
use super::wakeups::WakeupListener;
use super::window::Window;
use super::{Delivery, SWEEP_INTERVAL};
use crate::model::{Error, Key, Result};
use crate::runtime::metrics::Count;
use crate::runtime::workers;
use crate::storage::{Backoff, LeaseAction, Settlement};

/// While other queues wait for a slot, a sender starts no request later than this after its first.
const MAX_TURN: Duration = Duration::from_millis(200);
/// A larger batch is prepared on a worker thread, so that it does not stall the async threads.
const MAX_INLINE_PREPARE_BYTES: usize = 64 << 10;
/// Roughly what encoding adds to a notification's data.
const ENCODING_OVERHEAD_BYTES: usize = 512;
/// An idle sender stays this long, unless its slot is wanted. While it does, a notification reaches it through its
/// mailbox, where a new sender would take a dozen statements to start.
const LINGER: Duration = Duration::from_secs(30);
/// The same if each sweep makes the sender read withheld notifications again, or if it remembers failures, which the
/// consumer's owner may reset.
const SHORT_LINGER: Duration = Duration::from_secs(2);
/// The queue of a bundle that is filling is looked at no more often than this.
const MIN_FILL_INTERVAL: Duration = Duration::from_millis(50);

/// Starts the sender of a queue that has been given a slot among the active senders.
pub fn spawn(delivery: &Arc<Delivery>, consumer: Key) {
    let sender = Sender {
        delivery: Arc::clone(delivery),
        consumer,
        lease: Lease::default(),
        requests: Requests::default(),
        window: Window::default(),
        retry: RetryState::default(),
        settlement: Settlement::new(consumer),
        first_start: None,
        last_active: Instant::now(),
        next_start: Instant::now(),
        dormant: None,
        has_more: false,
    };
    delivery.tasks.spawn(sender.run());
}

struct Sender {
    delivery: Arc<Delivery>,
    consumer: Key,
    lease: Lease,
    requests: Requests,
    window: Window,
    retry: RetryState,
    /// What has to be written before the next request starts.
    settlement: Settlement,
    /// When it first had something to send, since it was last idle.
    first_start: Option<Instant>,
    /// When it started, or when its last request ended.
    last_active: Instant,
    /// The consumer's `rate` lets no request start before this.
    next_start: Instant,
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

/// What a sender has to wait for before it tries to start another request.
enum Wait {
    Nothing,
    /// The end of a request under way.
    ForRequest,
    /// The consumer's `rate`.
    ForRate(Duration),
    /// More notifications, for a bundle that is not full. It goes after this time in any case.
    ToFill(Duration),
    /// A change to the queue or to the registry, as there is nothing to send.
    ForWork,
}

impl Sender {
    async fn run(mut self) {
        // After an error the sweep starts another sender, which repeats what was sent but not settled.
        if let Err(error) = self.send_queue().await {
            tracing::warn!(%error, "a sender stopped");
            self.dormant = Some(Dormant::UntilDue);
        }
    }

    async fn send_queue(&mut self) -> Result<()> {
        let delivery = Arc::clone(&self.delivery);
        let wakeup = &mut delivery.wakeups.listen(self.consumer);
        let head = &mut Head::new(&delivery, self.consumer);
        delivery.record_doubts(self.consumer).await?;
        while self.may_go_on(head).await? {
            // A change during the wait may release what is withheld, so the sweep must not take it as seen.
            let registry = delivery.replica.cached().position;
            let wait = self.start_request(head).await?;
            if !self.wait(wait, wakeup, head).await? {
                self.dormant = Some(Dormant::Stalled { registry, since: Instant::now() });
                break;
            }
        }
        head.discard();
        self.finish_requests(head).await?;
        if self.settlement.has_changes() {
            self.settle().await?;
        }
        tokio::time::sleep(self.next_start.saturating_duration_since(Instant::now()).min(MAX_TURN)).await;
        let release = Settlement { lease: LeaseAction::Release, ..Settlement::new(self.consumer) };
        delivery.settler.settle(release).await.map(drop)
    }

    /// Settles what has ended, keeps the lease, and sleeps through a short backoff. Returns whether the sender may
    /// start another request.
    async fn may_go_on(&mut self, head: &mut Head<'_>) -> Result<bool> {
        loop {
            while let Some(finished) = self.requests.try_next() {
                self.conclude(finished?, head);
            }
            let is_slot_wanted = {
                let mut active_senders = self.delivery.active_senders();
                active_senders.clear_wakeup(self.consumer);
                active_senders.has_waiting_queues() && !self.retry.is_probing()
            };
            self.lease.keep(&self.delivery.settler, self.consumer);
            let backoff = match self.settlement.has_changes() || self.lease.needs_renewal() {
                true => self.settle().await?,
                false => Some(Duration::ZERO),
            };
            // A long backoff is not slept through. The sweep starts a new sender when it is nearly over.
            let Some(backoff) =
                backoff.filter(|it| *it <= 2 * SWEEP_INTERVAL && !self.delivery.stopping.is_cancelled())
            else {
                self.dormant = Some(Dormant::UntilDue);
                return Ok(false);
            };
            if is_slot_wanted && self.first_start.is_some_and(|time| time.elapsed() > MAX_TURN || !backoff.is_zero()) {
                self.has_more = true;
                return Ok(false);
            }
            if backoff.is_zero() {
                return Ok(true);
            }
            head.discard();
            let end = Instant::now() + backoff;
            self.finish_requests(head).await?;
            if !self.settlement.has_changes() {
                self.delivery.stopping.run_until_cancelled(tokio::time::sleep_until(end.into())).await;
            }
        }
    }

    /// Starts the next request, if there is one that may start.
    async fn start_request(&mut self, head: &mut Head<'_>) -> Result<Wait> {
        if !self.requests.is_empty() && self.requests.count() >= self.max_requests() {
            return Ok(Wait::ForRequest);
        }
        if let Some(left) = self.next_start.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            return Ok(Wait::ForRate(left));
        }
        if self.retry.is_probing() && self.is_consumer_replaced() {
            self.retry.abandon_probe();
        }
        let candidates = match self.retry.probe_threshold() {
            Some(max) => {
                let mut passed = Vec::new();
                let candidates = head.take_for_probe(max, &mut passed, &self.retry).await?;
                self.retry.aim_probe(passed, candidates.is_some(), &mut self.settlement);
                if candidates.is_none() {
                    return Ok(Wait::Nothing);
                }
                candidates
            }
            None => head.take(&self.requests, &self.retry).await?,
        };
        let Some(candidates) = candidates else { return Ok(Wait::ForWork) };
        let (Candidates { basis, mut notifications, bundle, has_more }, batch) = self.prepare(candidates).await?;

        let is_full = has_more || batch.count < notifications.len() || bundle.is_some_and(|it| batch.count == it.count);
        // Each request beside the first needs memory of its own.
        let needs_permit = basis.memory.is_none() && !self.requests.is_empty();
        let budget = &self.delivery.memory_budget;
        let permit = needs_permit.then(|| budget.try_acquire(&basis.consumer.meta.owner, batch.message.body.len()));
        let wait = match bundle.filter(|_| !is_full).and_then(|bundle| time_to_fill(bundle, &notifications)) {
            Some(left) => Some(Wait::ToFill(left)),
            None if matches!(permit, Some(None)) => Some(Wait::ForRequest),
            None => (!self.lease.outlasts_an_attempt()).then_some(Wait::Nothing),
        };
        let now = Instant::now();
        self.first_start.get_or_insert(now);
        if let Some(wait) = wait {
            head.put_back(&basis, notifications);
            return Ok(wait);
        }
        head.put_back(&basis, notifications.split_off(batch.count));
        if bundle.is_some() && has_more {
            // What is left would make a smaller bundle than the queue has.
            head.discard();
        }

        if let Some(rate) = basis.consumer.spec.options().rate {
            self.next_start = now + rate.interval(batch.message.body.len());
        }
        let circumstances = self.retry.circumstances(self.requests.count() + 1);
        let memory = basis.memory.clone().or(permit.flatten().map(Arc::new));
        let recipient = basis.exit_check().recipient()?;
        let request = Request { consumer: basis.consumer, notifications, recipient, batch, circumstances, memory };
        self.requests.start(Arc::clone(&self.delivery), request);
        Ok(Wait::Nothing)
    }

    /// Whether the consumer has been written again since the last request that ended was made.
    fn is_consumer_replaced(&self) -> bool {
        let snapshot = self.delivery.replica.cached();
        snapshot.consumers.by_key(self.consumer).is_none_or(|it| it.meta.position != self.settlement.version)
    }

    /// How many requests may be under way. While something is wrong, that is one.
    fn max_requests(&self) -> usize {
        let snapshot = self.delivery.replica.cached();
        let consumer = snapshot.consumers.by_key(self.consumer).filter(|_| self.retry.is_healthy());
        consumer.map_or(1, |consumer| self.window.size(consumer.spec.concurrency()))
    }

    /// Prepares the batch that starts with the first of the candidates.
    async fn prepare(&self, candidates: Candidates) -> Result<(Candidates, OutgoingBatch)> {
        let bytes: usize = candidates.notifications.iter().map(|it| it.size + ENCODING_OVERHEAD_BYTES).sum();
        let delivery = Arc::clone(&self.delivery);
        let prepare = move || {
            let Candidates { basis, notifications, bundle, .. } = &candidates;
            let endpoint =
                basis.consumer.spec.endpoint.as_ref().ok_or_else(|| Error::internal("there is no endpoint"))?;
            let public_url = &delivery.settings.public_url;
            let context = MessageContext { consumer: &basis.consumer, public_url, snapshot: &basis.snapshot };
            let batch =
                Batcher { sink: delivery.sink_for(endpoint)?, endpoint, context }.prepare(notifications, *bundle)?;
            Ok((candidates, batch))
        };
        if bytes <= MAX_INLINE_PREPARE_BYTES { prepare() } else { workers::run_unqueued(prepare).await }
    }

    /// Waits, but no longer than until a request ends. Returns `false` if the sender has become idle, and should end.
    async fn wait(&mut self, wait: Wait, wakeup: &mut WakeupListener<'_>, head: &mut Head<'_>) -> Result<bool> {
        let pause = async |wakeup: &mut WakeupListener<'_>| match wait {
            Wait::Nothing | Wait::ForRequest => std::future::pending().await,
            Wait::ForRate(left) => tokio::time::sleep(left).await,
            Wait::ToFill(left) => {
                tokio::time::sleep(left.min(MIN_FILL_INTERVAL)).await;
                wakeup.wait(left.saturating_sub(MIN_FILL_INTERVAL).min(KEEP_INTERVAL)).await;
            }
            Wait::ForWork => _ = wakeup.wait(KEEP_INTERVAL).await,
        };
        match wait {
            Wait::Nothing => return Ok(true),
            Wait::ForWork if self.requests.is_empty() => return Ok(self.linger(wakeup, head).await),
            _ => {}
        }
        let stopping = self.delivery.stopping.clone();
        tokio::select! {
            Some(finished) = self.requests.next() => self.conclude(finished?, head),
            _ = stopping.run_until_cancelled(pause(wakeup)) => {}
        }
        Ok(true)
    }

    /// Waits for more to send, and keeps the lease meanwhile. Returns `false` if the sender should end instead.
    async fn linger(&mut self, wakeup: &mut WakeupListener<'_>, head: &Head<'_>) -> bool {
        self.first_start = None;
        let end =
            self.last_active + if self.retry.is_healthy() && !head.has_withheld() { LINGER } else { SHORT_LINGER };
        let Delivery { settler, slot_is_wanted, stopping, .. } = &*self.delivery;
        while Instant::now() < end && !self.delivery.active_senders().has_waiting_queues() {
            tokio::select! {
                biased;
                () = wakeup.next() => return true,
                () = slot_is_wanted.notified() => {}
                () = stopping.cancelled() => break,
                () = tokio::time::sleep(KEEP_INTERVAL) => self.lease.keep(settler, self.consumer),
            }
        }
        false
    }

    async fn finish_requests(&mut self, head: &mut Head<'_>) -> Result<()> {
        while let Some(finished) = self.requests.next().await {
            self.conclude(finished?, head);
        }
        Ok(())
    }

    /// Applies the retry rule to a request that has ended.
    fn conclude(&mut self, finished: Finished, head: &mut Head<'_>) {
        let Finished { consumer, notifications, circumstances, attempt } = finished;
        let FinishedAttempt { outcome, log_entry, .. } = attempt;
        let Delivery { settings, settler, .. } = &*self.delivery;
        self.last_active = Instant::now();
        if outcome == Outcome::Delivered {
            self.window.note_delivery();
        } else {
            let reason = log_entry.error.as_deref().unwrap_or_default();
            tracing::warn!(consumer = %consumer.meta.id, notification = log_entry.id, reason, "a delivery failed");
            // Its notifications are the first in the queue again.
            head.discard();
        }
        if let Outcome::Retry { cause: RetryCause::Overloaded, .. } = outcome {
            self.window.narrow(circumstances.crowd);
        }
        let max_attempts = consumer.spec.options().max_attempts;
        let decision =
            circumstances.decide(&settings.retry_schedule, max_attempts, outcome, SentBatch::of(&notifications));
        self.settlement.version = consumer.meta.position;
        self.retry.apply(decision, circumstances, &notifications, &log_entry, &mut self.settlement);
        let mut delivered = notifications.iter().filter(|_| outcome == Outcome::Delivered).map(|it| it.id.position);
        if circumstances.is_probe {
            self.settlement.delivered_probe = delivered.next();
        }
        settler.note(self.consumer, log_entry, delivered);

        // A long wait for the consumer's `rate` is stored as a backoff, so that it needs no sender.
        let left = self.next_start.saturating_duration_since(Instant::now());
        match &mut self.settlement.backoff {
            Some(Backoff::For(backoff)) => *backoff = left.max(*backoff),
            None if left > MAX_TURN && !self.retry.is_probing() => self.settlement.backoff = Some(Backoff::For(left)),
            _ => {}
        }
    }

    /// Writes the settlement, and takes or renews the lease. The endpoint's state is written only together with the
    /// lease, so that only its holder can change it.
    ///
    /// Returns how long the queue must still back off, or `None` if another gateway has its lease or it is gone.
    async fn settle(&mut self) -> Result<Option<Duration>> {
        let next = Settlement { version: self.settlement.version, ..Settlement::new(self.consumer) };
        let settlement = std::mem::replace(&mut self.settlement, next);
        let metrics = &self.delivery.settings.metrics;
        for failure in settlement.failed.iter().filter(|failure| failure.is_dead) {
            metrics.record(Some(&failure.label), |traffic| traffic.add(Count::DeadLetters, failure.positions.len()));
        }
        let requested_at = Instant::now();
        let Some(state) = self.delivery.settler.settle(settlement).await? else { return Ok(None) };
        self.lease = Lease::granted(requested_at);
        self.retry.endpoint_failures = state.failures;
        Ok(Some(state.pause))
    }
}
