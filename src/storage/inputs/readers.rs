//! The leases that say which gateway reads each shard of an input, with what that gateway reports of it.
//!
//! A lease saves duplicate work. What keeps two gateways from making two events of one message is its stored position.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Key, Label, Result};
use crate::storage::Store;
use crate::storage::backend::{Durability, Row, query, values};

/// A row whose lease ended longer ago than this is deleted, unless it has a cursor.
const MAX_LAPSE: Duration = Duration::from_secs(60);

/// How the reading of a shard is going.
#[derive(Clone, Default, PartialEq)]
pub struct ReaderReport {
    pub is_up: bool,
    /// How many messages wait to be handled.
    pub lag: Option<i64>,
    pub error: Option<String>,
    /// The label of whatever the error quotes.
    pub label: Label,
}

/// A lease that has not run out.
pub struct ReaderRow {
    pub source: Key,
    pub shard: String,
    pub holder: String,
    pub report: ReaderReport,
}

impl ReaderRow {
    fn decode(row: &Row) -> Result<Self> {
        let report = ReaderReport {
            is_up: row.flag("is_up")?,
            lag: row.optional_integer("lag")?,
            error: row.optional_string("error")?,
            label: row.label()?,
        };
        Ok(Self { source: row.key("source")?, shard: row.string("shard")?, holder: row.string("holder")?, report })
    }
}

impl Store {
    /// The leases that are held, on the shards of one source or of all.
    pub async fn input_readers(&self, source: Option<Key>) -> Result<Vec<ReaderRow>> {
        let sql = "SELECT source, shard, holder, is_up, lag, error, label FROM input_readers
            WHERE source >= $1 AND source <= $2 AND leased_until > (SELECT ms FROM clock) ORDER BY source, shard";
        let select = query(sql, values![source.unwrap_or_default(), source.unwrap_or(Key(i64::MAX))]);
        select.fetch_all(&self.readers).await?.iter().map(ReaderRow::decode).collect()
    }

    /// Makes the leases that `holder` still has last for `length` from now.
    pub async fn renew_input_leases(&self, holder: &str, length: Duration) -> Result<()> {
        let mut transaction = self.writers.begin_with(Durability::Deferred).await?;
        let sql = "UPDATE input_readers SET leased_until = (SELECT ms FROM clock) + $2
            WHERE holder = $1 AND leased_until > (SELECT ms FROM clock)";
        query(sql, values![holder, length]).execute(&mut transaction).await?;
        transaction.commit().await
    }

    /// Takes the lease on each source's shard that has a report, and gives up those that have none. Returns the shards
    /// that another gateway holds.
    pub async fn write_input_leases(
        &self,
        holder: &str,
        changes: &BTreeMap<(Key, String), Option<ReaderReport>>,
        length: Duration,
    ) -> Result<Vec<(Key, String)>> {
        let mut refused = Vec::new();
        if changes.is_empty() {
            return Ok(refused);
        }
        let mut transaction = self.writers.begin_with(Durability::Deferred).await?;
        let sql = "INSERT INTO input_readers (source, shard, holder, leased_until, is_up, lag, error, label)
            VALUES ($1, $2, $3, (SELECT ms FROM clock) + $4, $5, $6, $7, $8)
            ON CONFLICT (source, shard) DO UPDATE SET holder = $3, leased_until = excluded.leased_until,
                is_up = $5, lag = $6, error = $7, label = $8
            WHERE input_readers.holder = $3 OR input_readers.leased_until <= (SELECT ms FROM clock)";
        for ((source, shard), report) in changes {
            let length = if report.is_some() { length } else { Duration::ZERO };
            let ReaderReport { is_up, lag, error, label } = report.clone().unwrap_or_default();
            let parameters = values![*source, shard.as_str(), holder, length, is_up, lag, error.as_deref(), &label];
            if query(sql, parameters).execute(&mut transaction).await? == 0 {
                refused.push((*source, shard.clone()));
            }
        }
        transaction.commit().await?;
        Ok(refused)
    }

    pub async fn delete_lapsed_input_leases(&self) -> Result<()> {
        let sql = "DELETE FROM input_readers WHERE cursor IS NULL AND leased_until < (SELECT ms FROM clock) - $1";
        Ok(query(sql, values![MAX_LAPSE]).execute(&self.writers).await.map(drop)?)
    }

    /// What a feed's reader has stored of its last answer.
    pub async fn feed_cursor(&self, source: Key) -> Result<Option<String>> {
        let select = query("SELECT MAX(cursor) AS cursor FROM input_readers WHERE source = $1", values![source]);
        select.fetch_one(&self.readers).await?.optional_string("cursor")
    }

    pub async fn set_feed_cursor(&self, source: Key, cursor: &str) -> Result<()> {
        let update = query("UPDATE input_readers SET cursor = $2 WHERE source = $1", values![source, cursor]);
        Ok(update.execute(&self.writers).await.map(drop)?)
    }
}
