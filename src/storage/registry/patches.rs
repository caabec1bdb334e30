//! The patches of knowledge documents. A patch is stored beside its document's text, so that it costs only its own size.

use crate::engine::knowledge::StoredPatch;
use crate::model::{EntryMetadata, Key, Position, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{Connection, query, values};

/// A patch as it is read back.
pub struct PatchRow {
    pub position: Position,
    pub document: Key,
    pub patch: StoredPatch,
}

/// The patches after a position, in their order.
pub(super) async fn patches_after(connection: &mut Connection, position: Position) -> Result<Vec<PatchRow>> {
    let sql =
        "SELECT position, document, deleted, inserted FROM knowledge_patches WHERE position > $1 ORDER BY position";
    let rows = query(sql, values![position]).fetch_all(connection).await?;
    let decoded = rows.iter().map(|row| {
        let patch = StoredPatch { deleted: row.string("deleted")?, inserted: row.string("inserted")? };
        Ok(PatchRow { position: row.position("position")?, document: row.key("document")?, patch })
    });
    decoded.collect()
}

impl LogWriter {
    pub(super) async fn write_patch(&mut self, meta: &EntryMetadata, patch: &StoredPatch) -> Result<()> {
        let sql = "INSERT INTO knowledge_patches (position, document, deleted, inserted) VALUES ($1, $2, $3, $4)";
        self.defer(sql, values![meta.position, meta.key, patch.deleted.as_str(), patch.inserted.as_str()]).await
    }
}
