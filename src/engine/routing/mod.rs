//! The registry in memory, and the way from an event to who gets it.
//!
//! A [`Snapshot`] is the registry at one position of the log. Once shared it never changes: a
//! [`RegistryChange`] is applied to a clone, which shares all that the change does not touch.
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

pub use change::{EntryContent, RegistryChange};
pub use compositions::CompiledComposition;
pub use demand::Demand;
pub use explain::MatchExplainer;
pub use fan_out::FanOutBudget;
pub use follower::{
    EndedRecord, InputStep, RetiredDefinition, Retirement, StoredInput, StreamContext, StreamDefinition, StreamFault,
    StreamOutput, StreamProcessor,
};
pub use history::{HistoryMatcher, HistoryOutcome};
pub use journal::{Journal, JournalInput, JournalNotification};
pub use keyed::{
    CatchUp, CurrentRecord, IncomingRecord, KeyLedger, KeySummary, KeysToLoad, Reconciler, SentRecord, SnapshotAge,
    Supersession, Tombstone, TombstoneCause, Withdrawal, is_in_future,
};
pub use lookup::Likeness;
pub use member::{AnyMember, Member, MemberDetails, MemberDetails as MemberKind};
pub use reference::{EntryReference, ReferenceRule};
pub use release::ReleaseCheck;
pub use review::{ConstraintCheck, ReviewCase, ReviewCause, ReviewVerdict};
pub use routed::RoutedEvent;
pub use routes::{Route, RouteQuery};
pub use seen::VisibleRegistry;
pub use shelf::EntryTable;
pub use snapshot::Snapshot;
pub use source::DerivedParameter;
pub use subscriptions::{SubscriptionEntry, why_scanned};
pub use term_labels::TermLabels;
pub use way::RouteKey;
