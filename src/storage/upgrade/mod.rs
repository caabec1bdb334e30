//! The parts of migrations that SQL cannot do, such as decoding stored text.
//!
//! A migration asks for one by inserting its name into `pending_upgrades`. Each runs in a transaction that holds the
//! log's lock and deletes that row, so it runs exactly once, also if several gateways start together or one is killed.

mod charsets;
mod geojson_edges;

use sqlx::Row;

use super::sql::{query, values};
use super::{LogWriter, Store};
use crate::model::{Error, Result};

impl Store {
    pub(super) async fn upgrade(&self) -> Result<()> {
        let pending =
            query("SELECT name FROM pending_upgrades ORDER BY migration", []).fetch_all(&self.readers).await?;
        for row in pending {
            let name: &str = row.try_get("name")?;
            let mut log = self.lock_log().await?;
            let claim = query("DELETE FROM pending_upgrades WHERE name = $1", values![name]);
            if claim.execute(&mut *log.transaction).await?.rows_affected() > 0 {
                run(name, &mut log).await?;
                log.commit().await?;
            }
        }
        Ok(())
    }
}

async fn run(name: &str, log: &mut LogWriter) -> Result<()> {
    match name {
        "charsets" => charsets::run(log).await,
        "geojson_edges" => geojson_edges::run(log).await,
        _ => Err(Error::invalid(format!("the upgrade `{name}` belongs to a later version of infod; run that version"))),
    }
}
