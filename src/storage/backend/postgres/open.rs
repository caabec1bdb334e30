//! The first connection to a Postgres database: it checks the server, and brings the schema up to date.

use std::sync::Arc;
use std::time::Duration;

use sqlx::migrate::MigrateError;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row, query_scalar};

use super::connector::{Server, connect, silence, sql_state};
use super::session::PostgresPool;
use super::settings::{self, ANSWER_TIMEOUT, WITHOUT_TIMEOUTS};
use crate::model::{Error, Result};
use crate::runtime::postgres_url::{PoolMode, PostgresUrl};
use crate::storage::backend::fence::Fence;
use crate::storage::backend::format::{self, FORMAT, Obstacle, Opening, cannot_open};
use crate::storage::backend::modes::Role;

/// The driver sends these two settings as it connects. A pooler does not pass them on in that way.
const DESCRIBE_SERVER: &str = "SELECT current_setting('server_encoding') AS encoding,
    (SELECT bool_and(source = 'client') FROM pg_settings WHERE name IN ('DateStyle', 'TimeZone')) AS is_direct";
/// One gateway migrates at a time. It does not wait long for a table, as publishers then wait behind it. It does outwait
/// `deadlock_timeout`, so that in a deadlock it is the publishers that start again.
const LOCK_MIGRATIONS: &str = "SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock(452823641956); SET LOCAL lock_timeout = '2s'";
/// Each gateway of an earlier format keeps one connection that listens for hints.
const FIND_EARLIER_GATEWAYS: &str = "SELECT string_agg(DISTINCT COALESCE(host(client_addr), 'this machine'), ', ')
    FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%infod_queues%'";

/// `pg_restore` adds the primary keys after all the rows and sequences.
const IS_WHOLE: &str = "SELECT to_regclass('segments_pkey') IS NOT NULL";
/// Logical replication copies the rows, and leaves the sequence behind them.
const ADVANCE_SEQUENCE: &str =
    "SELECT setval('last_appended', w.position) FROM log_watermark w, log_head h, last_appended s
    WHERE w.position > GREATEST(h.position, s.last_value)";

async fn within<T, E: From<sqlx::Error>>(timeout: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    tokio::time::timeout(timeout, work).await.map_err(|_| silence())?
}

/// Refuses a database that cannot hold all text, and finds out whether a pooler is in between.
async fn inspect(url: &PostgresUrl) -> Result<PoolMode> {
    let describe = async {
        let mut connection = connect(url, PoolMode::Transaction).await?;
        let row = connection.fetch_one(sqlx::raw_sql(DESCRIBE_SERVER)).await?;
        connection.close().await?;
        Ok((row.try_get::<String, _>("encoding")?, row.try_get::<bool, _>("is_direct")?))
    };
    let (encoding, is_direct) = within(url.connect_timeout, describe).await.map_err(cannot_open)?;
    if encoding != "UTF8" {
        return Err(Error::invalid(format!(
            "the database's encoding is {encoding}, and infod needs UTF8; create it with `TEMPLATE template0 ENCODING 'UTF8'`"
        )));
    }
    Ok(url.pool_mode.unwrap_or(if is_direct { PoolMode::Session } else { PoolMode::Transaction }))
}

async fn stored_format(connection: &mut PgConnection) -> sqlx::Result<i64> {
    match query_scalar("SELECT to_regclass('_sqlx_migrations') IS NOT NULL").fetch_one(&mut *connection).await? {
        true => query_scalar("SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations").fetch_one(connection).await,
        false => Ok(0),
    }
}

/// Returns the incarnation. Only if there is something to migrate does it take a lock, and go without a deadline.
async fn migrate(url: &PostgresUrl, opening: Opening) -> Result<String, Obstacle> {
    let mut connection = within(url.connect_timeout, connect(url, PoolMode::Transaction)).await?;
    let read_format = async {
        let mut transaction = connection.begin().await?;
        let stored = stored_format(&mut transaction).await?;
        let is_whole: bool = query_scalar(IS_WHOLE).fetch_one(&mut *transaction).await?;
        transaction.commit().await.map(|()| (stored, is_whole))
    };
    let (stored, is_whole) = within(ANSWER_TIMEOUT, read_format).await?;
    if !is_whole && (stored >= FORMAT || opening == Opening::Again) {
        return Err(Obstacle::Incomplete);
    }
    match stored < FORMAT {
        true => run_migrations(connection, format!("{WITHOUT_TIMEOUTS} {LOCK_MIGRATIONS}")).await,
        false => within(ANSWER_TIMEOUT, run_migrations(connection, settings::for_transaction(Role::Writers))).await,
    }
}

/// Checks the applied migrations and runs the pending ones, in one transaction that starts with `preamble`.
async fn run_migrations(mut connection: PgConnection, preamble: String) -> Result<String, Obstacle> {
    let mut transaction = connection.begin().await?;
    transaction.execute(sqlx::raw_sql(AssertSqlSafe(preamble))).await?;
    let stored = stored_format(&mut transaction).await?;
    if format::needs_full_stop(stored)
        && let Some(hosts) =
            query_scalar::<_, Option<String>>(FIND_EARLIER_GATEWAYS).fetch_one(&mut *transaction).await?
    {
        return Err(Obstacle::Connected(format!("a gateway is still connected to it from {hosts}")));
    }
    let required = query_scalar::<_, i64>("SELECT version FROM required_format");
    if stored > FORMAT && required.fetch_one(&mut *transaction).await? > FORMAT {
        return Err(Obstacle::LaterSchema);
    }
    let mut migrator = sqlx::migrate!("migrations/postgres");
    migrator.set_ignore_missing(true).set_locking(false);
    migrator.run_direct(None, &mut *transaction, false).await.map_err(|error| match &error {
        MigrateError::ExecuteMigration(cause, _) if matches!(sql_state(cause).as_deref(), Some("55P03" | "40P01")) => {
            Obstacle::Locked
        }
        _ => Obstacle::Failed(error),
    })?;
    transaction.execute(sqlx::raw_sql(ADVANCE_SEQUENCE)).await?;
    let incarnation = query_scalar("SELECT id FROM incarnation").fetch_one(&mut *transaction).await?;
    transaction.commit().await?;
    connection.close().await?;
    Ok(incarnation)
}

/// Brings the schema up to date, and makes the pools of readers and of writers.
pub async fn open(url: PostgresUrl, opening: Opening, fence: &Fence) -> Result<[PostgresPool; 2]> {
    let pool_mode = inspect(&url).await?;
    if pool_mode == PoolMode::Transaction {
        tracing::info!(
            "the database is behind a pooler, so statements are not prepared, and other gateways are polled"
        );
    }
    let mut incarnation = format::migrate(|| migrate(&url, opening)).await?;
    incarnation.retain(|it| it.is_ascii_digit() || matches!(it, '.' | ' '));
    let server = Arc::new(Server { url, pool_mode, incarnation, fence: fence.clone(), last_silence: None.into() });
    let pool = |role| PostgresPool::new(Arc::clone(&server), role).map_err(cannot_open);
    Ok([pool(Role::Readers)?, pool(Role::Writers)?])
}
