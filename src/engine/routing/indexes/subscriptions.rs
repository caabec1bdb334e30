//! All subscriptions, with an index for each kind of lookup.
//!
//! For routing, a subscription is indexed under *scopes*. A scope is a hash that identifies a set of events: all of
//! them, those of one source or those on one topic path, and perhaps only within one area. An event is looked up under
//! each scope that it is in. Within a scope, the [`QueryIndex`] finds the queries and filters that may match. So an
//! event on the topic `site7/wind` is never tried on a filter for `site8/*`.
//!
//! It is plain data, but for one small cache behind a mutex. `insert` and `remove` must update the same indexes.

use std::sync::{Arc, Mutex, PoisonError};

use imbl::{OrdMap, OrdSet};
use smallvec::{SmallVec, smallvec};

use super::counterevidence::Counterevidence;
use super::entry_table::EntryTable;
use super::field_names::FieldNames;
use super::listeners::Listeners;
use super::scoped_keys::ScopedKeys;
use super::topic_tree::{TopicTree, scope_of};
use super::zones::{Zone, Zones};
use crate::engine::filter::Filter;
use crate::engine::formats::Format;
use crate::engine::matching::{CompiledQuery, EventScope, IndexEntry, QueryIndex};
use crate::engine::reasoning::Entailed;
use crate::engine::routing::entries::{Member, SubscriptionEntry};
use crate::engine::scalar::Place;
use crate::model::collections::{PersistentMap, SmallOrdMap, hash};
use crate::model::{
    Declaration, DeclarationBody, Entry, Event, Fingerprint, Id, Key, Kind, Owner, Position, Recipients, Subscription,
    Timestamp, TopicPath,
};

/// How many of the latest changes are listed. To reroute an event from a snapshot older than these, all subscriptions
/// must be scanned.
const MAX_RECENT: usize = 4096;
/// How many results of [`Subscriptions::written_since`] are kept. Requests that wait for a commit were routed on one of
/// the last few snapshots.
const MAX_CACHED_SUBSETS: usize = 8;
/// A query is indexed once for each of its sources, up to this many. With more, it is indexed for all events.
const MAX_INDEXED_SOURCES: usize = 16;

/// The table of subscriptions, with its indexes.
#[derive(Clone)]
pub struct Subscriptions {
    pub table: EntryTable<Member<Subscription>>,
    /// The position of the last change to any subscription.
    pub(in crate::engine::routing) position: Position,
    /// The subscriptions that have a query or a filter.
    pub(in crate::engine::routing) index: QueryIndex,
    /// The subscriptions that have neither a query nor a filter, by scope.
    unfiltered: ScopedKeys,
    pub(in crate::engine::routing) counterevidence: Counterevidence,
    /// The subscriptions without SPARQL that go by attributes. The index finds them only for a record.
    by_attributes: SmallOrdMap<Key, ()>,
    topics: TopicTree,
    zones: Zones,
    pub(in crate::engine::routing) field_names: FieldNames,
    pub(in crate::engine::routing) listeners: Listeners,
    /// The subscriptions that no index narrows down. See [`why_scanned`].
    scanned: SmallOrdMap<Key, ()>,
    /// The subscriptions that have a pattern or an alert.
    processed: SmallOrdMap<Key, ()>,
    /// The subscriptions whose results on keyed records may change with time alone.
    reading_clock: SmallOrdMap<Key, ()>,
    /// The subscriptions that also need unchanged keyed records: patterns, some alerts, and those that a peer has
    /// declared on behalf of one.
    wanting_repeats: SmallOrdMap<Key, ()>,
    replaying: SmallOrdMap<Key, ()>,
    /// The subscriptions whose `consumers` is `"*"`, by owner.
    to_all: OrdSet<(Owner, Key)>,
    /// The subscriptions that have an expiry time and are not yet marked as lapsed.
    by_expiry: OrdSet<(Timestamp, Key)>,
    /// All subscriptions that were written after the position `recent_after`.
    recent: OrdMap<Position, Key>,
    recent_after: Position,
    /// The latest results of [`Self::written_since`]. Clones share it until one of them changes.
    recent_subsets: Arc<Mutex<Vec<RecentSubset>>>,
    /// How many subscriptions each owner has.
    counts: PersistentMap<Owner, u64>,
    /// The subscriptions that were made from peers' interests, by owner and by the fingerprint of the declaration.
    peer_interests: OrdMap<(Owner, Fingerprint), Key>,
}

/// The subscriptions that were written after a position.
struct RecentSubset {
    since: Position,
    subscriptions: Arc<Subscriptions>,
}

const MIN_KEY: Key = Key(i64::MIN);
const MAX_KEY: Key = Key(i64::MAX);

impl Default for Subscriptions {
    fn default() -> Self {
        Self {
            table: EntryTable::new(Kind::Subscription),
            position: Position::default(),
            index: QueryIndex::default(),
            unfiltered: ScopedKeys::default(),
            counterevidence: Counterevidence::default(),
            by_attributes: SmallOrdMap::default(),
            topics: TopicTree::default(),
            zones: Zones::default(),
            field_names: FieldNames::default(),
            listeners: Listeners::default(),
            scanned: SmallOrdMap::default(),
            processed: SmallOrdMap::default(),
            reading_clock: SmallOrdMap::default(),
            wanting_repeats: SmallOrdMap::default(),
            replaying: SmallOrdMap::default(),
            to_all: OrdSet::new(),
            by_expiry: OrdSet::new(),
            recent: OrdMap::new(),
            recent_after: Position::default(),
            recent_subsets: Arc::default(),
            counts: PersistentMap::default(),
            peer_interests: OrdMap::new(),
        }
    }
}

fn scope_of_source(source: &Id) -> EventScope {
    EventScope(hash(source))
}

/// The topic paths under which a subscription is indexed. A query is searched once for each scope that an event is in,
/// so a subscription with a query may be indexed under only one path.
fn indexed_paths(spec: &Member<Subscription>) -> &[TopicPath] {
    let unions = spec.plan.topics.iter().flat_map(|topics| &topics.0);
    unions
        .filter(|union| union.len() == 1 || spec.plan.query.is_none())
        .map(|union| &**union)
        .next()
        .unwrap_or_default()
}

/// The scopes of a subscription's sources or topics.
fn scopes_of_origins(spec: &Member<Subscription>) -> Vec<EventScope> {
    let mut scopes: Vec<_> = match (indexed_paths(spec), spec.sources.as_deref()) {
        ([], Some(sources)) if sources.len() <= MAX_INDEXED_SOURCES || spec.plan.query.is_none() => {
            sources.iter().map(scope_of_source).collect()
        }
        ([], _) => vec![EventScope::ALL],
        (paths, _) => paths.iter().map(scope_of).collect(),
    };
    scopes.sort_unstable();
    scopes.dedup();
    scopes
}

/// The scopes under which a subscription is indexed.
fn scopes(spec: &Member<Subscription>) -> Vec<EventScope> {
    let mut scopes = scopes_of_origins(spec);
    if let Some(zone) = Zone::of(spec) {
        scopes.iter_mut().for_each(|scope| *scope = zone.within(*scope));
        scopes.sort_unstable();
    }
    scopes
}

/// A subscription's key in `peer_interests`, if it was made from a peer's interest.
fn peer_interest_key(Entry { meta, spec }: &SubscriptionEntry) -> Option<(Owner, Fingerprint)> {
    spec.extras().declaration.as_ref().map(|text| (meta.owner.clone(), Fingerprint::of(text.text())))
}

fn wants_repeats(spec: &Member<Subscription>) -> bool {
    let of_peer = spec.extras().declaration.as_ref().and_then(Declaration::parse);
    spec.plan.reads_repeats()
        || of_peer.is_some_and(|it| matches!(it.body, DeclarationBody::Interest(it) if it.wants_repeats))
}

/// What the query index holds for a subscription. `None` if it has neither a query nor a filter.
fn index_entry(Entry { meta, spec }: &SubscriptionEntry) -> Option<IndexEntry> {
    Some(IndexEntry { key: meta.key, owner: meta.owner.clone(), query: spec.plan.query.clone()?, scopes: scopes(spec) })
}

/// Says why the indexes cannot narrow down the events on which a subscription is evaluated. `None` if they can.
pub fn why_scanned(spec: &Member<Subscription>) -> Option<&'static str> {
    let plan = &spec.plan;
    let constraint = spec.party.constraint.as_deref();
    let query = plan.query.as_deref();
    let filter = plan.filter.as_deref();
    let is_indexed_by_scope =
        !indexed_paths(spec).is_empty() || plan.area.is_some() || filter.is_some_and(|it| it.zone().is_some());
    Some(if query.is_some_and(CompiledQuery::is_evaluated_on_every_event) {
        "the query cannot be indexed, so it is evaluated in full on every event"
    } else if is_indexed_by_scope || query.is_some_and(CompiledQuery::is_selective) {
        return None;
    } else if query.is_some_and(CompiledQuery::has_residual_conditions) {
        "the query has no constant or bound to be indexed by, so it is evaluated on every event that has its predicates"
    } else if filter.is_some_and(Filter::reads_the_event) {
        "the filter has no equality, list or range to be indexed by, so it is evaluated on every record that has its fields"
    } else if plan.xpath.is_some() || plan.topics.is_some() || constraint.is_some_and(Filter::reads_the_event) {
        "`xpath` and `constraint` are not indexed, nor is a `topic` with `|` beside a query, so it is evaluated on every event; add a `topic`, an `area`, or a `filter` with an equality"
    } else {
        return None;
    })
}

impl Subscriptions {
    pub(in crate::engine::routing) fn insert(&mut self, entry: SubscriptionEntry) {
        self.recent_subsets = Arc::default();
        let entry = self.table.insert(entry);
        let key = entry.meta.key;
        let spec = &entry.spec;
        match index_entry(&entry) {
            Some(index_entry) => self.index.insert(&index_entry),
            None => self.unfiltered.insert(key, &scopes(spec)),
        }
        self.counterevidence.insert(&entry, || scopes_of_origins(spec));
        if spec.plan.goes_by_attributes() && spec.sparql.is_none() {
            self.by_attributes.insert(key, ());
        }
        indexed_paths(spec).iter().for_each(|path| self.topics.insert(path));
        self.field_names.insert(&entry);
        self.listeners.count(spec, 1);
        if let Some(zone) = Zone::of(spec) {
            self.zones.insert(zone);
        }
        if why_scanned(spec).is_some() {
            self.scanned.insert(key, ());
        }
        if spec.extras().is_replaying {
            self.replaying.insert(key, ());
        }
        if spec.plan.is_processed() {
            self.processed.insert(key, ());
        }
        if spec.plan.clock_conditions().next().is_some() {
            self.reading_clock.insert(key, ());
        }
        if wants_repeats(spec) {
            self.wanting_repeats.insert(key, ());
        }
        self.to_all.extend(matches!(spec.consumers, Recipients::All).then(|| (entry.meta.owner.clone(), key)));
        self.by_expiry.extend(spec.expires.filter(|_| !spec.has_lapsed).map(|end| (end, key)));
        self.recent.insert(entry.meta.position, key);
        if let Some(&(oldest, _)) = self.recent.get_min().filter(|_| self.recent.len() > MAX_RECENT) {
            self.recent.remove(&oldest);
            self.recent_after = oldest.max(self.recent_after);
        }
        self.peer_interests.extend(peer_interest_key(&entry).map(|interest_key| (interest_key, key)));
        self.counts.update(&entry.meta.owner, |count| *count += 1);
    }

    pub(in crate::engine::routing) fn remove(&mut self, id: &Id) {
        let Some(entry) = self.table.remove(id) else { return };
        self.recent_subsets = Arc::default();
        let key = entry.meta.key;
        let spec = &entry.spec;
        match index_entry(&entry) {
            Some(index_entry) => self.index.remove(&index_entry),
            None => self.unfiltered.remove(key, &scopes(spec)),
        }
        self.counterevidence.remove(&entry, || scopes_of_origins(spec));
        if spec.plan.goes_by_attributes() {
            self.by_attributes.remove(&key);
        }
        indexed_paths(spec).iter().for_each(|path| self.topics.remove(path));
        self.field_names.remove(&entry);
        self.listeners.count(spec, -1);
        if let Some(zone) = Zone::of(spec) {
            self.zones.remove(&zone);
        }
        if why_scanned(spec).is_some() {
            self.scanned.remove(&key);
        }
        if spec.extras().is_replaying {
            self.replaying.remove(&key);
        }
        if spec.plan.is_processed() {
            self.processed.remove(&key);
        }
        if spec.plan.clock_conditions().next().is_some() {
            self.reading_clock.remove(&key);
        }
        if wants_repeats(spec) {
            self.wanting_repeats.remove(&key);
        }
        self.to_all.remove(&(entry.meta.owner.clone(), key));
        if let Some(end) = spec.expires {
            self.by_expiry.remove(&(end, key));
        }
        self.recent.remove(&entry.meta.position);
        if let Some(interest_key) = peer_interest_key(&entry) {
            self.peer_interests.remove(&interest_key);
        }
        self.counts.update_or_remove(&entry.meta.owner, |count| {
            *count -= 1;
            *count > 0
        });
    }

    pub fn count_owned_by(&self, owner: &Owner) -> u64 {
        self.counts.get(owner).copied().unwrap_or(0)
    }

    /// The subscriptions that were made from one peer's interests, each with the fingerprint of its declaration.
    pub fn of_peer(&self, owner: &Owner) -> impl Iterator<Item = (Fingerprint, Key)> + use<'_> {
        let all = self.peer_interests.range((owner.clone(), Fingerprint(0))..=(owner.clone(), Fingerprint(u64::MAX)));
        all.map(|((_, fingerprint), key)| (*fingerprint, *key))
    }

    fn entries(&self, keys: impl Iterator<Item = Key>) -> impl Iterator<Item = &SubscriptionEntry> {
        keys.filter_map(|key| self.table.by_key(key)).map(|entry| &**entry)
    }

    /// All the scopes that an event is in, sorted. `area` is called only if a subscription needs the event's area.
    pub(in crate::engine::routing) fn scopes_of<'a>(
        &self,
        event: &Event,
        area: impl Fn() -> Option<&'a Place>,
        content: Option<&Entailed>,
    ) -> SmallVec<[EventScope; 8]> {
        let mut scopes: SmallVec<[EventScope; 8]> = smallvec![EventScope::ALL, scope_of_source(&event.source)];
        if let Some(topic) = &event.topic {
            scopes.extend(self.topics.scopes(topic));
        }
        if !self.zones.is_empty() {
            scopes.extend(self.zones.scopes(&scopes, area, content));
        }
        scopes.sort_unstable();
        scopes
    }

    /// The subscriptions in these scopes that have neither a query nor a filter. A key may appear twice.
    pub(in crate::engine::routing) fn unfiltered<'a>(
        &'a self,
        scopes: &'a [EventScope],
    ) -> impl Iterator<Item = Key> + 'a {
        self.unfiltered.within(scopes)
    }

    /// The subscriptions whose filters may pass an event that has attributes and is no record.
    pub(in crate::engine::routing) fn by_attributes(&self, event: &Event) -> impl Iterator<Item = Key> {
        let applies = !self.by_attributes.is_empty()
            && !event.attributes.is_empty()
            && !matches!(Format::of(&event.content.media_type), Ok(Format::Json));
        applies.then(|| self.by_attributes.iter().map(|(key, ())| *key)).into_iter().flatten()
    }

    /// The subscriptions that no index narrows down.
    pub fn scanned(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.scanned.iter().map(|(key, ())| *key))
    }

    /// The subscriptions that have a pattern or an alert.
    pub(in crate::engine::routing) fn processed(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.processed.iter().map(|(key, ())| *key))
    }

    /// The subscriptions whose results on keyed records may change with time alone.
    pub(in crate::engine::routing) fn reading_clock(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.reading_clock.iter().map(|(key, ())| *key))
    }

    pub(in crate::engine::routing) fn wanting_repeats(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.wanting_repeats.iter().map(|(key, ())| *key))
    }

    /// The subscriptions that have yet to be sent past events.
    pub fn replaying(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.replaying.iter().map(|(key, ())| *key))
    }

    /// The subscriptions whose `consumers` is `"*"`, of one owner or, with `None`, of all owners.
    pub(in crate::engine::routing) fn to_all(&self, owner: Option<&Owner>) -> Vec<&SubscriptionEntry> {
        match owner {
            Some(owner) => self
                .entries(self.to_all.range((owner.clone(), MIN_KEY)..=(owner.clone(), MAX_KEY)).map(|(_, key)| *key))
                .collect(),
            None => self.entries(self.to_all.iter().map(|(_, key)| *key)).collect(),
        }
    }

    /// The subscriptions that have expired and are not yet marked as lapsed. One that is still replaying is left out
    /// until it has been sent the past events.
    pub fn due_to_lapse(&self, now: Timestamp) -> impl Iterator<Item = &SubscriptionEntry> {
        let expired = self.entries(self.by_expiry.range(..=(now, MAX_KEY)).map(|(_, key)| *key));
        expired.filter(|entry| !entry.spec.is_catching_up())
    }

    /// An index of only the subscriptions that were written after a position. It is built once for all the events that
    /// were routed at that position.
    pub(in crate::engine::routing) fn written_since(&self, since: Position) -> Arc<Self> {
        let mut cached = self.recent_subsets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(subset) = cached.iter().find(|subset| subset.since == since) {
            return Arc::clone(&subset.subscriptions);
        }
        let subscriptions = Arc::new(match since < self.recent_after {
            true => self.subset(self.table.iter().filter(|it| it.meta.position > since).map(|it| it.meta.key)),
            false => self.subset(self.recent.range(Position(since.0 + 1)..).map(|(_, key)| *key)),
        });
        cached.truncate(MAX_CACHED_SUBSETS - 1);
        cached.insert(0, RecentSubset { since, subscriptions: Arc::clone(&subscriptions) });
        subscriptions
    }

    /// A new index of only these subscriptions. The keys must be distinct.
    pub(in crate::engine::routing) fn subset(&self, keys: impl IntoIterator<Item = Key>) -> Self {
        let mut subset = Self::default();
        self.entries(keys.into_iter()).for_each(|entry| subset.insert(entry.clone()));
        subset
    }
}
