//! Writing a [`Journal`]: all the rows of one commit, apart from the registry's.
//!
//! A journal that only adds rows needs to read nothing. So it can be packed before its positions are known, and then be
//! [appended](Store::append_packed) beside those of other gateways. Any other journal is written in a [`LogWriter`]'s
//! transaction.

use hashbrown::HashMap;

use super::events::{pack_attachments, pack_events};
use super::queues::{QueueEntry, new_entries, pack_intake};
use super::requests::{IdempotencyReceipt, pack_receipts};
use super::streams::pack_inputs;
use super::tally::pack_tally;
use crate::engine::routing::Journal;
use crate::model::{Event, Key, Position, RegistryVersion, Result, Timestamp, now};
use crate::storage::backend::{Inserts, Reservation};
use crate::storage::{LogWriter, Store};

/// What writing a journal has done to the queues.
pub struct QueueChanges {
    pub added: Vec<QueueEntry>,
    /// The queues in which entries may have been changed or removed.
    pub edited: Vec<Key>,
}

/// The rows of a journal's events, and of the entries that were made of its notifications.
fn packed_rows(journal: &Journal, entries: &[QueueEntry], queued: Timestamp) -> Result<Inserts> {
    let mut inserts = Inserts::default();
    pack_events(&journal.events, &mut inserts)?;
    let queued_for = entries.iter().filter(|entry| !entry.is_dead()).map(|entry| (entry.event, entry.consumer));
    pack_attachments(journal, queued_for, &mut inserts);
    let last_event = journal.events.last().map(|(position, _)| *position);
    if let Some(last) = last_event.max(journal.notifications.last().map(|last| last.position)) {
        pack_intake(entries, pack_tally(journal, last, queued)?, last, &mut inserts)?;
    }
    Ok(inserts)
}

/// A commit that is ready to be appended.
pub struct PackedAppend {
    inserts: Inserts,
    /// Its positions count from zero.
    contents: Appended,
}

/// What an append has added to the log.
pub struct Appended {
    /// It has the positions that follow `after`, up to `up_to`.
    pub after: Position,
    pub up_to: Position,
    pub events: Vec<(Position, Event)>,
    pub entries: Vec<QueueEntry>,
}

impl PackedAppend {
    /// `journal` starts at the position zero, and has no keyed records. Each of its notifications is of one of its own
    /// events, and has at most [`MAX_INLINE_DATA_BYTES`](super::MAX_INLINE_DATA_BYTES) of its own data.
    pub fn new(journal: Journal, receipts: &[IdempotencyReceipt]) -> Result<Self> {
        let queued = now();
        let entries = new_entries(&journal, &HashMap::new(), queued);
        let mut inserts = packed_rows(&journal, &entries, queued)?;
        let up_to = pack_inputs(&journal, &mut inserts);
        pack_receipts(receipts, &mut inserts);
        Ok(Self { inserts, contents: Appended { after: Position(0), up_to, events: journal.events, entries } })
    }
}

impl Store {
    /// Commits at the next positions of the log. Returns `None`, and writes nothing, if the registry is not at the given
    /// version, or a receipt of the same name exists.
    pub async fn append_packed(&self, packed: PackedAppend, registry: RegistryVersion) -> Result<Option<Appended>> {
        let PackedAppend { inserts, contents: Appended { up_to, mut events, mut entries, .. } } = packed;
        // An empty batch takes a position too, as each reservation has to move the log on.
        let count = up_to.0.max(1);
        let Some(after) = inserts.commit_reserved(Reservation { count, registry }, &self.writers).await? else {
            return Ok(None);
        };
        events.iter_mut().for_each(|(position, _)| position.0 += after.0);
        for entry in &mut entries {
            entry.id.position.0 += after.0;
            entry.event.0 += after.0;
        }
        Ok(Some(Appended { after, up_to: Position(after.0 + count), events, entries }))
    }
}

impl LogWriter {
    /// Starts a journal at the log's current position. The journal hands out the next positions, so nothing else may
    /// take one until it is written.
    pub fn journal(&self) -> Journal {
        Journal::after(self.position)
    }

    /// Writes one page of a transaction. After the last, no position may be taken.
    pub async fn write(&mut self, journal: &Journal, is_last: bool) -> Result<QueueChanges> {
        self.position = journal.position;
        self.write_inputs(journal).await?;
        self.confirm_positions(is_last).await?;

        let queued = now();
        let added = self.make_entries(journal, queued).await?;
        packed_rows(journal, &added, queued)?.execute(&mut self.transaction).await?;
        self.record_derivations(journal).await?;
        let mut edited = self.delete_superseded(&journal.superseded).await?;
        edited.extend(self.write_records(journal).await?);
        Ok(QueueChanges { added, edited })
    }
}
