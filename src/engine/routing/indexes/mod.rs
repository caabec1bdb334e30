//! The tables and indexes inside a snapshot.
//!
//! An [`EntryTable`] holds the entries of one kind. [`Subscriptions`] and [`Compositions`] add indexes to such a table,
//! which narrow down the entries that an event has to be tried on.
//!
//! All of these are persistent collections: a clone is cheap, and a change copies only the part that it touches. So one
//! thread can change a clone while others read the original, without locks.

mod area_tree;
mod compositions;
mod counterevidence;
mod entry_table;
mod field_names;
mod listeners;
mod scoped_keys;
mod subscriptions;
mod term_labels;
mod topic_tree;
mod zones;

pub use self::area_tree::AreaTree;
pub use self::compositions::Compositions;
pub use self::entry_table::EntryTable;
pub use self::subscriptions::{Subscriptions, why_scanned};
pub use self::term_labels::TermLabels;
