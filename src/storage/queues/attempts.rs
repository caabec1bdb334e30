//! The log of delivery attempts.
//!
//! It keeps each consumer's latest failures and its latest successes separately, so that many successes do not push out
//! the failure that someone is looking for.

use crate::model::{Attempt, Key, Result};
use crate::storage::Store;
use crate::storage::backend::{Connection, Row, execute_batched, query, values};

/// How many failures, and how many successes, a trim leaves.
const KEPT_ATTEMPTS: usize = 100;
/// One attempt in this many, chosen at random, trims its consumer's log. That saves keeping a count.
const TRIM_ONE_IN: usize = 32;

pub(super) async fn append(connection: &mut Connection, attempts: &[(Key, &Attempt)]) -> Result<()> {
    let sql = "INSERT INTO attempts (consumer, time, id, notifications, delivered, status, error, response, milliseconds, label) VALUES";
    let rows = attempts.iter().map(|(consumer, attempt)| {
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
    for (consumer, attempt) in attempts.iter().filter(|_| fastrand::usize(..TRIM_ONE_IN) == 0).collect::<Vec<_>>() {
        query(trim, values![*consumer, attempt.delivered, KEPT_ATTEMPTS]).execute(&mut *connection).await?;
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

impl Store {
    pub async fn log_attempt(&self, consumer: Key, attempt: &Attempt) -> Result<()> {
        append(&mut self.writers.acquire().await?, &[(consumer, attempt)]).await
    }

    /// A consumer's attempts, the newest first, each with its serial number.
    pub async fn attempts(&self, consumer: Key) -> Result<Vec<(i64, Attempt)>> {
        let rows = query("SELECT * FROM attempts WHERE consumer = $1 ORDER BY number DESC", values![consumer]);
        rows.fetch_all(&self.readers).await?.iter().map(decode_attempt).collect()
    }
}
