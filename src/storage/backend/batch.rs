//! Statements over many rows: batched writes, lookups of a list of keys, and pages.
//!
//! A batched statement has a list at `{}`, or else at its end. Rows of one value make an `IN` list, and wider rows
//! make a `VALUES` list. The rows are split into chunks whose lengths are powers of two, so that a connection prepares
//! only a few variants of the statement. With five rows, `DELETE FROM t WHERE a = $1 AND b IN` runs as
//! `… b IN ($2,$3,$4,$5)` and then as `… b IN ($2)`. With no rows, nothing runs.
//!
//! The chunks are separate statements, which are atomic together only if the caller's connection is in a transaction.

use std::fmt::Write;
use std::ops::ControlFlow;

use super::connection::{Connection, Dialect};
use super::row::Row;
use super::statement::Query;
use super::value::Value;
use crate::model::Result;

const MAX_CHUNK_ROWS: usize = 64;
/// The most items on a [`Page`].
pub const PAGE_ROWS: usize = 512;

/// One page of a longer result.
pub struct Page<T> {
    pub items: Vec<T>,
    /// Whether more items may follow. The next page can still turn out to be empty.
    pub has_more: bool,
}

/// Makes the rows of an `IN` list.
pub fn in_list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Vec<[Value; 1]> {
    items.into_iter().map(|item| [item.into()]).collect()
}

/// Makes one query for each chunk of the rows in `values`. `shared` are the parameters that `statement` itself numbers.
fn chunked_queries<'a>(
    statement: &'a str,
    shared: &[Value],
    width: usize,
    values: Vec<Value>,
    dialect: Dialect,
) -> impl Iterator<Item = Query> + use<'a> {
    // SQLite looks each numbered parameter up in a list of all of them, which is slow for long lists. `?` avoids that.
    let is_anonymous = shared.is_empty() && dialect == Dialect::Sqlite;
    let shared = shared.to_vec();
    let mut values = values.into_iter();
    let (before, after) = statement.split_once("{}").unwrap_or((statement, ""));
    // To be able to undo one failed insert of many rows, SQLite copies the pages that it changes to a temporary file.
    // `OR FAIL` spares that, and loses nothing, as a failure ends the whole transaction.
    let (verb, before) = match before.strip_prefix("INSERT") {
        Some(rest) if dialect == Dialect::Sqlite => ("INSERT OR FAIL", rest),
        _ => ("", before),
    };
    std::iter::from_fn(move || {
        let length = 1 << (values.len() / width).min(MAX_CHUNK_ROWS).checked_ilog2()?;
        let mut sql = format!("{verb}{before} (");
        for index in 0..length * width {
            sql += match index {
                0 => "",
                _ if width > 1 && index % width == 0 => "),(",
                _ => ",",
            };
            let _ = if is_anonymous { sql.write_char('?') } else { write!(sql, "${}", shared.len() + index + 1) };
        }
        let parameters = shared.iter().cloned().chain(values.by_ref().take(length * width));
        Some(Query::generated(sql + ")" + after, parameters))
    })
}

/// Runs a batched write, and returns how many rows it affected.
pub async fn execute_batched<const WIDTH: usize>(
    connection: &mut Connection,
    statement: &'static str,
    shared: &[Value],
    rows: Vec<[Value; WIDTH]>,
) -> Result<u64> {
    Ok(execute_rows(connection, statement, shared, WIDTH, rows.into_flattened()).await?)
}

/// Does the same as [`execute_batched`], for rows whose values are in one list.
pub(super) async fn execute_rows(
    connection: &mut Connection,
    statement: &str,
    shared: &[Value],
    width: usize,
    values: Vec<Value>,
) -> sqlx::Result<u64> {
    let mut affected = 0;
    for chunk in chunked_queries(statement, shared, width, values, connection.dialect()) {
        affected += chunk.execute(&mut *connection).await?;
    }
    Ok(affected)
}

/// Runs a batched `SELECT`, and decodes all its rows.
pub async fn fetch_batched<T, const WIDTH: usize>(
    connection: &mut Connection,
    statement: &'static str,
    shared: &[Value],
    list: Vec<[Value; WIDTH]>,
    decode: fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    let keep = |row: &Row| {
        found.push(decode(row)?);
        Ok(ControlFlow::Continue(()))
    };
    visit_batched(connection, statement, shared, list, keep).await?;
    Ok(found)
}

/// Runs a batched `SELECT`, and passes its rows to `visit` one at a time, until that breaks off.
pub async fn visit_batched<const WIDTH: usize>(
    connection: &mut Connection,
    statement: &'static str,
    shared: &[Value],
    list: Vec<[Value; WIDTH]>,
    mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>>,
) -> Result<()> {
    for chunk in chunked_queries(statement, shared, WIDTH, list.into_flattened(), connection.dialect()) {
        if chunk.visit(connection, &mut visit).await?.is_break() {
            break;
        }
    }
    Ok(())
}

/// Makes the SQL that selects, for each row of `$outer`, the `$columns` of the rows `t` of `$table` that meet a
/// condition. It is a join whose plan is fixed: one look-up in the table for each outer row.
macro_rules! for_each {
    ($connection:expr, $outer:literal, $table:literal, $columns:literal, $condition:literal) => {
        match $connection.dialect() {
            $crate::storage::backend::Dialect::Sqlite => {
                concat!("SELECT ", $columns, " FROM ", $outer, " CROSS JOIN ", $table, " t WHERE ", $condition)
            }
            $crate::storage::backend::Dialect::Postgres => concat!(
                "SELECT found.* FROM ",
                $outer,
                " CROSS JOIN LATERAL (SELECT ",
                $columns,
                " FROM ",
                $table,
                " t WHERE ",
                $condition,
                " OFFSET 0) found"
            ),
        }
    };
}
pub(in crate::storage) use for_each;
