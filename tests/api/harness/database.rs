use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use super::runtime;

/// A new database on the server that `TEST_DATABASE_URL` names. It is dropped with this value.
pub struct Database {
    server: String,
    name: String,
}

impl Database {
    pub fn create() -> Option<Self> {
        let server = std::env::var("TEST_DATABASE_URL").ok().filter(|url| !url.is_empty())?;
        let database = Self { server, name: format!("infod_test_{}", uuid::Uuid::new_v4().simple()) };
        database.ask_server(format!("CREATE DATABASE {}", database.name)).expect("TEST_DATABASE_URL");
        Some(database)
    }

    pub fn url(&self) -> String {
        let mut url = Url::parse(&self.server).unwrap();
        url.set_path(&self.name);
        url.into()
    }

    fn ask_server(&self, sql: String) -> sqlx::Result<()> {
        runtime().block_on(async {
            let mut connection = PgConnection::connect(&self.server).await?;
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
            connection.close().await
        })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.ask_server(format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}
