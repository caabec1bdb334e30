//! Finishes what changes of the registry have left to do for keyed records.

use crate::broker::registry::Registry;
use crate::model::Result;

impl Registry {
    /// Deletes the sent records of deleted subscriptions and consumers, one batch in each transaction.
    pub async fn delete_abandoned_sent_records(&self) -> Result<()> {
        while let Some(entry) = self.replica.store.entry_with_abandoned_sent_records().await? {
            let mut log = self.log.begin().await?;
            log.writer().delete_abandoned_sent_records(entry).await?;
            log.commit().await?;
        }
        Ok(())
    }

    /// Matches again the keyed records for which a filter with `now()` may have another result by now.
    pub async fn recheck_records(&self) -> Result<()> {
        self.log.recheck_records().await
    }

    /// Takes on the catch-ups of routes that a gateway has left unfinished.
    pub async fn resume_catch_ups(&self) -> Result<()> {
        self.log.resume_catch_ups().await
    }
}
