//! Pools, connections and transactions of either back end.

use std::sync::Arc;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{Executor as _, Sqlite, SqliteConnection, Transaction};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::fence::Fence;
use super::format::Opening;
use super::modes::{Durability, Role, TransactionMode};
use super::postgres::{self, PostgresPool, Session};
use super::sqlite::{self, SqlitePool};
use crate::model::Result;
use crate::runtime::postgres_url::PostgresUrl;

const MAX_WAIT_FOR_WRITER: Duration = Duration::from_secs(30);

/// Waits for a lock that another task holds while it writes. If that takes too long, it fails as a pool does.
pub async fn wait_for_writer<T>(lock: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(MAX_WAIT_FOR_WRITER, lock).await.map_err(|_| sqlx::Error::PoolTimedOut.into())
}

/// Which database a connection speaks to, for the few statements that differ between the two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// The two pools of a database whose SQL migrations have run.
pub struct Pools {
    pub readers: Pool,
    pub writers: Pool,
    pub fence: Fence,
}

impl Pools {
    pub async fn open_sqlite(url: &str) -> Result<Self> {
        let fence = Fence::default();
        Ok(Self::new(sqlite::open(url, &fence).await?.map(Backend::Sqlite), fence))
    }

    pub async fn open_postgres(url: PostgresUrl, opening: Opening) -> Result<Self> {
        let fence = Fence::default();
        Ok(Self::new(postgres::open(url, opening, &fence).await?.map(Backend::Postgres), fence))
    }

    fn new([readers, writers]: [Backend; 2], fence: Fence) -> Self {
        Self {
            readers: Pool { backend: readers, role: Role::Readers },
            writers: Pool { backend: writers, role: Role::Writers },
            fence,
        }
    }
}

/// A pool of connections. Its clones share them.
#[derive(Clone)]
pub struct Pool {
    pub(super) backend: Backend,
    role: Role,
}

#[derive(Clone)]
pub(super) enum Backend {
    Sqlite(SqlitePool),
    Postgres(PostgresPool),
}

impl Pool {
    /// Takes a connection on which each statement commits by itself. It is for reading: only the start of a transaction
    /// checks that this gateway may still write.
    pub async fn acquire(&self) -> Result<Connection> {
        Ok(self.connect(None).await?)
    }

    /// Takes a connection and begins a transaction on it. Dropping it without [`Connection::commit`] rolls back.
    pub async fn begin(&self) -> Result<Connection> {
        self.begin_with(Durability::Synced).await
    }

    pub async fn begin_with(&self, durability: Durability) -> Result<Connection> {
        Ok(self.connect(Some(TransactionMode::Write(durability))).await?)
    }

    /// Begins a transaction that only reads, and sees the database as it was at its first statement.
    pub async fn begin_snapshot(&self) -> Result<Connection> {
        Ok(self.connect(Some(TransactionMode::Snapshot)).await?)
    }

    /// Takes a connection for one statement, which is in a transaction if the pool writes.
    pub(super) async fn for_one_statement(&self) -> sqlx::Result<Connection> {
        self.connect((self.role == Role::Writers).then_some(TransactionMode::Write(Durability::Synced))).await
    }

    async fn connect(&self, mode: Option<TransactionMode>) -> sqlx::Result<Connection> {
        Ok(Connection(match (&self.backend, mode) {
            (Backend::Sqlite(pool), None) => Driver::Sqlite(pool.acquire().await?),
            (Backend::Sqlite(pool), Some(mode)) => Driver::SqliteTransaction(pool.begin(mode).await?),
            (Backend::Postgres(pool), _) => {
                let mut session = pool.acquire().await?;
                if let Some(mode) = mode {
                    session.begin(mode).await?;
                }
                Driver::Postgres(Arc::new(session.into()))
            }
        }))
    }

    pub fn dialect(&self) -> Dialect {
        match self.backend {
            Backend::Sqlite(_) => Dialect::Sqlite,
            Backend::Postgres(_) => Dialect::Postgres,
        }
    }

    /// The same pool, for work that may take any time.
    pub fn without_deadlines(&self) -> Self {
        match &self.backend {
            Backend::Sqlite(_) => self.clone(),
            Backend::Postgres(pool) => Self { backend: Backend::Postgres(pool.without_deadlines()), role: self.role },
        }
    }

    /// The URL at which other gateways can be heard, if there is one.
    pub fn listening_url(&self) -> Option<&PostgresUrl> {
        match &self.backend {
            Backend::Sqlite(_) => None,
            Backend::Postgres(pool) => pool.listening_url(),
        }
    }

    /// Trips the fence unless the database is still the one that was opened, in a format that this gateway serves.
    pub async fn check_fence(&self) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(pool) => pool.check_format(&mut *pool.acquire().await?).await?,
            Backend::Postgres(pool) => pool.check().await?,
        }
        Ok(())
    }

    /// Closes the connections. On SQLite it first waits until all are back.
    pub async fn close(&self) {
        match &self.backend {
            Backend::Sqlite(pool) => pool.close().await,
            Backend::Postgres(pool) => pool.close(),
        }
    }
}

/// A connection from a [`Pool`], which may be in a transaction. It goes back to its pool when it is dropped.
pub struct Connection(Driver);

enum Driver {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(Transaction<'static, Sqlite>),
    /// It is shared only with a [`Heartbeat`].
    Postgres(Arc<Mutex<Session>>),
}

/// It beats until it is dropped.
pub struct Heartbeat {
    _task: Option<AbortOnDropHandle<()>>,
}

/// The driver's own connection.
pub(super) enum Native<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a Mutex<Session>),
}

impl Connection {
    pub fn dialect(&self) -> Dialect {
        match self.0 {
            Driver::Sqlite(_) | Driver::SqliteTransaction(_) => Dialect::Sqlite,
            Driver::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(super) fn native(&mut self) -> Native<'_> {
        match &mut self.0 {
            Driver::Sqlite(connection) => Native::Sqlite(connection),
            Driver::SqliteTransaction(transaction) => Native::Sqlite(transaction),
            Driver::Postgres(session) => Native::Postgres(session),
        }
    }

    /// Runs one or more statements that have no parameters, without preparing them.
    pub async fn execute_script(&mut self, sql: &'static str) -> sqlx::Result<()> {
        match self.native() {
            Native::Sqlite(connection) => connection.execute(sqlx::raw_sql(sql)).await.map(drop),
            Native::Postgres(session) => session.lock().await.script(sql).await,
        }
    }

    /// Commits the transaction. Outside a transaction there is nothing left to commit.
    pub async fn commit(self) -> Result<()> {
        Ok(self.finish().await?)
    }

    pub(super) async fn finish(self) -> sqlx::Result<()> {
        match self.0 {
            Driver::Sqlite(_) => Ok(()),
            Driver::SqliteTransaction(transaction) => transaction.commit().await,
            Driver::Postgres(session) => session.lock().await.end("COMMIT").await,
        }
    }

    /// Closes the connection, which ends whatever state it is in. Its pool makes another.
    pub async fn close(self) {
        match self.0 {
            // The connection is gone whether or not the database acknowledges that.
            Driver::Sqlite(connection) => _ = connection.close().await,
            Driver::SqliteTransaction(_) => {}
            Driver::Postgres(session) => session.lock().await.discard(),
        }
    }

    /// Keeps Postgres from ending the transaction as abandoned while the gateway computes.
    pub fn heartbeat(&self) -> Heartbeat {
        let Driver::Postgres(session) = &self.0 else { return Heartbeat { _task: None } };
        Heartbeat { _task: Some(AbortOnDropHandle::new(tokio::spawn(Session::keep_alive(Arc::downgrade(session))))) }
    }

    /// Rolls the transaction back and, unlike dropping it, waits until that is done.
    pub async fn rollback(self) -> Result<()> {
        match self.0 {
            Driver::Sqlite(_) => {}
            Driver::SqliteTransaction(transaction) => transaction.rollback().await?,
            Driver::Postgres(session) => session.lock().await.end("ROLLBACK").await?,
        }
        Ok(())
    }

    /// A connection to an empty SQLite database in memory.
    #[cfg(test)]
    pub async fn in_memory() -> Self {
        let pool = SqlitePool::new("sqlite::memory:".parse().unwrap(), Role::Writers, Fence::default());
        Self(Driver::Sqlite(pool.acquire().await.unwrap()))
    }
}

/// What a statement runs on: a given connection, or any free one of a pool.
pub enum Executor<'a> {
    Connection(&'a mut Connection),
    Pool(&'a Pool),
}

impl<'a> From<&'a mut Connection> for Executor<'a> {
    fn from(connection: &'a mut Connection) -> Self {
        Self::Connection(connection)
    }
}

impl<'a> From<&'a Pool> for Executor<'a> {
    fn from(pool: &'a Pool) -> Self {
        Self::Pool(pool)
    }
}
