//! A sender's view of its lease on a queue.
//!
//! Of the gateways that share a database, only the one that holds a queue's lease pushes that queue, which keeps it in
//! order. The lease is a row in the database, and is taken and renewed as part of a settlement. If its holder dies, it
//! runs out after [`LEASE_DURATION`], and another gateway's sweep takes the queue over.
//!
//! This type is plain data, owned by one sender.

use std::time::{Duration, Instant};

use super::sink::ATTEMPT_TIMEOUT;
use crate::storage::LEASE_DURATION;

/// A lease that is older than this is renewed before the next attempt, so that it outlasts that attempt.
const RENEW_AFTER: Duration = LEASE_DURATION.saturating_sub(ATTEMPT_TIMEOUT).saturating_sub(Duration::from_secs(3));

/// The default is a lease that has not been taken yet.
#[derive(Default)]
pub struct Lease {
    requested_at: Option<Instant>,
}

impl Lease {
    /// A lease is counted from the time of its request, as the database cannot have started it earlier.
    pub fn granted(requested_at: Instant) -> Self {
        Self { requested_at: Some(requested_at) }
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
