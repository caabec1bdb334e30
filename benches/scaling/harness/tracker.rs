//! Follows each event from its publication to its delivery.
//!
//! An event carries a serial number in its field `serial`. The tracker hands these out, and notes when each first
//! arrives. So it can hold the publisher back, tell that nothing was lost, and give each event's latency.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::load::{Client, Limit, Round, flood_over};
use super::number_after;
use crate::Outcome;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Tracker {
    max_backlog: u32,
    /// Has one permit fewer than `max_backlog` for each event that is published and not yet delivered.
    capacity: Semaphore,
    /// When each event first arrived, by its serial number.
    arrivals: Mutex<Vec<Option<Instant>>>,
}

impl Tracker {
    /// `max_backlog` is how many events may be published and not yet delivered.
    pub fn new(max_backlog: u32) -> Arc<Self> {
        Arc::new(Self { max_backlog, capacity: Semaphore::new(max_backlog as usize), arrivals: Mutex::default() })
    }

    fn arrivals(&self) -> MutexGuard<'_, Vec<Option<Instant>>> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the backlog has room for another event, and returns that event's serial number.
    pub async fn next_serial(&self) -> usize {
        self.capacity.acquire().await.expect("the semaphore is never closed").forget();
        let mut arrivals = self.arrivals();
        arrivals.push(None);
        arrivals.len() - 1
    }

    /// The serial number in an event, or in a notification of it.
    pub fn serial_of(json: &str) -> Option<usize> {
        number_after(json, r#""serial":"#)
    }

    /// Records a delivery that has been acknowledged. A repeated one is ignored, as delivery is at least once.
    pub fn record_delivery(&self, serial: usize, arrived: Instant) {
        if let Some(arrival @ None) = self.arrivals().get_mut(serial) {
            *arrival = Some(arrived);
            self.capacity.add_permits(1);
        }
    }

    pub fn arrival(&self, serial: usize) -> Option<Instant> {
        self.arrivals().get(serial).copied().flatten()
    }

    /// Waits until every published event has been delivered.
    pub async fn drain(&self) -> Outcome {
        if tokio::time::timeout(DRAIN_TIMEOUT, self.capacity.acquire_many(self.max_backlog)).await.is_ok() {
            return Ok(());
        }
        let missing = self.arrivals().iter().filter(|arrival| arrival.is_none()).count();
        Err(format!("{missing} events did not arrive within {DRAIN_TIMEOUT:?}").into())
    }

    /// Publishes as fast as the bound on the backlog allows. The round ends when its last event has been delivered.
    ///
    /// It opens one connection for each of `addresses`. `request` makes the request that publishes the event with a
    /// given serial number.
    pub async fn publish_and_deliver<C: Client>(
        &self,
        addresses: &[&str],
        limit: Limit,
        request: impl Fn(usize) -> String,
    ) -> Outcome<Round> {
        let round = flood_over::<C, _>(addresses, limit, async |_| request(self.next_serial().await)).await?;
        let published = Instant::now();
        self.drain().await?;
        Ok(Round { elapsed: round.elapsed + published.elapsed(), ..round })
    }
}
