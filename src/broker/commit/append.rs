//! Committing plain events in one round trip to the database, without taking the log's lock first.
//!
//! As a rule, the log is as this gateway's last commit left it. An append assumes that, and gives its events the
//! positions that follow. The database writes them only if the log and the registry are still where they were assumed to
//! be. If not, nothing is written, and the caller goes through [`Turn::begin`]. While other gateways keep
//! committing, appends are tried less and less often.

use super::summary::CommitSummary;
use super::turn::{Assumption, Turn};
use crate::broker::queues::Committed;
use crate::engine::routing::{Journal, RoutedEvent, Snapshot};
use crate::model::{Position, Result};

/// The most groups that go through the lock after a failed append, before the next is tried.
const MAX_SKIPPED: u32 = 256;

impl Turn {
    /// The log's last position, if it is worth trying to [append](Self::append) after it.
    pub fn assumed_end(&mut self) -> Option<Position> {
        let Assumption { end, to_skip, .. } = &mut *self.assumption;
        let is_due = *to_skip == 0;
        *to_skip = to_skip.saturating_sub(1);
        end.filter(|_| is_due)
    }

    /// Commits [plain](RoutedEvent::is_plain) events whose routing holds for `snapshot`, and returns whether it did. It
    /// does not if the log has moved on from `end`, or the registry from the snapshot.
    pub async fn append(mut self, end: Position, snapshot: &Snapshot, events: Vec<RoutedEvent>) -> Result<bool> {
        let mut journal = Journal::after(end);
        events.into_iter().for_each(|routed| journal.append_routed(routed));
        let added = self.log.replica.store.append_journal(end, snapshot.position, &journal).await?;
        let Assumption { to_skip, last_skipped, .. } = &mut *self.assumption;
        let Some(added) = added else {
            *last_skipped = (2 * *last_skipped).clamp(1, MAX_SKIPPED);
            *to_skip = *last_skipped;
            return Ok(false);
        };
        *last_skipped /= 2;
        let mut summary = CommitSummary::default();
        summary.add(&journal);
        let up_to = journal.position;
        let committed = Committed { after: end, up_to, journal: &journal, added: &added, edited: &[], snapshot };
        self.announce(&committed, summary);
        Ok(true)
    }
}
