//! A table of the registry entries of one kind.

use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;

use crate::model::collections::{HashTrie, hash};
use crate::model::{Entry, Id, Key, Kind, Result};

/// The entries of one kind. They can be found by id or by key, and listed in the order of their ids.
pub struct EntryTable<T> {
    kind: Kind,
    in_order: OrdMap<Id, Arc<Entry<T>>>,
    by_id: HashTrie<Arc<Entry<T>>>,
    by_key: HashTrie<Arc<Entry<T>>>,
}

impl<T> Clone for EntryTable<T> {
    fn clone(&self) -> Self {
        Self {
            kind: self.kind,
            in_order: self.in_order.clone(),
            by_id: self.by_id.clone(),
            by_key: self.by_key.clone(),
        }
    }
}

impl<T> EntryTable<T> {
    pub(in crate::engine::routing) fn new(kind: Kind) -> Self {
        Self { kind, in_order: OrdMap::new(), by_id: HashTrie::default(), by_key: HashTrie::default() }
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: &Id) -> Option<&Arc<Entry<T>>> {
        self.by_id.find(hash(id), |entry| entry.meta.id == *id)
    }

    /// Finds an entry, or returns a "not found" error.
    pub fn require(&self, id: &Id) -> Result<&Arc<Entry<T>>> {
        self.get(id).ok_or_else(|| self.kind.not_found(id))
    }

    pub fn by_key(&self, key: Key) -> Option<&Arc<Entry<T>>> {
        self.by_key.find(hash(key), |entry| entry.meta.key == key)
    }

    /// All entries, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Entry<T>>> {
        self.in_order.values()
    }

    /// The entries whose ids come after `id`, in order. `None` starts at the beginning.
    pub fn iter_after(&self, id: Option<&Id>) -> impl Iterator<Item = &Arc<Entry<T>>> + use<'_, T> {
        let start = id.cloned().map_or(Bound::Unbounded, Bound::Excluded);
        self.in_order.range((start, Bound::Unbounded)).map(|(_, entry)| entry)
    }

    /// Adds an entry. The table must not already have one with the same id.
    pub(in crate::engine::routing) fn insert(&mut self, entry: Entry<T>) -> Arc<Entry<T>> {
        let entry = Arc::new(entry);
        self.in_order.insert(entry.meta.id.clone(), Arc::clone(&entry));
        self.by_id.insert(hash(&entry.meta.id), Arc::clone(&entry));
        self.by_key.insert(hash(entry.meta.key), Arc::clone(&entry));
        entry
    }

    pub(in crate::engine::routing) fn remove(&mut self, id: &Id) -> Option<Arc<Entry<T>>> {
        let entry = self.by_id.remove(hash(id), |entry| entry.meta.id == *id)?;
        self.in_order.remove(id);
        self.by_key.remove(hash(entry.meta.key), |other| other.meta.key == entry.meta.key)
    }
}
