//! The bare handler, which does the least that a durable gateway could do.
//!
//! It is an axum handler that group-commits each request's body with a full sync, and then answers 202. A group is one
//! prepared statement. It checks no token, matches nothing and logs nothing.
//!
//! If it is given a webhook receiver, it posts each body there after the commit. The body's field `zone` says which
//! webhook it is for, and each webhook gets one request at a time, in the order of the commits. Deliveries are not
//! recorded.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, PgConnection, QueryBuilder, SqliteConnection};
use tokio::sync::{mpsc, oneshot};

use super::caller::{Caller, JSON};
use super::http::{Connection, request};
use super::load::Client;
use super::process::{Server, Storage};
use super::{number_after, setting};
use crate::Outcome;

/// The argument that makes the benchmark's own program run as the bare handler.
pub const ARGUMENT: &str = "bare-server";
const BANNER: &str = "listening on ";
const DATABASE_VARIABLE: &str = "BARE_DATABASE_URL";
const RECEIVER_VARIABLE: &str = "BARE_RECEIVER";
const MAX_GROUP: usize = 256;

/// Starts the bare handler in a process of its own, on the same kind of database as the gateways.
pub fn start(receiver: Option<SocketAddr>) -> Outcome<Server> {
    let storage = Storage::create()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(ARGUMENT).env_clear();
    command.envs(storage.database_url().map(|url| (DATABASE_VARIABLE, url)));
    command.envs(receiver.map(|address| (RECEIVER_VARIABLE, address.to_string())));
    Server::start(&mut command, storage, BANNER)
}

/// Fails unless the bare handler has committed `expected` rows.
pub fn expect_rows(server: &Server, expected: usize) -> Outcome {
    match Caller::new(&server.address, "").get("rows")? {
        rows if rows == expected => Ok(()),
        rows => Err(format!("the bare handler committed {rows} rows, and not {expected}").into()),
    }
}

/// A request that waits for its commit.
struct Pending {
    body: Bytes,
    committed: oneshot::Sender<()>,
}

/// Runs the bare handler in this process, until the process is killed.
pub fn serve() -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut database = Database::create().await?;
        let mut webhooks = setting(RECEIVER_VARIABLE).map(|receiver| Webhooks { receiver, queues: HashMap::new() });
        let rows = Arc::new(AtomicU64::new(0));
        let (sender, mut waiting) = mpsc::unbounded_channel();

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("{BANNER}{}", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, router(sender, Arc::clone(&rows))).into_future());

        let commit = async move {
            let mut group = Vec::new();
            while waiting.recv_many(&mut group, MAX_GROUP).await > 0 {
                rows.fetch_add(database.insert(&group).await?, Ordering::Relaxed);
                for Pending { body, committed } in group.drain(..) {
                    let _ = committed.send(());
                    if let Some(webhooks) = &mut webhooks {
                        webhooks.enqueue(&body);
                    }
                }
            }
            sqlx::Result::<()>::Ok(())
        };
        Ok(tokio::spawn(commit).await??)
    })
}

fn router(committer: mpsc::UnboundedSender<Pending>, rows: Arc<AtomicU64>) -> Router {
    let accept = async move |body: Bytes| {
        let (committed, done) = oneshot::channel();
        match committer.send(Pending { body, committed }).is_ok() && done.await.is_ok() {
            true => StatusCode::ACCEPTED,
            false => StatusCode::SERVICE_UNAVAILABLE,
        }
    };
    Router::new().route("/v1/rows", get(async move || rows.load(Ordering::Relaxed).to_string())).fallback(accept)
}

enum Database {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Database {
    async fn create() -> sqlx::Result<Self> {
        if let Some(url) = setting(DATABASE_VARIABLE) {
            let mut connection = url.parse::<PgConnectOptions>()?.disable_statement_logging().connect().await?;
            // Like the gateway, it commits synchronously even if the server's default is not to.
            let setup = "CREATE TABLE events (position bigserial PRIMARY KEY, payload bytea NOT NULL);
                SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
            sqlx::raw_sql(setup).execute(&mut connection).await?;
            return Ok(Self::Postgres(connection));
        }
        let options = SqliteConnectOptions::new()
            .filename("bare.sqlite")
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // Each size of group has a statement of its own, and all of them stay prepared.
            .statement_cache_capacity(MAX_GROUP);
        let mut connection = options.disable_statement_logging().connect().await?;
        let setup = "CREATE TABLE events (position INTEGER PRIMARY KEY, payload BLOB NOT NULL)";
        sqlx::raw_sql(setup).execute(&mut connection).await?;
        Ok(Self::Sqlite(connection))
    }

    /// Commits a group, and returns the number of rows that the database reports.
    async fn insert(&mut self, group: &[Pending]) -> sqlx::Result<u64> {
        let bodies: Vec<_> = group.iter().map(|pending| &pending.body[..]).collect();
        match self {
            Self::Sqlite(connection) => {
                let mut insert = QueryBuilder::new("INSERT INTO events (payload) ");
                insert.push_values(bodies, |mut row, body| _ = row.push_bind(body));
                Ok(insert.build().execute(connection).await?.rows_affected())
            }
            Self::Postgres(connection) => {
                let insert = sqlx::query("INSERT INTO events (payload) SELECT unnest($1::bytea[])").bind(bodies);
                Ok(insert.execute(connection).await?.rows_affected())
            }
        }
    }
}

/// A queue of requests in memory for each zone's webhook, with a task that posts them.
struct Webhooks {
    receiver: String,
    queues: HashMap<usize, mpsc::UnboundedSender<String>>,
}

impl Webhooks {
    fn enqueue(&mut self, body: &[u8]) {
        let body = String::from_utf8_lossy(body);
        let Some(zone) = number_after(&body, r#""zone":"#) else { return };
        let queue = self.queues.entry(zone).or_insert_with(|| {
            let (queue, requests) = mpsc::unbounded_channel();
            tokio::spawn(post_in_order(self.receiver.clone(), requests));
            queue
        });
        // If the task has failed, the event does not arrive, and the benchmark reports that.
        let _ = queue.send(request("POST /", "", JSON, &body));
    }
}

async fn post_in_order(receiver: String, mut requests: mpsc::UnboundedReceiver<String>) -> io::Result<()> {
    let mut connection = Connection::open(&receiver).await?;
    while let Some(request) = requests.recv().await {
        connection.send(&request).await?;
    }
    Ok(())
}
