//! Interning: keeps one shared copy of each value that many entries have in common, such as a label.
//!
//! The interner is a hash set of `Arc`s. Interning a value returns the `Arc` that is already in the set, or adds the
//! new one. When a table is full, it first drops the values that nobody else holds, and grows only if it still needs
//! to.
//!
//! # Concurrency
//!
//! Any thread may call it, and it is usually a `static`. The set is split into shards by hash, each behind its own
//! mutex. The caller's equality test runs under that mutex, so it must not call the same interner.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashTable;

/// With several shards, threads seldom wait for each other, or for a sweep of unused values.
const SHARDS: usize = 16;
const MIN_CAPACITY: usize = 64;

/// A set of shared values. While a value is held anywhere, interning an equal one returns the same `Arc`.
pub struct Interner<T: ?Sized>([Mutex<Shard<T>>; SHARDS]);

/// Each value is stored with its hash, so that resizing does not hash it again.
type Shard<T> = HashTable<(u64, Arc<T>)>;

impl<T: ?Sized> Interner<T> {
    pub const fn new() -> Self {
        Self([const { Mutex::new(HashTable::new()) }; SHARDS])
    }

    fn with_shard<U>(&self, hash: u64, work: impl FnOnce(&mut Shard<T>) -> U) -> U {
        work(&mut self.0[(hash >> 32) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns the interned value that has this hash and passes `matches`, without adding one.
    pub fn find(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.with_shard(hash, |table| {
            Some(Arc::clone(&table.find(hash, |(stored, value)| *stored == hash && matches(value))?.1))
        })
    }

    /// Returns the interned value that `is_equal` to `value`, or else interns `value`. Equal values must be given the
    /// same `hash`.
    pub fn intern_by(&self, hash: u64, value: Arc<T>, is_equal: impl Fn(&T, &T) -> bool) -> Arc<T> {
        self.with_shard(hash, |table| {
            if let Some((_, known)) = table.find(hash, |(stored, known)| *stored == hash && is_equal(known, &value)) {
                return Arc::clone(known);
            }
            if table.len() == table.capacity() {
                table.retain(|(_, value)| Arc::strong_count(value) > 1);
                let spare = MIN_CAPACITY.max(table.len() / 2);
                table.shrink_to(table.len() + spare, |(hash, _)| *hash);
                table.reserve(spare, |(hash, _)| *hash);
            }
            table.insert_unique(hash, (hash, Arc::clone(&value)), |(hash, _)| *hash);
            value
        })
    }

    /// Interns a value by its own `Hash` and `Eq`.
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
        let interner = Interner::<u32>::new();
        let held = interner.intern(0);
        (1..100_000).for_each(|n| drop(interner.intern(n)));
        assert!(Arc::ptr_eq(&held, &interner.intern(0)));
        assert!(interner.0.iter().map(|shard| shard.lock().unwrap().len()).sum::<usize>() < 4 * SHARDS * MIN_CAPACITY);
    }
}
