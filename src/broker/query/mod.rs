//! Requests that only read.

use std::sync::Arc;

use crate::broker::delivery::Delivery;
use crate::broker::registry::Registry;
pub use crate::broker::registry::{
    EventPage, EventQuery, ExplainedEvent, ExplainedSource, ExplainedSubscription, LookupRequest, LookupResult,
    MinedTerms, MiningRequest,
};
use crate::broker::replica::Replica;
use crate::runtime::workers::Workers;

pub struct QueryService(Arc<Registry>);

impl QueryService {
    pub fn new(_: Arc<Replica>, _: Arc<Delivery>, _: Workers, registry: Arc<Registry>) -> Self {
        Self(registry)
    }
}

impl std::ops::Deref for QueryService {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.0
    }
}
