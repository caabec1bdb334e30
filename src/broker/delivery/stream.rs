//! A consumer's queue as a stream that resumes.
//!
//! What is sent stays leased while the stream lasts, in the order of sending. A client that comes back names the last
//! that it got, which acknowledges that and all before it. So that this happens, a stream ends after a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pull::POLL_INTERVAL;
use super::{Delivery, Envelope};
use crate::engine::access::Principal;
use crate::model::{Id, Key, NotificationId, Result};
use crate::storage::PullOptions;

const LIFETIME: Duration = Duration::from_secs(60);
const MAX_SENT: usize = 10_000;
const BATCH: usize = 100;
/// Beyond the stream's end, in case its gateway dies.
const LEASE_MARGIN: Duration = Duration::from_secs(30);

pub struct Stream {
    delivery: Arc<Delivery>,
    caller: Principal,
    id: Id,
    consumer: Key,
    /// A later stream of the same queue takes over.
    number: i64,
    sent: usize,
    ends: Instant,
}

impl Delivery {
    pub async fn stream(
        self: &Arc<Self>,
        caller: &Principal,
        id: &Id,
        last: Option<&NotificationId>,
    ) -> Result<Stream> {
        let queue = self.own_queue(caller, id).await?.pulled()?;
        let number = self.replica.store.open_stream(queue.release(), last).await?;

        let ends = Instant::now() + LIFETIME.min(caller.time_left());
        let consumer = queue.consumer.meta.key;
        Ok(Stream { delivery: Arc::clone(self), caller: queue.caller, id: id.clone(), consumer, number, sent: 0, ends })
    }
}

impl Stream {
    /// Waits for the next notifications. `None` ends the stream, and a client that comes back is told of any error.
    pub async fn next(&mut self) -> Option<Vec<Envelope>> {
        let delivery = &self.delivery;
        let mut bell = delivery.bells.listen(self.consumer);
        loop {
            let left = self.ends.checked_duration_since(Instant::now()).filter(|_| self.sent < MAX_SENT)?;
            let queue = delivery.own_queue(&self.caller, &self.id).await.and_then(|queue| queue.pulled()).ok()?;
            let originals = queue.consumer.spec.originals();
            let take = PullOptions {
                max_count: BATCH,
                lease: left + LEASE_MARGIN,
                originals,
                stream: Some((self.number, self.sent)),
            };
            let queued = delivery.replica.store.pull(queue.release(), take).await.ok()??;
            if !queued.is_empty() {
                self.sent += queued.len();
                return delivery.envelopes(queue, queued).await.ok();
            }
            drop(queue);
            delivery.stopping.run_until_cancelled(bell.wait(left.min(POLL_INTERVAL))).await?;
        }
    }
}

impl Drop for Stream {
    /// What is not acknowledged can be pulled at once.
    fn drop(&mut self) {
        let store = self.delivery.replica.store.clone();
        let consumer = self.consumer;
        let number = self.number;
        if tokio::runtime::Handle::try_current().is_ok() {
            // The store logs a failure, and the leases then run out.
            self.delivery.tasks.spawn(async move { store.close_stream(consumer, number).await });
        }
    }
}
