//! Takes notifications from consumers' queues to the consumers.
//!
//! A consumer with an endpoint has its queue pushed by a [`sender`], through the [`Sink`] for that endpoint's protocol.
//! The owner of any other consumer [pulls](pull) the queue or [streams](stream) it. Delivery is at least once: a
//! notification stays in the database until its attempt is settled, or its owner acknowledges it.
//!
//! | To find | Read |
//! |---|---|
//! | The loop of one queue: prepare, send, settle | [`sender`] |
//! | What is retried, the backoff, and when a notification becomes a dead letter | [`retry`] |
//! | Where a sender gets its notifications: from memory or from the database | [`head`] |
//! | How many requests one endpoint gets at once | [`window`] and [`requests`] |
//! | When a delivery is recorded | [`settler`] |
//! | How notifications are grouped into one message | [`batch`] |
//! | Which gateway sends a queue | [`lease`] |
//! | When a sender starts | [`scheduler`] and [`active_senders`] |
//! | What a protocol must implement | [`sink`] |
//!
//! # Concurrency
//!
//! A gateway has one [`Delivery`], which any task may call. The database is the queue, and what is in memory only saves
//! waiting: a periodic sweep finds whatever another gateway wrote or a crashed one left, so nothing depends on a
//! wakeup arriving. No mutex here is held across an `await`.

mod active_senders;
mod admission;
mod attempt;
mod backlog_warning;
mod batch;
mod cloud_event;
mod gauges;
mod head;
mod lease;
mod memory_budget;
mod overflow;
mod pull;
mod queue_admin;
mod record;
mod requests;
mod retry;
mod scheduler;
mod sender;
mod settler;
mod sink;
mod stream;
mod unqueued;
mod wakeups;
mod window;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::active_senders::ActiveSenders;
pub use self::batch::time_to_fill;
pub use self::cloud_event::{CloudEvent, payload_url};
use self::memory_budget::MemoryBudget;
pub use self::pull::{PullParameters, PulledText};
pub use self::queue_admin::{CursorPage, QueueStatus};
pub use self::retry::RetrySchedule;
use self::settler::Settler;
pub use self::sink::{
    ATTEMPT_TIMEOUT, BrokerRoute, Contents, Draft, Message, MessageContext, ORIGIN_HEADER, Outcome, RetryCause,
    SendReport, Sink, origin_header, origin_mark,
};
use self::wakeups::{WakeupListener, Wakeups};
use crate::broker::commit::CommitLog;
use crate::broker::replica::Replica;
use crate::model::{DeliveryOptions, Endpoint, Error, Id, Key, Result, Timestamp, now};
use crate::runtime::metrics::Metrics;
use crate::runtime::outgoing::Outgoing;

/// How often the database is searched for queues that are due and have no sender.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The operator's settings for delivery, with the names by which others know this gateway.
pub struct Settings {
    /// This gateway's name on the leases that it takes.
    pub lease_holder: String,
    /// This gateway's name among its peers.
    pub node: Id,
    /// The base of the URLs in notifications.
    pub public_url: String,
    pub outgoing: Outgoing,
    pub retry_schedule: RetrySchedule,
    /// How many queues this gateway pushes at once. Further queues wait for their turn.
    pub max_senders: usize,
    pub dead_letter_retention: Duration,
    pub metrics: Arc<Metrics>,
}

/// The service that pushes queues to endpoints, and serves pulls, streams and the administration of queues.
pub struct Delivery {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    pub settings: Settings,
    sinks: Vec<Arc<dyn Sink>>,
    wakeups: Wakeups,
    active_senders: Mutex<ActiveSenders>,
    /// Tells an idle sender that a queue waits for a slot.
    slot_is_wanted: Notify,
    settler: Settler,
    started: Timestamp,
    memory_budget: MemoryBudget,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Delivery {
    /// Delivers until `stopping` is cancelled. Each endpoint is served by the first of `sinks` that handles it.
    pub fn start(
        replica: Arc<Replica>,
        log: Arc<CommitLog>,
        sinks: Vec<Arc<dyn Sink>>,
        settings: Settings,
        stopping: CancellationToken,
    ) -> Result<Arc<Self>> {
        let delivery = Arc::new(Self {
            active_senders: ActiveSenders::new(settings.max_senders).into(),
            settler: Settler::start(replica.store.clone(), settings.lease_holder.clone()),
            replica,
            log,
            settings,
            sinks,
            started: now(),
            wakeups: Wakeups::default(),
            slot_is_wanted: Notify::new(),
            memory_budget: MemoryBudget::default(),
            stopping,
            tasks: TaskTracker::new(),
        });
        delivery.log.observe(Arc::<Self>::downgrade(&delivery))?;
        let scheduler = Arc::clone(&delivery).run_scheduler();
        delivery.tasks.spawn(delivery.stopping.clone().run_until_cancelled_owned(scheduler));
        Ok(delivery)
    }

    /// Waits for the senders to settle what they have sent, and to release their leases.
    pub async fn stopped(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Returns a listener that is woken whenever the consumer's queue grows, from this call on.
    pub fn listen(&self, consumer: Key) -> WakeupListener<'_> {
        self.wakeups.listen(consumer)
    }

    /// Asks an endpoint's sink whether it can send there with these options.
    pub fn validate_endpoint(&self, endpoint: &Endpoint, options: &DeliveryOptions) -> Result<()> {
        self.sink_for(endpoint)?.validate(endpoint, options)
    }

    /// Makes an endpoint's `handshake`.
    pub async fn ask_consent(&self, endpoint: &Endpoint, options: &DeliveryOptions) -> Result<()> {
        let consent = self.sink_for(endpoint)?.ask_consent(endpoint, options, &self.settings.public_url);
        consent.await.map_err(|error| Error::invalid(error).in_field("endpoint.handshake"))
    }

    fn sink_for(&self, endpoint: &Endpoint) -> Result<&dyn Sink> {
        let sink = self.sinks.iter().find(|sink| sink.handles(endpoint));
        sink.map(|sink| &**sink).ok_or_else(|| Error::internal("no sink handles the endpoint"))
    }

    fn active_senders(&self) -> MutexGuard<'_, ActiveSenders> {
        self.active_senders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
