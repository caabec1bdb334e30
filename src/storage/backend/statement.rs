//! Running one statement on either back end.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Database, Encode, Executor as _, Postgres, SqlSafeStr, SqlStr, Sqlite, Type};

use super::connection::Executor;
use super::row::Row;
use super::value::Value;

/// A statement with its parameters. Each method that runs it takes a `&Pool` or a `&mut Connection`.
#[must_use]
pub struct Query {
    sql: SqlStr,
    parameters: Vec<Value>,
}

/// Makes a [`Query`] of constant SQL, in which `$1` stands for the first parameter.
pub fn query(sql: &'static str, parameters: impl IntoIterator<Item = Value>) -> Query {
    Query { sql: sql.into_sql_str(), parameters: parameters.into_iter().collect() }
}

impl Query {
    /// Makes a query of SQL that is put together at run time. No text from outside the program may be part of `sql`.
    pub fn generated(sql: String, parameters: impl IntoIterator<Item = Value>) -> Self {
        Self { sql: AssertSqlSafe(sql).into_sql_str(), parameters: parameters.into_iter().collect() }
    }

    /// Hands the statement to one of the drivers. The parameters are moved, not copied.
    fn native<DB>(self) -> sqlx::query::Query<'static, DB, DB::Arguments>
    where
        DB: Database,
        Option<i64>: Encode<'static, DB> + Type<DB>,
        Option<String>: Encode<'static, DB> + Type<DB>,
        Option<Vec<u8>>: Encode<'static, DB> + Type<DB>,
    {
        self.parameters.into_iter().fold(sqlx::query(self.sql), |query, parameter| match parameter {
            Value::Integer(value) => query.bind(value),
            Value::Text(value) => query.bind(value),
            Value::Bytes(value) => query.bind(value),
        })
    }

    /// Runs the statement, and returns how many rows it inserted, updated or deleted.
    pub async fn execute<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<u64> {
        Ok(match executor.into() {
            Executor::Sqlite(on) => on.execute(self.native::<Sqlite>()).await?.rows_affected(),
            Executor::SqlitePool(on) => on.execute(self.native::<Sqlite>()).await?.rows_affected(),
            Executor::Postgres(on) => on.execute(self.native::<Postgres>()).await?.rows_affected(),
            Executor::PostgresPool(on) => on.acquire().await?.execute(self.native::<Postgres>()).await?.rows_affected(),
        })
    }

    /// Streams the rows. The connection is busy until the stream is dropped.
    pub fn fetch<'a>(self, executor: impl Into<Executor<'a>>) -> Rows<'a> {
        match executor.into() {
            Executor::Sqlite(on) => Rows::Sqlite(on.fetch(self.native::<Sqlite>())),
            Executor::SqlitePool(on) => Rows::Sqlite(on.fetch(self.native::<Sqlite>())),
            Executor::Postgres(on) => Rows::Postgres(on.fetch(self.native::<Postgres>())),
            Executor::PostgresPool(on) => Rows::Postgres(on.pool.fetch(self.native::<Postgres>())),
        }
    }

    pub async fn fetch_all<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<Vec<Row>> {
        self.fetch(executor).try_collect().await
    }

    /// Reads the first row, if any, and leaves the statement unfinished. For a write with `RETURNING`, use
    /// [`Self::fetch_all`], which sees the statement to its end.
    pub async fn fetch_optional<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<Option<Row>> {
        Ok(match executor.into() {
            Executor::Sqlite(on) => on.fetch_optional(self.native::<Sqlite>()).await?.map(Row::Sqlite),
            Executor::SqlitePool(on) => on.fetch_optional(self.native::<Sqlite>()).await?.map(Row::Sqlite),
            Executor::Postgres(on) => on.fetch_optional(self.native::<Postgres>()).await?.map(Row::Postgres),
            Executor::PostgresPool(on) => {
                on.acquire().await?.fetch_optional(self.native::<Postgres>()).await?.map(Row::Postgres)
            }
        })
    }

    /// Reads the first row, and fails if there is none.
    pub async fn fetch_one<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<Row> {
        self.fetch_optional(executor).await?.ok_or(sqlx::Error::RowNotFound)
    }
}

/// The rows of a running statement.
pub enum Rows<'a> {
    Sqlite(BoxStream<'a, sqlx::Result<SqliteRow>>),
    Postgres(BoxStream<'a, sqlx::Result<PgRow>>),
}

impl Stream for Rows<'_> {
    type Item = sqlx::Result<Row>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match self.get_mut() {
            Self::Sqlite(rows) => rows.poll_next_unpin(context).map_ok(Row::Sqlite),
            Self::Postgres(rows) => rows.poll_next_unpin(context).map_ok(Row::Postgres),
        }
    }
}
