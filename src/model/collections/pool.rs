//! One copy of each value that many entries have alike.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashTable;

/// So that threads seldom wait for each other, or for a sweep.
const SHARDS: usize = 16;
const LEAST_CAPACITY: usize = 64;

/// While a value is held anywhere, equal ones are the same `Arc`. The rest are swept out before a table grows.
pub struct Interner<T: ?Sized>([Mutex<Shard<T>>; SHARDS]);

/// Each value with its hash.
type Shard<T> = HashTable<(u64, Arc<T>)>;

impl<T: ?Sized> Interner<T> {
    pub const fn new() -> Self {
        Self([const { Mutex::new(HashTable::new()) }; SHARDS])
    }

    fn with<U>(&self, hash: u64, work: impl FnOnce(&mut Shard<T>) -> U) -> U {
        work(&mut self.0[(hash >> 32) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn find(&self, hash: u64, is_it: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.with(hash, |table| Some(Arc::clone(&table.find(hash, |(own, value)| *own == hash && is_it(value))?.1)))
    }

    /// `value`, or else one that is in the pool and `is_like` it.
    pub fn intern_by(&self, hash: u64, value: Arc<T>, is_like: impl Fn(&T, &T) -> bool) -> Arc<T> {
        self.with(hash, |table| {
            if let Some((_, known)) = table.find(hash, |(own, known)| *own == hash && is_like(known, &value)) {
                return Arc::clone(known);
            }
            if table.len() == table.capacity() {
                table.retain(|(_, value)| Arc::strong_count(value) > 1);
                let room = LEAST_CAPACITY.max(table.len() / 2);
                table.shrink_to(table.len() + room, |(hash, _)| *hash);
                table.reserve(room, |(hash, _)| *hash);
            }
            table.insert_unique(hash, (hash, Arc::clone(&value)), |(hash, _)| *hash);
            value
        })
    }

    pub fn intern(&self, value: impl Into<Arc<T>>) -> Arc<T>
    where
        T: Hash + Eq,
    {
        let value = value.into();
        self.intern_by(super::hash(&*value), value, T::eq)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_and_those_that_nobody_holds_do_not_pile_up() {
        let pool = Interner::<u32>::new();
        let held = pool.intern(0);
        (1..100_000).for_each(|n| drop(pool.intern(n)));
        assert!(Arc::ptr_eq(&held, &pool.intern(0)));
        assert!(pool.0.iter().map(|shard| shard.lock().unwrap().len()).sum::<usize>() < 4 * SHARDS * LEAST_CAPACITY);
    }
}
