//! The log's lock and its positions.
//!
//! The log is the one order of all registry changes, events, notifications and stream inputs. Each takes the next
//! [`Position`]. The single row of `log_head` holds the last position that was taken, and locking that row is locking
//! the log. So positions commit in the order in which they were taken, also across gateways.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::model::{Position, Priority, Result};
use crate::storage::Store;
use crate::storage::backend::{Connection, DeferredWrites, Dialect, Value, query, values};
use crate::storage::encryption::EncryptionKey;

/// What a long transaction has read of the intake, so that it need not read it again.
#[derive(Default)]
pub(super) struct IntakeRecords {
    pub read_up_to: Position,
    /// For the hash of each keyed record that has entries there, their lowest priority.
    pub lowest_priorities: HashMap<i64, Priority>,
}

/// A transaction that holds the log's lock. Dropping it without [`Self::commit`] writes nothing.
pub struct LogWriter {
    pub(super) transaction: Connection,
    deferred: DeferredWrites,
    /// The log's last position when the lock was taken.
    start: Position,
    /// The last position that is taken.
    pub(super) position: Position,
    /// The position of the registry's last change.
    pub(super) registry_position: Position,
    pub(super) key: Arc<EncryptionKey>,
    pub(super) intake_records: IntakeRecords,
}

impl Store {
    /// Begins a transaction, and waits for the log's lock.
    pub async fn lock_log(&self) -> Result<LogWriter> {
        let mut transaction = self.writers.begin().await?;
        let sql = match transaction.dialect() {
            // The transaction holds the write lock on the whole file already.
            Dialect::Sqlite => "SELECT position, registry_position FROM log_head",
            Dialect::Postgres => "SELECT position, registry_position FROM log_head FOR UPDATE",
        };
        let head = query(sql, []).fetch_one(&mut transaction).await?;
        let start = head.position("position")?;
        Ok(LogWriter {
            transaction,
            deferred: DeferredWrites::default(),
            start,
            position: start,
            registry_position: head.position("registry_position")?,
            key: Arc::clone(&self.key),
            intake_records: IntakeRecords::default(),
        })
    }

    /// The position of the registry's last committed change.
    pub async fn registry_position(&self) -> Result<Position> {
        let head = query("SELECT registry_position FROM log_head", []).fetch_one(&self.readers).await?;
        head.position("registry_position")
    }
}

impl LogWriter {
    pub fn registry_position(&self) -> Position {
        self.registry_position
    }

    /// The log's last position when the lock was taken.
    pub fn start(&self) -> Position {
        self.start
    }

    /// The last position that is taken.
    pub fn position(&self) -> Position {
        self.position
    }

    pub fn next_position(&mut self) -> Position {
        self.position.0 += 1;
        self.position
    }

    /// Shows Postgres that the transaction is not abandoned. Call it during long computations, or the server's timeout
    /// for idle transactions ends the session.
    pub async fn keep_alive(&mut self) -> Result<()> {
        query("SELECT position FROM log_head", []).fetch_one(&mut self.transaction).await?;
        Ok(())
    }

    /// Sends a write together with the commit, which shortens the time under the lock by a round trip. See
    /// [`DeferredWrites::add`] for which writes may be put off.
    pub(super) async fn defer(&mut self, sql: &'static str, parameters: impl Into<Vec<Value>>) -> Result<()> {
        self.deferred.add(&mut self.transaction, sql, parameters).await
    }

    /// Stores the last positions, commits, and releases the lock.
    pub async fn commit(mut self) -> Result<()> {
        let positions = values![self.position, self.registry_position];
        self.defer("UPDATE log_head SET position = $1, registry_position = $2", positions).await?;
        self.deferred.run(&mut self.transaction).await?;
        self.transaction.commit().await
    }
}
