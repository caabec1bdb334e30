//! The gateway's work, apart from any protocol: accepting, committing and delivering events, and changing the registry.
//!
//! | Module | What it is for |
//! |---|---|
//! | [`federation`] | Exchanges subscriptions and events with other gateways |
//! | [`recall`] | Takes events back, and tells those who have had them |
//! | [`streams`] | Runs compositions, patterns and replays on committed events |
//! | [`query`] | Answers requests that only read |
//! | [`registry`] | Writes entries: sources, consumers, subscriptions, vocabularies and knowledge |
//! | [`inputs`] | Reads the topics and polls the feeds of sources |
//! | [`connections`] | Keeps sessions with message brokers open, and has the traits `Connector` and `Input` |
//! | [`ingest`] | Takes a publication from its arrival to its commit |
//! | [`delivery`] | Sends queued notifications to consumers: leases, retries, dead letters, and the trait `Sink` |
//! | [`queues`] | Reads a queue, and skips what its reader may not see |
//! | [`commit`] | The one way to write to the log |
//! | [`replica`] | This gateway's copy of the registry |
//! | [`quotas`] | How much each principal has used |
//!
//! The engine decides, storage keeps, and this layer puts their calls in order. It knows no SQL and no HTTP server.
//!
//! Each service is shared by all requests, behind an `Arc`. Reading and computing work on an immutable snapshot of the
//! registry, on worker threads. Writing goes through [`commit`], one commit at a time on each gateway.

pub mod commit;
pub mod connections;
pub mod delivery;
pub mod federation;
pub mod ingest;
pub mod inputs;
pub mod query;
pub mod queues;
pub mod quotas;
pub mod recall;
pub mod registry;
pub mod replica;
pub mod streams;
