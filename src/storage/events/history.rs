//! Reading stored events by time, id or position.
//!
//! The events come with the labels that they were stored with. `broker::queues::EventHistory` brings the labels of
//! derived events up to date, so queries and replays read through that.

use std::collections::BTreeSet;

use super::row::{decode_event, event_columns};
use crate::model::{Event, Id, Position, Result, Timestamp, now};
use crate::storage::backend::{Connection, PAGE_ROWS, Page, fetch_batched, fetch_page, in_list, query, values};
use crate::storage::{LogWriter, Store};

/// The events that a query of the past reads, in the order of their times.
#[derive(Clone, Copy)]
pub struct EventRange {
    /// The time and position of the last event that was read. The range starts after it.
    pub after: (Timestamp, Position),
    /// The latest time, inclusive. It does not apply to current records.
    pub until: Timestamp,
    /// Whether to read only the current records of keyed sources.
    pub only_current_records: bool,
}

/// Selects the events that queries and replays see, and that meet a further condition. Those are all but notices and
/// the removals of records.
macro_rules! past_events {
    ($rest:literal) => {
        concat!(
            "SELECT e.expires, ",
            $crate::storage::events::event_columns!(),
            " FROM events e WHERE e.kind IN ('infod.event', 'repeat', 'composite', 'inconsistency', 'match') AND e.media_type <> '' AND ",
            $rest
        )
    };
}
pub(in crate::storage) use past_events;

impl Store {
    /// The first page of a range.
    pub async fn stored_events_in(&self, range: EventRange) -> Result<Page<(Position, Event)>> {
        let (time, position) = range.after;
        let statement = if range.only_current_records {
            let sql = past_events!(
                "e.position IN (SELECT event FROM records WHERE expires IS NULL OR expires > $4)
                AND (e.time, e.position) > ($2, $3) ORDER BY e.time, e.position LIMIT $1"
            );
            query(sql, values![PAGE_ROWS, time, position, now()])
        } else {
            let sql =
                past_events!("(e.time, e.position) > ($2, $3) AND e.time <= $4 ORDER BY e.time, e.position LIMIT $1");
            query(sql, values![PAGE_ROWS, time, position, range.until])
        };
        fetch_page(statement, &self.readers, decode_event).await
    }

    /// The past events that have any of the ids. A peer chooses its events' ids, so several may have the same one.
    pub async fn stored_events_by_id(&self, ids: BTreeSet<&Id>) -> Result<Vec<(Position, Event)>> {
        let ids = in_list(ids.into_iter().map(Id::as_str));
        fetch_batched(&mut self.readers.acquire().await?, past_events!("e.id IN"), &[], ids, decode_event).await
    }

    /// The past events that have one id, as many as fit in a page.
    pub async fn stored_events_with_id(&self, id: &Id) -> Result<Page<(Position, Event)>> {
        fetch_page(query(past_events!("e.id = $1"), values![id.as_str()]), &self.readers, decode_event).await
    }

    pub async fn event_at(&self, position: Position) -> Result<Option<Event>> {
        let sql = concat!("SELECT ", event_columns!(), ", e.expires FROM events e WHERE position = $1");
        query(sql, values![position])
            .fetch_optional(&self.readers)
            .await?
            .map(|row| Ok(decode_event(&row)?.1))
            .transpose()
    }

    /// The events of any kind that have one of the ids and some content.
    pub async fn events_with_content(&self, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
        events_with_content(&mut self.readers.acquire().await?, ids).await
    }
}

impl LogWriter {
    /// Does the same as [`Store::events_with_content`], and also sees what this transaction has written.
    pub async fn events_with_content(&mut self, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
        events_with_content(&mut self.transaction, ids).await
    }
}

async fn events_with_content(connection: &mut Connection, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
    let sql = concat!("SELECT e.expires, ", event_columns!(), " FROM events e WHERE e.media_type <> '' AND e.id IN");
    fetch_batched(connection, sql, &[], in_list(ids.iter().map(Id::as_str)), decode_event).await
}
