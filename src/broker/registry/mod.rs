//! Writing, reading and deleting the registry's entries: sources, consumers, subscriptions, vocabularies and the rest.
//!
//! | Module | Holds |
//! |---|---|
//! | `kinds` | What is particular to each kind of entry. Start here to add a field or a kind |
//! | `entries` | `put`, `get`, `list` and `delete` for all kinds, over the trait [`Form`] |
//! | `batch` | Several changes in one transaction, dry runs, and the sets that are pruned |
//! | `principals` | Principal records, passwords, and the lapse of stored claims |
//! | `peers` | The entries that the gateway makes from what its peers declare |
//! | `tasks` | Periodic work: expiry, backlog quotas, standing queries |
//! | `transaction` | Changes under the log's lock, cascading deletes, and their commit |
//! | `checks` | Validation and access checks, as pure functions |
//! | `request` | Targets, preconditions, pages and versions |
//! | `audit` | Recording refusals, and reading the audit log |
//!
//! The JSON forms are in [`model::forms`](crate::model::forms), the compiled entries in
//! [`routing`](crate::engine::routing), and searches and explanations in [`query`](super::query).
//!
//! Any task may call [`Registry`] at any time. An operation for a caller takes their
//! [`Principal`](crate::engine::access::Principal), and checks access itself. A read works on an immutable snapshot. A
//! write does what is slow first (parsing, compiling, resolving host names), and then decides under the log's lock, in
//! a [`Transaction`].

mod audit;
mod batch;
mod checks;
mod entries;
mod kinds;
mod peers;
mod principals;
mod request;
mod tasks;
mod transaction;

use std::sync::Arc;

use tokio::sync::Mutex;

pub use self::audit::AuditLine;
pub use self::batch::{Action, AppliedChange, Batch, Change, SetUpdate};
pub use self::checks::validate_lookup;
pub use self::entries::Form;
pub use self::kinds::{KnowledgeReport, LabelledDocument, RotatedSecret, add_temporary_subscription};
pub use self::principals::{PasswordChange, Whoami};
pub use self::request::{EntryView, ListRequest, Listed, Page, Precondition, Target, Versioned, Versions};
pub use self::transaction::Transaction;
use crate::broker::commit::CommitLog;
use crate::broker::connections::Connections;
use crate::broker::delivery::Delivery;
use crate::broker::quotas::Quotas;
use crate::broker::replica::Replica;
use crate::model::{Position, Result};
use crate::runtime::workers::Workers;

/// The operations on the registry. A gateway has one, which all requests and background tasks share.
pub struct Registry {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    delivery: Arc<Delivery>,
    connections: Arc<Connections>,
    workers: Workers,
    quotas: Arc<Quotas>,
    refusals: audit::RecentRefusals,
    /// Held during a change of the knowledge. Each closure builds on the one before, so of two at once one would be
    /// wasted.
    knowledge_lock: Mutex<()>,
    /// The registry's position when this gateway last evaluated the standing queries.
    standing_queries_evaluated_at: Mutex<Position>,
}

impl Registry {
    pub fn new(
        replica: Arc<Replica>,
        log: Arc<CommitLog>,
        delivery: Arc<Delivery>,
        connections: Arc<Connections>,
        workers: Workers,
        quotas: Arc<Quotas>,
    ) -> Self {
        Self {
            replica,
            log,
            delivery,
            connections,
            workers,
            quotas,
            refusals: Default::default(),
            knowledge_lock: Mutex::default(),
            standing_queries_evaluated_at: Mutex::default(),
        }
    }

    /// Refuses a URL that outgoing requests may not reach.
    async fn check_address(&self, field: &str, url: &str) -> Result<()> {
        self.delivery.settings.outgoing.guard.check_on_registration(url).await.map_err(|error| error.in_field(field))
    }
}
