//! Reads queues for those who may see what is in them.

use std::time::Duration;

use crate::engine::access::Cleared;
use crate::engine::routing::{ReleaseCheck, RoutedEvent, Snapshot};
use crate::model::{
    DeadLetter, Event, Id, Key, Limits, NotificationId, Originals, Position, QueuedNotification, Result,
};
use crate::storage::{self, EventRange, LogWriter, Page, RawQueues, ReplayCursor, Store};
pub use crate::storage::{DeadLetterSelection, QueueCounts, QueueHead};

pub struct PullOptions {
    pub max_count: usize,
    pub lease: Duration,
    pub originals: Originals,
    pub stream: Option<StreamProgress>,
}

#[derive(Clone, Copy)]
pub struct StreamProgress {
    pub number: i64,
    pub sent: usize,
}

pub struct Queues(Store);

impl Queues {
    pub fn new(raw: RawQueues, limits: Limits) -> Self {
        raw.0.review_within(limits);
        Self(raw.0)
    }

    pub async fn peek(
        &self,
        release: ReleaseCheck<'_>,
        max_count: usize,
        max_bytes: usize,
        originals: Originals,
    ) -> Result<QueueHead> {
        self.0.peek(release, max_count, max_bytes, originals).await
    }

    pub async fn pull(
        &self,
        release: ReleaseCheck<'_>,
        options: PullOptions,
    ) -> Result<Option<Vec<Cleared<QueuedNotification>>>> {
        let PullOptions { max_count, lease, originals, stream } = options;
        let stream = stream.map(|stream| (stream.number, stream.sent));
        self.0.pull(release, storage::PullOptions { max_count, lease, originals, stream }).await
    }

    pub async fn acknowledge(&self, release: ReleaseCheck<'_>, ids: &[NotificationId]) -> Result<u64> {
        self.0.acknowledge(release, ids).await
    }

    pub async fn open_stream(&self, release: ReleaseCheck<'_>, last: Option<&NotificationId>) -> Result<i64> {
        self.0.open_stream(release, last).await
    }

    pub async fn close_stream(&self, consumer: Key, number: i64) -> Result<()> {
        self.0.close_stream(consumer, number).await
    }

    pub async fn dead_letters(
        &self,
        release: ReleaseCheck<'_>,
        after: Position,
        limit: usize,
    ) -> Result<Vec<Cleared<DeadLetter>>> {
        self.0.dead_letters(release, after, limit).await
    }

    pub async fn replay(&self, release: ReleaseCheck<'_>, selection: &DeadLetterSelection) -> Result<u64> {
        self.0.replay(release, selection).await
    }

    pub async fn count(&self, release: ReleaseCheck<'_>) -> Result<QueueCounts> {
        self.0.count_queue(release).await
    }
}

pub struct EventHistory(Store);

impl EventHistory {
    pub fn new(store: Store, _limits: Limits) -> Self {
        Self(store)
    }

    pub async fn events_in(&self, range: EventRange, snapshot: &Snapshot) -> Result<Page<(Position, RoutedEvent)>> {
        self.0.events_in(range, snapshot).await.map(Page::from)
    }

    pub async fn events_after(
        &self,
        cursor: ReplayCursor,
        snapshot: &Snapshot,
    ) -> Result<Page<(Position, RoutedEvent)>> {
        self.0.events_after(cursor, snapshot).await.map(Page::from)
    }

    pub async fn event_by_id(&self, id: &Id, snapshot: &Snapshot) -> Result<Option<(Position, RoutedEvent)>> {
        self.0.event_by_id(id, snapshot).await
    }

    pub async fn find_ancestors(&self, events: &mut [RoutedEvent], snapshot: &Snapshot) -> Result<()> {
        self.0.find_ancestors(events, snapshot).await
    }

    pub async fn relabel_derived(&self, events: Vec<(Position, &mut Event)>, snapshot: &Snapshot) -> Result<()> {
        self.0.relabel_derived(events, snapshot).await
    }
}

pub async fn relabel_sent_records(log: &mut LogWriter, snapshot: &Snapshot, limits: &Limits) -> Result<()> {
    log.relabel_holdings(snapshot, limits).await
}
