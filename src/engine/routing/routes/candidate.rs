//! Building candidate routes, and finding the sources and consumers that a subscription connects.

use std::sync::Arc;

use super::route_key::RouteKey;
use crate::engine::access::{Reader, is_open_to};
use crate::engine::filter::{Availability, EvalContext};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::routing::entries::{
    AnyMember, ConsumerEntry, Member, SourceEntry, SubscriptionEntry, as_any_member,
};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Entry, EntryMetadata, Owner, Publisher, Recipients, Subscriber, Timestamp};

/// The entries between an event and one consumer. It is a route unless there is a [reason against
/// it](Self::no_route_reason).
#[derive(Clone, Copy)]
pub struct CandidateRoute<'a> {
    pub snapshot: &'a Snapshot,
    pub publisher: Option<&'a Entry<Member<Publisher>>>,
    pub source: &'a SourceEntry,
    pub subscriber: Option<&'a Entry<Member<Subscriber>>>,
    /// `None` where an event needs no subscription: one that is sent with `to`, an announcement, or one that a link
    /// holds or carries.
    pub subscription: Option<&'a SubscriptionEntry>,
    pub consumer: &'a ConsumerEntry,
    /// Whether the subscription's filter counts among the constraints.
    pub is_filtered: bool,
    pub observer: Observer<'a>,
}

/// Who is to be told of a route. Only the knowledge that they may know counts for it.
#[derive(Clone, Copy)]
pub enum Observer<'a> {
    Recipients,
    Reader(&'a Reader<'a>),
    Anyone,
}

impl Snapshot {
    pub(in crate::engine::routing) fn candidate_route<'a>(
        &'a self,
        source: &'a SourceEntry,
        subscription: Option<&'a SubscriptionEntry>,
        consumer: &'a ConsumerEntry,
    ) -> CandidateRoute<'a> {
        CandidateRoute {
            snapshot: self,
            publisher: self.publisher_of(source),
            source,
            subscriber: subscription
                .and_then(|entry| self.subscribers.get(entry.spec.subscriber.as_ref()?))
                .map(|entry| &**entry),
            subscription,
            consumer,
            is_filtered: true,
            observer: Observer::Recipients,
        }
    }

    pub(in crate::engine::routing) fn publisher_of(&self, source: &SourceEntry) -> Option<&Entry<Member<Publisher>>> {
        self.publishers.get(source.spec.publisher.as_ref()?).map(|entry| &**entry)
    }

    /// The candidate with this key, if its entries exist and the subscription still connects that source to that
    /// consumer.
    pub(in crate::engine::routing) fn candidate_route_by_key(&self, key: RouteKey) -> Option<CandidateRoute<'_>> {
        let source = self.sources.by_key(key.source)?;
        let consumer = self.consumers.by_key(key.consumer)?;
        let subscription = self.subscriptions.table.by_key(key.subscription)?;
        (subscription.spec.listens_to(&source.meta.id) && self.delivers_to(subscription, consumer))
            .then(|| self.candidate_route(source, Some(subscription), consumer))
    }

    /// The sources that a subscription listens to, in the order of their ids.
    pub(in crate::engine::routing) fn sources_of(&self, subscription: &SubscriptionEntry) -> Vec<&SourceEntry> {
        let Some(ids) = &subscription.spec.sources else {
            return self.sources.iter().map(|entry| &**entry).collect();
        };
        let mut sources: Vec<_> = ids.iter().filter_map(|id| self.sources.get(id)).map(|entry| &**entry).collect();
        sources.sort_by_key(|entry| &entry.meta.id);
        sources
    }

    pub(in crate::engine::routing) fn delivers_to(
        &self,
        subscription: &SubscriptionEntry,
        consumer: &ConsumerEntry,
    ) -> bool {
        let is_named = matches!(subscription.spec.consumers, Recipients::All)
            || subscription.spec.consumers.named().contains(&consumer.meta.id);
        is_named && is_open_to(consumer, &self.access.entry_reader(&subscription.meta))
    }
}

impl<'a> CandidateRoute<'a> {
    pub fn key(&self) -> RouteKey {
        let subscription = self.subscription.map_or(RouteKey::LINK_SUBSCRIPTION, |entry| entry.meta.key);
        RouteKey { source: self.source.meta.key, subscription, consumer: self.consumer.meta.key }
    }

    /// The entries on the route, from the publisher to the consumer.
    pub fn members(&self) -> impl Iterator<Item = (&'a EntryMetadata, &'a dyn AnyMember)> + use<'a> {
        [
            self.publisher.map(as_any_member),
            Some(as_any_member(self.source)),
            self.subscriber.map(as_any_member),
            self.subscription.map(as_any_member),
            Some(as_any_member(self.consumer)),
        ]
        .into_iter()
        .flatten()
    }

    /// The owner of the subscription or, if there is none, of the source.
    pub fn sending_owner(&self) -> &'a Owner {
        self.subscription.map_or(&self.source.meta.owner, |entry| &entry.meta.owner)
    }

    /// The context in which the route's constraints are evaluated.
    pub fn eval_context(
        &self,
        knowledge: &'a Arc<Knowledge>,
        event: Availability<&'a Entailed>,
        now: Option<Timestamp>,
    ) -> EvalContext<'a> {
        let parties = [
            self.publisher.map(|entry| &entry.spec.party.facts),
            Some(&self.source.spec.party.facts),
            self.subscriber.map(|entry| &entry.spec.party.facts),
            Some(&self.consumer.spec.party.facts),
        ];
        EvalContext { parties: parties.map(Availability::from), ..self.snapshot.eval_context(knowledge, event, now) }
    }

    /// Whether an entry is this route's source or publisher.
    pub fn is_producer(&self, entry: &EntryMetadata) -> bool {
        entry.key == self.source.meta.key || self.publisher.is_some_and(|it| it.meta.key == entry.key)
    }
}
