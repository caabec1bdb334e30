//! All subscriptions, filed for each way in which they are sought.

use imbl::{OrdMap, OrdSet};
use smallvec::{SmallVec, smallvec};

use super::field_names::FieldNames;
use super::topic_tree::{TopicTree, scope_of};
use super::zones::{Zone, Zones};
use super::{EntryTable, Member};
use crate::engine::filter::Filter;
use crate::engine::graph::View;
use crate::engine::matching::{CompiledQuery, EventScope, IndexEntry, QueryIndex};
use crate::engine::scalar::Place;
use crate::model::collections::{HashTrie, PersistentMap, SmallOrdMap, hash};
use crate::model::{
    Declaration, DeclarationBody, Entry, Event, Fingerprint, Id, Key, Kind, Owner, Position, Recipients, Subscription,
    Timestamp, TopicPath,
};

pub type SubscriptionEntry = Entry<Member<Subscription>>;

/// A publication that is routed on a snapshot which lacks more changes than this has to look through all.
const MAX_RECENT: usize = 4096;
/// A query is filed once for each of its sources, up to this many.
const MAX_SOURCES: usize = 16;

#[derive(Clone)]
pub struct Subscriptions {
    pub table: EntryTable<Member<Subscription>>,
    pub(super) index: QueryIndex,
    /// Those without a query or a filter, by scope.
    plain: HashTrie<HashTrie<Key>>,
    topics: TopicTree,
    zones: Zones,
    pub(super) field_names: FieldNames,
    /// Those that are [evaluated one by one](why_scanned).
    scanned: SmallOrdMap<Key, ()>,
    /// How many have a pattern.
    patterns: usize,
    /// Those, and the ones that stand for a peer's pattern.
    wanting_repeats: SmallOrdMap<Key, ()>,
    replaying: SmallOrdMap<Key, ()>,
    /// Those for `"*"`, under their owner.
    to_all: OrdSet<(Owner, Key)>,
    /// Those that will expire, or have and are still to lapse.
    by_end: OrdSet<(Timestamp, Key)>,
    /// All that were written after `forgotten`.
    recent: OrdMap<Position, Key>,
    forgotten: Position,
    /// How many each owner has.
    counts: PersistentMap<Owner, u64>,
    /// Peers', under their owner and the names of their tidings.
    of_peers: OrdMap<(Owner, Fingerprint), Key>,
}

const KEYS: (Key, Key) = (Key(i64::MIN), Key(i64::MAX));

impl Default for Subscriptions {
    fn default() -> Self {
        Self {
            table: EntryTable::new(Kind::Subscription),
            index: QueryIndex::default(),
            plain: HashTrie::default(),
            topics: TopicTree::default(),
            zones: Zones::default(),
            field_names: FieldNames::default(),
            scanned: SmallOrdMap::default(),
            patterns: 0,
            wanting_repeats: SmallOrdMap::default(),
            replaying: SmallOrdMap::default(),
            to_all: OrdSet::new(),
            by_end: OrdSet::new(),
            recent: OrdMap::new(),
            forgotten: Position::default(),
            counts: PersistentMap::default(),
            of_peers: OrdMap::new(),
        }
    }
}

fn scope_of_source(source: &Id) -> EventScope {
    EventScope(hash(source))
}

/// The paths by which it is filed. A query is searched once for each scope that an event is in, so it may have only one.
fn paths(spec: &Member<Subscription>) -> &[TopicPath] {
    let unions = spec.plan.topics.iter().flat_map(|topics| &topics.0);
    unions
        .filter(|union| union.len() == 1 || spec.plan.selector.is_none())
        .map(|union| &**union)
        .next()
        .unwrap_or_default()
}

fn scopes(spec: &Member<Subscription>) -> Vec<EventScope> {
    let mut scopes: Vec<_> = match (paths(spec), spec.sources.as_deref()) {
        ([], Some(sources)) if sources.len() <= MAX_SOURCES || spec.plan.selector.is_none() => {
            sources.iter().map(scope_of_source).collect()
        }
        ([], _) => vec![EventScope::ALL],
        (paths, _) => paths.iter().map(scope_of).collect(),
    };
    if let Some(zone) = Zone::of(spec) {
        scopes.iter_mut().for_each(|scope| *scope = zone.within(*scope));
    }
    scopes.sort_unstable();
    scopes.dedup();
    scopes
}

/// Its owner and the name of its tiding, if it is a peer's.
fn name_of(Entry { meta, spec }: &SubscriptionEntry) -> Option<(Owner, Fingerprint)> {
    spec.extras().tiding.as_ref().map(|text| (meta.owner.clone(), Fingerprint::of(text.text())))
}

fn wants_repeats(spec: &Member<Subscription>) -> bool {
    let of_peer = spec.extras().tiding.as_ref().and_then(Declaration::parse);
    spec.plan.pattern.is_some()
        || of_peer.is_some_and(|it| matches!(it.news, DeclarationBody::Interest(it) if it.wants_repeats))
}

fn watcher(Entry { meta, spec }: &SubscriptionEntry) -> Option<IndexEntry> {
    Some(IndexEntry {
        key: meta.key,
        owner: meta.owner.clone(),
        query: spec.plan.selector.clone()?,
        scopes: scopes(spec),
    })
}

/// Why the index cannot narrow down the events that a subscription is evaluated on, if it cannot.
pub fn why_scanned(spec: &Member<Subscription>) -> Option<&'static str> {
    let wants = &spec.plan;
    let constraint = spec.party.constraint.as_deref();
    let selector = wants.selector.as_deref();
    let filter = wants.filter.as_deref();
    let is_filed_by_scope =
        !paths(spec).is_empty() || wants.area.is_some() || filter.is_some_and(|it| it.zone().is_some());
    Some(if selector.is_some_and(CompiledQuery::is_evaluated_on_every_event) {
        "the query cannot be indexed, so it is evaluated in full on every event"
    } else if is_filed_by_scope || selector.is_some_and(CompiledQuery::is_selective) {
        return None;
    } else if selector.is_some_and(CompiledQuery::has_residual_conditions) {
        "the query has no constant or bound to be indexed by, so it is evaluated on every event that has its predicates"
    } else if filter.is_some_and(Filter::reads_the_event) {
        "the filter has no equality, list or range to be indexed by, so it is evaluated on every record that has its fields"
    } else if wants.xpath.is_some() || wants.topics.is_some() || constraint.is_some_and(Filter::reads_the_event) {
        "`xpath` and `constraint` are not indexed, nor is a `topic` with `|` beside a query, so it is evaluated on every event; add a `topic`, an `area`, or a `filter` with an equality"
    } else {
        return None;
    })
}

impl Subscriptions {
    pub(super) fn insert(&mut self, entry: SubscriptionEntry) {
        let entry = self.table.insert(entry);
        let key = entry.meta.key;
        let spec = &entry.spec;
        match watcher(&entry) {
            Some(watcher) => self.index.insert(&watcher),
            None => scopes(spec).iter().for_each(|scope| {
                self.plain.update(scope.0, |_| true, HashTrie::default, |keys| keys.insert(hash(key), key))
            }),
        }
        paths(spec).iter().for_each(|path| self.topics.insert(path));
        self.field_names.insert(&entry);
        if let Some(zone) = Zone::of(spec) {
            self.zones.insert(zone);
        }
        if why_scanned(spec).is_some() {
            self.scanned.insert(key, ());
        }
        if spec.extras().is_replaying {
            self.replaying.insert(key, ());
        }
        self.patterns += usize::from(spec.plan.pattern.is_some());
        if wants_repeats(spec) {
            self.wanting_repeats.insert(key, ());
        }
        self.to_all.extend(matches!(spec.consumers, Recipients::All).then(|| (entry.meta.owner.clone(), key)));
        self.by_end.extend(spec.expires.filter(|_| !spec.has_lapsed).map(|end| (end, key)));
        self.recent.insert(entry.meta.position, key);
        if let Some(&(oldest, _)) = self.recent.get_min().filter(|_| self.recent.len() > MAX_RECENT) {
            self.recent.remove(&oldest);
            self.forgotten = oldest.max(self.forgotten);
        }
        self.of_peers.extend(name_of(&entry).map(|name| (name, key)));
        self.counts.update(&entry.meta.owner, |count| *count += 1);
    }

    pub(super) fn remove(&mut self, id: &Id) {
        let Some(entry) = self.table.remove(id) else { return };
        let key = entry.meta.key;
        let spec = &entry.spec;
        let take_out = |keys: &mut HashTrie<Key>| {
            keys.remove(hash(key), |other| *other == key);
            !keys.is_empty()
        };
        match watcher(&entry) {
            Some(watcher) => self.index.remove(&watcher),
            None => scopes(spec).iter().for_each(|scope| self.plain.update_or_remove(scope.0, |_| true, take_out)),
        }
        paths(spec).iter().for_each(|path| self.topics.remove(path));
        self.field_names.remove(&entry);
        if let Some(zone) = Zone::of(spec) {
            self.zones.remove(&zone);
        }
        if why_scanned(spec).is_some() {
            self.scanned.remove(&key);
        }
        if spec.extras().is_replaying {
            self.replaying.remove(&key);
        }
        self.patterns -= usize::from(spec.plan.pattern.is_some());
        if wants_repeats(spec) {
            self.wanting_repeats.remove(&key);
        }
        self.to_all.remove(&(entry.meta.owner.clone(), key));
        if let Some(end) = spec.expires {
            self.by_end.remove(&(end, key));
        }
        self.recent.remove(&entry.meta.position);
        if let Some(name) = name_of(&entry) {
            self.of_peers.remove(&name);
        }
        self.counts.update_or_remove(&entry.meta.owner, |count| {
            *count -= 1;
            *count > 0
        });
    }

    pub fn count_owned_by(&self, owner: &Owner) -> u64 {
        self.counts.get(owner).copied().unwrap_or(0)
    }

    /// Each with the name of its tiding.
    pub fn of_peer(&self, owner: &Owner) -> impl Iterator<Item = (Fingerprint, Key)> + use<'_> {
        let all = self.of_peers.range((owner.clone(), Fingerprint(0))..=(owner.clone(), Fingerprint(u64::MAX)));
        all.map(|((_, name), key)| (*name, *key))
    }

    fn entries(&self, keys: impl Iterator<Item = Key>) -> impl Iterator<Item = &SubscriptionEntry> {
        keys.filter_map(|key| self.table.by_key(key)).map(|entry| &**entry)
    }

    /// All that an event is in, sorted.
    pub(super) fn scopes_of<'a>(
        &self,
        event: &Event,
        area: impl Fn() -> Option<&'a Place>,
        view: Option<View<'_>>,
    ) -> SmallVec<[EventScope; 8]> {
        let mut scopes: SmallVec<[EventScope; 8]> = smallvec![EventScope::ALL, scope_of_source(&event.source)];
        scopes.extend(event.topic.iter().flat_map(|topic| self.topics.scopes(topic)));
        scopes.extend(self.zones.scopes(&scopes, area, view));
        scopes.sort_unstable();
        scopes
    }

    /// Those in some scopes that have no query and no filter. One may come twice.
    pub(super) fn plain<'a>(&'a self, scopes: &'a [EventScope]) -> impl Iterator<Item = Key> + 'a {
        scopes
            .iter()
            .filter_map(|scope| self.plain.find(scope.0, |_| true))
            .flat_map(HashTrie::iter)
            .map(|(_, key)| *key)
    }

    pub fn scanned(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.scanned.iter().map(|(key, ())| *key))
    }

    pub fn has_patterns(&self) -> bool {
        self.patterns > 0
    }

    pub(super) fn wanting_repeats(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.wanting_repeats.iter().map(|(key, ())| *key))
    }

    /// Those that are still to be sent past events.
    pub fn replaying(&self) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.replaying.iter().map(|(key, ())| *key))
    }

    /// Those for `"*"`, of one owner or of all.
    pub(super) fn to_all(&self, owner: Option<&Owner>) -> Vec<&SubscriptionEntry> {
        match owner {
            Some(owner) => self
                .entries(self.to_all.range((owner.clone(), KEYS.0)..=(owner.clone(), KEYS.1)).map(|(_, key)| *key))
                .collect(),
            None => self.entries(self.to_all.iter().map(|(_, key)| *key)).collect(),
        }
    }

    /// Those that have expired, and not lapsed yet. One whose replay is under way is first sent what it is owed.
    pub fn due_to_lapse(&self, now: Timestamp) -> impl Iterator<Item = &SubscriptionEntry> {
        let expired = self.entries(self.by_end.range(..=(now, KEYS.1)).map(|(_, key)| *key));
        expired.filter(|entry| !entry.spec.is_catching_up())
    }

    /// Only those that were written after a position.
    pub(super) fn since(&self, position: Position) -> Self {
        match position < self.forgotten {
            true => {
                self.only(self.table.iter().filter(|entry| entry.meta.position > position).map(|entry| entry.meta.key))
            }
            false => self.only(self.recent.range(Position(position.0 + 1)..).map(|(_, key)| *key)),
        }
    }

    /// Each key must come once.
    pub(super) fn only(&self, keys: impl IntoIterator<Item = Key>) -> Self {
        let mut some = Self::default();
        self.entries(keys.into_iter()).for_each(|entry| some.insert(entry.clone()));
        some
    }
}
