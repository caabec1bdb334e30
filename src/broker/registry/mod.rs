//! The use cases of the registry: writing, reading and deleting entries, vocabularies and knowledge.
//!
//! Each takes a [`Principal`](crate::engine::access::Principal). What is slow (parsing, closures, looking
//! up names) is done first; the decision is then made under the log's lock, in a [`transaction`].

mod activity;
mod admission;
mod audit;
mod cascade;
mod claims_lapse;
mod composition;
mod consumer;
mod entries;
mod explain;
mod fetch;
mod form;
mod history;
mod knowledge;
mod lifetime;
mod listing;
mod lookup;
mod member;
mod mining;
mod parties;
mod passwords;
mod peers;
mod principals;
mod properties;
mod proposal;
mod queries;
mod quotas;
mod replacement;
mod routes;
mod source;
mod standing;
mod subscription;
mod target;
mod tidings;
mod topics;
mod transaction;
mod transient;
mod troubles;
mod vocabulary;

use std::sync::Arc;

pub use audit::AuditLine;
pub use composition::CompositionForm;
pub use consumer::{ConsumerForm, RotatedSecret};
pub use explain::{ExplainedEvent, ExplainedSource, ExplainedSubscription};
pub use form::{EntryView, Form, Versioned};
pub use history::{EventPage, EventQuery};
pub use knowledge::KnowledgeReport;
pub use listing::{ListRequest, Listed, Page};
pub use lookup::{LookupRequest, LookupResult};
pub use mining::{MinedTerms, MiningRequest};
pub use parties::{PublisherForm, SubscriberForm};
pub use passwords::{PasswordChange, PasswordForm};
pub use peers::PeerForm;
pub use principals::{PrincipalForm, Whoami};
pub use proposal::propose;
pub use queries::QueryForm;
pub use source::SourceForm;
pub use subscription::SubscriptionForm;
pub use target::{Precondition, Target, Versions};
use tokio::sync::Mutex;
pub use transaction::Transaction;
pub use vocabulary::VocabularyForm;

use crate::broker::commit::CommitLog;
use crate::broker::delivery::Delivery;
use crate::broker::quotas::Quotas;
use crate::broker::replica::Replica;
use crate::model::{Position, Result};
use crate::runtime::workers::Workers;

pub struct Registry {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    delivery: Arc<Delivery>,
    workers: Workers,
    quotas: Arc<Quotas>,
    refusals: audit::Refusals,
    /// A closure is computed from the one before, so two at once would waste one.
    changing_knowledge: Mutex<()>,
    /// Where the registry stood when the standing queries were last evaluated here.
    queried: Mutex<Position>,
}

impl Registry {
    pub fn new(
        replica: Arc<Replica>,
        log: Arc<CommitLog>,
        delivery: Arc<Delivery>,
        workers: Workers,
        quotas: Arc<Quotas>,
    ) -> Self {
        Self {
            replica,
            log,
            delivery,
            workers,
            quotas,
            refusals: Default::default(),
            changing_knowledge: Mutex::default(),
            queried: Mutex::default(),
        }
    }

    /// Refuses a URL that outgoing requests may not reach.
    async fn check_address(&self, field: &str, url: &str) -> Result<()> {
        self.delivery.settings.outgoing.guard.check_at_entry(url).await.map_err(|error| error.in_field(field))
    }
}
