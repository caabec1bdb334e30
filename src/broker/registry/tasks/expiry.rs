//! Ending subscriptions and standing queries whose `expires` has passed.

use std::sync::Arc;

use crate::broker::registry::Registry;
use crate::engine::routing::{EntryContent, Member, Snapshot};
use crate::model::{Entry, Kind, Result, Subscription, now};

/// Keeps each transaction short.
const MAX_EXPIRED_PER_TRANSACTION: usize = 100;

impl Registry {
    /// Marks expired subscriptions, which ends their routes, and deletes those that are transient.
    ///
    /// A subscription stops matching at its time of expiry, however late this runs.
    pub async fn expire_subscriptions(&self) -> Result<()> {
        while self.replica.cached().subscriptions.due_to_lapse(now()).next().is_some() {
            let mut transaction = self.begin(None).await?;
            transaction.set_audit_reason("it expired");
            let before = Arc::clone(&transaction.before);
            for Entry { meta, spec } in before.subscriptions.due_to_lapse(now()).take(MAX_EXPIRED_PER_TRANSACTION) {
                let lapsed =
                    Member { details: Subscription { has_lapsed: true, ..spec.details.clone() }, ..spec.clone() };
                transaction.rewrite(
                    Kind::Subscription,
                    &meta.id,
                    (!spec.is_transient).then_some(EntryContent::Subscription(lapsed)),
                )?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Deletes the standing queries that have expired.
    pub(super) async fn expire_standing_queries(&self) -> Result<()> {
        let expired = |snapshot: &Arc<Snapshot>| {
            snapshot
                .queries
                .iter_after(None)
                .filter(|it| it.spec.has_expired())
                .map(|it| it.meta.id.clone())
                .collect::<Vec<_>>()
        };
        if expired(&self.replica.cached()).is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        transaction.set_audit_reason("it expired");
        expired(&transaction.before).iter().try_for_each(|id| transaction.rewrite(Kind::Query, id, None))?;
        transaction.commit().await.map(drop)
    }
}
