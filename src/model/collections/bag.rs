//! A persistent ordered map that is cheap when it is small, as most are.

use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;

/// A tree's smallest node has room for dozens of entries, so up to this many live in a slice.
const MAX_IN_SLICE: usize = 8;

#[derive(Clone)]
pub enum SmallOrdMap<K, V> {
    Few(Arc<[(K, V)]>),
    Many(Arc<OrdMap<K, V>>),
}

/// Its entries, of which one side has none.
type Parts<'a, K, V> = (&'a [(K, V)], Option<&'a OrdMap<K, V>>);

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
        let (few, many) = self.parts();
        few.iter().map(|(key, value)| (key, value)).chain(many.into_iter().flatten())
    }

    pub fn range(&self, keys: RangeInclusive<K>) -> impl Iterator<Item = (&K, &V)> {
        let (few, many) = self.parts();
        let many = many.map(|map| map.range(keys.clone()));
        few.iter()
            .filter(move |(key, _)| keys.contains(key))
            .map(|(key, value)| (key, value))
            .chain(many.into_iter().flatten())
    }

    fn parts(&self) -> Parts<'_, K, V> {
        match self {
            Self::Few(entries) => (entries, None),
            Self::Many(map) => (&[], Some(map)),
        }
    }
}
