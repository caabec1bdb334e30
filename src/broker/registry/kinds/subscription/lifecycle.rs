//! Renewing, pausing and resuming a subscription.

use crate::broker::registry::Registry;
use crate::broker::registry::checks::validate_expiry;
use crate::broker::registry::entries::ReadPurpose;
use crate::broker::registry::request::{EntryView, Target, Versioned};
use crate::engine::access::Principal;
use crate::engine::routing::{AnyMember, EntryContent, Member, Snapshot, VisibleRegistry};
use crate::model::forms::SubscriptionForm;
use crate::model::{Error, Kind, Result, Subscription, now};

impl Registry {
    /// Gives a subscription a new time of expiry or, with `None`, no expiry. An expired one becomes active again.
    pub async fn renew_subscription(
        &self,
        caller: &Principal,
        target: &Target,
        expires: Option<String>,
    ) -> Result<Versioned<EntryView<SubscriptionForm>>> {
        let renew = move |subscription: &mut Member<Subscription>, _: &VisibleRegistry<'_>| {
            subscription.details.expires = validate_expiry(expires.as_deref(), None)?;
            subscription.details.has_lapsed = false;
            Ok(())
        };
        self.amend_subscription(caller, target, "renewed", renew).await
    }

    /// Pauses or resumes a subscription. One that does not fit its vocabularies any more cannot be resumed.
    pub async fn set_paused(
        &self,
        caller: &Principal,
        target: &Target,
        paused: bool,
    ) -> Result<Versioned<EntryView<SubscriptionForm>>> {
        let id = target.id.clone();
        let set = move |subscription: &mut Member<Subscription>, visible: &VisibleRegistry<'_>| {
            if !paused
                && visible.is_visible(Kind::Subscription, &id)
                && let Err(error) = subscription.validate(visible)
            {
                return Err(Error::conflict(format!(
                    "it no longer fits its vocabularies, so PUT it mended first: {error}"
                )));
            }
            subscription.details.paused = paused;
            subscription.details.change_extras(|extras| extras.over_quota = extras.over_quota.filter(|_| paused));
            Ok(())
        };
        self.amend_subscription(caller, target, if paused { "paused" } else { "resumed" }, set).await
    }

    /// Applies `change` to a subscription, and keeps the rest of it. `action` describes the change in the audit log.
    async fn amend_subscription(
        &self,
        caller: &Principal,
        target: &Target,
        action: &str,
        change: impl Fn(&mut Member<Subscription>, &VisibleRegistry<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Versioned<EntryView<SubscriptionForm>>> {
        caller.require_role_for(Kind::Subscription)?;
        let id = target.id.clone();
        let author = caller.clone();
        let build = move |snapshot: &Snapshot| {
            let previous = &snapshot.subscriptions.table.require(&id)?.spec;
            let mut subscription = previous.clone();
            change(&mut subscription, &snapshot.visible_to(snapshot.access.caller_reader(&author)))?;
            subscription.details.continue_run_from(previous, now());
            Ok(EntryContent::Subscription(subscription))
        };
        let (mut transaction, content) = self.compile_and_begin(caller, Kind::Subscription, &target.id, build).await?;
        transaction.require_changeable(caller, Kind::Subscription, target)?;
        transaction.set_audit_reason(format!("requested: {action}"));
        transaction.rewrite(Kind::Subscription, &target.id, Some(content))?;
        transaction.check_subscription_quotas(&target.id).await?;
        self.read(caller, transaction.commit().await?, &target.id, ReadPurpose::Changed).await
    }
}
