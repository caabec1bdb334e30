//! Backpressure: bounds on the request bodies that the gateway holds, and on the memory that working on them takes.
//!
//! A body counts as it arrives, and is refused if there is no room for it. Once it is whole, its request waits its turn for
//! the memory that it is estimated to need. Both bounds keep small, medium and large requests apart, so that none starves another.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::SMALL;
use crate::model::{Error, ErrorKind, Result};
use crate::runtime::metrics::{Count, Metrics};

/// The largest body that is of medium size.
const MEDIUM: usize = 1 << 20;
/// How long a request waits for memory.
const MAX_WAIT: Duration = Duration::from_secs(30);

pub struct LoadLimiter {
    max_body_bytes: usize,
    bodies: Mutex<Bodies>,
    max_work_bytes: usize,
    /// For small, medium and large work.
    lanes: [Lane; 3],
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Bodies {
    /// The bytes of the small, the medium and the large ones.
    by_class: [usize; 3],
    /// Whether a large one has gone beyond the bound. One at a time may, or the largest would never be read.
    is_exceeded: bool,
}

/// A part of the working memory, which requests get in the order of their arrival. It is counted in KiB.
struct Lane {
    /// The largest estimate, in bytes, that it takes.
    max_estimate: usize,
    size: u32,
    free: Arc<Semaphore>,
}

/// The working memory of one request, which is free again when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Reservation(Arc<OnceLock<OwnedSemaphorePermit>>);

/// One request's part of the load, which it has until it is dropped.
pub struct Share {
    load: Arc<LoadLimiter>,
    size: usize,
    is_exceeding: bool,
    reservation: Reservation,
}

/// A body that keeps its share for as long as any work still has its bytes, even if its caller has hung up.
struct Held(Vec<u8>, #[expect(dead_code, reason = "it acts by being dropped")] Share);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Keeps a request's working memory until it is answered, as what is made of a body outlives the body.
pub async fn keep_reservation(mut request: Request, next: Next) -> Response {
    let reservation = Reservation::default();
    request.extensions_mut().insert(reservation.clone());
    next.run(request).await
}

fn class_of(size: usize) -> usize {
    usize::from(size > SMALL) + usize::from(size > MEDIUM)
}

fn kibibytes(bytes: usize) -> u32 {
    u32::try_from(bytes >> 10).unwrap_or(u32::MAX).max(1)
}

impl Lane {
    fn new(max_estimate: usize, bytes: usize) -> Self {
        let size = kibibytes(bytes);
        Self { max_estimate, size, free: Semaphore::new(size as usize).into() }
    }
}

impl LoadLimiter {
    pub fn new(max_body_bytes: usize, max_work_bytes: usize, metrics: Arc<Metrics>) -> Arc<Self> {
        let eighth = max_work_bytes / 8;
        let lanes = [Lane::new(eighth / 32, eighth), Lane::new(eighth / 2, eighth), Lane::new(usize::MAX, 6 * eighth)];
        Arc::new(Self { max_body_bytes, bodies: Mutex::default(), max_work_bytes, lanes, metrics })
    }

    pub fn share(self: &Arc<Self>, reservation: Reservation) -> Share {
        Share { load: Arc::clone(self), size: 0, is_exceeding: false, reservation }
    }

    fn bodies(&self) -> MutexGuard<'_, Bodies> {
        self.bodies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn overloaded(&self, cause: &str) -> Error {
        self.metrics.record(None, |traffic| traffic.add(Count::Overloads, 1));
        Error::new(ErrorKind::Unavailable, format!("the gateway is overloaded, {cause}; try again"))
    }
}

impl Share {
    pub fn grow_to(&mut self, size: usize) -> Result<()> {
        if size <= self.size {
            return Ok(());
        }
        let bound = self.load.max_body_bytes;
        let mut bodies = self.load.bodies();
        let mut by_class = bodies.by_class;
        by_class[class_of(self.size)] -= self.size;
        by_class[class_of(size)] += size;
        let all = by_class.iter().sum::<usize>();
        let alike = by_class[class_of(size)];
        let fits = match size > MEDIUM {
            true => alike <= bound || self.is_exceeding,
            // A quarter more is kept for each class, whatever the others hold.
            false => all <= bound || alike <= bound / 4 || all == size,
        };
        if !fits {
            if size <= MEDIUM || bodies.is_exceeded {
                drop(bodies);
                return Err(self
                    .load
                    .overloaded(&format!("with {bound} bytes of requests under way (--max-load-bytes)")));
            }
            (bodies.is_exceeded, self.is_exceeding) = (true, true);
        }
        (bodies.by_class, self.size) = (by_class, size);
        Ok(())
    }

    /// Waits for working memory. A request that needs more than there is takes all of its lane.
    pub async fn reserve(&self, estimate: usize) -> Result<()> {
        let LoadLimiter { lanes: [small, medium, large], max_work_bytes, .. } = &*self.load;
        let lane = [small, medium].into_iter().find(|lane| estimate <= lane.max_estimate).unwrap_or(large);
        let turn = Arc::clone(&lane.free).acquire_many_owned(kibibytes(estimate).min(lane.size));
        let Ok(permit) = tokio::time::timeout(MAX_WAIT, turn).await else {
            let waited = MAX_WAIT.as_secs();
            let cause =
                format!("and had no room in {waited} s among {max_work_bytes} bytes of work (--max-work-bytes)");
            return Err(self.load.overloaded(&cause));
        };
        self.reservation
            .0
            .set(permit.map_err(Error::internal)?)
            .map_err(|_| Error::internal("a request reserved twice"))
    }

    pub fn holding(self, body: Vec<u8>) -> Bytes {
        Bytes::from_owner(Held(body, self))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut bodies = self.load.bodies();
        bodies.by_class[class_of(self.size)] -= self.size;
        bodies.is_exceeded &= !self.is_exceeding;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;
    use crate::engine::formats::{Format, footprint};

    const MIB: usize = 1 << 20;

    fn load() -> Arc<LoadLimiter> {
        LoadLimiter::new(64 * MIB, 1024 * MIB, Arc::default())
    }

    fn body(load: &Arc<LoadLimiter>, size: usize) -> Option<Share> {
        let mut share = load.share(Reservation::default());
        share.grow_to(size).ok().map(|()| share)
    }

    #[test]
    fn bodies_of_one_size_leave_room_for_those_of_the_others() {
        let sizes = [SMALL, MIB, 16 * MIB];
        for flooding in sizes {
            let load = load();
            let flood: Vec<_> = std::iter::from_fn(|| body(&load, flooding)).take(10_000).collect();
            assert!((64 * MIB..=80 * MIB).contains(&(flood.len() * flooding)));
            assert!(sizes.into_iter().filter(|size| *size != flooding).all(|size| body(&load, size).is_some()));
            drop(flood);
            assert!(body(&load, flooding).is_some());
        }
    }

    #[test]
    fn one_body_at_a_time_may_be_larger_than_the_bound() {
        let load = load();
        let _usual = body(&load, 2 * MIB);
        let huge = body(&load, 200 * MIB);
        assert!(huge.is_some() && body(&load, 200 * MIB).is_none());
        drop(huge);
        assert!(body(&load, 200 * MIB).is_some());
    }

    #[tokio::test]
    async fn large_work_takes_turns_in_order_and_small_work_passes_it() {
        let load = load();
        let [first, huge, later, small, medium] = [(); 5].map(|()| load.share(Reservation::default()));
        first.reserve(300 * MIB).await.unwrap();
        let mut waiting = Box::pin(huge.reserve(usize::MAX));
        let mut behind = pin!(later.reserve(100 * MIB));
        assert!(waiting.as_mut().now_or_never().is_none() && behind.as_mut().now_or_never().is_none());
        assert!(small.reserve(SMALL).now_or_never().is_some() && medium.reserve(30 * MIB).now_or_never().is_some());
        drop(first);
        waiting.await.unwrap();
        assert!(behind.as_mut().now_or_never().is_none());
        drop(huge);
        behind.await.unwrap();
    }

    #[test]
    fn the_estimate_follows_records_and_expansion_more_than_length() {
        let estimate = |format, body: &str| footprint::of_document(body.as_bytes(), Some(format), 100_000) / MIB;
        for (format, record) in [
            (Format::Csv, "1\n"),
            (Format::Csv, "1\r"),
            (Format::JsonLines, "{}\n"),
            (Format::Json, "{},"),
            (Format::Xml, "<a></a>"),
        ] {
            assert!(estimate(format, &record.repeat(100_000)) > 200, "{record}");
        }
        assert!(estimate(Format::Csv, &format!("{}{}", "x".repeat(30_000), "\n1".repeat(1000))) > 64);
        assert!(estimate(Format::Xml, "<!DOCTYPE a [<!ENTITY b 'c'>]><a/>") > 64);
        assert!(estimate(Format::Json, &format!("{{\"text\": \"{}\"}}", "a b".repeat(300_000))) < 10);
    }
}
