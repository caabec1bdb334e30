//! Entries as callers write and read them: the JSON bodies of the API, and the `spec` of a manifest.
//!
//! The gateway turns a form into a stored entry and back, in `broker::registry`. The command line uses the same types
//! to check a manifest's fields in a dry run. Plain data, no locks.
//!
//! The doc comments of the forms and their fields are published in the OpenAPI document.

mod common;
mod composition;
mod connection;
mod consumer;
mod parties;
mod peer;
mod principal;
mod query;
mod source;
mod subscription;
mod vocabulary;

pub use self::common::{HasIdentity, HasMemberFields, MemberFields};
pub use self::composition::CompositionForm;
pub use self::connection::ConnectionForm;
pub use self::consumer::ConsumerForm;
pub use self::parties::{PublisherForm, SubscriberForm};
pub use self::peer::{Difference, PeerForm};
pub use self::principal::{PasswordForm, PrincipalForm};
pub use self::query::QueryForm;
pub use self::source::{InputForm, SourceForm};
pub use self::subscription::{Activity, LastMatch, SubscriptionForm};
pub use self::vocabulary::VocabularyForm;
