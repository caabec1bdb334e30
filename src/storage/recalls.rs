//! Recalls: taking events out of everything that holds them, the recalls that are not finished, and erasing the files.

use std::collections::BTreeSet;

use super::queues::{QueueEntry, Withdrawal};
use crate::model::{Error, Position, Recall, Result, Timestamp};
use crate::storage::backend::{Connection, Dialect, Row, query, values};
use crate::storage::{LogWriter, Store};

/// A recall that may have more recipients to notify.
pub struct OpenRecall {
    pub position: Position,
    pub recall: Recall,
    /// How many rounds of notices it has had since its request.
    pub round: usize,
}

fn decode_recall(row: &Row) -> Result<OpenRecall> {
    let recall = serde_json::from_str(row.text("recall")?).map_err(Error::internal)?;
    Ok(OpenRecall { position: row.position("position")?, recall, round: row.amount("round")? })
}

/// Writes a SQLite file anew and empties its log, so that neither holds anything that was deleted. Returns `false` if another
/// program's read has kept the log from being emptied.
pub(super) async fn rewrite_file(connection: &mut Connection) -> sqlx::Result<bool> {
    connection.execute_script("VACUUM").await?;
    let checkpoint = query("PRAGMA wal_checkpoint(TRUNCATE)", []).fetch_one(connection).await?;
    Ok(matches!(checkpoint.flag("busy"), Ok(false)))
}

impl LogWriter {
    /// Takes events out of the queues, the stream processors and the history. `has_left` says whether an entry's consumer may
    /// have had its event.
    pub async fn withdraw_events(
        &mut self,
        events: &BTreeSet<Position>,
        has_left: impl Fn(&QueueEntry) -> bool,
    ) -> Result<Withdrawal> {
        let withdrawal = self.withdraw_entries(events, has_left).await?;
        self.delete_inputs_of(events).await?;
        self.blank_events(events).await.map(|()| withdrawal)
    }

    /// Stores a recall, with the time of its first round.
    pub async fn open_recall(&mut self, position: Position, recall: &Recall, due: Timestamp) -> Result<()> {
        let json = serde_json::to_string(recall).map_err(Error::internal)?;
        let sql = "INSERT INTO recalls (position, recall, round, due, needs_erasure) VALUES ($1, $2, 0, $3, $4)";
        query(sql, values![position, json.as_str(), due, recall.request.erase]).execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl Store {
    /// Some of the recalls whose next rounds are due.
    pub async fn recalls_due(&self, now: Timestamp) -> Result<Vec<OpenRecall>> {
        let sql = "SELECT position, recall, round FROM recalls WHERE due <= $1 ORDER BY due LIMIT 32";
        query(sql, values![now]).fetch_all(&self.readers).await?.iter().map(decode_recall).collect()
    }

    /// Notes that a recall has had a round, and when the next is due.
    pub async fn end_recall_round(
        &self,
        OpenRecall { position, round, .. }: &OpenRecall,
        next: Option<Timestamp>,
    ) -> Result<()> {
        let sql = "UPDATE recalls SET round = round + 1, due = $3 WHERE position = $1 AND round = $2";
        query(sql, values![*position, *round, next]).execute(&self.writers).await?;
        self.delete_finished_recalls().await
    }

    async fn delete_finished_recalls(&self) -> Result<()> {
        query("DELETE FROM recalls WHERE due IS NULL AND needs_erasure = 0", []).execute(&self.writers).await?;
        Ok(())
    }

    /// The position of the last recall that waits for its erasure, among those that have had at least some rounds.
    pub async fn last_recall_to_erase(&self, min_round: usize) -> Result<Option<Position>> {
        let sql = "SELECT MAX(position) AS position FROM recalls WHERE needs_erasure = 1 AND round >= $1";
        let row = query(sql, values![min_round]).fetch_one(&self.readers).await?;
        Ok(row.optional_integer("position")?.map(Position))
    }

    /// Erases the copies that are left of the events of the recalls up to a position: in the intake and, on SQLite, in the
    /// files. All other writes wait meanwhile.
    pub async fn erase_recalled(&self, up_to: Position) -> Result<()> {
        self.apply_tallies().await?;
        if self.writers.dialect() == Dialect::Sqlite {
            let connection = &mut self.writers.without_deadlines().acquire().await?;
            let failed = |error| {
                Error::unavailable(format!(
                    "the database cannot be written anew, which needs free disk space of twice its size: {error}"
                ))
            };
            if !rewrite_file(connection).await.map_err(failed)? {
                return Err(Error::unavailable("the database's log cannot be emptied while another program reads it"));
            }
        }
        query("UPDATE recalls SET needs_erasure = 0 WHERE position <= $1", values![up_to])
            .execute(&self.writers)
            .await?;
        self.delete_finished_recalls().await
    }
}
