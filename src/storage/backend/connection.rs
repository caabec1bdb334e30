//! Pools, connections and transactions of either back end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sqlx::pool::PoolConnection;
use sqlx::postgres::PgConnectOptions;
use sqlx::{
    ConnectOptions, Database, Executor as _, PgConnection, PgPool, Postgres, SqlSafeStr, Sqlite, SqliteConnection,
    Transaction,
};
use url::Url;

use crate::model::Result;

/// Which database a connection speaks to, for the few statements that differ between the two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// When a transaction's writes reach the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Before its commit returns.
    Synced,
    /// With the next synced commit at the latest. Until then a power cut may undo the transaction, as a whole and with
    /// all that came after it. A crash of the gateway does not.
    Deferred,
}

/// A pool of connections. Its clones share them.
#[derive(Clone)]
pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PostgresPool),
}

/// A pool on SQLite. One that writes has a single connection.
#[derive(Clone)]
pub struct SqlitePool {
    pub(super) pool: sqlx::SqlitePool,
    /// Whether that connection's last user turned its syncs off. They are turned on before anyone else gets it.
    pub(super) is_unsynced: Arc<AtomicBool>,
}

impl SqlitePool {
    async fn begin(&self, durability: Durability) -> sqlx::Result<Transaction<'static, Sqlite>> {
        let mut connection = self.pool.acquire().await?;
        if durability == Durability::Deferred {
            self.is_unsynced.store(true, Ordering::SeqCst);
            connection.execute(sqlx::raw_sql("PRAGMA synchronous = NORMAL")).await?;
        }
        // The write lock is taken at once, as a transaction that has read first cannot wait for it later.
        Transaction::begin(connection, Some("BEGIN IMMEDIATE".into_sql_str())).await
    }
}

/// A pool on Postgres, with the URL that its options came from.
#[derive(Clone)]
pub struct PostgresPool {
    pub(super) pool: PgPool,
    pub(super) url: Arc<Url>,
}

impl PostgresPool {
    /// If the server refused the password, reads the options again, as `~/.pgpass` may have a new one. Says whether it
    /// did.
    fn reload_password_after(&self, error: &sqlx::Error) -> bool {
        const INVALID_PASSWORD: &str = "28P01";
        let code = error.as_database_error().and_then(|error| error.code());
        if code.as_deref() != Some(INVALID_PASSWORD) {
            return false;
        }
        let Ok(options) = PgConnectOptions::from_url(&self.url) else { return false };
        self.pool.set_connect_options(options.disable_statement_logging());
        true
    }

    pub(super) async fn acquire(&self) -> sqlx::Result<PoolConnection<Postgres>> {
        match self.pool.acquire().await {
            Err(error) if self.reload_password_after(&error) => self.pool.acquire().await,
            outcome => outcome,
        }
    }

    async fn begin_with(&self, statement: &'static str) -> sqlx::Result<Transaction<'static, Postgres>> {
        match self.pool.begin_with(statement).await {
            Err(error) if self.reload_password_after(&error) => self.pool.begin_with(statement).await,
            outcome => outcome,
        }
    }
}

impl Pool {
    /// Takes a connection on which each statement commits by itself.
    pub async fn acquire(&self) -> Result<Connection> {
        Ok(Connection(match self {
            Self::Sqlite(SqlitePool { pool, .. }) => Driver::Sqlite(Session::Autocommit(pool.acquire().await?)),
            Self::Postgres(pool) => Driver::Postgres(Session::Autocommit(pool.acquire().await?)),
        }))
    }

    /// Takes a connection and begins a transaction on it. Dropping it without [`Connection::commit`] rolls back.
    pub async fn begin(&self) -> Result<Connection> {
        self.begin_with(Durability::Synced).await
    }

    pub async fn begin_with(&self, durability: Durability) -> Result<Connection> {
        Ok(Connection(match self {
            Self::Sqlite(pool) => Driver::Sqlite(Session::Transaction(pool.begin(durability).await?)),
            Self::Postgres(pool) => {
                let statement = match durability {
                    Durability::Synced => "BEGIN ISOLATION LEVEL READ COMMITTED",
                    Durability::Deferred => "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off",
                };
                Driver::Postgres(Session::Transaction(pool.begin_with(statement).await?))
            }
        }))
    }

    /// Begins a transaction that only reads, and sees the database as it was at its first statement.
    pub async fn begin_snapshot(&self) -> Result<Connection> {
        Ok(Connection(match self {
            Self::Sqlite(SqlitePool { pool, .. }) => Driver::Sqlite(Session::Transaction(pool.begin().await?)),
            Self::Postgres(pool) => {
                let statement = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
                Driver::Postgres(Session::Transaction(pool.begin_with(statement).await?))
            }
        }))
    }

    /// Waits until all connections are back, and closes them.
    pub async fn close(&self) {
        match self {
            Self::Sqlite(SqlitePool { pool, .. }) => pool.close().await,
            Self::Postgres(PostgresPool { pool, .. }) => pool.close().await,
        }
    }
}

/// A connection from a [`Pool`], which may be in a transaction. It goes back to its pool when it is dropped.
pub struct Connection(Driver);

enum Driver {
    Sqlite(Session<Sqlite>),
    Postgres(Session<Postgres>),
}

enum Session<DB: Database> {
    Autocommit(PoolConnection<DB>),
    Transaction(Transaction<'static, DB>),
}

impl<DB: Database> Session<DB> {
    fn native(&mut self) -> &mut DB::Connection {
        match self {
            Self::Autocommit(connection) => connection,
            Self::Transaction(transaction) => transaction,
        }
    }
}

impl Connection {
    pub fn dialect(&self) -> Dialect {
        match self.0 {
            Driver::Sqlite(_) => Dialect::Sqlite,
            Driver::Postgres(_) => Dialect::Postgres,
        }
    }

    /// The driver's own connection.
    pub(super) fn executor(&mut self) -> Executor<'_> {
        match &mut self.0 {
            Driver::Sqlite(session) => Executor::Sqlite(session.native()),
            Driver::Postgres(session) => Executor::Postgres(session.native()),
        }
    }

    /// Runs one or more statements that have no parameters, without preparing them.
    pub async fn execute_script(&mut self, sql: &'static str) -> sqlx::Result<()> {
        match &mut self.0 {
            Driver::Sqlite(session) => session.native().execute(sqlx::raw_sql(sql)).await.map(drop),
            Driver::Postgres(session) => session.native().execute(sqlx::raw_sql(sql)).await.map(drop),
        }
    }

    /// Commits the transaction. Outside a transaction there is nothing left to commit.
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Driver::Sqlite(Session::Transaction(transaction)) => transaction.commit().await?,
            Driver::Postgres(Session::Transaction(transaction)) => transaction.commit().await?,
            Driver::Sqlite(Session::Autocommit(_)) | Driver::Postgres(Session::Autocommit(_)) => {}
        }
        Ok(())
    }

    /// Ends any transaction that a script has left open on it, by closing it. Its pool makes another.
    pub(super) async fn close(self) {
        // The connection is gone whether or not the database acknowledges that.
        let _ = match self.0 {
            Driver::Sqlite(Session::Autocommit(connection)) => connection.close().await,
            Driver::Postgres(Session::Autocommit(connection)) => connection.close().await,
            Driver::Sqlite(Session::Transaction(_)) | Driver::Postgres(Session::Transaction(_)) => Ok(()),
        };
    }

    /// Rolls the transaction back and, unlike dropping it, waits until that is done.
    pub async fn rollback(self) -> Result<()> {
        match self.0 {
            Driver::Sqlite(Session::Transaction(transaction)) => transaction.rollback().await?,
            Driver::Postgres(Session::Transaction(transaction)) => transaction.rollback().await?,
            Driver::Sqlite(Session::Autocommit(_)) | Driver::Postgres(Session::Autocommit(_)) => {}
        }
        Ok(())
    }
}

/// What a statement runs on: a given connection, or any free one of a pool.
pub enum Executor<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a mut PgConnection),
    SqlitePool(&'a sqlx::SqlitePool),
    PostgresPool(&'a PostgresPool),
}

impl<'a> From<&'a mut Connection> for Executor<'a> {
    fn from(connection: &'a mut Connection) -> Self {
        connection.executor()
    }
}

impl<'a> From<&'a Pool> for Executor<'a> {
    fn from(pool: &'a Pool) -> Self {
        match pool {
            Pool::Sqlite(SqlitePool { pool, .. }) => Self::SqlitePool(pool),
            Pool::Postgres(pool) => Self::PostgresPool(pool),
        }
    }
}
