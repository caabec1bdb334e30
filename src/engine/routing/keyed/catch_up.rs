//! What keyed sources owe their routes after a change of the registry.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};

use super::SentRecord;
use super::teller::{Teller, route_of};
use crate::engine::routing::dispatch::Reach;
use crate::engine::routing::subscriptions::Subscriptions;
use crate::engine::routing::way::ConsumerEntry;
use crate::engine::routing::{Journal, RouteKey, RoutedEvent, Snapshot, SubscriptionEntry};
use crate::model::{Event, Key, Label, Limits, Position, RecordChange, now};

/// The routes of keyed sources that must be brought up to date.
#[derive(Default)]
pub struct CatchUp {
    /// Each with whether it is new.
    pub routes: BTreeMap<RouteKey, bool>,
    /// The subscriptions that are resumed or renewed. Their routes are sent every match, and not only the difference.
    pub resumed: BTreeSet<Key>,
    /// All the others too, as the knowledge has changed.
    pub includes_all_routes: bool,
}

impl CatchUp {
    /// The sources whose records are to be gone through.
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

    /// Those of a subscription's consumers whose routes from a source are among them.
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

/// A key that is current or that some route holds, with the sizes by which it is put on a page.
pub struct KeySummary {
    pub source: Key,
    pub key: String,
    /// That of its current record.
    pub event: Option<Position>,
    pub event_bytes: usize,
    pub sent_record_bytes: usize,
}

/// A holding whose route is no longer to have the record.
pub struct Withdrawal {
    pub sent: SentRecord,
    /// That of the key's current record, if there is one.
    pub label: Option<Label>,
}

/// Brings the routes of a [`CatchUp`] up to date, one record at a time. Each is sent the difference from what it holds.
pub struct Reconciler<'a> {
    snapshot: &'a Snapshot,
    catch_up: &'a CatchUp,
    /// Those of the routes.
    subscriptions: Subscriptions,
    limits: &'a Limits,
}

impl<'a> Reconciler<'a> {
    pub fn new(snapshot: &'a Snapshot, catch_up: &'a CatchUp, limits: &'a Limits) -> Self {
        let keys: HashSet<_> = catch_up.routes.keys().map(|route| route.subscription).collect();
        let subscriptions = if catch_up.includes_all_routes {
            snapshot.subscriptions.clone()
        } else {
            snapshot.subscriptions.only(keys)
        };
        Self { snapshot, catch_up, subscriptions, limits }
    }

    /// Sends a current record to the routes that lack it, given their `holdings` of its key. Gives those that are to be withdrawn.
    pub fn send(
        &self,
        position: Position,
        event: Event,
        holdings: Vec<SentRecord>,
        journal: &mut Journal,
    ) -> Vec<Withdrawal> {
        let Self { snapshot, catch_up, limits, .. } = *self;
        let Some(source) = snapshot.sources.get(&event.source).map(|entry| entry.meta.key) else { return Vec::new() };
        let consumers = |entry: &SubscriptionEntry| catch_up.consumers(source, entry, snapshot);
        let key = event.subject.clone().unwrap_or_default();
        let size = event.size();
        journal.recall(position, &event);
        let mut routed = RoutedEvent::new(event, None);
        let reach = Reach {
            subscriptions: &self.subscriptions,
            owner: None,
            consumers: &consumers,
            now: now(),
            is_past: false,
        };
        snapshot.dispatch_stored(&mut routed, &reach, limits);
        let RoutedEvent { event, notifications, .. } = routed;

        let mut teller = Teller::new(snapshot, journal, limits);
        let mut holdings: HashMap<_, _> = holdings.into_iter().map(|holding| (holding.route, holding)).collect();
        // A peer's copy is taken back if it may no longer cross, or only under another label.
        holdings.retain(|route, held| {
            let is_withdrawn = route.is_of_link()
                && teller.as_if_matched(&event, &[*route].into()).first().is_none_or(|it| it.label != held.label)
                && teller.withdraw(held, held.event, &event.label);
            !is_withdrawn
        });
        for notification in notifications {
            let route = route_of(source, &notification);
            let held = holdings.remove(&route);
            let is_new = catch_up.routes.get(&route) == Some(&true);
            let is_the_same = |held: &SentRecord| {
                // What was queued under a higher label may be held back from a route that opens under a lower one.
                let can_be_read = !is_new || snapshot.access.policy.covers(&notification.label, &held.label);
                can_be_read
                    && notification.failure.is_none()
                    && held.made.as_ref() == notification.data.made()
                    && (held.made.is_some() || held.event == position)
            };
            let same = held.as_ref().filter(|held| is_the_same(held));
            let is_sent_again = catch_up.resumed.contains(&route.subscription);
            // If it is still queued from before the pause, the new word takes its place.
            teller.journal.superseded.extend(same.filter(|_| is_sent_again).map(|held| held.position));
            if same.is_none() || is_sent_again {
                let change = if is_new || held.is_none() { RecordChange::Added } else { RecordChange::Changed };
                teller.send(notification, held, change, (route, &key), (position, size));
            }
        }
        holdings.into_values().map(|holding| Withdrawal { sent: holding, label: Some(event.label.clone()) }).collect()
    }

    pub fn withdraw(&self, Withdrawal { sent: holding, label }: Withdrawal, journal: &mut Journal) {
        // A peer keeps its copy of a record that it no longer asks for, and is told of the next change.
        if holding.route.is_of_link() {
            return;
        }
        let snapshot = self.snapshot;
        let of_source =
            || snapshot.sources.by_key(holding.route.source).map(|source| snapshot.source_event_label(source));
        let label = label.or_else(of_source).unwrap_or_default();
        Teller::new(snapshot, journal, self.limits).withdraw(&holding, holding.event, &label);
    }
}
