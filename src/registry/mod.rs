//! The use cases of the registry: writing, reading and deleting entries and knowledge.
//!
//! Each takes a [`Principal`](crate::access::Principal). What is slow (parsing, closures, looking
//! up names) is done first; the decision is then made under the log's lock, in a [`transaction`].

mod consumer;
mod entries;
mod form;
mod knowledge;
mod source;
mod subscription;
mod transaction;

use std::sync::Arc;

pub use consumer::ConsumerForm;
pub use entries::{Listing, Page};
pub use form::{Form, Versioned};
pub use knowledge::KnowledgeReport;
pub use source::SourceForm;
pub use subscription::SubscriptionForm;
use tokio::sync::Mutex;
pub use transaction::{Precondition, Target, Versions};

use crate::delivery::Delivery;
use crate::replica::Replica;
use crate::workers::Workers;

pub struct Registry {
    replica: Arc<Replica>,
    delivery: Arc<Delivery>,
    workers: Workers,
    /// A closure is computed from the one before, so two at once would waste one.
    changing_knowledge: Mutex<()>,
}

impl Registry {
    pub fn new(replica: Arc<Replica>, delivery: Arc<Delivery>, workers: Workers) -> Self {
        Self { replica, delivery, workers, changing_knowledge: Mutex::default() }
    }
}
