//! Runs statements and transactions on a connection from a pool.
//!
//! A server that vanishes leaves a socket that never errs. So every call has a deadline, and a connection that misses
//! one is discarded. sqlx's own pool and transactions are not used, as they wait without a deadline when they are
//! dropped.

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use deadpool::managed::{Object, Pool, PoolError, QueueMode};
use futures_util::TryStreamExt;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{AssertSqlSafe, Connection, Either, Executor, PgConnection, SqlSafeStr, SqlStr};
use tokio::sync::Mutex;

use super::connector::{Connector, Server, sql_state};
use super::settings::{self, ANSWER_TIMEOUT};
use crate::runtime::postgres_url::{PoolMode, PostgresUrl};
use crate::storage::backend::modes::{Durability, Role, TransactionMode};

const MAX_READERS: usize = 4;
const MAX_WRITERS: usize = 8;
const RECONNECT_DELAY: Duration = Duration::from_millis(200);
/// How long a statement keeps asking for a lock, if that is the first of its transaction.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(30);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A transaction that takes longer is taken to be stuck, and is left to the server's time-out.
const MAX_HEARTBEATS: usize = 600;
const LOCK_NOT_AVAILABLE: &str = "55P03";
const DEADLOCK: &str = "40P01";
const READ_ONLY: &str = "25006";
const CANNOT_CONNECT_NOW: &str = "57P03";
const TOO_MANY_CONNECTIONS: &str = "53300";

#[derive(Clone)]
pub struct PostgresPool {
    pool: Pool<Connector>,
    has_deadlines: bool,
}

impl PostgresPool {
    pub(super) fn new(server: Arc<Server>, role: Role) -> sqlx::Result<Self> {
        let size = if role == Role::Writers { MAX_WRITERS } else { MAX_READERS };
        let pool = Pool::builder(Connector { server, role }).max_size(size).queue_mode(QueueMode::Lifo).build();
        Ok(Self { pool: pool.map_err(sqlx::Error::config)?, has_deadlines: true })
    }

    /// The same pool, for work that may take any time.
    pub fn without_deadlines(&self) -> Self {
        Self { pool: self.pool.clone(), has_deadlines: false }
    }

    fn server(&self) -> &Server {
        &self.pool.manager().server
    }

    /// The URL for `LISTEN`, or `None` if a pooler is in the way of that.
    pub fn listening_url(&self) -> Option<&PostgresUrl> {
        Some(&self.server().url).filter(|_| self.server().pool_mode == PoolMode::Session)
    }

    /// The SQL of a call that fails unless the gateway may go on with this database.
    pub fn check_call(&self) -> String {
        self.server().check_call()
    }

    /// Waits for a connection, also through a short outage.
    pub async fn acquire(&self) -> sqlx::Result<Session> {
        let server = self.server();
        let mut failure = sqlx::Error::PoolTimedOut;
        let get = async {
            loop {
                server.fence.check()?;
                match self.pool.get().await {
                    Ok(connection) => return Ok(connection),
                    Err(PoolError::Backend(error)) if is_passing(&error) => failure = error,
                    Err(PoolError::Backend(error)) => return Err(error),
                    Err(_) => return Err(sqlx::Error::PoolClosed),
                }
                tokio::time::sleep(RECONNECT_DELAY).await;
            }
        };
        // Making a connection needs a large future, which most calls never use.
        let connection =
            tokio::time::timeout(server.url.connect_timeout, Box::pin(get)).await.map_err(|_| failure)??;
        server.fence.check()?;
        Ok(Session { connection: Some(connection), pool: self.clone(), transaction: None, is_busy: false })
    }

    /// Makes the [call](Self::check_call) that may trip the fence.
    pub async fn check(&self) -> sqlx::Result<()> {
        let sql = AssertSqlSafe(format!("SELECT {}", self.check_call())).into_sql_str();
        self.acquire().await?.run(sql, PgArguments::default(), |_| ControlFlow::Continue(())).await.map(drop)
    }

    pub fn close(&self) {
        self.pool.close();
    }

    fn begin_script(&self, mode: TransactionMode) -> SqlStr {
        let Connector { server, role } = self.pool.manager();
        let mut script = String::from(match mode {
            TransactionMode::Write(_) => "BEGIN ISOLATION LEVEL READ COMMITTED;",
            TransactionMode::Snapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;",
        });
        if server.pool_mode == PoolMode::Transaction {
            script += &settings::for_transaction(*role);
        }
        if !self.has_deadlines {
            script += settings::WITHOUT_TIMEOUTS;
        }
        if mode == TransactionMode::Write(Durability::Deferred) {
            script += "SET LOCAL synchronous_commit = off;";
        }
        // A pooler may have moved the connection to another server.
        if *role == Role::Writers || server.pool_mode == PoolMode::Transaction {
            script += &format!("SELECT {}", server.check_call());
        }
        AssertSqlSafe(script).into_sql_str()
    }
}

/// Whether a failure to connect is what a server that is restarting, or busy, causes.
fn is_passing(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(_))
        || matches!(sql_state(error).as_deref(), Some(CANNOT_CONNECT_NOW | TOO_MANY_CONNECTIONS))
}

#[derive(Clone, Copy)]
struct OpenTransaction {
    mode: TransactionMode,
    /// Whether no statement has succeeded in it yet, so that it can be begun again.
    is_empty: bool,
}

/// One task's use of a connection. Dropping it rolls back any transaction, and returns the connection to its pool.
pub struct Session {
    /// `None` once it has been discarded.
    connection: Option<Object<Connector>>,
    pool: PostgresPool,
    transaction: Option<OpenTransaction>,
    /// Whether the server may have more to say about the last call.
    is_busy: bool,
}

impl Session {
    pub async fn begin(&mut self, mode: TransactionMode) -> sqlx::Result<()> {
        self.transaction = Some(OpenTransaction { mode, is_empty: true });
        self.call(self.pool.begin_script(mode), None, &mut |_| ControlFlow::Continue(())).await.map(drop)
    }

    /// Ends the transaction with `COMMIT` or `ROLLBACK`. Outside a transaction it does nothing.
    pub async fn end(&mut self, statement: &'static str) -> sqlx::Result<()> {
        if self.transaction.is_some() {
            self.script(statement).await?;
            self.transaction = None;
        }
        Ok(())
    }

    /// Runs statements that have no parameters, without preparing them.
    pub async fn script(&mut self, sql: &'static str) -> sqlx::Result<()> {
        self.transaction.iter_mut().for_each(|transaction| transaction.is_empty = false);
        self.call(sql.into_sql_str(), None, &mut |_| ControlFlow::Continue(())).await.map(drop)
    }

    /// Runs a statement, passes its rows to `visit` until that breaks off, and returns how many rows it has affected.
    pub async fn run(
        &mut self,
        sql: SqlStr,
        arguments: PgArguments,
        mut visit: impl FnMut(PgRow) -> ControlFlow<()>,
    ) -> sqlx::Result<u64> {
        // A statement that is not prepared takes two exchanges, and only a transaction keeps those in one session.
        let needs_transaction = self.transaction.is_none() && self.pool.server().pool_mode == PoolMode::Transaction;
        if needs_transaction {
            self.begin(TransactionMode::Write(Durability::Synced)).await?;
        }
        let affected = match self.transaction {
            Some(OpenTransaction { is_empty: false, .. }) => self.call(sql, Some(arguments), &mut visit).await?,
            _ => self.call_until_locked(sql, arguments, &mut visit).await?,
        };
        self.transaction.iter_mut().for_each(|transaction| transaction.is_empty = false);
        if needs_transaction {
            self.end("COMMIT").await?;
        }
        Ok(affected)
    }

    /// Runs the first statement of a transaction, and starts again whenever its wait for a lock runs out. A statement
    /// locks its tables before it checks the format, so it may also be in a deadlock with a migration.
    async fn call_until_locked(
        &mut self,
        sql: SqlStr,
        arguments: PgArguments,
        visit: &mut impl FnMut(PgRow) -> ControlFlow<()>,
    ) -> sqlx::Result<u64> {
        let started = Instant::now();
        loop {
            match self.call(sql.clone(), Some(arguments.clone()), visit).await {
                Err(error)
                    if matches!(sql_state(&error).as_deref(), Some(LOCK_NOT_AVAILABLE | DEADLOCK))
                        && started.elapsed() < MAX_LOCK_WAIT => {}
                outcome => return outcome,
            }
            if let Some(OpenTransaction { mode, .. }) = self.transaction {
                self.end("ROLLBACK").await?;
                self.begin(mode).await?;
            }
        }
    }

    async fn call(
        &mut self,
        sql: SqlStr,
        arguments: Option<PgArguments>,
        visit: &mut impl FnMut(PgRow) -> ControlFlow<()>,
    ) -> sqlx::Result<u64> {
        let timeout = if self.pool.has_deadlines { ANSWER_TIMEOUT } else { Duration::MAX };
        let driver = &mut self.connection.as_mut().ok_or(sqlx::Error::PoolClosed)?.driver;
        self.is_busy = true;
        let mut answers = match arguments {
            Some(arguments) => driver.fetch_many(sqlx::query_with(sql, arguments)),
            None => driver.fetch_many(sqlx::raw_sql(sql)),
        };
        let mut affected = 0;
        let failure = loop {
            match tokio::time::timeout(timeout, answers.try_next()).await {
                Ok(Ok(Some(Either::Left(done)))) => affected += done.rows_affected(),
                Ok(Ok(Some(Either::Right(row)))) => {
                    if visit(row).is_break() {
                        return Ok(affected);
                    }
                    // Rows may come faster than they are used, and other tasks must get their turn.
                    tokio::task::consume_budget().await;
                }
                Ok(Ok(None)) => {
                    self.is_busy = false;
                    return Ok(affected);
                }
                Ok(Err(error)) => break self.pool.server().note_failure(error),
                Err(_) => break self.pool.server().note_silence(),
            }
        };
        drop(answers);
        // A session that began as read-only stays so, even once the database takes writes again.
        if sql_state(&failure).is_none_or(|state| state == READ_ONLY) {
            self.discard();
        }
        Err(failure)
    }

    /// Closes the connection without a word to the server. Any later call fails.
    pub fn discard(&mut self) {
        drop(self.connection.take().map(Object::take));
    }

    /// Sends a statement now and then, whenever the session's owner is not using it.
    pub async fn keep_alive(session: Weak<Mutex<Self>>) {
        for _ in 0..MAX_HEARTBEATS {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            let Some(session) = session.upgrade() else { return };
            if let Ok(mut session) = session.try_lock()
                && session.script("SELECT 1").await.is_err()
            {
                // The transaction is aborted, and Postgres would answer its `COMMIT` without an error.
                session.discard();
            }
        }
    }
}

/// Waits for the end of the last call, and rolls back.
async fn reset(driver: &mut PgConnection, is_in_transaction: bool) -> sqlx::Result<()> {
    match is_in_transaction {
        true => driver.execute(sqlx::raw_sql("ROLLBACK")).await.map(drop),
        false => driver.ping().await,
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        connection.idle_since = Instant::now();
        let is_in_transaction = self.transaction.is_some();
        if !self.is_busy && !is_in_transaction {
            return;
        }
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return drop(Object::take(connection)) };
        runtime.spawn(async move {
            let outcome = tokio::time::timeout(ANSWER_TIMEOUT, reset(&mut connection.driver, is_in_transaction)).await;
            if !matches!(outcome, Ok(Ok(()))) {
                drop(Object::take(connection));
            }
        });
    }
}
