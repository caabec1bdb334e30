//! The state of the gateway's own subscription at each demand-based publisher of WS-Notification.
//!
//! A gateway leases a row before it talks to the publisher, so only one does at a time. The column `not_before` is both
//! the end of that lease and the end of the backoff after a failure. The state is encrypted, as it has the address and
//! the reference parameters that the publisher gave.

use std::time::Duration;

use crate::model::{Error, Key, Result};
use crate::storage::Store;
use crate::storage::backend::{Row, query, values};
use crate::storage::encryption::DEMAND_CONTEXT;

/// The subscription at one source's publisher.
pub struct DemandRow {
    pub source: Key,
    /// Whether it can be leased: no gateway holds it, and no backoff is running.
    pub is_free: bool,
    /// JSON that only the caller understands.
    pub state: String,
}

impl Store {
    /// Decrypts a row's state. A new row has none yet, which reads as an empty object.
    fn demand_state(&self, row: &Row) -> Result<String> {
        match row.text("state")? {
            "" => Ok("{}".to_owned()),
            state => String::from_utf8(self.key.decrypt(DEMAND_CONTEXT, state)?).map_err(Error::internal),
        }
    }

    pub async fn demands(&self) -> Result<Vec<DemandRow>> {
        let rows = query("SELECT source, not_before - ms AS pause, state FROM demands, clock", []);
        let decode = |row: &Row| {
            Ok(DemandRow {
                source: row.key("source")?,
                is_free: row.integer("pause")? <= 0,
                state: self.demand_state(row)?,
            })
        };
        rows.fetch_all(&self.readers).await?.iter().map(decode).collect()
    }

    /// Leases a source's row, which is created if it is missing, and returns its state. Returns `None` if it is not
    /// free.
    pub async fn lease_demand(&self, source: Key, lease: Duration) -> Result<Option<String>> {
        let sql = "INSERT INTO demands (source, not_before, state) VALUES ($1, (SELECT ms FROM clock) + $2, '')
            ON CONFLICT (source) DO UPDATE SET not_before = excluded.not_before
            WHERE demands.not_before <= (SELECT ms FROM clock) RETURNING state";
        let leased = query(sql, values![source, lease]).fetch_all(&self.writers).await?.pop();
        leased.map(|row| self.demand_state(&row)).transpose()
    }

    /// Stores a new state, and frees the row after `pause`. A state of `None` deletes the row. No state is stored if
    /// another gateway has changed the database's encryption key.
    pub async fn release_demand(&self, source: Key, state: Option<&str>, pause: Duration) -> Result<()> {
        let statement = match state {
            Some(state) => query(
                "UPDATE demands SET state = $2, not_before = (SELECT ms FROM clock) + $3
                 WHERE source = $1 AND (SELECT key_id FROM encryption) = $4",
                values![source, self.key.encrypt(DEMAND_CONTEXT, state.into())?.as_str(), pause, self.key.id.as_str()],
            ),
            None => query("DELETE FROM demands WHERE source = $1", values![source]),
        };
        statement.execute(&self.writers).await?;
        Ok(())
    }
}
