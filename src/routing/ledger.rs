//! Keyed sources as continuous queries: what is current, who holds what, and so what has changed for whom.
//!
//! Whom a record was sent to is kept, and not found again by matching the old record: knowledge,
//! parties and the time may all have changed since.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::dispatch::Reach;
use super::subscriptions::SubscriptionEntry;
use super::way::SourceEntry;
use super::{CatchUp, Current, Holding, Journal, RouteKey, Routed, Snapshot};
use crate::access::Cleared;
use crate::budget::Purse;
use crate::model::{
    Content, Data, Event, EventKind, Key, Label, Limits, Notification, Position, RecordChange, Status, now,
};

/// The state of some keys, as it is read under the log's lock.
#[derive(Default)]
pub struct Ledger(BTreeMap<(Key, String), State>);

#[derive(Default)]
struct State {
    current: Option<Current>,
    holdings: BTreeMap<RouteKey, Holding>,
}

/// Writes the changes of one snapshot's routes.
struct Teller<'a> {
    snapshot: &'a Snapshot,
    journal: &'a mut Journal,
    purse: Purse<'a>,
}

impl Ledger {
    pub fn add(&mut self, records: Vec<Current>, holdings: Vec<Holding>) {
        for current in records {
            let state = self.0.entry((current.source, current.key.clone())).or_default();
            state.current = Some(current);
        }
        for holding in holdings {
            self.0
                .entry((holding.route.source, holding.key.clone()))
                .or_default()
                .holdings
                .insert(holding.route, holding);
        }
    }

    /// Says whether the record is news, and so an event.
    pub fn publish(
        &mut self,
        routed: Routed,
        source: Key,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> bool {
        let Routed { event, notifications, sequel, is_time_stated, digest, .. } = routed;
        let key = event.subject.clone().unwrap_or_default();
        let state = self.0.entry((source, key.clone())).or_default();
        let (time, expires, priority) = (event.time, event.expires, event.priority);
        if let Some(current) = &mut state.current {
            // Of two times of arrival, the order of the commits decides: gateways' clocks differ.
            if time < current.time && (is_time_stated || current.is_time_stated) {
                return false;
            }
            if digest == current.digest && current.expires.is_none_or(|end| end > event.received) {
                if expires != current.expires || (is_time_stated && time != current.time) {
                    *current = Current { time, is_time_stated, expires, ..current.clone() };
                    journal.records.delete(current.event);
                    journal.records.inserted.insert(current.event, current.clone());
                }
                return false;
            }
            journal.records.delete(current.event);
        }
        if state.current.as_ref().is_none_or(|current| current.priority < priority) {
            journal.raised.entry((event.source.clone(), priority)).or_default().push(key.clone());
        }
        let (is_stale, size) = (expires.is_some_and(|end| end <= event.received), event.size());
        let label = event.label.clone();
        let position = journal.append(event, []);
        journal.append_sequel(position, time, sequel);
        state.current = (!is_stale).then(|| Current {
            event: position,
            source,
            key: key.clone(),
            digest,
            time,
            is_time_stated,
            expires,
            priority,
        });
        journal.records.inserted.extend(state.current.clone().map(|current| (position, current)));

        let mut teller = Teller { snapshot, journal, purse: Purse::new(limits) };
        let mut others = std::mem::take(&mut state.holdings);
        for notification in notifications.into_iter().filter(|_| !is_stale) {
            let route = route_of(source, &notification);
            let held = teller.send(notification, others.remove(&route), false, (route, &key), (position, size));
            state.holdings.extend(held.map(|held| (route, held)));
        }
        others.retain(|_, holding| !teller.withdraw(holding, position, &label));
        state.holdings.append(&mut others);
        true
    }

    /// Says whether there was such a record.
    pub fn remove(
        &mut self,
        source: &SourceEntry,
        key: &str,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> bool {
        let Some(state) = self.0.get_mut(&(source.stamp.key, key.to_owned())) else { return false };
        let Some(current) = state.current.take() else { return false };
        journal.records.delete(current.event);
        let removal = Event::new(EventKind::Published, &source.stamp.id, &source.stamp.owner, Content::default());
        let (label, vocabulary) = (snapshot.flow_label(source), source.spec.vocabulary.clone());
        let removal = Event {
            subject: Some(current.key),
            priority: current.priority,
            label: label.clone(),
            vocabulary,
            ..removal
        };
        let position = journal.append(removal, []);
        let mut teller = Teller { snapshot, journal, purse: Purse::new(limits) };
        state.holdings.retain(|_, holding| !teller.withdraw(holding, position, &label));
        true
    }

    /// Forgets the records that none of some consumers holds.
    pub fn keep_held_by(&mut self, is_one: impl Fn(Key) -> bool) {
        self.0.retain(|_, state| state.holdings.keys().any(|route| is_one(route.consumer)));
    }

    /// Those of a source that it has read.
    pub fn keys(&self, source: Key) -> Vec<String> {
        let states = self.0.range((source, String::new())..).take_while(|((other, _), _)| *other == source);
        states.filter(|(_, state)| state.current.is_some()).map(|((_, key), _)| key.clone()).collect()
    }
}

fn route_of(source: Key, notification: &Notification) -> RouteKey {
    RouteKey {
        source,
        subscription: notification.subscription.as_ref().map_or(Key::default(), |(_, key)| *key),
        consumer: notification.consumer,
    }
}

impl Teller<'_> {
    /// Sends a record that matches, and gives what the consumer then holds.
    fn send(
        &mut self,
        notification: Cleared<Notification>,
        held: Option<Holding>,
        is_new_route: bool,
        (route, key): (RouteKey, &str),
        (event, size): (Position, usize),
    ) -> Option<Holding> {
        if notification.failure.is_some() {
            self.journal.notify(event, notification);
            return held;
        }
        held.iter().for_each(|held| self.replace(held, &notification));
        let change = if held.is_none() || is_new_route { RecordChange::Added } else { RecordChange::Changed };
        let (made, priority, label) =
            (notification.data.made().cloned(), notification.priority, notification.label.clone());
        let position = self.journal.notify(event, notification.with_change(change));
        let holding = Holding { position, route, key: key.to_owned(), event, size, made, label, priority };
        self.journal.holdings.inserted.insert(position, holding.clone());
        Some(holding)
    }

    /// Tells a consumer that it no longer has a record, and says whether it did. One whose route is gone for now is
    /// told if that comes back. The word carries the old record, and tells of its cause, so it has the labels of both.
    fn withdraw(&mut self, holding: &Holding, cause: Position, of_cause: &Label) -> bool {
        let is_active = |entry: &SubscriptionEntry| entry.spec.status(now()) == Status::Active;
        let way = self
            .snapshot
            .way_by_key(holding.route)
            .filter(|way| way.subscription.is_some_and(is_active) && way.is_route(&mut self.purse));
        let Some((way, label)) = way.and_then(|way| Some((way, way.carries(of_cause)?))) else { return false };
        let removal = Notification {
            consumer: holding.route.consumer,
            subscription: None,
            sender: way.sender().clone(),
            label: self.snapshot.join(&label, &holding.label),
            // It must not overtake what it takes back, and it stays true however late it comes.
            priority: holding.priority,
            expires: None,
            change: Some(RecordChange::Removed),
            data: holding.made.clone().map_or(Data::Earlier(holding.event, holding.size), Data::Made),
            failure: None,
        };
        let Some(removal) = way.clear(removal) else { return false };
        self.replace(holding, &removal);
        self.journal.notify(cause, removal);
        true
    }

    /// One under another label stays queued, as its going would tell of the other.
    fn replace(&mut self, held: &Holding, by: &Notification) {
        let wants_latest =
            self.snapshot.consumers.by_key(by.consumer).is_some_and(|entry| entry.spec.options().latest_only);
        self.journal.superseded.extend((wants_latest && held.label == by.label).then_some(held.position));
        self.journal.holdings.delete(held.position);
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
        let subscriptions = match is_for_all {
            true => self.subscriptions.clone(),
            false => self
                .subscriptions
                .only(routes.keys().map(|route| route.subscription).collect::<HashSet<_>>().into_iter()),
        };
        let holdings = holdings.into_iter().filter(|holding| *is_for_all || routes.contains_key(&holding.route));
        let mut holdings: HashMap<_, _> =
            holdings.map(|holding| ((holding.route, holding.key.clone()), holding)).collect();
        let mut teller = Teller { snapshot: self, journal, purse: Purse::new(limits) };
        let mut labels = HashMap::new();
        for (position, event) in records {
            let Some(entry) = self.sources.get(&event.source) else { continue };
            let source = entry.stamp.key;
            let consumers = |entry: &SubscriptionEntry| {
                if *is_for_all {
                    return self.consumers_of(entry);
                }
                let route = |consumer| RouteKey { source, subscription: entry.stamp.key, consumer: Key(consumer) };
                routes
                    .range(route(i64::MIN)..=route(i64::MAX))
                    .filter_map(|(route, _)| self.consumers.by_key(route.consumer))
                    .map(|entry| &**entry)
                    .collect()
            };
            let (key, size) = (event.subject.clone().unwrap_or_default(), event.size());
            teller.journal.recall(position, &event);
            let mut routed = Routed::new(event, None);
            let reach =
                Reach { subscriptions: &subscriptions, owner: None, consumers: &consumers, now: now(), is_past: false };
            self.complete_stored(&mut routed, &reach, limits);
            labels.insert((source, key.clone()), routed.event.label.clone());
            for notification in routed.notifications {
                let route = route_of(source, &notification);
                let (held, is_new) = (holdings.remove(&(route, key.clone())), routes.get(&route) == Some(&true));
                let is_held = |held: &Holding| {
                    held.made.as_ref() == notification.data.made() && (held.made.is_some() || held.event == position)
                };
                if is_new || !held.as_ref().is_some_and(is_held) {
                    teller.send(notification, held, is_new, (route, &key), (position, size));
                }
            }
        }
        let mut gone: Vec<_> = holdings.into_values().collect();
        gone.sort_by_key(|holding| holding.position);
        for holding in gone {
            let of_source = || self.sources.by_key(holding.route.source).map(|source| self.flow_label(source));
            let label = labels.get(&(holding.route.source, holding.key.clone())).cloned().or_else(of_source);
            teller.withdraw(&holding, holding.event, &label.unwrap_or_default());
        }
    }
}
