//! Two wrappers of a [`HashTrie`]: a map from keys to values, and a multiset of hashes. Plain data, no locks.

use std::hash::Hash;

use super::{HashTrie, hash};

/// A persistent hash map. A clone is cheap, and is not affected by changes to the original.
#[derive(Clone)]
pub struct PersistentMap<K, V>(HashTrie<(K, V)>);

impl<K, V> Default for PersistentMap<K, V> {
    fn default() -> Self {
        Self(HashTrie::default())
    }
}

impl<K: Hash + Eq + Clone, V: Clone> PersistentMap<K, V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.find(hash(key), |(stored, _)| stored == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().map(|(_, (key, value))| (key, value))
    }

    /// Applies `change` to the key's value, which starts as the default if the key is new.
    pub fn update(&mut self, key: &K, change: impl FnOnce(&mut V))
    where
        V: Default,
    {
        self.0.update(
            hash(key),
            |(stored, _)| stored == key,
            || (key.clone(), V::default()),
            |(_, value)| change(value),
        );
    }

    /// Applies `change` to the key's value if there is one, and removes the entry if `change` returns false.
    pub fn update_or_remove(&mut self, key: &K, change: impl FnOnce(&mut V) -> bool) {
        self.0.update_or_remove(hash(key), |(stored, _)| stored == key, |(_, value)| change(value));
    }
}

/// A persistent multiset of hashes. It contains a hash until that was removed as often as it was added.
#[derive(Clone, Default)]
pub struct HashMultiset(HashTrie<usize>);

impl HashMultiset {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.0.find(hash, |_| true).is_some()
    }

    pub fn add(&mut self, hash: u64) {
        self.0.update(hash, |_| true, || 0, |count| *count += 1);
    }

    pub fn remove(&mut self, hash: u64) {
        self.0.update_or_remove(
            hash,
            |_| true,
            |count| {
                *count -= 1;
                *count > 0
            },
        );
    }
}
