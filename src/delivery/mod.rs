//! From a consumer's queue to the consumer: posted to its endpoint, or pulled.
//!
//! The database is the queue. Being woken only saves waiting: a sweep finds whatever another
//! gateway wrote or a crashed one left, so nothing depends on a signal arriving.

mod bells;
mod envelope;
mod pull;
mod schedule;
mod sender;
mod signature;
mod webhook;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use envelope::Envelope;
use hashbrown::{HashMap, HashSet};
pub use pull::Pull;
pub use schedule::RetrySchedule;
pub use signature::Secret;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use webhook::check_headers;

use self::bells::Bells;
use self::webhook::Webhooks;
use crate::model::{Key, Position, Result};
use crate::outgoing::Outgoing;
use crate::replica::Replica;
use crate::routing::{Journal, Snapshot};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long the sweep leaves a queue alone that had only what is held back, unless the registry changes.
const STALL: Duration = Duration::from_secs(20);

pub struct Settings {
    /// This gateway's name on the leases that it takes.
    pub holder: String,
    pub public_url: String,
    pub outgoing: Outgoing,
    pub schedule: RetrySchedule,
}

pub struct Delivery {
    replica: Arc<Replica>,
    pub settings: Settings,
    webhooks: Webhooks,
    bells: Bells,
    /// The consumers that have a sender here.
    sending: Mutex<HashSet<Key>>,
    /// The queues that the sweep has started a sender for, in vain so far, with where the registry then stood.
    stalled: Mutex<HashMap<Key, (Position, Instant)>>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Delivery {
    /// Delivers until `stopping` is cancelled.
    pub fn start(replica: Arc<Replica>, settings: Settings, stopping: CancellationToken) -> Result<Arc<Self>> {
        let delivery = Arc::new(Self {
            replica,
            webhooks: Webhooks::new(&settings.outgoing)?,
            settings,
            bells: Bells::default(),
            sending: Mutex::default(),
            stalled: Mutex::default(),
            stopping,
            tasks: TaskTracker::new(),
        });
        let sweeper = Arc::clone(&delivery);
        delivery.tasks.spawn(delivery.stopping.clone().run_until_cancelled_owned(sweeper.sweep()));
        Ok(delivery)
    }

    /// Waits for the senders to settle what they have posted, and to give up their leases.
    pub async fn stopped(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Says that a journal is committed.
    pub fn wake_for(self: &Arc<Self>, snapshot: &Snapshot, journal: &Journal) {
        let failed = journal
            .notifications
            .iter()
            .filter_map(|(.., notification)| notification.failure.as_ref().zip(notification.subscription.as_ref()));
        for (reason, (subscription, _)) in failed.take(10) {
            tracing::warn!(%subscription, reason, "a subscription could not be evaluated");
        }
        self.wake(snapshot, journal.consumers());
    }

    /// Says that these consumers' queues have something new.
    pub fn wake(self: &Arc<Self>, snapshot: &Snapshot, consumers: impl IntoIterator<Item = Key>) {
        for consumer in consumers.into_iter().collect::<HashSet<_>>() {
            self.bells.ring(consumer);
            self.stalled().remove(&consumer);
            if snapshot.consumers.by_key(consumer).is_some_and(|entry| entry.spec.endpoint.is_some()) {
                sender::ensure(self, consumer);
            }
        }
    }

    fn stalled(&self) -> MutexGuard<'_, HashMap<Key, (Position, Instant)>> {
        self.stalled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            // The store logs a failure, and the next round tries again.
            let due = self.replica.store.queues_due(&self.settings.holder, SWEEP_INTERVAL).await;
            let position = self.replica.cached().position;
            self.stalled().retain(|_, (then, since)| *then == position && since.elapsed() < STALL);
            for consumer in due.unwrap_or_default() {
                let is_due = self.stalled().try_insert(consumer, (position, Instant::now())).is_ok();
                if is_due && !sender::ensure(&self, consumer) {
                    self.stalled().remove(&consumer);
                }
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}
