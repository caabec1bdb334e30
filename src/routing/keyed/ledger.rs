//! Keyed sources as continuous queries: what is current, who holds what, and so what has changed for whom.
//!
//! Whom a record was sent to is kept, and not found again by matching the old record: knowledge,
//! parties and the time may all have changed since.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};

use super::dispatch::Reach;
use super::record_state::{Former, Sighting, State};
use super::subscriptions::SubscriptionEntry;
use super::teller::{Teller, route_of};
use super::way::SourceEntry;
use super::{CatchUp, Current, Holding, Journal, RouteKey, Routed, Snapshot};
use crate::model::{Content, Event, EventKind, Key, Limits, Position, RecordChange, now};

/// The state of some keys, as it is read under the log's lock.
#[derive(Default)]
pub struct Ledger(BTreeMap<(Key, String), State>);

/// The keys of one source whose state a commit needs.
#[derive(Default)]
pub struct Keys {
    pub changing: BTreeSet<String>,
    /// It takes no holdings to see that these are no news.
    pub repeated: BTreeSet<String>,
    /// Any that is current may be removed.
    pub wants_all: bool,
    /// How many have added to it.
    pub requests: usize,
}

impl Keys {
    pub fn add(&mut self, events: &[Routed], repeats: &[Sighting]) {
        self.changing.extend(
            events.iter().flat_map(|routed| routed.event.subject.iter().chain(&routed.event.replaces)).cloned(),
        );
        self.requests += 1;
        self.repeated.extend(repeats.iter().map(|it| it.key.clone()));
    }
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

    pub fn add_former(&mut self, records: Vec<Former>) {
        for former in records {
            let state = self.0.entry((former.source, former.key.clone())).or_default();
            state.former = Some(former);
        }
    }

    /// Those of some keys that it has no current record of.
    pub fn lacking<'k>(&self, source: Key, keys: impl Iterator<Item = &'k String>) -> Vec<&'k str> {
        let is_current = |key: &String| self.0.get(&(source, key.clone())).is_some_and(|state| state.current.is_some());
        keys.filter(|key| !is_current(key)).map(String::as_str).collect()
    }

    /// Notes records that are taken to be no news. If one is, or one of its batch's `others` has its key, it notes none and says so.
    pub fn repeat(&mut self, source: Key, repeats: &[Sighting], others: &[Routed], journal: &mut Journal) -> bool {
        let others = LazyCell::new(|| others.iter().filter_map(|it| it.event.subject.as_ref()).collect::<HashSet<_>>());
        let is_known = |it: &Sighting| self.0.get(&(source, it.key.clone())).is_some_and(|state| state.knows(it));
        let are_known = repeats.iter().all(|it| is_known(it) && !others.contains(&it.key));
        for sighting in repeats.iter().filter(|_| are_known) {
            self.0.entry((source, sighting.key.clone())).or_default().renew(sighting, journal);
        }
        are_known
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
        let Routed { event, mut notifications, sequel, is_time_stated, digest, .. } = routed;
        let Event { time, received, expires, priority, .. } = event;
        let (key, version) =
            (event.subject.clone().unwrap_or_default(), event.passage.as_ref().and_then(|it| it.version));
        let digest = version.map_or(digest, |version| version.to_string());
        let sighting = Sighting { key: key.clone(), digest, version, time, is_time_stated, received, expires };
        let state = self.0.entry((source, key.clone())).or_default();
        if state.knows(&sighting) {
            state.renew(&sighting, journal);
            return false;
        }
        let replaced: Vec<_> =
            event.replaces.iter().filter(|other| **other != key).map(|other| (source, other.clone())).collect();
        if !replaced.is_empty() || state.current.as_ref().is_none_or(|current| current.priority < priority) {
            let keys = replaced.iter().map(|(_, other)| other).chain([&key]).cloned();
            journal.raised.entry((event.source.clone(), priority)).or_default().extend(keys);
        }
        let mut others = std::mem::take(&mut state.holdings);
        let heirs: BTreeSet<_> =
            replaced.iter().filter_map(|other| self.0.get(other)).flat_map(State::audience).collect();
        let (mut teller, mut unmatched) = (Teller::new(snapshot, journal, limits), heirs.clone());
        notifications
            .iter()
            .filter(|it| it.failure.is_none())
            .for_each(|it| _ = unmatched.remove(&route_of(source, it)));
        // A link is sent a successor like any record, and its peer works out whom that takes something from.
        let (links, removals): (Vec<_>, Vec<_>) =
            teller.regardless(&event, &unmatched, limits).into_iter().partition(|it| it.subscription.is_none());
        notifications.extend(links);

        let (size, label) = (event.size(), event.label.clone());
        let position = teller.journal.append(event, []);
        teller.journal.append_sequel(position, time, sequel);
        // The routes that are sent it, each with the label.
        let (mut told, mut holdings) = (BTreeMap::new(), BTreeMap::new());
        for notification in notifications.into_iter().filter(|_| !sighting.is_stale()) {
            let route = route_of(source, &notification);
            told.extend(
                (notification.failure.is_none() && heirs.contains(&route)).then(|| (route, notification.label.clone())),
            );
            let held = others.remove(&route);
            let change =
                if held.is_some() || heirs.contains(&route) { RecordChange::Changed } else { RecordChange::Added };
            holdings.extend(
                teller.send(notification, held, change, (route, &key), (position, size)).map(|held| (route, held)),
            );
        }
        for removal in removals.into_iter().filter(|_| !sighting.is_stale()) {
            told.insert(route_of(source, &removal), removal.label.clone());
            teller.journal.notify(position, removal.with_change(RecordChange::Removed));
        }
        let end = |teller: &mut Teller<'_>, holding: &Holding| {
            teller.settle(holding, told.get(&holding.route)) || teller.withdraw(holding, position, &label)
        };
        for other in replaced {
            let state = self.0.entry(other.clone()).or_default();
            let kept = state.audience().filter(|route| holdings.contains_key(route)).collect();
            state.holdings.retain(|_, holding| !end(&mut teller, holding));
            state.supersede(other, &sighting, kept, teller.journal);
        }
        others.retain(|_, holding| !end(&mut teller, holding));
        holdings.append(&mut others);
        let state = self.0.entry((source, key)).or_default();
        state.holdings = holdings;
        state.take_in(source, &sighting, (position, priority), journal);
        true
    }

    /// Takes a peer's word that the versions of a record before one are gone.
    pub fn remove_before(
        &mut self,
        source: Key,
        removal: Event,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) {
        let (key, version) =
            (removal.subject.clone().unwrap_or_default(), removal.passage.as_ref().and_then(|it| it.version));
        let state = self.0.entry((source, key.clone())).or_default();
        if let Some(current) = state.give_up_before((source, key), version.unwrap_or_default(), journal) {
            state.tell_of(Event { priority: current.priority, ..removal }, &mut Teller::new(snapshot, journal, limits));
        }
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
        let Some(current) = state.give_up(journal) else { return false };
        let removal = Event::new(EventKind::Published, &source.stamp.id, &source.stamp.owner, Content::default());
        let (label, vocabulary) = (snapshot.flow_label(source), source.spec.vocabulary.clone());
        let removal = Event { subject: Some(current.key), priority: current.priority, label, vocabulary, ..removal };
        state.tell_of(removal, &mut Teller::new(snapshot, journal, limits));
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
        let mut teller = Teller::new(self, journal, limits);
        let links: BTreeSet<_> =
            holdings.keys().map(|(route, _)| *route).filter(|it| it.subscription == Key::default()).collect();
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
            // A peer's copy is taken back if it may no longer cross, or only under another label.
            for route in links.iter().filter(|route| route.source == source) {
                if let Entry::Occupied(held) = holdings.entry((*route, key.clone())) {
                    let again = teller.regardless(&routed.event, &[*route].into(), limits);
                    if again.first().is_none_or(|it| it.label != held.get().label)
                        && teller.withdraw(held.get(), held.get().event, &routed.event.label)
                    {
                        held.remove();
                    }
                }
            }
            for notification in routed.notifications {
                let route = route_of(source, &notification);
                let (held, is_new) = (holdings.remove(&(route, key.clone())), routes.get(&route) == Some(&true));
                let is_held = |held: &Holding| {
                    held.made.as_ref() == notification.data.made() && (held.made.is_some() || held.event == position)
                };
                if is_new || !held.as_ref().is_some_and(is_held) {
                    let change = if is_new || held.is_none() { RecordChange::Added } else { RecordChange::Changed };
                    teller.send(notification, held, change, (route, &key), (position, size));
                }
            }
        }
        // A peer keeps its copy of a record that it no longer asks for, and is told of the next change.
        let mut gone: Vec<_> = holdings.into_values().filter(|it| it.route.subscription != Key::default()).collect();
        gone.sort_by_key(|holding| holding.position);
        for holding in gone {
            let of_source = || self.sources.by_key(holding.route.source).map(|source| self.flow_label(source));
            let label = labels.get(&(holding.route.source, holding.key.clone())).cloned().or_else(of_source);
            teller.withdraw(&holding, holding.event, &label.unwrap_or_default());
        }
    }
}
