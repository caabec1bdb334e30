//! From a consumer's queue to the consumer: posted to its endpoint, or pulled.
//!
//! The database is the queue. Being woken only saves waiting: a sweep finds whatever another
//! gateway wrote or a crashed one left, so nothing depends on a signal arriving.

mod address;
mod bells;
mod envelope;
mod pull;
mod schedule;
mod sender;
mod signature;
mod webhook;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use address::AddressGuard;
pub use envelope::Envelope;
use hashbrown::HashSet;
pub use pull::Pull;
pub use schedule::RetrySchedule;
pub use signature::Secret;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use webhook::check_headers;

use self::bells::Bells;
use self::webhook::Webhooks;
use crate::model::{Key, Result};
use crate::replica::Replica;
use crate::routing::{Journal, Snapshot};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Settings {
    /// This gateway's name on the leases that it takes.
    pub holder: String,
    pub public_url: String,
    pub guard: AddressGuard,
    pub schedule: RetrySchedule,
}

pub struct Delivery {
    replica: Arc<Replica>,
    pub settings: Settings,
    webhooks: Webhooks,
    bells: Bells,
    /// The consumers that have a sender here.
    sending: Mutex<HashSet<Key>>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Delivery {
    /// Delivers until `stopping` is cancelled.
    pub fn start(replica: Arc<Replica>, settings: Settings, stopping: CancellationToken) -> Result<Arc<Self>> {
        let delivery = Arc::new(Self {
            replica,
            webhooks: Webhooks::new(settings.guard.clone())?,
            settings,
            bells: Bells::default(),
            sending: Mutex::default(),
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
            if snapshot.consumers.by_key(consumer).is_some_and(|entry| entry.spec.endpoint.is_some()) {
                sender::ensure(self, consumer);
            }
        }
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            // The store logs a failure, and the next round tries again.
            let due = self.replica.store.queues_due(&self.settings.holder, SWEEP_INTERVAL).await;
            due.unwrap_or_default().into_iter().for_each(|consumer| sender::ensure(&self, consumer));
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}
