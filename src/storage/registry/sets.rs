//! Which entries were applied under the name of a set, so that those which are no longer wanted can be pruned.

use hashbrown::HashMap;

use crate::model::{EntryName, Id, Key, Result, kind_name, parse_kind};
use crate::storage::backend::{Connection, Row, execute_batched, query, values};
use crate::storage::{LogWriter, Store};

#[derive(Clone)]
pub struct SetName {
    /// The principal whose set it is. It is empty for the sets that all administrators share.
    pub scope: String,
    pub name: Id,
}

/// Each member with the key that its entry had. An entry that has since been deleted is still listed.
pub type SetMembers = HashMap<EntryName, Key>;

async fn read(connection: &mut Connection, set: &SetName) -> Result<SetMembers> {
    let sql = "SELECT kind, id, entry_key FROM set_members WHERE scope = $1 AND name = $2";
    let rows = query(sql, values![set.scope.as_str(), set.name.as_str()]).fetch_all(connection).await?;
    let member =
        |row: &Row| Ok((EntryName::new(parse_kind(row.text("kind")?)?, row.text("id")?)?, row.key("entry_key")?));
    rows.iter().map(member).collect()
}

impl Store {
    pub async fn set_members(&self, set: &SetName) -> Result<SetMembers> {
        read(&mut self.readers.acquire().await?, set).await
    }
}

impl LogWriter {
    pub async fn set_members(&mut self, set: &SetName) -> Result<SetMembers> {
        read(&mut self.transaction, set).await
    }

    /// Puts entries in a set, and so takes them out of any other.
    pub async fn add_to_set(&mut self, set: &SetName, members: &SetMembers) -> Result<()> {
        let sql = "INSERT INTO set_members (kind, id, entry_key, scope, name) VALUES {}
            ON CONFLICT (kind, id) DO UPDATE SET entry_key = excluded.entry_key, scope = excluded.scope, name = excluded.name";
        let rows = members.iter().map(|(entry, key)| {
            values![kind_name(entry.kind), entry.id.as_str(), *key, set.scope.as_str(), set.name.as_str()]
        });
        execute_batched(&mut self.transaction, sql, &[], rows.collect()).await.map(drop)
    }

    pub async fn remove_from_set(&mut self, entry: &EntryName) -> Result<()> {
        let delete = query(
            "DELETE FROM set_members WHERE kind = $1 AND id = $2",
            values![kind_name(entry.kind), entry.id.as_str()],
        );
        Ok(delete.execute(&mut self.transaction).await.map(drop)?)
    }
}
