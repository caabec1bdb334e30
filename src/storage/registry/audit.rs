//! The audit log. Records are only ever appended, until retention deletes them.

use crate::model::{AuditRecord, Error, Owner, Result, Timestamp};
use crate::storage::backend::{Connection, Row, Value, execute_batched, query, values};
use crate::storage::{LogWriter, Store};

/// Which audit records to read. A record must meet all the conditions that are given.
#[derive(Default)]
pub struct AuditQuery {
    pub who: Option<Owner>,
    pub action: Option<&'static str>,
    /// Text that occurs anywhere in the record's target.
    pub target: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only records with a lower serial number, for paging.
    pub before: Option<i64>,
    pub limit: usize,
}

macro_rules! insert {
    ($values:literal) => {
        concat!("INSERT INTO audit (time, who, action, target, status, why, label, count) VALUES", $values)
    };
}

fn encode_record(AuditRecord { time, who, action, target, status, why, label, count }: &AuditRecord) -> [Value; 8] {
    let who = who.as_ref().map(Owner::as_str);
    let status = status.map(i64::from);
    values![*time, who, *action, target.as_str(), status, why.as_str(), label, count.cast_signed()]
}

async fn append(connection: &mut Connection, records: &[AuditRecord]) -> Result<()> {
    execute_batched(connection, insert!(""), &[], records.iter().map(encode_record).collect()).await.map(drop)
}

fn decode_record(row: &Row) -> Result<(i64, AuditRecord)> {
    let action = row.text("action")?;
    let known = AuditRecord::ACTIONS.into_iter().find(|known| *known == action);
    let record = AuditRecord {
        time: row.time("time")?,
        who: row.optional_parsed("who")?,
        action: known.ok_or_else(|| Error::internal(format!("`{action}` was written by a later version of infod")))?,
        target: row.string("target")?,
        status: row.status()?,
        why: row.string("why")?,
        label: row.label()?,
        count: row.amount("count")?,
    };
    Ok((row.integer("number")?, record))
}

impl LogWriter {
    /// Appends records that commit together with the changes that they describe. Call it once in a transaction.
    pub async fn append_audit(&mut self, records: &[AuditRecord]) -> Result<()> {
        let Some((last, others)) = records.split_last() else { return Ok(()) };
        append(&mut self.transaction, others).await?;
        self.defer(insert!(" ($1, $2, $3, $4, $5, $6, $7, $8)"), encode_record(last)).await
    }
}

impl Store {
    pub async fn append_audit(&self, records: &[AuditRecord]) -> Result<()> {
        let mut transaction = self.writers.begin().await?;
        append(&mut transaction, records).await?;
        transaction.commit().await
    }

    /// The matching records, the newest first, each with its serial number.
    pub async fn audit_log(&self, filter: &AuditQuery) -> Result<Vec<(i64, AuditRecord)>> {
        let sql = "SELECT number, time, who, action, target, status, why, label, count
            FROM audit WHERE number < $1 AND time >= $2 AND time <= $3 AND ($4 = '' OR who = $4)
                   AND ($5 = '' OR action = $5) AND ($6 = '' OR REPLACE(target, $6, '') <> target) ORDER BY number DESC LIMIT $7";
        let parameters = values![
            filter.before.unwrap_or(i64::MAX),
            filter.since.unwrap_or(Timestamp::MIN),
            filter.until.unwrap_or(Timestamp::MAX),
            filter.who.as_ref().map_or("", Owner::as_str),
            filter.action.unwrap_or_default(),
            filter.target.as_deref().unwrap_or_default(),
            filter.limit,
        ];
        query(sql, parameters).fetch_all(&self.readers).await?.iter().map(decode_record).collect()
    }
}
