//! Reading and writing the rows of entries.

use std::sync::Arc;

use crate::engine::routing::{EntryContent, RegistryChange};
use crate::model::{Content, EntryMetadata, Error, Id, Kind, Position, Result, StoredClaims};
use crate::storage::backend::{Connection, Row, query, values};
use crate::storage::encryption::EncryptionKey;
use crate::storage::{LogWriter, Store};

/// Selects the rows of `entries` that meet a condition, for [`ChangeRow`].
macro_rules! select_entries {
    ($condition:literal) => {
        concat!(
            "SELECT kind, id, entry_key, owner, position, label, standing, media_type, body, credentials FROM entries WHERE ",
            $condition
        )
    };
}
pub(super) use select_entries;

/// An entry's last change as it is read back, before the engine compiles it.
pub struct StoredChange {
    pub kind: Kind,
    pub meta: EntryMetadata,
    /// `None` for a deletion.
    pub content: Option<Content>,
}

/// An entry's row that is not decoded yet, so that several threads can share the decoding of many rows.
pub struct ChangeRow {
    row: Row,
    key: Arc<EncryptionKey>,
}

impl ChangeRow {
    pub(in crate::storage) fn new(row: Row, key: &Arc<EncryptionKey>) -> Self {
        Self { row, key: Arc::clone(key) }
    }

    /// Decodes the row, and decrypts its credentials.
    pub fn decode(&self) -> Result<StoredChange> {
        decode_change(&self.row, &self.key)
    }
}

fn decode_kind(row: &Row) -> Result<Kind> {
    let tag = row.text("kind")?;
    let kind = Kind::ALL.into_iter().find(|kind| kind.tag() == tag);
    kind.ok_or_else(|| Error::internal(format!("the registry has a `{tag}`, which a later version of infod wrote")))
}

fn decode_change(row: &Row, key: &EncryptionKey) -> Result<StoredChange> {
    let kind = decode_kind(row)?;
    let mut body = row.optional_bytes("body")?.map(<[u8]>::to_vec).unwrap_or_default();
    if let Some(credentials) = row.optional_text("credentials")? {
        body = key.join_entry(kind, row.text("id")?, &body, credentials)?;
    }
    let claims = serde_json::from_str(row.text("standing")?).map_err(Error::internal)?;
    Ok(StoredChange {
        kind,
        meta: EntryMetadata {
            id: row.parsed("id")?,
            key: row.key("entry_key")?,
            owner: row.parsed("owner")?,
            position: row.position("position")?,
            label: row.label()?,
            stored_claims: StoredClaims { kind: Some(kind), ..claims }.into(),
        },
        content: row.optional_string("media_type")?.map(|media_type| Content::new(media_type, body)),
    })
}

async fn last_change(
    connection: &mut Connection,
    key: &EncryptionKey,
    kind: Kind,
    id: &Id,
) -> Result<Option<StoredChange>> {
    let row = query(select_entries!("kind = $1 AND id = $2"), values![kind.tag(), id.as_str()]);
    row.fetch_optional(connection).await?.as_ref().map(|row| decode_change(row, key)).transpose()
}

impl Store {
    pub async fn entry(&self, kind: Kind, id: &Id) -> Result<Option<StoredChange>> {
        last_change(&mut self.readers.acquire().await?, &self.key, kind, id).await
    }
}

impl LogWriter {
    /// The last metadata of an id, even if its entry is deleted.
    pub async fn last_metadata(&mut self, kind: Kind, id: &Id) -> Result<Option<EntryMetadata>> {
        Ok(last_change(&mut self.transaction, &self.key, kind, id).await?.map(|change| change.meta))
    }

    /// The entries that have been written or deleted after a position, or `None` if there are more than `limit`.
    pub async fn entries_changed_after(&mut self, position: Position, limit: usize) -> Result<Option<Vec<(Kind, Id)>>> {
        if position == self.registry.position {
            return Ok(Some(Vec::new()));
        }
        let select = query("SELECT kind, id FROM entries WHERE position > $1 LIMIT $2", values![position, limit + 1]);
        let rows = select.fetch_all(&mut self.transaction).await?;
        (rows.len() <= limit)
            .then(|| rows.iter().map(|row| Ok((decode_kind(row)?, row.parsed("id")?))).collect())
            .transpose()
    }

    /// Overwrites an entry's row with a change, and creates or deletes the state that belongs to the entry. The
    /// transaction itself may not see the new row.
    pub async fn write_change(&mut self, change: &RegistryChange) -> Result<()> {
        let RegistryChange { kind, meta, content } = change;
        self.advance_registry(meta.position);
        if let Some(EntryContent::Patched(_, patch)) = content {
            return self.write_patch(meta, patch).await;
        }
        let content = content.as_ref().map(EntryContent::encode).transpose()?;
        let media_type = content.as_ref().map(|content| content.media_type.as_str());
        let body = content.as_ref().map(|content| &content.bytes[..]);
        let split = body.map(|body| self.key.split_entry(*kind, meta.id.as_str(), body)).transpose()?.flatten();
        if split.is_some() {
            self.key.require_current(&mut self.transaction).await?;
        }
        let claims = serde_json::to_string(&meta.stored_claims).map_err(Error::internal)?;
        self.defer(
            "INSERT INTO entries (kind, id, entry_key, owner, position, label, standing, media_type, body, credentials)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             ON CONFLICT (kind, id) DO UPDATE SET entry_key = excluded.entry_key, owner = excluded.owner,
                 position = excluded.position, label = excluded.label, standing = excluded.standing,
                 media_type = excluded.media_type, body = excluded.body, credentials = excluded.credentials",
            values![
                kind.tag(),
                meta.id.as_str(),
                meta.key,
                meta.owner.as_str(),
                meta.position,
                &meta.label,
                claims.as_str(),
                media_type,
                split.as_ref().map(|split| &split.body[..]).or(body),
                split.as_ref().map(|split| split.credentials.as_str())
            ],
        )
        .await?;

        self.update_entry_state(change).await
    }
}
