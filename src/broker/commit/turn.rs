//! Taking turns on the log within one gateway.
//!
//! The database's lock orders the commits of all gateways. Before it asks for that, a task waits for its gateway's
//! *turn*, in the order of arrival. So only one connection waits for the lock, and whoever has the turn knows the
//! registry and the end of the log as this gateway's last commit left them.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::CommitLog;
use super::summary::CommitSummary;
use crate::broker::queues::Committed;
use crate::engine::routing::Snapshot;
use crate::model::Position;

/// What this gateway assumes about the end of the log.
#[derive(Default)]
pub(super) struct Assumption {
    /// The log's last position after this gateway's last commit.
    pub end: Option<Position>,
    /// How many chances to append are still to be skipped, and how many were after the last failure.
    pub to_skip: u32,
    pub last_skipped: u32,
}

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
