//! Every SQL statement, written once for SQLite and Postgres.
//!
//! Whatever takes a position in the log is written through a [`LogWriter`], which holds the log's
//! lock until it commits. Queues are worked on beside the log, and never wait for that lock on Postgres.

mod activity;
mod attempts;
mod audit;
mod backlogs;
mod connect;
mod dead_letters;
mod demands;
mod encryption;
mod entries;
mod entry_state;
mod events;
mod extras;
mod former;
mod hints;
mod history;
mod inputs;
mod interface;
mod leases;
mod links;
mod log;
mod nonces;
mod queues;
mod receipts;
mod records;
mod results;
mod retention;
mod retired;
mod reviews;
mod sql;
pub mod tables;
mod topics;
mod upgrade;
mod withheld;

use std::sync::Arc;

use sqlx::{Any, AnyPool, Transaction};

pub use activity::{Tallied, Tally};
pub use audit::AuditQuery;
pub use backlogs::{DropSelection, QueueCounts, QueueGroup};
pub use dead_letters::DeadLetterSelection;
pub use encryption::{EncryptionKey, Keyring};
pub use entries::{ChangeRow, StoredChange};
pub use history::{EventRange, ReplayCursor};
pub use inputs::STREAM_LEASE;
pub use interface::*;
pub use leases::{Backoff, EndpointState, FailedBatch, LEASE_DURATION, LeaseAction, Settlement};
pub use links::{CausingEvent, LinkState, LinkTraffic, PeerExchange};
pub use log::LogWriter;
pub use queues::{PullOptions, QueueHead};
pub use receipts::IdempotencyReceipt;
pub use results::StandingResults;
pub use topics::LatestOnTopic;

use crate::model::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub struct Store {
    dialect: Dialect,
    /// Apart from `writers`, so that whoever holds the log's lock can read while others wait for it.
    readers: AnyPool,
    writers: AnyPool,
    reviewer: std::sync::Arc<std::sync::Mutex<reviews::Reviewer>>,
    key: Arc<EncryptionKey>,
    /// On Postgres, its URL and the number by which this process knows its own hints.
    hints: Option<(Arc<str>, i64)>,
}

impl Store {
    async fn begin(&self) -> Result<Transaction<'static, Any>> {
        Ok(match self.dialect {
            // A transaction that reads first could not wait for the write lock later.
            Dialect::Sqlite => self.writers.begin_with("BEGIN IMMEDIATE").await?,
            Dialect::Postgres => self.writers.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?,
        })
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::*;
        match error {
            Database(_) | Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => {
                tracing::error!(%error, "the database failed");
                Self::new(ErrorKind::Unavailable, "the database is not available; try again")
            }
            other => Self::internal(other),
        }
    }
}
