//! A hash table and a vector that are copied in parts, for large indexes that are mostly filled in bulk.
//!
//! Each is an ordinary collection until it has a few hundred items. From then on it is a list of parts behind `Arc`s. A
//! clone copies that list, and a change copies the one part that it touches, if a clone still shares it.
//!
//! A [`HashTrie`](super::HashTrie) is cheaper to clone and takes less memory, but a look-up follows several pointers and
//! an insertion shifts a sorted leaf. These are nearly as fast as the plain collections, which reasoning needs.

use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::hash;

/// The shards are doubled when they have this many items on average.
const MAX_SHARD_ITEMS: usize = 768;
/// With this capacity a shard has 1,024 buckets, and seldom has to grow.
const SHARD_CAPACITY: usize = 896;
const CHUNK_ITEMS: usize = 512;

/// A copy-on-write hash table. As with hashbrown's, the caller supplies each hash, and a function to compute it again.
#[derive(Clone)]
pub struct ShardedTable<T> {
    /// The whole table, for as long as there are no shards.
    small: HashTable<T>,
    /// Their number is a power of two.
    shards: Vec<Arc<HashTable<T>>>,
    length: usize,
}

impl<T> Default for ShardedTable<T> {
    fn default() -> Self {
        Self { small: HashTable::new(), shards: Vec::new(), length: 0 }
    }
}

/// Within a shard, hashbrown uses the lowest and the highest bits of a hash. So the shard is chosen by others.
#[inline]
fn shard_index(hash: u64, shards: usize) -> usize {
    (hash >> 24) as usize & (shards - 1)
}

impl<T: Clone> ShardedTable<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { small: HashTable::with_capacity(capacity.min(SHARD_CAPACITY)), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline]
    fn shard(&self, hash: u64) -> &HashTable<T> {
        if self.shards.is_empty() { &self.small } else { &self.shards[shard_index(hash, self.shards.len())] }
    }

    /// The shard of a hash, ready to be written, and the table's length.
    #[inline]
    fn shard_mut(&mut self, hash: u64) -> (&mut HashTable<T>, &mut usize) {
        let shard = match self.shards.len() {
            0 => &mut self.small,
            count => Arc::make_mut(&mut self.shards[shard_index(hash, count)]),
        };
        (shard, &mut self.length)
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl FnMut(&T) -> bool) -> Option<&T> {
        self.shard(hash).find(hash, matches)
    }

    pub fn find_mut(&mut self, hash: u64, matches: impl FnMut(&T) -> bool) -> Option<&mut T> {
        self.shard_mut(hash).0.find_mut(hash, matches)
    }

    /// The items that may have this hash, among which are all that do.
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = &T> {
        self.shard(hash).iter_hash(hash)
    }

    /// The item that matches. If there is none, `new` makes it.
    #[inline]
    pub fn find_or_insert(
        &mut self,
        hash: u64,
        matches: impl FnMut(&T) -> bool,
        hash_of: impl Fn(&T) -> u64,
        new: impl FnOnce() -> T,
    ) -> &mut T {
        if self.length >= MAX_SHARD_ITEMS * self.shards.len().max(1) {
            self.double_shards(&hash_of);
        }
        let (shard, length) = self.shard_mut(hash);
        match shard.entry(hash, matches, hash_of) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                *length += 1;
                entry.insert(new()).into_mut()
            }
        }
    }

    #[cold]
    fn double_shards(&mut self, hash_of: &dyn Fn(&T) -> u64) {
        let count = 2 * self.shards.len().max(1);
        let mut shards: Vec<_> = (0..count).map(|_| HashTable::with_capacity(SHARD_CAPACITY)).collect();
        let old = std::mem::take(&mut self.shards).into_iter().map(Arc::unwrap_or_clone);
        for item in old.chain([std::mem::take(&mut self.small)]).flatten() {
            let hash = hash_of(&item);
            shards[shard_index(hash, count)].insert_unique(hash, item, hash_of);
        }
        self.shards = shards.into_iter().map(Arc::new).collect();
    }

    pub fn remove(&mut self, hash: u64, matches: impl FnMut(&T) -> bool) -> Option<T> {
        let (shard, length) = self.shard_mut(hash);
        let (item, _) = shard.find_entry(hash, matches).ok()?.remove();
        *length -= 1;
        Some(item)
    }

    /// Every item, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.small.iter().chain(self.shards.iter().flat_map(|shard| shard.iter()))
    }

    /// The items, without those of the shards that `other` shares. So it has all that `other` lacks, and few more if one
    /// table is a changed clone of the other.
    pub fn iter_unshared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a T> {
        let is_shared = |index, shard| other.shards.get(index).is_some_and(|theirs| Arc::ptr_eq(shard, theirs));
        let own = self.shards.iter().enumerate().filter(move |(index, shard)| !is_shared(*index, shard));
        self.small.iter().chain(own.flat_map(|(_, shard)| shard.iter()))
    }
}

/// A [`ShardedTable`] of keys and values.
#[derive(Clone)]
pub struct ShardedMap<K, V>(ShardedTable<(K, V)>);

impl<K, V> Default for ShardedMap<K, V> {
    fn default() -> Self {
        Self(ShardedTable::default())
    }
}

impl<K: Hash + Eq + Clone, V: Clone> ShardedMap<K, V> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(ShardedTable::with_capacity(capacity))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        if self.is_empty() {
            return None;
        }
        self.0.find(hash(key), |(stored, _)| stored == key).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.find_mut(hash(key), |(stored, _)| stored == key).map(|(_, value)| value)
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        let matches = |(stored, _): &(K, V)| *stored == key;
        &mut self.0.find_or_insert(hash(&key), matches, |(key, _)| hash(key), || (key.clone(), new())).1
    }

    #[inline]
    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.get_or_insert_with(key, V::default)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(hash(key), |(stored, _)| stored == key).map(|(_, value)| value)
    }

    /// Every entry, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().map(|(key, value)| (key, value))
    }
}

/// A copy-on-write vector that only grows.
#[derive(Clone)]
pub struct ChunkedVec<T> {
    /// Each has [`CHUNK_ITEMS`] items.
    chunks: Vec<Arc<[T]>>,
    tail: Vec<T>,
}

impl<T> Default for ChunkedVec<T> {
    fn default() -> Self {
        Self { chunks: Vec::new(), tail: Vec::new() }
    }
}

impl<T: Clone> ChunkedVec<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { chunks: Vec::new(), tail: Vec::with_capacity(capacity.min(CHUNK_ITEMS)) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.chunks.len() * CHUNK_ITEMS + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        match index.checked_sub(self.chunks.len() * CHUNK_ITEMS) {
            Some(in_tail) => self.tail.get(in_tail),
            None => Some(&self.chunks[index / CHUNK_ITEMS][index % CHUNK_ITEMS]),
        }
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        if self.tail.len() == CHUNK_ITEMS {
            self.chunks.push(self.tail.drain(..).collect());
        }
        self.tail.push(item);
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(|chunk| chunk.iter()).chain(&self.tail)
    }
}

impl<T: Clone> std::ops::Index<usize> for ChunkedVec<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        self.get(index).expect("an index is within its vector")
    }
}

impl<T: Clone> std::ops::IndexMut<usize> for ChunkedVec<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        match index.checked_sub(self.chunks.len() * CHUNK_ITEMS) {
            Some(in_tail) => &mut self.tail[in_tail],
            None => &mut Arc::make_mut(&mut self.chunks[index / CHUNK_ITEMS])[index % CHUNK_ITEMS],
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_map_holds_what_an_ordinary_one_holds_and_its_clones_stay_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut map = ShardedMap::default();
        let mut plain = BTreeMap::new();
        let mut earlier = Vec::new();
        for step in 0..20_000_u32 {
            let key = random.u32(..8000);
            assert_eq!(map.get(&key), plain.get(&key));
            if random.u32(..30_000) < step {
                assert_eq!(map.remove(&key), plain.remove(&key));
            } else {
                *map.get_or_default(key) = step;
                plain.insert(key, step);
            }
            earlier.extend((step % 1000 == 0).then(|| (map.clone(), plain.clone())));
        }
        for (map, plain) in earlier {
            assert_eq!((map.len(), map.iter().map(|(key, value)| (*key, *value)).collect()), (plain.len(), plain));
        }
    }

    #[test]
    fn a_changed_clone_shares_all_but_one_shard() {
        let mut map = ShardedMap::default();
        (0..50_000).for_each(|key| *map.get_or_default(key) = 0);
        let mut changed = map.clone();
        *changed.get_or_default(7) = 1;
        let unshared: Vec<_> = changed.0.iter_unshared(&map.0).collect();
        assert!(unshared.contains(&&(7, 1)) && unshared.len() <= MAX_SHARD_ITEMS);
    }

    #[test]
    fn a_vector_is_not_changed_through_its_clone() {
        let mut vector = ChunkedVec::default();
        (0..1500).for_each(|item| vector.push(item));
        let mut clone = vector.clone();
        (0..1500).for_each(|index| clone[index] += 1);
        assert!(vector.iter().copied().eq(0..1500) && clone.iter().copied().eq(1..1501));
    }
}
