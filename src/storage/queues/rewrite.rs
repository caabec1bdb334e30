//! Changing and removing entries.
//!
//! Every change goes the same way: the chunks are read, a function edits their entries, and the chunks that it changed
//! are deleted and stored again. An entry whose lane has changed is merged into that lane at its position.
//!
//! The caller's transaction must have [locked](lock_queues) the queues.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::chunks::{BATCH_CHUNKS, Chunk, Lanes, insert_runs, lane_of, load_chunks, locate};
use super::entry::{Made, QueueEntry};
use super::scan::Scan;
use crate::model::{Key, Position, Result};
use crate::storage::backend::{Connection, Dialect, Row, execute_batched, fetch_batched, in_list, values};

/// What a function has done with an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Unchanged,
    Changed,
    Removed,
}

impl Edit {
    pub fn remove_if(condition: bool) -> Self {
        if condition { Self::Removed } else { Self::Unchanged }
    }
}

/// Locks the rows of queues until the transaction ends. On SQLite, it has the whole database locked already.
pub async fn lock_queues(connection: &mut Connection, mut consumers: Vec<Key>) -> Result<()> {
    if connection.dialect() == Dialect::Postgres {
        consumers.sort_unstable();
        consumers.dedup();
        let sql = "SELECT consumer FROM queues WHERE consumer IN {} FOR NO KEY UPDATE";
        execute_batched(connection, sql, &[], in_list(consumers)).await?;
    }
    Ok(())
}

/// Edits the entries at some positions of some queues. Those that are not there are skipped.
pub async fn edit_at(
    connection: &mut Connection,
    mut wanted: Vec<(Key, Position)>,
    mut edit: impl FnMut(&mut QueueEntry) -> Edit,
) -> Result<()> {
    wanted.sort_unstable();
    let chunks = locate(connection, &wanted).await?;
    let is_wanted = |entry: &QueueEntry| wanted.binary_search(&(entry.consumer, entry.position())).is_ok();
    edit_chunks(connection, chunks, |entry| if is_wanted(entry) { edit(entry) } else { Edit::Unchanged }).await
}

/// Edits all entries of the chunks that start at these positions, which are distinct.
pub(super) async fn edit_chunks(
    connection: &mut Connection,
    chunks: Vec<Position>,
    mut edit: impl FnMut(&mut QueueEntry) -> Edit,
) -> Result<()> {
    let mut rewrite = Rewrite::default();
    for batch in chunks.chunks(BATCH_CHUNKS) {
        for chunk in load_chunks(connection, batch.to_vec()).await? {
            rewrite.edit(chunk, &mut edit);
        }
        rewrite.write_in_place(connection).await?;
    }
    // Moving rewrites the chunks of other lanes, which may have been among `chunks`. So it comes last.
    rewrite.write(connection).await
}

/// Edits all entries in some lanes of a queue, in order. An entry may move only to a lane that is not among them.
pub async fn edit_lanes(
    connection: &mut Connection,
    consumer: Key,
    lanes: Lanes,
    mut edit: impl FnMut(&mut QueueEntry) -> Edit,
) -> Result<()> {
    let mut scan = Scan::new(consumer, lanes);
    let mut rewrite = Rewrite::default();
    while let Some(chunk) = scan.next(connection).await? {
        rewrite.edit(chunk, &mut edit);
        if rewrite.changed_chunks.len() >= BATCH_CHUNKS {
            rewrite.write(connection).await?;
        }
    }
    rewrite.write(connection).await
}

/// The edits that are not written yet.
#[derive(Default)]
pub(super) struct Rewrite {
    changed_chunks: Vec<Position>,
    /// What is left of each changed chunk.
    remainders: Vec<Vec<QueueEntry>>,
    /// The entries that belong in another lane.
    moved: Vec<QueueEntry>,
    /// The removed entries whose data is stored apart.
    freed: Vec<Position>,
}

impl Rewrite {
    pub fn edit(&mut self, Chunk { position, entries }: Chunk, mut edit: impl FnMut(&mut QueueEntry) -> Edit) {
        let mut remainder = Vec::with_capacity(entries.len());
        let mut is_changed = false;
        for mut entry in entries {
            let lane = lane_of(&entry);
            let outcome = edit(&mut entry);
            is_changed |= outcome != Edit::Unchanged;
            match outcome {
                Edit::Removed => self.remove(&entry),
                Edit::Changed if lane_of(&entry) != lane => self.moved.push(entry),
                Edit::Changed | Edit::Unchanged => remainder.push(entry),
            }
        }
        if is_changed {
            self.changed_chunks.push(position);
            self.remainders.push(remainder);
        }
    }

    /// Notes that an entry is gone.
    pub fn remove(&mut self, entry: &QueueEntry) {
        self.freed.extend(matches!(entry.made, Some(Made::Apart)).then(|| entry.position()));
    }

    pub async fn write(&mut self, connection: &mut Connection) -> Result<()> {
        self.write_in_place(connection).await?;
        self.merge_moved(connection).await?;
        self.write_in_place(connection).await
    }

    async fn write_in_place(&mut self, connection: &mut Connection) -> Result<()> {
        let chunks = in_list(self.changed_chunks.drain(..));
        execute_batched(connection, "DELETE FROM chunks WHERE position IN", &[], chunks).await?;
        insert_runs(connection, self.remainders.iter().map(Vec::as_slice).collect()).await?;
        self.remainders.clear();
        let freed = in_list(self.freed.drain(..));
        execute_batched(connection, "DELETE FROM notification_data WHERE position IN", &[], freed).await.map(drop)
    }

    /// Merges each moved entry into the last chunk of its new lane that starts before it. No other chunk lies between
    /// that one and the entry, so the lane's chunks still do not overlap.
    async fn merge_moved(&mut self, connection: &mut Connection) -> Result<()> {
        let places = self.moved.iter().map(|entry| values![entry.consumer, lane_of(entry), entry.position()]).collect();
        let sql = "SELECT moved.column3 AS position, (SELECT position FROM chunks
                WHERE consumer = moved.column1 AND lane = moved.column2 AND position < moved.column3
                ORDER BY position DESC LIMIT 1) AS previous
            FROM (VALUES {}) moved";
        let decode = |row: &Row| Ok((row.position("position")?, row.optional_integer("previous")?.map(Position)));
        let previous: HashMap<_, _> = fetch_batched(connection, sql, &[], places, decode).await?.into_iter().collect();

        let mut runs = BTreeMap::<_, Vec<QueueEntry>>::new();
        for chunk in load_chunks(connection, previous.values().flatten().copied().collect()).await? {
            self.changed_chunks.push(chunk.position);
            let first = &chunk.entries[0];
            runs.insert((first.consumer, lane_of(first), Some(chunk.position)), chunk.entries);
        }
        for entry in self.moved.drain(..) {
            let previous = previous.get(&entry.position()).copied().flatten();
            runs.entry((entry.consumer, lane_of(&entry), previous)).or_default().push(entry);
        }
        for mut run in runs.into_values() {
            run.sort_by_key(QueueEntry::position);
            self.remainders.push(run);
        }
        Ok(())
    }
}
