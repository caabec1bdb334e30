//! Backpressure and load shedding: two bounds on the memory that requests take.
//!
//! 1. **Body bytes** (`--max-load-bytes`). A body counts as it arrives, and is refused at once if there is no room for
//!    it.
//! 2. **Working memory** (`--max-work-bytes`). When the body is complete, its request waits in line for the memory that
//!    it is estimated to need, and is refused if it waits too long.
//!
//! Both bounds keep small, medium and large requests apart, so that a flood of one size cannot starve the others.
//!
//! All requests share one [`LoadLimiter`]. The byte counts are behind a mutex that is never held across an await, and
//! each lane of working memory is a fair semaphore. Both are given back on drop, so a cancelled request leaks nothing.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::{Error, ErrorKind, Result};
use crate::runtime::metrics::{Count, Metrics};

/// The largest body that counts as small. A request that publishes counts for at least this much, to cover what it
/// holds beside its body. Any other request counts only if its body is larger, so that an overloaded gateway still lets
/// consumers pull and acknowledge.
pub const SMALL_BODY_BYTES: usize = 64 << 10;
/// The largest body that counts as medium.
const MEDIUM_BODY_BYTES: usize = 1 << 20;
/// How long a request may wait for working memory.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Keeps account of the memory that the requests under way take, and enforces both bounds.
pub struct LoadLimiter {
    max_body_bytes: usize,
    bodies: Mutex<BodyBytes>,
    max_work_bytes: usize,
    /// The lanes for small, medium and large work, in that order.
    lanes: [Lane; 3],
    metrics: Arc<Metrics>,
}

/// The bytes of all the bodies that are held at present.
#[derive(Default)]
struct BodyBytes {
    /// The totals of the small, the medium and the large bodies, indexed by [`size_class`].
    by_class: [usize; 3],
    /// Whether a large body has gone beyond the bound. One at a time may do so, or else a body that is larger than the
    /// bound could never be read.
    is_exceeded: bool,
}

/// A part of the working memory, which requests get in the order of their arrival.
struct Lane {
    /// The largest estimate, in bytes, that belongs in this lane.
    max_estimate: usize,
    /// The lane's memory in KiB. One permit of `free` is one KiB.
    size: u32,
    free: Arc<Semaphore>,
}

/// The working memory of one request, which is freed when the last clone is dropped.
#[derive(Clone, Default)]
pub struct WorkReservation(Arc<OnceLock<OwnedSemaphorePermit>>);

/// One request's part of the load. Dropping it takes the body's bytes out of the count.
pub struct LoadShare {
    limiter: Arc<LoadLimiter>,
    size: usize,
    /// Whether this is the one body that may be beyond the bound.
    is_exceeding: bool,
    reservation: WorkReservation,
}

/// A body that stays counted for as long as any work still has its bytes, even if its caller has hung up.
struct CountedBody {
    bytes: Vec<u8>,
    #[expect(dead_code, reason = "it acts by being dropped")]
    share: LoadShare,
}

impl AsRef<[u8]> for CountedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Returns 0 for a small body, 1 for a medium one and 2 for a large one.
fn size_class(size: usize) -> usize {
    usize::from(size > SMALL_BODY_BYTES) + usize::from(size > MEDIUM_BODY_BYTES)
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
    /// Small and medium work each get an eighth of `max_work_bytes`, and large work the rest.
    pub fn new(max_body_bytes: usize, max_work_bytes: usize, metrics: Arc<Metrics>) -> Arc<Self> {
        let eighth = max_work_bytes / 8;
        let lanes = [Lane::new(eighth / 32, eighth), Lane::new(eighth / 2, eighth), Lane::new(usize::MAX, 6 * eighth)];
        Arc::new(Self { max_body_bytes, bodies: Mutex::default(), max_work_bytes, lanes, metrics })
    }

    /// Starts a share of zero bytes. Its working memory will be kept in `reservation`.
    pub fn share(self: &Arc<Self>, reservation: WorkReservation) -> LoadShare {
        LoadShare { limiter: Arc::clone(self), size: 0, is_exceeding: false, reservation }
    }

    fn bodies(&self) -> MutexGuard<'_, BodyBytes> {
        self.bodies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn overloaded(&self, cause: &str) -> Error {
        self.metrics.record(None, |traffic| traffic.add(Count::Overloads, 1));
        Error::new(ErrorKind::Unavailable, format!("the gateway is overloaded, {cause}; try again"))
    }
}

impl LoadShare {
    /// Raises the share to `size` bytes, or refuses the request if there is no room. It never waits.
    pub fn grow_to(&mut self, size: usize) -> Result<()> {
        if size <= self.size {
            return Ok(());
        }
        let bound = self.limiter.max_body_bytes;
        let mut bodies = self.limiter.bodies();
        let mut by_class = bodies.by_class;
        by_class[size_class(self.size)] -= self.size;
        by_class[size_class(size)] += size;
        let total = by_class.iter().sum::<usize>();
        let in_same_class = by_class[size_class(size)];
        let fits = match size > MEDIUM_BODY_BYTES {
            true => in_same_class <= bound || self.is_exceeding,
            // A small or medium class may always fill a quarter of the bound, whatever the other classes hold.
            false => total <= bound || in_same_class <= bound / 4 || total == size,
        };
        if !fits {
            if size <= MEDIUM_BODY_BYTES || bodies.is_exceeded {
                drop(bodies);
                return Err(self
                    .limiter
                    .overloaded(&format!("with {bound} bytes of requests under way (--max-load-bytes)")));
            }
            bodies.is_exceeded = true;
            self.is_exceeding = true;
        }
        bodies.by_class = by_class;
        self.size = size;
        Ok(())
    }

    /// Waits for `estimate` bytes of working memory. A request that needs more than its lane has takes the whole lane.
    pub async fn reserve(&self, estimate: usize) -> Result<()> {
        let LoadLimiter { lanes: [small, medium, large], max_work_bytes, .. } = &*self.limiter;
        let lane = [small, medium].into_iter().find(|lane| estimate <= lane.max_estimate).unwrap_or(large);
        let turn = Arc::clone(&lane.free).acquire_many_owned(kibibytes(estimate).min(lane.size));
        let Ok(permit) = tokio::time::timeout(MAX_WAIT, turn).await else {
            let waited = MAX_WAIT.as_secs();
            let cause =
                format!("and had no room in {waited} s among {max_work_bytes} bytes of work (--max-work-bytes)");
            return Err(self.limiter.overloaded(&cause));
        };
        self.reservation
            .0
            .set(permit.map_err(Error::internal)?)
            .map_err(|_| Error::internal("a request reserved twice"))
    }

    /// Ties the share to the body's bytes, so that it lasts until the last reference to them is dropped.
    pub fn attach_to(self, body: Vec<u8>) -> Bytes {
        Bytes::from_owner(CountedBody { bytes: body, share: self })
    }
}

impl Drop for LoadShare {
    fn drop(&mut self) {
        let mut bodies = self.limiter.bodies();
        bodies.by_class[size_class(self.size)] -= self.size;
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

    fn body(load: &Arc<LoadLimiter>, size: usize) -> Option<LoadShare> {
        let mut share = load.share(WorkReservation::default());
        share.grow_to(size).ok().map(|()| share)
    }

    #[test]
    fn bodies_of_one_size_leave_room_for_those_of_the_others() {
        let sizes = [SMALL_BODY_BYTES, MIB, 16 * MIB];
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
        let [first, huge, later, small, medium] = [(); 5].map(|()| load.share(WorkReservation::default()));
        first.reserve(300 * MIB).await.unwrap();
        let mut waiting = Box::pin(huge.reserve(usize::MAX));
        let mut behind = pin!(later.reserve(100 * MIB));
        assert!(waiting.as_mut().now_or_never().is_none() && behind.as_mut().now_or_never().is_none());
        assert!(
            small.reserve(SMALL_BODY_BYTES).now_or_never().is_some()
                && medium.reserve(30 * MIB).now_or_never().is_some()
        );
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
