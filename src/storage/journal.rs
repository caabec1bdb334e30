//! Writing a [`Journal`]: all the rows of one commit, apart from the registry's.
//!
//! Plain events only add rows to `segments` and to `intake`. So they can be [appended](Store::append_journal) by one statement,
//! which takes the log's lock only while it runs. Any other journal is written in a [`LogWriter`]'s transaction.

use hashbrown::HashMap;

use super::events::pack_events;
use super::queues::{QueueEntry, new_entries, pack_intake};
use super::tally::pack_tally;
use crate::engine::routing::Journal;
use crate::model::{Key, Position, Result, Timestamp, now};
use crate::storage::backend::{Guard, Inserts, values};
use crate::storage::{LogWriter, Store};

/// What writing a journal has done to the queues.
pub struct QueueChanges {
    pub added: Vec<QueueEntry>,
    /// The queues in which entries may have been changed or removed.
    pub edited: Vec<Key>,
}

/// The packed rows of a journal's events, and of the entries that were made of its notifications.
fn packed_rows(journal: &Journal, entries: &[QueueEntry], queued: Timestamp) -> Result<Inserts> {
    let mut inserts = Inserts::default();
    pack_events(&journal.events, &mut inserts)?;
    let last_event = journal.events.last().map(|(position, _)| *position);
    if let Some(last) = last_event.max(journal.notifications.last().map(|last| last.position)) {
        pack_intake(entries, pack_tally(journal, last, queued)?, last, &mut inserts)?;
    }
    Ok(inserts)
}

impl Store {
    /// Commits a journal of plain events, whose notifications have at most [`MAX_INLINE_DATA_BYTES`] of their own data,
    /// and returns its entries. Returns `None`, and writes nothing, unless the log is at `end` and the registry at
    /// `registry`.
    ///
    /// [`MAX_INLINE_DATA_BYTES`]: super::MAX_INLINE_DATA_BYTES
    pub async fn append_journal(
        &self,
        end: Position,
        registry: Position,
        journal: &Journal,
    ) -> Result<Option<Vec<QueueEntry>>> {
        let queued = now();
        let entries = new_entries(journal, &HashMap::new(), queued);
        let guard = Guard {
            table: "log_head",
            assignment: "position = $3",
            condition: "log_head.position = $1 AND registry_position = $2",
            parameters: values![end, registry, journal.position].into(),
        };
        let is_committed = packed_rows(journal, &entries, queued)?.commit_if(guard, &self.writers).await?;
        Ok(is_committed.then_some(entries))
    }
}

impl LogWriter {
    /// Starts a journal at the log's current position. The journal hands out the next positions, so nothing else may
    /// take one until it is written.
    pub fn journal(&self) -> Journal {
        Journal::after(self.position)
    }

    pub async fn write(&mut self, journal: &Journal) -> Result<QueueChanges> {
        self.position = journal.position;
        self.write_attachments(journal).await?;
        self.write_inputs(journal).await?;

        let queued = now();
        let added = self.make_entries(journal, queued).await?;
        packed_rows(journal, &added, queued)?.execute(&mut self.transaction).await?;
        let mut edited = self.delete_superseded(&journal.superseded).await?;
        edited.extend(self.write_records(journal).await?);
        Ok(QueueChanges { added, edited })
    }
}
