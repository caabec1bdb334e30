//! What the routes of keyed sources are owed after a change of the registry.
//!
//! A route that is new, or that may now match other records, is owed the difference between the current records that
//! match and those that it was sent before. A [`CatchUp`] lists such routes. The broker goes through their keys in
//! steps, with a [`Reconciler`](super::Reconciler).

use std::collections::{BTreeMap, BTreeSet};

use super::scope::KeyLookups;
use crate::engine::routing::entries::{ConsumerEntry, SubscriptionEntry};
use crate::engine::routing::routes::RouteKey;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Key, Position};

/// The most keys, counted once for each route, that one change has looked up.
const MAX_LOOKUPS: usize = 1024;

/// What a change has done to a route.
#[derive(Clone, Copy, PartialEq)]
pub enum RouteChange {
    /// Its subscription or its consumer is new, so it has never been sent anything.
    Created,
    /// It was no route just before, but may have been one earlier.
    Opened,
    Changed,
}

/// The routes of keyed sources that must be brought up to date.
#[derive(Default)]
pub struct CatchUp {
    /// The log's position after the change. What has been published or sent since then needs no catching up.
    pub position: Position,
    pub routes: BTreeMap<RouteKey, RouteChange>,
    /// The subscriptions that were resumed or renewed. Their routes are sent every match, not only the difference.
    pub resumed: BTreeSet<Key>,
    /// The sources of which all other routes must be brought up to date too.
    pub whole_sources: BTreeSet<Key>,
    /// Whether the labels of terms have changed. Any route may then be owed a removal that an earlier label held back.
    pub term_labels_changed: bool,
}

impl CatchUp {
    pub fn is_empty(&self) -> bool {
        self.routes.is_empty() && self.whole_sources.is_empty()
    }

    /// Adds all routes of all keyed sources.
    pub fn include_all_routes(&mut self, snapshot: &Snapshot) {
        self.whole_sources.extend(snapshot.keyed_sources().map(|source| source.meta.key));
    }

    /// The routes of some sources on which time alone may change what matches.
    pub fn of_clock(sources: impl IntoIterator<Item = Key>, snapshot: &Snapshot) -> Self {
        let mut routes = BTreeMap::new();
        for source in sources.into_iter().filter_map(|key| snapshot.sources.by_key(key)) {
            for subscription in snapshot.subscriptions.reading_clock().filter(|it| it.spec.listens_to(&source.meta.id))
            {
                for consumer in snapshot.consumers_of(subscription) {
                    let route = snapshot.candidate_route(source, Some(subscription), consumer).key();
                    // The records that a link was sent are tracked under no subscription.
                    let of_link = consumer.meta.owner.is_peer().then(|| route.as_link_route());
                    routes.extend([route].into_iter().chain(of_link).map(|route| (route, RouteChange::Changed)));
                }
            }
        }
        Self { routes, ..Self::default() }
    }

    /// The sources whose records must be matched again.
    pub fn sources(&self) -> BTreeSet<Key> {
        self.routes.keys().map(|route| route.source).chain(self.whole_sources.iter().copied()).collect()
    }

    pub fn routes_from(&self, source: Key) -> impl Iterator<Item = (&RouteKey, &RouteChange)> {
        let route = |end| RouteKey { source, subscription: Key(end), consumer: Key(end) };
        self.routes.range(route(i64::MIN)..=route(i64::MAX))
    }

    /// The routes that may have been sent a record which was removed while they were closed.
    pub fn routes_with_a_past(&self) -> impl Iterator<Item = &RouteKey> {
        self.routes.iter().filter(|(_, change)| **change != RouteChange::Created).map(|(route, _)| route)
    }

    pub fn includes(&self, route: &RouteKey) -> bool {
        self.whole_sources.contains(&route.source) || self.routes.contains_key(route)
    }

    /// Takes out the routes of each source whose records need not all be read, because the routes are new and their
    /// filters name the keys that they want.
    pub fn split_off_lookups(&mut self, snapshot: &Snapshot) -> (Self, KeyLookups) {
        let mut lookups = KeyLookups::new();
        let mut count = 0;
        for source in self.sources().difference(&self.whole_sources).filter_map(|key| snapshot.sources.by_key(*key)) {
            let keys_of = |(route, change): (&RouteKey, &RouteChange)| {
                let subscription = snapshot.subscriptions.table.by_key(route.subscription)?;
                let keys = snapshot.keys_wanted_by(subscription, source).filter(|_| *change == RouteChange::Created)?;
                count += keys.len();
                (count <= MAX_LOOKUPS).then_some(keys)
            };
            if let Some(keys) = self.routes_from(source.meta.key).map(keys_of).collect::<Option<Vec<_>>>() {
                lookups.insert(source.meta.key, keys.into_iter().flatten().collect());
            }
        }
        let routes = self.routes.extract_if(.., |route, _| lookups.contains_key(&route.source)).collect();
        (Self { position: self.position, routes, ..Self::default() }, lookups)
    }

    /// The consumers of a subscription whose routes from `source` are included.
    pub(super) fn consumers<'a>(
        &self,
        source: Key,
        subscription: &SubscriptionEntry,
        snapshot: &'a Snapshot,
    ) -> Vec<&'a ConsumerEntry> {
        if self.whole_sources.contains(&source) {
            return snapshot.consumers_of(subscription);
        }
        let route = |consumer| RouteKey { source, subscription: subscription.meta.key, consumer: Key(consumer) };
        let routes = self.routes.range(route(i64::MIN)..=route(i64::MAX));
        let consumers = routes.filter_map(|(route, _)| snapshot.consumers.by_key(route.consumer)).map(|entry| &**entry);
        // The subscription may have been changed again since.
        consumers.filter(|consumer| snapshot.delivers_to(subscription, consumer)).collect()
    }
}
