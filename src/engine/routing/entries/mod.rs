//! Single entries of the registry, compiled and validated.
//!
//! The registry stores most entries as JSON. Compiling one parses its filters, queries and paths once, so that routing
//! parses nothing. [`EntryContent`] holds the result for any kind of entry. The five kinds that take part in routes
//! (publishers, sources, subscribers, consumers and subscriptions) are *members*, and share the type [`Member`].
//!
//! Compiling needs only the entry itself, and is repeated whenever the entry is loaded. Validating compares the entry
//! with the vocabularies that its author may see, through a [`RegistryView`].
//!
//! Compiled entries are plain data, and their clones share the compiled parts. They can be used from any thread.

mod composition;
mod content;
mod join;
mod member;
mod output;
mod producer_filter;
mod reference;
mod registry_view;
mod release;
mod source;
mod subscription;

pub use self::composition::CompiledComposition;
pub use self::content::{EntryContent, RegistryChange};
pub use self::join::CompiledJoin;
pub use self::member::{
    AnyMember, ConsumerEntry, Member, MemberDetails, SourceEntry, SubscriptionEntry, as_any_member,
};
pub use self::producer_filter::ProducerFilter;
pub use self::reference::{EntryReference, ReferenceRule};
pub use self::registry_view::RegistryView;
pub use self::source::{DerivedParameter, SourcePlan};
