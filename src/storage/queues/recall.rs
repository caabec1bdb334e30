//! Taking recalled events out of the queues.
//!
//! An entry that shows a recalled event is deleted. The exception is the removal of a keyed record that its consumer holds:
//! that stays, and shows an empty record.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use hashbrown::HashSet;

use super::chunks::{MAX_GAP, chunks_referring_to, decode_chunk, visit_entries};
use super::entry::{Made, QueueEntry, RecordHash};
use super::rewrite::{Edit, edit_at, lock_queues};
use crate::engine::routing::RouteKey;
use crate::model::{Content, DeliveryRecord, DeliveryStep, Id, Key, Position, Recipient, RecordChange, Result, Via};
use crate::storage::backend::{Connection, Row, execute_batched, in_list, visit_batched};
use crate::storage::packing::{clusters, timestamp};
use crate::storage::{LogWriter, Store};

/// One keyed record on one route.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RecordOnRoute {
    consumer: Key,
    subscription: Key,
    source: Id,
    record: i64,
}

/// What a recall has done to the queues.
#[derive(Default)]
pub struct Withdrawal {
    pub deleted: Vec<QueueEntry>,
    /// The queues that have changed.
    pub queues: Vec<Key>,
    unaware: BTreeSet<RecordOnRoute>,
}

impl Withdrawal {
    /// Whether a route holds no version of a record, as those that it was queued were deleted before they left.
    pub fn is_unaware(&self, route: &RouteKey, source: &Id, key: &str) -> bool {
        let RouteKey { consumer, subscription, .. } = *route;
        self.unaware.contains(&RecordOnRoute {
            consumer,
            subscription,
            source: source.clone(),
            record: RecordHash::of(key).0,
        })
    }
}

impl QueueEntry {
    fn record_on_route(&self) -> Option<RecordOnRoute> {
        let record = self.shown_record.filter(|_| self.is_removal()).or(self.record)?.0;
        let subscription = self.attributes.subscription.as_ref().map_or(RouteKey::LINK_SUBSCRIPTION, |(_, key)| *key);
        Some(RecordOnRoute { consumer: self.consumer, subscription, source: self.attributes.source.clone(), record })
    }

    /// The record that says where it is waiting. `None` for a removal, whose id is not that of the event which it shows.
    pub fn waiting_record(&self, recipient: Recipient) -> Option<DeliveryRecord> {
        let via = if self.progress.streamed.is_some() { Via::Stream } else { recipient.via };
        let (step, time) = match self.progress.failed {
            Some(failed) => (DeliveryStep::DeadLetter, timestamp(failed).ok()?),
            None => (DeliveryStep::Queued, self.queued),
        };
        let recipient = Recipient { via, ..recipient };
        (!self.is_removal()).then(|| DeliveryRecord::new(&self.id.event, &self.attributes, &recipient, step, time))
    }
}

/// The entries that show any of some events, by their positions.
async fn entries_showing(
    connection: &mut Connection,
    events: &BTreeSet<Position>,
) -> Result<BTreeMap<Position, QueueEntry>> {
    let mut found = BTreeMap::new();
    for (first, last) in clusters(&Vec::from_iter(events.iter().map(|event| event.0)), MAX_GAP) {
        let keep = |entry: QueueEntry| {
            if events.contains(&entry.disclosed_position()) {
                found.insert(entry.position(), entry);
            }
        };
        visit_entries(connection, chunks_referring_to(Position(first), Position(last)), keep).await?;
    }
    Ok(found)
}

/// Adds the other entries about the same keyed records.
async fn add_other_versions(connection: &mut Connection, entries: &mut BTreeMap<Position, QueueEntry>) -> Result<()> {
    let records: BTreeSet<_> = entries.values().filter_map(|entry| Some(entry.record_on_route()?.record)).collect();
    for sql in [
        "SELECT position, entries FROM chunks WHERE record IN",
        "SELECT position, entries FROM chunks WHERE shown_record IN",
    ] {
        let add = |row: &Row| {
            entries.extend(decode_chunk(row)?.entries.into_iter().map(|entry| (entry.position(), entry)));
            Ok(ControlFlow::Continue(()))
        };
        visit_batched(connection, sql, &[], in_list(records.iter().copied()), add).await?;
    }
    Ok(())
}

impl Store {
    /// The entries of all queues that show any of some events. They hold no content that the caller may use.
    pub async fn entries_showing(&self, events: &BTreeSet<Position>) -> Result<Vec<QueueEntry>> {
        self.distribute().await?;
        Ok(entries_showing(&mut self.readers.begin_snapshot().await?, events).await?.into_values().collect())
    }
}

impl LogWriter {
    /// Takes events out of all queues. `has_left` says whether an entry's consumer may have had its event.
    pub(in crate::storage) async fn withdraw_entries(
        &mut self,
        events: &BTreeSet<Position>,
        has_left: impl Fn(&QueueEntry) -> bool,
    ) -> Result<Withdrawal> {
        self.lock_intake().await?;
        let connection = &mut self.transaction;
        let mut entries = entries_showing(connection, events).await?;
        add_other_versions(connection, &mut entries).await?;

        // For each record on a route, whether the consumer holds a version of it once the entries so far are through.
        let mut holds = BTreeMap::new();
        let mut wanted = Vec::new();
        let mut emptied = HashSet::new();
        let mut apart = Vec::new();
        for (position, entry) in &entries {
            let is_recalled = events.contains(&entry.disclosed_position());
            wanted.extend(is_recalled.then_some((entry.consumer, *position)));
            let Some(record) = entry.record_on_route().filter(|_| !entry.progress.is_unmatched) else { continue };
            let holds = holds.entry(record).or_insert(entry.change != Some(RecordChange::Added));
            if entry.is_removal() && is_recalled && *holds {
                emptied.insert(*position);
                apart.extend(matches!(entry.made, Some(Made::Apart)).then_some(*position));
            }
            *holds = !entry.is_removal() && (*holds || !is_recalled || has_left(entry));
        }

        let queues = Vec::from_iter(BTreeSet::from_iter(wanted.iter().map(|(consumer, _)| *consumer)));
        lock_queues(connection, queues.clone()).await?;
        let mut deleted = Vec::new();
        let edit = |entry: &mut QueueEntry| {
            if !emptied.contains(&entry.position()) {
                deleted.push(entry.clone());
                return Edit::Removed;
            }
            let empty = Content::empty_record();
            (entry.size, entry.made) = (empty.bytes.len(), Some(Made::Inline(empty)));
            Edit::Changed
        };
        edit_at(connection, wanted, edit).await?;
        execute_batched(connection, "DELETE FROM notification_data WHERE position IN", &[], in_list(apart)).await?;
        let unaware = holds.into_iter().filter(|(_, holds)| !holds).map(|(record, _)| record).collect();
        Ok(Withdrawal { deleted, queues, unaware })
    }
}
