//! The gateway's knowledge: what its documents and tables state, what follows from that, and who may know which part.
//!
//! **A label is a view.** A reader is served as by a gateway that has only the knowledge whose labels they pass. Filtering
//! the results of one closure would not do, because a query can ask that something be absent. So the [`KnowledgeBase`] has
//! a closure for each [`LabelSet`] that readers have:
//!
//! ```text
//! {SECRET}    {NOR}    {SECRET, NOR}     overlays, each with only what it adds; the last is the *whole* knowledge
//!         common knowledge               the closure of all that has no label
//! ```
//!
//! The common and the whole knowledge always exist. Any other view is built when it is first needed. All are then kept up
//! to date by the difference that each change makes (`update.rs`).
//!
//! Work on an event is done under the common knowledge first. [`ViewRuns`] repeats it only for the views that would have
//! answered one of its look-ups differently, and finds out which labels a result has needed.
//!
//! A [`Table`] holds a keyed source's current records, for the knowledge or for joins. `patch.rs` applies SPARQL Update to
//! a document.
//!
//! # Concurrency
//!
//! A shared [`KnowledgeBase`] does not change, apart from its cache of views. That is behind a mutex, which is not held
//! while a view is built. A change makes a new one, which shares all the memory that the change does not touch.

mod base;
mod contribution;
mod group;
mod label_set;
mod patch;
mod runs;
mod table;
#[cfg(test)]
mod tests;
mod update;

pub use base::KnowledgeBase;
pub use contribution::{Contribution, Contributions, Contributor};
pub use label_set::LabelSet;
pub use patch::{StoredPatch, Updated, apply_update, as_written};
pub use runs::ViewRuns;
pub use table::{Table, TableRow, compose_key, loose_key};
pub use update::BaseChange;
