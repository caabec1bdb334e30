//! Keyed sources as continuous queries: what is current, who holds what, and so what has changed for whom.
//!
//! Under the log's lock, a commit reads the [`state`] of the keys that it touches into a [`ledger`], which applies records
//! and removals to it. After a change of the registry, routes [`catch_up`] instead. Both speak through a [`teller`].
//!
//! Which of two records or snapshots is the later is a matter of their [`order`].
//!
//! Whom a record was sent to is kept, and not found again by matching the old record: knowledge,
//! parties and the time may all have changed since.

mod catch_up;
mod ledger;
mod order;
mod repeats;
mod state;
mod teller;

pub use catch_up::{CatchUp, KeySummary, Reconciler, Withdrawal};
pub use ledger::{KeyLedger, KeysToLoad};
pub use order::{SnapshotAge, is_in_future};
pub use state::{CurrentRecord, IncomingRecord, SentRecord, Supersession, Tombstone, TombstoneCause};

use super::Member;
use crate::model::Source;

impl Member<Source> {
    /// Whether the records of the one are records of the other, under the same keys.
    pub fn has_same_record_keys(&self, other: &Self) -> bool {
        (&self.plan.key, &self.vocabulary) == (&other.plan.key, &other.vocabulary)
    }
}
