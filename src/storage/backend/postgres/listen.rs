//! Postgres's `LISTEN`.

use sqlx::Executor;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::timeout;

use super::connector::silence;
use super::settings::ANSWER_TIMEOUT;
use crate::runtime::postgres_url::PostgresUrl;

/// Opens a connection of its own, and calls `on_payload` for each `NOTIFY` on the channel. It returns only with an
/// error, which includes that the connection has fallen silent.
pub async fn listen(url: &PostgresUrl, channel: &str, on_payload: impl Fn(&str)) -> sqlx::Result<()> {
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(url.connect_timeout);
    let mut listener = PgListener::connect_with(&pool.connect_lazy_with(url.options()?)).await?;
    timeout(ANSWER_TIMEOUT, listener.listen(channel)).await.map_err(|_| silence())??;
    loop {
        match timeout(ANSWER_TIMEOUT, listener.recv()).await {
            Ok(notification) => on_payload(notification?.payload()),
            Err(_) => {
                let ping = listener.execute(sqlx::raw_sql("SELECT 1"));
                timeout(ANSWER_TIMEOUT, ping).await.map_err(|_| silence())??;
            }
        }
    }
}
