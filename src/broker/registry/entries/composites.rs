//! Letting the compositions catch up before a subscription changes.

use std::time::{Duration, Instant};

use crate::broker::registry::Registry;
use crate::engine::access::Principal;
use crate::model::{Entry, EntryMetadata, Id, Kind, Position, Result};
use crate::storage::CompositionBacklog;

/// A change stops waiting once the compositions have made no progress for this long.
const MAX_STALL: Duration = Duration::from_secs(10);

const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Registry {
    /// If the entry is a subscription that may get composites, waits until the compositions have read all accepted
    /// events.
    ///
    /// A composite is routed when it fires, which is later than its events were accepted. Without the wait, the change
    /// would take away composites that the subscription was owed.
    pub(in crate::broker::registry) async fn wait_for_composites(
        &self,
        caller: &Principal,
        kind: Kind,
        id: &Id,
    ) -> Result<()> {
        let snapshot = self.replica.cached();
        let Some(Entry { meta, spec }) = snapshot.subscriptions.table.get(id).map(|entry| &**entry) else {
            return Ok(());
        };
        let serves_it = |composition: &EntryMetadata| {
            composition.owner == meta.owner || snapshot.access.is_owned_by_admin(composition)
        };
        let may_get_composites = kind == Kind::Subscription
            && spec.sources.is_none()
            && !spec.paused
            && snapshot.compositions.table.iter().any(|entry| serves_it(&entry.meta));
        if !may_get_composites || caller.require_owner_or_admin(kind, meta).is_err() {
            return Ok(());
        }
        let CompositionBacklog { count: mut waiting, last } =
            self.replica.store.composition_backlog(Position(i64::MAX)).await?;
        let mut last_progress = Instant::now();
        while waiting > 0 && last_progress.elapsed() < MAX_STALL {
            tokio::time::sleep(POLL_INTERVAL).await;
            let left = self.replica.store.composition_backlog(last).await?.count;
            if left < waiting {
                waiting = left;
                last_progress = Instant::now();
            }
        }
        Ok(())
    }
}
