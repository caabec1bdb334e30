//! Containers for a registry of millions, which is cloned for each change.
//!
//! The maps are persistent: a clone is cheap, and a change copies only what it touches. A [`Interner`] lets their entries share equal values.

mod bag;
mod map;
mod pool;
mod trie;

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

pub use bag::SmallOrdMap;
use hashbrown::DefaultHashBuilder;
pub use map::{HashMultiset, PersistentMap};
pub use pool::Interner;
pub use trie::HashTrie;

/// The same throughout the process, so that a value is hashed once, whichever tables it is sought in.
pub fn hash(value: impl Hash) -> u64 {
    static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);
    HASHER.hash_one(value)
}
