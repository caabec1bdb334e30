//! Counting entries whoever may see them, for quotas, metrics and housekeeping.
//!
//! These reads also go through the part of the intake that is not distributed yet. So they write nothing, and a caller
//! may hold the log's lock.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::chunks::visit_entries;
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

    /// How many undelivered notifications each sender has, dead letters included.
    pub async fn backlogs_by_sender(&self) -> Result<Vec<(Owner, u64)>> {
        let mut lengths = HashMap::<Owner, u64>::new();
        let count = |entry: QueueEntry| *lengths.entry(entry.attributes.sending_owner).or_default() += 1;
        visit_entries(&mut self.readers.acquire().await?, query(with_intake!("chunks"), []), count).await?;
        Ok(lengths.into_iter().collect())
    }

    /// Counts the notifications of all queues that have not expired.
    pub async fn queue_groups(&self) -> Result<Vec<QueueGroup>> {
        let time = now();
        let mut groups = HashMap::<String, BTreeMap<(Key, bool), QueueGroup>>::new();
        let count = |entry: QueueEntry| {
            if entry.has_expired(time) {
                return;
            }
            let QueueEntry { consumer, queued, .. } = entry;
            let is_dead = entry.is_dead();
            let label = entry.attributes.label;
            let group = groups.entry_ref(label.json()).or_default().entry((consumer, is_dead));
            let group = group.or_insert(QueueGroup { consumer, label, is_dead, count: 0, oldest: queued });
            group.count += 1;
            group.oldest = group.oldest.min(queued);
        };
        visit_entries(&mut self.readers.acquire().await?, query(with_intake!("chunks"), []), count).await?;
        Ok(groups.into_values().flat_map(BTreeMap::into_values).collect())
    }
}
