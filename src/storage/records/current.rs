//! The current records of keyed sources, and the time of each source's latest snapshot.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::{sent, tombstones};
use crate::engine::routing::{CatchUp, CurrentRecord, Journal, KeyLedger, KeySummary, KeysToLoad};
use crate::model::{Event, Key, Position, Result, Timestamp, now};
use crate::storage::backend::{Connection, Row, execute_batched, fetch_batched, in_list, query, values};
use crate::storage::events::{decode_event, event_columns};
use crate::storage::{LogWriter, Store};

/// The most expired records that one transaction removes, which keeps it short.
const EXPIRY_BATCH_ROWS: usize = 500;

fn decode_record(row: &Row) -> Result<CurrentRecord> {
    Ok(CurrentRecord {
        event: row.position("event")?,
        source: row.key("source")?,
        key: row.string("record_key")?,
        digest: row.string("digest")?,
        time: row.time("time")?,
        is_time_stated: row.flag("is_time_stated")?,
        expires: row.optional_time("expires")?,
        priority: row.priority()?,
    })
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
        fetch_batched(connection, "SELECT * FROM records WHERE source IN", &[], in_list([source]), decode_record)
            .await?
    } else {
        let sql = "SELECT * FROM records WHERE source = $1 AND record_key IN";
        fetch_batched(connection, sql, &values![source], in_list(named().map(String::as_str)), decode_record).await?
    });
    let missing = ledger.keys_without_current_record(source, named());
    ledger.add_tombstones(tombstones::read(connection, source, missing).await?);
    Ok(())
}

impl Store {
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

    /// Deletes a source's tombstones, and the time of its latest snapshot.
    pub async fn delete_tombstones(&mut self, source: Key) -> Result<()> {
        for sql in ["DELETE FROM former_records WHERE source = $1", "DELETE FROM snapshot_times WHERE source = $1"] {
            query(sql, values![source]).execute(&mut self.transaction).await?;
        }
        Ok(())
    }

    pub async fn has_records(&mut self, source: Key) -> Result<bool> {
        let any = query("SELECT event FROM records WHERE source = $1 LIMIT 1", values![source]);
        Ok(any.fetch_optional(&mut self.transaction).await?.is_some())
    }

    /// One batch of the records that have expired, the earliest first.
    pub async fn expired_records(&mut self, now: Timestamp) -> Result<Vec<CurrentRecord>> {
        let rows = query(
            "SELECT * FROM records WHERE expires <= $1 ORDER BY expires LIMIT $2",
            values![now, EXPIRY_BATCH_ROWS],
        );
        rows.fetch_all(&mut self.transaction).await?.iter().map(decode_record).collect()
    }

    /// The keys of `sources` that a catch-up has to go through, with the memory that each will take. The current
    /// records come first, in the order of their arrival. Then come the other keys that the routes may have been sent.
    pub async fn key_summaries(&mut self, catch_up: &CatchUp, sources: BTreeSet<Key>) -> Result<Vec<KeySummary>> {
        let mut sent_bytes = sent::bytes_by_key(&mut self.transaction, catch_up, &sources).await?;
        let sql = "SELECT r.source, r.record_key, r.event,
                CAST(LENGTH(e.payload) + COALESCE(LENGTH(e.original), 0) AS BIGINT) AS bytes
            FROM records r JOIN events e ON e.position = r.event
            WHERE (r.expires IS NULL OR r.expires > $1) AND r.source IN";
        let summary = |row: &Row| {
            Ok(KeySummary {
                source: row.key("source")?,
                key: row.string("record_key")?,
                event: Some(row.position("event")?),
                event_bytes: row.amount("bytes")?,
                sent_record_bytes: 0,
            })
        };
        let mut keys = fetch_batched(&mut self.transaction, sql, &values![now()], in_list(sources), summary).await?;
        for key in &mut keys {
            key.sent_record_bytes = sent_bytes.remove(&(key.source, key.key.clone())).unwrap_or_default();
        }
        keys.extend(sent_bytes.into_iter().map(|((source, key), sent_record_bytes)| KeySummary {
            source,
            key,
            event: None,
            event_bytes: 0,
            sent_record_bytes,
        }));
        keys.sort_by_key(|key| (key.event.is_none(), key.event));
        Ok(keys)
    }

    /// The events of some current records. Each has its record's expiry, which a renewal may have moved.
    pub async fn current_events(
        &mut self,
        positions: impl Iterator<Item = Position>,
    ) -> Result<HashMap<Position, Event>> {
        let sql = concat!(
            "SELECT ",
            event_columns!(),
            ", r.expires FROM records r JOIN events e ON e.position = r.event WHERE r.event IN"
        );
        Ok(fetch_batched(&mut self.transaction, sql, &[], in_list(positions), decode_event)
            .await?
            .into_iter()
            .collect())
    }

    /// Writes all that a journal changes in the state of keyed sources.
    pub(in crate::storage) async fn write_records(&mut self, journal: &Journal) -> Result<()> {
        let connection = &mut self.transaction;
        tombstones::write(connection, journal.tombstones.values()).await?;
        let sql = "INSERT INTO snapshot_times (source, time) VALUES {} ON CONFLICT (source) DO UPDATE SET time = excluded.time";
        let rows = journal.snapshot_times.iter().map(|(source, time)| values![*source, *time]);
        execute_batched(connection, sql, &[], rows.collect()).await?;
        for ((source, priority), keys) in &journal.priority_raises {
            let sql = "UPDATE notifications SET priority = $2 FROM events e
                WHERE notifications.event = e.position AND notifications.priority < $2 AND e.source = $1 AND e.subject IN";
            let keys = in_list(keys.iter().map(String::as_str));
            execute_batched(connection, sql, &values![source.as_str(), *priority], keys).await?;
        }
        write_current_records(connection, journal).await?;
        sent::write(connection, journal).await
    }
}

/// Deletes and inserts current records.
///
/// A record that is renewed is both deleted and inserted, with a new expiry. Its queued notifications that expire with
/// it must get that new expiry too. So they are marked with -1 while the old row is there, and updated once the new row
/// is.
async fn write_current_records(connection: &mut Connection, Journal { records, .. }: &Journal) -> Result<()> {
    let renewed = || in_list(records.deleted.iter().copied().filter(|event| records.inserted.contains_key(event)));
    let sql = "UPDATE notifications AS n SET expires = -1
            WHERE n.expires = (SELECT r.expires FROM records r WHERE r.event = n.event) AND n.event IN";
    let marked = execute_batched(connection, sql, &[], renewed()).await?;
    let deleted = in_list(records.deleted.iter().copied());
    execute_batched(connection, "DELETE FROM records WHERE event IN", &[], deleted).await?;

    let sql = "INSERT INTO records (event, source, record_key, digest, time, is_time_stated, expires, priority) VALUES";
    let rows = records.inserted.values().map(
        |CurrentRecord { event, source, key, digest, time, is_time_stated, expires, priority }| {
            values![*event, *source, key.as_str(), digest.as_str(), *time, *is_time_stated, *expires, *priority]
        },
    );
    execute_batched(connection, sql, &[], rows.collect()).await?;
    if marked > 0 {
        let sql = "UPDATE notifications AS n SET expires = (SELECT r.expires FROM records r WHERE r.event = n.event)
            WHERE n.expires = -1 AND n.event IN";
        execute_batched(connection, sql, &[], renewed()).await?;
    }
    Ok(())
}
