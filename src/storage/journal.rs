//! Writing a [`Journal`]: all the rows of one commit, apart from the registry's.
//!
//! Each table is written with batched statements, so the number of statements grows slowly with the size of a commit.
//! It all happens in the [`LogWriter`]'s transaction, under the log's lock.

use crate::engine::routing::Journal;
use crate::model::{Result, now};
use crate::storage::LogWriter;

impl LogWriter {
    /// Starts a journal at the log's current position. The journal hands out the next positions, so nothing else may
    /// take one until it is written.
    pub fn journal(&self) -> Journal {
        Journal::after(self.position)
    }

    pub async fn write(&mut self, journal: &Journal) -> Result<()> {
        self.position = journal.position;
        self.write_events(journal).await?;
        self.write_attachments(journal).await?;
        self.write_inputs(journal).await?;
        let queued = now();
        self.write_notifications(journal, queued).await?;
        self.write_recipients(journal).await?;
        self.delete_superseded(journal).await?;
        self.write_activity(journal, queued).await?;
        self.write_topics(journal).await?;
        self.send_hint(journal.consumers()).await?;
        self.write_records(journal).await
    }
}
