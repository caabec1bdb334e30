//! Posts one consumer's queue, in order, while holding its lease.
//!
//! Each consumer with a backlog has a task of its own, so a slow endpoint delays no other. A turn
//! is: read the head of the queue, post, settle. No transaction is open while a request is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bells::Listener;
use super::parcel::{Packer, Parcel};
use super::roster::Rest;
use super::webhook::{Refusal, TIME_LIMIT};
use super::{Delivery, SWEEP_INTERVAL};
use crate::engine::access::Cleared;
use crate::engine::routing::{Member, ReleaseCheck, Snapshot};
use crate::model::{Bundle, Consumer, Entry, Key, QueuedNotification, Result, now};
use crate::runtime::metrics::{Count, Stage};
use crate::storage::{Backoff, FailedBatch, LEASE_DURATION, LeaseAction, QueueHead, Settlement};

/// A lease that is older is renewed before the next turn, so that it outlasts any request.
const RENEWAL: Duration = LEASE_DURATION.saturating_sub(TIME_LIMIT).saturating_sub(Duration::from_secs(3));
/// A turn starts no further request after this. It bounds what a crash sends twice, and how long a
/// notification of higher priority waits.
const TURN: Duration = Duration::from_millis(200);
const MAX_IN_A_TURN: usize = 64;
/// What a sender reads without asking. For more it needs [room](super::room).
const ALLOWANCE: usize = 64 << 10;
/// An idle sender keeps its lease this long, as more often follows.
const LINGER: Duration = Duration::from_secs(2);
/// A bundle that is filling is looked at no more often than this.
const GATHERING: Duration = Duration::from_millis(50);

pub fn start(delivery: &Arc<Delivery>, consumer: Key) {
    let sender = Sender {
        delivery: Arc::clone(delivery),
        consumer,
        renewed: None,
        failures: 0,
        batch: 1,
        suspects: 0,
        rest: None,
        has_more: false,
    };
    delivery.tasks.spawn(sender.run());
}

struct Sender {
    delivery: Arc<Delivery>,
    consumer: Key,
    /// When it asked for the lease that it holds.
    renewed: Option<Instant>,
    /// Of the endpoint, in a row.
    failures: u32,
    /// How many to read next.
    batch: usize,
    /// After a bundle is refused, how many of the next are sent in smaller ones, to find the one at fault.
    suspects: usize,
    rest: Option<Rest>,
    /// It gives way to a queue that waits for a sender.
    has_more: bool,
}

impl Drop for Sender {
    fn drop(&mut self) {
        let next = self.delivery.roster().leave(self.consumer, self.rest, self.has_more);
        if let Some(next) = next.filter(|_| !self.delivery.stopping.is_cancelled()) {
            start(&self.delivery, next);
        }
    }
}

/// What a look at the queue led to.
enum Turn {
    Taken(Settlement),
    /// There is nothing to send, unless news comes.
    Idle(Rest),
    /// A bundle waits this long for more.
    Filling(Duration),
}

impl Sender {
    async fn run(mut self) {
        // The sweep starts another sender, and what was posted but not settled is posted again.
        if let Err(error) = self.send().await {
            tracing::warn!(%error, "a sender stopped");
            self.rest = Some(Rest::UntilDue);
        }
    }

    async fn send(&mut self) -> Result<()> {
        let delivery = Arc::clone(&self.delivery);
        let mut bell = delivery.bells.listen(self.consumer);
        let mut settlement = Settlement::new(self.consumer);
        let mut has_had_a_turn = false;
        loop {
            delivery.roster().look(self.consumer);
            let Some(pause) = self.settle(std::mem::replace(&mut settlement, Settlement::new(self.consumer))).await?
            else {
                self.rest = Some(Rest::UntilDue);
                return Ok(());
            };
            // The sweep comes back for a longer pause when it is nearly over.
            if pause > 2 * SWEEP_INTERVAL || delivery.stopping.is_cancelled() {
                self.rest = Some(Rest::UntilDue);
                break;
            }
            if has_had_a_turn && delivery.roster().is_crowded() {
                self.has_more = true;
                break;
            }
            if !pause.is_zero() && delivery.stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                break;
            }
            has_had_a_turn = true;
            match self.turn().await? {
                Turn::Taken(taken) => settlement = taken,
                Turn::Idle(rest) if delivery.roster().is_crowded() || !self.wait(&mut bell, LINGER).await => {
                    self.rest = Some(rest);
                    break;
                }
                Turn::Idle(_) => {}
                Turn::Filling(left) => {
                    tokio::time::sleep(left.min(GATHERING)).await;
                    self.wait(&mut bell, left.saturating_sub(GATHERING).min(LINGER)).await;
                }
            }
        }
        delivery
            .settler
            .settle(Settlement { lease: LeaseAction::Release, ..Settlement::new(self.consumer) })
            .await
            .map(drop)
    }

    async fn wait(&self, bell: &mut Listener<'_>, longest: Duration) -> bool {
        self.delivery.stopping.run_until_cancelled(bell.wait(longest)).await == Some(true)
    }

    /// Gives how long the endpoint is held, or `None` if the queue is not this sender's to post.
    async fn settle(&mut self, mut settlement: Settlement) -> Result<Option<Duration>> {
        let has_news = settlement.backoff.is_some() || settlement.failures.is_some();
        if has_news || self.renewed.is_none_or(|renewed| renewed.elapsed() > RENEWAL) {
            settlement.lease = LeaseAction::Renew;
        } else if settlement.attempts.is_empty() {
            return Ok(Some(Duration::ZERO));
        }
        let lease = settlement.lease;
        let asked = Instant::now();
        let state = self.delivery.settler.settle(settlement).await?;
        if lease == LeaseAction::Keep {
            return Ok(Some(Duration::ZERO));
        }
        let Some(state) = state else { return Ok(None) };
        (self.renewed, self.failures) = (Some(asked), state.failures);
        Ok(Some(state.pause))
    }

    /// A slow database or a full memory may have used up the lease since it was renewed.
    fn is_lease_safe(&self) -> bool {
        self.renewed.is_some_and(|renewed| renewed.elapsed() + TIME_LIMIT < LEASE_DURATION)
    }

    async fn turn(&mut self) -> Result<Turn> {
        let delivery = Arc::clone(&self.delivery);
        let snapshot = delivery.replica.fresh().await?;
        let idle = Turn::Idle(Rest::Stalled(snapshot.position, Instant::now()));
        let Some(consumer) = snapshot.consumers.by_key(self.consumer).filter(|entry| entry.spec.endpoint.is_some())
        else {
            return Ok(idle);
        };
        let release = ReleaseCheck { snapshot: &snapshot, consumer: &consumer.meta, caller: None };
        let bundle = consumer.spec.options().bundle.map(|bundle| match self.suspects {
            0 => bundle,
            suspects => Bundle { count: (suspects / 2).clamp(1, bundle.count), delay: None, ..bundle },
        });
        let (most, mut allowance) = bundle.map_or((self.batch, ALLOWANCE), |bundle| (bundle.count, bundle.bytes));
        let originals = consumer.spec.originals();
        // Held until the post is over. One is given back before a larger one is waited for.
        let mut _share = None;
        let head = loop {
            match delivery.replica.store.peek(release, most, allowance, originals).await? {
                QueueHead { items, next_size: Some(size) } if items.is_empty() => {
                    _share = None;
                    let share = delivery.room.take(&consumer.meta.owner, self.failures > 0, size).await?;
                    (_share, allowance) = (Some(share), size);
                }
                head => break head,
            }
        };
        if head.items.is_empty() {
            return Ok(idle);
        }
        self.post(&snapshot, consumer, head, bundle).await
    }

    async fn post(
        &mut self,
        snapshot: &Arc<Snapshot>,
        consumer: &Arc<Entry<Member<Consumer>>>,
        head: QueueHead,
        bundle: Option<Bundle>,
    ) -> Result<Turn> {
        let delivery = Arc::clone(&self.delivery);
        let mut settlement = Settlement::new(self.consumer);
        let started = Instant::now();
        settlement.version = consumer.meta.position;
        let (items, mut done): (Arc<[_]>, _) = (head.items.into(), 0);
        // A change of the registry may hold the rest back.
        while done < items.len() && self.is_lease_safe() && delivery.replica.cached().position == snapshot.position {
            let parcel = delivery.pack(snapshot, consumer, &items, done, bundle).await?;
            let taken = &items[done..done + parcel.count];
            let is_full = head.next_size.is_some()
                || parcel.count < items.len()
                || bundle.is_some_and(|it| it.count == parcel.count);
            if let Some(left) = bundle.filter(|_| !is_full).and_then(|bundle| time_to_fill(bundle, taken)) {
                return Ok(Turn::Filling(left));
            }
            if taken.iter().any(|queued| queued.expires.is_some_and(|end| end <= now())) {
                break;
            }
            let sent = Instant::now();
            let is_delivered = self.attempt(consumer, &parcel, taken, &mut settlement).await;
            let interval =
                consumer.spec.options().rate.map(|rate| rate.interval(parcel.body.len())).unwrap_or_default();
            match (interval.saturating_sub(sent.elapsed()), &mut settlement.backoff) {
                (left, Some(Backoff::For(pause))) => *pause = left.max(*pause),
                (left, None) if left > TURN => settlement.backoff = Some(Backoff::For(left)),
                (left, None) if !left.is_zero() => tokio::time::sleep(left).await,
                _ => {}
            }
            done += parcel.count;
            let is_over = started.elapsed() > TURN || delivery.stopping.is_cancelled();
            if !is_delivered || is_over || bundle.is_some() || settlement.backoff.is_some() {
                break;
            }
        }
        // Reads little more than the endpoint has shown that it takes in a turn.
        self.batch = (4 * settlement.delivered.len()).clamp(1, MAX_IN_A_TURN);
        Ok(Turn::Taken(settlement))
    }

    /// Posts a parcel, and says whether it was delivered.
    async fn attempt(
        &mut self,
        consumer: &Entry<Member<Consumer>>,
        parcel: &Parcel,
        taken: &[Cleared<QueuedNotification>],
        settlement: &mut Settlement,
    ) -> bool {
        let Delivery { settings, webhooks, .. } = &*self.delivery;
        let (attempt, refusal) = webhooks.post(&consumer.spec, parcel).await;
        let positions = taken.iter().map(|queued| queued.id.position);
        let reason = attempt.error.clone().unwrap_or_default();
        settings.metrics.record(Some(&parcel.label), |traffic| {
            traffic.add(Count::PostedBytes, parcel.body.len());
            traffic.time(Stage::Post, Duration::from_millis(attempt.milliseconds as u64));
            if attempt.delivered {
                traffic.add(Count::Posted, taken.len());
                for queued in taken {
                    traffic.time(Stage::Delivery, now().duration_since(queued.queued).unsigned_abs());
                }
            } else {
                traffic.add(Count::Failures, 1);
            }
        });
        settlement.attempts.push(attempt);
        let Some((refusal, retry_after)) = refusal else {
            settlement.delivered.extend(positions);
            self.suspects = self.suspects.saturating_sub(taken.len());
            if self.failures > 0 {
                settlement.failures.get_or_insert(0);
            }
            return true;
        };
        tracing::warn!(consumer = %consumer.meta.id, notification = parcel.id, reason, "a delivery failed");
        let asked = retry_after.map(Backoff::For);
        // With no `is_dead`, the attempt does not count against the notifications.
        let (hold, is_dead) = match refusal {
            Refusal::Gone => (Some(Backoff::Disabled), None),
            Refusal::Final if taken.len() > 1 => {
                self.suspects = taken.len();
                (asked, None)
            }
            Refusal::Final => (asked, Some(true)),
            Refusal::Passing => match settings.retry_schedule.pause(taken[0].attempts, self.failures, retry_after) {
                Some(pause) => (Some(Backoff::For(pause)), Some(false)),
                None => (asked, Some(true)),
            },
        };
        settlement.backoff = hold;
        if let Some(is_dead) = is_dead {
            // Those that joined a bundle late have not had all their tries.
            let spent = taken.iter().filter(|queued| !is_dead || queued.attempts >= taken[0].attempts);
            let positions: Vec<_> = spent.map(|queued| queued.id.position).collect();
            if is_dead {
                self.suspects = 0;
                settings
                    .metrics
                    .record(Some(&parcel.label), |traffic| traffic.add(Count::DeadLetters, positions.len()));
            }
            settlement.failures = Some(if is_dead { 0 } else { self.failures.saturating_add(1) });
            settlement.failed = Some(FailedBatch { positions, is_dead, reason });
        }
        false
    }
}

/// How long a bundle that is not full still waits. It leaves in time for what would expire, and a retry at once.
pub fn time_to_fill(bundle: Bundle, taken: &[Cleared<QueuedNotification>]) -> Option<Duration> {
    let delay = bundle.delay.filter(|_| taken.iter().all(|queued| queued.attempts == 0))?;
    let deadlines = taken.iter().flat_map(|queued| {
        [delay.after(queued.queued).ok(), queued.expires.and_then(|end| end.checked_sub(LINGER).ok())]
    });
    Duration::try_from(deadlines.flatten().min()?.duration_since(now())).ok().filter(|left| !left.is_zero())
}

impl Delivery {
    /// Off the async threads, unless it is small.
    async fn pack(
        self: &Arc<Self>,
        snapshot: &Arc<Snapshot>,
        consumer: &Arc<Entry<Member<Consumer>>>,
        items: &Arc<[Cleared<QueuedNotification>]>,
        from: usize,
        bundle: Option<Bundle>,
    ) -> Result<Parcel> {
        let is_small = items.iter().map(|queued| queued.data.bytes.len() + 512).sum::<usize>() <= ALLOWANCE;
        let delivery = Arc::clone(self);
        let snapshot = Arc::clone(snapshot);
        let consumer = Arc::clone(consumer);
        let items = Arc::clone(items);
        let pack = move || {
            Packer { consumer: &consumer, public_url: &delivery.settings.public_url, snapshot: &snapshot }
                .pack(&items[from..], bundle)
        };
        if is_small { pack() } else { crate::runtime::workers::run_unqueued(pack).await }
    }
}
