//! A sender's view of its lease on a queue.
//!
//! Of the gateways that share a database, only the one that holds a queue's lease pushes that queue, which keeps it in
//! order. The lease is a row in the database, and is taken and renewed as part of a settlement. If its holder dies, it
//! runs out after [`LEASE_DURATION`], and another gateway's sweep takes the queue over.
//!
//! A sender waits for its first lease. After that it has the lease renewed early, in the background, so that no
//! notification waits for a renewal. This type is owned by one sender.

use std::time::{Duration, Instant};

use tokio::sync::oneshot::error::TryRecvError;

use super::settler::{PendingSettlement, Settler};
use super::sink::ATTEMPT_TIMEOUT;
use crate::model::Key;
use crate::storage::{LEASE_DURATION, Settlement};

/// A lease that is older than this is renewed before the next attempt, so that it outlasts that attempt.
const RENEW_AFTER: Duration = LEASE_DURATION.saturating_sub(ATTEMPT_TIMEOUT).saturating_sub(Duration::from_secs(3));
/// An idle sender calls [`Lease::keep`] this often.
pub const KEEP_INTERVAL: Duration = Duration::from_secs(2);
/// A lease that is older than this is renewed in the background. That leaves time to notice, and to wait for it.
const RENEW_EARLY_AFTER: Duration = RENEW_AFTER.saturating_sub(KEEP_INTERVAL).saturating_sub(Duration::from_secs(1));

/// The default is a lease that has not been taken yet.
#[derive(Default)]
pub struct Lease {
    requested_at: Option<Instant>,
    /// A renewal in the background, with the time of its request.
    renewal: Option<(Instant, PendingSettlement)>,
}

impl Lease {
    /// A lease is counted from the time of its request, as the database cannot have started it earlier.
    pub fn granted(requested_at: Instant) -> Self {
        Self { requested_at: Some(requested_at), renewal: None }
    }

    /// Takes in a renewal that has ended, and asks for one if it is time. It never waits.
    pub fn keep(&mut self, settler: &Settler, consumer: Key) {
        if let Some((requested_at, outcome)) = &mut self.renewal {
            *self = match outcome.try_recv() {
                Err(TryRecvError::Empty) => return,
                Ok(Ok(Some(_))) => Self::granted(*requested_at),
                _ => Self::default(),
            };
        }
        if self.requested_at.is_some_and(|time| (RENEW_EARLY_AFTER..RENEW_AFTER).contains(&time.elapsed())) {
            self.renewal = Some((Instant::now(), settler.settle_soon(Settlement::new(consumer))));
        }
    }

    pub fn needs_renewal(&self) -> bool {
        self.requested_at.is_none_or(|time| time.elapsed() > RENEW_AFTER)
    }

    /// Whether an attempt that starts now ends within the lease. A slow database, or a wait for the memory budget, may
    /// have used up even a lease that has just been renewed.
    pub fn outlasts_an_attempt(&self) -> bool {
        self.requested_at.is_some_and(|time| time.elapsed() + ATTEMPT_TIMEOUT < LEASE_DURATION)
    }
}
