//! Writes that are put off, and then sent together in one round trip.
//!
//! On SQLite they become one script. On Postgres they become the `WITH` clauses of one statement, where they run in no
//! particular order and do not see each other. So they must be independent.

use std::fmt::Write;

use super::connection::{Connection, Dialect};
use super::statement::Query;
use super::value::Value;
use crate::model::Result;

/// The writes that a transaction has put off.
#[derive(Default)]
pub struct DeferredWrites(Vec<(&'static str, Vec<Value>)>);

impl DeferredWrites {
    /// Puts off a write that nothing later in the transaction reads. It must not write a row that a different deferred
    /// statement does. If the same statement is waiting already, all that are waiting run first.
    pub async fn add(
        &mut self,
        connection: &mut Connection,
        sql: &'static str,
        parameters: impl Into<Vec<Value>>,
    ) -> Result<()> {
        if self.0.iter().any(|(waiting, _)| *waiting == sql) {
            self.run(connection).await?;
        }
        self.0.push((sql, parameters.into()));
        Ok(())
    }

    /// Runs the writes that are waiting.
    pub async fn run(&mut self, connection: &mut Connection) -> Result<()> {
        let mut parts = Vec::new();
        let mut all_parameters = Vec::new();
        for (sql, parameters) in self.0.drain(..) {
            parts.push(renumbered(sql, all_parameters.len()));
            all_parameters.extend(parameters);
        }
        let Some((last, others)) = parts.split_last() else { return Ok(()) };
        let sql = match connection.dialect() {
            Dialect::Postgres if !others.is_empty() => {
                let clauses = others.iter().enumerate().map(|(index, sql)| format!("write{index} AS ({sql})"));
                format!("WITH {} {last}", Vec::from_iter(clauses).join(", "))
            }
            _ => parts.join("; "),
        };
        Query::generated(sql, all_parameters).execute(connection).await?;
        Ok(())
    }
}

/// Adds `offset` to the number of each parameter.
fn renumbered(sql: &str, offset: usize) -> String {
    let mut pieces = sql.split('$');
    let mut renumbered = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
        let _ = write!(renumbered, "${}{rest}", offset + digits.parse::<usize>().unwrap_or_default());
    }
    renumbered
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::backend::{query, values};

    #[tokio::test]
    async fn each_write_gets_its_own_parameters_and_equal_ones_keep_their_order() {
        let connection = &mut Connection::in_memory().await;
        connection.execute_script("CREATE TABLE a (n); CREATE TABLE b (n); INSERT INTO b VALUES (0)").await.unwrap();
        let mut writes = DeferredWrites::default();
        for n in 1..=3_i64 {
            writes.add(connection, "INSERT INTO a VALUES ($2 * $1)", values![n, 100_i64]).await.unwrap();
            writes.add(connection, "UPDATE b SET n = 10 * n + $1", values![n]).await.unwrap();
        }
        writes.run(connection).await.unwrap();
        let row = query("SELECT (SELECT SUM(n) FROM a) AS a, n AS b FROM b", []).fetch_one(connection).await.unwrap();
        assert_eq!([row.integer("a").unwrap(), row.integer("b").unwrap()], [600, 123]);
    }
}
