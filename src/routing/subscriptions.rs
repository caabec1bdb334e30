//! All subscriptions, filed for each way in which they are sought.

use std::sync::Arc;

use imbl::{HashMap, OrdMap, OrdSet};

use super::Shelf;
use crate::matching::{Index, Selector, Watcher};
use crate::model::{Entry, Id, Key, Kind, Position, Subscription};

#[derive(Clone)]
pub struct Subscriptions {
    pub shelf: Shelf<Subscription>,
    pub(super) index: Index,
    watchers: HashMap<Key, Arc<Watcher>>,
    /// Those without a query, under each of their sources, or under `None` if they take any.
    unconditional: OrdSet<(Option<Id>, Key)>,
    /// Under the sources and consumers that they name.
    users: OrdSet<(Kind, Id, Key)>,
    by_position: OrdMap<Position, Key>,
}

const KEYS: (Key, Key) = (Key(i64::MIN), Key(i64::MAX));

impl Default for Subscriptions {
    fn default() -> Self {
        Self {
            shelf: Shelf::new(Kind::Subscription),
            index: Index::default(),
            watchers: HashMap::new(),
            unconditional: OrdSet::new(),
            users: OrdSet::new(),
            by_position: OrdMap::new(),
        }
    }
}

fn sources(subscription: &Subscription) -> Vec<Option<Id>> {
    subscription.sources.as_ref().map_or(vec![None], |ids| ids.iter().cloned().map(Some).collect())
}

impl Subscriptions {
    pub(super) fn insert(&mut self, entry: Entry<Subscription>, selector: Option<Arc<Selector>>) {
        let entry = self.shelf.insert(entry);
        let key = entry.stamp.key;
        if let Some(selector) = selector {
            let watcher = Arc::new(Watcher { key, owner: entry.stamp.owner.clone(), selector });
            self.index.insert(&watcher);
            self.watchers.insert(key, watcher);
        } else {
            self.unconditional.extend(sources(&entry.spec).into_iter().map(|source| (source, key)));
        }
        self.users.extend(entry.spec.uses().map(|(kind, id)| (kind, id.clone(), key)));
        self.by_position.insert(entry.stamp.position, key);
    }

    pub(super) fn remove(&mut self, id: &Id) {
        let Some(entry) = self.shelf.remove(id) else { return };
        let key = entry.stamp.key;
        if let Some(watcher) = self.watchers.remove(&key) {
            self.index.remove(&watcher);
        }
        for source in sources(&entry.spec) {
            self.unconditional.remove(&(source, key));
        }
        for (kind, id) in entry.spec.uses() {
            self.users.remove(&(kind, id.clone(), key));
        }
        self.by_position.remove(&entry.stamp.position);
    }

    pub fn selector(&self, key: Key) -> Option<&Arc<Selector>> {
        self.watchers.get(&key).map(|watcher| &watcher.selector)
    }

    /// Those that name an entry.
    pub fn using(&self, kind: Kind, id: &Id) -> impl Iterator<Item = &Arc<Entry<Subscription>>> {
        let users = self.users.range((kind, id.clone(), KEYS.0)..=(kind, id.clone(), KEYS.1));
        users.filter_map(|(.., key)| self.shelf.by_key(*key))
    }

    /// Those that want every event of a source.
    pub(super) fn unconditional(&self, source: &Id) -> impl Iterator<Item = Key> {
        let under = |source: Option<Id>| self.unconditional.range((source.clone(), KEYS.0)..=(source, KEYS.1));
        under(None).chain(under(Some(source.clone()))).map(|(_, key)| *key)
    }

    /// Only those that were written after a position.
    pub(super) fn since(&self, position: Position) -> Self {
        let mut recent = Self::default();
        for (_, key) in self.by_position.range(Position(position.0 + 1)..) {
            if let Some(entry) = self.shelf.by_key(*key) {
                recent.insert(Entry::clone(entry), self.selector(*key).cloned());
            }
        }
        recent
    }
}
