//! The current records of keyed sources, and the time of each source's latest snapshot.

use hashbrown::HashMap;

use super::keys_of;
use super::lookup::current_record_positions;
use super::{sent, tombstones};
use crate::engine::knowledge::loose_key;
use crate::engine::routing::{CurrentRecord, Journal, KeyLedger, KeysToLoad, RecordScope};
use crate::model::{Event, Key, Position, Result, Timestamp};
use crate::storage::backend::{
    Connection, Page, Row, execute_batched, fetch_batched, for_each, in_list, query, values,
};
use crate::storage::events::{Parts, load_events, load_page};
use crate::storage::queues::{RecordHash, Renewal};
use crate::storage::{LogWriter, Store};

/// The most expired records that one transaction removes, which keeps it short.
const EXPIRY_BATCH_ROWS: usize = 500;

/// Selects the rows of `records` that meet a condition.
macro_rules! select_records {
    ($condition:literal) => {
        concat!(
            "SELECT event, source, record_key, digest, event_time, time, is_time_stated, expires, priority FROM records WHERE ",
            $condition
        )
    };
}

fn decode_record(row: &Row) -> Result<CurrentRecord> {
    Ok(CurrentRecord {
        event: row.position("event")?,
        source: row.key("source")?,
        key: row.string("record_key")?,
        digest: row.string("digest")?,
        event_time: row.time("event_time")?,
        time: row.time("time")?,
        is_time_stated: row.flag("is_time_stated")?,
        expires: row.optional_time("expires")?,
        priority: row.priority()?,
    })
}

fn decode_expiry(row: &Row) -> Result<(Position, Option<Timestamp>)> {
    Ok((row.position("event")?, row.optional_time("expires")?))
}

/// Loads the current records of some keys, and the tombstones of those keys that have no current record.
async fn read_records(
    connection: &mut Connection,
    ledger: &mut KeyLedger,
    source: Key,
    keys: &KeysToLoad,
) -> Result<()> {
    let named = || keys.changing.union(&keys.repeated);
    ledger.add_current_records(if keys.load_all {
        fetch_batched(connection, select_records!("source IN"), &[], in_list([source]), decode_record).await?
    } else {
        let sql = for_each!(
            connection,
            "(VALUES {}) wanted",
            "records",
            "event, source, record_key, digest, event_time, time, is_time_stated, expires, priority",
            "t.source = wanted.column1 AND t.record_key = wanted.column2"
        );
        fetch_batched(connection, sql, &[], keys_of(source, named().map(String::as_str)), decode_record).await?
    });
    let missing = ledger.keys_without_current_record(source, named());
    ledger.add_tombstones(tombstones::read(connection, source, missing).await?);
    Ok(())
}

/// The events of those records that are still current. Each has its record's expiry, which a renewal may have moved.
pub(super) async fn current_events(
    connection: &mut Connection,
    positions: Vec<Position>,
) -> Result<HashMap<Position, Event>> {
    let sql = "SELECT event, expires FROM records WHERE event IN";
    let records = fetch_batched(connection, sql, &[], in_list(positions), decode_expiry).await?;
    let positions: Vec<_> = records.iter().map(|(event, _)| *event).collect();
    let mut events = load_events(connection, &positions, Parts::Whole).await?;
    for (position, expires) in records {
        events.entry(position).and_modify(|event| event.expires = expires);
    }
    Ok(events)
}

impl Store {
    /// The next page of the current records of a scope, in the order of their events' times.
    pub async fn current_records_after(
        &self,
        after: (Timestamp, Position),
        scope: &RecordScope,
    ) -> Result<Page<(Position, Event)>> {
        let connection = &mut self.readers.acquire().await?;
        let positions = current_record_positions(connection, scope, after).await?;
        load_page(connection, positions, |position| *position).await
    }

    /// Loads the whole state of a few keys, sent records included. It takes no lock, so a commit may be changing that
    /// state.
    pub async fn read_key_state(&self, ledger: &mut KeyLedger, source: Key, keys: &KeysToLoad) -> Result<()> {
        let connection = &mut self.readers.acquire().await?;
        read_records(connection, ledger, source, keys).await?;
        let changing: Vec<_> = keys.changing.iter().map(String::as_str).collect();
        ledger.add_sent_records(source, &changing, sent::read(connection, source, &changing).await?);
        Ok(())
    }

    pub async fn has_expired_records(&self, now: Timestamp) -> Result<bool> {
        let any = query("SELECT event FROM records WHERE expires <= $1 LIMIT 1", values![now]);
        Ok(any.fetch_optional(&self.readers).await?.is_some())
    }
}

impl LogWriter {
    /// Loads the current records and the tombstones of some keys.
    pub async fn read_records(&mut self, ledger: &mut KeyLedger, source: Key, keys: &KeysToLoad) -> Result<()> {
        read_records(&mut self.transaction, ledger, source, keys).await
    }

    pub async fn read_snapshot_time(&mut self, ledger: &mut KeyLedger, source: Key) -> Result<()> {
        let latest = query("SELECT time FROM snapshot_times WHERE source = $1", values![source]);
        if let Some(row) = latest.fetch_optional(&mut self.transaction).await? {
            ledger.add_snapshot_time(source, row.time("time")?);
        }
        Ok(())
    }

    /// Deletes a source's tombstones, its rechecks, and the time of its latest snapshot.
    pub async fn delete_tombstones(&mut self, source: Key) -> Result<()> {
        for sql in [
            "DELETE FROM former_records WHERE source = $1",
            "DELETE FROM snapshot_times WHERE source = $1",
            "DELETE FROM rechecks WHERE source = $1",
        ] {
            query(sql, values![source]).execute(&mut self.transaction).await?;
        }
        Ok(())
    }

    pub async fn has_records(&mut self, source: Key) -> Result<bool> {
        let any = query("SELECT event FROM records WHERE source = $1 LIMIT 1", values![source]);
        Ok(any.fetch_optional(&mut self.transaction).await?.is_some())
    }

    /// The keys of a source's first few records, among those that arrived up to a position.
    pub async fn first_record_keys(&mut self, source: Key, up_to: Position, limit: usize) -> Result<Vec<String>> {
        let sql = "SELECT record_key FROM records WHERE source = $1 AND priority >= 0 AND event <= $2 ORDER BY event LIMIT $3";
        let select = query(sql, values![source, up_to, limit]);
        select.fetch_all(&mut self.transaction).await?.iter().map(|row| row.string("record_key")).collect()
    }

    /// One batch of the records that have expired, the earliest first.
    pub async fn expired_records(&mut self, now: Timestamp) -> Result<Vec<CurrentRecord>> {
        let rows = query(select_records!("expires <= $1 ORDER BY expires LIMIT $2"), values![now, EXPIRY_BATCH_ROWS]);
        rows.fetch_all(&mut self.transaction).await?.iter().map(decode_record).collect()
    }

    /// Writes all that a journal changes in the state of keyed sources, and returns the queues that this has edited.
    pub(in crate::storage) async fn write_records(&mut self, journal: &Journal) -> Result<Vec<Key>> {
        let connection = &mut self.transaction;
        tombstones::write(connection, journal.tombstones.values()).await?;
        let sql = "INSERT INTO snapshot_times (source, time) VALUES {} ON CONFLICT (source) DO UPDATE SET time = excluded.time";
        let rows = journal.snapshot_times.iter().map(|(source, time)| values![*source, *time]);
        execute_batched(connection, sql, &[], rows.collect()).await?;
        let renewals = renewals(connection, journal).await?;
        write_current_records(connection, journal).await?;
        sent::write(connection, journal).await?;

        self.write_rechecks(journal).await?;
        let mut edited = self.renew_entries(&renewals).await?;
        for ((source, priority), keys) in &journal.priority_raises {
            edited.extend(self.raise_priorities(source, keys, *priority).await?);
        }
        Ok(edited)
    }
}

/// The records whose expiry a journal moves, by their events. Such a record is both deleted and inserted.
async fn renewals(
    connection: &mut Connection,
    Journal { records, .. }: &Journal,
) -> Result<HashMap<Position, Renewal>> {
    let renewed = in_list(records.deleted.iter().copied().filter(|event| records.inserted.contains_key(event)));
    let sql = "SELECT event, expires FROM records WHERE event IN";
    let renewal = |(event, old_end): (Position, Option<Timestamp>)| {
        let new = records.inserted.get(&event).filter(|new| new.expires != old_end)?;
        Some((event, Renewal { record: RecordHash::of(&new.key), old_end: old_end?, new_end: new.expires }))
    };
    Ok(fetch_batched(connection, sql, &[], renewed, decode_expiry).await?.into_iter().filter_map(renewal).collect())
}

async fn write_current_records(connection: &mut Connection, Journal { records, .. }: &Journal) -> Result<()> {
    let deleted = in_list(records.deleted.iter().copied());
    execute_batched(connection, "DELETE FROM records WHERE event IN", &[], deleted).await?;

    let sql =
        "INSERT INTO records (event, source, record_key, loose_key, digest, event_time, time, is_time_stated, expires,
        priority) VALUES";
    let rows = records.inserted.values().map(|record| {
        let CurrentRecord { event, source, key, digest, event_time, time, is_time_stated, expires, priority } = record;
        let loose = Some(loose_key(key)).filter(|loose| loose != key);
        let (key, digest) = (key.as_str(), digest.as_str());
        values![
            *event,
            *source,
            key,
            loose.as_deref(),
            digest,
            *event_time,
            *time,
            *is_time_stated,
            *expires,
            *priority
        ]
    });
    execute_batched(connection, sql, &[], rows.collect()).await.map(drop)
}
