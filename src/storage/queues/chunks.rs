//! Chunks: the rows in which a queue's entries lie, and the ways to read them.
//!
//! A queue has twelve *lanes*: one for each priority, from the highest down, and one for its dead letters. A chunk holds
//! consecutive entries of one lane, and the chunks of a lane never overlap. So reading the chunks by lane and position
//! gives the order of delivery, and an entry is in the last chunk of its lane that starts at or before it.
//!
//! An entry about a keyed record has a chunk to itself, whose columns `record` and `shown_record` let a later change to
//! that record find it.

use std::ops::ControlFlow;

use super::classes::class_of;
use super::entry::{QueueEntry, pack_entries, split_into_rows, unpack_entries};
use crate::model::{Key, Position, Priority, Result};
use crate::storage::backend::{
    Connection, Query, Row, Value, execute_batched, fetch_batched, for_each, in_list, query, values, visit_batched,
};
use crate::storage::packing::clusters;

/// The lane of [`Priority::URGENT`].
const FIRST_LANE: i64 = -1;
const DEAD_LANE: i64 = 10;
/// The most chunks that are in memory at once while they are written or scanned.
pub(super) const BATCH_CHUNKS: usize = 256;
/// Entries whose positions are this close are looked up as one range.
pub(super) const MAX_GAP: i64 = 4096;

/// The lane of the backlog that has a priority.
pub(super) fn lane_for(priority: Priority) -> i64 {
    i64::from(Priority::HIGHEST.get()) - i64::from(priority.get())
}

pub(super) fn lane_of(entry: &QueueEntry) -> i64 {
    if entry.is_dead() { DEAD_LANE } else { lane_for(entry.priority) }
}

/// Consecutive lanes of a queue.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub(super) first: i64,
    pub(super) last: i64,
}

impl Lanes {
    pub const BACKLOG: Self = Self { first: FIRST_LANE, last: DEAD_LANE - 1 };
    pub const DEAD_LETTERS: Self = Self { first: DEAD_LANE, last: DEAD_LANE };
    pub const ALL: Self = Self { first: FIRST_LANE, last: DEAD_LANE };

    /// Selects the chunks of these lanes of one queue, for [`visit_entries`].
    pub(super) fn select(self, consumer: Key) -> Query {
        let sql = "SELECT position, entries FROM chunks WHERE consumer = $1 AND lane >= $2 AND lane <= $3";
        query(sql, values![consumer, self.first, self.last])
    }
}

/// A chunk as it is stored. It has at least one entry.
pub(super) struct Chunk {
    pub position: Position,
    pub entries: Vec<QueueEntry>,
}

/// Decodes the `position` and the `entries` of a row of `chunks` or of `intake`.
pub(super) fn decode_chunk(row: &Row) -> Result<Chunk> {
    let position = row.position("position")?;
    Ok(Chunk { position, entries: unpack_entries(row.bytes("entries")?, position)? })
}

/// Selects the chunks that may refer to an event from `first` to `last`, for [`visit_entries`]. One may come twice.
pub fn chunks_referring_to(first: Position, last: Position) -> Query {
    // Only a wide chunk can reach these events from far before them, and those have an index of their own.
    let sql =
        "SELECT position, entries FROM chunks WHERE oldest_event BETWEEN $1 - 65536 AND $2 AND newest_event + 0 >= $1
        UNION ALL SELECT position, entries FROM chunks
            WHERE newest_event - oldest_event > 65536 AND newest_event >= $1 AND oldest_event + 0 <= $2";
    query(sql, values![first, last])
}

/// Passes each entry of the selected rows to `visit`. It is one statement, so it sees them as they were at one moment.
pub async fn visit_entries(
    connection: &mut Connection,
    select: Query,
    mut visit: impl FnMut(QueueEntry),
) -> Result<()> {
    let visit_row = |row: &Row| {
        decode_chunk(row)?.entries.into_iter().for_each(&mut visit);
        Ok(ControlFlow::Continue(()))
    };
    select.visit(connection, visit_row).await.map(drop)
}

/// Stores entries in new chunks. In each lane, no stored chunk may lie between or around them.
pub async fn insert_entries(connection: &mut Connection, mut entries: Vec<QueueEntry>) -> Result<()> {
    entries.sort_by_cached_key(|entry| (entry.consumer, lane_of(entry), entry.position()));
    let runs = entries.chunk_by(|one, next| (one.consumer, lane_of(one)) == (next.consumer, lane_of(next)));
    insert_runs(connection, runs.collect()).await
}

/// Stores each run in as few chunks as it fits in. A run is consecutive entries of one lane.
pub(super) async fn insert_runs(connection: &mut Connection, runs: Vec<&[QueueEntry]>) -> Result<()> {
    let parts = runs.into_iter().flat_map(|run| run.chunk_by(|one, next| !one.is_keyed() && !next.is_keyed()));
    let mut chunks: Vec<_> = parts.flat_map(split_into_rows).collect();
    // Rows are appended to the table if they come in the order of its key.
    chunks.sort_by_key(|entries| entries[0].position());
    let sql = "INSERT INTO chunks (position, consumer, lane, last, count, class, first_queued, oldest_event, newest_event,
        first_expiry, last_expiry, first_failure, leased_until, has_streamed, has_barred, record, shown_record, entries) VALUES";
    for batch in chunks.chunks(BATCH_CHUNKS) {
        let rows = batch.iter().map(|entries| encode_chunk(entries)).collect::<Result<_>>()?;
        execute_batched(connection, sql, &[], rows).await?;
    }
    Ok(())
}

fn encode_chunk(entries: &[QueueEntry]) -> Result<[Value; 18]> {
    let first = &entries[0];
    let events = || entries.iter().flat_map(QueueEntry::events);
    let expiries = || entries.iter().map(|entry| entry.expires);
    let progress = || entries.iter().map(|entry| &entry.progress);
    Ok(values![
        first.position(),
        first.consumer,
        lane_of(first),
        entries.last().map(QueueEntry::position),
        entries.len(),
        class_of(entries),
        entries.iter().map(|entry| entry.queued).min(),
        events().min(),
        events().max(),
        expiries().flatten().min(),
        expiries().flatten().max().filter(|_| expiries().all(|end| end.is_some())),
        progress().filter_map(|it| it.failed).min(),
        progress().map(|it| it.leased_until).min(),
        progress().any(|it| it.streamed.is_some()),
        entries.iter().any(|entry| entry.attributes.is_barred),
        first.record.map(|hash| hash.0),
        first.shown_record.map(|hash| hash.0),
        pack_entries(entries, first.position())?,
    ])
}

/// The chunks that start at these positions.
pub(super) async fn load_chunks(connection: &mut Connection, mut positions: Vec<Position>) -> Result<Vec<Chunk>> {
    positions.sort_unstable();
    positions.dedup();
    let sql = "SELECT position, entries FROM chunks WHERE position IN";
    fetch_batched(connection, sql, &[], in_list(positions), decode_chunk).await
}

/// The positions of the chunks that may hold some entries, in whichever lane. `wanted` is sorted. The caller has
/// locked the queues, as the chunks could otherwise be rewritten before they are loaded.
pub(super) async fn locate(connection: &mut Connection, wanted: &[(Key, Position)]) -> Result<Vec<Position>> {
    let mut ranges = Vec::new();
    for of_queue in wanted.chunk_by(|one, next| one.0 == next.0) {
        let positions: Vec<_> = of_queue.iter().map(|(_, position)| position.0).collect();
        ranges.extend(clusters(&positions, MAX_GAP).map(|(low, high)| values![of_queue[0].0, low, high]));
    }
    let sql = for_each!(
        connection,
        "(VALUES {}) wanted CROSS JOIN (VALUES (-1), (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10)) lanes",
        "chunks",
        "t.consumer, t.position, t.last",
        "t.consumer = wanted.column1 AND t.lane = lanes.column1 AND t.position <= wanted.column3
            AND t.position >= COALESCE((SELECT position FROM chunks
                WHERE consumer = wanted.column1 AND lane = lanes.column1 AND position <= wanted.column2
                ORDER BY position DESC LIMIT 1), 0)"
    );
    let mut found = Vec::new();
    let add = |row: &Row| {
        let consumer = row.key("consumer")?;
        let first = row.position("position")?;
        let last = row.position("last")?;
        let next_wanted = wanted.get(wanted.partition_point(|it| *it < (consumer, first)));
        found.extend(next_wanted.is_some_and(|it| *it <= (consumer, last)).then_some(first));
        Ok(ControlFlow::Continue(()))
    };
    visit_batched(connection, sql, &[], ranges, add).await?;
    found.sort_unstable();
    found.dedup();
    Ok(found)
}
