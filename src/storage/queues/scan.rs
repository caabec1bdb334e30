//! Reading a queue's chunks in the order of delivery, and skipping long stretches that the reader may not see.

use std::collections::VecDeque;

use hashbrown::HashSet;

use super::chunks::{BATCH_CHUNKS, Chunk, Lanes, decode_chunk};
use super::classes::{Skip, skip_classes};
use crate::model::{Key, Position, Result};
use crate::storage::backend::{Connection, Row, query, values};

const FIRST_PAGE_CHUNKS: usize = 4;

/// Reads a queue's chunks in order, with a statement for each few, so that a reader can stop early.
pub(super) struct Scan {
    consumer: Key,
    last_lane: i64,
    /// The lane and the position of the last entry that was read.
    after: (i64, Position),
    /// The chunks whose entries are all leased beyond this time are skipped.
    clock: i64,
    /// How many chunks the next statement reads. It starts small, as many scans need only the first chunk.
    page_length: usize,
    page: VecDeque<Row>,
    is_finished: bool,
    /// The class of the last chunk that was read, until that is [withheld](Self::withhold_last).
    last_class: Option<i64>,
    withheld_classes: HashSet<i64>,
    /// How many chunks in a row have been withheld. It is `None` once skipping has turned out not to work.
    withheld_run: Option<usize>,
}

impl Scan {
    pub fn new(consumer: Key, lanes: Lanes) -> Self {
        Self {
            consumer,
            last_lane: lanes.last,
            after: (lanes.first, Position(0)),
            clock: i64::MAX,
            page_length: FIRST_PAGE_CHUNKS,
            page: VecDeque::new(),
            is_finished: false,
            last_class: None,
            withheld_classes: HashSet::new(),
            withheld_run: Some(0),
        }
    }

    pub fn skipping_leased(self, clock: i64) -> Self {
        Self { clock, ..self }
    }

    /// Skips the chunks of the first lane that start at or before a position.
    pub fn starting_after(self, position: Position) -> Self {
        Self { after: (self.after.0, position), ..self }
    }

    /// Says that the reader may see nothing of the last chunk. The scan may then leave out others of its class.
    pub fn withhold_last(&mut self) {
        self.withheld_classes.extend(self.last_class.take());
        self.withheld_run = self.withheld_run.map(|run| run + 1);
    }

    async fn skip_withheld(&mut self, connection: &mut Connection) -> Result<()> {
        let (lane, position) = self.after;
        self.after = match skip_classes(connection, (self.consumer, lane), position, &self.withheld_classes).await? {
            Skip::To(next) => (lane, Position(next.0 - 1)),
            Skip::Lane => (lane + 1, Position(0)),
            Skip::Unknown => {
                self.withheld_run = None;
                return Ok(());
            }
        };
        self.withheld_run = Some(0);
        self.page_length = FIRST_PAGE_CHUNKS;
        Ok(())
    }

    pub async fn next(&mut self, connection: &mut Connection) -> Result<Option<Chunk>> {
        if self.last_class.is_some() {
            self.withheld_run = self.withheld_run.and(Some(0));
        }
        if self.page.is_empty() && !self.is_finished {
            if self.withheld_run >= Some(FIRST_PAGE_CHUNKS) {
                self.skip_withheld(connection).await?;
            }
            let sql = "SELECT lane, position, last, class, entries FROM chunks
                WHERE consumer = $1 AND (lane, position) > ($2, $3) AND lane <= $4 AND leased_until <= $5
                ORDER BY lane, position LIMIT $6";
            let (lane, position) = self.after;
            let parameters = values![self.consumer, lane, position, self.last_lane, self.clock, self.page_length];
            self.page = query(sql, parameters).fetch_all(connection).await?.into();
            self.is_finished = self.page.len() < self.page_length;
            self.page_length = (4 * self.page_length).min(BATCH_CHUNKS);
        }
        let Some(row) = self.page.pop_front() else { return Ok(None) };
        self.after = (row.integer("lane")?, row.position("last")?);
        self.last_class = Some(row.integer("class")?);
        decode_chunk(&row).map(Some)
    }
}
