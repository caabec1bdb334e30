//! What each subscription has matched, counted by label, as readers differ in which they may see.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;

use super::sql::{Columns, for_rows, listed, read_for, values};
use super::{LogWriter, Store};
use crate::engine::routing::{Journal, JournalNotification};
use crate::model::{Id, Key, Label, Position, RecordChange, Result, Timestamp, now};

/// What one subscription has under one label.
pub struct Tally {
    pub subscription: Key,
    pub label: Label,
    pub count: u64,
    pub what: Tallied,
}

pub enum Tallied {
    /// With the last: when it was queued, and its event, unless retention has deleted that.
    Matches(Position, Timestamp, Option<Id>),
    Queued,
    DeadLetters,
}

fn tally(row: &AnyRow, what: Tallied) -> Result<Tally> {
    let subscription = row.key("subscription")?;
    let count = row.amount("count")?;
    Ok(Tally { subscription, label: row.label()?, count, what })
}

impl LogWriter {
    pub(super) async fn write_activity(&mut self, journal: &Journal, queued: Timestamp) -> Result<()> {
        // An event counts once, however many consumers it goes to.
        let mut matches = IndexMap::<_, (usize, Position, &Label), hashbrown::DefaultHashBuilder>::default();
        for JournalNotification { event, notification, .. } in &journal.notifications {
            let is_match = notification.failure.is_none() && notification.change != Some(RecordChange::Removed);
            let Some((_, key)) = notification.subscription.as_ref().filter(|_| is_match) else { continue };
            let label = &notification.label;
            let (count, last, _) = matches.entry((*key, label.json())).or_insert((0, Position(-1), label));
            *count += usize::from(std::mem::replace(last, *event) != *event);
        }
        let rows = matches.into_iter().map(|((key, json), (count, last, label))| {
            let digest = (!label.is_empty()).then(|| Sha256::digest(json));
            let class = digest.and_then(|digest| digest.first_chunk().copied()).map_or(0, i64::from_le_bytes);
            values![key, class, label, count, last, queued]
        });
        let sql = "INSERT INTO activity (subscription, class, label, count, event, time) VALUES {} ON CONFLICT (subscription, class)
            DO UPDATE SET count = activity.count + excluded.count, event = excluded.event, time = excluded.time";
        for_rows(&mut self.transaction, sql, &[], rows.collect()).await.map(drop)
    }
}

impl Store {
    /// For some subscriptions, and for all that have something in the queues of some consumers.
    pub async fn tallies(&self, subscriptions: Vec<Key>, consumers: BTreeSet<Key>) -> Result<Vec<Tally>> {
        let connection = &mut *self.readers.acquire().await?;
        let sql = "SELECT a.*, e.id FROM activity a LEFT JOIN events e ON e.position = a.event WHERE a.subscription IN";
        let matches = |row: &AnyRow| {
            tally(row, Tallied::Matches(row.position("event")?, row.time("time")?, row.parsed_if_any("id")?))
        };
        let mut all = read_for(connection, sql, &[], listed(subscriptions), matches).await?;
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
        let consumers = listed(consumers);
        all.extend(
            read_for(connection, in_queues!("IS NULL"), &time, consumers.clone(), |row| tally(row, Tallied::Queued))
                .await?,
        );
        all.extend(
            read_for(connection, in_queues!("IS NOT NULL"), &time, consumers, |row| tally(row, Tallied::DeadLetters))
                .await?,
        );
        Ok(all)
    }
}
