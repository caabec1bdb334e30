//! Running one statement on either back end.

use std::ops::ControlFlow;

use futures_util::TryStreamExt;
use sqlx::{Arguments, AssertSqlSafe, Database, Either, Encode, Executor as _, SqlSafeStr, SqlStr, Type};

use super::connection::{Connection, Executor, Native};
use super::row::Row;
use super::value::Value;
use crate::model::Result;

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

/// Hands parameters to one of the drivers. They are moved, not copied.
fn bind<DB>(parameters: Vec<Value>) -> sqlx::Result<DB::Arguments>
where
    DB: Database,
    Option<i64>: Encode<'static, DB> + Type<DB>,
    Option<String>: Encode<'static, DB> + Type<DB>,
    Option<Vec<u8>>: Encode<'static, DB> + Type<DB>,
{
    let mut arguments = DB::Arguments::default();
    for parameter in parameters {
        let added = match parameter {
            Value::Integer(value) => arguments.add(value),
            Value::Text(value) => arguments.add(value),
            Value::Bytes(value) => arguments.add(value),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

impl Query {
    /// Makes a query of SQL that is put together at run time. No text from outside the program may be part of `sql`.
    pub fn generated(sql: String, parameters: impl IntoIterator<Item = Value>) -> Self {
        Self { sql: AssertSqlSafe(sql).into_sql_str(), parameters: parameters.into_iter().collect() }
    }

    async fn run_on(
        self,
        connection: &mut Connection,
        mut visit: impl FnMut(Row) -> ControlFlow<()>,
    ) -> sqlx::Result<u64> {
        let Self { sql, parameters } = self;
        let connection = match connection.native() {
            Native::Sqlite(connection) => connection,
            Native::Postgres(session) => {
                let arguments = bind::<sqlx::Postgres>(parameters)?;
                let session = &mut session.lock().await;
                return Box::pin(session.run(sql, arguments, |row| visit(Row::Postgres(row)))).await;
            }
        };
        let mut answers = connection.fetch_many(sqlx::query_with(sql, bind::<sqlx::Sqlite>(parameters)?));
        let mut affected = 0;
        while let Some(answer) = answers.try_next().await? {
            match answer {
                Either::Left(done) => affected += done.rows_affected(),
                Either::Right(row) => {
                    if visit(Row::Sqlite(row)).is_break() {
                        break;
                    }
                    // Rows may come faster than they are used, and other tasks must get their turn.
                    tokio::task::consume_budget().await;
                }
            }
        }
        Ok(affected)
    }

    async fn run(self, executor: Executor<'_>, visit: impl FnMut(Row) -> ControlFlow<()>) -> sqlx::Result<u64> {
        let mut own = None;
        let connection = match executor {
            Executor::Connection(connection) => connection,
            Executor::Pool(pool) => own.insert(Box::pin(pool.for_one_statement()).await?),
        };
        let affected = self.run_on(connection, visit).await?;
        if let Some(connection) = own {
            Box::pin(connection.finish()).await?;
        }
        Ok(affected)
    }

    /// Runs the statement, and returns how many rows it inserted, updated or deleted.
    pub async fn execute<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<u64> {
        self.run(executor.into(), |_| ControlFlow::Continue(())).await
    }

    /// Passes the rows to `visit` one at a time, and returns whether that has broken off.
    pub async fn visit(
        self,
        connection: &mut Connection,
        mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let mut outcome = Ok(ControlFlow::Continue(()));
        let visit = |row| {
            outcome = visit(&row);
            *outcome.as_ref().unwrap_or(&ControlFlow::Break(()))
        };
        self.run_on(connection, visit).await?;
        outcome
    }

    pub async fn fetch_all<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            ControlFlow::Continue(())
        };
        self.run(executor.into(), keep).await?;
        Ok(rows)
    }

    /// Reads the row of a statement that has at most one.
    pub async fn fetch_optional<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<Option<Row>> {
        Ok(self.fetch_all(executor).await?.into_iter().next())
    }

    /// Reads the row of a statement that has exactly one.
    pub async fn fetch_one<'a>(self, executor: impl Into<Executor<'a>>) -> sqlx::Result<Row> {
        self.fetch_optional(executor).await?.ok_or(sqlx::Error::RowNotFound)
    }
}
