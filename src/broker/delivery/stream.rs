//! A consumer's queue as a stream that can be resumed, for server-sent events.
//!
//! What a stream sends stays leased while it lasts, numbered in the order of sending. A client that reconnects names
//! the last notification that it got, which acknowledges that one and all before it. To make clients reconnect, and so
//! acknowledge, a stream ends after [`MAX_LIFETIME`] or [`MAX_SENT`] notifications.
//!
//! A queue has one stream at a time, across all gateways: a new one takes over from the one before.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Delivery;
use super::cloud_event::CloudEvent;
use super::pull::POLL_INTERVAL;
use crate::broker::queues::{PullOptions, StreamProgress};
use crate::engine::access::Principal;
use crate::model::{Id, Key, NotificationId, Result};

const MAX_LIFETIME: Duration = Duration::from_secs(60);
const MAX_SENT: usize = 10_000;
const BATCH_SIZE: usize = 100;
/// How far leases outlast the stream's end. They matter only if the gateway dies before it can release them.
const LEASE_MARGIN: Duration = Duration::from_secs(30);

/// One client's open stream. Dropping it releases the leases of what was not acknowledged.
pub struct Stream {
    delivery: Arc<Delivery>,
    caller: Principal,
    id: Id,
    consumer: Key,
    /// Counts the queue's streams. Once a higher number is taken, this stream ends.
    number: i64,
    sent: usize,
    ends: Instant,
}

impl Delivery {
    /// Opens a stream for the consumer's owner. `last` is the last notification that the client got before.
    pub async fn stream(
        self: &Arc<Self>,
        caller: &Principal,
        id: &Id,
        last: Option<&NotificationId>,
    ) -> Result<Stream> {
        let queue = self.admit_owner(caller, id).await?.require_pullable()?;
        let number = self.replica.queues.open_stream(queue.exit_check(), last).await?;

        let ends = Instant::now() + MAX_LIFETIME.min(caller.time_left());
        let consumer = queue.consumer.meta.key;
        Ok(Stream { delivery: Arc::clone(self), caller: queue.caller, id: id.clone(), consumer, number, sent: 0, ends })
    }
}

impl Stream {
    /// Waits for the next notifications. `None` ends the stream, also after an error, which the client meets again
    /// when it reconnects.
    pub async fn next(&mut self) -> Option<Vec<CloudEvent>> {
        let delivery = &self.delivery;
        let mut wakeup = delivery.wakeups.listen(self.consumer);
        loop {
            let left = self.ends.checked_duration_since(Instant::now()).filter(|_| self.sent < MAX_SENT)?;
            let queue =
                delivery.admit_owner(&self.caller, &self.id).await.and_then(|queue| queue.require_pullable()).ok()?;
            let originals = queue.consumer.spec.originals();
            let options = PullOptions {
                max_count: BATCH_SIZE,
                lease: left + LEASE_MARGIN,
                originals,
                stream: Some(StreamProgress { number: self.number, sent: self.sent }),
            };
            let notifications = delivery.replica.queues.pull(queue.exit_check(), options).await.ok()??;
            if !notifications.is_empty() {
                self.sent += notifications.len();
                return delivery.encode_pulled(queue, notifications).await.ok();
            }
            drop(queue);
            delivery.stopping.run_until_cancelled(wakeup.wait(left.min(POLL_INTERVAL))).await?;
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let replica = Arc::clone(&self.delivery.replica);
        let consumer = self.consumer;
        let number = self.number;
        if tokio::runtime::Handle::try_current().is_ok() {
            // The store logs a failure, and the leases then run out.
            self.delivery.tasks.spawn(async move { replica.queues.close_stream(consumer, number).await });
        }
    }
}
