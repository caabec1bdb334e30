//! Rows for several tables, which can be inserted in one round trip to the database.

use std::fmt::Write;

use super::batch::execute_rows;
use super::connection::{Connection, Dialect, Pool};
use super::statement::Query;
use super::value::Value;
use crate::model::{Error, Result};

/// The rows for one table. The first value of a row is never NULL.
struct Insert {
    /// `INSERT INTO table (columns)`.
    target: &'static str,
    width: usize,
    values: Vec<Value>,
}

/// Rows that are to be inserted together.
#[derive(Default)]
pub struct Inserts(Vec<Insert>);

/// An update of a table that has one row.
pub struct Guard {
    pub table: &'static str,
    /// The `SET` and `WHERE` clauses, without those words.
    pub assignment: &'static str,
    pub condition: &'static str,
    pub parameters: Vec<Value>,
}

impl Inserts {
    /// `target` is `INSERT INTO table (columns)`.
    pub fn add<const WIDTH: usize>(&mut self, target: &'static str, rows: Vec<[Value; WIDTH]>) {
        if !rows.is_empty() {
            self.0.push(Insert { target, width: WIDTH, values: rows.into_flattened() });
        }
    }

    /// Inserts the rows in the caller's transaction.
    pub async fn execute(self, connection: &mut Connection) -> Result<()> {
        for Insert { target, width, values } in self.0 {
            execute_rows(connection, &format!("{target} VALUES"), &[], width, values).await?;
        }
        Ok(())
    }

    /// Makes the guard's update and inserts the rows, if the guard's condition holds, and returns whether it did. That
    /// is one synced transaction, and one round trip.
    pub async fn commit_if(self, guard: Guard, pool: &Pool) -> Result<bool> {
        let mut connection = pool.acquire().await?;
        let Guard { table, assignment, condition, mut parameters } = guard;
        let update = format!("UPDATE {table} SET {assignment} WHERE {condition} RETURNING 1");
        let mut sql = String::new();
        match connection.dialect() {
            // The inserts read the update's result, so they wait for its lock, and do nothing if it does nothing.
            Dialect::Postgres => {
                let _ = write!(sql, "WITH guard AS ({update})");
                for (index, insert) in self.0.into_iter().enumerate() {
                    let _ = write!(sql, ", insert{index} AS ({})", insert.into_select("guard", &mut parameters));
                }
                sql += " SELECT 1 FROM guard";
            }
            Dialect::Sqlite => {
                sql += "BEGIN IMMEDIATE;";
                for insert in self.0 {
                    let _ = write!(sql, "{} AND {condition};", insert.into_select(table, &mut parameters));
                }
                let _ = write!(sql, "{update}; COMMIT");
            }
        }
        // SQLite's script must not stop halfway with its transaction open. So it goes on if the caller gives up, and a
        // connection on which it has failed is not used again.
        let run = async move {
            let outcome = Query::generated(sql, parameters).fetch_all(&mut connection).await;
            if outcome.is_err() {
                connection.close().await;
            }
            Ok(!outcome?.is_empty())
        };
        tokio::spawn(run).await.map_err(Error::internal)?
    }
}

impl Insert {
    /// Makes a statement that inserts the rows once for each row of `table`, and adds its values to `parameters`.
    ///
    /// The list is filled up with NULLs to a power of two, so that a connection prepares only a few variants of it.
    fn into_select(self, table: &str, parameters: &mut Vec<Value>) -> String {
        let Self { target, width, mut values } = self;
        let length = (values.len() / width).next_power_of_two() * width;
        while values.len() < length {
            values.push(values[values.len() - width].to_null());
        }
        let mut sql = format!("{target} SELECT added.* FROM {table}, (VALUES (");
        for (index, value) in values.into_iter().enumerate() {
            parameters.push(value);
            let separator = match index {
                0 => "",
                _ if index % width == 0 => "),(",
                _ => ",",
            };
            let _ = write!(sql, "{separator}${}", parameters.len());
        }
        sql + ")) added WHERE added.column1 IS NOT NULL"
    }
}
