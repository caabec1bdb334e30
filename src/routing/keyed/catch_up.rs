//! What keyed sources owe their routes after a change of the registry.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};

use super::Holding;
use super::teller::{Teller, route_of};
use crate::model::{Event, Key, Limits, Position, RecordChange, now};
use crate::routing::dispatch::Reach;
use crate::routing::way::ConsumerEntry;
use crate::routing::{Journal, RouteKey, Routed, Snapshot, SubscriptionEntry};

/// The routes of keyed sources that must be brought up to date.
#[derive(Default)]
pub struct CatchUp {
    /// Each with whether it is new.
    pub routes: BTreeMap<RouteKey, bool>,
    /// All the others too, as the knowledge has changed.
    pub is_for_all: bool,
}

impl CatchUp {
    /// Those of a subscription's consumers whose routes from a source are among them.
    fn consumers<'a>(
        &self,
        source: Key,
        subscription: &SubscriptionEntry,
        snapshot: &'a Snapshot,
    ) -> Vec<&'a ConsumerEntry> {
        if self.is_for_all {
            return snapshot.consumers_of(subscription);
        }
        let route = |consumer| RouteKey { source, subscription: subscription.stamp.key, consumer: Key(consumer) };
        let routes = self.routes.range(route(i64::MIN)..=route(i64::MAX));
        routes.filter_map(|(route, _)| snapshot.consumers.by_key(route.consumer)).map(|entry| &**entry).collect()
    }
}

impl Snapshot {
    /// Brings routes up to date with their sources' current `records`, given in the order of their arrival.
    ///
    /// A new route is sent all its matches. One that was there is sent the difference from its `holdings`.
    pub fn catch_up(
        &self,
        catch_up: &CatchUp,
        records: Vec<(Position, Event)>,
        holdings: Vec<Holding>,
        journal: &mut Journal,
        limits: &Limits,
    ) {
        let CatchUp { routes, is_for_all } = catch_up;
        let keys: HashSet<_> = routes.keys().map(|route| route.subscription).collect();
        let subscriptions = if *is_for_all { self.subscriptions.clone() } else { self.subscriptions.only(keys) };
        let holdings = holdings.into_iter().filter(|holding| *is_for_all || routes.contains_key(&holding.route));
        let mut holdings: HashMap<_, _> =
            holdings.map(|holding| ((holding.route, holding.key.clone()), holding)).collect();
        let mut teller = Teller::new(self, journal, limits);
        let links: BTreeSet<_> = holdings.keys().map(|(route, _)| *route).filter(RouteKey::is_of_link).collect();
        let mut labels = HashMap::new();
        for (position, event) in records {
            let Some(source) = self.sources.get(&event.source).map(|entry| entry.stamp.key) else { continue };
            let consumers = |entry: &SubscriptionEntry| catch_up.consumers(source, entry, self);
            let (key, size) = (event.subject.clone().unwrap_or_default(), event.size());
            teller.journal.recall(position, &event);
            let mut routed = Routed::new(event, None);
            let reach =
                Reach { subscriptions: &subscriptions, owner: None, consumers: &consumers, now: now(), is_past: false };
            self.dispatch_stored(&mut routed, &reach, limits);
            labels.insert((source, key.clone()), routed.event.label.clone());
            // A peer's copy is taken back if it may no longer cross, or only under another label.
            for route in links.iter().filter(|route| route.source == source) {
                if let Entry::Occupied(held) = holdings.entry((*route, key.clone())) {
                    let again = teller.as_if_matched(&routed.event, &[*route].into());
                    if again.first().is_none_or(|it| it.label != held.get().label)
                        && teller.withdraw(held.get(), held.get().event, &routed.event.label)
                    {
                        held.remove();
                    }
                }
            }
            for notification in routed.notifications {
                let route = route_of(source, &notification);
                let held = holdings.remove(&(route, key.clone()));
                let is_new = routes.get(&route) == Some(&true);
                let is_the_same = |held: &Holding| {
                    held.made.as_ref() == notification.data.made() && (held.made.is_some() || held.event == position)
                };
                if is_new || !held.as_ref().is_some_and(is_the_same) {
                    let change = if is_new || held.is_none() { RecordChange::Added } else { RecordChange::Changed };
                    teller.send(notification, held, change, (route, &key), (position, size));
                }
            }
        }
        // A peer keeps its copy of a record that it no longer asks for, and is told of the next change.
        let mut gone: Vec<_> = holdings.into_values().filter(|it| !it.route.is_of_link()).collect();
        gone.sort_by_key(|holding| holding.position);
        for holding in gone {
            let of_source = || self.sources.by_key(holding.route.source).map(|source| self.flow_label(source));
            let label = labels.get(&(holding.route.source, holding.key.clone())).cloned().or_else(of_source);
            teller.withdraw(&holding, holding.event, &label.unwrap_or_default());
        }
    }
}
