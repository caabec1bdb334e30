//! The queues of compositions and patterns, which are also all that is stored of their state; and the lease on reading them.

use std::time::Duration;

use sqlx::Row;
use sqlx::any::AnyRow;

use super::events::{event, event_columns};
use super::sql::{Columns, PAGE_ROWS, Value, for_rows, listed, page, query, read_for, values};
use super::{LogWriter, Store};
use crate::engine::patterns::{InputState, InputStates};
use crate::engine::routing::{InputStep, Journal, JournalInput, StoredInput};
use crate::model::{Error, Key, Label, Position, Result, StreamInput};

/// It only saves work: the turn is what keeps two gateways from firing the same.
pub const STREAM_LEASE: Duration = Duration::from_secs(3);

const INTO_INPUTS: &str =
    "INSERT INTO inputs (position, reader, version, consumer, event, label, allowance, is_past, retracts) VALUES";

macro_rules! inputs {
    ($condition:literal) => {
        concat!(
            "SELECT i.position AS input, i.reader, i.version, i.retracts, i.consumer, i.label AS cleared, i.allowance, i.is_past, i.state, e.expires, ",
            event_columns!(),
            " FROM inputs i JOIN events e ON e.position = i.event WHERE ",
            $condition,
            " ORDER BY i.reader, i.position LIMIT $1"
        )
    };
}

struct WindowInput {
    reader: Key,
    event: Position,
    position: Position,
}

fn taken(row: &AnyRow) -> Result<StoredInput> {
    let input = StreamInput {
        processor: row.key("reader")?,
        version: row.position("version")?,
        consumer: row.key("consumer")?,
        label: Label::from_json(row.try_get("cleared")?).map_err(Error::internal)?,
        allowance: row.amount("allowance")?,
        is_past: row.flag("is_past")?,
        retracts: row.try_get::<Option<i64>, _>("retracts")?.map(Position),
        ..StreamInput::default()
    };
    let fate = match row.integer("state")? {
        0 => None,
        1 => Some(InputState::Held),
        _ => Some(InputState::LookbackOnly),
    };
    Ok(StoredInput { position: row.position("input")?, input, event: event(row)?.1, fate })
}

impl LogWriter {
    /// The stored inputs of windows whose keyed records the journal ends.
    async fn inputs_of_ended(&mut self, journal: &Journal) -> Result<Vec<WindowInput>> {
        let ended = listed(journal.ended_records.iter().map(|ended| ended.event));
        let any = query("SELECT position FROM inputs LIMIT 1", []);
        if ended.is_empty() || any.fetch_optional(&mut *self.transaction).await?.is_none() {
            return Ok(Vec::new());
        }
        let sql = "SELECT reader, event, position FROM inputs WHERE consumer = 0 AND retracts IS NULL AND event IN";
        let read = |row: &AnyRow| {
            Ok(WindowInput {
                reader: row.key("reader")?,
                event: row.position("event")?,
                position: row.position("position")?,
            })
        };
        read_for(&mut self.transaction, sql, &[], ended, read).await
    }

    /// The records that earlier commits made current, and that this one ends, leave their windows before any new input.
    pub(super) async fn write_inputs(&mut self, journal: &Journal) -> Result<()> {
        let mut rows = Vec::new();
        for input in self.inputs_of_ended(journal).await? {
            rows.push(self.retraction(input));
        }
        let mut positions = vec![Position::default(); journal.inputs.len()];
        for InputStep { index, is_retraction } in journal.input_steps() {
            let JournalInput { event, input, .. } = &journal.inputs[index];
            let StreamInput { processor: reader, version, consumer, label, allowance, is_past, .. } = input;
            rows.push(if is_retraction {
                self.retraction(WindowInput { reader: *reader, event: *event, position: positions[index] })
            } else {
                positions[index] = self.next_position();
                values![
                    positions[index],
                    *reader,
                    *version,
                    *consumer,
                    *event,
                    label,
                    *allowance,
                    *is_past,
                    None::<Position>
                ]
            });
            if rows.len() >= PAGE_ROWS {
                for_rows(&mut self.transaction, INTO_INPUTS, &[], std::mem::take(&mut rows)).await?;
            }
        }
        for_rows(&mut self.transaction, INTO_INPUTS, &[], rows).await.map(drop)
    }

    /// Its version is its own position, which belongs to the definition that the reader has now.
    fn retraction(&mut self, WindowInput { reader, event, position: retracted }: WindowInput) -> [Value; 9] {
        let position = self.next_position();
        values![position, reader, position, Key::default(), event, &Label::default(), 0_usize, false, retracted]
    }

    /// Says whether no other gateway has committed since this turn began. If one has, nothing is written.
    pub async fn settle_inputs(&mut self, turn: i64, fates: &InputStates) -> Result<bool> {
        let next = query("UPDATE reading SET turn = turn + 1 WHERE turn = $1", values![turn]);
        if next.execute(&mut *self.transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        for (wanted, sql) in [
            (InputState::Held, "UPDATE inputs SET state = 1 WHERE position IN"),
            (InputState::LookbackOnly, "UPDATE inputs SET state = 2 WHERE position IN"),
            (InputState::Dropped, "DELETE FROM inputs WHERE position IN"),
        ] {
            let positions = fates.iter().filter(|(_, fate)| **fate == wanted).map(|(position, _)| *position);
            for_rows(&mut self.transaction, sql, &[], listed(positions)).await?;
        }
        Ok(true)
    }
}

impl Store {
    /// The turn, the holder of the lease, and how long that still lasts.
    pub async fn reading(&self) -> Result<(i64, String, Duration)> {
        let sql = "SELECT turn, holder, leased_until - (SELECT ms FROM clock) AS rest FROM reading";
        let row = query(sql, []).fetch_one(&self.readers).await?;
        Ok((row.integer("turn")?, row.try_get("holder")?, row.duration("rest")?))
    }

    /// Takes the lease if it is free, or renews it. A length of zero gives it up.
    pub async fn acquire_stream_lease(&self, holder: &str, length: Duration) -> Result<bool> {
        let sql = "UPDATE reading SET holder = $1, leased_until = (SELECT ms FROM clock) + $2
            WHERE holder = $1 OR leased_until <= (SELECT ms FROM clock)";
        Ok(query(sql, values![holder, length]).execute(&self.writers).await?.rows_affected() > 0)
    }

    /// Whether a reader holds an input, waits for one to be read, or has a retired definition.
    pub async fn has_stream_work(&self) -> Result<bool> {
        let sql = "SELECT position FROM inputs UNION ALL SELECT until FROM retired_readers LIMIT 1";
        Ok(query(sql, []).fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn readers_with_inputs(&self) -> Result<Vec<Key>> {
        let rows = query("SELECT DISTINCT reader FROM inputs", []).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.key("reader")).collect()
    }

    pub async fn count_waiting_inputs(&self) -> Result<i64> {
        query("SELECT COUNT(*) AS n FROM inputs WHERE state = 0", []).fetch_one(&self.readers).await?.integer("n")
    }

    /// The inputs that compositions have yet to read, up to a position: how many, and the last.
    pub async fn window_backlog(&self, up_to: Position) -> Result<(i64, Position)> {
        let sql = "SELECT COUNT(*) AS n, COALESCE(MAX(position), 0) AS last FROM inputs
            WHERE state = 0 AND consumer = 0 AND position <= $1";
        let row = query(sql, values![up_to]).fetch_one(&self.readers).await?;
        Ok((row.integer("n")?, row.position("last")?))
    }

    /// Whether a reader has a new input of a version before a position.
    pub async fn has_waiting_input(&self, reader: Key, before: Position) -> Result<bool> {
        let sql =
            "SELECT position FROM inputs WHERE state = 0 AND reader = $1 AND version < $2 ORDER BY position LIMIT 1";
        let any = query(sql, values![reader, before]);
        Ok(any.fetch_optional(&self.readers).await?.is_some())
    }

    /// A page of the new inputs of the readers after one, each reader's in their order. Those of a definition wait
    /// until all the earlier ones are done.
    pub async fn waiting_inputs(&self, after: Key) -> Result<(Vec<StoredInput>, bool)> {
        let sql = inputs!(
            "i.state = 0 AND i.reader > $2
             AND NOT EXISTS (SELECT 1 FROM retired_readers r WHERE r.entry_key = i.reader AND r.until <= i.version)"
        );
        page(query(sql, values![PAGE_ROWS, after]), &self.readers, taken).await
    }

    /// A page of those that a reader has taken and not dropped.
    pub async fn held_inputs(&self, reader: Key, after: Position) -> Result<(Vec<StoredInput>, bool)> {
        let statement =
            query(inputs!("i.state > 0 AND i.reader = $2 AND i.position > $3"), values![PAGE_ROWS, reader, after]);
        page(statement, &self.readers, taken).await
    }
}
