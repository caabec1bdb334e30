//! Finding current records for a query or a new route: by their keys, or by the times of their events.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::keys_of;
use crate::engine::routing::{KeyLookups, RecordScope};
use crate::model::{Position, Result, Timestamp, now};
use crate::storage::backend::{
    Connection, PAGE_ROWS, Row, fetch_batched, for_each, in_list, query, values, visit_batched,
};

/// The records that have some loose keys and have not expired, in the order of their arrival. `decode` gets their
/// `source`, `record_key`, `event` and `event_time`, and the event's size as `bytes`.
pub(super) async fn look_up_records<T>(
    connection: &mut Connection,
    lookups: &KeyLookups,
    decode: fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    macro_rules! by {
        ($condition:literal) => {
            for_each!(
                connection,
                "(VALUES {}) wanted",
                "records",
                "source, record_key, event, event_time, expires,
                    COALESCE((SELECT size FROM event_index i WHERE i.position = t.event), 0) AS bytes",
                $condition
            )
        };
    }
    let by_key = by!("t.source = wanted.column1 AND t.record_key = wanted.column2");
    let by_loose_key = by!("t.source + 0 = wanted.column1 AND t.loose_key = wanted.column2");
    let time = now();
    let mut found = BTreeMap::new();
    for (source, keys) in lookups {
        for sql in [by_key, by_loose_key] {
            let add = |row: &Row| {
                if row.optional_time("expires")?.is_none_or(|end| end > time) {
                    found.insert(row.position("event")?, decode(row)?);
                }
                Ok(ControlFlow::Continue(()))
            };
            visit_batched(connection, sql, &[], keys_of(*source, keys.iter().map(String::as_str)), add).await?;
        }
    }
    Ok(found.into_values().collect())
}

/// The events of the first [`PAGE_ROWS`] current records of a scope that come after a time and a position, in that order.
pub(super) async fn current_record_positions(
    connection: &mut Connection,
    scope: &RecordScope,
    after: (Timestamp, Position),
) -> Result<Vec<Position>> {
    macro_rules! by_time {
        ($condition:literal) => {
            concat!(
                "SELECT event_time, event FROM records WHERE (event_time, event) > ($1, $2)
                    AND (expires IS NULL OR expires + 0 > $3) ",
                $condition,
                " ORDER BY event_time, event LIMIT $4"
            )
        };
    }
    fn place(row: &Row) -> Result<(Timestamp, Position)> {
        Ok((row.time("event_time")?, row.position("event")?))
    }
    let shared = values![after.0, after.1, now(), PAGE_ROWS];
    let mut found = match &scope.whole_sources {
        None => {
            query(by_time!(""), shared).fetch_all(&mut *connection).await?.iter().map(place).collect::<Result<_>>()?
        }
        Some(sources) => {
            fetch_batched(
                connection,
                by_time!("AND source + 0 IN {}"),
                &shared,
                in_list(sources.iter().copied()),
                place,
            )
            .await?
        }
    };
    let start = (after.0.as_millisecond(), after.1);
    let looked_up = look_up_records(connection, &scope.lookups, place).await?;
    found.extend(looked_up.into_iter().filter(|(time, event)| (time.as_millisecond(), *event) > start));
    found.sort_unstable();
    Ok(found.into_iter().take(PAGE_ROWS).map(|(_, event)| event).collect())
}
