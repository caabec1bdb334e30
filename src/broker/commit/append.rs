//! Committing events that need nothing read from the database, without waiting for other gateways.
//!
//! An append is packed before its positions are known. The database hands those out as it writes, as a rule in one round
//! trip, and only if the registry is still the one that the events were routed on. If it is not, nothing is written, and
//! the caller has to route them again.

use std::sync::Arc;

use super::summary::CommitSummary;
use super::turn::Turn;
use crate::broker::queues::Committed;
use crate::engine::access::Cleared;
use crate::engine::routing::{Journal, RoutedEvent, Snapshot};
use crate::model::{Notification, Position, Result};
use crate::storage::{Appended, IdempotencyReceipt, MAX_INLINE_DATA_BYTES, PackedAppend};

/// An event with more inputs for stream processors has them written in pages, under the log's lock.
const MAX_INPUTS_PER_EVENT: usize = 16;

/// Events that are ready to be [appended](Turn::append).
pub struct Append {
    packed: PackedAppend,
    summary: CommitSummary,
    snapshot: Arc<Snapshot>,
}

impl Append {
    /// Whether an event can be part of an append.
    pub fn can_take(routed: &RoutedEvent) -> bool {
        let is_small =
            |it: &Cleared<Notification>| it.data.made().is_none_or(|it| it.bytes.len() <= MAX_INLINE_DATA_BYTES);
        routed.event.subject.is_none()
            && !routed.follow_ups.has_inconsistency()
            && routed.follow_ups.input_count() <= MAX_INPUTS_PER_EVENT
            && routed.notifications.iter().all(is_small)
    }

    /// Packs events whose routing holds for `snapshot`, with the receipts of their requests.
    pub fn new(events: Vec<RoutedEvent>, receipts: &[IdempotencyReceipt], snapshot: Arc<Snapshot>) -> Result<Self> {
        let mut journal = Journal::after(Position(0));
        events.into_iter().for_each(|routed| journal.append_routed(routed));
        let mut summary = CommitSummary::default();
        summary.add(&journal);
        Ok(Self { packed: PackedAppend::new(journal, receipts)?, summary, snapshot })
    }
}

impl Turn {
    /// Commits, and returns whether it did. It does not if the registry has moved on, or a receipt exists already.
    pub async fn append(self, Append { packed, summary, snapshot }: Append) -> Result<bool> {
        let appended = self.log.replica.store.append_packed(packed, snapshot.version()).await?;
        let Some(Appended { after, up_to, events, entries }) = appended else { return Ok(false) };
        // The events are stored all the same, and the next services will find them.
        if self.check_continuity(after).is_ok() {
            let committed =
                Committed { after, up_to, events: &events, added: &entries, edited: &[], snapshot: &snapshot };
            self.announce(&committed, summary);
        }
        Ok(true)
    }
}
