//! Applying records and removals to the state of the keys that one commit touches.
//!
//! Storage fills a [`KeyLedger`] with the keys in [`KeysToLoad`]. Each operation then changes the ledger, and adds the
//! same change to the journal, so that later operations of the commit see the earlier ones. The caller holds the log's
//! lock from loading until the journal is written.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;

use super::alerts::FollowedInput;
use super::emitter::{ChangeEmitter, LoggedRecord, label_of_absence, route_of};
use super::order::{SnapshotAge, latest};
use super::repeats::Repeat;
use super::state::{IncomingRecord, KeyState};
use crate::engine::routing::dispatch::RoutedEvent;
use crate::engine::routing::entries::SourceEntry;
use crate::engine::routing::journal::{CurrentRecord, Journal, SentRecord, Tombstone};
use crate::engine::routing::routes::RouteKey;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Content, Event, EventKind, Id, Key, Limits, Owner, Position, RecordChange, Timestamp, now};

/// The state of some keys, by source and record key.
#[derive(Default)]
pub struct KeyLedger {
    states: BTreeMap<(Key, String), KeyState>,
    /// The keys whose sent records have been loaded. Only those may be published or removed.
    with_sent_records: HashSet<(Key, String)>,
    /// For each source, the time of its latest snapshot.
    snapshot_times: BTreeMap<Key, Timestamp>,
}

/// The current records that a snapshot does not list.
#[derive(Default)]
pub struct Omitted {
    /// The keys of the records that the snapshot removes.
    pub removed_keys: Vec<String>,
    /// How many records stay, because they are newer than the snapshot.
    pub newer_count: usize,
}

/// The keys of one source whose state a commit needs.
#[derive(Default)]
pub struct KeysToLoad {
    /// The keys whose records may be added, changed or removed.
    pub changing: BTreeSet<String>,
    /// The keys whose records are expected to be unchanged. Their sent records are not needed to confirm that.
    pub repeated: BTreeSet<String>,
    /// Whether to load every current record, because any of them may be removed.
    pub load_all: bool,
}

impl RoutedEvent {
    /// The record keys that the event affects: its own, and those that it replaces.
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
fn key_and_version(event: &Event) -> (String, Option<i64>) {
    (event.subject.clone().unwrap_or_default(), event.provenance.as_ref().and_then(|it| it.version))
}

/// The empty event that marks the removal of a record in the log.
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

    /// Loads the sent records of some keys. `sent_records` must be all that exist for those keys.
    pub fn add_sent_records(&mut self, source: Key, keys: &[&str], sent_records: Vec<SentRecord>) {
        self.with_sent_records.extend(keys.iter().map(|key| (source, (*key).to_owned())));
        for sent in sent_records {
            let state = self.states.entry((sent.route.source, sent.key.clone())).or_default();
            state.sent_records.insert(sent.route, sent);
        }
    }

    pub fn has_sent_records(&self, source: Key, key: &str) -> bool {
        self.with_sent_records.contains(&(source, key.to_owned()))
    }

    /// Frees the sent records. Call it only after their changes have been written.
    pub fn forget_sent_records(&mut self) {
        for key in std::mem::take(&mut self.with_sent_records) {
            self.states.entry(key).and_modify(|state| state.sent_records.clear());
        }
    }

    pub fn add_snapshot_time(&mut self, source: Key, time: Timestamp) {
        self.snapshot_times.insert(source, time);
    }

    /// The age of a snapshot with these records. `stated` is the time that its request gives, if any.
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

    /// Records the time of a snapshot that has the keys `listed`, and returns the current records that it omits. The
    /// caller removes them.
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
        for tombstone in records {
            let state = self.states.entry((tombstone.source, tombstone.key.clone())).or_default();
            state.tombstone = Some(tombstone);
        }
    }

    pub fn keys_without_current_record<'k>(&self, source: Key, keys: impl Iterator<Item = &'k String>) -> Vec<&'k str> {
        keys.filter(|key| !self.has_current_record(source, key)).map(String::as_str).collect()
    }

    /// Applies records that are expected to be unchanged, and returns true. If one of them is a change after all, or
    /// shares its key with one of the batch's `others`, it applies none and returns false.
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
            self.states.get(&(source, it.key.clone())).is_some_and(|state| state.is_known(it, batch))
        };
        let are_known = repeats.iter().all(|it| is_known(it) && !others.contains(&it.key));
        for incoming in repeats.iter().filter(|_| are_known) {
            self.states.entry((source, incoming.key.clone())).or_default().renew(incoming, journal);
        }
        are_known
    }

    /// Applies a published record, and returns whether it is a change. A change is added to the journal as an event,
    /// with its notifications. `batch` is given if the record is part of a snapshot.
    pub fn publish(
        &mut self,
        routed: RoutedEvent,
        source: Key,
        batch: Option<&SnapshotAge>,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> bool {
        let RoutedEvent { event, mut notifications, mut follow_ups, is_time_stated, digest, .. } = routed;
        let exclusions = std::mem::take(&mut follow_ups.exclusions);
        let Event { time, received, expires, priority, .. } = event;
        let (key, version) = key_and_version(&event);
        let digest = version.map_or(digest, |version| version.to_string());
        let is_repeat = event.provenance.as_ref().is_some_and(|it| it.is_repeat);
        let incoming =
            IncomingRecord { key: key.clone(), digest, version, is_repeat, time, is_time_stated, received, expires };
        let state = self.states.entry((source, key.clone())).or_default();
        if state.is_known(&incoming, batch) {
            let was_superseded_before_arrival = state.is_superseded_before_arrival();
            let renewal = state.renew(&incoming, journal);
            if was_superseded_before_arrival {
                self.remove_replaced(source, &event, &incoming, &mut ChangeEmitter::new(snapshot, journal, limits));
            } else {
                snapshot.append_repeat(Repeat { event, notifications, follow_ups, renewal }, state, journal);
            }
            return false;
        }
        let replaced: Vec<_> =
            event.replaces.iter().filter(|other| **other != key).map(|other| (source, other.clone())).collect();
        if !replaced.is_empty() || state.current.as_ref().is_none_or(|current| current.priority < priority) {
            let keys = replaced.iter().map(|(_, other)| other).chain([&key]).cloned();
            journal.priority_raises.entry((event.source.clone(), priority)).or_default().extend(keys);
        }
        let mut sent_before = std::mem::take(&mut state.sent_records);

        // A route that was sent a record which this one replaces is notified, even if this one does not match there.
        let replaced_routes: BTreeSet<_> =
            replaced.iter().filter_map(|other| self.states.get(other)).flat_map(KeyState::routes_to_notify).collect();
        let mut unmatched = replaced_routes.clone();
        for notification in notifications.iter().filter(|it| it.failure.is_none()) {
            unmatched.remove(&route_of(source, notification));
        }
        let mut emitter = ChangeEmitter::new(snapshot, journal, limits);
        // A link is sent a successor like any other record. The peer works out for whom it is a removal.
        let (links, removals): (Vec<_>, Vec<_>) =
            emitter.as_if_matched(&event, &unmatched).into_iter().partition(|it| it.subscription.is_none());
        notifications.extend(links);

        let followed = FollowedInput::split_off(&mut follow_ups.subscription_inputs, source);
        emitter.journal.recheck_at(source, &key, follow_ups.recheck);
        let size = event.size();
        let label = event.label.clone();
        let position = emitter.journal.append(event, []);
        emitter.journal.append_follow_ups(position, time, follow_ups);

        let record = LoggedRecord { key: &key, event: position, size };
        // The routes that had a replaced record and are notified of this record, each with its notification's label.
        let mut notified = BTreeMap::new();
        let mut sent_records = BTreeMap::new();
        if !incoming.is_expired() {
            for notification in notifications {
                let route = route_of(source, &notification);
                let previous = sent_before.remove(&route);
                let had_replaced_record = replaced_routes.contains(&route);
                if had_replaced_record && notification.failure.is_none() {
                    notified.insert(route, notification.label.clone());
                }
                let change =
                    if previous.is_some() || had_replaced_record { RecordChange::Changed } else { RecordChange::Added };
                if let Some(previous) = emitter.send(notification, previous, change, route, record) {
                    sent_records.insert(route, previous);
                }
            }
            for input in followed {
                let route = input.route;
                sent_records
                    .extend(emitter.send_to_alert(input, sent_before.remove(&route), record).map(|sent| (route, sent)));
            }
            for removal in removals {
                notified.insert(route_of(source, &removal), removal.label.clone());
                emitter.notify(position, removal, RecordChange::Removed, None);
            }
        }

        // Every other sent record of this key, or of the keys that it replaces, ends if its route can be notified.
        let end = |emitter: &mut ChangeEmitter<'_>, sent: &SentRecord| match notified.get(&sent.route) {
            Some(new_label) => {
                emitter.replace(sent, new_label);
                true
            }
            None => emitter.withdraw(sent, position, &label_of_absence(&label, sent.route, &exclusions, snapshot)),
        };
        for other in replaced {
            let state = self.states.entry(other.clone()).or_default();
            let kept = state.routes_to_notify().filter(|route| sent_records.contains_key(route)).collect();
            state.sent_records.retain(|_, sent| !end(&mut emitter, sent));
            state.supersede(other, &incoming, kept, emitter.journal);
        }
        sent_before.retain(|_, sent| !end(&mut emitter, sent));
        sent_records.append(&mut sent_before);
        let state = self.states.entry((source, key)).or_default();
        state.sent_records = sent_records;
        state.set_current(source, &incoming, position, priority, journal);
        true
    }

    /// Removes the records that `record` replaces, where `record` arrives after its own successor. `record` itself is
    /// sent to nobody, but the records that it replaces must still be removed.
    fn remove_replaced(
        &mut self,
        source: Key,
        record: &Event,
        incoming: &IncomingRecord,
        emitter: &mut ChangeEmitter<'_>,
    ) {
        for key in &record.replaces {
            let state = self.states.entry((source, key.clone())).or_default();
            if state.is_superseded() {
                continue;
            }
            if let Some(current) = &state.current {
                let removal = removal_of(current, &record.source, &record.publisher);
                let label = record.label.clone();
                let vocabulary = record.vocabulary.clone();
                state.emit_removal(Event { label, vocabulary, ..removal }, emitter);
            }
            state.supersede((source, key.clone()), incoming, BTreeSet::new(), emitter.journal);
        }
    }

    /// Applies a peer's removal, which says that the versions of a record before a given one are gone.
    pub fn remove_versions_before(
        &mut self,
        source: Key,
        removal: Event,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) {
        let (key, version) = key_and_version(&removal);
        let state = self.states.entry((source, key.clone())).or_default();
        if let Some(current) = state.remove_versions_before((source, key), version.unwrap_or_default(), journal) {
            state.emit_removal(
                Event { priority: current.priority, ..removal },
                &mut ChangeEmitter::new(snapshot, journal, limits),
            );
        }
    }

    /// Like [`Self::remove`], for a record that its publisher says is gone. It leaves a tombstone, so that an older
    /// publication cannot bring the record back. It returns whether there was a record.
    pub fn delete(
        &mut self,
        source: &SourceEntry,
        key: &str,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> bool {
        let Some(record) = self.remove(source, key, snapshot, journal, limits) else { return false };
        // For a peer's records, the version alone decides what is a change.
        if source.spec.mirrors.is_none() {
            let times = self.snapshot_times.get(&record.source).copied().into_iter().chain([record.time]);
            let time = latest(times, now()).unwrap_or(record.time);
            self.states.entry((record.source, record.key.clone())).or_default().record_removal(record, time, journal);
        }
        true
    }

    /// Removes the current record of a key, if there is one, and notifies the routes that were sent it.
    pub fn remove(
        &mut self,
        source: &SourceEntry,
        key: &str,
        snapshot: &Snapshot,
        journal: &mut Journal,
        limits: &Limits,
    ) -> Option<CurrentRecord> {
        let state = self.states.get_mut(&(source.meta.key, key.to_owned()))?;
        let current = state.remove_current(journal)?;
        let removal = removal_of(&current, &source.meta.id, &source.meta.owner);
        let label = snapshot.source_event_label(source);
        let vocabulary = source.spec.vocabulary.clone();
        state.emit_removal(Event { label, vocabulary, ..removal }, &mut ChangeEmitter::new(snapshot, journal, limits));
        Some(current)
    }

    /// Takes the recalled versions of a record out of its state, and returns whether the current one is among them. The caller
    /// then [removes](Self::remove) it. A later removal shows nothing of those versions, and is not sent on a route that
    /// `is_unaware` of the record.
    pub fn forget_versions(
        &mut self,
        source: Key,
        key: &str,
        recalled: &BTreeSet<Position>,
        is_unaware: impl Fn(&RouteKey) -> bool,
        journal: &mut Journal,
    ) -> bool {
        let Some(state) = self.states.get_mut(&(source, key.to_owned())) else { return false };
        state.sent_records.retain(|route, sent| {
            if !recalled.contains(&sent.event) || sent.alert_row().is_some() {
                return true;
            }
            journal.sent_records.delete(sent.position);
            sent.made = Some(Content::empty_record());
            let is_kept = !is_unaware(route);
            journal.sent_records.inserted.extend(is_kept.then(|| (sent.position, sent.clone())));
            is_kept
        });
        state.current.as_ref().is_some_and(|current| recalled.contains(&current.event))
    }

    /// Whether a key that has been loaded has a current record.
    pub fn has_current_record(&self, source: Key, key: &str) -> bool {
        self.states.get(&(source, key.to_owned())).is_some_and(|state| state.current.is_some())
    }

    /// Keeps only the keys that were sent to a consumer which `is_wanted` accepts.
    pub fn retain_sent_to(&mut self, is_wanted: impl Fn(Key) -> bool) {
        self.states.retain(|_, state| state.sent_records.keys().any(|route| is_wanted(route.consumer)));
    }

    fn current_records(&self, source: Key) -> impl Iterator<Item = &CurrentRecord> {
        let states = self.states.range((source, String::new())..).take_while(move |((other, _), _)| *other == source);
        states.filter_map(|(_, state)| state.current.as_ref())
    }

    /// The keys of a source's current records, as far as they are loaded.
    pub fn current_keys(&self, source: Key) -> Vec<String> {
        self.current_records(source).map(|current| current.key.clone()).collect()
    }
}
