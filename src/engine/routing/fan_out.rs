//! A bound on the memory of all the notifications that wait for their commit.
//!
//! A request whose notifications do not fit gives them up, and its events are routed again under the log's lock, where
//! they are written in pages. So a wide fan-out is never refused for want of memory, and never waits for it.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{RoutedEvent, Snapshot};
use crate::engine::matching::MatchOutcome;
use crate::model::{Error, ErrorKind, Key, Limits, Notification, Position, Result, StreamInput};

const MAX_BYTES: usize = 256 << 20;
/// So that one batch leaves room for the others.
const MAX_BYTES_OF_A_REQUEST: usize = MAX_BYTES / 2;
/// Each request has this much beside the bound.
const FREE_BYTES: usize = 64 << 10;

/// By all the requests of this process.
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// One request's part of the bound, which it has until it is dropped.
#[derive(Default)]
pub struct FanOutBudget {
    bytes: usize,
    is_deferred: bool,
}

/// Roughly what an event's notifications and inputs take in memory.
fn bytes_of(RoutedEvent { notifications, follow_ups: sequel, found, .. }: &RoutedEvent) -> usize {
    let made = notifications.iter().filter_map(|it| it.data.made());
    notifications.capacity() * size_of::<Notification>()
        + made.map(|made| made.bytes.len()).sum::<usize>()
        + (sequel.for_patterns.capacity() + sequel.for_compositions.capacity()) * size_of::<StreamInput>()
        + found.capacity() * size_of::<(Key, MatchOutcome)>()
}

impl FanOutBudget {
    /// Whether some of the request's events have given up what they lead to.
    pub fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    fn taken(&self) -> usize {
        self.bytes.saturating_sub(FREE_BYTES)
    }

    /// Makes room for what an event leads to, or else frees that.
    pub fn reserve(&mut self, routed: &mut RoutedEvent) {
        let bytes = self.bytes + bytes_of(routed);
        let more = bytes.saturating_sub(FREE_BYTES) - self.taken();
        let take = |all: usize| (all + more <= MAX_BYTES).then_some(all + more);
        self.is_deferred = self.is_deferred
            || bytes > MAX_BYTES_OF_A_REQUEST
            || (more > 0 && TAKEN.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err());
        if self.is_deferred {
            routed.start_again();
            routed.free_graphs();
        } else {
            self.bytes = bytes;
        }
    }

    /// Under the log's lock, completes an event that was routed on the snapshot at `since`, with the same knowledge.
    ///
    /// That went well before, and others share the transaction, so a failure now is no fault of the request.
    pub fn finish_routing(
        &self,
        routed: &mut RoutedEvent,
        since: Position,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<()> {
        let outcome = match self.is_deferred {
            true => snapshot.route_derived(routed, limits),
            false if since != snapshot.position => snapshot.reroute(std::slice::from_mut(routed), since, limits),
            false => Ok(()),
        };
        outcome.map_err(|error| {
            tracing::warn!(event = %routed.event.id, kind = ?error.kind, "an event could not be routed a second time");
            Error::new(ErrorKind::Unavailable, "the commit failed, and nothing was published; try again")
        })
    }
}

impl Drop for FanOutBudget {
    fn drop(&mut self) {
        TAKEN.fetch_sub(self.taken(), Ordering::Relaxed);
    }
}
