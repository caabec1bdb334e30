//! Connecting to a database, running its SQL migrations, and setting up the pools.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libsqlite3_sys::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_OK, sqlite3_db_config};
use sqlx::migrate::{Migrate, MigrateError, Migrator};
use sqlx::pool::PoolOptions;
use sqlx::{Acquire, ConnectOptions, Connection, Database, Executor, Postgres, Sqlite, SqliteConnection};
use url::Url;

use super::connection::{Pool, PostgresPool, SqlitePool};
use crate::model::{Error, Result};

const MAX_READERS: u32 = 4;
const MAX_WAIT_FOR_WRITER: Duration = Duration::from_secs(30);
/// A connection to Postgres that has been idle for longer is tested before it is used.
const MAX_UNTESTED_IDLE: Duration = Duration::from_millis(20);

/// How one back end is set up.
struct Profile {
    migrations: Migrator,
    /// The statements that run on each new connection.
    session_settings: &'static str,
    max_writers: u32,
    acquire_timeout: Duration,
}

static SQLITE: Profile = Profile {
    migrations: sqlx::migrate!("migrations/sqlite"),
    // A full sync is what makes a commit outlast a power cut.
    session_settings: "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 8000",
    max_writers: 1,
    // Every write waits for the one writer, which may be holding the log's lock for a long commit.
    acquire_timeout: MAX_WAIT_FOR_WRITER,
};

static POSTGRES: Profile = Profile {
    migrations: sqlx::migrate!("migrations/postgres"),
    // The timeouts free the log's lock if the gateway that holds it vanishes or freezes. Commits are synchronous
    // because a 202 promises that the event is on disk. Every statement is written for an index, but a plan that was
    // cached while a table was nearly empty would go on scanning all of it.
    session_settings: "SET idle_in_transaction_session_timeout = '25s'; SET client_min_messages = warning;
        SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';
        SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 4; SET tcp_user_timeout = 20000;
        SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
    max_writers: 8,
    // The pool makes a caller wait only while the server is unreachable or overloaded.
    acquire_timeout: Duration::from_secs(5),
};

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

/// Waits for a lock that another task holds while it writes. If that takes too long, it fails as a pool does.
pub async fn wait_for_writer<T>(lock: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(MAX_WAIT_FOR_WRITER, lock).await.map_err(|_| sqlx::Error::PoolTimedOut.into())
}

/// The two pools of a database whose SQL migrations have run.
pub struct Pools {
    pub readers: Pool,
    pub writers: Pool,
}

impl Pools {
    pub async fn open_sqlite(url: &str) -> Result<Self> {
        Self::open::<Sqlite>(url, &SQLITE, |pool, options, _| {
            let is_unsynced = Arc::<AtomicBool>::default();
            let flag = Arc::clone(&is_unsynced);
            let pool = pool.after_connect(|connection, _| {
                Box::pin(async move {
                    keep_plans(connection).await?;
                    connection.execute(sqlx::raw_sql(SQLITE.session_settings)).await.map(drop)
                })
            });
            let pool = pool.before_acquire(move |connection, _| {
                let is_unsynced = Arc::clone(&flag);
                Box::pin(async move {
                    if is_unsynced.load(Ordering::SeqCst) {
                        connection.execute(sqlx::raw_sql("PRAGMA synchronous = FULL")).await?;
                        is_unsynced.store(false, Ordering::SeqCst);
                    }
                    Ok(true)
                })
            });
            Pool::Sqlite(SqlitePool { pool: pool.connect_lazy_with(options), is_unsynced })
        })
        .await
    }

    pub async fn open_postgres(url: &str) -> Result<Self> {
        Self::open::<Postgres>(url, &POSTGRES, |pool, options, url| {
            let pool = pool.after_connect(|connection, _| {
                Box::pin(async move { connection.execute(sqlx::raw_sql(POSTGRES.session_settings)).await.map(drop) })
            });
            let pool = pool.before_acquire(|connection, metadata| {
                Box::pin(async move {
                    if metadata.idle_for <= MAX_UNTESTED_IDLE {
                        Ok(true)
                    } else {
                        connection.ping().await.map(|()| true)
                    }
                })
            });
            Pool::Postgres(PostgresPool { pool: pool.connect_lazy_with(options), url: url.into() })
        })
        .await
    }

    async fn open<DB>(
        url: &str,
        profile: &'static Profile,
        finish: fn(PoolOptions<DB>, <DB::Connection as Connection>::Options, Url) -> Pool,
    ) -> Result<Self>
    where
        DB: Database,
        DB::Connection: Migrate,
        for<'c> &'c mut DB::Connection: Executor<'c, Database = DB> + Acquire<'c, Database = DB>,
    {
        let cannot_open = |error: sqlx::Error| Error::invalid(format!("cannot open the database: {error}"));
        let url: Url = url.parse().map_err(sqlx::Error::config).map_err(cannot_open)?;
        let options = <DB::Connection as Connection>::Options::from_url(&url).map_err(cannot_open)?;
        let options = options.disable_statement_logging();

        // The first connection is made directly, as a pool would retry until its timeout and then not say what failed.
        let mut first = DB::Connection::connect_with(&options).await.map_err(cannot_open)?;
        (&mut first).execute(sqlx::raw_sql(profile.session_settings)).await.map_err(cannot_open)?;
        profile.migrations.run(&mut first).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => {
                Error::invalid("the database was written by a later version of infod; run that version")
            }
            other => Error::invalid(format!("cannot bring the database up to date: {other}")),
        })?;
        first.close().await.map_err(cannot_open)?;

        let pool = |max_connections: u32| {
            let pool = PoolOptions::<DB>::new()
                .max_connections(max_connections)
                .acquire_timeout(profile.acquire_timeout)
                .test_before_acquire(false);
            finish(pool, options.clone(), url.clone())
        };
        Ok(Self { readers: pool(MAX_READERS), writers: pool(profile.max_writers) })
    }
}
