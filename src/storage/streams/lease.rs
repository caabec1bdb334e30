//! The lease that says which gateway runs the stream processors. It is the single row of the table `reading`.
//!
//! The lease only saves duplicate work. What keeps two gateways from emitting the same output is the row's version (the
//! column `turn`), a fencing counter: [`LogWriter::settle_inputs`] raises it, and refuses a gateway that has missed a
//! raise.

use std::time::Duration;

use crate::model::Result;
use crate::storage::Store;
use crate::storage::backend::{query, values};

/// How long the lease lasts.
pub const STREAM_LEASE: Duration = Duration::from_secs(3);

/// The state of the lease.
pub struct StreamLease {
    /// How many times any gateway has settled inputs.
    pub version: i64,
    pub holder: String,
    /// Zero if the lease is free.
    pub remaining: Duration,
}

impl Store {
    pub async fn stream_lease(&self) -> Result<StreamLease> {
        let sql = "SELECT turn, holder, leased_until - (SELECT ms FROM clock) AS rest FROM reading";
        let row = query(sql, []).fetch_one(&self.readers).await?;
        Ok(StreamLease {
            version: row.integer("turn")?,
            holder: row.string("holder")?,
            remaining: row.duration("rest")?,
        })
    }

    /// Takes the lease if it is free, or renews it, and returns whether that succeeded. A duration of zero gives it up.
    pub async fn acquire_stream_lease(&self, holder: &str, duration: Duration) -> Result<bool> {
        let sql = "UPDATE reading SET holder = $1, leased_until = (SELECT ms FROM clock) + $2
            WHERE holder = $1 OR leased_until <= (SELECT ms FROM clock)";
        Ok(query(sql, values![holder, duration]).execute(&self.writers).await? > 0)
    }
}
