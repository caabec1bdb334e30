//! The log's lock and its positions.
//!
//! The log is the one order of all registry changes, events, notifications and stream inputs. Each takes the next
//! [`Position`]. There are three ways to commit:
//!
//! - A [`LogWriter`] may have the log's lock to itself, and take positions as it goes.
//! - A [`LogWriter`] in a [*lane*](Store::lock_sources) shares that lock, and has only some sources to itself. Others wait
//!   for it only while it is handing out positions.
//! - An [append](Store::append_packed) shares the lock too, and reserves all its positions at once.
//!
//! So on Postgres, different gateways may commit in another order than that of their positions, and a commit
//! that fails leaves a gap. Whoever reads the log with a cursor stops at the view `log_watermark`, up to which nothing is
//! in flight. On SQLite, every commit has the whole file to itself.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::model::{Error, Key, Position, Priority, RegistryVersion, Result};
use crate::storage::Store;
use crate::storage::backend::{
    Connection, DeferredWrites, Dialect, Heartbeat, Query, Value, query, values, wait_for_writer,
};
use crate::storage::encryption::EncryptionKey;

/// What a long transaction has read of the intake, so that it need not read it again.
#[derive(Default)]
pub(super) struct IntakeRecords {
    pub read_up_to: Position,
    /// For the hash of each keyed record that has entries there, their lowest priority.
    pub lowest_priorities: HashMap<i64, Priority>,
}

/// How a transaction holds the log's lock.
#[derive(Clone, Copy, PartialEq)]
enum Hold {
    Alone,
    /// In a lane, before it has taken any position.
    Reading,
    /// In a lane, while no other commit can take a position.
    Numbering,
    /// In a lane, with all its positions taken.
    Numbered,
}

/// A transaction that holds the log's lock. Dropping it without [`Self::commit`] writes nothing.
pub struct LogWriter {
    pub(super) transaction: Connection,
    _heartbeat: Heartbeat,
    deferred: DeferredWrites,
    hold: Hold,
    /// Whether it may have changed entries that were queued already.
    pub(super) has_edited_queues: bool,
    /// The last position before its own.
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

/// Waits for the commits in flight. Later statements see all that will ever be committed up to the position returned.
pub(super) async fn watermark(connection: &mut Connection) -> Result<Position> {
    query("SELECT position FROM log_watermark", []).fetch_one(connection).await?.position("position")
}

impl Store {
    /// Begins a transaction, and waits for the log's lock.
    pub async fn lock_log(&self) -> Result<LogWriter> {
        let sql = "SELECT last_position AS position, last_change AS registry_position, last_stamp AS registry_stamp FROM lock_log()";
        self.begin_writer(query(sql, []), Hold::Alone).await
    }

    /// Begins a transaction in a lane. The registry cannot change while it lasts, and nor can the records of `sources`. It
    /// may only publish, and must [claim its positions](LogWriter::claim_positions) once it has read what it needs.
    pub async fn lock_sources(&self, sources: &[Key]) -> Result<LogWriter> {
        let sql = "SELECT last_position AS position, last_change AS registry_position, last_stamp AS registry_stamp
            FROM lock_sources(CAST(string_to_array($1, ' ') AS BIGINT[]))";
        let list = Vec::from_iter(sources.iter().map(|key| key.0.to_string())).join(" ");
        self.begin_writer(query(sql, values![list.as_str()]), Hold::Reading).await
    }

    async fn begin_writer(&self, lock_on_postgres: Query, hold: Hold) -> Result<LogWriter> {
        let mut transaction = self.writers.begin().await?;
        let (lock, hold) = match transaction.dialect() {
            // The transaction holds the write lock on the whole file already.
            Dialect::Sqlite => {
                (query("SELECT position, registry_position, registry_stamp FROM log_head", []), Hold::Alone)
            }
            Dialect::Postgres => (lock_on_postgres, hold),
        };
        let head = lock.fetch_one(&mut transaction).await?;
        let start = head.position("position")?;
        Ok(LogWriter {
            _heartbeat: transaction.heartbeat(),
            transaction,
            deferred: DeferredWrites::default(),
            hold,
            has_edited_queues: false,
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

    /// Notes that the registry has changed at a position.
    pub(super) fn advance_registry(&mut self, position: Position) {
        self.registry = RegistryVersion { position, stamp: self.next_stamp };
    }

    pub(super) fn is_in_lane(&self) -> bool {
        self.hold != Hold::Alone
    }

    /// In a lane, waits until the next positions are this transaction's to hand out.
    pub async fn claim_positions(&mut self) -> Result<()> {
        let claim = async {
            while self.hold == Hold::Reading {
                let claim = query("SELECT claim_log_end(position) AS base FROM log_head", []);
                if let Some(base) = claim.fetch_one(&mut self.transaction).await?.optional_integer("base")? {
                    (self.start, self.position, self.hold) = (Position(base), Position(base), Hold::Numbering);
                }
            }
            Ok(())
        };
        wait_for_writer(claim).await?
    }

    /// Checks the positions that have been taken. After the last of a lane's, it lets other commits take the next ones.
    pub(super) async fn confirm_positions(&mut self, are_all: bool) -> Result<()> {
        match self.hold {
            Hold::Reading | Hold::Numbered => Err(Error::internal("a lane has taken positions without a claim")),
            Hold::Numbering if are_all => {
                // Others can go on only from a later position.
                self.position.0 = self.position.0.max(self.start.0 + 1);
                self.hold = Hold::Numbered;
                let release = query("SELECT setval('last_appended', $1)", values![self.position]);
                Ok(release.fetch_one(&mut self.transaction).await.map(drop)?)
            }
            Hold::Numbering | Hold::Alone => Ok(()),
        }
    }

    /// The last position before its own.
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
        if !self.is_in_lane() {
            let sql = "UPDATE log_head SET position = $1, registry_position = $2, registry_stamp = $3";
            self.defer(sql, values![self.position, changed, stamp]).await?;
        } else if self.has_edited_queues {
            // This tells the other gateways that the log's tail is not all that has happened to their queues.
            self.defer("UPDATE log_head SET position = GREATEST(position, $1)", values![self.position]).await?;
        }
        self.deferred.run(&mut self.transaction).await?;
        self.transaction.commit().await
    }
}
