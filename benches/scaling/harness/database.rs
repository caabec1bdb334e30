//! A fresh Postgres database for each server, if `BENCH_DATABASE_URL` is set.

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use url::Url;

use super::load::block_on;
use super::procfs::cpu_seconds;
use super::setting;
use crate::Outcome;

/// A database on the server that `BENCH_DATABASE_URL` names. It is dropped with this value.
pub struct Postgres {
    server: Url,
    name: String,
}

impl Postgres {
    /// Returns `None` if the benchmark runs on SQLite.
    pub fn create() -> Outcome<Option<Self>> {
        let Some(server) = setting("BENCH_DATABASE_URL") else { return Ok(None) };
        let database = Self { server: server.parse()?, name: format!("infod_bench_{:016x}", fastrand::u64(..)) };
        database.run(format!("CREATE DATABASE {}", database.name))?;
        Ok(Some(database))
    }

    pub fn url(&self) -> String {
        let mut url = self.server.clone();
        url.set_path(&self.name);
        url.into()
    }

    /// The bytes that the server has written to its write-ahead log, for all of its databases together.
    pub fn wal_bytes(&self) -> Outcome<f64> {
        let rows = self.run("SELECT (pg_current_wal_insert_lsn() - '0/0')::float8".to_owned())?;
        Ok(rows.first().ok_or("Postgres gave no WAL position")?.try_get(0)?)
    }

    /// The CPU time that the sessions on this database have used. It is NaN unless the server is on this machine.
    pub fn cpu_seconds(&self) -> Outcome<f64> {
        let rows = self.run(format!(
            "SELECT pid FROM pg_stat_activity WHERE datname = '{}' AND backend_type = 'client backend'",
            self.name
        ))?;
        rows.iter().map(|row| Ok(cpu_seconds(row.try_get::<i32, _>(0)?.try_into()?).unwrap_or(f64::NAN))).sum()
    }

    fn run(&self, statement: String) -> Outcome<Vec<sqlx::postgres::PgRow>> {
        block_on(async {
            let mut connection = PgConnection::connect(self.server.as_str()).await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut connection).await?;
            connection.close().await?;
            Ok(rows)
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Err(error) = self.run(format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", self.name)) {
            eprintln!("cannot drop the database {}: {error}", self.name);
        }
    }
}
