//! Work that the server runs periodically.
//!
//! Every gateway runs every task. A task looks for work without the log's lock, and looks again under the lock before
//! it writes. So an idle gateway takes no lock, and two gateways never make the same change twice.

mod backlog_quotas;
mod expiry;
mod keyed_records;
mod standing_queries;
mod transient;
