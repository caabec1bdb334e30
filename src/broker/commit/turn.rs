//! Taking turns on the log within one gateway.
//!
//! The database's lock orders the commits of all gateways. Before it asks for that, a task waits for its gateway's
//! *turn*, in the order of arrival. So only one connection waits for the lock, and whoever has the turn knows the
//! registry and the end of the log as this gateway's last commit left them.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::append::Assumption;
use super::summary::CommitSummary;
use super::{CommitLog, LogTransaction};
use crate::broker::queues::Committed;
use crate::engine::routing::Snapshot;
use crate::model::{Error, Kind, Result};

/// The right to make this gateway's next commit. Dropping it passes the turn on.
pub struct Turn {
    pub(super) log: Arc<CommitLog>,
    pub(super) assumption: OwnedMutexGuard<Assumption>,
}

impl Turn {
    /// The registry as this gateway knows it. Only another gateway can have changed it since.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.log.replica.cached()
    }

    /// Waits for the log's lock, and brings this gateway's copy of the registry up to date under it.
    pub async fn begin(self) -> Result<LogTransaction> {
        let replica = &self.log.replica;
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
                return Ok(LogTransaction::new(self, writer, snapshot));
            }
            // The knowledge has changed, and its closure takes too long to compute while every gateway waits.
            drop(writer);
            replica.at_least(position).await?;
        }
    }

    /// Does what follows each commit: it hands the notifications to their senders, counts the metrics, and wakes the
    /// queues that have grown.
    pub(super) fn announce(mut self, commit: &Committed<'_>, summary: CommitSummary) {
        self.assumption.end = Some(commit.up_to);
        let CommitLog { replica, metrics, observer, .. } = &*self.log;
        replica.queues.mailboxes.hand_over(commit);
        summary.count(metrics);
        if let Some(observer) = observer.get().and_then(|observer| observer.upgrade()) {
            observer.queues_grew(commit.snapshot, summary.consumers);
        }
    }
}
