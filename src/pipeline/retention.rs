//! Keeps the database from growing for ever.

use std::time::Duration;

use crate::model::{Timestamp, now};
use crate::store::Store;

/// Deletes, until it is dropped, the events that arrived more than `retention` ago and are neither current nor in a queue.
pub async fn retain(store: Store, retention: Duration) {
    let interval = retention.clamp(Duration::from_secs(1), Duration::from_secs(60));
    loop {
        let cutoff = now().checked_sub(retention).unwrap_or(Timestamp::MIN);
        // The store logs a failure, and the next round tries again.
        if !store.delete_outdated(now(), cutoff).await.unwrap_or(false) {
            tokio::time::sleep(interval).await;
        }
    }
}
