//! The attempt log. It keeps each consumer's latest failures and, apart from them, its latest successes.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::Store;
use super::sql::{Columns, for_rows, query, values};
use crate::model::{Attempt, Key, Result};

const KEPT: usize = 100;
/// A log is cut back after one attempt in this many, by chance, so that no count needs keeping.
const CUT_EVERY: usize = 32;

pub(super) async fn append(connection: &mut AnyConnection, made: &[(Key, &Attempt)]) -> Result<()> {
    let sql = "INSERT INTO attempts (consumer, time, id, notifications, delivered, status, error, response, milliseconds, label) VALUES";
    let rows = made.iter().map(|(consumer, attempt)| {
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
    for_rows(connection, sql, &[], rows.collect()).await?;
    let cut = "DELETE FROM attempts WHERE consumer = $1 AND delivered = $2 AND number <= (
                   SELECT number FROM attempts WHERE consumer = $1 AND delivered = $2 ORDER BY number DESC LIMIT 1 OFFSET $3)";
    for (consumer, attempt) in made.iter().filter(|_| fastrand::usize(..CUT_EVERY) == 0).collect::<Vec<_>>() {
        query(cut, values![*consumer, attempt.delivered, KEPT]).execute(&mut *connection).await?;
    }
    Ok(())
}

fn attempt(row: &AnyRow) -> Result<(i64, Attempt)> {
    let attempt = Attempt {
        time: row.time("time")?,
        id: row.try_get("id")?,
        notifications: row.amount("notifications")?,
        delivered: row.flag("delivered")?,
        status: row.status()?,
        error: row.try_get("error")?,
        response: row.try_get("response")?,
        milliseconds: row.amount("milliseconds")?,
        label: row.label()?,
    };
    Ok((row.integer("number")?, attempt))
}

impl Store {
    pub async fn log_attempt(&self, consumer: Key, attempt: &Attempt) -> Result<()> {
        append(&mut *self.writers.acquire().await?, &[(consumer, attempt)]).await
    }

    /// All that are kept, the newest first, each with its number.
    pub async fn attempts(&self, consumer: Key) -> Result<Vec<(i64, Attempt)>> {
        let rows = query("SELECT * FROM attempts WHERE consumer = $1 ORDER BY number DESC", values![consumer]);
        rows.fetch_all(&self.readers).await?.iter().map(attempt).collect()
    }
}
