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
//! Publications do not wait for those of other gateways. Most need to read nothing, so they take only their gateway's
//! [`Turn`], and are [appended](append). The others go through the three steps [in a lane](Turn::begin_in_lane).
//!
//! Any other transaction runs alone across all gateways, and publications wait for it.
//! Do slow work, such as parsing and matching, before `begin`. Never call `begin` while holding a
//! transaction.

mod append;
mod catch_up;
mod events;
mod originals;
mod records;
mod registry;
mod summary;
mod tables;
mod transaction;
mod turn;

use std::sync::{Arc, OnceLock, Weak};

pub use append::Append;
pub use events::{EventBatch, RecordKeys};
use hashbrown::HashSet;
pub use originals::OriginalChanges;
pub use registry::RegistryCommit;
use tokio::sync::Mutex;
pub use transaction::{LogTransaction, block_on};
pub use turn::Turn;

use crate::broker::replica::Replica;
use crate::engine::routing::Snapshot;
use crate::model::{Error, Key, Position, Result};
use crate::runtime::metrics::Metrics;
use crate::storage::wait_for_writer;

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
    /// The last position of this gateway's last commit. Holding it is having the [`Turn`].
    end: Arc<Mutex<Position>>,
    /// Held for each step of a catch-up, so that however many there are, a commit waits for only one.
    catch_up_step: Mutex<()>,
    /// The positions of the catch-ups that this gateway is working on.
    running_catch_ups: std::sync::Mutex<HashSet<Position>>,
}

impl CommitLog {
    pub fn new(replica: Arc<Replica>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            replica,
            metrics,
            observer: OnceLock::new(),
            end: Arc::default(),
            catch_up_step: Mutex::default(),
            running_catch_ups: std::sync::Mutex::default(),
        })
    }

    /// Sets the observer. There is only one, so a second call is an error.
    pub fn observe(&self, observer: Weak<dyn QueueObserver>) -> Result<()> {
        self.observer.set(observer).map_err(|_| Error::internal("the log has an observer already"))
    }

    /// The registry as this gateway knows it.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.replica.cached()
    }

    /// Waits until no other task of this gateway is committing. It fails if that takes too long.
    pub async fn turn(self: &Arc<Self>) -> Result<Turn> {
        let end = wait_for_writer(Arc::clone(&self.end).lock_owned()).await?;
        Ok(Turn { end, log: Arc::clone(self) })
    }

    /// Waits for this gateway's turn and for the log's lock.
    pub async fn begin(self: &Arc<Self>) -> Result<LogTransaction> {
        self.turn().await?.begin().await
    }
}
