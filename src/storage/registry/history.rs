//! The versions that the registry has had, and the changes since one of them.
//!
//! After a failover or a restore, a position may be used again for another change. So a version also has a random
//! stamp, and a gateway takes the changes after its own version only if the database's history has that version.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{Stream, stream};
use imbl::OrdMap;

use super::entries::{ChangeRow, select_entries};
use super::patches::{self, PatchRow};
use super::tables::{self, TableChange};
use crate::engine::knowledge::Table;
use crate::model::{Key, Position, RegistryVersion, Result};
use crate::storage::Store;
use crate::storage::backend::{Connection, query, values};
use crate::storage::encryption::EncryptionKey;

/// How many rows one item of [`RegistryChanges::entries`] has.
const CHANGE_BATCH_ROWS: usize = 1024;
/// A gateway that has fallen further behind loads the whole registry again.
const KEPT_VERSIONS: usize = 100_000;

/// Reads the changes between two versions of the registry, all from one snapshot of the database.
pub struct RegistryChanges {
    /// The version that they lead to.
    pub version: RegistryVersion,
    known: Position,
    snapshot: Connection,
    key: Arc<EncryptionKey>,
}

impl RegistryChanges {
    /// The last change of each entry that has changed, in batches.
    pub fn entries(&mut self) -> impl Stream<Item = Result<Vec<ChangeRow>>> {
        let first = Some(self.known);
        stream::try_unfold((self, first), |(changes, after)| async move {
            let Some(after) = after else { return Ok(None) };
            let select =
                query(select_entries!("position > $1 ORDER BY position LIMIT $2"), values![after, CHANGE_BATCH_ROWS]);
            let rows = select.fetch_all(&mut changes.snapshot).await?;
            let last = rows.get(CHANGE_BATCH_ROWS - 1).map(|row| row.position("position")).transpose()?;
            let rows = rows.into_iter().map(|row| ChangeRow::new(row, &changes.key)).collect();
            Ok(Some((rows, (changes, last))))
        })
    }

    /// The new patches of documents, in their order. They come after the entries' changes.
    pub async fn patches(&mut self) -> Result<Vec<PatchRow>> {
        patches::patches_after(&mut self.snapshot, self.known).await
    }

    /// The `wanted` tables at the new version, made from those that were `held` at the old one. One that has not changed is
    /// the very same.
    pub async fn tables(
        &mut self,
        wanted: BTreeSet<Key>,
        held: &OrdMap<Key, Arc<Table>>,
    ) -> Result<OrdMap<Key, Arc<Table>>> {
        let connection = &mut self.snapshot;
        let has_any = wanted.iter().any(|source| held.contains_key(source));
        let mut changes =
            if has_any { tables::changes_after(connection, self.known).await? } else { Default::default() };
        let mut current = OrdMap::new();
        for source in wanted {
            let mut table = held.get(&source).cloned().unwrap_or_default();
            match (held.contains_key(&source), changes.remove(&source)) {
                (true, None) => {}
                (true, Some(TableChange { is_new: false, removed_keys })) => {
                    let table = Arc::make_mut(&mut table);
                    removed_keys.iter().for_each(|key| _ = table.remove(key, None));
                    tables::read_new_rows(connection, source, table, self.known).await?;
                }
                _ => tables::refresh(connection, source, Arc::make_mut(&mut table)).await?,
            }
            current.insert(source, table);
        }
        Ok(current)
    }
}

impl Store {
    /// The version of the registry's last committed change.
    pub async fn registry_version(&self) -> Result<RegistryVersion> {
        query("SELECT registry_position, registry_stamp FROM log_head", [])
            .fetch_one(&self.readers)
            .await?
            .registry_version()
    }

    /// What has changed since the version `known`. Returns `None` if the registry has never had that version.
    pub async fn changes_after(&self, known: RegistryVersion) -> Result<Option<RegistryChanges>> {
        let mut snapshot = self.readers.begin_snapshot().await?;
        let sql = "SELECT registry_position, registry_stamp, (SELECT stamp FROM registry_history h WHERE h.position = $1) AS known
            FROM log_head";
        let head = query(sql, values![known.position]).fetch_one(&mut snapshot).await?;
        if known != RegistryVersion::default() && head.optional_integer("known")? != Some(known.stamp) {
            return Ok(None);
        }
        let (version, key) = (head.registry_version()?, Arc::clone(&self.key));
        Ok(Some(RegistryChanges { version, snapshot, key, known: known.position }))
    }

    pub async fn delete_old_registry_versions(&self) -> Result<()> {
        let sql = "SELECT position FROM registry_history ORDER BY position DESC LIMIT 1 OFFSET $1";
        if let Some(row) = query(sql, values![KEPT_VERSIONS]).fetch_optional(&self.readers).await? {
            for sql in
                ["DELETE FROM registry_history WHERE position <= $1", "DELETE FROM table_changes WHERE position <= $1"]
            {
                query(sql, values![row.position("position")?]).execute(&self.writers).await?;
            }
        }
        Ok(())
    }
}
