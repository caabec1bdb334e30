//! The state of keyed sources: which record is current under each key, who was sent it, and so what has changed for
//! whom.
//!
//! A subscription to a keyed source acts as a continuous query. With the filter `price < 10`, a consumer is told
//! `added` when a record with the price 8 arrives, `changed` when that becomes 9, and `removed` when it becomes 12.
//!
//! A commit loads the [`state`] of the keys that it touches into a [`KeyLedger`], which applies records and removals to
//! it. After a change of the registry, a [`Reconciler`] brings the affected routes up to date instead. Both write their
//! notifications, or the inputs of [`alerts`], through the [`emitter`]. [`order`] decides which of two records or snapshots is the later. In this
//! folder, a "snapshot" of a source is a batch that is published with `snapshot=true`.
//!
//! The routes that were sent a record are stored. They cannot be found by matching the old record again, because the
//! knowledge, the parties and the time may all have changed since.
//!
//! # Concurrency
//!
//! The types here are plain data with one owner. To commit, the state must be loaded, changed and written under one
//! hold of the log's lock.

mod alerts;
mod catch_up;
mod emitter;
mod ledger;
mod order;
mod reconciler;
mod repeats;
mod scope;
mod state;

pub use self::catch_up::{CatchUp, RouteChange};
pub use self::ledger::{KeyLedger, KeysToLoad};
pub use self::order::{SnapshotAge, is_in_future};
pub use self::reconciler::{Reconciler, RecordState};
pub use self::scope::{KeyLookups, RecordScope};
pub use self::state::IncomingRecord;
