//! Keeps the database from growing for ever.

use std::time::Duration;

use crate::model::{Timestamp, now};
use crate::storage::Store;

/// A tombstone keeps a polled feed from bringing back a superseded record. It is kept this long, even if events are
/// kept for less.
const MIN_TOMBSTONE_RETENTION: Duration = Duration::from_hours(24);

/// The ids of peers' events are kept this long, to recognise a duplicate that comes by a link that was down.
const MIN_ARRIVAL_RETENTION: Duration = Duration::from_hours(30 * 24);

/// How long each thing is kept.
#[derive(Clone, Copy)]
pub struct Retention {
    /// How long events are kept after their arrival. A current record, or an event that is in a queue, stays longer.
    pub events: Duration,
    /// For the audit log and the delivery record.
    pub audit: Duration,
    pub idempotency_keys: Duration,
}

impl Retention {
    /// Deletes whatever is past its retention, in a loop that runs until it is dropped.
    pub async fn enforce(self, store: Store) {
        let shortest = self.events.min(self.audit).min(self.idempotency_keys);
        let cutoff = |length| now().checked_sub(length).unwrap_or(Timestamp::MIN);
        loop {
            // The store logs a failure, and the next round tries again.
            let _ = store.delete_outdated(now(), cutoff(self.events)).await;
            let _ = store.delete_old_registry_versions().await;
            let has_more = [
                store.delete_tombstones_before(cutoff(self.events.max(MIN_TOMBSTONE_RETENTION))).await,
                store.delete_arrivals_before(cutoff(self.events.max(MIN_ARRIVAL_RETENTION))).await,
                store.delete_audit_before(cutoff(self.audit)).await,
                store.delete_deliveries_before(cutoff(self.audit)).await,
                store.delete_receipts_before(cutoff(self.idempotency_keys)).await,
            ];
            if !has_more.iter().any(|outcome| matches!(outcome, Ok(true))) {
                tokio::time::sleep(shortest.clamp(Duration::from_secs(1), Duration::from_secs(60))).await;
            }
        }
    }
}
