//! Reads the state of keyed records into a transaction's ledger, and removes records.
//!
//! A [`SentRecord`] says that one route has been sent one record. A source can have records times routes of them, so
//! only those of the next few records are in memory at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::transaction::{LogTransaction, MAX_LOOKAHEAD, PAGE_BYTES, block_on};
use crate::engine::routing::{Journal, KeyLedger, KeysToLoad, Member, SentRecord};
use crate::model::{Entry, Key, Position, Result, Source};
use crate::storage::Withdrawal;

impl LogTransaction {
    /// Reads the state of some records of a source. It also reads the `SentRecord`s of the changing ones, if they fit
    /// in the current page.
    pub async fn read_records(&mut self, source: Key, keys: &KeysToLoad) -> Result<()> {
        self.writer.read_records(&mut self.ledger, source, keys).await?;
        let changing = keys.changing.iter().map(String::as_str).collect();
        self.try_read_sent_records(source, changing, PAGE_BYTES.saturating_sub(self.sent_record_bytes)).await.map(drop)
    }

    /// Reads when the source's latest snapshot was taken, which is needed to take another or to delete a record.
    pub async fn read_snapshot_time(&mut self, source: Key) -> Result<()> {
        self.writer.read_snapshot_time(&mut self.ledger, source).await
    }

    /// Deletes records that their publisher says are gone, and returns how many of them existed.
    pub fn delete_records(&mut self, source: &Entry<Member<Source>>, keys: Vec<String>) -> Result<usize> {
        let registry = Arc::clone(&self.snapshot);
        let limits = self.limits();
        let mut deleted = 0;
        self.for_each_record(
            keys,
            |key| vec![(source.meta.key, key.as_str())],
            |key, ledger, journal| {
                deleted += usize::from(ledger.delete(source, &key, &registry, journal, &limits));
                Ok(())
            },
        )?;
        Ok(deleted)
    }

    /// Removes records that may later be published again unchanged: their lifetime has ended, or their source is being
    /// emptied.
    pub fn remove_records(&mut self, source: &Entry<Member<Source>>, keys: Vec<String>) -> Result<()> {
        let registry = Arc::clone(&self.snapshot);
        let limits = self.limits();
        self.for_each_record(
            keys,
            |key| vec![(source.meta.key, key.as_str())],
            |key, ledger, journal| {
                ledger.remove(source, &key, &registry, journal, &limits);
                Ok(())
            },
        )
    }

    /// Takes recalled versions out of the state of their keys, and removes the records whose current versions they are.
    pub fn recall_records(
        &mut self,
        source: &Entry<Member<Source>>,
        keys: BTreeSet<String>,
        recalled: &BTreeSet<Position>,
        withdrawal: &Withdrawal,
    ) -> Result<()> {
        let registry = Arc::clone(&self.snapshot);
        let limits = self.limits();
        let keys = KeysToLoad { changing: keys, ..KeysToLoad::default() };
        block_on(self.read_records(source.meta.key, &keys))?;
        self.for_each_record(
            Vec::from_iter(keys.changing),
            |key| vec![(source.meta.key, key.as_str())],
            |key, ledger, journal| {
                let is_unaware = |route: &_| withdrawal.is_unaware(route, &source.meta.id, &key);
                if ledger.forget_versions(source.meta.key, &key, recalled, is_unaware, journal) {
                    ledger.remove(source, &key, &registry, journal, &limits);
                }
                Ok(())
            },
        )
    }

    /// Removes every record of a source that is being deleted, so that each route that holds one is sent a removal.
    pub fn remove_all_records(&mut self, source: &Entry<Member<Source>>) -> Result<()> {
        block_on(self.read_records(source.meta.key, &KeysToLoad { load_all: true, ..KeysToLoad::default() }))?;
        self.remove_records(source, self.ledger.current_keys(source.meta.key))
    }

    /// Calls `apply` on each item in order, once the ledger knows to whom the records that `keys_of` names were sent.
    pub(super) fn for_each_record<T>(
        &mut self,
        items: Vec<T>,
        keys_of: impl Fn(&T) -> Vec<(Key, &str)>,
        mut apply: impl FnMut(T, &mut KeyLedger, &mut Journal) -> Result<()>,
    ) -> Result<()> {
        let mut items = VecDeque::from(items);
        while let Some(item) = items.pop_front() {
            if !keys_of(&item).into_iter().all(|(source, key)| self.ledger.has_sent_records(source, key)) {
                self.read_ahead(std::iter::once(&item).chain(&items).map(&keys_of))?;
            }
            apply(item, &mut self.ledger, &mut self.journal)?;
            self.write_page_if_full()?;
        }
        Ok(())
    }

    /// Reads the `SentRecord`s of the next item, and of as many after it as fit in a page.
    fn read_ahead<'k>(&mut self, upcoming: impl Iterator<Item = Vec<(Key, &'k str)>> + Clone) -> Result<()> {
        if self.sent_record_bytes > PAGE_BYTES / 2 {
            block_on(self.write_page())?;
        }
        loop {
            let mut lacking = BTreeMap::<Key, BTreeSet<&str>>::new();
            let keys = upcoming.clone().take(self.lookahead).flatten();
            for (source, key) in keys.filter(|(source, key)| !self.ledger.has_sent_records(*source, key)) {
                lacking.entry(source).or_default().insert(key);
            }
            let mut fits = true;
            for (source, keys) in lacking {
                // One item's rows are read whatever their size, as nothing could go on without them.
                let max_bytes =
                    if self.lookahead == 1 { usize::MAX } else { PAGE_BYTES.saturating_sub(self.sent_record_bytes) };
                fits = fits && block_on(self.try_read_sent_records(source, keys.into_iter().collect(), max_bytes))?;
            }
            if fits {
                if self.sent_record_bytes < PAGE_BYTES / 4 {
                    self.lookahead = (2 * self.lookahead).min(MAX_LOOKAHEAD);
                }
                return Ok(());
            }
            self.lookahead = (self.lookahead / 4).max(1);
        }
    }

    /// Reads the `SentRecord`s of `keys` into the ledger. If they do not fit in `max_bytes`, it reads none and returns
    /// false.
    async fn try_read_sent_records(&mut self, source: Key, keys: Vec<&str>, max_bytes: usize) -> Result<bool> {
        let Some(sent_records) = self.writer.sent_records_within(source, &keys, max_bytes).await? else {
            return Ok(false);
        };
        self.sent_record_bytes += sent_records.iter().map(SentRecord::bytes).sum::<usize>();
        self.ledger.add_sent_records(source, &keys, sent_records);
        Ok(true)
    }
}
