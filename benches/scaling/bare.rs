//! The least that a durable gateway could do: an axum handler that group-commits each body to SQLite, with a full sync.

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::serve::ListenerExt;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, QueryBuilder};
use tokio::sync::{mpsc, oneshot};

use crate::Outcome;

/// The argument that makes this program the server.
pub const NAME: &str = "bare-server";

pub fn serve() -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(async {
        let options = SqliteConnectOptions::new().filename("bare.sqlite").create_if_missing(true);
        let options = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
        let mut database = options.disable_statement_logging().connect().await?;
        sqlx::raw_sql("CREATE TABLE events (position INTEGER PRIMARY KEY, payload BLOB NOT NULL)")
            .execute(&mut database)
            .await?;

        let (sender, mut waiting) = mpsc::unbounded_channel::<(Bytes, oneshot::Sender<()>)>();
        let accept = async move |body: Bytes| {
            let (done, committed) = oneshot::channel();
            match sender.send((body, done)).is_ok() && committed.await.is_ok() {
                true => StatusCode::ACCEPTED,
                false => StatusCode::SERVICE_UNAVAILABLE,
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, Router::new().fallback(accept)).into_future());

        let commit = async move {
            let mut group = Vec::new();
            while waiting.recv_many(&mut group, 256).await > 0 {
                let mut insert = QueryBuilder::new("INSERT INTO events (payload) ");
                insert.push_values(&group, |mut row, (body, _)| _ = row.push_bind(&body[..]));
                insert.build().execute(&mut database).await?;
                group.drain(..).for_each(|(_, done)| _ = done.send(()));
            }
            sqlx::Result::<()>::Ok(())
        };
        Ok(tokio::spawn(commit).await??)
    })
}
