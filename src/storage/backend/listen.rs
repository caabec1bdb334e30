//! Postgres's `LISTEN`.

use sqlx::postgres::PgListener;

/// Opens a connection of its own, and calls `on_payload` for each `NOTIFY` on the channel. It returns only with an
/// error.
pub async fn listen(url: &str, channel: &str, on_payload: impl Fn(&str)) -> sqlx::Result<()> {
    let mut listener = PgListener::connect(url).await?;
    listener.listen(channel).await?;
    loop {
        on_payload(listener.recv().await?.payload());
    }
}
