//! The notifications that a sender has at hand: the head of its queue, in memory.
//!
//! They come from the sender's [`Mailbox`] while it keeps up with the commits, and otherwise from the
//! database. They were cleared by one snapshot of the registry. So they are discarded and read again once the registry
//! changes, and in any case after [`MAX_AGE`]. That also bounds how long a notification of higher priority waits.
//!
//! A head belongs to one sender.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Delivery;
use super::memory_budget::MemoryPermit;
use super::requests::Requests;
use super::retry::RetryState;
use crate::broker::queues::{MAX_AGE, Mailbox, QueueHead};
use crate::engine::access::Cleared;
use crate::engine::routing::{ExitCheck, Member, Snapshot};
use crate::model::{Bundle, Consumer, Entry, Key, Position, QueuedNotification, Result, now};
use crate::storage::{HeadLimits, QueueEntry};

/// The most notifications that one read takes for a consumer without `bundle`.
const MAX_READ_COUNT: usize = 512;
/// A sender that has taken this many since its last read is fast. Its deliveries are settled all the time, and each
/// settlement distributes the intake, so it need not wait for that itself.
const MIN_TAKEN_TO_LAG: usize = 8;
/// How much a sender reads without a permit from the [memory budget](super::memory_budget).
const UNBUDGETED_BYTES: usize = 64 << 10;
/// A commit has seen the registry as it was then. If this gateway's last commit is older than this, the database is
/// asked whether another gateway has changed the registry.
const MAX_UNVERIFIED_AGE: Duration = Duration::from_millis(10);

/// What the notifications of a head were read under.
#[derive(Clone)]
pub struct Basis {
    /// The registry by which they were cleared.
    pub snapshot: Arc<Snapshot>,
    /// It has an endpoint.
    pub consumer: Arc<Entry<Member<Consumer>>>,
    /// Set if a notification is too large to be held without it.
    pub memory: Option<Arc<MemoryPermit>>,
}

impl Basis {
    fn new(snapshot: Arc<Snapshot>, consumer: Key) -> Option<Self> {
        let consumer = Arc::clone(snapshot.consumers.by_key(consumer).filter(|it| it.spec.endpoint.is_some())?);
        Some(Self { snapshot, consumer, memory: None })
    }

    pub fn exit_check(&self) -> ExitCheck<'_> {
        ExitCheck { snapshot: &self.snapshot, consumer: &self.consumer.meta, caller: None }
    }
}

/// The notifications that the next request may carry.
pub struct Candidates {
    pub basis: Basis,
    /// There is at least one.
    pub notifications: Vec<Cleared<QueuedNotification>>,
    pub bundle: Option<Bundle>,
    /// Whether the queue has more than were read.
    pub has_more: bool,
}

/// The front of one queue.
pub struct Head<'a> {
    delivery: &'a Delivery,
    consumer: Key,
    mailbox: Mailbox<'a>,
    waiting: VecDeque<Cleared<QueuedNotification>>,
    /// Set while any are waiting.
    basis: Option<Basis>,
    /// When the first of them was read or committed.
    since: Instant,
    /// Whether the last read stopped at a limit.
    has_more: bool,
    /// How many have been taken since the last read. The next read takes little more than the endpoint has shown that
    /// it takes in that time.
    taken: usize,
}

impl<'a> Head<'a> {
    pub fn new(delivery: &'a Delivery, consumer: Key) -> Self {
        Self {
            delivery,
            consumer,
            mailbox: delivery.replica.queues.mailboxes.mailbox(consumer),
            waiting: VecDeque::new(),
            basis: None,
            since: Instant::now(),
            has_more: false,
            taken: 0,
        }
    }

    /// Forgets what it has, so that the queue is read again from its start.
    pub fn discard(&mut self) {
        self.waiting.clear();
        self.basis = None;
        self.mailbox.close();
    }

    /// Whether the queue was last seen to hold notifications that are withheld.
    pub fn has_withheld(&self) -> bool {
        self.mailbox.has_withheld()
    }

    /// Takes the notifications that may go next, or returns `None` if there are none. Those that the request does not
    /// carry must be [put back](Self::put_back).
    pub async fn take(&mut self, requests: &Requests, retry: &RetryState) -> Result<Option<Candidates>> {
        loop {
            self.refill(requests, retry).await?;
            let had_any = !self.waiting.is_empty();
            let candidates = self.candidates(requests, retry);
            let have_all_expired = had_any && candidates.is_none() && self.waiting.is_empty();
            if !have_all_expired {
                return Ok(candidates);
            }
        }
    }

    /// Discards what is out of date, and gets more if there are too few for a request.
    async fn refill(&mut self, requests: &Requests, retry: &RetryState) -> Result<()> {
        let registry = self.delivery.replica.cached().position;
        if self.basis.as_ref().is_some_and(|it| it.snapshot.position != registry || self.since.elapsed() > MAX_AGE) {
            self.discard();
        }
        let time = now();
        let wanted = self.basis.as_ref().and_then(|it| retry.next_bundle(&it.consumer.spec)).map_or(1, |it| it.count);
        if self.waiting.iter().take(wanted).any(|it| it.expires.is_some_and(|end| end <= time)) {
            self.discard();
        }
        let free = self.waiting.iter().filter(|it| !requests.blocks(it)).take(wanted).count();
        if free < wanted && !(free > 0 && self.has_more) {
            // While notifications wait for earlier ones of their keys, a read would only find the same again.
            let is_blocked = free < self.waiting.len();
            let is_full = self.waiting.iter().map(|it| it.size).sum::<usize>() > UNBUDGETED_BYTES;
            if !(is_blocked && is_full) {
                let is_up_to_date = self.collect_mail().await?;
                if !is_up_to_date && !is_blocked {
                    self.read(retry, |entry| requests.carries(entry.position())).await?;
                }
            }
        }
        Ok(())
    }

    /// Takes the first notification that has had fewer than `max` server errors, and adds the positions of those before
    /// it to `passed`.
    pub async fn take_for_probe(
        &mut self,
        max: u32,
        passed: &mut Vec<Position>,
        retry: &RetryState,
    ) -> Result<Option<Candidates>> {
        let mut exhausted = Vec::new();
        let mut first = None;
        let skip = |entry: &QueueEntry| {
            let is_exhausted = entry.server_errors() >= max;
            match is_exhausted {
                true if first.is_none() => exhausted.push(entry.position()),
                true => {}
                false => first = first.or(Some(entry.position())),
            }
            is_exhausted
        };
        self.read(retry, skip).await?;
        passed.extend(exhausted);
        self.waiting.truncate(1);
        let candidates = self.candidates(&Requests::default(), retry);
        self.discard();
        Ok(candidates.map(|candidates| Candidates { has_more: true, ..candidates }))
    }

    fn candidates(&mut self, requests: &Requests, retry: &RetryState) -> Option<Candidates> {
        let basis = self.basis.clone()?;
        let bundle = retry.next_bundle(&basis.consumer.spec);
        let time = now();
        let mut notifications = Vec::new();
        let mut index = 0;
        while notifications.len() < bundle.map_or(1, |bundle| bundle.count) && index < self.waiting.len() {
            if requests.blocks(&self.waiting[index]) {
                index += 1;
            } else {
                notifications.extend(self.waiting.remove(index).filter(|it| it.expires.is_none_or(|end| end > time)));
            }
        }
        self.taken += notifications.len();
        if self.waiting.is_empty() {
            self.basis = None;
        }
        (!notifications.is_empty()).then_some(Candidates { basis, notifications, bundle, has_more: self.has_more })
    }

    /// Returns notifications that were taken and not sent to the front.
    pub fn put_back(&mut self, basis: &Basis, notifications: Vec<Cleared<QueuedNotification>>) {
        for notification in notifications.into_iter().rev() {
            self.basis.get_or_insert_with(|| basis.clone());
            self.waiting.push_front(notification);
        }
    }

    /// Adds what is in the mailbox. Returns `false` if it is closed.
    async fn collect_mail(&mut self) -> Result<bool> {
        let replica = &self.delivery.replica;
        let times = self.mailbox.commit_times();
        let is_verified = times.is_none_or(|times| times.latest.elapsed() <= MAX_UNVERIFIED_AGE);
        let snapshot = if is_verified { replica.cached() } else { replica.fresh().await? };
        if self.basis.as_ref().is_some_and(|basis| basis.snapshot.position != snapshot.position) {
            self.discard();
        }
        let Some(basis) = Basis::new(snapshot, self.consumer) else { return Ok(false) };
        let Some(notifications) = self.mailbox.take(basis.exit_check()) else { return Ok(false) };
        if self.waiting.is_empty() && !notifications.is_empty() {
            self.basis = Some(basis);
            self.since = times.map_or_else(Instant::now, |times| times.first_waiting);
        }
        self.waiting.extend(notifications);
        Ok(true)
    }

    /// Reads the queue from its start, but for the entries that `skip` accepts.
    async fn read(&mut self, retry: &RetryState, mut skip: impl FnMut(&QueueEntry) -> bool) -> Result<()> {
        self.discard();
        let Delivery { replica, memory_budget, settler, .. } = self.delivery;
        let delivered = settler.unrecorded_deliveries(self.consumer);
        let mut skip = |entry: &QueueEntry| delivered.contains(&entry.position()) || skip(entry);
        let mut may_lag = self.has_more && self.taken >= MIN_TAKEN_TO_LAG && retry.is_healthy();
        let mut memory = None;
        let mut permitted_bytes = None;
        let mut is_repeat = false;
        let (basis, head) = loop {
            let Some(basis) = Basis::new(replica.fresh().await?, self.consumer) else { return Ok(()) };
            let Entry { meta, spec, .. } = &*basis.consumer;
            let mut limits = self.read_limits(spec, retry, may_lag);
            limits.max_bytes = permitted_bytes.unwrap_or(limits.max_bytes);
            let wanted = retry.next_bundle(spec).map_or(1, |bundle| bundle.count);
            let check = basis.exit_check();
            match replica.queues.read_for_sender(&mut self.mailbox, check, limits, spec.originals(), &mut skip).await? {
                // The first notification alone is too large, so it needs a permit.
                QueueHead { items, next_size: Some(size), .. } if items.is_empty() => {
                    // Holding one permit while waiting for a larger one could deadlock.
                    drop(memory.take());
                    memory = Some(memory_budget.acquire(&meta.owner, retry.endpoint_failures > 0, size).await?.into());
                    permitted_bytes = Some(size);
                }
                // Only a read that is up to date can tell whether the queue has more, or a bundle is full.
                QueueHead { items, next_size: None, .. } if may_lag && items.len() < wanted => may_lag = false,
                // A read that had a review to do may have taken long. It is repeated only once, so that a registry that
                // keeps changing cannot stop delivery.
                _ if !is_repeat && replica.cached().position != basis.snapshot.position => is_repeat = true,
                head => break (Basis { memory, ..basis }, head),
            }
        };
        self.basis = (!head.items.is_empty()).then_some(basis);
        self.waiting = head.items.into();
        self.has_more = head.has_more;
        self.since = Instant::now();
        self.taken = 0;
        Ok(())
    }

    fn read_limits(&self, consumer: &Consumer, retry: &RetryState, may_lag: bool) -> HeadLimits {
        match retry.next_bundle(consumer) {
            Some(bundle) => HeadLimits { max_count: bundle.count, max_bytes: bundle.bytes, may_lag },
            None => {
                let count = (4 * self.taken).max(2 * consumer.concurrency() - 1);
                HeadLimits { max_count: count.min(MAX_READ_COUNT), max_bytes: UNBUDGETED_BYTES, may_lag }
            }
        }
    }
}
