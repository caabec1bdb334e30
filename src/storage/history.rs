//! Reading past events, and the cursors of subscriptions that start in the past.

use std::collections::BTreeSet;

use bytes::Bytes;
use hashbrown::HashMap;
use sqlx::Row;

use super::events::{event, event_columns};
use super::sql::{Columns, PAGE_ROWS, listed, page, query, read_for, values};
use super::{LogWriter, Store};
use crate::engine::routing::{Journal, RoutedEvent, Snapshot};
use crate::model::{EntryMetadata, Event, Id, Key, Position, Result, Timestamp, now};

/// Which events a query reads, in the order of their times.
#[derive(Clone, Copy)]
pub struct EventRange {
    /// The time and the position that they come after.
    pub after: (Timestamp, Position),
    pub until: Timestamp,
    /// Only the current records of keyed sources.
    pub only_current_records: bool,
}

/// A replay owes the events that happened `since` then, and all that came after it was `written`.
#[derive(Clone, Copy, PartialEq)]
pub struct ReplayCursor {
    since: Timestamp,
    written: Position,
    /// That of the last event, while those before `written` are read in the order of their times.
    time: Option<Timestamp>,
    position: Position,
}

impl ReplayCursor {
    pub fn past(self, position: Position, time: Timestamp) -> Self {
        Self { time: self.time.filter(|_| position < self.written).map(|_| time), position, ..self }
    }
    pub fn after(self, (position, routed): &(Position, RoutedEvent)) -> Self {
        Self {
            time: self.time.filter(|_| *position < self.written).map(|_| routed.event.time),
            position: *position,
            ..self
        }
    }
}

/// Notices and the removals of records are no part of the past.
macro_rules! past {
    ($rest:literal) => {
        concat!(
            "SELECT e.expires, ",
            event_columns!(),
            " FROM events e WHERE e.kind IN ('infod.event', 'repeat', 'composite', 'inconsistency', 'match') AND e.media_type <> '' AND ",
            $rest
        )
    };
}

/// Events with their positions, and whether there may be more.
pub type Page = (Vec<(Position, RoutedEvent)>, bool);

impl Store {
    /// Gives each the ancestors that routing it needs.
    pub async fn find_ancestors(&self, events: &mut [RoutedEvent], snapshot: &Snapshot) -> Result<()> {
        let needed: BTreeSet<_> =
            events.iter().flat_map(|routed| snapshot.ancestors_needed(&routed.event)).map(Id::as_str).collect();
        let found = match listed(needed) {
            none if none.is_empty() => return Ok(()),
            ids => read_for(&mut *self.readers.acquire().await?, past!("e.id IN"), &[], ids, event).await?,
        };
        let found: HashMap<_, _> = found.into_iter().map(|(_, event)| (event.id.clone(), event)).collect();
        for routed in events {
            routed.ancestors =
                snapshot.ancestors_needed(&routed.event).filter_map(|id| found.get(id)).cloned().collect();
        }
        Ok(())
    }

    async fn prepared(
        &self,
        (mut events, has_more): (Vec<(Position, Event)>, bool),
        snapshot: &Snapshot,
    ) -> Result<Page> {
        self.relabel_derived(events.iter_mut().map(|(position, event)| (*position, event)).collect(), snapshot).await?;
        let (positions, mut events): (Vec<_>, Vec<_>) =
            events.into_iter().map(|(position, event)| (position, RoutedEvent::new(event, None))).unzip();
        self.find_ancestors(&mut events, snapshot).await?;
        Ok((positions.into_iter().zip(events).collect(), has_more))
    }

    pub async fn events_in(
        &self,
        EventRange { after: (time, position), until, only_current_records: is_current }: EventRange,
        snapshot: &Snapshot,
    ) -> Result<Page> {
        let statement = match is_current {
            true => query(
                past!(
                    "e.position IN (SELECT event FROM records WHERE expires IS NULL OR expires > $4)
                    AND (e.time, e.position) > ($2, $3) ORDER BY e.time, e.position LIMIT $1"
                ),
                values![PAGE_ROWS, time, position, now()],
            ),
            false => query(
                past!("(e.time, e.position) > ($2, $3) AND e.time <= $4 ORDER BY e.time, e.position LIMIT $1"),
                values![PAGE_ROWS, time, position, until],
            ),
        };
        self.prepared(page(statement, &self.readers, event).await?, snapshot).await
    }

    /// The next that a replay owes. `+ 0` keeps the database to the order that is asked for.
    pub async fn events_after(
        &self,
        ReplayCursor { since, written, time, mut position }: ReplayCursor,
        snapshot: &Snapshot,
    ) -> Result<Page> {
        if let Some(time) = time {
            let sql =
                past!("(e.time, e.position) > ($2, $3) AND e.position + 0 < $4 ORDER BY e.time, e.position LIMIT $1");
            let (events, _) =
                page(query(sql, values![PAGE_ROWS, time, position, written]), &self.readers, event).await?;
            if !events.is_empty() {
                return self.prepared((events, true), snapshot).await;
            }
            position = written;
        }
        let sql = past!("e.position > $2 AND (e.time + 0 >= $3 OR e.position > $4) ORDER BY e.position LIMIT $1");
        self.prepared(
            page(query(sql, values![PAGE_ROWS, position, since, written]), &self.readers, event).await?,
            snapshot,
        )
        .await
    }

    pub async fn event_by_id(&self, id: &Id, snapshot: &Snapshot) -> Result<Option<(Position, RoutedEvent)>> {
        let found = page(query(past!("e.id = $1"), values![id.as_str()]), &self.readers, event).await?;
        Ok(self.prepared(found, snapshot).await?.0.pop())
    }

    pub async fn event_at(&self, position: Position) -> Result<Option<Event>> {
        let sql = concat!("SELECT ", event_columns!(), ", e.expires FROM events e WHERE position = $1");
        query(sql, values![position]).fetch_optional(&self.readers).await?.map(|row| Ok(event(&row)?.1)).transpose()
    }

    pub async fn attachment(&self, event: Position) -> Result<Option<Bytes>> {
        let row = query("SELECT bytes FROM attachments WHERE event = $1", values![event])
            .fetch_optional(&self.readers)
            .await?;
        Ok(row.map(|row| row.try_get::<Vec<u8>, _>("bytes")).transpose()?.map(Bytes::from))
    }

    /// Whether an information object was queued for a consumer.
    pub async fn is_recipient(&self, event: Position, consumer: Key) -> Result<bool> {
        let sql = "SELECT event FROM recipients WHERE event = $1 AND consumer IN ($2, 0)";
        Ok(query(sql, values![event, consumer]).fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn replay_cursor(&self, subscription: Key) -> Result<Option<ReplayCursor>> {
        let row = query("SELECT * FROM replays WHERE subscription = $1", values![subscription])
            .fetch_optional(&self.readers)
            .await?;
        let read = |row: sqlx::any::AnyRow| {
            Ok(ReplayCursor {
                since: row.time("since")?,
                written: row.position("written")?,
                time: row.time_if_any("time")?,
                position: row.position("position")?,
            })
        };
        row.map(read).transpose()
    }
}

impl LogWriter {
    /// Notes whom its notifications of information objects are for. An earlier event that it sends again may be one.
    pub(super) async fn write_recipients(&mut self, journal: &Journal) -> Result<()> {
        let Some((first, last)) = journal.notifications.first().zip(journal.notifications.last()) else {
            return Ok(());
        };
        let is_earlier = |event: &Position| journal.events.first().is_none_or(|(own, _)| event < own);
        if journal.events.iter().any(|(_, event)| event.attachment.is_some())
            || journal.notifications.iter().any(|it| is_earlier(&it.event))
        {
            let sql = "INSERT INTO recipients (event, consumer)
                SELECT DISTINCT n.event, n.consumer FROM notifications n JOIN attachments a ON a.event = n.event
                WHERE n.position >= $1 AND n.position <= $2 AND n.replayable = 1 ON CONFLICT DO NOTHING";
            query(sql, values![first.position, last.position]).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    /// It starts before the first event that happened since then, unless it is under way.
    pub async fn open_replay(
        &mut self,
        subscription: &EntryMetadata,
        since: Timestamp,
        is_by_time: bool,
    ) -> Result<()> {
        let sql = "INSERT INTO replays (subscription, since, written, time, position, moved)
            VALUES ($1, $2, $3, $4, (SELECT COALESCE(MIN(position + 0) - 1, $3) FROM events WHERE time >= $2), (SELECT ms FROM clock))
            ON CONFLICT (subscription) DO NOTHING";
        let open = query(sql, values![subscription.key, since, subscription.position, is_by_time.then_some(since)]);
        open.execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub async fn close_replay(&mut self, subscription: Key) -> Result<()> {
        query("DELETE FROM replays WHERE subscription = $1", values![subscription])
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }

    pub async fn advance_replay(
        &mut self,
        subscription: Key,
        ReplayCursor { time, position, .. }: ReplayCursor,
    ) -> Result<()> {
        let sql = "UPDATE replays SET time = $2, position = $3, moved = (SELECT ms FROM clock) WHERE subscription = $1";
        query(sql, values![subscription, time, position]).execute(&mut *self.transaction).await?;
        Ok(())
    }
}
