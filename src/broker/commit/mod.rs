//! The one way to write to the log.
//!
//! The log is the single order of all registry changes, events and notifications. Publications, events from peers,
//! the output of streams, registry changes and delivery's own notices all reach it in the same three steps:
//!
//! 1. [`CommitLog::begin`] takes the log's lock, and catches up with what other gateways have written. So every
//!    decision in the transaction is made on the registry as it stands at that position.
//! 2. The caller adds to the [`LogTransaction`]: routed events with [`LogTransaction::add_events`], a notice through
//!    its journal, or rows of its own through its writer.
//! 3. [`LogTransaction::commit`] writes the journal and commits. Then it counts the metrics, and wakes the queues that
//!    have grown. Dropping a transaction writes nothing.
//!
//! A few plain events can skip the first step, and be [appended](append) in one round trip.
//!
//! The lock is a row lock on Postgres and the write lock on SQLite, so there is one transaction at a time across all
//! gateways. Do slow work, such as parsing and matching, before `begin`. Never call `begin` while holding a
//! transaction.

mod append;
mod catch_up;
mod events;
mod records;
mod summary;
mod transaction;

use std::sync::{Arc, Mutex, OnceLock, Weak};

pub use events::{EventBatch, RecordKeys};
use hashbrown::HashSet;
pub use transaction::LogTransaction;

use self::append::Assumption;
use self::summary::CommitSummary;
use self::transaction::OpenTransaction;
use crate::broker::queues::Committed;
use crate::broker::replica::Replica;
use crate::engine::routing::Snapshot;
use crate::model::{Error, Key, Kind, Result};
use crate::runtime::metrics::Metrics;

/// Is called after each commit that adds to queues. Delivery implements it, so that this module need not know delivery.
pub trait QueueObserver: Send + Sync {
    /// The queues of `consumers` have new notifications. `snapshot` is the registry as of that commit.
    fn queues_grew(self: Arc<Self>, snapshot: &Snapshot, consumers: HashSet<Key>);
}

/// Opens transactions on the log. A gateway has one.
pub struct CommitLog {
    replica: Arc<Replica>,
    metrics: Arc<Metrics>,
    /// Weak, because the observer holds this log too.
    observer: OnceLock<Weak<dyn QueueObserver>>,
    assumption: Mutex<Assumption>,
}

impl CommitLog {
    pub fn new(replica: Arc<Replica>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { replica, metrics, observer: OnceLock::new(), assumption: Mutex::default() })
    }

    /// Sets the observer. There is only one, so a second call is an error.
    pub fn observe(&self, observer: Weak<dyn QueueObserver>) -> Result<()> {
        self.observer.set(observer).map_err(|_| Error::internal("the log has an observer already"))
    }

    /// Waits for the log's lock, and brings this gateway's copy of the registry up to date under it.
    pub async fn begin(self: &Arc<Self>) -> Result<LogTransaction> {
        let replica = &self.replica;
        let open = OpenTransaction::new(Arc::clone(self));
        loop {
            let writer = replica.store.lock_log().await?;
            let known = replica.cached().position;
            let position = writer.registry_position();
            if known > position {
                return Err(Error::internal(
                    "the database has lost changes that it had committed; restart the gateway",
                ));
            }
            if known == position || !replica.store.has_changed_after(Kind::Knowledge, known).await? {
                let snapshot = replica.at_least(position).await?;
                return Ok(LogTransaction::new(open, writer, snapshot));
            }
            // The knowledge has changed, and its closure takes too long to compute while every gateway waits.
            drop(writer);
            replica.at_least(position).await?;
        }
    }

    /// Does what follows each commit: it hands the notifications to their senders, counts the metrics, and wakes the
    /// queues that have grown.
    fn announce(&self, commit: &Committed<'_>, summary: CommitSummary) {
        self.assumption().position = Some(commit.up_to);
        self.replica.queues.mailboxes.hand_over(commit);
        summary.count(&self.metrics);
        if let Some(observer) = self.observer.get().and_then(Weak::upgrade) {
            observer.queues_grew(commit.snapshot, summary.consumers);
        }
    }
}
