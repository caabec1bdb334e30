//! The version of each keyed record that each route was last sent. The table is `holdings`.
//!
//! There may be as many rows as records times routes, so they are read by key, and never all at once.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use hashbrown::HashMap;

use crate::engine::routing::{CatchUp, Journal, RouteKey, SentRecord};
use crate::model::{Id, Key, Label, Position, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{
    Connection, PAGE_ROWS, Row, execute_batched, fetch_batched, in_list, query, values, visit_batched,
};
use crate::storage::events::{Parts, load_events};

const SELECT_BY_KEYS: &str = "SELECT * FROM holdings WHERE source = $1 AND record_key IN";
/// Up to this many consumers get one indexed lookup each. For more, the rows of all consumers are read and filtered.
const MAX_CONSUMER_LOOKUPS: usize = 8;
/// Bounds the copies of subscriptions' selected data that are made while rows are written.
const BATCH_BYTES: usize = 8 << 20;

/// An event that some routes were sent, with one of the labels that it was sent under.
pub struct SentLabel {
    pub event: Position,
    pub event_id: Id,
    pub label: Label,
}

fn decode_sent(row: &Row) -> Result<SentRecord> {
    Ok(SentRecord {
        position: row.position("position")?,
        route: RouteKey {
            source: row.key("source")?,
            subscription: row.key("subscription")?,
            consumer: row.key("consumer")?,
        },
        key: row.string("record_key")?,
        event: row.position("event")?,
        size: row.amount("size")?,
        made: row.optional_content("media_type", "data")?,
        label: row.label()?,
        priority: row.priority()?,
    })
}

pub(super) async fn read(connection: &mut Connection, source: Key, keys: &[&str]) -> Result<Vec<SentRecord>> {
    fetch_batched(connection, SELECT_BY_KEYS, &values![source], in_list(keys.iter().copied()), decode_sent).await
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
        visit_batched(&mut self.transaction, SELECT_BY_KEYS, &values![source], in_list(keys.iter().copied()), take)
            .await?;
        Ok((bytes <= max_bytes).then_some(sent_records))
    }

    /// The sent records of some keys, on the routes of a catch-up.
    pub async fn sent_records_of_routes(
        &mut self,
        source: Key,
        keys: &[&str],
        catch_up: &CatchUp,
    ) -> Result<Vec<SentRecord>> {
        let consumers: BTreeSet<_> = catch_up.routes_from(source).map(|route| route.consumer).collect();
        let by_consumer = "SELECT * FROM holdings WHERE source = $1 AND consumer = $2 AND record_key IN";
        let statements = match catch_up.includes_all_routes || consumers.len() > MAX_CONSUMER_LOOKUPS {
            true => vec![(SELECT_BY_KEYS, values![source].to_vec())],
            false => consumers.into_iter().map(|consumer| (by_consumer, values![source, consumer].to_vec())).collect(),
        };
        let mut sent_records = Vec::new();
        for (sql, shared) in statements {
            let take = |row: &Row| {
                sent_records.extend(Some(decode_sent(row)?).filter(|it| catch_up.includes(&it.route)));
                Ok(ControlFlow::Continue(()))
            };
            visit_batched(&mut self.transaction, sql, &shared, in_list(keys.iter().copied()), take).await?;
        }
        Ok(sent_records)
    }

    /// Forgets what a queue was sent, so that the next catch-up sends it all its keyed records again.
    pub async fn delete_sent_records(&mut self, queue: Key) -> Result<()> {
        query("DELETE FROM holdings WHERE consumer = $1", values![queue]).execute(&mut self.transaction).await?;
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

/// For each key of `sources` that the routes of a catch-up may have been sent, a bound on the memory that its rows
/// take.
pub(super) async fn bytes_by_key(
    connection: &mut Connection,
    catch_up: &CatchUp,
    sources: &BTreeSet<Key>,
) -> Result<HashMap<(Key, String), usize>> {
    macro_rules! by {
        ($column:literal) => {
            concat!(
                "SELECT source, record_key, COUNT(*) AS count, CAST(COALESCE(SUM(LENGTH(data)), 0) AS BIGINT) AS made
                    FROM holdings WHERE ",
                $column,
                " IN {} GROUP BY source, record_key"
            )
        };
    }
    // As a rule all the routes go through one changed entry. Filtering by the shortest list finds that entry.
    let mut sql = by!("source");
    let mut filter = sources.clone();
    let distinct = |part: fn(&RouteKey) -> Key| catch_up.routes.keys().map(part).collect::<BTreeSet<_>>();
    for (other_sql, other_filter) in [
        (by!("subscription"), distinct(|route| route.subscription)),
        (by!("consumer"), distinct(|route| route.consumer)),
    ] {
        if !catch_up.includes_all_routes && other_filter.len() <= filter.len() {
            sql = other_sql;
            filter = other_filter;
        }
    }
    let mut bytes_by_key = HashMap::new();
    let add = |row: &Row| {
        let source = row.key("source")?;
        let key = row.string("record_key")?;
        let bytes = row.amount::<usize>("count")? * (SentRecord::BYTES + key.len()) + row.amount::<usize>("made")?;
        if sources.contains(&source) {
            *bytes_by_key.entry((source, key)).or_default() += bytes;
        }
        Ok(ControlFlow::Continue(()))
    };
    visit_batched(connection, sql, &[], in_list(filter), add).await?;
    Ok(bytes_by_key)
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
