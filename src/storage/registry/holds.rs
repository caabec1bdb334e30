//! Holds on the knowledge: publications that a change of the knowledge is to wait for.
//!
//! A hold only saves work. It runs out by itself, so a gateway that dies with one delays a change and no more.

use std::time::Duration;

use crate::model::Result;
use crate::storage::Store;
use crate::storage::backend::{query, values};

impl Store {
    /// Takes or renews a hold.
    pub async fn hold_knowledge(&self, id: i64, duration: Duration) -> Result<()> {
        let sql = "INSERT INTO knowledge_holds (id, until) VALUES ($1, (SELECT ms FROM clock) + $2)
            ON CONFLICT (id) DO UPDATE SET until = excluded.until";
        query(sql, values![id, duration]).execute(&self.writers).await?;
        Ok(())
    }

    /// Ends a hold, and deletes those that have run out.
    pub async fn release_knowledge(&self, id: i64) -> Result<()> {
        let sql = "DELETE FROM knowledge_holds WHERE id = $1 OR until < (SELECT ms FROM clock)";
        query(sql, values![id]).execute(&self.writers).await?;
        Ok(())
    }

    /// The ids of the holds that are in force.
    pub async fn knowledge_holds(&self) -> Result<Vec<i64>> {
        let rows =
            query("SELECT id FROM knowledge_holds, clock WHERE until >= ms", []).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.integer("id")).collect()
    }
}
