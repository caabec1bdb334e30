//! Entries that the gateway made for a SOAP client, which does not know to delete them.

use std::sync::Arc;

use super::Registry;
use crate::engine::routing::Snapshot;
use crate::model::{Id, Kind, Result, now};

/// Keeps each transaction short.
const MAX_DELETED: usize = 100;

fn expired_registrations(snapshot: &Snapshot) -> Vec<Id> {
    let expired =
        snapshot.registrations().filter(|(_, registration)| registration.expires.is_some_and(|end| end <= now()));
    expired.map(|(source, _)| source.meta.id.clone()).take(MAX_DELETED).collect()
}

impl Registry {
    /// Deletes registrations that have expired, and consumers that nothing names any more once they have had their backlog.
    pub async fn delete_transient_entries(&self) -> Result<()> {
        let snapshot = self.replica.cached();
        let mut idle = Vec::new();
        for consumer in snapshot.abandoned_consumers() {
            if idle.len() < MAX_DELETED && self.replica.store.is_drained_or_disabled(consumer.key).await? {
                idle.push(consumer);
            }
        }
        if idle.is_empty() && expired_registrations(&snapshot).is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        transaction.because("its registration expired");
        expired_registrations(&before).iter().try_for_each(|id| transaction.rewrite(Kind::Source, id, None))?;
        transaction.because("what it was made for is gone, and its queue is done with");
        for consumer in before.abandoned_consumers().filter(|meta| idle.iter().any(|other| other.key == meta.key)) {
            // Under the lock nothing is added to it.
            if self.replica.store.is_drained_or_disabled(consumer.key).await? {
                transaction.rewrite(Kind::Consumer, &consumer.id, None)?;
            }
        }
        transaction.commit().await.map(drop)
    }
}
