//! What each subscription wants of what a source offers, and the notices of when that changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::notices::notice;
use super::snapshot::any;
use super::subscriptions::SubscriptionEntry;
use super::way::{SourceEntry, Way};
use super::{Journal, Snapshot, VisibleRegistry};

use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, Extent, Region};
use crate::model::{EventKind, Id, Json, Key, Label, Limits, Period, RemoteSource, Result, Status, now};

/// A page ends here even if it is short.
const MAX_TRIED: usize = 100_000;

/// One subscription's wish for a source's events.
#[derive(PartialEq, Serialize, ToSchema)]
pub struct Demand {
    source: Id,
    subscription: Id,
    /// By field: the offer, as far as the filter and the constraints on the way let it through.
    wants: BTreeMap<String, Extent>,
    /// This and the next four are the subscription's.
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
    /// For the source's owner, the URLs of those of its consumers that are `direct`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    addresses: Vec<String>,
    #[serde(skip)]
    label: Label,
}

impl Way<'_> {
    /// A region that holds all of the offer that may take this way.
    fn region(&self, purse: &mut OwnerBudgets<'_>) -> Region {
        let source = &self.source.spec;
        let situation = self.situation(Availability::Pending, None);
        let outline = source.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id)).map(|it| &it.outline);
        let offer = source.plan.offer.as_ref().map(|offer| (any(self.source), offer));
        let filter = self.subscription.and_then(|entry| Some((any(entry), entry.spec.plan.filter.as_deref()?)));
        // Another vocabulary's fields are not the source's, even where their names are.
        let conditions = offer
            .into_iter()
            .chain(filter)
            .chain(self.constraints())
            .filter(|(_, it)| it.paths.applies_to_vocabulary(source.vocabulary.as_ref()));
        conditions.fold(Region::everything(), |region, (author, condition)| {
            let situation = situation.with_hidden_parties_as(self.hidden_from(author), Availability::Pending);
            purse.evaluate(&author.0.owner, || condition.narrow(&region, &situation, outline)).unwrap_or(region)
        })
    }
}

impl VisibleRegistry<'_> {
    /// Over the routes that the reader sees. `None` if none lets anything of the offer through.
    fn demand(
        &self,
        source: &SourceEntry,
        subscription: &SubscriptionEntry,
        purse: &mut OwnerBudgets<'_>,
    ) -> Option<Demand> {
        let snapshot = self.snapshot;
        let spec = &subscription.spec;
        let is_its_origin = |whence: &RemoteSource| subscription.meta.owner.peer().as_ref() == Some(&whence.node);
        if !spec.listens_to(&source.meta.id) || source.spec.mirrors.as_deref().is_some_and(is_its_origin) {
            return None;
        }
        let mut all = Region::default();
        let mut label = Label::default();
        let mut addresses = BTreeSet::new();
        for consumer in snapshot.consumers_of(subscription) {
            let way = snapshot.way(source, Some(subscription), consumer);
            let is_open = self.reader.passes(&way.label()) && way.has_active_source() && way.is_route(purse);
            let Some(region) = is_open.then(|| way.region(purse)).filter(|region| !region.is_empty()) else { continue };
            all = all.or(region);
            label = snapshot.join_labels(&label, &way.label());
            addresses.extend(way.address_for(self.reader.name));
        }
        (!all.is_empty()).then(|| Demand {
            source: source.meta.id.clone(),
            subscription: subscription.meta.id.clone(),
            wants: all.field_extents(),
            qos: spec.extras().qos.as_ref().map(Json::value),
            area: spec.extras().area.as_ref().map(Json::value),
            max_age: spec.extras().max_age.as_ref().map(Period::to_string),
            topic: spec.topic.clone(),
            filter: spec.filter.clone(),
            addresses: addresses.into_iter().collect(),
            label,
        })
    }

    /// A page, in the order of the subscriptions' ids, and the id after which the next starts.
    pub fn demands(
        &self,
        source: &Id,
        after: Option<&Id>,
        most: usize,
        limits: &Limits,
    ) -> Result<(Vec<Demand>, Option<Id>)> {
        let source = self.snapshot.sources.require(source)?;
        let mut purse = OwnerBudgets::new(limits);
        let now = now();
        let mut found = Vec::new();
        let mut last = None::<&Id>;
        for (tried, subscription) in self.snapshot.subscriptions.table.iter_after(after).enumerate() {
            let demand = (subscription.spec.status(now) == Status::Active)
                .then(|| self.demand(source, subscription, &mut purse))
                .flatten();
            if tried == MAX_TRIED || (demand.is_some() && found.len() == most) {
                return Ok((found, last.cloned()));
            }
            found.extend(demand);
            last = Some(&subscription.meta.id);
        }
        Ok((found, None))
    }
}

impl Snapshot {
    /// Tells the `notify` consumers of a source that has an offer, and of its publisher, how one subscription's demand differs from `before`.
    pub(super) fn tell_of_demand(
        &self,
        before: &Self,
        source: Key,
        subscription: Key,
        journal: &mut Journal,
        purse: &mut OwnerBudgets<'_>,
    ) {
        let Some(entry) = self.sources.by_key(source) else { return };
        let publisher = self.publisher_of(entry).map(|it| &it.spec.profile);
        let named: BTreeSet<_> =
            [&entry.spec.profile].into_iter().chain(publisher).filter_map(|it| it.notify.as_ref()).collect();
        for listener in named.into_iter().filter_map(|id| self.consumers.get(id)) {
            let [old, new] = [before, self].map(|snapshot| {
                let source = snapshot.sources.by_key(source).filter(|it| it.spec.offer.is_some())?;
                let reader = snapshot.access.entry_reader(&snapshot.consumers.by_key(listener.meta.key)?.meta);
                snapshot.visible_to(reader).demand(source, snapshot.subscriptions.table.by_key(subscription)?, purse)
            });
            let (kind, demand) = match (old, new) {
                (None, Some(is)) => (EventKind::DemandAdded, is),
                (Some(was), Some(is)) if was != is => (EventKind::DemandChanged, is),
                (Some(was), None) => (EventKind::DemandRemoved, was),
                _ => continue,
            };
            self.send_notice(notice(kind, entry, &demand, &demand.label), listener, journal);
        }
    }
}
