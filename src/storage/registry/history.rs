//! The versions that the registry has had, and the changes since one of them.
//!
//! After a failover or a restore, a position may be used again for another change. So a version also has a random
//! stamp, and a gateway takes the changes after its own version only if the database's history has that version.

use futures_util::{Stream, stream};

use super::entries::{ChangeRow, select_entries};
use crate::model::{Position, RegistryVersion, Result};
use crate::storage::Store;
use crate::storage::backend::{Connection, query, values};

/// How many rows one item of [`Store::changes_after`] has.
const CHANGE_BATCH_ROWS: usize = 1024;
/// A gateway that has fallen further behind loads the whole registry again.
const KEPT_VERSIONS: usize = 100_000;

impl Store {
    /// The version of the registry's last committed change.
    pub async fn registry_version(&self) -> Result<RegistryVersion> {
        query("SELECT registry_position, registry_stamp FROM log_head", [])
            .fetch_one(&self.readers)
            .await?
            .registry_version()
    }

    /// The registry's version, and the last change of each entry that has changed since `known`, in batches. Returns
    /// `None` if the registry has never had the version `known`.
    pub async fn changes_after(
        &self,
        known: RegistryVersion,
    ) -> Result<Option<(RegistryVersion, impl Stream<Item = Result<Vec<ChangeRow>>>)>> {
        let mut snapshot = self.readers.begin_snapshot().await?;
        let sql = "SELECT registry_position, registry_stamp, (SELECT stamp FROM registry_history h WHERE h.position = $1) AS known
            FROM log_head";
        let head = query(sql, values![known.position]).fetch_one(&mut snapshot).await?;
        if known != RegistryVersion::default() && head.optional_integer("known")? != Some(known.stamp) {
            return Ok(None);
        }
        let batches = stream::try_unfold(Some((snapshot, known.position)), move |rest| self.next_changes(rest));
        Ok(Some((head.registry_version()?, batches)))
    }

    async fn next_changes(
        &self,
        rest: Option<(Connection, Position)>,
    ) -> Result<Option<(Vec<ChangeRow>, Option<(Connection, Position)>)>> {
        let Some((mut snapshot, after)) = rest else { return Ok(None) };
        let select =
            query(select_entries!("position > $1 ORDER BY position LIMIT $2"), values![after, CHANGE_BATCH_ROWS]);
        let rows = select.fetch_all(&mut snapshot).await?;
        let last = rows.get(CHANGE_BATCH_ROWS - 1).map(|row| row.position("position")).transpose()?;
        let rows = rows.into_iter().map(|row| ChangeRow::new(row, &self.key)).collect();
        Ok(Some((rows, last.map(|last| (snapshot, last)))))
    }

    pub async fn delete_old_registry_versions(&self) -> Result<()> {
        let sql = "SELECT position FROM registry_history ORDER BY position DESC LIMIT 1 OFFSET $1";
        if let Some(row) = query(sql, values![KEPT_VERSIONS]).fetch_optional(&self.readers).await? {
            let delete = query("DELETE FROM registry_history WHERE position <= $1", values![row.position("position")?]);
            delete.execute(&self.writers).await?;
        }
        Ok(())
    }
}
