//! Tallies: what a commit means for the subscriptions' counts, and for the last event on each topic.
//!
//! Updating those tables in each commit would write a page for nearly every event. So a commit only appends its tally
//! to the intake. [`Store::apply_tallies`] adds up many tallies and updates each row once. It runs every few seconds,
//! and before either table is read, so a reader sees every commit.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::queues::lock_intake;
use crate::engine::routing::{Journal, JournalNotification};
use crate::model::{EventKind, Key, Label, Position, RecordChange, Result, Timestamp, hex};
use crate::storage::backend::{Connection, Durability, Row, execute_batched, in_list, query, values};
use crate::storage::packing::{TextId, TextWriter, pack, unpack};
use crate::storage::{LogWriter, Store};

/// The most rows of the intake that one transaction applies, which keeps it short.
const BATCH_ROWS: usize = 4096;

/// The packed form of a tally.
#[derive(Serialize, Deserialize)]
struct Tally {
    time: i64,
    matches: Vec<Matches>,
    topics: Vec<LastOnTopic>,
}

/// How many events one subscription was sent under one label.
#[derive(Serialize, Deserialize)]
struct Matches {
    subscription: i64,
    label: TextId,
    count: usize,
    last_event: i64,
}

#[derive(Serialize, Deserialize)]
struct LastOnTopic {
    topic: TextId,
    source: TextId,
    vocabulary: Option<TextId>,
    label: TextId,
    event: i64,
}

/// Packs a journal's tally for the intake's row at `position`. It is `None` if there is nothing to count.
pub(super) fn pack_tally(journal: &Journal, position: Position, time: Timestamp) -> Result<Option<Vec<u8>>> {
    let mut texts = TextWriter::default();
    let mut matches = IndexMap::<_, Matches, hashbrown::DefaultHashBuilder>::default();
    for JournalNotification { event, notification, .. } in &journal.notifications {
        let is_match = notification.failure.is_none() && notification.change != Some(RecordChange::Removed);
        let Some((_, key)) = notification.subscription.as_ref().filter(|_| is_match) else { continue };
        let label = notification.label.json();
        let last_event = event.0 - position.0;
        let first = || Matches { subscription: key.0, label: texts.add(label), count: 1, last_event };
        let so_far = matches.entry((*key, label)).or_insert_with(first);
        // An event counts once, however many consumers it goes to.
        so_far.count += usize::from(so_far.last_event != last_event);
        so_far.last_event = last_event;
    }
    let public = journal.events.iter().filter(|(_, it)| it.kind == EventKind::Published && it.audience.is_all());
    let last_on_topics: BTreeMap<_, _> = public
        .filter_map(|(at, it)| Some(((it.topic.as_ref()?.as_str(), &it.source, &it.vocabulary, it.label.json()), *at)))
        .collect();
    let topics = last_on_topics.into_iter().map(|((topic, source, vocabulary, label), event)| LastOnTopic {
        topic: texts.add(topic),
        source: texts.add(source.as_str()),
        vocabulary: vocabulary.as_ref().map(|id| texts.add(id.as_str())),
        label: texts.add(label),
        event: event.0 - position.0,
    });
    let tally =
        Tally { time: time.as_millisecond(), topics: topics.collect(), matches: matches.into_values().collect() };
    let is_empty = tally.matches.is_empty() && tally.topics.is_empty();
    (!is_empty).then(|| pack(&texts, &tally)).transpose()
}

#[derive(Default)]
struct MatchTotal {
    count: usize,
    last_event: i64,
    last_time: i64,
}

/// The sum of some tallies.
#[derive(Default)]
struct Totals {
    /// By the label's JSON, and then by the subscription's key.
    matches: HashMap<String, BTreeMap<i64, MatchTotal>>,
    /// The last event by its topic, and by the JSON of its source, vocabulary and label.
    topics: BTreeMap<(String, String), i64>,
}

impl Totals {
    /// Adds the tally of an intake row that comes after those added so far.
    fn add(&mut self, row: &Row) -> Result<()> {
        let Some(bytes) = row.optional_bytes("tally")? else { return Ok(()) };
        let base = row.integer("position")?;
        let (texts, Tally { time, matches, topics }) = unpack(bytes)?;
        for Matches { subscription, label, count, last_event } in matches {
            let total = self.matches.entry_ref(texts.text(label)?).or_default().entry(subscription).or_default();
            *total = MatchTotal { count: total.count + count, last_event: base + last_event, last_time: time };
        }
        for LastOnTopic { topic, source, vocabulary, label, event } in topics {
            let vocabulary = vocabulary.map(|id| texts.text(id)).transpose()?;
            let class = serde_json::json!([texts.text(source)?, vocabulary, texts.text(label)?]).to_string();
            self.topics.insert((texts.text(topic)?.to_owned(), class), base + event);
        }
        Ok(())
    }

    async fn write(&self, connection: &mut Connection) -> Result<()> {
        let mut rows = Vec::new();
        for (label, totals) in &self.matches {
            let digest = (label != Label::default().json()).then(|| Sha256::digest(label));
            let class = digest.and_then(|digest| digest.first_chunk().copied()).map_or(0, i64::from_le_bytes);
            rows.extend(totals.iter().map(|(subscription, total)| {
                values![*subscription, class, label.as_str(), total.count, total.last_event, total.last_time]
            }));
        }
        let sql = "INSERT INTO activity (subscription, class, label, count, event, time) VALUES {} ON CONFLICT (subscription, class)
            DO UPDATE SET count = activity.count + excluded.count, event = excluded.event, time = excluded.time";
        execute_batched(connection, sql, &[], rows).await?;

        let rows = self
            .topics
            .iter()
            .map(|((topic, class), event)| values![topic.as_str(), hex(&Sha256::digest(class)[..16]).as_str(), *event]);
        let sql = "INSERT INTO topics (topic, class, event) VALUES {} ON CONFLICT (topic, class) DO UPDATE SET event = excluded.event";
        execute_batched(connection, sql, &[], rows.collect()).await.map(drop)
    }
}

impl LogWriter {
    /// Has a deleted subscription's counts deleted, once its last tallies have been applied.
    pub(super) async fn end_activity(&mut self, subscription: Key) -> Result<()> {
        let sql = "INSERT INTO ended_subscriptions (subscription) VALUES ($1) ON CONFLICT DO NOTHING";
        self.defer(sql, values![subscription]).await
    }
}

impl Store {
    /// Applies the tallies of all commits so far, and deletes their rows of the intake.
    pub async fn apply_tallies(&self) -> Result<()> {
        // These are read first, so that all their tallies are among those that are applied.
        let ended = query("SELECT subscription FROM ended_subscriptions", []).fetch_all(&self.readers).await?;
        let ended = ended.iter().map(|row| row.key("subscription")).collect::<Result<Vec<_>>>()?;
        let distributed = self.distribute().await?.distributed;
        let any = "SELECT position FROM intake WHERE position <= $1 ORDER BY position DESC LIMIT 1";
        while query(any, values![distributed]).fetch_optional(&self.readers).await?.is_some() {
            self.apply_oldest_tallies(distributed).await?;
        }
        if !ended.is_empty() {
            let mut transaction = self.writers.begin_with(Durability::Deferred).await?;
            lock_intake(&mut transaction).await?;
            for sql in
                ["DELETE FROM activity WHERE subscription IN", "DELETE FROM ended_subscriptions WHERE subscription IN"]
            {
                execute_batched(&mut transaction, sql, &[], in_list(ended.iter().copied())).await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }

    async fn apply_oldest_tallies(&self, distributed: Position) -> Result<()> {
        let mut transaction = self.writers.begin_with(Durability::Deferred).await?;
        lock_intake(&mut transaction).await?;
        let sql = "SELECT position, tally FROM intake WHERE position <= $1 ORDER BY position LIMIT $2";
        let rows = query(sql, values![distributed, BATCH_ROWS]).fetch_all(&mut transaction).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        let mut totals = Totals::default();
        rows.iter().try_for_each(|row| totals.add(row))?;
        totals.write(&mut transaction).await?;
        for sql in ["DELETE FROM intake WHERE position <= $1", "UPDATE intake_head SET deleted = $1"] {
            query(sql, values![last.position("position")?]).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }
}
