//! Opening a SQLite file, and its pools. The pool that writes has a single connection.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libsqlite3_sys::{SQLITE_BUSY, SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_OK, sqlite3_db_config};
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection, Executor, SqlSafeStr, Sqlite, SqliteConnection, Transaction, query_scalar};

use super::fence::{Breach, Fence};
use super::format::{self, FORMAT, Obstacle, cannot_open};
use super::modes::{Durability, Role, TransactionMode};
use crate::model::Result;

const MAX_READERS: u32 = 4;
/// Every write waits for the one writer, which may be holding the log's lock for a long commit.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);
/// A full sync is what makes a commit outlast a power cut.
const SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 8000";
const REQUIRED_FORMAT: &str = "SELECT version FROM required_format";

/// Turns on SQLite's [query planner stability guarantee](https://www.sqlite.org/queryplanner-ng.html#qpstab), which has
/// no pragma. Without it, SQLite parses and plans many prepared statements again whenever their parameters are bound.
async fn keep_plans(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut locked = connection.lock_handle().await?;
    let handle = locked.as_raw_handle().as_ptr();
    let enable: c_int = 1;
    // SAFETY: the handle is open, and nothing else uses it while it is locked. This option takes an `int` and a pointer
    // for its new value, which may be null.
    match unsafe { sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_QPSG, enable, ptr::null_mut::<c_int>()) } {
        SQLITE_OK => Ok(()),
        code => Err(sqlx::Error::Protocol(format!("SQLite refused to keep its plans, with the code {code}"))),
    }
}

async fn stored_format(connection: &mut SqliteConnection) -> sqlx::Result<i64> {
    let exists = query_scalar("SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations')");
    match exists.fetch_one(&mut *connection).await? {
        true => query_scalar("SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations").fetch_one(connection).await,
        false => Ok(0),
    }
}

/// Locks the file until the connection is closed. That fails if any other connection has it open.
async fn lock_exclusively(connection: &mut SqliteConnection) -> Result<(), Obstacle> {
    let lock = "PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT";
    connection.execute(sqlx::raw_sql(lock)).await.map(drop).map_err(|error| {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<c_int>().ok());
        match code.map(|extended| extended & 0xff) {
            Some(SQLITE_BUSY) => Obstacle::Connected("another program has it open".into()),
            _ => error.into(),
        }
    })
}

async fn migrate_on(connection: &mut SqliteConnection) -> Result<(), Obstacle> {
    connection.execute(sqlx::raw_sql(SETTINGS)).await?;
    let stored = stored_format(connection).await?;
    if format::needs_full_stop(stored) {
        lock_exclusively(connection).await?;
    }
    if stored > FORMAT && query_scalar::<_, i64>(REQUIRED_FORMAT).fetch_one(&mut *connection).await? > FORMAT {
        return Err(Obstacle::LaterSchema);
    }
    let mut migrator = sqlx::migrate!("migrations/sqlite");
    migrator.set_ignore_missing(true).run_direct(None, connection, false).await.map_err(Obstacle::Failed)
}

async fn migrate(options: &SqliteConnectOptions) -> Result<(), Obstacle> {
    let mut connection = options.connect().await?;
    let outcome = migrate_on(&mut connection).await;
    connection.close().await?;
    outcome
}

/// Brings the schema up to date, and makes the pools of readers and of writers.
pub async fn open(url: &str, fence: &Fence) -> Result<[SqlitePool; 2]> {
    let options = url.parse::<SqliteConnectOptions>().map_err(cannot_open)?.disable_statement_logging();
    format::migrate(|| migrate(&options)).await?;
    Ok([Role::Readers, Role::Writers].map(|role| SqlitePool::new(options.clone(), role, fence.clone())))
}

#[derive(Clone)]
pub struct SqlitePool {
    pool: sqlx::SqlitePool,
    fence: Fence,
    /// Whether the writer's last user turned its syncs off. They are turned on before anyone else gets it.
    is_unsynced: Arc<AtomicBool>,
}

impl SqlitePool {
    pub fn new(options: SqliteConnectOptions, role: Role, fence: Fence) -> Self {
        let is_unsynced = Arc::<AtomicBool>::default();
        let flag = Arc::clone(&is_unsynced);
        let pool = SqlitePoolOptions::new()
            .max_connections(if role == Role::Writers { 1 } else { MAX_READERS })
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .after_connect(|connection, _| {
                Box::pin(async move {
                    keep_plans(connection).await?;
                    connection.execute(sqlx::raw_sql(SETTINGS)).await.map(drop)
                })
            })
            .before_acquire(move |connection, _| {
                let is_unsynced = Arc::clone(&flag);
                Box::pin(async move {
                    if is_unsynced.load(Ordering::SeqCst) {
                        connection.execute(sqlx::raw_sql("PRAGMA synchronous = FULL")).await?;
                        is_unsynced.store(false, Ordering::SeqCst);
                    }
                    Ok(true)
                })
            });
        Self { pool: pool.connect_lazy_with(options), fence, is_unsynced }
    }

    pub async fn acquire(&self) -> sqlx::Result<PoolConnection<Sqlite>> {
        let connection = self.pool.acquire().await?;
        self.fence.check()?;
        Ok(connection)
    }

    pub async fn begin(&self, mode: TransactionMode) -> sqlx::Result<Transaction<'static, Sqlite>> {
        let mut connection = self.acquire().await?;
        let TransactionMode::Write(durability) = mode else { return Transaction::begin(connection, None).await };
        if durability == Durability::Deferred {
            self.is_unsynced.store(true, Ordering::SeqCst);
            connection.execute(sqlx::raw_sql("PRAGMA synchronous = NORMAL")).await?;
        }
        // The write lock is taken at once, as a transaction that has read first cannot wait for it later.
        let mut transaction = Transaction::begin(connection, Some("BEGIN IMMEDIATE".into_sql_str())).await?;
        self.check_format(&mut transaction).await?;
        Ok(transaction)
    }

    /// Trips the fence if a later version has migrated the database beyond what this one can serve.
    pub async fn check_format(&self, connection: &mut SqliteConnection) -> sqlx::Result<()> {
        match query_scalar::<_, i64>(REQUIRED_FORMAT).fetch_one(connection).await? {
            ..=FORMAT => Ok(()),
            _ => Err(self.fence.trip(Breach::LaterSchema).into()),
        }
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}
