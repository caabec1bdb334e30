//! The version of each keyed record that each route was last sent. The table is `holdings`.
//!
//! There may be as many rows as records times routes, so they are read by key, and never all at once.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::keys_of;
use crate::engine::routing::{CatchUp, Journal, RouteKey, SentRecord};
use crate::model::{Id, Key, Label, Position, Result};
use crate::storage::backend::{
    Connection, PAGE_ROWS, Row, execute_batched, fetch_batched, for_each, in_list, query, values, visit_batched,
};
use crate::storage::events::{Parts, load_events};
use crate::storage::{LogWriter, Store};

/// Selects the rows of `holdings` that meet a condition, for each row of [`keys_of`].
macro_rules! select_sent {
    ($connection:expr, $condition:literal) => {
        for_each!(
            $connection,
            "(VALUES {}) wanted",
            "holdings",
            "position, source, record_key, subscription, consumer, event, size, label, priority, media_type, data",
            $condition
        )
    };
}

fn select_by_keys(connection: &Connection) -> &'static str {
    select_sent!(connection, "t.source = wanted.column1 AND t.record_key = wanted.column2")
}

/// Up to this many consumers get one indexed lookup each. For more, the rows of all consumers are read and filtered.
const MAX_CONSUMER_LOOKUPS: usize = 8;
/// Bounds the copies of subscriptions' selected data that are made while rows are written.
const BATCH_BYTES: usize = 8 << 20;
/// Keeps a transaction short.
const DELETE_BATCH_ROWS: usize = 2000;

/// An event that some routes were sent, with one of the labels that it was sent under.
pub struct SentLabel {
    pub event: Position,
    pub event_id: Id,
    pub label: Label,
}

pub(super) fn decode_route(row: &Row) -> Result<RouteKey> {
    Ok(RouteKey { source: row.key("source")?, subscription: row.key("subscription")?, consumer: row.key("consumer")? })
}

fn decode_sent(row: &Row) -> Result<SentRecord> {
    Ok(SentRecord {
        position: row.position("position")?,
        route: decode_route(row)?,
        key: row.string("record_key")?,
        event: row.position("event")?,
        size: row.amount("size")?,
        made: row.optional_content("media_type", "data")?,
        label: row.label()?,
        priority: row.priority()?,
    })
}

pub(super) async fn read(connection: &mut Connection, source: Key, keys: &[&str]) -> Result<Vec<SentRecord>> {
    let sql = select_by_keys(connection);
    fetch_batched(connection, sql, &[], keys_of(source, keys.iter().copied()), decode_sent).await
}

impl LogWriter {
    /// The sent records of some keys, or `None` if they would take more than `max_bytes` of memory.
    pub async fn sent_records_within(
        &mut self,
        source: Key,
        keys: &[&str],
        max_bytes: usize,
    ) -> Result<Option<Vec<SentRecord>>> {
        let mut sent_records = Vec::new();
        let mut bytes = 0;
        let take = |row: &Row| {
            let record = decode_sent(row)?;
            bytes += record.bytes();
            sent_records.push(record);
            Ok(if bytes > max_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        let sql = select_by_keys(&self.transaction);
        visit_batched(&mut self.transaction, sql, &[], keys_of(source, keys.iter().copied()), take).await?;
        Ok((bytes <= max_bytes).then_some(sent_records))
    }

    /// Deletes one batch of what a deleted subscription or consumer was sent. If more is left, it notes that.
    pub async fn delete_abandoned_sent_records(&mut self, entry: Key) -> Result<()> {
        let mut deleted = 0;
        for sql in [
            "DELETE FROM holdings WHERE position IN (SELECT position FROM holdings WHERE subscription = $1 LIMIT $2)",
            "DELETE FROM holdings WHERE position IN (SELECT position FROM holdings WHERE consumer = $1 AND size >= 0 LIMIT $2)",
        ] {
            deleted += query(sql, values![entry, DELETE_BATCH_ROWS]).execute(&mut self.transaction).await?;
        }
        let sql = match deleted < DELETE_BATCH_ROWS as u64 {
            true => "DELETE FROM abandoned_holdings WHERE entry_key = $1",
            false => "INSERT INTO abandoned_holdings (entry_key) VALUES ($1) ON CONFLICT DO NOTHING",
        };
        self.defer(sql, values![entry]).await
    }

    /// Forgets what a queue was sent, so that the next catch-up sends it all its keyed records again.
    pub async fn delete_sent_records(&mut self, queue: Key) -> Result<()> {
        query("DELETE FROM holdings WHERE consumer = $1 AND size >= 0", values![queue])
            .execute(&mut self.transaction)
            .await?;
        Ok(())
    }

    /// Undoes [`Self::raise_sent_label`] for all sent records.
    pub async fn reset_sent_record_labels(&mut self) -> Result<()> {
        let sql = "UPDATE holdings SET label = sent_label, sent_label = NULL WHERE sent_label IS NOT NULL";
        query(sql, []).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// Each distinct pair of event and label among the sent records, in the order of the events.
    pub async fn sent_labels(&mut self) -> Result<Vec<SentLabel>> {
        let select = query("SELECT DISTINCT event, label FROM holdings ORDER BY event", []);
        let decode = |row: &Row| Ok((row.position("event")?, row.label()?));
        let sent = select.fetch_all(&mut self.transaction).await?.iter().map(decode).collect::<Result<Vec<_>>>()?;
        let mut labels = Vec::with_capacity(sent.len());
        for batch in sent.chunks(PAGE_ROWS) {
            let positions: Vec<_> = batch.iter().map(|(event, _)| *event).collect();
            let events = load_events(&mut self.transaction, &positions, Parts::Header).await?;
            labels.extend(batch.iter().filter_map(|(event, label)| {
                Some(SentLabel { event: *event, event_id: events.get(event)?.id.clone(), label: label.clone() })
            }));
        }
        Ok(labels)
    }

    /// Raises the label of sent records, and keeps the label that they were sent under beside it.
    pub async fn raise_sent_label(&mut self, sent: &SentLabel, raised: &Label) -> Result<()> {
        let sql =
            "UPDATE holdings SET sent_label = label, label = $3 WHERE event = $1 AND label = $2 AND sent_label IS NULL";
        query(sql, values![sent.event, &sent.label, raised]).execute(&mut self.transaction).await?;
        Ok(())
    }
}

/// The sent records of some keys on the routes of a catch-up, or `None` if reading them takes more than `max_bytes`. What
/// it does take is subtracted from that.
pub(super) async fn read_of_routes(
    connection: &mut Connection,
    source: Key,
    keys: &[&str],
    catch_up: &CatchUp,
    max_bytes: &mut usize,
) -> Result<Option<Vec<SentRecord>>> {
    let consumers: BTreeSet<_> = catch_up.routes_from(source).map(|(route, _)| route.consumer).collect();
    let by_consumer =
        select_sent!(connection, "t.source = wanted.column1 AND t.record_key = wanted.column2 AND t.consumer = $1");
    let statements = match catch_up.whole_sources.contains(&source) || consumers.len() > MAX_CONSUMER_LOOKUPS {
        true => vec![(select_by_keys(connection), Vec::new())],
        false => consumers.into_iter().map(|consumer| (by_consumer, values![consumer].to_vec())).collect(),
    };
    let mut sent_records = Vec::new();
    for (sql, shared) in statements {
        let take = |row: &Row| {
            let sent = decode_sent(row)?;
            *max_bytes = max_bytes.saturating_sub(sent.bytes());
            sent_records.extend(Some(sent).filter(|it| catch_up.includes(&it.route)));
            Ok(if *max_bytes == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        visit_batched(connection, sql, &shared, keys_of(source, keys.iter().copied()), take).await?;
    }
    Ok((*max_bytes > 0).then_some(sent_records))
}

impl Store {
    /// A deleted subscription or consumer that still has sent records, if there is one.
    pub async fn entry_with_abandoned_sent_records(&self) -> Result<Option<Key>> {
        let row = query("SELECT entry_key FROM abandoned_holdings LIMIT 1", []).fetch_optional(&self.readers).await?;
        row.map(|row| row.key("entry_key")).transpose()
    }
}

pub(super) async fn write(connection: &mut Connection, Journal { sent_records, .. }: &Journal) -> Result<()> {
    let deleted = in_list(sent_records.deleted.iter().copied());
    execute_batched(connection, "DELETE FROM holdings WHERE position IN", &[], deleted).await?;
    let sql = "INSERT INTO holdings (position, source, record_key, subscription, consumer, event, size, label, priority, media_type, data) VALUES";
    let inserted: Vec<_> = sent_records.inserted.values().collect();
    let max_row_bytes = inserted.iter().map(|record| record.bytes()).max().unwrap_or(1);
    for part in inserted.chunks((BATCH_BYTES / max_row_bytes).clamp(1, PAGE_ROWS)) {
        let rows = part.iter().map(|SentRecord { position, route, key, event, size, made, label, priority }| {
            let (media_type, data) = made.as_ref().map(|made| (made.media_type.as_str(), &made.bytes[..])).unzip();
            values![
                *position,
                route.source,
                key.as_str(),
                route.subscription,
                route.consumer,
                *event,
                *size,
                label,
                *priority,
                media_type,
                data
            ]
        });
        execute_batched(connection, sql, &[], rows.collect()).await?;
    }
    Ok(())
}
