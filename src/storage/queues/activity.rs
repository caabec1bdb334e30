//! How much each subscription has matched, and how much of that is still queued.
//!
//! The counts are kept by label, so that the broker can add up only those that a reader may see.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use crate::engine::routing::{Journal, JournalNotification};
use crate::model::{Id, Key, Label, Position, RecordChange, Result, Timestamp, now};
use crate::storage::backend::{Row, execute_batched, fetch_batched, in_list, values};
use crate::storage::{LogWriter, Store};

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

/// The matches of one subscription under one label, in one commit.
struct NewMatches<'a> {
    label: &'a Label,
    count: usize,
    last_event: Option<Position>,
}

fn decode_count(row: &Row, kind: ActivityKind) -> Result<ActivityCount> {
    Ok(ActivityCount { subscription: row.key("subscription")?, label: row.label()?, count: row.amount("count")?, kind })
}

impl LogWriter {
    pub(in crate::storage) async fn write_activity(&mut self, journal: &Journal, queued: Timestamp) -> Result<()> {
        let mut matches = IndexMap::<_, NewMatches<'_>, hashbrown::DefaultHashBuilder>::default();
        for JournalNotification { event, notification, .. } in &journal.notifications {
            let is_match = notification.failure.is_none() && notification.change != Some(RecordChange::Removed);
            let Some((_, key)) = notification.subscription.as_ref().filter(|_| is_match) else { continue };
            let label = &notification.label;
            let new = matches.entry((*key, label.json())).or_insert(NewMatches { label, count: 0, last_event: None });
            // An event counts once, however many consumers it goes to.
            new.count += usize::from(new.last_event.replace(*event) != Some(*event));
        }
        let rows = matches.into_iter().map(|((key, json), NewMatches { label, count, last_event })| {
            let digest = (!label.is_empty()).then(|| Sha256::digest(json));
            let class = digest.and_then(|digest| digest.first_chunk().copied()).map_or(0, i64::from_le_bytes);
            values![key, class, label, count, last_event, queued]
        });
        let sql = "INSERT INTO activity (subscription, class, label, count, event, time) VALUES {} ON CONFLICT (subscription, class)
            DO UPDATE SET count = activity.count + excluded.count, event = excluded.event, time = excluded.time";
        execute_batched(&mut self.transaction, sql, &[], rows.collect()).await.map(drop)
    }
}

impl Store {
    /// The matches of `subscriptions`, and what any subscription has in the queues of `consumers`.
    pub async fn activity_counts(
        &self,
        subscriptions: Vec<Key>,
        consumers: BTreeSet<Key>,
    ) -> Result<Vec<ActivityCount>> {
        let connection = &mut self.readers.acquire().await?;
        let sql = "SELECT a.*, e.id FROM activity a LEFT JOIN events e ON e.position = a.event WHERE a.subscription IN";
        let matches = |row: &Row| {
            let kind = ActivityKind::Matches {
                last_position: row.position("event")?,
                last_time: row.time("time")?,
                last_event: row.optional_parsed("id")?,
            };
            decode_count(row, kind)
        };
        let mut counts = fetch_batched(connection, sql, &[], in_list(subscriptions), matches).await?;
        macro_rules! in_queues {
            ($state:literal) => {
                concat!(
                    "SELECT subscription_key AS subscription, label, COUNT(*) AS count FROM notifications WHERE failed ",
                    $state,
                    " AND subscription_key IS NOT NULL AND (expires IS NULL OR expires > $1) AND consumer IN {} GROUP BY subscription_key, label"
                )
            };
        }
        let time = values![now()];
        let consumers = in_list(consumers);
        let queued = |row: &Row| decode_count(row, ActivityKind::Queued);
        counts.extend(fetch_batched(connection, in_queues!("IS NULL"), &time, consumers.clone(), queued).await?);
        let dead_letters = |row: &Row| decode_count(row, ActivityKind::DeadLetters);
        counts.extend(fetch_batched(connection, in_queues!("IS NOT NULL"), &time, consumers, dead_letters).await?);
        Ok(counts)
    }
}
