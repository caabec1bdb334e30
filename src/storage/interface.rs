//! The named results of the store, and the split between it and its queues.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::{Keyring, Store, Tallied, Tally};
use crate::engine::routing::StoredInput;
use crate::model::{Id, Key, Label, Position, Result, Timestamp};

pub struct Database {
    pub store: Store,
    pub queues: RawQueues,
}

pub struct RawQueues(pub Store);

impl Database {
    fn of(store: Store) -> Self {
        Self { queues: RawQueues(store.clone()), store }
    }

    pub async fn open_sqlite(file: &Path, keys: Keyring) -> Result<Self> {
        Store::open_sqlite(file, keys).await.map(Self::of)
    }

    pub async fn open_postgres(url: &str, keys: Keyring) -> Result<Self> {
        Store::open_postgres(url, keys).await.map(Self::of)
    }
}

pub struct Page<T> {
    pub items: Vec<T>,
    pub has_more: bool,
}

impl<T> From<(Vec<T>, bool)> for Page<T> {
    fn from((items, has_more): (Vec<T>, bool)) -> Self {
        Self { items, has_more }
    }
}

pub struct StreamLease {
    pub turn: i64,
    pub holder: String,
    pub remaining: Duration,
}

pub struct CompositionBacklog {
    pub count: i64,
    pub last: Position,
}

pub struct NodeRow {
    pub generated_id: Id,
    pub location: Option<String>,
}

pub struct ActivityCount {
    pub subscription: Key,
    pub label: Label,
    pub count: u64,
    pub kind: ActivityKind,
}

pub enum ActivityKind {
    Matches { last_position: Position, last_time: Timestamp, last_event: Option<Id> },
    Queued,
    DeadLetters,
}

impl Store {
    pub async fn stream_lease(&self) -> Result<StreamLease> {
        self.reading().await.map(|(turn, holder, remaining)| StreamLease { turn, holder, remaining })
    }

    pub async fn composition_backlog(&self, up_to: Position) -> Result<CompositionBacklog> {
        self.window_backlog(up_to).await.map(|(count, last)| CompositionBacklog { count, last })
    }

    pub async fn node_row(&self) -> Result<NodeRow> {
        self.node().await.map(|(generated_id, location)| NodeRow { generated_id, location })
    }

    pub async fn waiting_input_page(&self, after: Key) -> Result<Page<StoredInput>> {
        self.waiting_inputs(after).await.map(Page::from)
    }

    pub async fn held_input_page(&self, processor: Key, after: Position) -> Result<Page<StoredInput>> {
        self.held_inputs(processor, after).await.map(Page::from)
    }

    pub async fn activity_counts(
        &self,
        subscriptions: Vec<Key>,
        consumers: BTreeSet<Key>,
    ) -> Result<Vec<ActivityCount>> {
        let named = |Tally { subscription, label, count, what }| {
            let kind = match what {
                Tallied::Matches(last_position, last_time, last_event) => {
                    ActivityKind::Matches { last_position, last_time, last_event }
                }
                Tallied::Queued => ActivityKind::Queued,
                Tallied::DeadLetters => ActivityKind::DeadLetters,
            };
            ActivityCount { subscription, label, count, kind }
        };
        Ok(self.tallies(subscriptions, consumers).await?.into_iter().map(named).collect())
    }
}
