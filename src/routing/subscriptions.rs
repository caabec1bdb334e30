//! All subscriptions, filed for each way in which they are sought.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::{Member, Shelf};
use crate::matching::{Index, Watcher};
use crate::model::{Entry, Id, Key, Kind, Owner, Position, Recipients, Subscription, Timestamp, Topic};

pub type SubscriptionEntry = Entry<Member<Subscription>>;

#[derive(Clone)]
pub struct Subscriptions {
    pub shelf: Shelf<Member<Subscription>>,
    pub(super) index: Index,
    /// Those without a query, a filter or a topic, under each of their sources, or under `None` if they take any.
    unconditional: OrdSet<(Option<Id>, Key)>,
    /// Those with a topic and no query or filter, under the starts of their paths.
    by_topic: OrdSet<(String, Key)>,
    /// Those for `"*"`, under their owner.
    to_all: OrdSet<(Owner, Key)>,
    /// Those that will expire, or have and are still to lapse.
    by_end: OrdSet<(Timestamp, Key)>,
    by_position: OrdMap<Position, Key>,
    /// How many each owner has.
    counts: OrdMap<Owner, u64>,
}

const KEYS: (Key, Key) = (Key(i64::MIN), Key(i64::MAX));

impl Default for Subscriptions {
    fn default() -> Self {
        Self {
            shelf: Shelf::new(Kind::Subscription),
            index: Index::default(),
            unconditional: OrdSet::new(),
            by_topic: OrdSet::new(),
            to_all: OrdSet::new(),
            by_end: OrdSet::new(),
            by_position: OrdMap::new(),
            counts: OrdMap::new(),
        }
    }
}

fn sources(subscription: &Subscription) -> Vec<Option<Id>> {
    subscription.sources.as_ref().map_or(vec![None], |ids| ids.iter().cloned().map(Some).collect())
}

fn watcher(Entry { stamp, spec }: &SubscriptionEntry) -> Option<Arc<Watcher>> {
    Some(Arc::new(Watcher { key: stamp.key, owner: stamp.owner.clone(), selector: spec.plan.selector.clone()? }))
}

impl Subscriptions {
    pub(super) fn insert(&mut self, entry: SubscriptionEntry) {
        let entry = self.shelf.insert(entry);
        let (key, spec) = (entry.stamp.key, &entry.spec);
        match watcher(&entry) {
            Some(watcher) => self.index.insert(&watcher),
            None if let Some(topics) = &spec.plan.topics => {
                self.by_topic.extend(topics.filings().map(|stem| (stem, key)))
            }
            None => self.unconditional.extend(sources(spec).into_iter().map(|source| (source, key))),
        }
        self.to_all.extend(matches!(spec.consumers, Recipients::All).then(|| (entry.stamp.owner.clone(), key)));
        self.by_end.extend(spec.expires.filter(|_| !spec.has_lapsed).map(|end| (end, key)));
        self.by_position.insert(entry.stamp.position, key);
        *self.counts.entry(entry.stamp.owner.clone()).or_default() += 1;
    }

    pub(super) fn remove(&mut self, id: &Id) {
        let Some(entry) = self.shelf.remove(id) else { return };
        let key = entry.stamp.key;
        match watcher(&entry) {
            Some(watcher) => self.index.remove(&watcher),
            None if let Some(topics) = &entry.spec.plan.topics => {
                topics.filings().for_each(|stem| _ = self.by_topic.remove(&(stem, key)))
            }
            None => sources(&entry.spec).into_iter().for_each(|source| _ = self.unconditional.remove(&(source, key))),
        }
        self.to_all.remove(&(entry.stamp.owner.clone(), key));
        entry.spec.expires.into_iter().for_each(|end| _ = self.by_end.remove(&(end, key)));
        self.by_position.remove(&entry.stamp.position);
        match self.count(&entry.stamp.owner) {
            0 | 1 => self.counts.remove(&entry.stamp.owner),
            count => self.counts.insert(entry.stamp.owner.clone(), count - 1),
        };
    }

    pub fn count(&self, owner: &Owner) -> u64 {
        self.counts.get(owner).copied().unwrap_or(0)
    }

    fn entries(&self, keys: impl Iterator<Item = Key>) -> impl Iterator<Item = &SubscriptionEntry> {
        keys.filter_map(|key| self.shelf.by_key(key)).map(|entry| &**entry)
    }

    /// Those that want every event of a source.
    pub(super) fn unconditional(&self, source: &Id) -> impl Iterator<Item = Key> {
        let under = |source: Option<Id>| self.unconditional.range((source.clone(), KEYS.0)..=(source, KEYS.1));
        under(None).chain(under(Some(source.clone()))).map(|(_, key)| *key)
    }

    /// Those that may want an event for its topic alone.
    pub(super) fn on_topic(&self, topic: Option<&Topic>) -> std::collections::BTreeSet<Key> {
        let stems = topic.filter(|_| !self.by_topic.is_empty()).into_iter().flat_map(|topic| topic.path().stems());
        stems
            .flat_map(|stem| self.by_topic.range((stem.clone(), KEYS.0)..=(stem, KEYS.1)))
            .map(|(_, key)| *key)
            .collect()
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

    /// Those that have expired, and not lapsed yet.
    pub fn due_to_lapse(&self, now: Timestamp) -> impl Iterator<Item = &SubscriptionEntry> {
        self.entries(self.by_end.range(..=(now, KEYS.1)).map(|(_, key)| *key))
    }

    /// Only those that were written after a position.
    pub(super) fn since(&self, position: Position) -> Self {
        self.only(self.by_position.range(Position(position.0 + 1)..).map(|(_, key)| *key))
    }

    /// Each key must come once.
    pub(super) fn only(&self, keys: impl Iterator<Item = Key>) -> Self {
        let mut some = Self::default();
        self.entries(keys).for_each(|entry| some.insert(entry.clone()));
        some
    }
}
