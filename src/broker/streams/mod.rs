//! Those who read the log after its commits: compositions and patterns ([`following`]), and subscriptions that start in
//! the past ([`replay`]).
//!
//! One gateway does this at a time, under a lease. Each step commits how far it has read together with what it has made,
//! and only if no other gateway has moved meanwhile, so nothing is missed and nothing fires twice.
//!
//! What was accepted before a reader changed is read under its definition of that time ([`definitions`]).

mod definitions;
mod following;
mod replay;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::definitions::Definitions;
use self::following::Following;
use crate::broker::delivery::Delivery;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;
use crate::model::{Position, Result};
use crate::storage::STREAM_LEASE;

const POLL_INTERVAL: Duration = Duration::from_millis(40);
const AFTER_A_FAILURE: Duration = Duration::from_secs(1);

pub struct StreamRunner<'a> {
    registry: &'a Registry,
    replica: &'a Arc<Replica>,
    delivery: &'a Arc<Delivery>,
    holds_lease: AtomicBool,
}

/// What one step leaves for the next.
#[derive(Default)]
struct Memory {
    following: Following,
    definitions: Definitions,
    /// Where the registry stood when no reader had anything to do. One that has been deleted since may.
    idle_at: Option<Position>,
}

impl<'a> StreamRunner<'a> {
    pub fn new(registry: &'a Registry, replica: &'a Arc<Replica>, delivery: &'a Arc<Delivery>) -> Self {
        Self { registry, replica, delivery, holds_lease: AtomicBool::new(false) }
    }

    /// Reads until it is dropped.
    pub async fn run(&self) {
        // Apart from the steps, as filling a large window again takes longer than the lease.
        let renew = async {
            loop {
                tokio::time::sleep(STREAM_LEASE / 3).await;
                self.lease_again(STREAM_LEASE).await;
            }
        };
        let read = async {
            let mut memory = Memory::default();
            loop {
                match self.step(&mut memory).await {
                    Ok(true) => {}
                    Ok(false) => tokio::time::sleep(POLL_INTERVAL).await,
                    Err(error) => {
                        tracing::warn!(%error, "compositions, patterns and replays are held up, and are tried again");
                        tokio::time::sleep(AFTER_A_FAILURE).await;
                    }
                }
            }
        };
        tokio::join!(renew, read);
    }

    /// Lets another gateway take over at once.
    pub async fn stop(&self) {
        self.lease_again(Duration::ZERO).await;
    }

    async fn lease_again(&self, length: Duration) {
        if self.holds_lease.load(Ordering::Relaxed) {
            // The store logs a failure, and the next step finds out who holds it.
            let _ = self.replica.store.acquire_stream_lease(&self.delivery.settings.lease_holder, length).await;
        }
    }

    /// The turn, if this gateway has or gets the lease.
    async fn turn(&self) -> Result<Option<i64>> {
        let store = &self.replica.store;
        let own = &self.delivery.settings.lease_holder;
        let (turn, holder, rest) = store.reading().await?;
        let holds = if rest.is_zero() { store.acquire_stream_lease(own, STREAM_LEASE).await? } else { holder == *own };
        Ok(holds.then_some(turn))
    }

    /// Says whether there may be more to do at once.
    async fn step(&self, Memory { following, definitions, idle_at }: &mut Memory) -> Result<bool> {
        let snapshot = self.replica.cached();
        let may_be_needed = snapshot.has_stream_processors() || *idle_at != Some(snapshot.position);
        let is_needed = snapshot.subscriptions.replaying().any(|entry| !entry.spec.paused)
            || (may_be_needed && self.replica.store.has_stream_work().await?);
        *idle_at = (!is_needed).then_some(snapshot.position);
        let turn = if is_needed { self.turn().await? } else { None };
        self.holds_lease.store(turn.is_some(), Ordering::Relaxed);
        let Some(turn) = turn else {
            // A composition's own knowledge takes long to make, so it is kept while there is only nothing to do.
            if is_needed {
                *following = Following::default();
            } else {
                following.rest(&snapshot);
            }
            return Ok(false);
        };
        Ok(following.step(self, definitions, turn).await? | self.replay(definitions).await?)
    }
}
