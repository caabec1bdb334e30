//! The messages that an input could not read. A source's are numbered in order, and are written while it is locked.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::model::{Error, InputMessage, Key, Label, RejectedMessage, Result};
use crate::storage::backend::{Row, execute_batched, in_list, query, values};
use crate::storage::{LogWriter, Store};

/// Beyond either bound, a source's oldest are dropped.
const MAX_COUNT: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;
/// A page ends with the message that takes it beyond this.
const MAX_PAGE_BYTES: usize = 4 << 20;

/// A source's rejected messages of one label.
pub struct RejectionCounts {
    pub label: Label,
    pub kept: u64,
    pub dropped: u64,
}

/// The stored form of what a message has beside its payload.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    topic: String,
    key: Option<Vec<u8>>,
    headers: Vec<(String, String)>,
}

fn decode(row: &Row) -> Result<RejectedMessage> {
    let Envelope { topic, key, headers } = serde_json::from_str(row.text("envelope")?).map_err(Error::internal)?;
    let payload = row.bytes("payload")?.to_vec().into();
    Ok(RejectedMessage {
        message: InputMessage { topic, key: key.map(Into::into), headers, payload, position: None },
        size: row.amount("size")?,
        time: row.time("time")?,
        reason: row.string("reason")?,
        label: row.label()?,
    })
}

impl Store {
    /// Up to `limit` of the messages after a number whose labels `is_wanted`, each with its number. The flag says whether
    /// there are more.
    pub async fn rejected_messages(
        &self,
        source: Key,
        after: i64,
        limit: usize,
        is_wanted: impl Fn(i64, &Label) -> bool,
    ) -> Result<(Vec<(i64, RejectedMessage)>, bool)> {
        let sql = "SELECT number, time, label, size, bytes, reason, envelope, payload FROM rejected_messages
            WHERE source = $1 AND number > $2 ORDER BY number";
        let mut found = Vec::new();
        let mut bytes = 0;
        let visit = |row: &Row| {
            let number = row.integer("number")?;
            if is_wanted(number, &row.label()?) {
                if found.len() == limit || bytes > MAX_PAGE_BYTES {
                    return Ok(ControlFlow::Break(()));
                }
                bytes += row.amount::<usize>("bytes")?;
                found.push((number, decode(row)?));
            }
            Ok(ControlFlow::Continue(()))
        };
        let end = query(sql, values![source, after]).visit(&mut self.readers.acquire().await?, visit).await?;
        Ok((found, end.is_break()))
    }

    pub async fn rejection_counts(&self, source: Key) -> Result<Vec<RejectionCounts>> {
        let sql = "SELECT label, dropped,
            (SELECT COUNT(*) FROM rejected_messages m WHERE m.source = c.source AND m.label = c.label) AS kept
            FROM rejection_counts c WHERE source = $1";
        let decode = |row: &Row| {
            Ok(RejectionCounts { label: row.label()?, kept: row.amount("kept")?, dropped: row.amount("dropped")? })
        };
        query(sql, values![source]).fetch_all(&self.readers).await?.iter().map(decode).collect()
    }
}

impl LogWriter {
    /// Adds messages to a source's list, and drops its oldest if it has grown too long.
    pub async fn add_rejected(&mut self, source: Key, rejected: &[RejectedMessage]) -> Result<()> {
        if rejected.is_empty() {
            return Ok(());
        }
        let connection = &mut self.transaction;
        let sql = "SELECT CAST(COALESCE(SUM(total), 0) AS BIGINT) AS total FROM rejection_counts WHERE source = $1";
        let last = query(sql, values![source]).fetch_one(&mut *connection).await?.integer("total")?;
        // For each label, how many are added and how many are dropped.
        let mut counts = BTreeMap::<String, [usize; 2]>::new();
        let mut rows = Vec::new();
        for (number, RejectedMessage { message, size, time, reason, label }) in (last + 1..).zip(rejected) {
            let InputMessage { topic, key, headers, payload, .. } = message.clone();
            let envelope = serde_json::json!(Envelope { topic, key: key.map(Into::into), headers }).to_string();
            let bytes = payload.len() + envelope.len() + reason.len();
            counts.entry(label.json().to_owned()).or_default()[0] += 1;
            rows.push(values![source, number, *time, label, *size, bytes, &**reason, &*envelope, &payload[..]]);
        }
        let sql = "INSERT INTO rejected_messages (source, number, time, label, size, bytes, reason, envelope, payload) VALUES";
        execute_batched(connection, sql, &[], rows).await?;

        let sql = "DELETE FROM rejected_messages WHERE source = $1 AND number <= (SELECT MAX(number) FROM (
                SELECT number, COUNT(*) OVER newest AS later, SUM(bytes) OVER newest AS later_bytes FROM rejected_messages
                WHERE source = $1 WINDOW newest AS (ORDER BY number DESC)) totals WHERE later > $2 OR later_bytes > $3)
            RETURNING label";
        for row in query(sql, values![source, MAX_COUNT, MAX_BYTES]).fetch_all(&mut *connection).await? {
            counts.entry(row.string("label")?).or_default()[1] += 1;
        }
        let sql = "INSERT INTO rejection_counts (source, label, total, dropped) VALUES {} ON CONFLICT (source, label)
            DO UPDATE SET total = rejection_counts.total + excluded.total, dropped = rejection_counts.dropped + excluded.dropped";
        let rows = counts.iter().map(|(label, [added, dropped])| values![source, label.as_str(), *added, *dropped]);
        execute_batched(connection, sql, &[], rows.collect()).await.map(drop)
    }

    /// Returns how many of them there were.
    pub async fn delete_rejected(&mut self, source: Key, numbers: &[i64]) -> Result<usize> {
        let sql = "DELETE FROM rejected_messages WHERE source = $1 AND number IN";
        let numbers = in_list(numbers.iter().copied());
        Ok(execute_batched(&mut self.transaction, sql, &values![source], numbers).await? as usize)
    }

    /// Records why a message has been rejected again. `label` is at least the one that it has.
    pub async fn update_rejected(&mut self, source: Key, number: i64, reason: &str, label: &Label) -> Result<()> {
        let sql = "UPDATE rejected_messages SET reason = $3, label = $4 WHERE source = $1 AND number = $2";
        query(sql, values![source, number, reason, label]).execute(&mut self.transaction).await?;
        let sql =
            "INSERT INTO rejection_counts (source, label, total, dropped) VALUES ($1, $2, 0, 0) ON CONFLICT DO NOTHING";
        Ok(query(sql, values![source, label]).execute(&mut self.transaction).await.map(drop)?)
    }
}
