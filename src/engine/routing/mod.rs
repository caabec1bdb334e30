//! The registry in memory, and the decision of who receives each event.
//!
//! A [`Snapshot`] is the registry at one position of the log, compiled and indexed. [`Snapshot::route`] takes an event,
//! finds the subscriptions that match it, checks labels and constraints for each consumer, and leaves the notifications
//! in a [`RoutedEvent`]. The broker collects those in a [`Journal`], which storage writes in one transaction.
//!
//! A route is a source, a subscription and a consumer between which events can flow. Routes are not stored, because
//! there may be as many as sources times subscriptions. A candidate route is checked when an event takes it, when
//! routes are listed, and when one of its entries changes.
//!
//! Each folder imports only from those below it in this table. The higher ones add their own `impl Snapshot` blocks.
//!
//! | Folder | Subject |
//! |---|---|
//! | [`knowledge_change`] | The checks that a change of the knowledge must pass |
//! | [`lowering`] | The rule that nobody lowers a label which they do not pass |
//! | [`releases`] | What a release makes of an event, and when it stops |
//! | [`explain`] | Why an event does or does not reach a subscription |
//! | [`discovery`] | What callers are told of the registry: routes, demand, notices, its RDF form, vocabulary lookup |
//! | [`exit`] | The second access check, when a notification leaves its queue |
//! | [`streams`] | Compositions, patterns, replays and queries of past events |
//! | [`keyed`] | The state of keyed sources: which record is current, and who was sent it |
//! | [`journal`] | What one commit writes |
//! | [`dispatch`] | Routing one event: parse, reason, label, match, make notifications |
//! | [`routes`] | One candidate route, with its labels and constraints |
//! | [`snapshot`] | The registry at one position, and how a change is applied to it |
//! | [`indexes`] | The tables and indexes inside a snapshot |
//! | [`entries`] | Single entries of the registry, compiled and validated |
//!
//! # Concurrency
//!
//! A snapshot never changes once it is shared, so any number of threads can route on it without locks. A
//! [`RegistryChange`] is applied to a clone, which shares all that the change does not touch. Nothing here does I/O,
//! and the work is bound by the CPU, so the broker runs it on worker threads.

mod discovery;
mod dispatch;
mod entries;
mod exit;
mod explain;
mod indexes;
mod journal;
mod keyed;
mod knowledge_change;
mod lowering;
mod releases;
mod routes;
mod snapshot;
mod streams;

#[cfg(test)]
pub mod tests;

pub use self::discovery::{AppliedChanges, Demand, Likeness, Route, RouteQuery, RouteSurvey};
pub use self::dispatch::{FanOutBudget, RoutedEvent};
pub use self::entries::{
    AnyMember, CompiledComposition, DerivedParameter, EntryContent, EntryReference, Member, MemberDetails,
    ReferenceRule, RegistryChange, SourceEntry, SubscriptionEntry,
};
pub use self::exit::{ConstraintCheck, ExitCheck, ReviewCase, ReviewCause, ReviewVerdict};
pub use self::explain::MatchExplainer;
pub use self::indexes::{EntryTable, TermLabels, why_scanned};
pub use self::journal::{
    CurrentRecord, InputStep, Journal, JournalInput, JournalNotification, SentRecord, Supersession, Tombstone,
    TombstoneCause,
};
pub use self::keyed::{
    CatchUp, IncomingRecord, KeyLedger, KeyLookups, KeysToLoad, Reconciler, RecordScope, RecordState, RouteChange,
    SnapshotAge, is_in_future,
};
pub use self::knowledge_change::TermLabelChange;
pub use self::lowering::{check_contexts, check_lowering, protecting_label};
pub use self::releases::Reduction;
pub use self::routes::RouteKey;
pub use self::snapshot::{MemberKind, Snapshot, VisibleRegistry};
pub use self::streams::{
    HistoryMatcher, HistoryOutcome, PastSearch, RetiredDefinition, Retirement, StoredInput, StreamContext,
    StreamDefinition, StreamFault, StreamOutput, StreamProcessor,
};
