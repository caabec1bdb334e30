//! Records what senders have done, behind their backs.
//!
//! A sender does not wait until a delivery is recorded. It notes it here and goes on, and one task writes what all
//! senders have noted a moment later, in one transaction. A crash thus repeats the last moment's requests, which
//! at-least-once delivery allows. For the same reason, most of these transactions leave their sync to a later commit.
//!
//! The delivery record is written in the same way. A request that is under way at that moment is recorded as sent. Most end
//! sooner, and are recorded only once, by their outcome.
//!
//! A sender does wait when it needs the outcome: to take its lease, and to record a failure. Then all that is noted is
//! written at once. Any task may call any method.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::model::{Attempt, DeliveryRecord, DeliveryStep, Error, Key, Position, Result, now};
use crate::storage::{Durability, EndpointState, Settlement, Settlements, Store};

/// How long a delivery may go unrecorded.
pub(super) const MAX_DELAY: Duration = Duration::from_millis(100);
/// A transaction is synced if none has been for this long, which bounds what a power cut repeats.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

type Reply = oneshot::Sender<Result<Option<EndpointState>>>;
/// Gets what [`Settler::settle`] would return.
pub type PendingSettlement = oneshot::Receiver<Result<Option<EndpointState>>>;

/// What is to be written next.
#[derive(Default)]
struct Pending {
    settlements: Settlements,
    /// One for each of `settlements.of_queues`.
    replies: Vec<Reply>,
    /// Those who only wait until all is written.
    flushes: Vec<Reply>,
    /// The deliveries that are being written.
    under_way: Vec<(Key, Position)>,
    /// The records of the requests that have started since the last write, and have not ended.
    started: HashMap<u64, Arc<Vec<DeliveryRecord>>>,
    /// Whether the task has been told that there is something to write.
    is_announced: bool,
}

/// A request that is under way, and is recorded as sent unless it is [ended](Self::end) in another way.
pub struct OpenRequest {
    shared: Arc<Shared>,
    number: u64,
    records: Arc<Vec<DeliveryRecord>>,
    step: DeliveryStep,
}

impl OpenRequest {
    pub fn end(mut self, step: DeliveryStep) {
        self.step = step;
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let mut pending = self.shared.pending();
        let is_recorded_as_sent = pending.started.remove(&self.number).is_none();
        let is_needed = match self.step {
            DeliveryStep::Sent => !is_recorded_as_sent,
            DeliveryStep::Unreached => is_recorded_as_sent,
            _ => true,
        };
        if is_needed && let Some(records) = Arc::get_mut(&mut self.records) {
            let time = now();
            pending.settlements.records.extend(records.drain(..).map(|record| record.with_step(self.step, time)));
            self.shared.announce(&mut pending);
        }
    }
}

#[derive(Default)]
struct Shared {
    pending: Mutex<Pending>,
    request_count: AtomicU64,
    has_work: Notify,
    is_awaited: Notify,
}

/// The handle of the task that writes settlements. The task ends when the handle is dropped.
pub struct Settler {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

impl Settler {
    pub fn start(store: Store, lease_holder: String) -> Self {
        let shared = Arc::<Shared>::default();
        let task = tokio::spawn(Arc::clone(&shared).run(store, lease_holder));
        Self { shared, _task: AbortOnDropHandle::new(task) }
    }

    /// Notes an attempt, and the notifications that it has delivered.
    pub fn note(&self, consumer: Key, attempt: Attempt, delivered: impl Iterator<Item = Position>) {
        let mut pending = self.shared.pending();
        pending.settlements.delivered.extend(delivered.map(|position| (consumer, position)));
        pending.settlements.attempts.push((consumer, attempt));
        self.shared.announce(&mut pending);
    }

    /// Notes that a request is about to be sent. `records` have the step `Sent`.
    pub fn note_start(&self, records: Vec<DeliveryRecord>) -> OpenRequest {
        let number = self.shared.request_count.fetch_add(1, Ordering::Relaxed);
        let records = Arc::new(records);
        let mut pending = self.shared.pending();
        pending.started.insert(number, Arc::clone(&records));
        self.shared.announce(&mut pending);
        OpenRequest { shared: Arc::clone(&self.shared), number, records, step: DeliveryStep::Sent }
    }

    /// The delivered notifications of a queue that a read which starts now may still find in it.
    pub fn unrecorded_deliveries(&self, consumer: Key) -> HashSet<Position> {
        let pending = self.shared.pending();
        let all = pending.settlements.delivered.iter().chain(&pending.under_way);
        all.filter(|(queue, _)| *queue == consumer).map(|(_, position)| *position).collect()
    }

    /// Has a settlement written with the next deliveries.
    pub fn settle_soon(&self, settlement: Settlement) -> PendingSettlement {
        let (reply, outcome) = oneshot::channel();
        let mut pending = self.shared.pending();
        pending.settlements.of_queues.push(settlement);
        pending.replies.push(reply);
        self.shared.has_work.notify_one();
        outcome
    }

    /// Waits until a settlement is committed. Returns the endpoint's state if the settlement took or renewed the lease.
    pub async fn settle(&self, settlement: Settlement) -> Result<Option<EndpointState>> {
        self.write_now(self.settle_soon(settlement)).await
    }

    /// Waits until all that has been noted is committed.
    pub async fn flush(&self) -> Result<()> {
        let (reply, outcome) = oneshot::channel();
        self.shared.pending().flushes.push(reply);
        self.write_now(outcome).await.map(drop)
    }

    async fn write_now(&self, outcome: PendingSettlement) -> Result<Option<EndpointState>> {
        self.shared.is_awaited.notify_one();
        outcome.await.map_err(|_| Error::internal("the settlement was abandoned"))?
    }
}

impl Shared {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn announce(&self, pending: &mut Pending) {
        if !std::mem::replace(&mut pending.is_announced, true) {
            self.has_work.notify_one();
        }
    }

    fn take_pending(&self) -> Pending {
        let mut pending = self.pending();
        // Under the mutex, so that a request which ends has its records to itself.
        let Pending { started, settlements, .. } = &mut *pending;
        settlements.records.extend(started.drain().flat_map(|(_, records)| Arc::unwrap_or_clone(records)));
        let under_way = pending.settlements.delivered.clone();
        std::mem::replace(&mut *pending, Pending { under_way, ..Pending::default() })
    }

    async fn run(self: Arc<Self>, store: Store, lease_holder: String) {
        let mut last_sync = Instant::now();
        loop {
            let is_due = async {
                self.has_work.notified().await;
                tokio::time::sleep(MAX_DELAY).await;
            };
            tokio::select! {
                () = is_due => {}
                () = self.is_awaited.notified() => {}
            }
            let Pending { settlements, replies, flushes, .. } = self.take_pending();
            let outcome = if settlements.attempts.is_empty() && settlements.records.is_empty() && replies.is_empty() {
                Ok(Vec::new())
            } else if last_sync.elapsed() < SYNC_INTERVAL {
                store.settle(&settlements, &lease_holder, Durability::Deferred).await
            } else {
                last_sync = Instant::now();
                store.settle(&settlements, &lease_holder, Durability::Synced).await
            };
            match outcome {
                Ok(states) => {
                    replies.into_iter().zip(states).for_each(|(reply, state)| _ = reply.send(Ok(state)));
                    flushes.into_iter().for_each(|reply| _ = reply.send(Ok(None)));
                }
                Err(error) => {
                    self.keep_for_next_time(settlements);
                    replies.into_iter().chain(flushes).for_each(|reply| _ = reply.send(Err(error.clone())));
                }
            }
            self.pending().under_way.clear();
        }
    }

    /// A delivery must not be forgotten while a later one is recorded. It would be sent again after that one, and could
    /// leave its consumer with the older version of a record.
    fn keep_for_next_time(&self, Settlements { delivered, attempts, records, .. }: Settlements) {
        let next = &mut self.pending().settlements;
        next.delivered.extend(delivered);
        next.records.extend(records);
        next.attempts.splice(..0, attempts);
        self.has_work.notify_one();
    }
}
