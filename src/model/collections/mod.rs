//! Collections for a registry that has millions of entries and is cloned for each change.
//!
//! The maps are *persistent*: a clone shares all its memory with the original, and a change copies only the nodes on
//! the path to the changed entry. So an old snapshot of the registry stays valid while a new one is built from it.
//!
//! | Type | What it is | Why it is not a crate's |
//! |---|---|---|
//! | [`HashTrie`] | A persistent hash table | The sparse nodes of `imbl::HashMap` take several times the memory |
//! | [`PersistentMap`], [`HashMultiset`] | Thin wrappers of a [`HashTrie`] | The same |
//! | [`ShardedTable`], [`ShardedMap`], [`ChunkedVec`] | Plain collections, copied in parts | Trees are several times slower to fill |
//! | [`SmallOrdMap`] | A persistent ordered map | It is `imbl::OrdMap`, with a slice for the many maps that are tiny |
//! | [`Interner`] | One `Arc` for all equal values | A cache may evict a value in use, and then equal values differ |
//!
//! # Concurrency
//!
//! The maps are plain data without locks. Clones may be read and changed on different threads, because a shared node is
//! copied before it is written. An [`Interner`] locks internally, and any thread may call it.

mod hash_trie;
mod interner;
mod map;
mod sharded;
mod small_ord_map;

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

pub use hash_trie::HashTrie;
use hashbrown::DefaultHashBuilder;
pub use interner::Interner;
pub use map::{HashMultiset, PersistentMap};
pub use sharded::{ChunkedVec, ShardedMap, ShardedTable};
pub use small_ord_map::SmallOrdMap;

/// Hashes a value with a seed that is fixed for the life of the process, so that one hash can be looked up in many
/// tables. The seed differs between processes: never store such a hash or send it to a peer.
#[inline]
pub fn hash(value: impl Hash) -> u64 {
    static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);
    HASHER.hash_one(value)
}
