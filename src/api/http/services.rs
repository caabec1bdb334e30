//! The state that all handlers share.

use std::sync::Arc;

use super::load::LoadLimiter;
use crate::api::auth::Authenticator;
use crate::broker::delivery::Delivery;
use crate::broker::federation::Federation;
use crate::broker::ingest::Ingest;
use crate::broker::inputs::Inputs;
use crate::broker::query::QueryService;
use crate::broker::recall::Recalls;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;

/// The parts of the gateway that handlers call. The server builds it as it opens the database, and all requests share it.
pub struct Services {
    pub authenticator: Arc<Authenticator>,
    pub replica: Arc<Replica>,
    pub registry: Arc<Registry>,
    pub queries: QueryService,
    pub ingest: Arc<Ingest>,
    pub recalls: Arc<Recalls>,
    pub inputs: Arc<Inputs>,
    pub federation: Arc<Federation>,
    pub delivery: Arc<Delivery>,
    pub load: Arc<LoadLimiter>,
}
