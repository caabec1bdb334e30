//! A persistent ordered map that takes little memory when it is small, as most of the registry's maps are.
//!
//! Up to eight entries are kept in a sorted slice, which each change copies. The ninth turns the map into an
//! `imbl::OrdMap`, a persistent B-tree, and it stays one if entries are removed again. Plain data, no locks.

use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;

/// The B-tree's smallest node has room for dozens of entries, which a map of up to this many would waste.
const MAX_IN_SLICE: usize = 8;

/// A persistent map that iterates in the order of its keys. Cloning it copies one pointer.
#[derive(Clone)]
pub enum SmallOrdMap<K, V> {
    Few(Arc<[(K, V)]>),
    Many(Arc<OrdMap<K, V>>),
}

impl<K, V> Default for SmallOrdMap<K, V> {
    fn default() -> Self {
        Self::Few(Arc::default())
    }
}

impl<K: Ord + Clone, V: Clone> SmallOrdMap<K, V> {
    pub fn len(&self) -> usize {
        match self {
            Self::Few(entries) => entries.len(),
            Self::Many(map) => map.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn insert(&mut self, key: K, value: V) {
        match self {
            Self::Many(map) => drop(Arc::make_mut(map).insert(key, value)),
            Self::Few(entries) => {
                let mut entries: Vec<_> = entries.iter().filter(|(other, _)| *other != key).cloned().collect();
                entries.insert(entries.partition_point(|(other, _)| *other < key), (key, value));
                *self = match entries.len() {
                    ..=MAX_IN_SLICE => Self::Few(entries.into()),
                    _ => Self::Many(Arc::new(entries.into_iter().collect())),
                };
            }
        }
    }

    pub fn remove(&mut self, key: &K) {
        match self {
            Self::Many(map) => drop(Arc::make_mut(map).remove(key)),
            Self::Few(entries) => *entries = entries.iter().filter(|(other, _)| other != key).cloned().collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.slice().iter().map(|(key, value)| (key, value)).chain(self.tree().into_iter().flatten())
    }

    pub fn range(&self, keys: RangeInclusive<K>) -> impl Iterator<Item = (&K, &V)> {
        let in_tree = self.tree().map(|map| map.range(keys.clone()));
        self.slice()
            .iter()
            .filter(move |(key, _)| keys.contains(key))
            .map(|(key, value)| (key, value))
            .chain(in_tree.into_iter().flatten())
    }

    /// The least key that is not below `key`.
    pub fn first_key_from(&self, key: &K) -> Option<&K> {
        match self {
            Self::Few(entries) => entries.iter().map(|(other, _)| other).find(|other| *other >= key),
            Self::Many(map) => map.get_next(key).map(|(found, _)| found),
        }
    }

    /// The entries of a small map. Empty if they are in a tree.
    fn slice(&self) -> &[(K, V)] {
        if let Self::Few(entries) = self { entries } else { &[] }
    }

    fn tree(&self) -> Option<&OrdMap<K, V>> {
        if let Self::Many(map) = self { Some(map) } else { None }
    }
}
