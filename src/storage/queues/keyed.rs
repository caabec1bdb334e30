//! What a change to a keyed record does to the entries about it that are still queued.

use hashbrown::{HashMap, HashSet};

use super::chunks::{lane_for, load_chunks, visit_entries};
use super::counts::with_intake;
use super::entry::{QueueEntry, RecordHash};
use super::raw::QueueTransaction;
use super::rewrite::{Edit, edit_chunks, lock_queues};
use crate::model::{Id, Key, Position, Priority, RecordChange, Result, Timestamp};
use crate::storage::LogWriter;
use crate::storage::backend::{Row, Value, fetch_batched, in_list, query, values};
use crate::storage::events::{Parts, load_events};
use crate::storage::log::IntakeRecords;

/// A transaction that has taken more positions may go on for long, and so avoids the intake's lock if it can.
const MAX_SHORT_POSITIONS: i64 = 1000;

/// A current record whose lifetime has been moved.
pub struct Renewal {
    pub record: RecordHash,
    pub old_end: Timestamp,
    pub new_end: Option<Timestamp>,
}

/// Which entries an edit may change.
struct WantedEntries<'a> {
    records: HashSet<RecordHash>,
    /// If set, only entries of a lower priority.
    below: Option<Priority>,
    /// A batched statement that finds their chunks by `records`, with its other parameters.
    select: &'static str,
    shared: &'a [Value],
}

impl LogWriter {
    /// Raises the entries of some records of a source to a priority, and returns the queues that may have changed.
    pub(in crate::storage) async fn raise_priorities(
        &mut self,
        source: &Id,
        keys: &[String],
        priority: Priority,
    ) -> Result<Vec<Key>> {
        let select = "SELECT consumer, position FROM chunks WHERE lane > $1 AND record IN";
        let records = keys.iter().map(|key| RecordHash::of(key)).collect();
        let raise = |entry: &mut QueueEntry| {
            if entry.attributes.source != *source || entry.priority >= priority {
                return Edit::Unchanged;
            }
            entry.priority = priority;
            Edit::Changed
        };
        let shared = &values![lane_for(priority)];
        let wanted = WantedEntries { records, below: Some(priority), select, shared };
        self.edit_records(wanted, raise).await
    }

    /// Moves the expiry of the entries that expire with their records, and returns the queues that may have changed.
    /// `renewals` are by the positions of the records' events.
    pub(in crate::storage) async fn renew_entries(
        &mut self,
        renewals: &HashMap<Position, Renewal>,
    ) -> Result<Vec<Key>> {
        let select = "SELECT consumer, position FROM chunks WHERE first_expiry + 0 IS NOT NULL AND record IN";
        let renew = |entry: &mut QueueEntry| match renewals.get(&entry.event) {
            Some(renewal) if entry.expires == Some(renewal.old_end) => {
                entry.expires = renewal.new_end;
                Edit::Changed
            }
            _ => Edit::Unchanged,
        };
        let records = renewals.values().map(|renewal| renewal.record).collect();
        self.edit_records(WantedEntries { records, below: None, select, shared: &[] }, renew).await
    }

    /// Edits the chunks of the wanted entries, and returns their queues.
    async fn edit_records(
        &mut self,
        wanted: WantedEntries<'_>,
        edit: impl FnMut(&mut QueueEntry) -> Edit,
    ) -> Result<Vec<Key>> {
        // Pulls, senders and lanes wait for the intake's lock, which is kept until the commit. The intake is searched
        // before the chunks, so that an entry that is distributed meanwhile is found in one or the other.
        let avoids_lock = self.is_in_lane() || self.position.0 - self.start().0 > MAX_SHORT_POSITIONS;
        if wanted.records.is_empty()
            || (avoids_lock && !self.is_in_intake(&wanted).await? && self.find_chunks(&wanted).await?.is_empty())
        {
            return Ok(Vec::new());
        }
        self.lock_intake().await?;
        // A keyed entry's chunk always has the entry's position, so it can be looked up before its queue is locked.
        let (consumers, chunks): (Vec<_>, Vec<_>) = self.find_chunks(&wanted).await?.into_iter().unzip();
        lock_queues(&mut self.transaction, consumers.clone()).await?;
        edit_chunks(&mut self.transaction, chunks, edit).await?;
        Ok(consumers)
    }

    async fn find_chunks(&mut self, wanted: &WantedEntries<'_>) -> Result<Vec<(Key, Position)>> {
        let decode = |row: &Row| Ok((row.key("consumer")?, row.position("position")?));
        let records = in_list(wanted.records.iter().map(|record| record.0));
        fetch_batched(&mut self.transaction, wanted.select, wanted.shared, records, decode).await
    }

    /// Whether a wanted entry may be waiting for its distribution. A transaction reads each row of the intake once.
    async fn is_in_intake(&mut self, wanted: &WantedEntries<'_>) -> Result<bool> {
        let IntakeRecords { read_up_to, lowest_priorities } = &mut self.intake_records;
        let sql = "SELECT position, entries FROM intake
            WHERE position > $1 AND position > (SELECT distributed FROM intake_head) AND entries IS NOT NULL";
        let note = |QueueEntry { record, priority, .. }| {
            if let Some(record) = record {
                let lowest = lowest_priorities.entry(record.0).or_insert(priority);
                *lowest = priority.min(*lowest);
            }
        };
        visit_entries(&mut self.transaction, query(sql, values![*read_up_to]), note).await?;
        *read_up_to = self.position;
        let mut found = wanted.records.iter().filter_map(|record| lowest_priorities.get(&record.0));
        Ok(found.any(|lowest| wanted.below.is_none_or(|bound| *lowest < bound)))
    }
}

impl QueueTransaction {
    /// Deletes those of the notifications about a source's keyed records that a later, delivered one has overtaken.
    pub async fn delete_overtaken(&mut self, source: Key, positions: Vec<Position>) -> Result<()> {
        let chunks = load_chunks(&mut self.connection, positions).await?;
        let entries: Vec<_> = chunks.into_iter().flat_map(|chunk| chunk.entries).filter(QueueEntry::is_keyed).collect();
        let about = |entry: &QueueEntry| entry.shown.unwrap_or(entry.event);
        let events =
            load_events(&mut self.connection, &Vec::from_iter(entries.iter().map(about)), Parts::Header).await?;
        let mut overtaken = Vec::new();
        for entry in &entries {
            if let Some(key) = events.get(&about(entry)).and_then(|event| event.subject.as_deref())
                && self.is_overtaken(entry, source, key).await?
            {
                overtaken.push(entry.position());
            }
        }
        edit_chunks(&mut self.connection, overtaken, |_| Edit::Removed).await
    }

    /// The last thing that a route was told of a record is in its row of `holdings`. If there is no such row, the last
    /// thing was a removal. Either has been delivered if its entry is gone from the queue.
    async fn is_overtaken(&mut self, entry: &QueueEntry, source: Key, key: &str) -> Result<bool> {
        let subscription = entry.attributes.subscription.as_ref().map_or(Key::default(), |(_, key)| *key);
        let sql = "SELECT position, (SELECT COUNT(*) FROM chunks c WHERE c.position = h.position) AS is_queued
            FROM holdings h WHERE source = $1 AND record_key = $2 AND consumer = $3 AND subscription + 0 = $4";
        let last_sent = query(sql, values![source, key, entry.consumer, subscription]);
        if let Some(row) = last_sent.fetch_optional(&mut self.connection).await? {
            let position = row.position("position")?;
            return Ok(position > entry.position() && position <= self.view.distributed && !row.flag("is_queued")?);
        }
        if entry.change == Some(RecordChange::Removed) {
            return Ok(false);
        }
        let record = RecordHash::of(key);
        let sql = with_intake!("chunks WHERE shown_record = $1 AND consumer = $2 AND position + 0 > $3");
        let mut is_removal_queued = false;
        let check = |later: QueueEntry| {
            is_removal_queued |= (later.consumer, later.shown_record) == (entry.consumer, Some(record))
                && later.attributes.source == entry.attributes.source;
        };
        visit_entries(&mut self.connection, query(sql, values![record.0, entry.consumer, entry.position()]), check)
            .await?;
        Ok(!is_removal_queued)
    }
}
