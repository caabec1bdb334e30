//! Makes the connections of a pool, and tests those that have been idle.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection};

use super::settings;
use crate::runtime::postgres_url::{PoolMode, PostgresUrl};
use crate::storage::backend::fence::{Breach, Fence};
use crate::storage::backend::format::FORMAT;
use crate::storage::backend::modes::Role;

/// A connection that has been idle for longer is tested before it is used.
const MAX_UNTESTED_IDLE: Duration = Duration::from_millis(20);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// What both pools know of their server.
pub struct Server {
    pub url: PostgresUrl,
    pub pool_mode: PoolMode,
    /// What the view `incarnation` said when the gateway opened the database. It has only digits, dots and spaces.
    pub incarnation: String,
    pub fence: Fence,
    /// When a connection last fell silent. Those that were made before are likely to have done so too.
    pub last_silence: Mutex<Option<Instant>>,
}

pub fn sql_state(error: &sqlx::Error) -> Option<String> {
    error.as_database_error()?.code().map(String::from)
}

pub fn silence() -> sqlx::Error {
    std::io::Error::new(std::io::ErrorKind::TimedOut, "the server does not answer").into()
}

impl Server {
    /// A call that fails unless the database is still the one that was opened, in a format that this gateway serves.
    pub fn check_call(&self) -> String {
        format!("check_gateway({FORMAT}, '{}')", self.incarnation)
    }

    /// Trips the fence if the error is one of that call's.
    pub fn note_failure(&self, error: sqlx::Error) -> sqlx::Error {
        match sql_state(&error).as_deref() {
            Some("IN001") => self.fence.trip(Breach::LaterSchema).into(),
            Some("IN002") => self.fence.trip(Breach::OtherHistory).into(),
            _ => error,
        }
    }

    pub fn note_silence(&self) -> sqlx::Error {
        *self.last_silence.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        silence()
    }

    fn is_suspect(&self, created: Instant) -> bool {
        self.last_silence.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|silence| created < silence)
    }
}

/// Makes a connection that prepares no statement, if a pooler would lose it.
pub async fn connect(url: &PostgresUrl, pool_mode: PoolMode) -> sqlx::Result<PgConnection> {
    match pool_mode {
        PoolMode::Session => url.options()?.connect().await,
        PoolMode::Transaction => url.options()?.statement_cache_capacity(0).connect().await,
    }
}

pub struct PooledConnection {
    pub driver: PgConnection,
    pub idle_since: Instant,
}

pub struct Connector {
    pub server: Arc<Server>,
    pub role: Role,
}

impl Manager for Connector {
    type Type = PooledConnection;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<PooledConnection> {
        let server = &self.server;
        let mut driver = connect(&server.url, server.pool_mode).await?;
        if server.pool_mode == PoolMode::Session {
            let script = format!("{} SELECT {}", settings::for_session(self.role), server.check_call());
            driver.execute(sqlx::raw_sql(AssertSqlSafe(script))).await.map_err(|error| server.note_failure(error))?;
        }
        Ok(PooledConnection { driver, idle_since: Instant::now() })
    }

    async fn recycle(&self, connection: &mut PooledConnection, metrics: &Metrics) -> RecycleResult<sqlx::Error> {
        if self.server.is_suspect(metrics.created) {
            return Err(RecycleError::Backend(silence()));
        }
        if connection.idle_since.elapsed() > MAX_UNTESTED_IDLE {
            let ping = tokio::time::timeout(PING_TIMEOUT, connection.driver.ping());
            ping.await.map_err(|_| self.server.note_silence())??;
        }
        Ok(())
    }
}
