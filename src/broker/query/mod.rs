//! Requests that read the registry, the knowledge or past events, and compute an answer.
//!
//! | File | Answers |
//! |---|---|
//! | `history`, `fetch` | Which past events and current records match? What was this event? |
//! | `explain` | Why does an event match a subscription, or why not? |
//! | `release` | What would a release make of a record? |
//! | `deliveries` | Who has had this event? What has this principal had? |
//! | `routes` | What would flow from which source to which consumer? |
//! | `topics` | Which topics are there, and what is the last message on one? |
//! | `sparql` | A SPARQL query over the knowledge or the registry |
//! | `lookup`, `proposal`, `mining` | Which vocabulary is like this, or fits these records? Which fuzzy terms? |
//!
//! Plain reads of an entry are in [`registry`](super::registry).
//!
//! Each request takes the current snapshot, checks access as its caller, and computes on a worker. Any number may run
//! at once, and none takes the log's lock. The one exception is a lookup with `notify`, which has the registry create a
//! standing query. Whoever is shown an event is added to the delivery record first.

mod deliveries;
mod explain;
mod fetch;
mod history;
mod lookup;
mod matcher;
mod mining;
mod proposal;
mod release;
mod routes;
mod sparql;
mod topics;

use std::sync::Arc;

pub use self::deliveries::{DeliveryLine, DeliveryQuery, EventDeliveries};
pub use self::explain::{ExplainedEvent, ExplainedSource, ExplainedSubscription};
pub use self::history::{EventPage, EventQuery};
pub use self::lookup::{LookupRequest, LookupResult};
pub use self::mining::{MinedTerms, MiningRequest};
pub use self::release::ReleasePreview;

use super::registry::Registry;
use crate::broker::delivery::Delivery;
use crate::broker::replica::Replica;
use crate::runtime::workers::Workers;

/// Answers queries. A gateway has one, which all requests share.
pub struct QueryService {
    replica: Arc<Replica>,
    delivery: Arc<Delivery>,
    workers: Workers,
    registry: Arc<Registry>,
}

impl QueryService {
    pub fn new(replica: Arc<Replica>, delivery: Arc<Delivery>, workers: Workers, registry: Arc<Registry>) -> Self {
        Self { replica, delivery, workers, registry }
    }
}
