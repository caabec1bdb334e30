//! A subscription's life after it is written: renewing, pausing, resuming and expiring.

use std::sync::Arc;

use super::entries::Occasion;
use super::{EntryView, Registry, SubscriptionForm, Target, Versioned};
use crate::engine::access::Principal;
use crate::engine::routing::{AnyMember, EntryContent, Member, Snapshot, VisibleRegistry};
use crate::model::{Entry, Error, Kind, Result, Subscription, Timestamp, now, parse_expiry};

/// Keeps each transaction that ends subscriptions short.
const MAX_LAPSING: usize = 100;

/// An end that is past is refused, unless it is the one that the entry has.
pub(super) fn expiry(text: Option<&str>, current: Option<Timestamp>) -> Result<Option<Timestamp>> {
    let now = now();
    match text.map(|text| parse_expiry(text, now)).transpose().map_err(|error| error.in_field("expires"))? {
        Some(end) if end <= now && Some(end) != current => {
            Err(Error::invalid(format!("{end} is past; the time is {now}")).in_field("expires"))
        }
        end => Ok(end),
    }
}

impl Registry {
    /// Gives a subscription a new end, or with `None` no end. One that has expired comes back to life.
    pub async fn renew_subscription(
        &self,
        caller: &Principal,
        target: &Target,
        expires: Option<String>,
    ) -> Result<Versioned<EntryView<SubscriptionForm>>> {
        let renew = move |subscription: &mut Member<Subscription>, _: &VisibleRegistry<'_>| {
            subscription.details.expires = expiry(expires.as_deref(), None)?;
            subscription.details.has_lapsed = false;
            Ok(())
        };
        self.amend(caller, target, "renewed", renew).await
    }

    pub async fn set_paused(
        &self,
        caller: &Principal,
        target: &Target,
        paused: bool,
    ) -> Result<Versioned<EntryView<SubscriptionForm>>> {
        let id = target.id.clone();
        let set = move |subscription: &mut Member<Subscription>, seen: &VisibleRegistry<'_>| {
            if !paused
                && seen.is_visible(Kind::Subscription, &id)
                && let Err(error) = subscription.validate(seen)
            {
                return Err(Error::conflict(format!(
                    "it no longer fits its vocabularies, so PUT it mended first: {error}"
                )));
            }
            subscription.details.paused = paused;
            subscription.details.change_extras(|extras| extras.over_quota = extras.over_quota.filter(|_| paused));
            Ok(())
        };
        self.amend(caller, target, if paused { "paused" } else { "resumed" }, set).await
    }

    async fn amend(
        &self,
        caller: &Principal,
        target: &Target,
        what: &str,
        change: impl Fn(&mut Member<Subscription>, &VisibleRegistry<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Versioned<EntryView<SubscriptionForm>>> {
        caller.require_role_for(Kind::Subscription)?;
        let id = target.id.clone();
        let author = caller.clone();
        let build = move |snapshot: &Snapshot| {
            let previous = &snapshot.subscriptions.table.require(&id)?.spec;
            let mut subscription = previous.clone();
            change(&mut subscription, &snapshot.visible_to(snapshot.access.caller_reader(&author)))?;
            subscription.details.continue_pattern_from(previous, now());
            Ok(EntryContent::Subscription(subscription))
        };
        let (mut transaction, item) = self.begin_with(caller, Kind::Subscription, &target.id, build).await?;
        transaction.existing(caller, Kind::Subscription, target)?;
        transaction.because(format!("requested: {what}"));
        transaction.rewrite(Kind::Subscription, &target.id, Some(item))?;
        transaction.check_quota(&target.id).await?;
        self.read(caller, transaction.commit().await?, &target.id, Occasion::Change).await
    }

    /// Ends the routes of the subscriptions that have expired. They stopped matching when they did.
    pub async fn expire_subscriptions(&self) -> Result<()> {
        while self.replica.cached().subscriptions.due_to_lapse(now()).next().is_some() {
            let mut transaction = self.begin(None).await?;
            transaction.because("it expired");
            let before = Arc::clone(&transaction.before);
            for Entry { meta, spec } in before.subscriptions.due_to_lapse(now()).take(MAX_LAPSING) {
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
}
