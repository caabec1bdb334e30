//! Counting entries whoever may see them, for quotas, metrics and housekeeping.
//!
//! These reads also go through the part of the intake that is not distributed yet. So they write nothing, and a caller
//! may hold the log's lock.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::chunks::visit_entries;
use super::classes::{Group, visit_groups};
use super::entry::QueueEntry;
use crate::model::{Key, Label, Owner, Position, Result, Timestamp, now};
use crate::storage::Store;
use crate::storage::backend::{query, values};

/// Selects some chunks, and all rows of the intake that are not distributed.
macro_rules! with_intake {
    ($chunks:literal) => {
        concat!(
            "SELECT position, entries FROM ",
            $chunks,
            " UNION ALL SELECT position, entries FROM intake
                WHERE position > (SELECT distributed FROM intake_head) AND entries IS NOT NULL"
        )
    };
}
pub(super) use with_intake;

/// The notifications of one queue that have the same label, and are either all dead letters or all in the backlog.
pub struct QueueGroup {
    pub consumer: Key,
    pub label: Label,
    pub is_dead: bool,
    pub count: u64,
    pub oldest: Timestamp,
}

impl Store {
    /// Whether a queue holds nothing but its notice of drops, or its endpoint has said that it wants no more.
    pub async fn is_drained_or_disabled(&self, consumer: Key) -> Result<bool> {
        let connection = &mut self.readers.acquire().await?;
        let select = query("SELECT disabled, notice FROM queues WHERE consumer = $1", values![consumer]);
        let Some(row) = select.fetch_optional(&mut *connection).await? else { return Ok(false) };
        let notice = row.optional_integer("notice")?.map(Position);
        let sql = with_intake!("(SELECT position, entries FROM chunks WHERE consumer = $1 LIMIT 2) first_chunks");
        let mut is_drained = true;
        let check = |entry: QueueEntry| is_drained &= entry.consumer != consumer || Some(entry.position()) == notice;
        visit_entries(connection, query(sql, values![consumer]), check).await?;
        Ok(is_drained || row.flag("disabled")?)
    }

    /// Does the same as [`visit_groups`] for all queues, with the intake.
    async fn visit_all_groups<K: PartialEq>(
        &self,
        time: Timestamp,
        key: impl Fn(&QueueEntry) -> K,
        mut add: impl FnMut(Group<'_>),
    ) -> Result<()> {
        let snapshot = &mut self.readers.begin_snapshot().await?;
        visit_groups(snapshot, None, time, key, &mut add).await?;
        let sql = "SELECT position, entries FROM intake
            WHERE position > (SELECT distributed FROM intake_head) AND entries IS NOT NULL";
        let add_entry = |entry: QueueEntry| {
            if !entry.has_expired(time) {
                add(Group::of(&entry));
            }
        };
        visit_entries(snapshot, query(sql, []), add_entry).await
    }

    /// How many undelivered notifications each sender has, dead letters included.
    pub async fn backlogs_by_sender(&self) -> Result<Vec<(Owner, u64)>> {
        let mut lengths = HashMap::<Owner, u64>::new();
        let sender = |entry: &QueueEntry| entry.attributes.sending_owner.clone();
        let add = |group: Group<'_>| *lengths.entry(sender(group.sample)).or_default() += group.count;
        self.visit_all_groups(Timestamp::UNIX_EPOCH, sender, add).await?;
        Ok(lengths.into_iter().collect())
    }

    /// Counts the notifications of all queues that have not expired.
    pub async fn queue_groups(&self) -> Result<Vec<QueueGroup>> {
        let mut groups = HashMap::<String, BTreeMap<(Key, bool), QueueGroup>>::new();
        let add = |Group { sample, count, oldest }: Group<'_>| {
            let (consumer, is_dead, label) = (sample.consumer, sample.is_dead(), &sample.attributes.label);
            let group = groups.entry_ref(label.json()).or_default().entry((consumer, is_dead));
            let group =
                group.or_insert_with(|| QueueGroup { consumer, label: label.clone(), is_dead, count: 0, oldest });
            group.count += count;
            group.oldest = group.oldest.min(oldest);
        };
        self.visit_all_groups(now(), |entry| entry.attributes.label.clone(), add).await?;
        Ok(groups.into_values().flat_map(BTreeMap::into_values).collect())
    }
}
