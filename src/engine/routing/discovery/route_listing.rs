//! Listing routes for those who have a part in them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::engine::budget::{self, OwnerBudgets};
use crate::engine::routing::entries::{ConsumerEntry, SourceEntry, SubscriptionEntry};
use crate::engine::routing::routes::CandidateRoute;
use crate::engine::routing::snapshot::VisibleRegistry;
use crate::model::{EntryMetadata, Error, Id, Json, Kind, Label, Limits, Owner, Result, Status, now};

/// A page ends after this many candidates even if it has fewer routes than its limit. So a listing takes a bounded
/// time, however few of the candidates are routes.
const MAX_CANDIDATES_PER_PAGE: usize = 1_000_000;
/// How many steps of its budget a SPARQL query that reads routes pays for each candidate that is tried.
const STEPS_PER_CANDIDATE: u64 = 20;

/// A source, a subscription and a consumer whose vocabularies and constraints allow events to flow from the source to
/// the consumer.
#[derive(PartialEq, Serialize, ToSchema)]
pub struct Route {
    pub subscription: Id,
    pub source: Id,
    pub consumer: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    publisher: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subscriber: Option<Id>,
    /// The subscription's `vocabulary`. The fields `filter`, `sparql`, `topic`, `xpath`, `namespaces`, `select` and
    /// `area` are also copied from the subscription.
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
    /// The constraints of the route's entries that depend on the event, and that each event must therefore still pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    constraints: Vec<String>,
    /// The consumer's URL. Only the source's owner sees it, and only if the consumer is `direct`.
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip)]
    pub(super) label: Label,
}

impl Route {
    /// Describes a route for a reader. `None` if it has no subscription.
    pub(super) fn as_visible_to(reader: &Owner, candidate: &CandidateRoute<'_>) -> Option<Self> {
        let subscription = candidate.subscription?;
        let consumer = candidate.consumer;
        let pending = candidate.members().filter(|(_, member)| {
            member.party().constraint.as_ref().is_some_and(|constraint| constraint.paths.needs_event())
        });
        Some(Self {
            subscription: subscription.meta.id.clone(),
            source: candidate.source.meta.id.clone(),
            consumer: consumer.meta.id.clone(),
            publisher: candidate.source.spec.publisher.clone(),
            subscriber: subscription.spec.subscriber.clone(),
            vocabulary: subscription.spec.vocabulary.clone(),
            filter: subscription.spec.filter.clone(),
            sparql: subscription.spec.sparql.clone(),
            topic: subscription.spec.topic.clone(),
            xpath: subscription.spec.extras().xpath.clone(),
            namespaces: subscription.spec.extras().namespaces.clone(),
            select: subscription.spec.extras().select.clone(),
            area: subscription.spec.extras().area.as_ref().map(Json::value),
            constraints: pending.filter_map(|(_, member)| member.profile().constraint.clone()).collect(),
            address: candidate.address_for(reader),
            label: candidate.label(),
        })
    }

    /// The route with only the ids of its subscription, source and consumer.
    pub(super) fn with_ids_only(self) -> Self {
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

/// A place in a listing: the ids of a subscription, a source and a consumer. Routes are listed in that order.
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

/// Which routes to list.
#[derive(Default)]
pub struct RouteQuery {
    pub subscription: Option<Id>,
    pub source: Option<Id>,
    pub consumer: Option<Id>,
    /// If set, only the routes in which this principal has a part.
    pub owner: Option<Owner>,
    pub after: Option<RouteCursor>,
    pub limit: usize,
    /// Whether to include the routes in which the reader has no part.
    pub includes_all_owners: bool,
}

/// The entries of one candidate route in a listing.
struct ListedEntries<'a> {
    subscription: &'a SubscriptionEntry,
    source: &'a SourceEntry,
    consumer: &'a ConsumerEntry,
}

impl VisibleRegistry<'_> {
    /// One page of the routes in which the reader has a part, and all of whose entries the reader may see. It also
    /// returns the cursor of the next page, if there is one.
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
        let table = &snapshot.subscriptions.table;
        let subscriptions: Box<dyn Iterator<Item = &Arc<SubscriptionEntry>>> =
            match (&query.subscription, query.after.as_ref().map(|after| &after.0[0])) {
                (Some(id), _) => Box::new([table.require(id)?].into_iter()),
                (None, after) => {
                    Box::new(after.and_then(|id| table.get(id)).into_iter().chain(table.iter_after(after)))
                }
            };
        let includes_all_owners = query.includes_all_owners;
        let now = now();
        let own_sources: Vec<_> =
            snapshot.sources.iter().map(|entry| &**entry).filter(|entry| owns(&entry.meta)).collect();

        let candidates =
            subscriptions.filter(|entry| entry.spec.status(now) == Status::Active).flat_map(|subscription| {
                let mut consumers = consumer.map_or_else(
                    || snapshot.consumers_of(subscription),
                    |only| Vec::from_iter(snapshot.delivers_to(subscription, only).then_some(&**only)),
                );
                consumers.sort_by_key(|entry| &entry.meta.id);
                let sees_all = includes_all_owners || owns(&subscription.meta);
                let own_consumers: Vec<_> = consumers.iter().copied().filter(|entry| owns(&entry.meta)).collect();
                let mut sources = match source {
                    Some(only) => vec![&**only],
                    None if consumers.is_empty() => Vec::new(),
                    None if sees_all || !own_consumers.is_empty() => snapshot.sources_of(subscription),
                    None => own_sources.clone(),
                };
                let is_before_cursor = |source: &Id| {
                    query.after.as_ref().is_some_and(|RouteCursor([a, b, _])| (&subscription.meta.id, source) < (a, b))
                };
                sources
                    .retain(|entry| subscription.spec.listens_to(&entry.meta.id) && !is_before_cursor(&entry.meta.id));
                sources.into_iter().flat_map(move |source| {
                    let consumers = if sees_all || owns(&source.meta) { &consumers } else { &own_consumers };
                    consumers.clone().into_iter().map(move |consumer| ListedEntries { subscription, source, consumer })
                })
            });

        let mut routes = Vec::new();
        let mut budgets = OwnerBudgets::new(limits);
        let mut tried = 0;
        let mut last = None;
        for ListedEntries { subscription, source, consumer } in candidates {
            let ids = [&subscription.meta.id, &source.meta.id, &consumer.meta.id];
            if query.after.as_ref().is_some_and(|after| ids <= after.0.each_ref()) {
                continue;
            }
            let candidate = snapshot.candidate_route(source, Some(subscription), consumer);
            let is_wanted =
                query.owner.as_ref().is_none_or(|owner| candidate.members().any(|(meta, _)| meta.owner == *owner));
            if !is_wanted || !reader.passes(&candidate.label()) {
                continue;
            }
            budget::charge(STEPS_PER_CANDIDATE);
            let is_route = candidate.has_active_source() && candidate.observed_by(&self.reader).is_route(&mut budgets);
            if (is_route && routes.len() == query.limit) || tried == MAX_CANDIDATES_PER_PAGE {
                return Ok((routes, last.map(|ids: [&Id; 3]| RouteCursor(ids.map(Id::clone)))));
            }
            routes.extend(is_route.then(|| Route::as_visible_to(reader.name, &candidate)).flatten());
            tried += 1;
            last = Some(ids);
        }
        Ok((routes, None))
    }
}
