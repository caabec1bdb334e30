//! Bringing the routes of keyed sources up to date after a change of the registry.
//!
//! A route that is new, or that may now match other records, is sent the difference between the current records that
//! match and those that it was sent before. The broker goes through the keys in pages, under the log's lock.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};

use super::emitter::{ChangeEmitter, LoggedRecord, route_of};
use crate::engine::routing::dispatch::{DispatchTargets, RoutedEvent};
use crate::engine::routing::entries::{ConsumerEntry, SubscriptionEntry};
use crate::engine::routing::indexes::Subscriptions;
use crate::engine::routing::journal::{Journal, SentRecord};
use crate::engine::routing::routes::RouteKey;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Event, Key, Label, Limits, Position, RecordChange, now};

/// The routes of keyed sources that must be brought up to date.
#[derive(Default)]
pub struct CatchUp {
    /// The value is true for a new route, and false for one that has changed.
    pub routes: BTreeMap<RouteKey, bool>,
    /// The subscriptions that were resumed or renewed. Their routes are sent every match, not only the difference.
    pub resumed: BTreeSet<Key>,
    /// Whether all other routes must be brought up to date too, because the knowledge has changed.
    pub includes_all_routes: bool,
}

impl CatchUp {
    /// The sources whose records must be matched again.
    pub fn sources(&self, snapshot: &Snapshot) -> BTreeSet<Key> {
        let keyed = snapshot.sources.iter_after(None).filter(|entry| entry.spec.key.is_some());
        match self.includes_all_routes {
            true => keyed.map(|entry| entry.meta.key).collect(),
            false => self.routes.keys().map(|route| route.source).collect(),
        }
    }

    pub fn routes_from(&self, source: Key) -> impl Iterator<Item = &RouteKey> {
        let route = |end| RouteKey { source, subscription: Key(end), consumer: Key(end) };
        self.routes.range(route(i64::MIN)..=route(i64::MAX)).map(|(route, _)| route)
    }

    pub fn includes(&self, route: &RouteKey) -> bool {
        self.includes_all_routes || self.routes.contains_key(route)
    }

    /// The consumers of a subscription whose routes from `source` are included.
    fn consumers<'a>(
        &self,
        source: Key,
        subscription: &SubscriptionEntry,
        snapshot: &'a Snapshot,
    ) -> Vec<&'a ConsumerEntry> {
        if self.includes_all_routes {
            return snapshot.consumers_of(subscription);
        }
        let route = |consumer| RouteKey { source, subscription: subscription.meta.key, consumer: Key(consumer) };
        let routes = self.routes.range(route(i64::MIN)..=route(i64::MAX));
        routes.filter_map(|(route, _)| snapshot.consumers.by_key(route.consumer)).map(|entry| &**entry).collect()
    }
}

/// A key that has a current record or a sent record. The sizes decide how many keys fit on a page.
pub struct KeySummary {
    pub source: Key,
    pub key: String,
    /// The position of the event of its current record, if it has one.
    pub event: Option<Position>,
    pub event_bytes: usize,
    pub sent_record_bytes: usize,
}

/// A record that was sent on a route, and that the route should no longer have.
pub struct Withdrawal {
    pub sent: SentRecord,
    /// The label of the key's current record, if there is one.
    pub label: Option<Label>,
}

/// Brings the routes of a [`CatchUp`] up to date, one record at a time.
pub struct Reconciler<'a> {
    snapshot: &'a Snapshot,
    catch_up: &'a CatchUp,
    /// An index of only the subscriptions on those routes.
    subscriptions: Subscriptions,
    limits: &'a Limits,
}

impl<'a> Reconciler<'a> {
    pub fn new(snapshot: &'a Snapshot, catch_up: &'a CatchUp, limits: &'a Limits) -> Self {
        let keys: HashSet<_> = catch_up.routes.keys().map(|route| route.subscription).collect();
        let subscriptions = if catch_up.includes_all_routes {
            snapshot.subscriptions.clone()
        } else {
            snapshot.subscriptions.subset(keys)
        };
        Self { snapshot, catch_up, subscriptions, limits }
    }

    /// Sends a current record to the routes that match it and do not have it. `sent_records` is what the routes were
    /// last sent under its key. It returns the withdrawals for the routes that no longer match.
    pub fn send(
        &self,
        position: Position,
        event: Event,
        sent_records: Vec<SentRecord>,
        journal: &mut Journal,
    ) -> Vec<Withdrawal> {
        let Self { snapshot, catch_up, limits, .. } = *self;
        let Some(source) = snapshot.sources.get(&event.source).map(|entry| entry.meta.key) else { return Vec::new() };
        let consumers = |entry: &SubscriptionEntry| catch_up.consumers(source, entry, snapshot);
        let key = event.subject.clone().unwrap_or_default();
        let record = LoggedRecord { key: &key, event: position, size: event.size() };
        let mut routed = RoutedEvent::new(event, None);
        let targets = DispatchTargets {
            subscriptions: &self.subscriptions,
            owner: None,
            consumers: &consumers,
            now: now(),
            is_past: false,
        };
        snapshot.dispatch_stored(&mut routed, &targets, limits);
        let RoutedEvent { event, notifications, .. } = routed;

        let mut emitter = ChangeEmitter::new(snapshot, journal, limits);
        let mut sent_records: HashMap<_, _> = sent_records.into_iter().map(|sent| (sent.route, sent)).collect();
        // A peer's copy is withdrawn if the record may no longer cross the link, or only under another label.
        sent_records.retain(|route, previous| {
            let is_withdrawn = route.is_link_route()
                && emitter.as_if_matched(&event, &[*route].into()).first().is_none_or(|it| it.label != previous.label)
                && emitter.withdraw(previous, previous.event, &event.label);
            !is_withdrawn
        });
        for notification in notifications {
            let route = route_of(source, &notification);
            let previous = sent_records.remove(&route);
            let is_new = catch_up.routes.get(&route) == Some(&true);
            let is_the_same = |previous: &SentRecord| {
                // A notification that was queued under a higher label may be withheld from a route that opens under a
                // lower one.
                let can_be_read = !is_new || snapshot.access.policy.covers(&notification.label, &previous.label);
                can_be_read
                    && notification.failure.is_none()
                    && previous.made.as_ref() == notification.data.made()
                    && (previous.made.is_some() || previous.event == position)
            };
            let same = previous.as_ref().filter(|previous| is_the_same(previous));
            let is_sent_again = catch_up.resumed.contains(&route.subscription);
            // If the same record is still queued from before the pause, the new notification replaces it.
            emitter
                .journal
                .superseded
                .extend(same.filter(|_| is_sent_again).map(|previous| (route.consumer, previous.position)));
            if same.is_none() || is_sent_again {
                let change = if is_new || previous.is_none() { RecordChange::Added } else { RecordChange::Changed };
                emitter.send(notification, previous, change, route, record);
            }
        }
        sent_records.into_values().map(|sent| Withdrawal { sent, label: Some(event.label.clone()) }).collect()
    }

    /// Tells a route that it no longer has a record.
    pub fn withdraw(&self, Withdrawal { sent, label }: Withdrawal, journal: &mut Journal) {
        // A peer keeps its copy of a record that it no longer asks for, and is sent the next change to it.
        if sent.route.is_link_route() {
            return;
        }
        let snapshot = self.snapshot;
        let of_source = || snapshot.sources.by_key(sent.route.source).map(|source| snapshot.source_event_label(source));
        let label = label.or_else(of_source).unwrap_or_default();
        ChangeEmitter::new(snapshot, journal, self.limits).withdraw(&sent, sent.event, &label);
    }
}
