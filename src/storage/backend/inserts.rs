//! Rows for several tables, which can be inserted in one round trip to the database.
//!
//! The first few columns of a row are positions in the log. They may be relative to a base that only the database knows,
//! as it hands out the positions in the same statement.

use std::fmt::Write;

use super::batch::execute_rows;
use super::connection::{Backend, Connection, Dialect, Pool};
use super::format::FORMAT;
use super::statement::Query;
use super::value::{Value, values};
use crate::model::{Error, Position, RegistryVersion, Result};

/// More is inserted by several statements, of which a connection has prepared only a few variants.
const MAX_STATEMENT_ROWS: usize = 256;
const MAX_STATEMENT_BYTES: usize = 128 << 10;

/// The rows for one table. The first value of a row is never NULL.
struct Insert {
    /// `INSERT INTO table (columns)`.
    target: &'static str,
    width: usize,
    /// How many of the columns, from the first, are positions.
    position_columns: usize,
    values: Vec<Value>,
}

/// Rows that are to be inserted together.
#[derive(Default)]
pub struct Inserts(Vec<Insert>);

/// A request for the next positions of the log, which is granted only while the registry is at a version.
#[derive(Clone, Copy)]
pub struct Reservation {
    pub count: i64,
    pub registry: RegistryVersion,
}

impl Reservation {
    /// On SQLite, the condition on `log_head` under which it is granted.
    fn condition() -> String {
        format!("registry_position = $2 AND registry_stamp = $3 AND (SELECT version FROM required_format) <= {FORMAT}")
    }

    /// The statement that makes it. That has one row, with the position before the first as `base`, or else none.
    fn statement(pool: &Pool) -> String {
        match &pool.backend {
            Backend::Sqlite(_) => format!(
                "UPDATE log_head SET position = position + $1 WHERE {} RETURNING position - $1 AS base",
                Self::condition()
            ),
            Backend::Postgres(pool) => {
                format!(
                    "SELECT base FROM reserve_positions($1, $2, $3, {}) base WHERE base IS NOT NULL",
                    pool.check_call()
                )
            }
        }
    }

    fn parameters(self) -> Vec<Value> {
        values![self.count, self.registry.position, self.registry.stamp].into()
    }
}

impl Inserts {
    /// `target` is `INSERT INTO table (columns)`, and the first `position_columns` of those are positions.
    pub fn add<const WIDTH: usize>(
        &mut self,
        target: &'static str,
        position_columns: usize,
        rows: Vec<[Value; WIDTH]>,
    ) {
        if !rows.is_empty() {
            self.0.push(Insert { target, width: WIDTH, position_columns, values: rows.into_flattened() });
        }
    }

    /// Inserts the rows in the caller's transaction, with their positions as they are.
    pub async fn execute(self, connection: &mut Connection) -> Result<()> {
        Ok(self.execute_after(Position(0), connection).await?)
    }

    async fn execute_after(self, base: Position, connection: &mut Connection) -> sqlx::Result<()> {
        for Insert { target, width, position_columns, mut values } in self.0 {
            for value in values.chunks_mut(width).flat_map(|row| &mut row[..position_columns]) {
                if let Value::Integer(Some(position)) = value {
                    *position += base.0;
                }
            }
            execute_rows(connection, &format!("{target} VALUES"), &[], width, values).await?;
        }
        Ok(())
    }

    /// Makes the reservation and inserts the rows at its positions, in one synced transaction. Returns the base that was
    /// added to their positions. Returns `None`, and writes nothing, if the reservation is refused or the key of a row
    /// is taken.
    pub async fn commit_reserved(self, reservation: Reservation, pool: &Pool) -> Result<Option<Position>> {
        let rows: usize = self.0.iter().map(|insert| insert.values.len() / insert.width).sum();
        let bytes: usize = self.0.iter().flat_map(|insert| &insert.values).map(Value::bytes).sum();
        let outcome = match rows <= MAX_STATEMENT_ROWS && bytes <= MAX_STATEMENT_BYTES {
            true => self.commit_in_one_statement(reservation, pool).await?,
            false => self.commit_in_a_transaction(reservation, pool).await?,
        };
        match outcome {
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(None),
            outcome => Ok(outcome?),
        }
    }

    async fn commit_in_a_transaction(
        self,
        reservation: Reservation,
        pool: &Pool,
    ) -> Result<sqlx::Result<Option<Position>>> {
        let mut transaction = pool.begin().await?;
        let reserve = Query::generated(Reservation::statement(pool), reservation.parameters());
        let Some(row) = reserve.fetch_optional(&mut transaction).await? else { return Ok(Ok(None)) };
        let base = row.position("base")?;
        if let Err(error) = self.execute_after(base, &mut transaction).await {
            return Ok(Err(error));
        }
        transaction.commit().await?;
        Ok(Ok(Some(base)))
    }

    async fn commit_in_one_statement(
        self,
        reservation: Reservation,
        pool: &Pool,
    ) -> Result<sqlx::Result<Option<Position>>> {
        let mut connection = pool.acquire().await?;
        let reserve = Reservation::statement(pool);
        let mut parameters = reservation.parameters();
        let mut sql = String::new();
        match pool.backend {
            // The inserts read the reservation's result, so they wait for it, and do nothing if it is refused.
            Backend::Postgres(_) => {
                let _ = write!(sql, "WITH reserved AS MATERIALIZED ({reserve})");
                for (index, insert) in self.0.into_iter().enumerate() {
                    let _ =
                        write!(sql, ", insert{index} AS ({})", insert.into_select("reserved", "base", &mut parameters));
                }
                sql += " SELECT base FROM reserved";
            }
            Backend::Sqlite(_) => {
                sql += "BEGIN IMMEDIATE;";
                for insert in self.0 {
                    let select = insert.into_select("log_head", "position", &mut parameters);
                    let _ = write!(sql, "{select} AND {};", Reservation::condition());
                }
                let _ = write!(sql, "{reserve}; COMMIT");
            }
        }
        // SQLite's script must not stop halfway with its transaction open. So it goes on if the caller gives up, and a
        // connection on which it has failed is not used again.
        let run = async move {
            match Query::generated(sql, parameters).fetch_optional(&mut connection).await {
                Ok(row) => row.map(|row| row.position("base")).transpose().map(Ok),
                Err(error) => {
                    if connection.dialect() == Dialect::Sqlite {
                        connection.close().await;
                    }
                    Ok(Err(error))
                }
            }
        };
        tokio::spawn(run).await.map_err(Error::internal)?
    }
}

impl Insert {
    /// Makes a statement that inserts the rows once for each row of `table`, whose column `base` is added to their
    /// positions. It adds their values to `parameters`.
    ///
    /// The list is filled up with NULLs to a power of two, so that a connection prepares only a few variants of it.
    fn into_select(self, table: &str, base: &str, parameters: &mut Vec<Value>) -> String {
        let Self { target, width, position_columns, mut values } = self;
        let length = (values.len() / width).next_power_of_two() * width;
        while values.len() < length {
            values.push(values[values.len() - width].to_null());
        }
        let mut sql = format!("{target} SELECT ");
        for column in 1..=width {
            let _ = write!(sql, "{}column{column}", if column == 1 { "" } else { "," });
            if column <= position_columns {
                let _ = write!(sql, "+{base}");
            }
        }
        let _ = write!(sql, " FROM {table}, (VALUES (");
        for (index, value) in values.into_iter().enumerate() {
            parameters.push(value);
            let separator = match index {
                0 => "",
                _ if index % width == 0 => "),(",
                _ => ",",
            };
            let _ = write!(sql, "{separator}${}", parameters.len());
        }
        sql + ")) added WHERE column1 IS NOT NULL"
    }
}
