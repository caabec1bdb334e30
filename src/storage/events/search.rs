//! Finding the positions of events by their ids or times.
//!
//! Each search has two parts: the rows of `event_index`, and the segments around a time. `segment` says which events
//! are found where.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use super::segment::{MAX_SPAN_MILLIS, summaries};
use crate::model::{Id, Position, Result, Timestamp};
use crate::storage::backend::{
    Connection, PAGE_ROWS, Row, fetch_batched, for_each, in_list, query, values, visit_batched,
};
use crate::storage::packing::{PackedId, clusters};

/// How many segments one statement of a scan reads.
const SCAN_SEGMENTS: usize = 32;
/// The times of ids that are this close are looked up as one range.
const MAX_GAP_MILLIS: i64 = 5;

/// The past events after a time and a position, in that order.
#[derive(Clone, Copy)]
pub struct TimeRange {
    pub after: (Timestamp, Position),
    /// The latest time, inclusive.
    pub until: Timestamp,
    /// Only the events before this position count.
    pub before: Position,
}

/// The position and the id of each event that has one of `ids`. A peer chooses its events' ids, so several events may
/// have the same one.
pub async fn ids_among(connection: &mut Connection, ids: &[&Id]) -> Result<Vec<(Position, Id)>> {
    let indexed = |row: &Row| Ok((row.position("position")?, row.parsed("id")?));
    let list = in_list(ids.iter().map(|id| id.as_str()));
    let sql = "SELECT position, id FROM event_index WHERE id IN";
    let mut found = BTreeSet::from_iter(fetch_batched(connection, sql, &[], list, indexed).await?);

    let packed = ids.iter().map(|id| PackedId::of(id));
    let mut times: Vec<_> = packed.clone().filter_map(PackedId::time).collect();
    times.sort_unstable();
    let ranges =
        clusters(&times, MAX_GAP_MILLIS).map(|(low, high)| values![low - MAX_SPAN_MILLIS, low, high]).collect();
    let sql = for_each!(
        connection,
        "(VALUES {}) wanted",
        "segments",
        "t.position, t.headers",
        "t.earliest >= wanted.column1 AND t.earliest <= wanted.column3 AND t.latest >= wanted.column2"
    );
    let wanted: HashSet<_> = packed.collect();
    let add = |row: &Row| {
        for event in summaries(row)?.into_iter().filter(|event| wanted.contains(&event.id)) {
            found.insert((event.position, event.id.to_id()?));
        }
        Ok(ControlFlow::Continue(()))
    };
    visit_batched(connection, sql, &[], ranges, add).await?;
    Ok(found.into_iter().collect())
}

/// The first [`PAGE_ROWS`] past events of a range.
pub async fn positions_by_time(connection: &mut Connection, range: TimeRange) -> Result<Vec<Position>> {
    let after = (range.after.0.as_millisecond(), range.after.1);
    let until = range.until.as_millisecond();
    // `+ 0` keeps the planner off that column's index, so that it uses the index that gives the order.
    let sql = "SELECT time, position FROM event_index
        WHERE (time, position) > ($1, $2) AND time <= $3 AND position + 0 < $4 ORDER BY time, position LIMIT $5";
    let rows =
        query(sql, values![after.0, after.1, until, range.before, PAGE_ROWS]).fetch_all(&mut *connection).await?;
    let indexed = rows.iter().map(|row| Ok((row.integer("time")?, row.position("position")?)));
    let mut found = indexed.collect::<Result<Vec<_>>>()?;

    let mut last_segment = (after.0 - MAX_SPAN_MILLIS, Position(0));
    loop {
        // Once the page is full, only a segment that starts before its end can change it.
        let end = found.get(PAGE_ROWS - 1).map_or(until, |(time, _)| *time);
        let sql = "SELECT position, earliest, headers FROM segments
            WHERE (earliest, position) > ($1, $2) AND earliest <= $3 AND latest >= $4 AND listed > 0 AND position + 0 < $5
            ORDER BY earliest, position LIMIT $6";
        let parameters = values![last_segment.0, last_segment.1, end, after.0, range.before, SCAN_SEGMENTS];
        let rows = query(sql, parameters).fetch_all(&mut *connection).await?;
        for row in &rows {
            let listed = summaries(row)?.into_iter().filter(|it| it.is_listed).map(|it| (it.time, it.position));
            found.extend(listed.filter(|event| *event > after && event.0 <= end && event.1 < range.before));
            last_segment = (row.integer("earliest")?, row.position("position")?);
        }
        found.sort_unstable();
        found.truncate(PAGE_ROWS);
        if rows.len() < SCAN_SEGMENTS {
            return Ok(found.into_iter().map(|(_, position)| position).collect());
        }
    }
}

/// The first [`PAGE_ROWS`] past events between two positions that `is_wanted` accepts, which gets each one's position
/// and time in milliseconds. `up_to` is the end of a commit.
pub async fn positions_in_order(
    connection: &mut Connection,
    mut after: Position,
    up_to: Position,
    is_wanted: impl Fn(Position, i64) -> bool,
) -> Result<Vec<Position>> {
    let mut found = Vec::new();
    while found.len() < PAGE_ROWS {
        let sql = "SELECT position, last, headers FROM segments
            WHERE position >= COALESCE((SELECT MAX(position) FROM segments WHERE position <= $1), 0) AND last > $1
            AND position <= $3 ORDER BY position LIMIT $2";
        let rows = query(sql, values![after, SCAN_SEGMENTS, up_to]).fetch_all(&mut *connection).await?;
        for row in &rows {
            let past = summaries(row)?.into_iter().filter(|event| event.is_past_event && event.position > after);
            found.extend(past.filter(|event| is_wanted(event.position, event.time)).map(|event| event.position));
            after = row.position("last")?;
        }
        if rows.len() < SCAN_SEGMENTS {
            break;
        }
    }
    found.truncate(PAGE_ROWS);
    Ok(found)
}
