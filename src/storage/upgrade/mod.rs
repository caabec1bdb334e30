//! The changes to a database at start-up that SQL migrations cannot make, such as decoding stored text.
//!
//! A migration asks for an upgrade by inserting its name into `pending_upgrades`. Each upgrade runs in a transaction
//! that holds the log's lock and deletes that row. So it runs exactly once, even if several gateways start together or
//! one is killed. To add an upgrade, write its module, name it in [`run`], and insert the name in a migration for each
//! back end.
//!
//! [`key_rotation`] needs no such row. It runs whenever the gateway's encryption key is not the database's.

mod charsets;
mod geojson_edges;
mod key_rotation;
mod loose_keys;
mod packed_log;

use crate::model::{Error, Result};
use crate::storage::backend::{query, values};
use crate::storage::{LogWriter, Store};

impl Store {
    pub(super) async fn upgrade(&self) -> Result<()> {
        let pending =
            query("SELECT name FROM pending_upgrades ORDER BY migration", []).fetch_all(&self.readers).await?;
        for row in pending {
            let name = row.text("name")?;
            let mut log = self.without_deadlines().lock_log().await?;
            let claim = query("DELETE FROM pending_upgrades WHERE name = $1", values![name]);
            if claim.execute(&mut log.transaction).await? > 0 {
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
        "loose_keys" => loose_keys::run(log).await,
        "packed_log" => packed_log::run(log).await,
        _ => Err(Error::invalid(format!("the upgrade `{name}` belongs to a later version of infod; run that version"))),
    }
}
