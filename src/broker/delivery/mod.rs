//! From a consumer's queue to the consumer: posted to its endpoint, pulled, or streamed.
//!
//! The database is the queue. Being woken only saves waiting: a sweep finds whatever another
//! gateway wrote or a crashed one left, so nothing depends on a signal arriving.

mod bells;
mod care;
mod envelope;
mod gauges;
mod overflow;
mod parcel;
mod pull;
mod queue;
mod room;
mod roster;
mod schedule;
mod sender;
mod settler;
mod stream;
mod webhook;
mod wsn;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use care::QueueStatus;
pub use envelope::Envelope;
use hashbrown::HashSet;
pub use pull::PullParameters;
pub use schedule::RetrySchedule;
pub use sender::time_to_fill;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use webhook::check_headers;

use self::bells::{Bells, Listener};
use self::room::Room;
use self::roster::{Cause, Roster};
use self::settler::Settler;
use self::webhook::Webhooks;
use crate::broker::commit::{CommitLog, QueueObserver};
use crate::broker::replica::Replica;
use crate::engine::routing::Snapshot;
use crate::model::{Id, Key, Label, Result};
use crate::runtime::metrics::Metrics;
use crate::runtime::outgoing::Outgoing;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Settings {
    /// This gateway's name on the leases that it takes.
    pub lease_holder: String,
    /// Its name among peers.
    pub node: Id,
    pub public_url: String,
    pub outgoing: Outgoing,
    pub retry_schedule: RetrySchedule,
    pub max_senders: usize,
    pub dead_letter_retention: Duration,
    pub metrics: Arc<Metrics>,
}

pub struct Delivery {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    pub settings: Settings,
    webhooks: Webhooks,
    bells: Bells,
    roster: Mutex<Roster>,
    settler: Settler,
    room: Room,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl QueueObserver for Delivery {
    fn queues_grew(self: Arc<Self>, snapshot: &Snapshot, consumers: HashSet<Key>) {
        self.call(snapshot, consumers, Cause::News);
    }
}

impl Delivery {
    /// Delivers until `stopping` is cancelled.
    pub fn start(
        replica: Arc<Replica>,
        log: Arc<CommitLog>,
        settings: Settings,
        stopping: CancellationToken,
    ) -> Result<Arc<Self>> {
        let delivery = Arc::new(Self {
            webhooks: Webhooks::new(&settings.outgoing)?,
            roster: Roster::new(settings.max_senders).into(),
            settler: Settler::start(replica.store.clone(), settings.lease_holder.clone()),
            replica,
            log,
            settings,
            bells: Bells::default(),
            room: Room::default(),
            stopping,
            tasks: TaskTracker::new(),
        });
        delivery.log.observe(Arc::<Self>::downgrade(&delivery))?;
        let own = Arc::clone(&delivery);
        let ring = async move {
            let hints = own.replica.store.listen(|consumer| own.bells.ring(consumer));
            tokio::join!(own.sweep(), hints)
        };
        delivery.tasks.spawn(delivery.stopping.clone().run_until_cancelled_owned(ring));
        Ok(delivery)
    }

    /// Waits for the senders to settle what they have posted, and to give up their leases.
    pub async fn stopped(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hears of what is added to a queue from now on.
    pub fn listen(&self, consumer: Key) -> Listener<'_> {
        self.bells.listen(consumer)
    }

    /// Says that these consumers' pauses have been ended.
    pub fn resume_queues(self: &Arc<Self>, snapshot: &Snapshot, consumers: impl IntoIterator<Item = Key>) {
        self.call(snapshot, consumers, Cause::Mended);
    }

    fn call(self: &Arc<Self>, snapshot: &Snapshot, consumers: impl IntoIterator<Item = Key>, cause: Cause) {
        let entries =
            consumers.into_iter().collect::<HashSet<_>>().into_iter().filter_map(|key| snapshot.consumers.by_key(key));
        for entry in entries {
            let consumer = entry.meta.key;
            if !matches!(cause, Cause::Sweep(_)) {
                self.bells.ring(consumer);
            }
            let mut roster = self.roster();
            if entry.spec.options().backlog.is_some() {
                roster.grown.insert(consumer);
            }
            // A sender would scan the whole backlog for each new notification, only to find that all of it is held back.
            let may_post = || snapshot.access.entry_reader(&entry.meta).may_receive(&Label::default());
            let is_needed = entry.spec.endpoint.is_some()
                && may_post()
                && !self.stopping.is_cancelled()
                && roster.call(consumer, cause);
            drop(roster);
            if is_needed {
                sender::start(self, consumer);
            }
        }
    }

    async fn sweep(self: &Arc<Self>) {
        loop {
            // The store logs a failure, and the next round tries again.
            let due = self.replica.store.queues_due(&self.settings.lease_holder, SWEEP_INTERVAL).await;
            if let (Ok(due), Ok(snapshot)) = (due, self.replica.fresh().await) {
                self.roster().prune(|consumer| snapshot.consumers.by_key(consumer).is_some());
                self.call(&snapshot, due, Cause::Sweep(snapshot.position));
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}
