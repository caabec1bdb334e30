//! Keeps the database from growing for ever.

use std::time::Duration;

use crate::model::{Timestamp, now};
use crate::store::Store;

/// Deletes, until it is dropped, the events that arrived more than `retention` ago and are neither current nor in a queue,
/// and the audit log's lines that are past theirs.
pub async fn retain(store: Store, retention: Duration, of_audit: Duration) {
    let interval = retention.min(of_audit).clamp(Duration::from_secs(1), Duration::from_secs(60));
    loop {
        let cutoff = |length| now().checked_sub(length).unwrap_or(Timestamp::MIN);
        // The store logs a failure, and the next round tries again.
        let has_events = store.delete_outdated(now(), cutoff(retention)).await.unwrap_or(false);
        if !(store.delete_audit_before(cutoff(of_audit)).await.unwrap_or(false) || has_events) {
            tokio::time::sleep(interval).await;
        }
    }
}
