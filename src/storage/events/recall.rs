//! Finding the events that are to be recalled, and blanking them.
//!
//! A recalled event keeps its position and a [header without content](Event::blanked) until retention deletes it. So the
//! removals of keyed records can still refer to it, and a second copy from a peer is still known as a duplicate.

use std::collections::BTreeSet;

use super::load::{Parts, load_events, segments_of};
use super::search::{TimeRange, ids_among, positions_by_time};
use super::segment::rewrite_segment;
use crate::model::{Event, Id, Position, Result, Timestamp};
use crate::storage::backend::{Connection, PAGE_ROWS, Page, execute_batched, in_list};
use crate::storage::log::watermark;
use crate::storage::{LogWriter, Store};

async fn headers_at(connection: &mut Connection, positions: Vec<Position>) -> Result<Vec<(Position, Event)>> {
    let mut events = load_events(connection, &positions, Parts::Header).await?;
    Ok(positions.iter().filter_map(|position| events.remove_entry(position)).collect())
}

async fn headers_by_id(connection: &mut Connection, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
    let found = ids_among(connection, &Vec::from_iter(ids)).await?;
    let mut events = headers_at(connection, found.into_iter().map(|(position, _)| position).collect()).await?;
    events.retain(|(_, event)| !event.kind.is_notice());
    Ok(events)
}

impl Store {
    /// The events that have one of the ids, without their bytes. Blank ones are among them, and notices are not.
    pub async fn event_headers(&self, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
        headers_by_id(&mut self.readers.acquire().await?, ids).await
    }

    /// The position after all that has been committed.
    pub async fn log_end(&self) -> Result<Position> {
        Ok(Position(watermark(&mut self.readers.acquire().await?).await?.0 + 1))
    }

    /// A page of the past events before a position, without their bytes, in the order of their times.
    pub async fn event_headers_after(
        &self,
        after: (Timestamp, Position),
        until: Timestamp,
        before: Position,
    ) -> Result<Page<(Position, Event)>> {
        let connection = &mut self.readers.acquire().await?;
        let positions = positions_by_time(connection, TimeRange { after, until, before }).await?;
        let has_more = positions.len() >= PAGE_ROWS;
        let mut items = headers_at(connection, positions).await?;
        items.retain(|(_, event)| !event.is_blank());
        Ok(Page { items, has_more })
    }
}

impl LogWriter {
    /// As [`Store::event_headers`].
    pub async fn event_headers(&mut self, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
        headers_by_id(&mut self.transaction, ids).await
    }

    /// Takes the content out of events, and deletes the rows by which they are found. The intake must be locked.
    pub(in crate::storage) async fn blank_events(&mut self, events: &BTreeSet<Position>) -> Result<()> {
        let connection = &mut self.transaction;
        for segment in segments_of(connection, &Vec::from_iter(events.iter().copied())).await? {
            let blank = |position, event: Event| Some(if events.contains(&position) { event.blanked() } else { event });
            rewrite_segment(connection, segment, blank).await?;
        }
        for sql in [
            "UPDATE event_index SET time = NULL, size = 0 WHERE position IN",
            "DELETE FROM attachments WHERE event IN",
            "DELETE FROM topics WHERE event IN",
        ] {
            execute_batched(connection, sql, &[], in_list(events.iter().copied())).await?;
        }
        Ok(())
    }
}
