//! How much each subscription has matched, and how much of that is still queued.
//!
//! The counts are kept by label, so that the broker can add up only those that a reader may see.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use hashbrown::HashMap;

use super::chunks::decode_chunk;
use crate::model::{Id, Key, Label, Position, Result, Timestamp, now};
use crate::storage::Store;
use crate::storage::backend::{Connection, Row, fetch_batched, in_list, visit_batched};
use crate::storage::events::{Parts, load_events};

/// One count of one subscription under one label.
pub struct ActivityCount {
    pub subscription: Key,
    pub label: Label,
    pub count: u64,
    pub kind: ActivityKind,
}

/// What an [`ActivityCount`] counts.
pub enum ActivityKind {
    /// The events that the subscription has been sent.
    Matches {
        last_position: Position,
        /// When the last match was queued.
        last_time: Timestamp,
        /// `None` once retention has deleted the event.
        last_event: Option<Id>,
    },
    Queued,
    DeadLetters,
}

impl Store {
    /// The matches of `subscriptions`, and what any subscription has in the queues of `consumers`.
    pub async fn activity_counts(
        &self,
        subscriptions: Vec<Key>,
        consumers: BTreeSet<Key>,
    ) -> Result<Vec<ActivityCount>> {
        self.apply_tallies().await?;
        let connection = &mut self.readers.acquire().await?;
        let mut counts = match_counts(connection, subscriptions).await?;
        counts.extend(queued_counts(connection, consumers).await?);
        Ok(counts)
    }
}

async fn match_counts(connection: &mut Connection, subscriptions: Vec<Key>) -> Result<Vec<ActivityCount>> {
    let decode = |row: &Row| {
        let kind = ActivityKind::Matches {
            last_position: row.position("event")?,
            last_time: row.time("time")?,
            last_event: None,
        };
        Ok(ActivityCount {
            subscription: row.key("subscription")?,
            label: row.label()?,
            count: row.amount("count")?,
            kind,
        })
    };
    let sql = "SELECT subscription, label, count, event, time FROM activity WHERE subscription IN";
    let mut counts = fetch_batched(connection, sql, &[], in_list(subscriptions), decode).await?;
    let mut last_matches = Vec::new();
    for count in &mut counts {
        if let ActivityKind::Matches { last_position, last_event, .. } = &mut count.kind {
            last_matches.push((*last_position, last_event));
        }
    }
    let positions: Vec<_> = last_matches.iter().map(|(position, _)| *position).collect();
    let events = load_events(connection, &positions, Parts::Header).await?;
    for (position, id) in last_matches {
        *id = events.get(&position).map(|event| event.id.clone());
    }
    Ok(counts)
}

async fn queued_counts(connection: &mut Connection, consumers: BTreeSet<Key>) -> Result<Vec<ActivityCount>> {
    let time = now();
    let mut counts = HashMap::<String, BTreeMap<(Key, bool), ActivityCount>>::new();
    let add = |row: &Row| {
        for entry in decode_chunk(row)?.entries.into_iter().filter(|entry| !entry.has_expired(time)) {
            let Some((_, subscription)) = entry.attributes.subscription else { continue };
            let is_dead = entry.is_dead();
            let kind = if is_dead { ActivityKind::DeadLetters } else { ActivityKind::Queued };
            let label = entry.attributes.label;
            let count = counts.entry_ref(label.json()).or_default().entry((subscription, is_dead));
            count.or_insert(ActivityCount { subscription, label, count: 0, kind }).count += 1;
        }
        Ok(ControlFlow::Continue(()))
    };
    visit_batched(connection, "SELECT position, entries FROM chunks WHERE consumer IN", &[], in_list(consumers), add)
        .await?;
    Ok(counts.into_values().flat_map(BTreeMap::into_values).collect())
}
