//! The columns of a table in someone else's database, which is only read.

use std::path::Path;

use sqlx::{AnyConnection, Connection, Row};

use super::connect::{is_postgres, sqlite_url};
use super::sql::{Columns, query, values};
use crate::engine::schema::Column;
use crate::model::{Error, Result, suggestion};

const SQLITE: [&str; 2] = [
    r#"SELECT name, type AS sql_type, "notnull" OR pk > 0 AS is_required FROM pragma_table_xinfo($1) WHERE hidden <> 1 ORDER BY cid"#,
    "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') ORDER BY name",
];

/// A domain counts as the type that it is based on. The name is taken as SQL would, or else as it is written.
const POSTGRES: [&str; 2] = [
    "SELECT a.attname::text AS name, format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL) AS sql_type,
        a.attnotnull::int::bigint AS is_required
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = COALESCE(to_regclass(quote_ident($1)), to_regclass($1)) AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum",
    "SELECT table_name::text AS name FROM information_schema.tables
    WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1",
];

/// `database` is a Postgres URL or a SQLite file.
pub async fn columns(database: &str, table: &str) -> Result<Vec<Column>> {
    sqlx::any::install_default_drivers();
    let (url, [of_table, tables]) = match is_postgres(database) {
        true => (database.to_owned(), POSTGRES),
        false => (sqlite_url(Path::new(database.trim_start_matches("sqlite://")), "ro")?, SQLITE),
    };
    let cannot_read = |error: sqlx::Error| Error::invalid(format!("cannot read the database: {error}"));
    let mut connection = AnyConnection::connect(&url).await.map_err(cannot_read)?;
    let rows = query(of_table, values![table]).fetch_all(&mut connection).await.map_err(cannot_read)?;
    if rows.is_empty() {
        let names = query(tables, []).fetch_all(&mut connection).await.map_err(cannot_read)?;
        let names = names.iter().map(|row| row.try_get::<String, _>("name")).collect::<Result<Vec<_>, _>>()?;
        return Err(Error::invalid(format!(
            "the database has no table `{table}`; {}",
            suggestion(table, names.iter().map(String::as_str))
        )));
    }
    let column = |row: &sqlx::any::AnyRow| {
        Ok(Column {
            name: row.try_get("name")?,
            sql_type: row.try_get("sql_type")?,
            is_required: row.flag("is_required")?,
        })
    };
    rows.iter().map(column).collect()
}
