//! The log's lock and its positions.
//!
//! The log is the one order of all registry changes, events, notifications and stream inputs. Each takes the next
//! [`Position`]. There are two ways to commit:
//!
//! - A [`LogWriter`] has the log's lock to itself, and takes positions as it goes.
//! - An [append](Store::append) shares the lock, and reserves all its positions at once.
//!
//! So on Postgres, the appends of different gateways may commit in another order than that of their positions, and one
//! that fails leaves a gap. Whoever reads the log with a cursor stops at the view `log_watermark`, up to which nothing is
//! in flight. On SQLite, every commit has the whole file to itself.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::model::{Position, Priority, RegistryVersion, Result};
use crate::storage::Store;
use crate::storage::backend::{Connection, DeferredWrites, Dialect, Heartbeat, Value, query, values};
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
    _heartbeat: Heartbeat,
    deferred: DeferredWrites,
    /// The log's last position when the lock was taken.
    start: Position,
    /// The last position that is taken.
    pub(super) position: Position,
    /// The registry with the changes that have been written so far.
    pub(super) registry: RegistryVersion,
    /// The stamp that the registry gets if this transaction changes it.
    pub(super) next_stamp: i64,
    pub(super) key: Arc<EncryptionKey>,
    pub(super) intake_records: IntakeRecords,
}

/// Waits for the appends in flight. Later statements see all that will ever be committed up to the position returned.
pub(super) async fn watermark(connection: &mut Connection) -> Result<Position> {
    query("SELECT position FROM log_watermark", []).fetch_one(connection).await?.position("position")
}

impl Store {
    /// Begins a transaction, and waits for the log's lock.
    pub async fn lock_log(&self) -> Result<LogWriter> {
        let mut transaction = self.writers.begin().await?;
        let sql = match transaction.dialect() {
            // The transaction holds the write lock on the whole file already.
            Dialect::Sqlite => "SELECT position, registry_position, registry_stamp FROM log_head",
            Dialect::Postgres => {
                "SELECT last_position AS position, last_change AS registry_position, last_stamp AS registry_stamp FROM lock_log()"
            }
        };
        let head = query(sql, []).fetch_one(&mut transaction).await?;
        let start = head.position("position")?;
        Ok(LogWriter {
            _heartbeat: transaction.heartbeat(),
            transaction,
            deferred: DeferredWrites::default(),
            start,
            position: start,
            registry: head.registry_version()?,
            next_stamp: fastrand::i64(..),
            key: Arc::clone(&self.key),
            intake_records: IntakeRecords::default(),
        })
    }
}

impl LogWriter {
    pub fn registry_version(&self) -> RegistryVersion {
        self.registry
    }

    /// The stamp that the registry gets if this transaction changes it.
    pub fn next_stamp(&self) -> i64 {
        self.next_stamp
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

    /// Sends a write together with the commit, which shortens the time under the lock by a round trip. See
    /// [`DeferredWrites::add`] for which writes may be put off.
    pub(super) async fn defer(&mut self, sql: &'static str, parameters: impl Into<Vec<Value>>) -> Result<()> {
        self.deferred.add(&mut self.transaction, sql, parameters).await
    }

    /// Stores the last positions, commits, and releases the lock.
    pub async fn commit(mut self) -> Result<()> {
        let RegistryVersion { position: changed, stamp } = self.registry;
        if stamp == self.next_stamp {
            self.defer("INSERT INTO registry_history (position, stamp) VALUES ($1, $2)", values![changed, stamp])
                .await?;
        }
        let sql = "UPDATE log_head SET position = $1, registry_position = $2, registry_stamp = $3";
        self.defer(sql, values![self.position, changed, stamp]).await?;
        self.deferred.run(&mut self.transaction).await?;
        self.transaction.commit().await
    }
}
