//! The queues of compositions and patterns, which are also all that is stored of their state; and the lease on reading them.

use std::time::Duration;

use sqlx::Row;
use sqlx::any::AnyRow;

use super::events::{event, event_columns};
use super::sql::{Columns, PAGE_ROWS, for_rows, listed, page, query, values};
use super::{LogWriter, Store};
use crate::compose::{Fate, Fates};
use crate::model::{Error, Input, Key, Label, Position, Result};
use crate::routing::{Journal, Taken};

/// It only saves work: the turn is what keeps two gateways from firing the same.
pub const READING_LEASE: Duration = Duration::from_secs(3);

macro_rules! inputs {
    ($condition:literal) => {
        concat!(
            "SELECT i.position AS input, i.reader, i.run, i.consumer, i.label AS cleared, i.allowance, i.is_past, i.state, e.expires, ",
            event_columns!(),
            " FROM inputs i JOIN events e ON e.position = i.event WHERE ",
            $condition,
            " ORDER BY i.reader, i.position LIMIT $1"
        )
    };
}

fn taken(row: &AnyRow) -> Result<Taken> {
    let input = Input {
        reader: row.key("reader")?,
        run: row.integer("run")?,
        consumer: row.key("consumer")?,
        label: Label::stored(row.try_get("cleared")?).map_err(Error::internal)?,
        allowance: row.amount("allowance")?,
        is_past: row.flag("is_past")?,
        time: None,
    };
    let fate = match row.integer("state")? {
        0 => None,
        1 => Some(Fate::Held),
        _ => Some(Fate::Spent),
    };
    Ok(Taken { position: row.position("input")?, input, event: event(row)?.1, fate })
}

impl LogWriter {
    /// Those of one commit go in the order of their events' times.
    pub(super) async fn write_inputs(&mut self, journal: &Journal) -> Result<()> {
        let mut inputs: Vec<_> = journal.inputs.iter().collect();
        inputs.sort_by_key(|(time, ..)| *time);
        for part in inputs.chunks(PAGE_ROWS) {
            let row =
                |(_, event, Input { reader, run, consumer, label, allowance, is_past, .. }): &&(_, Position, Input)| {
                    values![self.next_position(), *reader, *run, *consumer, *event, label, *allowance, *is_past]
                };
            let rows = part.iter().map(row).collect();
            for_rows(
                &mut self.transaction,
                "INSERT INTO inputs (position, reader, run, consumer, event, label, allowance, is_past) VALUES",
                &[],
                rows,
            )
            .await?;
        }
        Ok(())
    }

    /// Says whether no other gateway has committed since this turn began. If one has, nothing is written.
    pub async fn settle_inputs(&mut self, turn: i64, fates: &Fates) -> Result<bool> {
        let next = query("UPDATE reading SET turn = turn + 1 WHERE turn = $1", values![turn]);
        if next.execute(&mut *self.transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        for (wanted, sql) in [
            (Fate::Held, "UPDATE inputs SET state = 1 WHERE position IN"),
            (Fate::Spent, "UPDATE inputs SET state = 2 WHERE position IN"),
            (Fate::Dropped, "DELETE FROM inputs WHERE position IN"),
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
    pub async fn lease_reading(&self, holder: &str, length: Duration) -> Result<bool> {
        let sql = "UPDATE reading SET holder = $1, leased_until = (SELECT ms FROM clock) + $2
            WHERE holder = $1 OR leased_until <= (SELECT ms FROM clock)";
        Ok(query(sql, values![holder, length]).execute(&self.writers).await?.rows_affected() > 0)
    }

    pub async fn has_inputs(&self) -> Result<bool> {
        Ok(query("SELECT position FROM inputs LIMIT 1", []).fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn readers_with_inputs(&self) -> Result<Vec<Key>> {
        let rows = query("SELECT DISTINCT reader FROM inputs", []).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.key("reader")).collect()
    }

    pub async fn count_waiting(&self) -> Result<i64> {
        query("SELECT COUNT(*) AS n FROM inputs WHERE state = 0", []).fetch_one(&self.readers).await?.integer("n")
    }

    pub async fn has_waiting(&self, reader: Key) -> Result<bool> {
        let any = query("SELECT position FROM inputs WHERE state = 0 AND reader = $1 LIMIT 1", values![reader]);
        Ok(any.fetch_optional(&self.readers).await?.is_some())
    }

    /// A page of the new inputs of the readers after one, each reader's in their order.
    pub async fn waiting_inputs(&self, after: Key) -> Result<(Vec<Taken>, bool)> {
        page(query(inputs!("i.state = 0 AND i.reader > $2"), values![PAGE_ROWS, after]), &self.readers, taken).await
    }

    /// A page of those that a reader has taken and not dropped.
    pub async fn held_inputs(&self, reader: Key, after: Position) -> Result<(Vec<Taken>, bool)> {
        let statement =
            query(inputs!("i.state > 0 AND i.reader = $2 AND i.position > $3"), values![PAGE_ROWS, reader, after]);
        page(statement, &self.readers, taken).await
    }
}
