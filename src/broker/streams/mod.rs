//! Runs the stream processors, which read events after their commit: compositions, patterns and alerts ([`processors`]), and
//! subscriptions that start in the past ([`replay`]).
//!
//! When an event commits, it is queued as an *input* for each processor that wants it. A step reads some waiting
//! inputs, gives them to the processors in memory, and commits the events that they make together with the new state of
//! those inputs. Windows and partial matches are never stored: after a restart they are rebuilt from the inputs still
//! held. An alert holds no inputs, and its changed partitions are stored instead. An input is always processed under the definition that its processor had when the event was accepted
//! ([`definitions`]).
//!
//! One gateway runs this at a time, under a lease, in one task. The lease only avoids wasted work. What makes it safe
//! is a version number that each step's commit raises: a step commits only if the version is still the one that it
//! read. So no input is missed, and nothing fires twice.

mod definitions;
mod output;
mod processors;
mod replay;
mod step;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::definitions::Definitions;
use self::processors::Processors;
use crate::broker::delivery::Delivery;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;
use crate::model::{Position, Result};
use crate::storage::{STREAM_LEASE, StreamLease};

const POLL_INTERVAL: Duration = Duration::from_millis(40);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The background task that runs all stream processors.
pub struct StreamRunner<'a> {
    registry: &'a Registry,
    replica: &'a Arc<Replica>,
    delivery: &'a Arc<Delivery>,
    holds_lease: AtomicBool,
}

/// What one step leaves for the next.
#[derive(Default)]
struct State {
    processors: Processors,
    definitions: Definitions,
    /// The registry's position when no processor had work. After a change, even a deleted processor may have some.
    idle_at: Option<Position>,
}

impl<'a> StreamRunner<'a> {
    pub fn new(registry: &'a Registry, replica: &'a Arc<Replica>, delivery: &'a Arc<Delivery>) -> Self {
        Self { registry, replica, delivery, holds_lease: AtomicBool::new(false) }
    }

    /// Runs until it is dropped.
    pub async fn run(&self) {
        // The lease is renewed beside the steps, because restoring a large window can take longer than the lease.
        let renew = async {
            loop {
                tokio::time::sleep(STREAM_LEASE / 3).await;
                self.renew_lease(STREAM_LEASE).await;
            }
        };
        let read = async {
            let mut memory = State::default();
            loop {
                match self.step(&mut memory).await {
                    Ok(true) => {}
                    Ok(false) => tokio::time::sleep(POLL_INTERVAL).await,
                    Err(error) => {
                        tracing::warn!(%error, "compositions, patterns, alerts and replays are held up, and are tried again");
                        tokio::time::sleep(RETRY_DELAY).await;
                    }
                }
            }
        };
        tokio::join!(renew, read);
    }

    /// Lets another gateway take over at once.
    pub async fn stop(&self) {
        self.renew_lease(Duration::ZERO).await;
    }

    async fn renew_lease(&self, length: Duration) {
        if self.holds_lease.load(Ordering::Relaxed) {
            // The store logs a failure, and the next step finds out who holds the lease.
            let _ = self.replica.store.acquire_stream_lease(&self.delivery.settings.lease_holder, length).await;
        }
    }

    /// The version of the streams' stored state, if this gateway has or gets the lease.
    async fn leased_version(&self) -> Result<Option<i64>> {
        let store = &self.replica.store;
        let own = &self.delivery.settings.lease_holder;
        let StreamLease { version, holder, remaining } = store.stream_lease().await?;
        let holds =
            if remaining.is_zero() { store.acquire_stream_lease(own, STREAM_LEASE).await? } else { holder == *own };
        Ok(holds.then_some(version))
    }

    /// Does a bounded amount of work, and says whether there may be more to do at once.
    async fn step(&self, State { processors, definitions, idle_at }: &mut State) -> Result<bool> {
        let snapshot = self.replica.cached();
        let may_be_needed = snapshot.has_stream_processors() || *idle_at != Some(snapshot.position);
        let is_needed = snapshot.subscriptions.replaying().any(|entry| !entry.spec.paused)
            || (may_be_needed && self.replica.store.has_stream_work().await?);
        *idle_at = (!is_needed).then_some(snapshot.position);
        let version = if is_needed { self.leased_version().await? } else { None };
        self.holds_lease.store(version.is_some(), Ordering::Relaxed);
        let Some(version) = version else {
            // A composition's own knowledge takes long to make, so it is dropped only if another gateway has the work.
            if is_needed {
                *processors = Processors::default();
            } else {
                processors.drop_outdated(&snapshot);
            }
            return Ok(false);
        };
        Ok(processors.step(self, definitions, version).await? | self.replay(definitions).await?)
    }
}
