//! Reading stored events by time, id or position.
//!
//! The events come with the labels that they were stored with. `broker::queues::EventHistory` brings the labels of
//! derived events up to date, so queries and replays read through that.

use std::collections::BTreeSet;
use std::time::Duration;

use super::load::{Parts, load_events, load_page};
use super::search::{TimeRange, ids_among, positions_by_time};
use super::segment::is_past_event;
use crate::model::{Error, Event, Id, Position, Result, Timestamp, now, parse_start};
use crate::storage::backend::{Connection, Page};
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

impl EventRange {
    /// Parses `since` and `until`. With neither, the range holds only the current records of keyed sources.
    pub fn parse(since: &Option<String>, until: &Option<String>) -> Result<Self> {
        let time = |field, text: &Option<String>| {
            text.as_deref().map(|text| parse_start(text, now())).transpose().map_err(|error| error.in_field(field))
        };
        match (time("since", since)?, time("until", until)?) {
            (Some(since), Some(until)) if since > until => Err(Error::invalid("`since` is later than `until`")),
            (since, until) => Ok(Self {
                after: (since.unwrap_or(Timestamp::MIN + Duration::from_secs(1)), Position::default()),
                until: until.unwrap_or(Timestamp::MAX),
                only_current_records: since.is_none() && until.is_none(),
            }),
        }
    }
}

fn is_past((_, event): &(Position, Event)) -> bool {
    is_past_event(event.kind, &event.content.media_type)
}

impl Store {
    /// The first page of the past events in a range.
    pub async fn stored_events_in(&self, range: EventRange) -> Result<Page<(Position, Event)>> {
        let EventRange { after, until, .. } = range;
        let connection = &mut self.readers.acquire().await?;
        let positions = positions_by_time(connection, TimeRange { after, until, before: Position(i64::MAX) }).await?;
        load_page(connection, positions, |position| *position).await
    }

    /// The past events that have any of the ids. A peer chooses its events' ids, so several may have the same one.
    pub async fn stored_events_by_id(&self, ids: BTreeSet<&Id>) -> Result<Vec<(Position, Event)>> {
        let events = events_with_ids(&mut self.readers.acquire().await?, &Vec::from_iter(ids)).await?;
        Ok(events.into_iter().filter(is_past).collect())
    }

    /// The past events that have one id, as many as fit in a page.
    pub async fn stored_events_with_id(&self, id: &Id) -> Result<Page<(Position, Event)>> {
        let connection = &mut self.readers.acquire().await?;
        let positions = ids_among(connection, &[id]).await?.into_iter().map(|(position, _)| position).collect();
        let mut page = load_page(connection, positions, |position| *position).await?;
        page.items.retain(is_past);
        Ok(page)
    }

    pub async fn event_at(&self, position: Position) -> Result<Option<Event>> {
        Ok(load_events(&mut self.readers.acquire().await?, &[position], Parts::Whole).await?.remove(&position))
    }

    /// The events of any kind that have one of the ids and some content.
    pub async fn events_with_content(&self, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
        events_with_ids(&mut self.readers.acquire().await?, &Vec::from_iter(ids)).await
    }
}

impl LogWriter {
    /// Does the same as [`Store::events_with_content`], and also sees what this transaction has written.
    pub async fn events_with_content(&mut self, ids: &[Id]) -> Result<Vec<(Position, Event)>> {
        events_with_ids(&mut self.transaction, &Vec::from_iter(ids)).await
    }
}

/// The events that have one of the ids and some content, in the order of their positions.
async fn events_with_ids(connection: &mut Connection, ids: &[&Id]) -> Result<Vec<(Position, Event)>> {
    let positions: Vec<_> = ids_among(connection, ids).await?.into_iter().map(|(position, _)| position).collect();
    let mut events = load_events(connection, &positions, Parts::Whole).await?;
    let in_order = positions.iter().filter_map(|position| events.remove_entry(position));
    Ok(in_order.filter(|(_, event)| !event.content.media_type.is_empty()).collect())
}
