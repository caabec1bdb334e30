use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};
use url::Url;

use super::runtime;

/// A new database on the server that `TEST_DATABASE_URL` names. It is dropped with this value.
pub struct Database {
    server: String,
    name: String,
}

impl Database {
    pub fn server() -> Option<String> {
        std::env::var("TEST_DATABASE_URL").ok().filter(|url| !url.is_empty())
    }

    pub fn create() -> Option<Self> {
        let server = Self::server()?;
        let database = Self { server, name: format!("infod_test_{}", uuid::Uuid::new_v4().simple()) };
        Self::run(&database.server, &format!("CREATE DATABASE {}", database.name)).expect("TEST_DATABASE_URL");
        Some(database)
    }

    pub fn url(&self) -> String {
        let mut url = Url::parse(&self.server).unwrap();
        url.set_path(&self.name);
        url.into()
    }

    /// Runs statements on the database at any URL.
    pub fn run(url: &str, sql: &str) -> sqlx::Result<()> {
        Self::count_rows(url, sql).map(drop)
    }

    /// Runs statements on the database at any URL, and counts the rows that they give.
    pub fn count_rows(url: &str, sql: &str) -> sqlx::Result<usize> {
        async fn run_on<C: Connection>(url: &str, sql: &str) -> sqlx::Result<usize>
        where
            for<'c> &'c mut C: Executor<'c, Database = C::Database>,
        {
            let mut connection = C::connect(url).await?;
            let count = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await?.len();
            connection.close().await.map(|()| count)
        }
        if url.starts_with("sqlite:") {
            runtime().block_on(run_on::<SqliteConnection>(url, sql))
        } else {
            runtime().block_on(run_on::<PgConnection>(url, sql))
        }
    }
}

/// A transaction on Postgres that keeps its locks until it is dropped.
pub struct HeldLock(Option<PgConnection>);

impl HeldLock {
    pub fn take(url: &str, statement: &str) -> Self {
        runtime().block_on(async {
            let mut connection = PgConnection::connect(url).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; {statement}"))).execute(&mut connection).await.unwrap();
            Self(Some(connection))
        })
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        let _ = self.0.take().map(|connection| runtime().block_on(connection.close()));
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = Self::run(&self.server, &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}
