//! The state of keyed sources, whose events are versions of records.
//!
//! - `current` has the current version of each key, and the time of each source's latest snapshot.
//! - `tombstones` has the keys that a source held and no longer holds.
//! - `sent` has the version of each record that each route was last sent.
//!
//! A commit loads the rows of the keys that it touches into a `KeyLedger`. The engine works out the changes, and they
//! come back in the commit's journal. Both steps happen under the log's lock.

mod current;
mod sent;
mod tombstones;
