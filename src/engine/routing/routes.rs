//! Routes, as those who have a part in them see them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::VisibleRegistry;
use super::subscriptions::SubscriptionEntry;
use super::way::Way;
use crate::engine::budget::{self, OwnerBudgets};
use crate::model::{EntryMetadata, Error, Id, Json, Kind, Label, Limits, Owner, Result, Status, now};

/// A page ends here even if it is short, so that a listing takes bounded time however few ways are routes.
const MAX_WAYS_FOR_A_PAGE: usize = 1_000_000;
/// What trying one costs a query of the registry that lists routes.
const STEPS_PER_WAY: u64 = 20;

/// A source, a subscription and a consumer whose vocabularies and constraints allow a flow.
#[derive(PartialEq, Serialize, ToSchema)]
pub struct Route {
    pub subscription: Id,
    pub source: Id,
    pub consumer: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    publisher: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subscriber: Option<Id>,
    /// This and the next seven are the subscription's.
    #[serde(skip_serializing_if = "Option::is_none")]
    vocabulary: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sparql: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    xpath: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    namespaces: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    select: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    area: Option<Value>,
    /// Those on the way that each event must still pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    constraints: Vec<String>,
    /// The consumer's URL. The source's owner sees it if the consumer is `direct`.
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip)]
    pub(super) label: Label,
}

impl Route {
    pub(super) fn seen_by(reader: &Owner, way: &Way<'_>) -> Option<Self> {
        let subscription = way.subscription?;
        let consumer = way.consumer;
        let waiting = way.members().filter(|(_, member)| {
            member.party().constraint.as_ref().is_some_and(|constraint| constraint.paths.needs_event())
        });
        Some(Self {
            subscription: subscription.meta.id.clone(),
            source: way.source.meta.id.clone(),
            consumer: consumer.meta.id.clone(),
            publisher: way.source.spec.publisher.clone(),
            subscriber: subscription.spec.subscriber.clone(),
            vocabulary: subscription.spec.vocabulary.clone(),
            filter: subscription.spec.filter.clone(),
            sparql: subscription.spec.sparql.clone(),
            topic: subscription.spec.topic.clone(),
            xpath: subscription.spec.extras().xpath.clone(),
            namespaces: subscription.spec.extras().namespaces.clone(),
            select: subscription.spec.extras().select.clone(),
            area: subscription.spec.extras().area.as_ref().map(Json::value),
            constraints: waiting.filter_map(|(_, member)| member.profile().constraint.clone()).collect(),
            address: way.address_for(reader),
            label: way.label(),
        })
    }

    pub(super) fn ids_alone(self) -> Self {
        Self {
            publisher: None,
            subscriber: None,
            vocabulary: None,
            filter: None,
            sparql: None,
            topic: None,
            xpath: None,
            namespaces: BTreeMap::new(),
            select: None,
            area: None,
            constraints: Vec::new(),
            address: None,
            ..self
        }
    }
}

/// The ids of a subscription, a source and a consumer, which is the order of a listing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteCursor([Id; 3]);

impl Display for RouteCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.each_ref().map(Id::as_str).join("~"))
    }
}

impl FromStr for RouteCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let ids = text.split('~').map(str::parse).collect::<Result<Vec<_>>>()?;
        ids.try_into().map(Self).map_err(|_| Error::invalid("not a cursor"))
    }
}

#[derive(Default)]
pub struct RouteQuery {
    pub subscription: Option<Id>,
    pub source: Option<Id>,
    pub consumer: Option<Id>,
    /// Only those in which this principal has a part.
    pub owner: Option<Owner>,
    pub after: Option<RouteCursor>,
    pub limit: usize,
    /// Also those in which the reader has no part.
    pub includes_all_owners: bool,
}

impl VisibleRegistry<'_> {
    /// A page of the routes in which the reader has a part and all of whose entries they see, and where the next starts.
    pub fn routes(&self, query: &RouteQuery, limits: &Limits) -> Result<(Vec<Route>, Option<RouteCursor>)> {
        let snapshot = self.snapshot;
        let reader = self.reader;
        for (kind, id) in [
            (Kind::Source, &query.source),
            (Kind::Consumer, &query.consumer),
            (Kind::Subscription, &query.subscription),
        ] {
            id.iter().try_for_each(|id| self.require_visible(kind, id))?;
        }
        let owns = move |entry: &EntryMetadata| entry.owner == *reader.name;
        let source = query.source.as_ref().map(|id| snapshot.sources.require(id)).transpose()?;
        let consumer = query.consumer.as_ref().map(|id| snapshot.consumers.require(id)).transpose()?;
        let shelf = &snapshot.subscriptions.table;
        let subscriptions: Box<dyn Iterator<Item = &Arc<SubscriptionEntry>>> =
            match (&query.subscription, query.after.as_ref().map(|after| &after.0[0])) {
                (Some(id), _) => Box::new([shelf.require(id)?].into_iter()),
                (None, after) => {
                    Box::new(after.and_then(|id| shelf.get(id)).into_iter().chain(shelf.iter_after(after)))
                }
            };
        let of_anyone = query.includes_all_owners;
        let now = now();
        let own_sources: Vec<_> =
            snapshot.sources.iter().map(|entry| &**entry).filter(|entry| owns(&entry.meta)).collect();

        let ways = subscriptions.filter(|entry| entry.spec.status(now) == Status::Active).flat_map(|subscription| {
            let mut consumers = consumer.map_or_else(
                || snapshot.consumers_of(subscription),
                |only| Vec::from_iter(snapshot.delivers_to(subscription, only).then_some(&**only)),
            );
            consumers.sort_by_key(|entry| &entry.meta.id);
            let sees_all = of_anyone || owns(&subscription.meta);
            let own_consumers: Vec<_> = consumers.iter().copied().filter(|entry| owns(&entry.meta)).collect();
            let mut sources = match source {
                Some(only) => vec![&**only],
                None if consumers.is_empty() => Vec::new(),
                None if sees_all || !own_consumers.is_empty() => snapshot.sources_of(subscription),
                None => own_sources.clone(),
            };
            let is_behind = |source: &Id| {
                query.after.as_ref().is_some_and(|RouteCursor([a, b, _])| (&subscription.meta.id, source) < (a, b))
            };
            sources.retain(|entry| subscription.spec.listens_to(&entry.meta.id) && !is_behind(&entry.meta.id));
            sources.into_iter().flat_map(move |source| {
                let consumers = if sees_all || owns(&source.meta) { &consumers } else { &own_consumers };
                consumers.clone().into_iter().map(move |consumer| (subscription, source, consumer))
            })
        });

        let mut routes = Vec::new();
        let mut purse = OwnerBudgets::new(limits);
        let mut tried = 0;
        let mut last = None;
        for (subscription, source, consumer) in ways {
            let ids = [&subscription.meta.id, &source.meta.id, &consumer.meta.id];
            if query.after.as_ref().is_some_and(|after| ids <= after.0.each_ref()) {
                continue;
            }
            let way = snapshot.way(source, Some(subscription), consumer);
            let is_wanted =
                query.owner.as_ref().is_none_or(|owner| way.members().any(|(meta, _)| meta.owner == *owner));
            if !is_wanted || !reader.passes(&way.label()) {
                continue;
            }
            budget::charge(STEPS_PER_WAY);
            let is_route = way.has_active_source() && way.is_route(&mut purse);
            if (is_route && routes.len() == query.limit) || tried == MAX_WAYS_FOR_A_PAGE {
                return Ok((routes, last.map(|ids: [&Id; 3]| RouteCursor(ids.map(Id::clone)))));
            }
            routes.extend(is_route.then(|| Route::seen_by(reader.name, &way)).flatten());
            tried += 1;
            last = Some(ids);
        }
        Ok((routes, None))
    }
}
