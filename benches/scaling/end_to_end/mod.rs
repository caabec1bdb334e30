//! The parts that run the real binary, and drive it over HTTP as its users do.
//!
//! A part fails if a request is refused. Those that measure a rate or a latency also fail if an event goes missing.

pub mod alerts;
pub mod backlog;
pub mod batches;
pub mod churn;
pub mod concurrency;
pub mod connectors;
pub mod delivery;
pub mod fan_out;
pub mod feeds;
pub mod gateways;
pub mod growth;
pub mod http;
pub mod knowledge;
pub mod labels;
pub mod nats;
pub mod registry;
mod scenarios;
pub mod sizes;
pub mod soap;
pub mod stalls;
pub mod start;
pub mod steady;
pub mod webhooks;
pub mod wrk;
