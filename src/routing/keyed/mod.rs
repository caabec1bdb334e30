//! Keyed sources as continuous queries: what is current, who holds what, and so what has changed for whom.
//!
//! Under the log's lock, a commit reads the [`state`] of the keys that it touches into a [`ledger`], which applies records
//! and removals to it. After a change of the registry, routes [`catch_up`] instead. Both speak through a [`teller`].
//!
//! Whom a record was sent to is kept, and not found again by matching the old record: knowledge,
//! parties and the time may all have changed since.

mod catch_up;
mod ledger;
mod state;
mod teller;

pub use catch_up::CatchUp;
pub use ledger::{Keys, Ledger};
pub use state::{Current, Former, Holding, Sighting, Succession};
