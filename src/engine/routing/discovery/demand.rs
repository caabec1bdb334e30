//! Demand: the part of a source's offer that each subscription wants, and the notices of when that changes.
//!
//! For example, a source offers `altitude BETWEEN 0 AND 9000`, and a subscription filters on `altitude > 5000`. The
//! demand is then the altitudes from 5000 to 9000, so the publisher knows that it need not produce the others.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::notice::notice_event;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, Extent, Region};
use crate::engine::routing::entries::{SourceEntry, SubscriptionEntry};
use crate::engine::routing::journal::Journal;
use crate::engine::routing::routes::{CandidateRoute, RouteConstraint};
use crate::engine::routing::snapshot::{Snapshot, VisibleRegistry};
use crate::model::{EventKind, Id, Json, Key, Label, Limits, Period, RemoteSource, Result, Status, now};

/// A page ends after this many subscriptions, even if it has fewer demands than its limit.
const MAX_TRIED_PER_PAGE: usize = 100_000;

/// The part of a data source's offer that one subscription wants.
#[derive(PartialEq, Serialize, ToSchema)]
pub struct Demand {
    source: Id,
    subscription: Id,
    /// The values that are wanted, by field: the source's offer, narrowed by the subscription's filter and by the
    /// constraints on its routes.
    wants: BTreeMap<String, Extent>,
    /// The subscription's `qos`. The fields `area`, `max_age`, `topic` and `filter` are also copied from the
    /// subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    qos: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    area: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_age: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter: Option<Box<str>>,
    /// The URLs of the subscription's consumers that are `direct`. Only the source's owner sees them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    addresses: Vec<String>,
    #[serde(skip)]
    label: Label,
}

impl CandidateRoute<'_> {
    /// A region that contains every record of the source's offer that can take this route.
    fn region(&self, budgets: &mut OwnerBudgets<'_>) -> Region {
        let source = &self.source.spec;
        let knowledge = self.knowledge();
        let context = self.eval_context(&knowledge, Availability::Pending, None);
        let outline = source.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id)).map(|it| &it.outline);
        let offer = source.plan.offer.as_ref().map(|offer| RouteConstraint::new(self.source, offer));

        // A condition on another vocabulary is ignored, even if its fields have the same names as the source's.
        let conditions = offer
            .into_iter()
            .chain(
                self.subscription_filter()
                    .filter(|_| !self.subscription.is_some_and(|it| it.spec.plan.needs_failing_records())),
            )
            .chain(self.constraints())
            .filter(|it| it.filter.paths.applies_to_vocabulary(source.vocabulary.as_ref()));
        conditions.fold(Region::everything(), |region, RouteConstraint { author, member, filter }| {
            let context =
                context.with_hidden_parties_as(self.parties_hidden_from(author, member), Availability::Pending);
            budgets.evaluate(&author.owner, || filter.narrow(&region, &context, outline)).unwrap_or(region)
        })
    }
}

impl VisibleRegistry<'_> {
    /// One subscription's demand, over the routes that the reader may see. `None` if none of them lets any part of the
    /// offer through.
    fn demand(
        &self,
        source: &SourceEntry,
        subscription: &SubscriptionEntry,
        budgets: &mut OwnerBudgets<'_>,
    ) -> Option<Demand> {
        let snapshot = self.snapshot;
        let spec = &subscription.spec;
        let is_its_origin = |remote: &RemoteSource| subscription.meta.owner.peer().as_ref() == Some(&remote.node);
        if !spec.listens_to(&source.meta.id) || source.spec.mirrors.as_deref().is_some_and(is_its_origin) {
            return None;
        }
        let mut all = Region::default();
        let mut label = Label::default();
        let mut addresses = BTreeSet::new();
        for consumer in snapshot.consumers_of(subscription) {
            let candidate = snapshot.candidate_route(source, Some(subscription), consumer).observed_by(&self.reader);
            if !(self.reader.passes(&candidate.label()) && candidate.has_active_source()) {
                continue;
            }
            let mut region_of = |it: &CandidateRoute<'_>| {
                it.is_route(budgets).then(|| it.region(budgets)).filter(|region| !region.is_empty())
            };
            let of_knowledge =
                candidate.label_needed_for(|it| region_of(it).map(|region| serde_json::json!(region.field_extents())));
            label = snapshot.join_labels(&label, &of_knowledge);
            let Some(region) = region_of(&candidate) else { continue };
            all = all.or(region);
            label = snapshot.join_labels(&label, &candidate.label());
            addresses.extend(candidate.address_for(self.reader.name));
        }
        (!all.is_empty()).then(|| Demand {
            source: source.meta.id.clone(),
            subscription: subscription.meta.id.clone(),
            wants: all.field_extents(),
            qos: spec.extras().qos.as_ref().map(Json::value),
            area: spec.extras().area.as_ref().filter(|_| !spec.plan.needs_failing_records()).map(Json::value),
            max_age: spec.extras().max_age.as_ref().map(Period::to_string),
            topic: spec.topic.clone(),
            filter: spec.filter.clone().filter(|_| !spec.plan.needs_failing_records()),
            addresses: addresses.into_iter().collect(),
            label,
        })
    }

    /// One page of the demands on a source, in the order of the subscriptions' ids. It also returns the id after which
    /// the next page starts, if there is one.
    pub fn demands(
        &self,
        source: &Id,
        after: Option<&Id>,
        limit: usize,
        limits: &Limits,
    ) -> Result<(Vec<Demand>, Option<Id>)> {
        let source = self.snapshot.sources.require(source)?;
        let mut budgets = OwnerBudgets::new(limits);
        let now = now();
        let mut found = Vec::new();
        let mut last = None::<&Id>;
        for (tried, subscription) in self.snapshot.subscriptions.table.iter_after(after).enumerate() {
            let demand = (subscription.spec.status(now) == Status::Active)
                .then(|| self.demand(source, subscription, &mut budgets))
                .flatten();
            if tried == MAX_TRIED_PER_PAGE || (demand.is_some() && found.len() == limit) {
                return Ok((found, last.cloned()));
            }
            found.extend(demand);
            last = Some(&subscription.meta.id);
        }
        Ok((found, None))
    }
}

impl Snapshot {
    /// Writes a notice if one subscription's demand on a source differs between `before` and this snapshot. The notice
    /// goes to the `notify` consumers of the source and of its publisher. A source without an offer has no demand.
    pub(super) fn write_demand_notices(
        &self,
        before: &Self,
        source: Key,
        subscription: Key,
        journal: &mut Journal,
        budgets: &mut OwnerBudgets<'_>,
    ) {
        let Some(entry) = self.sources.by_key(source) else { return };
        let publisher = self.publisher_of(entry).map(|it| &it.spec.profile);
        let named: BTreeSet<_> =
            [&entry.spec.profile].into_iter().chain(publisher).filter_map(|it| it.notify.as_ref()).collect();
        for listener in named.into_iter().filter_map(|id| self.consumers.get(id)) {
            let [old, new] = [before, self].map(|snapshot| {
                let source = snapshot.sources.by_key(source).filter(|it| it.spec.offer.is_some())?;
                let reader = snapshot.access.entry_reader(&snapshot.consumers.by_key(listener.meta.key)?.meta);
                snapshot.visible_to(reader).demand(source, snapshot.subscriptions.table.by_key(subscription)?, budgets)
            });
            let (kind, demand) = match (old, new) {
                (None, Some(is)) => (EventKind::DemandAdded, is),
                (Some(was), Some(is)) if was != is => (EventKind::DemandChanged, is),
                (Some(was), None) => (EventKind::DemandRemoved, was),
                _ => continue,
            };
            self.send_notice(notice_event(kind, entry, &demand, &demand.label), listener, journal);
        }
    }
}
