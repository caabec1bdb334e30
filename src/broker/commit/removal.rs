//! Takes many records out of a keyed source, in pages.

use super::{PagedLog, wait};
use crate::engine::routing::{Keys, Member, Snapshot};
use crate::model::{Entry, Limits, Result, Source};

impl PagedLog {
    /// Takes out records that their publisher says are gone, and counts those that were there.
    pub fn delete_each(
        &mut self,
        source: &Entry<Member<Source>>,
        keys: Vec<String>,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<usize> {
        let mut deleted = 0;
        self.enter_each(
            keys,
            |key| vec![(source.stamp.key, key.as_str())],
            |key, ledger, journal| {
                deleted += usize::from(ledger.delete(source, &key, snapshot, journal, limits));
                Ok(())
            },
        )?;
        Ok(deleted)
    }

    /// Takes out records that may come again as they were: their lifetime has ended, or their source is emptied or deleted.
    pub fn remove_each(
        &mut self,
        source: &Entry<Member<Source>>,
        keys: Vec<String>,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<()> {
        self.enter_each(
            keys,
            |key| vec![(source.stamp.key, key.as_str())],
            |key, ledger, journal| {
                ledger.remove(source, &key, snapshot, journal, limits);
                Ok(())
            },
        )
    }

    /// Tells all who hold a record of a source that is being deleted. `snapshot` still has the source.
    pub fn remove_all(&mut self, source: &Entry<Member<Source>>, snapshot: &Snapshot, limits: &Limits) -> Result<()> {
        let of_source = source.stamp.key;
        wait(self.read_state(of_source, &Keys { wants_all: true, ..Keys::default() }))?;
        self.remove_each(source, self.ledger.keys(of_source), snapshot, limits)
    }
}
