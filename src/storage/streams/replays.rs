//! The cursors of replays, which send past events to a subscription that starts in the past.
//!
//! A replay owes the events that happened at or after `since`, and all events that were committed after the
//! subscription was `written`. It reads them in the order of their positions. A pattern or an alert needs the order of their times,
//! so its replay reads the events from before `written` by time, and only the later ones by position.

use crate::model::{EntryMetadata, Event, Key, Position, Result, Timestamp};
use crate::storage::backend::{Page, Row, query, values};
use crate::storage::events::{MAX_SPAN_MILLIS, TimeRange, load_page, positions_by_time, positions_in_order};
use crate::storage::log::watermark;
use crate::storage::{LogWriter, Store};

/// How far a replay has got.
#[derive(Clone, Copy, PartialEq)]
pub struct ReplayCursor {
    since: Timestamp,
    written: Position,
    /// The time of the last event that was read, for as long as the replay reads by time.
    time: Option<Timestamp>,
    /// The position of the last event that was read.
    position: Position,
}

impl ReplayCursor {
    /// The cursor after the event with this position and time has been read.
    pub fn past(self, position: Position, time: Timestamp) -> Self {
        Self { time: self.time.filter(|_| position < self.written).map(|_| time), position, ..self }
    }
}

impl Store {
    pub async fn replay_cursor(&self, subscription: Key) -> Result<Option<ReplayCursor>> {
        let row =
            query("SELECT since, written, time, position FROM replays WHERE subscription = $1", values![subscription])
                .fetch_optional(&self.readers)
                .await?;
        let decode = |row: Row| {
            Ok(ReplayCursor {
                since: row.time("since")?,
                written: row.position("written")?,
                time: row.optional_time("time")?,
                position: row.position("position")?,
            })
        };
        row.map(decode).transpose()
    }

    /// The next page of the events that a replay owes, with the labels that they were stored with.
    pub async fn stored_events_after(&self, cursor: ReplayCursor) -> Result<Page<(Position, Event)>> {
        let ReplayCursor { since, written, time, mut position } = cursor;
        let connection = &mut self.readers.acquire().await?;
        if let Some(time) = time {
            let range = TimeRange { after: (time, position), until: Timestamp::MAX, before: written };
            let positions = positions_by_time(connection, range).await?;
            if !positions.is_empty() {
                // Even after a short page, the events from `written` on are still to come.
                return Ok(Page { has_more: true, ..load_page(connection, positions, |position| *position).await? });
            }
            position = written;
        }
        let is_owed = |position, time| time >= since.as_millisecond() || position > written;
        let up_to = watermark(connection).await?;
        let positions = positions_in_order(connection, position, up_to, is_owed).await?;
        load_page(connection, positions, |position| *position).await
    }
}

impl LogWriter {
    /// Creates a cursor before the first event that happened at or after `since`. A replay that is under way keeps
    /// its cursor.
    pub async fn open_replay(
        &mut self,
        subscription: &EntryMetadata,
        since: Timestamp,
        is_by_time: bool,
    ) -> Result<()> {
        let sql = "INSERT INTO replays (subscription, since, written, time, position, moved)
            VALUES ($1, $2, $3, $4, (SELECT COALESCE(MIN(position) - 1, $3) FROM (
                SELECT MIN(position + 0) AS position FROM event_index WHERE time >= $2 UNION ALL
                SELECT MIN(position + 0) FROM segments WHERE earliest >= $2 - $5 AND latest >= $2) firsts), (SELECT ms FROM clock))
            ON CONFLICT (subscription) DO NOTHING";
        let time = is_by_time.then_some(since);
        let open = query(sql, values![subscription.key, since, subscription.position, time, MAX_SPAN_MILLIS]);
        open.execute(&mut self.transaction).await?;
        Ok(())
    }

    /// Stores a cursor, and the time at which it moved. Retention spares the events ahead of a replay only while it
    /// moves.
    pub async fn advance_replay(
        &mut self,
        subscription: Key,
        ReplayCursor { time, position, .. }: ReplayCursor,
    ) -> Result<()> {
        let sql = "UPDATE replays SET time = $2, position = $3, moved = (SELECT ms FROM clock) WHERE subscription = $1";
        query(sql, values![subscription, time, position]).execute(&mut self.transaction).await?;
        Ok(())
    }

    pub async fn close_replay(&mut self, subscription: Key) -> Result<()> {
        query("DELETE FROM replays WHERE subscription = $1", values![subscription])
            .execute(&mut self.transaction)
            .await?;
        Ok(())
    }
}
