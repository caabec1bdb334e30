//! The quotas that the registry enforces: on subscriptions, and on their backlog.

use std::sync::Arc;

use hashbrown::HashSet;

use super::Registry;
use super::transaction::Transaction;
use crate::broker::quotas::{over_backlog, over_quota};
use crate::engine::routing::{EntryContent, Member};
use crate::model::{Entry, EntryMetadata, Id, Kind, Owner, Result, Status, Subscription, now};

impl Registry {
    /// As it was last counted.
    pub fn is_over_backlog(&self, owner: &Owner) -> bool {
        self.quotas.over_backlog.load().contains(owner)
    }

    /// Pauses the subscriptions of those whose backlog is over their quota. Refusing the publisher instead would
    /// let any subscriber stop a source, and tell its owner of them.
    pub async fn enforce_backlog_quotas(&self) -> Result<()> {
        let snapshot = self.replica.cached();
        let quotas = snapshot.access.records.values().map(|entry| entry.spec.quota);
        let mut over = HashSet::new();
        if quotas.chain([snapshot.access.policy.default_quota]).any(|quota| quota.backlog.is_some()) {
            let is_over = |(owner, length): &(Owner, u64)| {
                snapshot.access.quota(owner).backlog.is_some_and(|most| *length > most)
            };
            over.extend(
                self.replica.store.backlogs_by_sender().await?.into_iter().filter(is_over).map(|(owner, _)| owner),
            );
        }
        let over = Arc::new(over);
        self.quotas.over_backlog.store(Arc::clone(&over));
        let is_due = |entry: &&Arc<Entry<Member<Subscription>>>| {
            over.contains(&entry.meta.owner)
                && !entry.meta.owner.is_peer()
                && entry.spec.status(now()) == Status::Active
        };
        if over.is_empty() || !snapshot.subscriptions.table.iter_after(None).any(|entry| is_due(&entry)) {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        transaction.because("paused, as its owner's backlog is over their quota");
        for entry in Arc::clone(&transaction.before).subscriptions.table.iter_after(None).filter(is_due) {
            let mut details = Subscription { paused: true, ..entry.spec.details.clone() };
            details.change_extras(|extras| extras.over_quota = Some(now()));
            let paused = EntryContent::Subscription(Member { details, ..entry.spec.clone() });
            transaction.rewrite(Kind::Subscription, &entry.meta.id, Some(paused))?;
        }
        transaction.commit().await.map(drop)
    }
}

impl Transaction<'_> {
    /// Refuses a subscription or a composition that is new, and one too many for its owner.
    pub(super) fn check_count(&self, meta @ EntryMetadata { owner, .. }: &EntryMetadata) -> Result<()> {
        match self.after.access.quota(owner).subscriptions {
            Some(most) if meta.is_first_version() && self.after.count_subscriptions_and_compositions(owner) > most => {
                Err(over_quota(format!(
                    "`{owner}` may have {most} subscriptions and compositions (the quota `subscriptions`); delete one first"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a subscription that is new or newly active, and past its owner's quota.
    pub(super) async fn check_quota(&mut self, id: &Id) -> Result<()> {
        let old = self.before.subscriptions.table.get(id);
        let new = self.after.subscriptions.table.require(id)?;
        self.check_count(&new.meta)?;
        let owner = &new.meta.owner;
        let quota = self.after.access.quota(&new.meta.owner);
        let is_active = |entry: &Arc<Entry<Member<Subscription>>>| entry.spec.status(now()) == Status::Active;
        let Some(most) = quota.backlog.filter(|_| is_active(new) && !old.is_some_and(is_active)) else { return Ok(()) };
        let backlogs = self.registry.replica.store.backlogs_by_sender().await?;
        if backlogs.iter().any(|(sender, length)| sender == owner && *length > most) {
            return Err(over_backlog(owner, most));
        }
        Ok(())
    }
}
