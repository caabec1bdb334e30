//! A limit on the memory of all the notifications that are waiting to be committed.
//!
//! A request whose notifications do not fit discards them. Its events are then routed again under the log's lock, where
//! the notifications are written in pages. So a wide fan-out is never refused for lack of memory, and never waits for
//! it.
//!
//! All the requests of the process share one atomic counter. Each [`FanOutBudget`] belongs to one request.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::routed_event::RoutedEvent;
use super::views::IndexMatch;

use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Error, ErrorKind, Limits, Notification, Position, Result, StreamInput};

const MAX_BYTES: usize = 256 << 20;
/// One request may reserve only half of the limit, so that memory is left for the others.
const MAX_BYTES_PER_REQUEST: usize = MAX_BYTES / 2;
/// Each request may use this much without counting towards the limit.
const UNCOUNTED_BYTES_PER_REQUEST: usize = 64 << 10;

/// What all the requests of this process have reserved.
static RESERVED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// One request's share of the limit. Dropping it releases the share.
#[derive(Default)]
pub struct FanOutBudget {
    bytes: usize,
    is_deferred: bool,
}

/// Roughly what an event's notifications and inputs take in memory.
fn bytes_of(RoutedEvent { notifications, follow_ups, index_matches, .. }: &RoutedEvent) -> usize {
    let made = notifications.iter().filter_map(|it| it.data.made());
    notifications.capacity() * size_of::<Notification>()
        + made.map(|made| made.bytes.len()).sum::<usize>()
        + (follow_ups.subscription_inputs.capacity() + follow_ups.composition_inputs.capacity())
            * size_of::<StreamInput>()
        + index_matches.capacity() * size_of::<IndexMatch>()
        + follow_ups.subscription_inputs.iter().flat_map(|it| &it.alert_row).map(|row| row.len()).sum::<usize>()
}

impl FanOutBudget {
    /// Whether some of the request's events have discarded their notifications, and must be routed again.
    pub fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    fn reserved(&self) -> usize {
        self.bytes.saturating_sub(UNCOUNTED_BYTES_PER_REQUEST)
    }

    /// Reserves memory for an event's notifications and inputs, or discards them if they do not fit.
    pub fn reserve(&mut self, routed: &mut RoutedEvent) {
        let bytes = self.bytes + bytes_of(routed);
        let more = bytes.saturating_sub(UNCOUNTED_BYTES_PER_REQUEST) - self.reserved();
        let take = |all: usize| (all + more <= MAX_BYTES).then_some(all + more);
        self.is_deferred = self.is_deferred
            || bytes > MAX_BYTES_PER_REQUEST
            || (more > 0 && RESERVED_BYTES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err());
        if self.is_deferred {
            routed.clear_routing();
            routed.free_graphs();
        } else {
            self.bytes = bytes;
        }
    }

    /// Completes, under the log's lock, an event that was routed on the snapshot at `since`. Of the knowledge, only
    /// facts may have changed since then.
    ///
    /// The event was routed without error before, and other requests share the transaction. So a failure here is
    /// reported as the gateway's, not the request's.
    pub fn finish_routing(
        &self,
        routed: &mut RoutedEvent,
        since: Position,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<()> {
        let is_outdated = snapshot.has_outdated_record(&routed.event, since);
        let outcome = match self.is_deferred || is_outdated {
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
        RESERVED_BYTES.fetch_sub(self.reserved(), Ordering::Relaxed);
    }
}
