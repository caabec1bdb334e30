//! The state of keyed sources, whose events are versions of records.
//!
//! - `current` has the current version of each key, and the time of each source's latest snapshot.
//! - `tombstones` has the keys that a source held and no longer holds.
//! - `sent` has the version of each record that each route was last sent.
//! - `lookup` finds current records by their keys or their times.
//! - `catch_ups` has the jobs that bring changed routes up to date, and `catch_up_keys` reads what they go through.
//!
//! A commit loads the rows of the keys that it touches into a `KeyLedger`. The engine works out the changes, and they
//! come back in the commit's journal. Both steps happen under the log's lock.

mod catch_up_keys;
mod catch_ups;
mod current;
mod lookup;
mod rechecks;
mod sent;
mod tombstones;

pub use catch_up_keys::{CatchUpCursor, CatchUpKey};

use crate::model::Key;
use crate::storage::backend::{Value, values};

/// Makes the rows for looking up keys of a source with [`for_each`](super::backend::for_each). Given an `IN` list of keys,
/// Postgres may instead read all the rows of the source.
fn keys_of<'k>(source: Key, keys: impl IntoIterator<Item = &'k str>) -> Vec<[Value; 2]> {
    keys.into_iter().map(|key| values![source, key]).collect()
}
