//! The services of the process that every higher layer uses: threads for computing, metrics, outgoing HTTP, and
//! the reading of Postgres URLs.
//!
//! They make no decision about events or subscriptions. The server makes one of each, and any task may use them at any
//! time.

pub mod metrics;
pub mod outgoing;
pub mod postgres_url;
pub mod workers;
