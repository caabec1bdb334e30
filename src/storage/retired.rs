//! The former definitions of readers that have yet to read what was accepted under them.

use sqlx::any::AnyRow;

use super::entries::ChangeRow;
use super::sql::{Columns, query, values};
use super::{LogWriter, Store};
use crate::engine::routing::Retirement;
use crate::model::{Id, Key, Kind, Position, Result};

fn retirement(row: &AnyRow) -> Result<Retirement> {
    Ok(Retirement {
        processor: row.key("entry_key")?,
        until: row.position("until")?,
        time: row.time("time")?,
        is_replaying: row.flag("is_replaying")?,
        keeps_state: row.flag("keeps_state")?,
        keeps_cursor: row.flag("keeps_cursor")?,
        abandons_replay: false,
    })
}

impl Store {
    /// The earliest of each reader, which is the one whose turn it is.
    pub async fn retirements(&self) -> Result<Vec<Retirement>> {
        let sql = "SELECT entry_key, until, time, is_replaying, keeps_state, keeps_cursor FROM retired_readers
            WHERE until IN (SELECT MIN(until) FROM retired_readers GROUP BY entry_key)";
        query(sql, []).fetch_all(&self.readers).await?.iter().map(retirement).collect()
    }

    /// The entry as it was before a position.
    pub async fn retired_entry(&self, until: Position) -> Result<Option<ChangeRow>> {
        let row =
            query("SELECT *, CAST(NULL AS TEXT) AS credentials FROM retired_readers WHERE until = $1", values![until]);
        Ok(row.fetch_optional(&self.readers).await?.map(|row| ChangeRow(row, self.key.clone())))
    }
}

impl LogWriter {
    /// Keeps an entry's row, if it has anything left to read. It must come before the change is written.
    pub async fn retire(&mut self, kind: Kind, id: &Id, retirement: &Retirement) -> Result<()> {
        let Retirement { processor: reader, until, time, is_replaying, keeps_state, keeps_cursor, abandons_replay } =
            *retirement;
        if abandons_replay {
            self.abandon_replay(reader).await?;
        }
        let sql = "INSERT INTO retired_readers
            SELECT $1, $2, $3, $4, $5, kind, id, entry_key, owner, position, label, standing, media_type, body
            FROM entries WHERE kind = $6 AND id = $7 AND ($3 = 1 OR EXISTS (SELECT 1 FROM inputs WHERE reader = entry_key))";
        let parameters = values![until, time, is_replaying, keeps_state, keeps_cursor, kind.tag(), id.as_str()];
        query(sql, parameters).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Gives up what is left of a replay, also for the earlier definitions that it has yet to reach.
    async fn abandon_replay(&mut self, reader: Key) -> Result<()> {
        let sql = "UPDATE retired_readers SET is_replaying = 0 WHERE entry_key = $1";
        query(sql, values![reader]).execute(&mut *self.transaction).await?;
        self.close_replay(reader).await
    }

    /// Notes that a retired definition has been sent all its past.
    pub async fn end_retired_replay(&mut self, until: Position) -> Result<()> {
        let sql = "UPDATE retired_readers SET is_replaying = 0 WHERE until = $1";
        query(sql, values![until]).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Deletes a definition that has read all its inputs, with the state that no later one goes on with.
    pub async fn delete_retired(&mut self, retirement: &Retirement, is_deleted: bool) -> Result<()> {
        let Retirement { processor: reader, until, keeps_state, .. } = *retirement;
        let connection = &mut *self.transaction;
        query("DELETE FROM retired_readers WHERE until = $1", values![until]).execute(&mut *connection).await?;
        if !keeps_state {
            let sql = "DELETE FROM inputs WHERE reader = $1 AND version < $2";
            query(sql, values![reader, until]).execute(&mut *connection).await?;
        }
        // Its last matches were counted after its entry had gone.
        if is_deleted {
            query("DELETE FROM activity WHERE subscription = $1", values![reader]).execute(connection).await?;
        }
        Ok(())
    }
}
