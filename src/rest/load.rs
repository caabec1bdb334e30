//! Backpressure: a bound on the request bodies that the gateway holds at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use crate::metrics::{Count, Metrics};
use crate::model::{Error, ErrorKind, Result};

pub struct Load {
    most: usize,
    held: AtomicUsize,
    metrics: Arc<Metrics>,
}

/// One request's part of the load, which it has until it is dropped.
pub struct Share {
    load: Arc<Load>,
    size: usize,
}

/// A body that keeps its share for as long as any work still has its bytes, even if its caller has hung up.
struct Held(Vec<u8>, #[expect(dead_code, reason = "it acts by being dropped")] Share);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Load {
    pub fn new(most: usize, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { most, held: AtomicUsize::new(0), metrics })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { load: Arc::clone(self), size: 0 }
    }
}

impl Share {
    /// A request that is alone may be of any size.
    pub fn grow_to(&mut self, size: usize) -> Result<()> {
        let Load { most, held, metrics } = &*self.load;
        let more = size.saturating_sub(self.size);
        let take = |all: usize| (more == 0 || all == self.size || all + more <= *most).then_some(all + more);
        if held.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err() {
            metrics.record(None, |traffic| traffic.add(Count::Overloads, 1));
            let detail = format!(
                "the gateway is overloaded, with {most} bytes of requests under way (--max-load-bytes); try again"
            );
            return Err(Error::new(ErrorKind::Unavailable, detail));
        }
        self.size += more;
        Ok(())
    }

    pub fn holding(self, body: Vec<u8>) -> Bytes {
        Bytes::from_owner(Held(body, self))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.load.held.fetch_sub(self.size, Ordering::Relaxed);
    }
}
