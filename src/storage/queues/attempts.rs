//! The log of delivery attempts.
//!
//! It keeps each consumer's latest failures and its latest successes separately, so that many successes do not push out
//! the failure that someone is looking for.

use std::collections::BTreeMap;

use crate::model::{Attempt, Key, Result};
use crate::storage::backend::{Connection, Row, execute_batched, in_list, query, values};
use crate::storage::{LogWriter, Store};

/// How many failures, and how many successes, a trim leaves.
const KEPT_ATTEMPTS: usize = 100;
/// A consumer's log is trimmed after about this many attempts, by chance. That saves keeping a count.
const TRIM_ONE_IN: usize = 32;

/// Appends attempts, which are in the order of their ends. It skips those that a trim would delete at once.
pub(super) async fn append(connection: &mut Connection, attempts: &[(Key, Attempt)]) -> Result<()> {
    let mut counts = BTreeMap::<(Key, bool), usize>::new();
    let is_kept = |(consumer, attempt): &&(Key, Attempt)| {
        let count = counts.entry((*consumer, attempt.delivered)).or_default();
        *count += 1;
        *count <= KEPT_ATTEMPTS
    };
    let newest_first: Vec<_> = attempts.iter().rev().filter(is_kept).collect();
    let sql = "INSERT INTO attempts (consumer, time, id, notifications, delivered, status, error, response, milliseconds, label) VALUES";
    let rows = newest_first.into_iter().rev().map(|(consumer, attempt)| {
        let Attempt { time, id, notifications, delivered, status, error, response, milliseconds, label } = attempt;
        let status = status.map(i64::from);
        values![
            *consumer,
            *time,
            id.as_str(),
            *notifications,
            *delivered,
            status,
            error.as_deref(),
            response.as_str(),
            *milliseconds,
            label
        ]
    });
    execute_batched(connection, sql, &[], rows.collect()).await?;
    let trim = "DELETE FROM attempts WHERE consumer = $1 AND delivered = $2 AND number <= (
                   SELECT number FROM attempts WHERE consumer = $1 AND delivered = $2 ORDER BY number DESC LIMIT 1 OFFSET $3)";
    counts.retain(|_, count| fastrand::usize(..TRIM_ONE_IN) < *count);
    for (consumer, delivered) in counts.into_keys() {
        query(trim, values![consumer, delivered, KEPT_ATTEMPTS]).execute(&mut *connection).await?;
    }
    Ok(())
}

fn decode_attempt(row: &Row) -> Result<(i64, Attempt)> {
    let attempt = Attempt {
        time: row.time("time")?,
        id: row.string("id")?,
        notifications: row.amount("notifications")?,
        delivered: row.flag("delivered")?,
        status: row.status()?,
        error: row.optional_string("error")?,
        response: row.string("response")?,
        milliseconds: row.amount("milliseconds")?,
        label: row.label()?,
    };
    Ok((row.integer("number")?, attempt))
}

impl LogWriter {
    /// Forgets what the endpoints of some consumers have answered, which may quote what they were sent.
    pub async fn erase_responses(&mut self, consumers: Vec<Key>) -> Result<()> {
        self.lock_intake().await?;
        let sql = "UPDATE attempts SET response = '' WHERE response <> '' AND consumer IN";
        execute_batched(&mut self.transaction, sql, &[], in_list(consumers)).await.map(drop)
    }
}

impl Store {
    pub async fn log_attempt(&self, consumer: Key, attempt: &Attempt) -> Result<()> {
        let mut transaction = self.writers.begin().await?;
        append(&mut transaction, &[(consumer, attempt.clone())]).await?;
        transaction.commit().await
    }

    /// A consumer's attempts, the newest first, each with its serial number.
    pub async fn attempts(&self, consumer: Key) -> Result<Vec<(i64, Attempt)>> {
        let sql = "SELECT number, time, id, notifications, delivered, status, error, response, milliseconds, label
            FROM attempts WHERE consumer = $1 ORDER BY number DESC";
        query(sql, values![consumer]).fetch_all(&self.readers).await?.iter().map(decode_attempt).collect()
    }
}
