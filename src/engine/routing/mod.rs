//! The registry in memory, and the way from an event to who gets it.
//!
//! A [`Snapshot`] is the registry at one position of the log. Once shared it never changes: a
//! [`Change`] is applied to a clone, which shares all that the change does not touch.
//!
//! Routes are not stored, as there may be as many as sources times subscriptions. A [`way`] is
//! checked when an event takes it ([`sending`]), when routes are listed ([`routes`]), and when one
//! of its entries changes ([`notices`]). What is to be written comes out as a [`Journal`].

// Entries, compiled and filed.
mod area_tree;
mod change;
mod compositions;
mod field_names;
mod member;
mod passing;
mod reference;
mod registrations;
mod shelf;
mod snapshot;
mod source;
mod subscription;
mod subscriptions;
mod topic_tree;
mod zones;

// Who may get what: labels, and the constraints on a way.
mod labels;
mod producer;
mod release;
mod seen;
mod sight;
mod term_labels;
mod way;

// The way of an event.
mod announcement;
mod derived;
mod dispatch;
mod fan_out;
mod journal;
mod keyed;
mod links;
mod review;
mod routed;
mod sending;
mod understanding;

// Events that are read back from the log.
mod follower;
mod history;

// What is told of the registry.
mod demand;
mod description;
mod explain;
mod lookup;
mod notices;
mod routes;

#[cfg(test)]
pub mod tests;

pub use change::{Change, Item};
pub use compositions::Composer;
pub use demand::Demand;
pub use explain::Trial;
pub use fan_out::FanOut;
pub use follower::{Definition, EndedRecord, Follower, Grief, Reading, Retired, Retirement, Taken, Turn, Yield};
pub use history::{Answer, Recall};
pub use journal::{Journal, JournalInput, JournalNotification};
pub use keyed::{
    CatchUp, Current, Ending, Former, Holding, KeySummary, Keys, Ledger, Reconciler, Sighting, SnapshotAge, Succession,
    Unwanted, is_ahead,
};
pub use lookup::Likeness;
pub use member::{AnyMember, Details, Member};
pub use reference::{Need, Reference};
pub use release::Release;
pub use review::{ConstraintCheck, ReviewCase, ReviewCause, Verdict};
pub use routed::Routed;
pub use routes::{Route, RouteQuery};
pub use seen::Seen;
pub use shelf::Shelf;
pub use snapshot::Snapshot;
pub use source::Parameter;
pub use subscriptions::{SubscriptionEntry, why_scanned};
pub use term_labels::TermLabels;
pub use way::RouteKey;
