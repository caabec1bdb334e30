//! The state of the keys that one commit touches, and what records and removals do to it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;

use super::order::{SnapshotAge, latest};
use super::repeats::Repeat;
use super::state::{CurrentRecord, IncomingRecord, SentRecord, State, Tombstone};
use super::teller::{Teller, route_of};
use crate::engine::routing::way::SourceEntry;
use crate::engine::routing::{Journal, RoutedEvent, Snapshot};
use crate::model::{Content, Event, EventKind, Id, Key, Limits, Owner, RecordChange, Timestamp, now};

/// The state of some keys, as it is read under the log's lock.
#[derive(Default)]
pub struct KeyLedger {
    states: BTreeMap<(Key, String), State>,
    /// The keys whose holdings are in their states. Only those may be published or removed.
    with_holdings: HashSet<(Key, String)>,
    /// By source, the time of its latest snapshot.
    snapshot_times: BTreeMap<Key, Timestamp>,
}

/// The current records that a snapshot does not have.
#[derive(Default)]
pub struct Omitted {
    /// The keys of those that it removes.
    pub removed_keys: Vec<String>,
    /// How many are newer than it.
    pub newer_count: usize,
}

/// The keys of one source whose state a commit needs.
#[derive(Default)]
pub struct KeysToLoad {
    pub changing: BTreeSet<String>,
    /// It takes no holdings to see that these are no news.
    pub repeated: BTreeSet<String>,
    /// Any that is current may be removed.
    pub load_all: bool,
}

impl RoutedEvent {
    /// Those of the records that it bears on: its own, and those that it replaces.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.event.subject.iter().chain(&self.event.replaces).map(String::as_str)
    }
}

impl KeysToLoad {
    pub fn add_batch(&mut self, events: &[RoutedEvent], repeats: &[IncomingRecord]) {
        self.changing.extend(events.iter().flat_map(RoutedEvent::keys).map(str::to_owned));
        self.repeated.extend(repeats.iter().map(|it| it.key.clone()));
    }
}

/// A record's key and, if it comes from a peer, its version.
fn identity(event: &Event) -> (String, Option<i64>) {
    (event.subject.clone().unwrap_or_default(), event.provenance.as_ref().and_then(|it| it.version))
}

fn removal_of(record: &CurrentRecord, source: &Id, owner: &Owner) -> Event {
    let event = Event::new(EventKind::Published, source, owner, Content::default());
    Event { subject: Some(record.key.clone()), priority: record.priority, ..event }
}

impl KeyLedger {
    pub fn add_current_records(&mut self, records: Vec<CurrentRecord>) {
        for current in records {
            let state = self.states.entry((current.source, current.key.clone())).or_default();
            state.current = Some(current);
        }
    }

    /// `holdings` are all that there are of these keys.
    pub fn add_sent_records(&mut self, source: Key, keys: &[&str], holdings: Vec<SentRecord>) {
        self.with_holdings.extend(keys.iter().map(|key| (source, (*key).to_owned())));
        for holding in holdings {
            let state = self.states.entry((holding.route.source, holding.key.clone())).or_default();
            state.holdings.insert(holding.route, holding);
        }
    }

    pub fn has_sent_records(&self, source: Key, key: &str) -> bool {
        self.with_holdings.contains(&(source, key.to_owned()))
    }

    /// Frees them, once their changes are written.
    pub fn forget_sent_records(&mut self) {
        for key in std::mem::take(&mut self.with_holdings) {
            self.states.entry(key).and_modify(|state| state.holdings.clear());
        }
    }

    pub fn add_snapshot_time(&mut self, source: Key, time: Timestamp) {
        self.snapshot_times.insert(source, time);
    }

    /// That of a snapshot with these records, whose request has the time `stated`.
    pub fn snapshot_age(
        &self,
        source: Key,
        stated: Option<Timestamp>,
        events: &[RoutedEvent],
        repeats: &[IncomingRecord],
    ) -> SnapshotAge {
        let of_events = events.iter().filter(|it| it.is_time_stated).map(|it| it.event.time);
        let of_repeats = repeats.iter().filter(|it| it.is_time_stated).map(|it| it.time);
        SnapshotAge::new(stated, of_events.chain(of_repeats), self.snapshot_times.get(&source).copied(), now())
    }

    /// Notes a snapshot that has the keys `listed`, and says what it leaves out.
    pub fn apply_snapshot(
        &mut self,
        source: Key,
        age: &SnapshotAge,
        listed: &HashSet<String>,
        journal: &mut Journal,
    ) -> Omitted {
        if let Some(time) = age.time.filter(|_| !age.is_outdated)
            && self.snapshot_times.insert(source, time) != Some(time)
        {
            journal.snapshot_times.insert(source, time);
        }
        let mut omitted = Omitted::default();
        for current in self.current_records(source).filter(|current| !listed.contains(&current.key)) {
            match age.predates(current.time, current.is_time_stated) {
                true => omitted.newer_count += 1,
                false => omitted.removed_keys.push(current.key.clone()),
            }
        }
        omitted
    }

    pub fn add_tombstones(&mut self, records: Vec<Tombstone>) {
        for former in records {
            let state = self.states.entry((former.source, former.key.clone())).or_default();
            state.former = Some(former);
        }
    }

    /// Those of some keys that it has no current record of.
    pub fn keys_without_current_record<'k>(&self, source: Key, keys: impl Iterator<Item = &'k String>) -> Vec<&'k str> {
        let is_current =
            |key: &String| self.states.get(&(source, key.clone())).is_some_and(|state| state.current.is_some());
        keys.filter(|key| !is_current(key)).map(String::as_str).collect()
    }

    /// Notes records that are taken to be no news. If one is, or one of its batch's `others` has its key, it notes none and says so.
    pub fn apply_repeats(
        &mut self,
        source: Key,
        repeats: &[IncomingRecord],
        others: &[RoutedEvent],
        batch: Option<&SnapshotAge>,
        journal: &mut Journal,
    ) -> bool {
        let others = LazyCell::new(|| others.iter().filter_map(|it| it.event.subject.as_ref()).collect::<HashSet<_>>());
        let is_known = |it: &IncomingRecord| {
            self.states.get(&(source, it.key.clone())).is_some_and(|state| state.knows(it, batch))
        };
        let are_known = repeats.iter().all(|it| is_known(it) && !others.contains(&it.key));
        for sighting in repeats.iter().filter(|_| are_known) {
            self.states.entry((source, sighting.key.clone())).or_default().renew(sighting, journal);
        }
        are_known
    }

    /// Says whether the record is news, and so an event. `batch` is the snapshot that has it, if one does.
    pub fn publish(
        &mut self,
        routed: RoutedEvent,
        source: Key,
        batch: Option<&SnapshotAge>,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> bool {
        let RoutedEvent { event, mut notifications, follow_ups: sequel, is_time_stated, digest, .. } = routed;
        let Event { time, received, expires, priority, .. } = event;
        let (key, version) = identity(&event);
        let digest = version.map_or(digest, |version| version.to_string());
        let is_repeat = event.provenance.as_ref().is_some_and(|it| it.is_repeat);
        let sighting =
            IncomingRecord { key: key.clone(), digest, version, is_repeat, time, is_time_stated, received, expires };
        let state = self.states.entry((source, key.clone())).or_default();
        if state.knows(&sighting, batch) {
            let was_awaited = state.is_awaited();
            let renewal = state.renew(&sighting, journal);
            if was_awaited {
                self.take_out_replaced(source, &event, &sighting, &mut Teller::new(snapshot, journal, limits));
            } else {
                snapshot.append_repeat(Repeat { event, notifications, sequel, renewal }, state, journal);
            }
            return false;
        }
        let replaced: Vec<_> =
            event.replaces.iter().filter(|other| **other != key).map(|other| (source, other.clone())).collect();
        if !replaced.is_empty() || state.current.as_ref().is_none_or(|current| current.priority < priority) {
            let keys = replaced.iter().map(|(_, other)| other).chain([&key]).cloned();
            journal.priority_raises.entry((event.source.clone(), priority)).or_default().extend(keys);
        }
        let mut held_before = std::mem::take(&mut state.holdings);

        // Whoever was sent a record that this one replaces hears of it, even if it does not match.
        let heirs: BTreeSet<_> =
            replaced.iter().filter_map(|other| self.states.get(other)).flat_map(State::audience).collect();
        let mut unmatched = heirs.clone();
        for notification in notifications.iter().filter(|it| it.failure.is_none()) {
            unmatched.remove(&route_of(source, notification));
        }
        let mut teller = Teller::new(snapshot, journal, limits);
        // A link is sent a successor like any record, and its peer works out whom that takes something from.
        let (links, removals): (Vec<_>, Vec<_>) =
            teller.as_if_matched(&event, &unmatched).into_iter().partition(|it| it.subscription.is_none());
        notifications.extend(links);

        let size = event.size();
        let label = event.label.clone();
        let position = teller.journal.append(event, []);
        teller.journal.append_sequel(position, time, sequel);
        // `told` has the heirs that are sent it, each with the label.
        let mut told = BTreeMap::new();
        let mut holdings = BTreeMap::new();
        if !sighting.is_expired() {
            for notification in notifications {
                let route = route_of(source, &notification);
                let held = held_before.remove(&route);
                let is_heir = heirs.contains(&route);
                if is_heir && notification.failure.is_none() {
                    told.insert(route, notification.label.clone());
                }
                let change = if held.is_some() || is_heir { RecordChange::Changed } else { RecordChange::Added };
                if let Some(held) = teller.send(notification, held, change, (route, &key), (position, size)) {
                    holdings.insert(route, held);
                }
            }
            for removal in removals {
                told.insert(route_of(source, &removal), removal.label.clone());
                teller.journal.notify(position, removal.with_change(RecordChange::Removed));
            }
        }

        // All else that is held of this key, or of those that it replaces, ends if its route can be told.
        let end = |teller: &mut Teller<'_>, holding: &SentRecord| match told.get(&holding.route) {
            Some(word) => {
                teller.replace(holding, word);
                true
            }
            None => teller.withdraw(holding, position, &label),
        };
        for other in replaced {
            let state = self.states.entry(other.clone()).or_default();
            let kept = state.audience().filter(|route| holdings.contains_key(route)).collect();
            state.holdings.retain(|_, holding| !end(&mut teller, holding));
            state.supersede(other, &sighting, kept, teller.journal);
        }
        held_before.retain(|_, holding| !end(&mut teller, holding));
        holdings.append(&mut held_before);
        let state = self.states.entry((source, key)).or_default();
        state.holdings = holdings;
        state.take_in(source, &sighting, (position, priority), journal);
        true
    }

    /// For a record that comes after its successor. It goes to nobody, and what it replaces is gone all the same.
    fn take_out_replaced(&mut self, source: Key, record: &Event, sighting: &IncomingRecord, teller: &mut Teller<'_>) {
        for key in &record.replaces {
            let state = self.states.entry((source, key.clone())).or_default();
            if state.is_superseded() {
                continue;
            }
            if let Some(current) = &state.current {
                let removal = removal_of(current, &record.source, &record.publisher);
                let label = record.label.clone();
                let vocabulary = record.vocabulary.clone();
                state.tell_of(Event { label, vocabulary, ..removal }, teller);
            }
            state.supersede((source, key.clone()), sighting, BTreeSet::new(), teller.journal);
        }
    }

    /// Takes a peer's word that the versions of a record before one are gone.
    pub fn remove_versions_before(
        &mut self,
        source: Key,
        removal: Event,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) {
        let (key, version) = identity(&removal);
        let state = self.states.entry((source, key.clone())).or_default();
        if let Some(current) = state.give_up_before((source, key), version.unwrap_or_default(), journal) {
            state.tell_of(Event { priority: current.priority, ..removal }, &mut Teller::new(snapshot, journal, limits));
        }
    }

    /// As [`Self::remove`], for a record that its publisher says is gone. No older word of it brings it back.
    pub fn delete(
        &mut self,
        source: &SourceEntry,
        key: &str,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> bool {
        let Some(record) = self.remove(source, key, snapshot, journal, limits) else { return false };
        // Of a peer's records, versions alone say what is news.
        if source.spec.mirrors.is_none() {
            let times = self.snapshot_times.get(&record.source).copied().into_iter().chain([record.time]);
            let time = latest(times, now()).unwrap_or(record.time);
            self.states.entry((record.source, record.key.clone())).or_default().note_removal(record, time, journal);
        }
        true
    }

    /// Takes out the current record, if there is one, and tells those who hold it.
    pub fn remove(
        &mut self,
        source: &SourceEntry,
        key: &str,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> Option<CurrentRecord> {
        let state = self.states.get_mut(&(source.meta.key, key.to_owned()))?;
        let current = state.give_up(journal)?;
        let removal = removal_of(&current, &source.meta.id, &source.meta.owner);
        let label = snapshot.source_event_label(source);
        let vocabulary = source.spec.vocabulary.clone();
        state.tell_of(Event { label, vocabulary, ..removal }, &mut Teller::new(snapshot, journal, limits));
        Some(current)
    }

    /// Forgets the records that none of some consumers holds.
    pub fn retain_sent_to(&mut self, is_one: impl Fn(Key) -> bool) {
        self.states.retain(|_, state| state.holdings.keys().any(|route| is_one(route.consumer)));
    }

    fn current_records(&self, source: Key) -> impl Iterator<Item = &CurrentRecord> {
        let states = self.states.range((source, String::new())..).take_while(move |((other, _), _)| *other == source);
        states.filter_map(|(_, state)| state.current.as_ref())
    }

    /// Those of a source's current records that it has read.
    pub fn current_keys(&self, source: Key) -> Vec<String> {
        self.current_records(source).map(|current| current.key.clone()).collect()
    }
}
