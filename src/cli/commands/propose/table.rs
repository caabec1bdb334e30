//! Reading the columns of a table in the user's own SQLite or Postgres database, which is never written.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, FromRow, PgConnection, SqliteConnection, query_as, query_scalar};

use crate::engine::schema::Column;
use crate::model::{Error, Result, suggestion};
use crate::runtime::postgres_url::PostgresUrl;

const SQLITE_COLUMNS: &str = r#"SELECT name, type AS sql_type, "notnull" OR pk > 0 AS is_required
    FROM pragma_table_xinfo($1) WHERE hidden <> 1 ORDER BY cid"#;
const SQLITE_TABLES: &str = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') ORDER BY name";

/// A domain counts as the type that it is based on. The table's name is tried as it is written, and then as SQL reads
/// it.
const POSTGRES_COLUMNS: &str =
    "SELECT a.attname::text AS name, format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL) AS sql_type,
        a.attnotnull::int::bigint AS is_required
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = COALESCE(to_regclass(quote_ident($1)), to_regclass($1)) AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";
const POSTGRES_TABLES: &str = "SELECT table_name::text FROM information_schema.tables
    WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1";

#[derive(FromRow)]
struct ColumnRow {
    name: String,
    sql_type: String,
    /// 1 or 0, as SQLite has no booleans.
    is_required: i64,
}

/// What a database says about a table's name.
enum TableLookup {
    Found(Vec<ColumnRow>),
    /// There is no such table, but there are these.
    Missing(Vec<String>),
}

/// Reads the columns of a table or view. `database` is a Postgres URL, or the path of a SQLite file.
pub async fn read_columns(database: &str, table: &str) -> Result<Vec<Column>> {
    let lookup = match database.starts_with("postgres://") || database.starts_with("postgresql://") {
        true => look_up_in_postgres(&PostgresUrl::parse(database)?, table).await,
        false => look_up_in_sqlite(Path::new(database.trim_start_matches("sqlite://")), table).await,
    };
    match lookup.map_err(|error| Error::invalid(format!("cannot read the database: {error}")))? {
        TableLookup::Found(rows) => {
            let column =
                |row: ColumnRow| Column { name: row.name, sql_type: row.sql_type, is_required: row.is_required == 1 };
            Ok(rows.into_iter().map(column).collect())
        }
        TableLookup::Missing(tables) => {
            let advice = suggestion(table, tables.iter().map(String::as_str));
            Err(Error::invalid(format!("the database has no table `{table}`; {advice}")))
        }
    }
}

async fn look_up_in_postgres(url: &PostgresUrl, table: &str) -> sqlx::Result<TableLookup> {
    let mut connection = PgConnection::connect_with(&url.options()?).await?;
    let columns = query_as(POSTGRES_COLUMNS).bind(table).fetch_all(&mut connection).await?;
    if columns.is_empty() {
        return query_scalar(POSTGRES_TABLES).fetch_all(&mut connection).await.map(TableLookup::Missing);
    }
    Ok(TableLookup::Found(columns))
}

async fn look_up_in_sqlite(file: &Path, table: &str) -> sqlx::Result<TableLookup> {
    // An absolute path cannot be taken for `:memory:` or a `file:` URI.
    let options = SqliteConnectOptions::new().filename(std::path::absolute(file)?).read_only(true);
    let mut connection = SqliteConnection::connect_with(&options).await?;
    let columns = query_as(SQLITE_COLUMNS).bind(table).fetch_all(&mut connection).await?;
    if columns.is_empty() {
        return query_scalar(SQLITE_TABLES).fetch_all(&mut connection).await.map(TableLookup::Missing);
    }
    Ok(TableLookup::Found(columns))
}
