//! Taking turns on the log within one gateway.
//!
//! A task waits for its gateway's *turn* before it commits, in the order of arrival. So only one connection ever waits for
//! the log's lock, and whoever has the turn knows the registry as this gateway's last commit left it.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::CommitLog;
use super::summary::CommitSummary;
use crate::broker::queues::Committed;
use crate::engine::routing::Snapshot;
use crate::model::{Position, Result};

/// The right to make this gateway's next commit. Dropping it passes the turn on.
pub struct Turn {
    pub(super) log: Arc<CommitLog>,
    /// The last position of this gateway's last commit.
    pub(super) end: OwnedMutexGuard<Position>,
}

impl Turn {
    /// The registry as this gateway knows it. Only another gateway can have changed it since.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.log.replica.cached()
    }

    /// Fails if the log, which ends at `end`, lacks this gateway's last commit.
    pub(super) fn check_continuity(&self, end: Position) -> Result<()> {
        if end < *self.end { Err(self.log.replica.store.report_lost_history()) } else { Ok(()) }
    }

    /// Does what follows each commit: it hands the notifications to their senders, counts the metrics, and wakes the
    /// queues that have grown.
    pub(super) fn announce(mut self, commit: &Committed<'_>, summary: CommitSummary) {
        *self.end = commit.up_to;
        let CommitLog { replica, metrics, observer, .. } = &*self.log;
        replica.queues.mailboxes.hand_over(commit);
        summary.count(metrics);
        if let Some(observer) = observer.get().and_then(|observer| observer.upgrade()) {
            observer.queues_grew(commit.snapshot, summary.consumers);
        }
    }
}
