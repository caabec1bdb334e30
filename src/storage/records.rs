//! The current records of keyed sources, and the time of each source's latest snapshot.

mod holdings;

use hashbrown::HashMap;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::events::{event, event_columns};
use super::sql::{Columns, for_rows, listed, query, read_for, values};
use super::{LogWriter, Store, former};
use crate::engine::routing::{CatchUp, CurrentRecord, Journal, KeyLedger, KeySummary, KeysToLoad, Snapshot};
use crate::model::{Event, Key, Position, Result, Timestamp, now};

/// Keeps each transaction that removes outdated records short.
const MAX_EXPIRED: usize = 500;

fn current(row: &AnyRow) -> Result<CurrentRecord> {
    Ok(CurrentRecord {
        event: row.position("event")?,
        source: row.key("source")?,
        key: row.try_get("record_key")?,
        digest: row.try_get("digest")?,
        time: row.time("time")?,
        is_time_stated: row.flag("is_time_stated")?,
        expires: row.time_if_any("expires")?,
        priority: row.priority()?,
    })
}

/// Adds the current and the former records with some of a source's keys.
async fn read_records(
    connection: &mut AnyConnection,
    ledger: &mut KeyLedger,
    source: Key,
    keys: &KeysToLoad,
) -> Result<()> {
    let KeysToLoad { changing, repeated, load_all: wants_all } = keys;
    let named = || changing.union(repeated);
    ledger.add_current_records(match wants_all {
        true => read_for(connection, "SELECT * FROM records WHERE source IN", &[], listed([source]), current).await?,
        false => {
            let sql = "SELECT * FROM records WHERE source = $1 AND record_key IN";
            read_for(connection, sql, &values![source], listed(named().map(String::as_str)), current).await?
        }
    });
    ledger.add_tombstones(former::read(connection, source, ledger.keys_without_current_record(source, named())).await?);
    Ok(())
}

impl Store {
    /// The whole state of a few keys. Without the log's lock, so it may be changing.
    pub async fn read_key_state(&self, ledger: &mut KeyLedger, source: Key, keys: &KeysToLoad) -> Result<()> {
        let connection = &mut *self.readers.acquire().await?;
        read_records(connection, ledger, source, keys).await?;
        let changing: Vec<_> = keys.changing.iter().map(String::as_str).collect();
        ledger.add_sent_records(source, &changing, holdings::read(connection, source, &changing).await?);
        Ok(())
    }

    pub async fn has_expired_records(&self, now: Timestamp) -> Result<bool> {
        let any = query("SELECT event FROM records WHERE expires <= $1 LIMIT 1", values![now]);
        Ok(any.fetch_optional(&self.readers).await?.is_some())
    }
}

impl LogWriter {
    pub async fn read_records(&mut self, ledger: &mut KeyLedger, source: Key, keys: &KeysToLoad) -> Result<()> {
        read_records(&mut self.transaction, ledger, source, keys).await
    }

    pub async fn read_snapshot_time(&mut self, ledger: &mut KeyLedger, source: Key) -> Result<()> {
        let latest = query("SELECT time FROM snapshot_times WHERE source = $1", values![source]);
        if let Some(row) = latest.fetch_optional(&mut *self.transaction).await? {
            ledger.add_snapshot_time(source, row.time("time")?);
        }
        Ok(())
    }

    /// Deletes what a source remembers of the records that it no longer holds.
    pub async fn delete_former_records(&mut self, source: Key) -> Result<()> {
        for sql in ["DELETE FROM former_records WHERE source = $1", "DELETE FROM snapshot_times WHERE source = $1"] {
            query(sql, values![source]).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    pub async fn has_records(&mut self, source: Key) -> Result<bool> {
        let any = query("SELECT event FROM records WHERE source = $1 LIMIT 1", values![source]);
        Ok(any.fetch_optional(&mut *self.transaction).await?.is_some())
    }

    /// Some of those that are past their lifetime.
    pub async fn expired_records(&mut self, now: Timestamp) -> Result<Vec<CurrentRecord>> {
        let rows =
            query("SELECT * FROM records WHERE expires <= $1 ORDER BY expires LIMIT $2", values![now, MAX_EXPIRED]);
        rows.fetch_all(&mut *self.transaction).await?.iter().map(current).collect()
    }

    /// The current records of the routes' sources in the order of their arrival, and then the other keys that the routes may hold.
    pub async fn keys_to_reconcile(&mut self, catch_up: &CatchUp, snapshot: &Snapshot) -> Result<Vec<KeySummary>> {
        self.key_summaries(catch_up, catch_up.sources(snapshot)).await
    }

    pub async fn key_summaries(
        &mut self,
        catch_up: &CatchUp,
        sources: std::collections::BTreeSet<Key>,
    ) -> Result<Vec<KeySummary>> {
        let mut held = self.held_keys(catch_up, &sources).await?;
        let sql = "SELECT r.source, r.record_key, r.event,
                CAST(LENGTH(e.payload) + COALESCE(LENGTH(e.original), 0) AS BIGINT) AS bytes
            FROM records r JOIN events e ON e.position = r.event
            WHERE (r.expires IS NULL OR r.expires > $1) AND r.source IN";
        let summary = |row: &AnyRow| {
            Ok(KeySummary {
                source: row.key("source")?,
                key: row.try_get("record_key")?,
                event: Some(row.position("event")?),
                event_bytes: row.amount("bytes")?,
                sent_record_bytes: 0,
            })
        };
        let mut keys = read_for(&mut self.transaction, sql, &values![now()], listed(sources), summary).await?;
        for key in &mut keys {
            key.sent_record_bytes = held.remove(&(key.source, key.key.clone())).unwrap_or_default();
        }
        keys.extend(held.into_iter().map(|((source, key), holding_bytes)| KeySummary {
            source,
            key,
            event: None,
            event_bytes: 0,
            sent_record_bytes: holding_bytes,
        }));
        keys.sort_by_key(|key| (key.event.is_none(), key.event));
        Ok(keys)
    }

    /// The events of some current records, with the lifetimes that those have now.
    pub async fn current_events(
        &mut self,
        positions: impl Iterator<Item = Position>,
    ) -> Result<HashMap<Position, Event>> {
        let sql = concat!(
            "SELECT ",
            event_columns!(),
            ", r.expires FROM records r JOIN events e ON e.position = r.event WHERE r.event IN"
        );
        Ok(read_for(&mut self.transaction, sql, &[], listed(positions), event).await?.into_iter().collect())
    }

    pub(super) async fn write_state(&mut self, journal: &Journal) -> Result<()> {
        let Journal { records, tombstones: former, priority_raises: raised, snapshot_times, .. } = journal;
        let connection = &mut *self.transaction;
        former::write(connection, former.values()).await?;
        let sql = "INSERT INTO snapshot_times (source, time) VALUES {} ON CONFLICT (source) DO UPDATE SET time = excluded.time";
        let rows = snapshot_times.iter().map(|(source, time)| values![*source, *time]);
        for_rows(connection, sql, &[], rows.collect()).await?;
        for ((source, priority), keys) in raised {
            let sql = "UPDATE notifications SET priority = $2 FROM events e
                WHERE notifications.event = e.position AND notifications.priority < $2 AND e.source = $1 AND e.subject IN";
            for_rows(connection, sql, &values![source.as_str(), *priority], listed(keys.iter().map(String::as_str)))
                .await?;
        }
        // A record that is renewed is both deleted and inserted. What is queued until its old end gets its new one.
        let renewed = || listed(records.deleted.iter().copied().filter(|it| records.inserted.contains_key(it)));
        let sql = "UPDATE notifications AS n SET expires = -1
            WHERE n.expires = (SELECT r.expires FROM records r WHERE r.event = n.event) AND n.event IN";
        let waiting = for_rows(connection, sql, &[], renewed()).await?;
        for_rows(connection, "DELETE FROM records WHERE event IN", &[], listed(records.deleted.iter().copied()))
            .await?;

        let sql =
            "INSERT INTO records (event, source, record_key, digest, time, is_time_stated, expires, priority) VALUES";
        let rows = records.inserted.values().map(
            |CurrentRecord { event, source, key, digest, time, is_time_stated, expires, priority }| {
                values![*event, *source, key.as_str(), digest.as_str(), *time, *is_time_stated, *expires, *priority]
            },
        );
        for_rows(connection, sql, &[], rows.collect()).await?;
        if waiting > 0 {
            let sql =
                "UPDATE notifications AS n SET expires = (SELECT r.expires FROM records r WHERE r.event = n.event)
                WHERE n.expires = -1 AND n.event IN";
            for_rows(connection, sql, &[], renewed()).await?;
        }
        self.write_holdings(journal).await
    }
}
