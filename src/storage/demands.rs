//! How the gateway's subscription to each demand-based publisher stands. One gateway at a time sees to it.

use std::time::Duration;

use sqlx::Row;
use sqlx::any::AnyRow;

use super::Store;
use super::encryption::DEMANDS;
use super::sql::{Columns, query, values};
use crate::model::{Error, Key, Result};

pub struct DemandRow {
    pub source: Key,
    /// Nobody is seeing to it, and no pause holds.
    pub is_free: bool,
    pub state: String,
}

impl Store {
    /// It is encrypted, as it has the address and the reference parameters that the publisher gave. A new row has none yet.
    fn demand_state(&self, row: &AnyRow) -> Result<String> {
        match row.try_get("state")? {
            "" => Ok("{}".to_owned()),
            state => String::from_utf8(self.key.decrypt(DEMANDS, state)?).map_err(Error::internal),
        }
    }

    pub async fn demands(&self) -> Result<Vec<DemandRow>> {
        let rows = query("SELECT source, not_before - ms AS pause, state FROM demands, clock", []);
        let read = |row: &AnyRow| {
            Ok(DemandRow {
                source: row.key("source")?,
                is_free: row.integer("pause")? <= 0,
                state: self.demand_state(row)?,
            })
        };
        rows.fetch_all(&self.readers).await?.iter().map(read).collect()
    }

    /// Gives its state if it was free, and keeps it from others for a while.
    pub async fn lease_demand(&self, source: Key, lease: Duration) -> Result<Option<String>> {
        let sql = "INSERT INTO demands (source, not_before, state) VALUES ($1, (SELECT ms FROM clock) + $2, '')
            ON CONFLICT (source) DO UPDATE SET not_before = excluded.not_before
            WHERE demands.not_before <= (SELECT ms FROM clock) RETURNING state";
        let claimed = query(sql, values![source, lease]).fetch_all(&self.writers).await?.pop();
        claimed.map(|row| self.demand_state(&row)).transpose()
    }

    /// `None` forgets it.
    pub async fn release_demand(&self, source: Key, state: Option<&str>, pause: Duration) -> Result<()> {
        let statement = match state {
            Some(state) => query(
                "UPDATE demands SET state = $2, not_before = (SELECT ms FROM clock) + $3
                 WHERE source = $1 AND (SELECT key_id FROM encryption) = $4",
                values![source, self.key.encrypt(DEMANDS, state.into())?.as_str(), pause, self.key.id.as_str()],
            ),
            None => query("DELETE FROM demands WHERE source = $1", values![source]),
        };
        statement.execute(&self.writers).await?;
        Ok(())
    }
}
