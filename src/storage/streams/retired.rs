//! The former definitions of stream processors.
//!
//! An event is processed under the definition that was in force when it was accepted. So when a processor with inputs
//! is replaced or deleted, its entry's row is copied to `retired_readers`, and stays there until those inputs are done.

use crate::engine::routing::Retirement;
use crate::model::{Id, Key, Kind, Position, Result};
use crate::storage::backend::{Row, query, values};
use crate::storage::registry::ChangeRow;
use crate::storage::{LogWriter, Store};

fn decode_retirement(row: &Row) -> Result<Retirement> {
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
    /// Each processor's earliest retirement. That definition runs next.
    pub async fn retirements(&self) -> Result<Vec<Retirement>> {
        let sql = "SELECT entry_key, until, time, is_replaying, keeps_state, keeps_cursor FROM retired_readers
            WHERE until IN (SELECT MIN(until) FROM retired_readers GROUP BY entry_key)";
        query(sql, []).fetch_all(&self.readers).await?.iter().map(decode_retirement).collect()
    }

    /// The definition that the change at `until` retired.
    pub async fn retired_entry(&self, until: Position) -> Result<Option<ChangeRow>> {
        let sql = "SELECT kind, id, entry_key, owner, position, label, standing, media_type, body, CAST(NULL AS TEXT) AS credentials
            FROM retired_readers WHERE until = $1";
        let row = query(sql, values![until]);
        Ok(row.fetch_optional(&self.readers).await?.map(|row| ChangeRow::new(row, &self.key)))
    }
}

impl LogWriter {
    /// Copies an entry's row, if it has inputs, partitions or a replay left. Call it before the change that overwrites the row is
    /// written.
    pub async fn retire(&mut self, kind: Kind, id: &Id, retirement: &Retirement) -> Result<()> {
        let Retirement { processor, until, time, is_replaying, keeps_state, keeps_cursor, abandons_replay } =
            *retirement;
        if abandons_replay {
            self.abandon_replay(processor).await?;
        }
        let sql = "INSERT INTO retired_readers
            SELECT $1, $2, $3, $4, $5, kind, id, entry_key, owner, position, label, standing, media_type, body
            FROM entries WHERE kind = $6 AND id = $7 AND ($3 = 1 OR EXISTS (SELECT 1 FROM inputs WHERE reader = entry_key)
                OR EXISTS (SELECT 1 FROM partitions WHERE reader = entry_key))";
        let parameters = values![until, time, is_replaying, keeps_state, keeps_cursor, kind.tag(), id.as_str()];
        query(sql, parameters).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// Gives up the rest of a replay, also for the retired definitions that are still replaying.
    async fn abandon_replay(&mut self, processor: Key) -> Result<()> {
        let sql = "UPDATE retired_readers SET is_replaying = 0 WHERE entry_key = $1";
        query(sql, values![processor]).execute(&mut self.transaction).await?;
        self.close_replay(processor).await
    }

    /// Records that a retired definition's replay has ended.
    pub async fn end_retired_replay(&mut self, until: Position) -> Result<()> {
        let sql = "UPDATE retired_readers SET is_replaying = 0 WHERE until = $1";
        query(sql, values![until]).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// Deletes a retired definition that has processed all its inputs. Its held inputs and its partitions go too, unless the next
    /// definition continues with them. `is_deleted` says whether the processor's entry is deleted.
    pub async fn delete_retired(&mut self, retirement: &Retirement, is_deleted: bool) -> Result<()> {
        let Retirement { processor, until, keeps_state, .. } = *retirement;
        let connection = &mut self.transaction;
        query("DELETE FROM retired_readers WHERE until = $1", values![until]).execute(&mut *connection).await?;
        if !keeps_state {
            let sql = "DELETE FROM inputs WHERE reader = $1 AND version < $2";
            query(sql, values![processor, until]).execute(&mut *connection).await?;
            query("DELETE FROM partitions WHERE reader = $1", values![processor]).execute(&mut *connection).await?;
        }
        // The last matches were counted after the entry's deletion had removed its activity.
        if is_deleted {
            self.end_activity(processor).await?;
        }
        Ok(())
    }
}
