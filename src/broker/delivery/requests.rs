//! The requests that one sender has under way.
//!
//! Each is a task of its own, so it goes on while the sender waits for the database. While a request carries a keyed
//! record, no other request may carry that record. That keeps the changes of one key in order.

use std::sync::Arc;

use futures_util::FutureExt;
use hashbrown::HashSet;
use tokio::task::{JoinError, JoinSet, unconstrained};

use super::Delivery;
use super::attempt::{self, FinishedAttempt};
use super::batch::OutgoingBatch;
use super::memory_budget::MemoryPermit;
use super::retry::Circumstances;
use crate::engine::access::Cleared;
use crate::engine::routing::Member;
use crate::model::collections::hash;
use crate::model::{
    Consumer, DeliveryRecord, DeliveryStep, Entry, Error, Position, QueuedNotification, Recipient, Result,
};

/// One attempt that is about to start.
pub struct Request {
    pub consumer: Arc<Entry<Member<Consumer>>>,
    /// There is at least one.
    pub notifications: Vec<Cleared<QueuedNotification>>,
    pub recipient: Recipient,
    pub batch: OutgoingBatch,
    pub circumstances: Circumstances,
    /// Held until the attempt ends.
    pub memory: Option<Arc<MemoryPermit>>,
}

/// A request that has ended.
pub struct Finished {
    pub consumer: Arc<Entry<Member<Consumer>>>,
    pub notifications: Vec<Cleared<QueuedNotification>>,
    pub circumstances: Circumstances,
    pub attempt: FinishedAttempt,
}

/// A request counts as under way until its sender has collected it.
#[derive(Default)]
pub struct Requests {
    tasks: JoinSet<Result<Finished>>,
    positions: HashSet<Position>,
    records: HashSet<u64>,
}

/// Stands for the keyed record that a notification is about. Records that collide only wait for each other.
fn record_of(notification: &QueuedNotification) -> Option<u64> {
    Some(hash((&notification.attributes.source, notification.subject.as_ref()?)))
}

impl Requests {
    pub fn count(&self) -> usize {
        self.tasks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn carries(&self, notification: Position) -> bool {
        self.positions.contains(&notification)
    }

    /// Whether a notification has to wait for an earlier one about the same record.
    pub fn blocks(&self, notification: &QueuedNotification) -> bool {
        !self.records.is_empty() && record_of(notification).is_some_and(|record| self.records.contains(&record))
    }

    pub fn start(&mut self, delivery: Arc<Delivery>, request: Request) {
        self.positions.extend(request.notifications.iter().map(|it| it.id.position));
        self.records.extend(request.notifications.iter().filter_map(|it| record_of(it)));
        let is_for_broker = request.batch.message.route.is_some();
        let mut attempt = Box::pin(async move {
            let Request { consumer, notifications, recipient, batch, circumstances, memory: _memory } = request;
            let endpoint = consumer.spec.endpoint.as_ref().ok_or_else(|| Error::internal("there is no endpoint"))?;
            let sink = delivery.sink_for(endpoint)?;
            let records =
                DeliveryRecord::of_notifications(notifications.iter().map(|it| &**it), &recipient, DeliveryStep::Sent);
            let open = delivery.settler.note_start(records);
            let attempt = attempt::send(sink, endpoint, &batch).await;
            open.end(attempt.step);
            attempt::record_metrics(&delivery.settings.metrics, &attempt.log_entry, &batch, &notifications);
            Ok(Finished { consumer, notifications, circumstances, attempt })
        });
        // Tasks start in no fixed order. The first poll gives a message its place among those of its connection.
        match is_for_broker.then(|| unconstrained(&mut attempt).now_or_never()).flatten() {
            Some(finished) => self.tasks.spawn(std::future::ready(finished)),
            None => self.tasks.spawn(attempt),
        };
    }

    /// Collects a request that has ended, if there is one.
    pub fn try_next(&mut self) -> Option<Result<Finished>> {
        self.tasks.try_join_next().map(|joined| self.collect(joined))
    }

    /// Waits for a request to end, or returns `None` at once if none is under way. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Result<Finished>> {
        self.tasks.join_next().await.map(|joined| self.collect(joined))
    }

    fn collect(&mut self, joined: Result<Result<Finished>, JoinError>) -> Result<Finished> {
        let mut finished = joined.map_err(Error::internal)??;
        for notification in &finished.notifications {
            self.positions.remove(&notification.id.position);
            if let Some(record) = record_of(notification) {
                self.records.remove(&record);
            }
        }
        finished.circumstances.crowd = finished.circumstances.crowd.max(self.count() + 1);
        Ok(finished)
    }
}
