//! Subscriptions: which events are wanted, from which sources, for which consumers, and for how long.
//!
//! This file converts between the form and the stored subscription. [`routing`](crate::engine::routing) compiles and
//! matches its conditions.

mod activity;
mod lifecycle;
mod temporary;

use indexmap::IndexSet;

pub use self::temporary::add_temporary_subscription;
use super::faults::fault_warning;
use super::input::check_history;
use crate::broker::registry::Registry;
use crate::broker::registry::checks::{check_terms, validate_expiry, validate_place};
use crate::broker::registry::entries::{BuildContext, MemberBuildContext, MemberForm, ViewContext};
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Principal, is_open_to};
use crate::engine::filter::{ParseContext, SubscriptionFilter};
use crate::engine::routing::{Member, Snapshot, VisibleRegistry, why_scanned};
use crate::model::forms::{Activity, SubscriptionForm};
use crate::model::{
    Alert, Entry, Error, Id, Json, Kind, Marking, Recipients, Result, RowPattern, Status, Subscription,
    SubscriptionExtras, Timestamp, VocabularyKind, now, parse_start,
};

/// From when a subscription gets past events, and whether it is still to get them.
struct ReplayStart {
    since: Option<Timestamp>,
    is_replaying: bool,
}

/// Removes a list's repeats. An empty list is refused, as it would silently deliver nothing.
fn require_distinct<T: Eq + std::hash::Hash>(items: Vec<T>, field: &str, advice: &str) -> Result<Vec<T>> {
    if items.is_empty() {
        return Err(Error::invalid(format!("`{field}` is empty, so nothing would be delivered; {advice}")));
    }
    Ok(items.into_iter().collect::<IndexSet<_>>().into_iter().collect())
}

/// Parses `since`. A `PUT` with the time that the subscription has already does not replay it again.
fn validate_since(text: Option<&str>, current: Option<&SubscriptionExtras>) -> Result<ReplayStart> {
    let now = now();
    match (text.map(|text| parse_start(text, now)).transpose().map_err(|error| error.in_field("since"))?, current) {
        (Some(since), _) if since > now => {
            Err(Error::invalid(format!("{since} is still to come; the time is {now}")).in_field("since"))
        }
        (since, Some(current)) if since == current.since => {
            Ok(ReplayStart { since, is_replaying: current.is_replaying })
        }
        (since, _) => Ok(ReplayStart { since, is_replaying: since.is_some() }),
    }
}

/// Returns the level as the policy spells it, if the subscription's owner is cleared for it.
fn validate_up_to(level: &str, visible: &VisibleRegistry<'_>) -> Result<String> {
    let level = visible.snapshot.access.policy.level(level)?.clone();
    match visible.reader.passes(&Marking { classification: Some(level.clone()), ..Marking::default() }) {
        true => Ok(level),
        false => Err(Error::forbidden(format!(
            "{level} is above the clearance of `{}`, as their token or principal record and the caller's own give it",
            visible.reader.name
        ))),
    }
}

impl SubscriptionForm {
    /// The vocabulary that `vocabulary` or the filter's own text names. If both name one, they must agree.
    fn effective_vocabulary(
        &self,
        BuildContext { visible, limits, .. }: &MemberBuildContext<'_, Subscription>,
    ) -> Result<Option<Id>> {
        let Some(text) = &self.filter else { return Ok(self.vocabulary.clone()) };
        let joins = &Vec::from_iter(self.join.keys().map(String::as_str));
        let Some(name) =
            SubscriptionFilter::parse(text, ParseContext { joins, ..ParseContext::plain(limits) })?.vocabulary
        else {
            return Ok(self.vocabulary.clone());
        };
        let known = [name.as_str(), name.trim_end_matches(".xml")]
            .into_iter()
            .filter_map(|name| name.parse().ok())
            .find(|id| visible.snapshot.vocabulary(id).is_some());
        match (known, &self.vocabulary) {
            (Some(named), Some(given)) if named != *given => {
                Err(Error::invalid(format!("it is over `{named}`, and `vocabulary` is `{given}`")))
            }
            (None, None) => visible.vocabulary_of_kind(&name.parse()?, VocabularyKind::Data).map(|_| None),
            (named, given) => Ok(named.or(given.clone())),
        }
    }
}

impl MemberForm for SubscriptionForm {
    type Details = Subscription;

    fn build_details(self, context: &MemberBuildContext<'_, Subscription>) -> Result<Subscription> {
        let has_a_query = self.sparql.is_some()
            || self.filter.is_some()
            || self.vocabulary.is_some()
            || self.select.is_some()
            || self.pattern.is_some()
            || self.body.is_some()
            || self.deliver_as.is_some()
            || !self.by.is_empty()
            || self.window.is_some();
        if self.compiled.is_some() && !has_a_query {
            return Err(Error::invalid(
                "`compiled` is read-only; give the query as `sparql`, or leave both out to match every event",
            ));
        }
        if !self.namespaces.is_empty()
            && self.xpath.is_none()
            && self.producer.as_ref().is_none_or(|it| it.xpath.is_none())
        {
            return Err(Error::invalid(
                "`namespaces` are for `xpath`; a `topic` has its namespace in braces, and `sparql` has PREFIX",
            ));
        }
        let previous = context.previous.map(|entry| &entry.spec.details);
        let expires = validate_expiry(self.expires.as_deref(), previous.and_then(|previous| previous.expires))?;
        let paused = match self.status {
            Some(Status::Paused) => true,
            Some(Status::Active) => false,
            Some(Status::Expired) | None => previous.is_some_and(|previous| previous.paused),
        };
        let up_to = self
            .up_to
            .as_deref()
            .map(|level| validate_up_to(level, &context.visible))
            .transpose()
            .map_err(|error| error.in_field("up_to"))?;
        if self.within.is_some() && self.pattern.is_none() {
            return Err(Error::invalid("`within` is the longest time of a match of a `pattern`, and there is none"));
        }
        let ReplayStart { since, is_replaying } =
            validate_since(self.since.as_deref(), previous.map(Subscription::extras))?;
        let alert = Alert {
            by: self.by.clone(),
            hold: self.hold,
            clear: self.clear.clone(),
            throttle: self.throttle,
            window: self.window,
            every: self.every,
            having: self.having.clone(),
            ..Alert::default()
        };
        let mut details = Subscription {
            vocabulary: self.effective_vocabulary(context).map_err(|error| error.in_field("filter"))?,
            consumers: match self.consumers {
                Recipients::Named(ids) => {
                    Recipients::of(require_distinct(ids.to_vec(), "consumers", "name a consumer, or give \"*\"")?)
                }
                all => all,
            },
            sources: self
                .sources
                .map(|ids| require_distinct(ids, "sources", "leave it out to listen to all").map(Box::from))
                .transpose()?,
            subscriber: self.subscriber,
            filter: self.filter.map(Box::from),
            sparql: self.sparql.map(Box::from),
            topic: self.topic.map(Box::from),
            is_transient: self.is_transient,
            expires,
            paused,
            extras: SubscriptionExtras {
                xpath: self.xpath,
                namespaces: self.namespaces,
                producer: self.producer,
                select: self
                    .select
                    .map(|items| require_distinct(items, "select", "leave it out to get the whole record"))
                    .transpose()?,
                join: self.join,
                area: validate_place("area", self.area.as_ref())?,
                max_age: self.max_age,
                qos: self.qos.map(|qos| Json::new(&qos)),
                up_to,
                pattern: self.pattern.map(|text| RowPattern { text, within: self.within, run: 0, trouble: None }),
                alert: (!alert.is_empty() || self.finds_changes).then(|| alert.into()),
                changes: self
                    .changes
                    .map(|changes| require_distinct(changes, "changes", "leave it out to get all"))
                    .transpose()?
                    .unwrap_or_default(),
                body: self.body.as_ref().map(Json::new),
                deliver_as: self.deliver_as,
                since,
                is_replaying,
                mode: self.mode.unwrap_or_default(),
                declaration: None,
                over_quota: previous.and_then(|previous| previous.extras().over_quota).filter(|_| paused),
            }
            .if_any(),
            has_lapsed: previous.is_some_and(|previous| previous.has_lapsed && previous.expires == expires),
        };
        if let Some(previous) = previous {
            details.continue_run_from(previous, now());
        }
        Ok(details)
    }

    fn check_access(subscription: &Member<Subscription>, context: &MemberBuildContext<'_, Subscription>) -> Result<()> {
        check_terms(subscription, &context.visible, context.limits)?;
        subscription.check_join_names()?;
        check_history(subscription, context.visible.snapshot)
    }

    async fn after_write(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        transaction.check_subscription_quotas(&target.id).await
    }

    async fn add_runtime_state(
        forms: &mut [Self],
        registry: &Registry,
        caller: &Principal,
        snapshot: &Snapshot,
    ) -> Result<()> {
        registry.add_activity(caller, snapshot, forms).await
    }

    fn show_details(
        entry @ Entry { meta, spec }: &Entry<Member<Subscription>>,
        ViewContext { caller, visible, .. }: &ViewContext<'_>,
    ) -> Self {
        let owner = visible.snapshot.access.entry_reader(meta).as_if_active();
        let is_owner_or_admin = caller.require_owner_or_admin(Kind::Subscription, meta).is_ok();
        let is_unshared = |id: &&Id| {
            visible.is_visible(Kind::Consumer, id)
                && visible.snapshot.consumers.get(id).is_some_and(|consumer| !is_open_to(consumer, &owner))
        };
        let SubscriptionExtras {
            xpath,
            namespaces,
            producer,
            select,
            join,
            area,
            max_age,
            qos,
            up_to,
            over_quota,
            pattern,
            alert,
            changes,
            body,
            deliver_as,
            since,
            is_replaying,
            mode,
            declaration: _,
        } = spec.extras().clone();
        let Alert { by, hold, clear, throttle, window, every, having, trouble, .. } = *alert.unwrap_or_default();
        let trouble = fault_warning(pattern.as_ref().map_or(&trouble, |pattern| &pattern.trouble).as_ref(), visible);
        let over_quota = over_quota.map(|time| format!("it was paused at {time}, as its owner's backlog was over their quota; resume it when the queues are shorter"));
        let unshared = spec.consumers.named().iter().filter(is_unshared);
        let filter_as_sparql = spec.plan.filter.as_ref().map(|filter| filter.to_sparql(visible));
        let Subscription { subscriber, consumers, sources, vocabulary, filter, sparql, topic, expires, .. } =
            spec.details.clone();
        let [filter, sparql, topic] = [filter, sparql, topic].map(|text| text.map(String::from));
        Self {
            compiled: match (&sparql, filter_as_sparql) {
                (Some(query), Some(filter)) => {
                    Some(format!("{query}\n\n# This must match too:\n# {}", filter.replace('\n', "\n# ")))
                }
                (query, filter) => filter.or(query.clone()),
            },
            consumers,
            subscriber,
            sources: sources.map(Vec::from),
            vocabulary,
            filter,
            sparql,
            topic,
            xpath,
            namespaces,
            producer,
            select,
            join,
            area: area.as_ref().map(Json::value),
            max_age,
            qos: qos.and_then(|qos| serde_json::from_str(qos.text()).ok()),
            up_to,
            mode: Some(mode).filter(|mode| !mode.is_mixed()),
            within: pattern.as_ref().and_then(|pattern| pattern.within),
            pattern: pattern.map(|pattern| pattern.text),
            by,
            hold,
            clear,
            throttle,
            window,
            every,
            having,
            changes: Some(changes).filter(|changes| !changes.is_empty()),
            body: body.as_ref().map(Json::value),
            deliver_as,
            since: since.map(|since| since.to_string()),
            replaying: since.map(|_| is_replaying),
            expires: expires.map(|end| end.to_string()),
            // A peer's subscription has no `activity`, as a link's queue does not record which subscription an event
            // matched.
            activity: (is_owner_or_admin && !meta.owner.is_peer()).then(Activity::default),
            status: Some(if spec.is_catching_up() { Status::Active } else { spec.status(now()) }),
            warnings: unshared
                .map(|id| format!("the consumer `{id}` is no longer `shared`, so it gets nothing"))
                .chain(over_quota)
                .chain(trouble)
                .chain(check_history(spec, visible.snapshot).err().map(|error| error.detail))
                .chain(why_scanned(spec).map(str::to_owned))
                .chain(visible.query_warnings(entry))
                .chain(is_owner_or_admin.then(|| visible.no_route_warning(entry)).flatten())
                .collect(),
            ..Self::default()
        }
    }
}
