//! Committing plain events in one round trip to the database, without taking the log's lock first.
//!
//! As a rule, the log is as this gateway's last commit left it. An append assumes that, and gives its events the
//! positions that follow. The database writes them only if the log and the registry are still where they were assumed to
//! be. If not, nothing is written, and the caller goes through [`CommitLog::begin`]. While other gateways keep
//! committing, appends are tried less and less often.

use std::sync::{Arc, MutexGuard, PoisonError};

use super::CommitLog;
use super::summary::CommitSummary;
use crate::broker::queues::Committed;
use crate::engine::routing::{Journal, RoutedEvent, Snapshot};
use crate::model::{Position, Result};

/// The most groups that go through the lock after a failed append, before the next is tried.
const MAX_SKIPPED: u32 = 256;

/// What this gateway assumes about the end of the log.
#[derive(Default)]
pub(super) struct Assumption {
    /// The log's last position after this gateway's last commit.
    pub position: Option<Position>,
    /// How many of this gateway's transactions hold the lock or wait for it.
    pub open_transactions: usize,
    /// How many chances to append are still to be skipped, and how many were after the last failure.
    to_skip: u32,
    last_skipped: u32,
}

impl CommitLog {
    pub(super) fn assumption(&self) -> MutexGuard<'_, Assumption> {
        self.assumption.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The registry as this gateway knows it, which an append assumes to be current.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.replica.cached()
    }

    /// The log's last position, if it is worth trying to [append](Self::append) after it.
    pub fn assumed_end(&self) -> Option<Position> {
        let mut assumption = self.assumption();
        let is_due = assumption.to_skip == 0 && assumption.open_transactions == 0;
        assumption.to_skip = assumption.to_skip.saturating_sub(1);
        assumption.position.filter(|_| is_due)
    }

    /// Commits [plain](RoutedEvent::is_plain) events that were routed on `snapshot`, and returns whether it did. It does
    /// not if the log has moved on from `end`, or the registry from the snapshot.
    pub async fn append(&self, end: Position, snapshot: &Snapshot, events: Vec<RoutedEvent>) -> Result<bool> {
        let mut journal = Journal::after(end);
        events.into_iter().for_each(|routed| journal.append_routed(routed));
        let Some(added) = self.replica.store.append_journal(end, snapshot.position, &journal).await? else {
            let mut assumption = self.assumption();
            assumption.last_skipped = (2 * assumption.last_skipped).clamp(1, MAX_SKIPPED);
            assumption.to_skip = assumption.last_skipped;
            return Ok(false);
        };
        self.assumption().last_skipped /= 2;
        let mut summary = CommitSummary::default();
        summary.add(&journal);
        let up_to = journal.position;
        self.announce(
            &Committed { after: end, up_to, journal: &journal, added: &added, edited: &[], snapshot },
            summary,
        );
        Ok(true)
    }
}
