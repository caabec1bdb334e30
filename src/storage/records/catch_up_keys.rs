//! The keys that a catch-up goes through, a page at a time, and their state.
//!
//! First come the current records from before the change, source by source and in the order of their arrival. Then come
//! the keys that the routes were sent, and that have no record any more.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use hashbrown::HashMap;

use super::current::current_events;
use super::lookup::look_up_records;
use super::sent;
use crate::engine::routing::{CatchUp, KeyLookups, RecordState, RouteKey, SentRecord};
use crate::model::{Key, Position, Result, now};
use crate::storage::backend::{Connection, Row, in_list, query, values, visit_batched};
use crate::storage::{LogWriter, Store};

/// The most that is read at once of events, and of sent records. One key's are read whatever their size.
const MAX_EVENT_BYTES: usize = 4 << 20;
const MAX_SENT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Records,
    Removals,
}

/// How far a catch-up has got. The default is its start.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct CatchUpCursor {
    pub(super) phase: Phase,
    /// The source whose records are being read, or else the subscription or consumer whose sent records are.
    pub(super) entry: Key,
    pub(super) after: Position,
}

/// A key that a catch-up has to look at.
pub struct CatchUpKey {
    pub source: Key,
    key: String,
    /// The position of the event of its current record, if it has one.
    event: Option<Position>,
    event_bytes: usize,
    /// The catch-up's cursor once this key is done.
    pub cursor: CatchUpCursor,
}

pub struct CatchUpPage {
    pub keys: Vec<CatchUpKey>,
    /// Where the next page starts, or `None` after the last.
    pub next: Option<CatchUpCursor>,
}

/// Decodes a row that has the columns of `records`, and the event's size as `bytes`.
pub(super) fn key_of_record(row: &Row) -> Result<CatchUpKey> {
    let (source, event) = (row.key("source")?, row.position("event")?);
    let cursor = CatchUpCursor { phase: Phase::Records, entry: source, after: event };
    Ok(CatchUpKey {
        source,
        key: row.string("record_key")?,
        event: Some(event),
        event_bytes: row.amount("bytes")?,
        cursor,
    })
}

/// Reads the next rows of some entries, in the order of the entries and then of their positions. `sql` has the position
/// to start after as `$1`, the catch-up's as `$2`, and the most rows as `$3`. Returns where to go on, if there may be more.
async fn read_rows(
    connection: &mut Connection,
    sql: &'static str,
    entries: BTreeSet<Key>,
    (catch_up, cursor, limit): (&CatchUp, CatchUpCursor, usize),
    mut visit: impl FnMut(&Row, CatchUpCursor) -> Result<()>,
) -> Result<Option<CatchUpCursor>> {
    let mut count = 0;
    let mut last = cursor;
    let begun = entries.get(&cursor.entry).filter(|_| cursor.after > Position(0));
    let later = entries.range(cursor.entry..).filter(|entry| Some(*entry) != begun);
    for (after, list) in [(cursor.after, in_list(begun.copied())), (Position(0), in_list(later.copied()))] {
        let shared = values![after, catch_up.position, limit - count];
        let take = |row: &Row| {
            last = CatchUpCursor { phase: cursor.phase, entry: row.key("entry")?, after: row.position("position")? };
            visit(row, last)?;
            count += 1;
            Ok(if count < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        visit_batched(connection, sql, &shared, list, take).await?;
        if count == limit {
            return Ok(Some(last));
        }
    }
    Ok(None)
}

/// The consumers that hold some record, from `first` on. It steps through the index, and reads one row for each.
async fn holders_from(connection: &mut Connection, first: Key) -> Result<BTreeSet<Key>> {
    let sql =
        "WITH RECURSIVE holders (consumer) AS (SELECT MIN(consumer) FROM holdings WHERE consumer >= $1 AND size >= 0
            UNION ALL SELECT (SELECT MIN(h.consumer) FROM holdings h WHERE h.consumer > holders.consumer AND size >= 0)
            FROM holders WHERE holders.consumer IS NOT NULL)
        SELECT consumer FROM holders WHERE consumer IS NOT NULL";
    query(sql, values![first]).fetch_all(connection).await?.iter().map(|row| row.key("consumer")).collect()
}

async fn next_page(
    connection: &mut Connection,
    catch_up: &CatchUp,
    cursor: CatchUpCursor,
    limit: usize,
) -> Result<CatchUpPage> {
    let mut keys = Vec::new();
    let range = (catch_up, cursor, limit);
    if cursor.phase == Phase::Records {
        let sql = "SELECT source AS entry, event AS position, source, event, record_key, expires,
                COALESCE((SELECT size FROM event_index i WHERE i.position = r.event), 0) AS bytes
            FROM records r WHERE source IN {} AND priority >= 0 AND event > $1 AND event <= $2 ORDER BY source, event LIMIT $3";
        let time = now();
        let add = |row: &Row, _| {
            if row.optional_time("expires")?.is_none_or(|end| end > time) {
                keys.push(key_of_record(row)?);
            }
            Ok(())
        };
        let may_owe_removals = catch_up.term_labels_changed || catch_up.routes_with_a_past().next().is_some();
        let removals = may_owe_removals.then(|| CatchUpCursor { phase: Phase::Removals, ..CatchUpCursor::default() });
        let next = read_rows(connection, sql, catch_up.sources(), range, add).await?.or(removals);
        return Ok(CatchUpPage { keys, next });
    }

    macro_rules! sent_by {
        ($column:literal) => {
            concat!(
                "SELECT ", $column, " AS entry, position, source, subscription, consumer, record_key,
                    (SELECT event FROM records r WHERE r.source = h.source AND r.record_key = h.record_key) AS current
                FROM holdings h WHERE ", $column, " IN {} AND size >= 0 AND position > $1 AND position <= $2 ORDER BY ", $column, ", position LIMIT $3"
            )
        };
    }
    // As a rule all the routes go through one changed entry, which the shorter list finds. Links share one subscription.
    let distinct = |part: fn(&RouteKey) -> Key| catch_up.routes_with_a_past().map(part).collect::<BTreeSet<_>>();
    let (sql, entries) = match (distinct(|route| route.subscription), distinct(|route| route.consumer)) {
        _ if catch_up.term_labels_changed => (sent_by!("consumer"), holders_from(connection, cursor.entry).await?),
        (subscriptions, consumers) if subscriptions.len() <= consumers.len() => {
            (sent_by!("subscription"), subscriptions)
        }
        (_, consumers) => (sent_by!("consumer"), consumers),
    };
    let add = |row: &Row, cursor| {
        let route = sent::decode_route(row)?;
        if row.optional_integer("current")?.is_none() && catch_up.includes(&route) {
            keys.push(CatchUpKey {
                source: route.source,
                key: row.string("record_key")?,
                event: None,
                event_bytes: 0,
                cursor,
            });
        }
        Ok(())
    };
    let next = read_rows(connection, sql, entries, range, add).await?;
    Ok(CatchUpPage { keys, next })
}

/// The sent records of some keys on the routes of a catch-up, or `None` if they would take more than `max_bytes`.
async fn sent_records(
    connection: &mut Connection,
    catch_up: &CatchUp,
    keys: &[CatchUpKey],
    mut max_bytes: usize,
) -> Result<Option<HashMap<(Key, String), Vec<SentRecord>>>> {
    let mut by_source = BTreeMap::<Key, BTreeSet<&str>>::new();
    keys.iter().for_each(|key| _ = by_source.entry(key.source).or_default().insert(&key.key));
    let mut found = HashMap::<_, Vec<_>>::new();
    for (source, keys) in by_source {
        let Some(rows) =
            sent::read_of_routes(connection, source, &Vec::from_iter(keys), catch_up, &mut max_bytes).await?
        else {
            return Ok(None);
        };
        rows.into_iter().for_each(|sent| found.entry((source, sent.key.clone())).or_default().push(sent));
    }
    Ok(Some(found))
}

/// The state of the first few `keys`, and of at least one. A key that has changed since it was listed has an empty one,
/// as that change has gone wherever it should.
async fn states(connection: &mut Connection, catch_up: &CatchUp, keys: &[CatchUpKey]) -> Result<Vec<RecordState>> {
    let mut bytes = 0;
    let fitting = keys.iter().take_while(|key| {
        bytes += key.event_bytes;
        bytes <= MAX_EVENT_BYTES
    });
    let mut keys = &keys[..fitting.count().max(1).min(keys.len())];
    let mut sent = loop {
        let max_bytes = if keys.len() > 1 { MAX_SENT_BYTES } else { usize::MAX };
        match sent_records(connection, catch_up, keys, max_bytes).await? {
            Some(sent) => break sent,
            None => keys = &keys[..keys.len().div_ceil(4)],
        }
    };
    let mut events = current_events(connection, keys.iter().filter_map(|key| key.event).collect()).await?;
    let state = |CatchUpKey { source, key, event, .. }: &CatchUpKey| {
        let mut sent = sent.remove(&(*source, key.clone())).unwrap_or_default();
        let current = event.and_then(|position| events.remove_entry(&position));
        sent.retain(|sent| if event.is_some() { current.is_some() } else { sent.position <= catch_up.position });
        RecordState { current, sent }
    };
    Ok(keys.iter().map(state).collect())
}

impl Store {
    pub async fn catch_up_page(&self, catch_up: &CatchUp, cursor: CatchUpCursor, limit: usize) -> Result<CatchUpPage> {
        next_page(&mut self.readers.acquire().await?, catch_up, cursor, limit).await
    }

    /// As [`LogWriter::record_states`]. It takes no lock, so a commit may be changing that state.
    pub async fn record_states(&self, catch_up: &CatchUp, keys: &[CatchUpKey]) -> Result<Vec<RecordState>> {
        states(&mut self.readers.acquire().await?, catch_up, keys).await
    }
}

impl LogWriter {
    pub async fn catch_up_page(
        &mut self,
        catch_up: &CatchUp,
        cursor: CatchUpCursor,
        limit: usize,
    ) -> Result<CatchUpPage> {
        next_page(&mut self.transaction, catch_up, cursor, limit).await
    }

    /// The current records that have some loose keys.
    pub async fn look_up_catch_up_keys(&mut self, lookups: &KeyLookups) -> Result<Vec<CatchUpKey>> {
        look_up_records(&mut self.transaction, lookups, key_of_record).await
    }

    /// The state of the first few `keys`, and of at least one.
    pub async fn record_states(&mut self, catch_up: &CatchUp, keys: &[CatchUpKey]) -> Result<Vec<RecordState>> {
        states(&mut self.transaction, catch_up, keys).await
    }
}
