//! Worker threads, metrics and outgoing HTTP.

pub mod metrics;
pub mod outgoing;
pub mod workers;
