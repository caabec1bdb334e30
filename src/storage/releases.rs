//! The state of releases: which copy each current record has, the refreshes under way, and the failures.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::model::{Event, Key, Position, Result};
use crate::storage::backend::{PAGE_ROWS, Page, Query, Row, execute_batched, fetch_batched, in_list, query, values};
use crate::storage::events::{Parts, load_events, load_page};
use crate::storage::{LogWriter, Store};

/// The copy that a release has made of one current record.
pub struct ReleasedRecord {
    /// `None` if the release has no key.
    pub copy_key: Option<String>,
    pub digest: String,
    /// The version of the original that last changed the copy.
    pub event: Position,
}

/// How far a release has got in going through its original's current records.
#[derive(Clone, Copy)]
pub struct Refresh {
    /// What has not been checked since this position is no longer current.
    pub started: Position,
    /// The last record that it has read.
    pub after: Position,
}

/// The records that a release has failed to copy.
pub struct ReleaseFailures {
    pub count: usize,
    /// Why it failed last.
    pub reason: String,
}

impl LogWriter {
    /// The copies of some records, by the originals' keys.
    pub async fn released_records(&mut self, release: Key, keys: &[&str]) -> Result<HashMap<String, ReleasedRecord>> {
        let sql =
            "SELECT original_key, copy_key, digest, event FROM released_records WHERE source = $1 AND original_key IN";
        let decode = |row: &Row| {
            let (copy_key, digest) = (row.optional_string("copy_key")?, row.string("digest")?);
            Ok((row.string("original_key")?, ReleasedRecord { copy_key, digest, event: row.position("event")? }))
        };
        let found =
            fetch_batched(&mut self.transaction, sql, &values![release], in_list(keys.iter().copied()), decode).await?;
        Ok(found.into_iter().collect())
    }

    /// Replaces the rows of some keys. A key that `copies` lacks has no copy any more.
    pub async fn write_released_records(
        &mut self,
        release: Key,
        keys: &[&str],
        copies: &HashMap<String, ReleasedRecord>,
        checked: Position,
    ) -> Result<()> {
        let sql = "DELETE FROM released_records WHERE source = $1 AND original_key IN";
        execute_batched(&mut self.transaction, sql, &values![release], in_list(keys.iter().copied())).await?;
        let rows = copies.iter().map(|(key, ReleasedRecord { copy_key, digest, event })| {
            values![release, key.as_str(), copy_key.as_deref(), digest.as_str(), *event, checked]
        });
        let sql = "INSERT INTO released_records (source, original_key, copy_key, digest, event, checked) VALUES";
        execute_batched(&mut self.transaction, sql, &[], rows.collect()).await.map(drop)
    }

    /// Of the original's current records whose copies have a key, the one that has changed its copy last.
    pub async fn last_original_of(
        &mut self,
        release: Key,
        original: Key,
        copy_key: &str,
    ) -> Result<Option<(Position, Event)>> {
        let sql =
            "SELECT r.event FROM released_records c JOIN records r ON r.source = $2 AND r.record_key = c.original_key
            WHERE c.source = $1 AND c.copy_key = $3 ORDER BY c.event DESC LIMIT 1";
        let row = query(sql, values![release, original, copy_key]).fetch_optional(&mut self.transaction).await?;
        let position = Vec::from_iter(row.map(|row| row.position("event")).transpose()?);
        Ok(load_events(&mut self.transaction, &position, Parts::Whole).await?.into_iter().next())
    }

    /// Has a release go through its original's current records from the start.
    pub async fn start_refresh(&mut self, release: Key, started: Position) -> Result<()> {
        let sql = "INSERT INTO release_refreshes (source, started, after) VALUES ($1, $2, 0)
            ON CONFLICT (source) DO UPDATE SET started = excluded.started, after = 0";
        query(sql, values![release, started]).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// Has all releases that hold copies of records go through them again.
    pub async fn start_all_refreshes(&mut self, started: Position) -> Result<()> {
        self.start_refreshes_of(query("SELECT DISTINCT source FROM released_records", []), started).await
    }

    async fn start_refreshes_of(&mut self, releases: Query, started: Position) -> Result<()> {
        for row in releases.fetch_all(&mut self.transaction).await? {
            self.start_refresh(row.key("source")?, started).await?;
        }
        Ok(())
    }

    /// Notes which copies a recall takes away. One that is `selected` itself stays away until its original changes. One
    /// that goes with a `recalled` version of its original is made again from the current version, if that is another.
    pub async fn note_recalled_copies(
        &mut self,
        selected: &[Position],
        recalled: &BTreeSet<Position>,
        started: Position,
    ) -> Result<()> {
        let sql = "UPDATE released_records SET copy_key = NULL
            WHERE (source, copy_key) IN (SELECT source, record_key FROM records WHERE event IN {})";
        execute_batched(&mut self.transaction, sql, &[], in_list(selected.iter().copied())).await?;
        let sql = "UPDATE released_records SET digest = '' WHERE event IN";
        if execute_batched(&mut self.transaction, sql, &[], in_list(recalled.iter().copied())).await? > 0 {
            self.start_refreshes_of(
                query("SELECT DISTINCT source FROM released_records WHERE digest = ''", []),
                started,
            )
            .await?;
        }
        Ok(())
    }

    pub async fn refresh_of(&mut self, release: Key) -> Result<Option<Refresh>> {
        let select = query("SELECT started, after FROM release_refreshes WHERE source = $1", values![release]);
        let row = select.fetch_optional(&mut self.transaction).await?;
        row.map(|row| Ok(Refresh { started: row.position("started")?, after: row.position("after")? })).transpose()
    }

    /// Stores how far a refresh has got or, with `None`, ends it.
    pub async fn move_refresh(&mut self, release: Key, after: Option<Position>) -> Result<()> {
        let statement = match after {
            Some(after) => query("UPDATE release_refreshes SET after = $2 WHERE source = $1", values![release, after]),
            None => query("DELETE FROM release_refreshes WHERE source = $1", values![release]),
        };
        statement.execute(&mut self.transaction).await?;
        Ok(())
    }

    /// A page of a source's current records, in the order of their arrival.
    pub async fn records_after(&mut self, source: Key, after: Position) -> Result<Page<(Position, Event)>> {
        let sql =
            "SELECT event FROM records WHERE source = $1 AND priority >= 0 AND event > $2 ORDER BY event LIMIT $3";
        let rows = query(sql, values![source, after, PAGE_ROWS]).fetch_all(&mut self.transaction).await?;
        let positions = rows.iter().map(|row| row.position("event")).collect::<Result<_>>()?;
        load_page(&mut self.transaction, positions, |position| *position).await
    }

    /// A page of the original keys whose copies have not been checked since a position.
    pub async fn unchecked_keys(&mut self, release: Key, since: Position) -> Result<Vec<String>> {
        let sql = "SELECT original_key FROM released_records WHERE source = $1 AND checked < $2 LIMIT $3";
        let rows = query(sql, values![release, since, PAGE_ROWS]).fetch_all(&mut self.transaction).await?;
        rows.iter().map(|row| row.string("original_key")).collect()
    }

    pub async fn add_release_failures(&mut self, release: Key, failures: &ReleaseFailures) -> Result<()> {
        let sql = "INSERT INTO release_failures (source, count, reason) VALUES ($1, $2, $3)
            ON CONFLICT (source) DO UPDATE SET count = release_failures.count + excluded.count, reason = excluded.reason";
        query(sql, values![release, failures.count, failures.reason.as_str()]).execute(&mut self.transaction).await?;
        Ok(())
    }

    pub async fn forget_release_failures(&mut self, release: Key) -> Result<()> {
        query("DELETE FROM release_failures WHERE source = $1", values![release])
            .execute(&mut self.transaction)
            .await?;
        Ok(())
    }
}

impl Store {
    pub async fn releases_to_refresh(&self) -> Result<Vec<Key>> {
        query("SELECT source FROM release_refreshes", [])
            .fetch_all(&self.readers)
            .await?
            .iter()
            .map(|row| row.key("source"))
            .collect()
    }

    pub async fn release_failures(&self, release: Key) -> Result<Option<ReleaseFailures>> {
        let select = query("SELECT count, reason FROM release_failures WHERE source = $1", values![release]);
        let row = select.fetch_optional(&self.readers).await?;
        row.map(|row| Ok(ReleaseFailures { count: row.amount("count")?, reason: row.string("reason")? })).transpose()
    }
}
