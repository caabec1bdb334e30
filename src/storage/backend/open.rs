//! Connecting to a database, running its SQL migrations, and setting up the pools.

use std::time::Duration;

use sqlx::migrate::{Migrate, MigrateError, Migrator};
use sqlx::pool::PoolOptions;
use sqlx::{Acquire, ConnectOptions, Connection, Database, Executor, Postgres, Sqlite};
use url::Url;

use super::connection::{Pool, PostgresPool};
use crate::model::{Error, Result};

const MAX_READERS: u32 = 4;

/// How one back end is set up.
struct Profile {
    migrations: Migrator,
    /// The statements that run on each new connection.
    session_settings: &'static str,
    max_writers: u32,
    acquire_timeout: Duration,
    /// Whether an idle connection is tested before it is used.
    pings_before_use: bool,
}

static SQLITE: Profile = Profile {
    migrations: sqlx::migrate!("migrations/sqlite"),
    // A full sync is what makes a commit outlast a power cut.
    session_settings: "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 8000",
    max_writers: 1,
    // Every write waits for the one writer, which may be holding the log's lock for a long commit.
    acquire_timeout: Duration::from_secs(30),
    pings_before_use: false,
};

static POSTGRES: Profile = Profile {
    migrations: sqlx::migrate!("migrations/postgres"),
    // The timeouts free the log's lock if the gateway that holds it vanishes or freezes. Commits are synchronous
    // because a 202 promises that the event is on disk.
    session_settings: "SET idle_in_transaction_session_timeout = '25s'; SET client_min_messages = warning;
        SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 4; SET tcp_user_timeout = 20000;
        SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
    max_writers: 8,
    // The pool makes a caller wait only while the server is unreachable or overloaded.
    acquire_timeout: Duration::from_secs(5),
    pings_before_use: true,
};

/// The two pools of a database whose SQL migrations have run.
pub struct Pools {
    pub readers: Pool,
    pub writers: Pool,
}

impl Pools {
    pub async fn open_sqlite(url: &str) -> Result<Self> {
        Self::open::<Sqlite>(url, &SQLITE, |pool, _| Pool::Sqlite(pool)).await
    }

    pub async fn open_postgres(url: &str) -> Result<Self> {
        Self::open::<Postgres>(url, &POSTGRES, |pool, url| Pool::Postgres(PostgresPool { pool, url: url.into() })).await
    }

    async fn open<DB>(url: &str, profile: &'static Profile, wrap: fn(sqlx::Pool<DB>, Url) -> Pool) -> Result<Self>
    where
        DB: Database,
        DB::Connection: Migrate,
        for<'c> &'c mut DB::Connection: Executor<'c, Database = DB> + Acquire<'c, Database = DB>,
    {
        let cannot_open = |error: sqlx::Error| Error::invalid(format!("cannot open the database: {error}"));
        let url: Url = url.parse().map_err(sqlx::Error::config).map_err(cannot_open)?;
        let options = <DB::Connection as Connection>::Options::from_url(&url).map_err(cannot_open)?;
        let options = options.disable_statement_logging();
        let settings = profile.session_settings;

        // The first connection is made directly, as a pool would retry until its timeout and then not say what failed.
        let mut first = DB::Connection::connect_with(&options).await.map_err(cannot_open)?;
        (&mut first).execute(sqlx::raw_sql(settings)).await.map_err(cannot_open)?;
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
                .test_before_acquire(profile.pings_before_use)
                .after_connect(move |connection, _| {
                    Box::pin(async move { connection.execute(sqlx::raw_sql(settings)).await.map(drop) })
                });
            wrap(pool.connect_lazy_with(options.clone()), url.clone())
        };
        Ok(Self { readers: pool(MAX_READERS), writers: pool(profile.max_writers) })
    }
}
