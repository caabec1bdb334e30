//! Accepting, committing and delivering events, and changing the registry.

pub mod commit;
pub mod delivery;
pub mod federation;
pub mod ingest;
pub mod query;
pub mod queues;
pub mod quotas;
pub mod registry;
pub mod replica;
pub mod streams;
