//! Checks of a written entry against its owner's quotas.

use std::sync::Arc;

use super::Transaction;
use crate::broker::quotas::{over_backlog, over_quota};
use crate::engine::routing::Member;
use crate::model::{Entry, EntryMetadata, Id, Result, Status, Subscription, now};

impl Transaction<'_> {
    /// Refuses a new subscription or composition if it takes its owner over the quota `subscriptions`.
    pub fn check_subscription_count(&self, meta @ EntryMetadata { owner, .. }: &EntryMetadata) -> Result<()> {
        match self.after.access.quota(owner).subscriptions {
            Some(limit)
                if meta.is_first_version() && self.after.count_subscriptions_and_compositions(owner) > limit =>
            {
                Err(over_quota(format!(
                    "`{owner}` may have {limit} subscriptions and compositions (the quota `subscriptions`); delete one first"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Checks the count, and refuses a subscription that has just become active if its owner is over the quota
    /// `backlog`.
    pub async fn check_subscription_quotas(&mut self, id: &Id) -> Result<()> {
        let old = self.before.subscriptions.table.get(id);
        let new = self.after.subscriptions.table.require(id)?;
        self.check_subscription_count(&new.meta)?;
        let owner = &new.meta.owner;
        let quota = self.after.access.quota(&new.meta.owner);
        let is_active = |entry: &Arc<Entry<Member<Subscription>>>| entry.spec.status(now()) == Status::Active;
        let Some(limit) = quota.backlog.filter(|_| is_active(new) && !old.is_some_and(is_active)) else {
            return Ok(());
        };
        let backlogs = self.registry.replica.store.backlogs_by_sender().await?;
        if backlogs.iter().any(|(sending_owner, length)| sending_owner == owner && *length > limit) {
            return Err(over_backlog(owner, limit));
        }
        Ok(())
    }
}
