//! Opening a database, and bringing its schema up to date.

use std::path::Path;
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{AnyConnection, AnyPool, ConnectOptions, Connection};
use url::Url;

use super::{Dialect, Keyring, Store};
use crate::model::{Error, Result};

static SQLITE_MIGRATIONS: Migrator = sqlx::migrate!("migrations/sqlite");
static POSTGRES_MIGRATIONS: Migrator = sqlx::migrate!("migrations/postgres");

/// A full sync is what makes a commit outlast a power cut.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 8000";
/// A gateway that vanishes, or freezes, with the log's lock must not keep it from the others. And a 202 means a commit on disk.
const POSTGRES_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '25s'; SET client_min_messages = warning;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 4; SET tcp_user_timeout = 20000;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// SQLite's one writer waits for whatever has the log's lock. Postgres's pool waits only when it is away or swamped.
const WAIT_FOR_SQLITE: Duration = Duration::from_secs(30);
const WAIT_FOR_POSTGRES: Duration = Duration::from_secs(5);

pub(super) fn sqlite_url(file: &Path, mode: &str) -> Result<String> {
    let url = std::path::absolute(file).ok().and_then(|path| Url::from_file_path(path).ok());
    let url = url.ok_or_else(|| Error::invalid(format!("{} cannot be a database's path", file.display())))?;
    Ok(format!("sqlite://{}?mode={mode}", url.path()))
}

pub(super) fn is_postgres(url: &str) -> bool {
    url.starts_with("postgres://") || url.starts_with("postgresql://")
}

impl Store {
    pub async fn open_sqlite(file: &Path, keys: Keyring) -> Result<Self> {
        Self::open(Dialect::Sqlite, &sqlite_url(file, "rwc")?, keys).await.map_err(|error| error.within(file.display()))
    }

    pub async fn open_postgres(url: &str, keys: Keyring) -> Result<Self> {
        if !is_postgres(url) {
            return Err(Error::invalid(
                "--database-url must start with postgres://; leave it out to use SQLite in --data-dir",
            ));
        }
        Self::open(Dialect::Postgres, url, keys).await.map_err(|error| error.within("--database-url"))
    }

    async fn open(dialect: Dialect, url: &str, keys: Keyring) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let cannot_open = |error: sqlx::Error| Error::invalid(format!("cannot open the database: {error}"));
        let options = url.parse::<AnyConnectOptions>().map_err(cannot_open)?.disable_statement_logging();
        let (migrations, settings, writers) = match dialect {
            Dialect::Sqlite => (&SQLITE_MIGRATIONS, SQLITE_SETTINGS, 1),
            Dialect::Postgres => (&POSTGRES_MIGRATIONS, POSTGRES_SETTINGS, 8),
        };
        // A pool would try until its time is up, and then not say why.
        let mut first = AnyConnection::connect_with(&options).await.map_err(cannot_open)?;
        sqlx::raw_sql(settings).execute(&mut first).await.map_err(cannot_open)?;
        migrations.run(&mut first).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => {
                Error::invalid("the database was written by a later version of infod; run that version")
            }
            other => Error::invalid(format!("cannot bring the database up to date: {other}")),
        })?;
        first.close().await.map_err(cannot_open)?;
        let pool = |size: u32| -> AnyPool {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(if dialect == Dialect::Sqlite { WAIT_FOR_SQLITE } else { WAIT_FOR_POSTGRES })
                .test_before_acquire(dialect == Dialect::Postgres)
                .after_connect(move |connection, _| {
                    Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
                })
                .connect_lazy_with(options.clone())
        };
        let store = Self {
            reviewer: super::reviews::Reviewer::new(),
            dialect,
            readers: pool(4),
            writers: pool(writers),
            key: keys.current.into(),
            hints: (dialect == Dialect::Postgres).then(|| (url.into(), fastrand::i64(0..))),
        };
        store.adopt_key(&keys.previous, keys.lost.as_deref()).await?;
        store.upgrade().await.map_err(|error| error.within("cannot bring the database up to date"))?;
        store.vacuum_if_needed().await?;
        Ok(store)
    }
}
