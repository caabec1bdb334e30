//! Deleting the entries that the gateway made for a SOAP client, which does not know that it should delete them.

use std::sync::Arc;

use crate::broker::registry::Registry;
use crate::engine::routing::Snapshot;
use crate::model::{Id, Kind, Result, now};

/// Keeps each transaction short.
const MAX_DELETED_PER_TRANSACTION: usize = 100;

fn expired_registrations(snapshot: &Snapshot) -> Vec<Id> {
    let expired =
        snapshot.registrations().filter(|(_, registration)| registration.expires.is_some_and(|end| end <= now()));
    expired.map(|(source, _)| source.meta.id.clone()).take(MAX_DELETED_PER_TRANSACTION).collect()
}

impl Registry {
    /// Deletes the sources whose registrations have expired. Also deletes each transient consumer that nothing refers
    /// to any more, once its queue is empty or disabled.
    pub async fn delete_transient_entries(&self) -> Result<()> {
        let snapshot = self.replica.cached();
        let mut idle = Vec::new();
        for consumer in snapshot.abandoned_consumers() {
            if idle.len() < MAX_DELETED_PER_TRANSACTION
                && self.replica.store.is_drained_or_disabled(consumer.key).await?
            {
                idle.push(consumer);
            }
        }
        if idle.is_empty() && expired_registrations(&snapshot).is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        transaction.set_audit_reason("its registration expired");
        expired_registrations(&before).iter().try_for_each(|id| transaction.rewrite(Kind::Source, id, None))?;
        transaction.set_audit_reason("what it was made for is gone, and its queue is done with");
        for consumer in before.abandoned_consumers().filter(|meta| idle.iter().any(|other| other.key == meta.key)) {
            // Ask again: only under the log's lock can nothing be added to the queue.
            if self.replica.store.is_drained_or_disabled(consumer.key).await? {
                transaction.rewrite(Kind::Consumer, &consumer.id, None)?;
            }
        }
        transaction.commit().await.map(drop)
    }
}
