//! Those who read the log after its commits: compositions and patterns ([`following`]), and subscriptions that start in
//! the past ([`replay`]).
//!
//! One gateway does this at a time, under a lease. Each step commits how far it has read together with what it has made,
//! and only if no other gateway has moved meanwhile, so nothing is missed and nothing fires twice.

mod following;
mod replay;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::following::Following;
use crate::delivery::Delivery;
use crate::model::Result;
use crate::registry::Registry;
use crate::replica::Replica;
use crate::store::READING_LEASE;

const POLL_INTERVAL: Duration = Duration::from_millis(40);
const AFTER_A_FAILURE: Duration = Duration::from_secs(1);

pub struct Readers<'a> {
    registry: &'a Registry,
    replica: &'a Arc<Replica>,
    delivery: &'a Arc<Delivery>,
    holds_lease: AtomicBool,
}

impl<'a> Readers<'a> {
    pub fn new(registry: &'a Registry, replica: &'a Arc<Replica>, delivery: &'a Arc<Delivery>) -> Self {
        Self { registry, replica, delivery, holds_lease: AtomicBool::new(false) }
    }

    /// Reads until it is dropped.
    pub async fn run(&self) {
        // Apart from the steps, as filling a large window again takes longer than the lease.
        let renew = async {
            loop {
                tokio::time::sleep(READING_LEASE / 3).await;
                self.lease_again(READING_LEASE).await;
            }
        };
        let read = async {
            let mut following = Following::default();
            loop {
                match self.step(&mut following).await {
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
            let _ = self.replica.store.lease_reading(&self.delivery.settings.holder, length).await;
        }
    }

    /// The turn, if this gateway has or gets the lease.
    async fn turn(&self) -> Result<Option<i64>> {
        let (store, own) = (&self.replica.store, &self.delivery.settings.holder);
        let (turn, holder, rest) = store.reading().await?;
        let holds = if rest.is_zero() { store.lease_reading(own, READING_LEASE).await? } else { holder == *own };
        Ok(holds.then_some(turn))
    }

    /// Says whether there may be more to do at once.
    async fn step(&self, following: &mut Following) -> Result<bool> {
        let snapshot = self.replica.cached();
        let is_needed = replay::due(&snapshot).next().is_some()
            || (snapshot.has_readers() && self.replica.store.has_inputs().await?);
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
        Ok(following.step(self, turn).await? | self.replay().await?)
    }
}
