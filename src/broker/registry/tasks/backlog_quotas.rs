//! Enforcing the quota on the number of an owner's queued notifications.

use std::sync::Arc;

use hashbrown::HashSet;

use crate::broker::registry::Registry;
use crate::engine::routing::{EntryContent, Member};
use crate::model::{Entry, Kind, Owner, Result, Status, Subscription, now};

impl Registry {
    /// Whether the owner was over their backlog quota when [`Self::enforce_backlog_quotas`] last counted.
    pub fn is_over_backlog(&self, owner: &Owner) -> bool {
        self.quotas.over_backlog.load().contains(owner)
    }

    /// Counts the backlogs, and pauses the subscriptions of the owners who are over their quota.
    ///
    /// Refusing publications instead would let any subscriber stop a source, and reveal the subscriber to its owner.
    pub async fn enforce_backlog_quotas(&self) -> Result<()> {
        let snapshot = self.replica.cached();
        let quotas = snapshot.access.records.values().map(|entry| entry.spec.quota);
        let mut over_quota_owners = HashSet::new();
        if quotas.chain([snapshot.access.policy.default_quota]).any(|quota| quota.backlog.is_some()) {
            let is_over = |(owner, length): &(Owner, u64)| {
                snapshot.access.quota(owner).backlog.is_some_and(|limit| *length > limit)
            };
            over_quota_owners.extend(
                self.replica.store.backlogs_by_sender().await?.into_iter().filter(is_over).map(|(owner, _)| owner),
            );
        }
        let over_quota_owners = Arc::new(over_quota_owners);
        self.quotas.over_backlog.store(Arc::clone(&over_quota_owners));
        let must_pause = |entry: &&Arc<Entry<Member<Subscription>>>| {
            over_quota_owners.contains(&entry.meta.owner)
                && !entry.meta.owner.is_peer()
                && entry.spec.status(now()) == Status::Active
        };
        if over_quota_owners.is_empty()
            || !snapshot.subscriptions.table.iter_after(None).any(|entry| must_pause(&entry))
        {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        transaction.set_audit_reason("paused, as its owner's backlog is over their quota");
        for entry in Arc::clone(&transaction.before).subscriptions.table.iter_after(None).filter(must_pause) {
            let mut details = Subscription { paused: true, ..entry.spec.details.clone() };
            details.change_extras(|extras| extras.over_quota = Some(now()));
            let paused = EntryContent::Subscription(Member { details, ..entry.spec.clone() });
            transaction.rewrite(Kind::Subscription, &entry.meta.id, Some(paused))?;
        }
        transaction.commit().await.map(drop)
    }
}
