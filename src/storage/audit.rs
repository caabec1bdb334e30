//! The audit log. Lines are only ever added, until they are past their retention.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::sql::{Columns, for_rows, query, values};
use super::{LogWriter, Store};
use crate::model::{AuditRecord, Error, Owner, Result, Timestamp};

#[derive(Default)]
pub struct AuditQuery {
    pub who: Option<Owner>,
    pub action: Option<&'static str>,
    /// Any part of the target.
    pub target: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only lines with a lower number.
    pub before: Option<i64>,
    pub limit: usize,
}

async fn append(connection: &mut AnyConnection, records: &[AuditRecord]) -> Result<()> {
    let sql = "INSERT INTO audit (time, who, action, target, status, why, label, count) VALUES";
    let rows = records.iter().map(|AuditRecord { time, who, action, target, status, why, label, count }| {
        let who = who.as_ref().map(Owner::as_str);
        let status = status.map(i64::from);
        values![*time, who, *action, target.as_str(), status, why.as_str(), label, count.cast_signed()]
    });
    for_rows(connection, sql, &[], rows.collect()).await.map(drop)
}

fn record(row: &AnyRow) -> Result<(i64, AuditRecord)> {
    let action: String = row.try_get("action")?;
    let known = AuditRecord::ACTIONS.into_iter().find(|known| *known == action);
    let record = AuditRecord {
        time: row.time("time")?,
        who: row.parsed_if_any("who")?,
        action: known.ok_or_else(|| Error::internal(format!("`{action}` was written by a later version of infod")))?,
        target: row.try_get("target")?,
        status: row.status()?,
        why: row.try_get("why")?,
        label: row.label()?,
        count: row.amount("count")?,
    };
    Ok((row.integer("number")?, record))
}

impl LogWriter {
    /// They commit with the changes that they tell of.
    pub async fn append_audit(&mut self, records: &[AuditRecord]) -> Result<()> {
        append(&mut self.transaction, records).await
    }
}

impl Store {
    pub async fn append_audit(&self, records: &[AuditRecord]) -> Result<()> {
        let mut transaction = self.begin().await?;
        append(&mut transaction, records).await?;
        Ok(transaction.commit().await?)
    }

    /// The newest first, each with its number.
    pub async fn audit_log(&self, wanted: &AuditQuery) -> Result<Vec<(i64, AuditRecord)>> {
        let sql = "SELECT * FROM audit WHERE number < $1 AND time >= $2 AND time <= $3 AND ($4 = '' OR who = $4)
                   AND ($5 = '' OR action = $5) AND ($6 = '' OR REPLACE(target, $6, '') <> target) ORDER BY number DESC LIMIT $7";
        let parameters = values![
            wanted.before.unwrap_or(i64::MAX),
            wanted.since.unwrap_or(Timestamp::MIN),
            wanted.until.unwrap_or(Timestamp::MAX),
            wanted.who.as_ref().map_or("", Owner::as_str),
            wanted.action.unwrap_or_default(),
            wanted.target.as_deref().unwrap_or_default(),
            wanted.limit,
        ];
        query(sql, parameters).fetch_all(&self.readers).await?.iter().map(record).collect()
    }
}
