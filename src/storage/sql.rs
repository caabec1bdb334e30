//! Parameters, rows, and statements over many rows at once.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::str::FromStr;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Row, SqlSafeStr};

use crate::model::{Error, Key, Label, Position, Priority, Result, Timestamp};

/// Lists go in chunks whose lengths are powers of two up to this, so that few statements are prepared.
const LONGEST_CHUNK: usize = 64;
/// The `LIMIT` of a [`page`].
pub const PAGE_ROWS: usize = 512;
const PAGE_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! conversions {
    ($($from:ty => $variant:ident, $convert:expr;)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$from>> for Value {
            fn from(value: Option<$from>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

conversions! {
    i64 => Integer, i64::from;
    Priority => Integer, |priority| priority.get().into();
    bool => Integer, i64::from;
    usize => Integer, |count| i64::try_from(count).unwrap_or(i64::MAX);
    Key => Integer, |key| key.0;
    Position => Integer, |position| position.0;
    Timestamp => Integer, Timestamp::as_millisecond;
    Duration => Integer, |length| i64::try_from(length.as_millis()).unwrap_or(i64::MAX / 2);
    // Postgres refuses a NUL in text.
    &str => Text, |text| if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text.to_owned() };
    &Label => Text, |label| label.json().to_owned();
    &[u8] => Bytes, <[u8]>::to_vec;
}

/// The parameters of a statement.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::storage::sql::Value::from($value)),*] };
}
pub(super) use values;

pub fn query(sql: impl SqlSafeStr, values: impl IntoIterator<Item = Value>) -> Query<'static, Any, AnyArguments> {
    values.into_iter().fold(sqlx::query(sql), |query, value| match value {
        Value::Integer(value) => query.bind(value),
        Value::Text(value) => query.bind(value),
        Value::Bytes(value) => query.bind(value),
    })
}

/// `statement`, which has a list at `{}` or else at its end, once for each chunk of the rows.
///
/// `shared` are its own parameters. Rows of one value make an `IN` list, and wider ones `VALUES`.
fn in_chunks<const WIDTH: usize>(
    statement: &'static str,
    shared: &[Value],
    rows: Vec<[Value; WIDTH]>,
    connection: &AnyConnection,
) -> impl Iterator<Item = Query<'static, Any, AnyArguments>> + use<WIDTH> {
    // SQLite looks each numbered parameter up in a list of all of them.
    let is_anonymous = shared.is_empty() && connection.backend_name() == "SQLite";
    let shared = shared.to_vec();
    let mut rows = rows.into_iter();
    let (before, after) = statement.split_once("{}").unwrap_or((statement, ""));
    std::iter::from_fn(move || {
        let length = 1 << rows.len().min(LONGEST_CHUNK).checked_ilog2()?;
        let mut sql = format!("{before} (");
        for index in 0..length * WIDTH {
            sql += match index {
                0 => "",
                _ if WIDTH > 1 && index % WIDTH == 0 => "),(",
                _ => ",",
            };
            let _ = if is_anonymous { sql.write_char('?') } else { write!(sql, "${}", shared.len() + index + 1) };
        }
        let values = shared.iter().cloned().chain(rows.by_ref().take(length).flatten());
        Some(query(AssertSqlSafe(sql + ")" + after), values))
    })
}

/// Runs a statement [`in_chunks`], and counts the rows that it touches.
pub async fn for_rows<const WIDTH: usize>(
    connection: &mut AnyConnection,
    statement: &'static str,
    shared: &[Value],
    rows: Vec<[Value; WIDTH]>,
) -> Result<u64> {
    let mut touched = 0;
    for chunk in in_chunks(statement, shared, rows, connection) {
        touched += chunk.execute(&mut *connection).await?.rows_affected();
    }
    Ok(touched)
}

/// Runs a SELECT [`in_chunks`], and reads its rows.
pub async fn read_for<T>(
    connection: &mut AnyConnection,
    statement: &'static str,
    shared: &[Value],
    list: Vec<[Value; 1]>,
    read: fn(&AnyRow) -> Result<T>,
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    let keep = |row: &AnyRow| {
        found.push(read(row)?);
        Ok(ControlFlow::Continue(()))
    };
    visit_for(connection, statement, shared, list, keep).await?;
    Ok(found)
}

/// As [`read_for`], with one row in memory at a time, until `visit` breaks off.
pub async fn visit_for(
    connection: &mut AnyConnection,
    statement: &'static str,
    shared: &[Value],
    list: Vec<[Value; 1]>,
    mut visit: impl FnMut(&AnyRow) -> Result<ControlFlow<()>>,
) -> Result<()> {
    for chunk in in_chunks(statement, shared, list, connection) {
        let mut rows = chunk.fetch(&mut *connection);
        while let Some(row) = rows.try_next().await? {
            if visit(&row)?.is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Rows that hold events, and whether there may be more. They end early once their payloads are large.
pub async fn page<T>(
    statement: Query<'static, Any, AnyArguments>,
    pool: &sqlx::AnyPool,
    read: impl Fn(&AnyRow) -> Result<T>,
) -> Result<(Vec<T>, bool)> {
    let mut rows = statement.fetch(pool);
    let mut items = Vec::new();
    let mut bytes = 0;
    while bytes < PAGE_BYTES
        && let Some(row) = rows.try_next().await?
    {
        bytes += row.try_get::<&[u8], _>("payload")?.len();
        items.push(read(&row)?);
    }
    let has_more = bytes >= PAGE_BYTES || items.len() == PAGE_ROWS;
    Ok((items, has_more))
}

pub fn listed<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Vec<[Value; 1]> {
    items.into_iter().map(|item| [item.into()]).collect()
}

/// Reads the columns that the gateway wrote. What does not read back is its own fault.
pub trait Columns {
    fn integer(&self, name: &str) -> Result<i64>;
    fn key(&self, name: &str) -> Result<Key>;
    fn position(&self, name: &str) -> Result<Position>;
    fn flag(&self, name: &str) -> Result<bool>;
    /// A count or a size.
    fn amount<T: TryFrom<i64>>(&self, name: &str) -> Result<T>;
    fn parsed<T: FromStr<Err = Error>>(&self, name: &str) -> Result<T>;
    fn parsed_if_any<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>>;
    fn time(&self, name: &str) -> Result<Timestamp>;
    fn time_if_any(&self, name: &str) -> Result<Option<Timestamp>>;
    /// Of milliseconds. Less than none is none.
    fn duration(&self, name: &str) -> Result<Duration>;
    fn status(&self) -> Result<Option<u16>>;
    fn priority(&self) -> Result<Priority>;
    fn label(&self) -> Result<Label>;
}

impl Columns for AnyRow {
    fn integer(&self, name: &str) -> Result<i64> {
        Ok(self.try_get(name)?)
    }

    fn key(&self, name: &str) -> Result<Key> {
        self.integer(name).map(Key)
    }

    fn position(&self, name: &str) -> Result<Position> {
        self.integer(name).map(Position)
    }

    fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.integer(name)? == 1)
    }

    fn amount<T: TryFrom<i64>>(&self, name: &str) -> Result<T> {
        self.integer(name)?.try_into().map_err(|_| Error::internal(format!("the column `{name}` is out of range")))
    }

    fn parsed<T: FromStr<Err = Error>>(&self, name: &str) -> Result<T> {
        self.try_get::<&str, _>(name)?.parse().map_err(Error::internal)
    }

    fn parsed_if_any<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>> {
        self.try_get::<Option<&str>, _>(name)?.map(|text| text.parse().map_err(Error::internal)).transpose()
    }

    fn duration(&self, name: &str) -> Result<Duration> {
        Ok(Duration::from_millis(self.integer(name)?.try_into().unwrap_or(0)))
    }

    fn status(&self) -> Result<Option<u16>> {
        self.try_get::<Option<i64>, _>("status")?.map(|_| self.amount("status")).transpose()
    }

    fn priority(&self) -> Result<Priority> {
        self.integer("priority")?.to_string().parse().map_err(Error::internal)
    }

    fn time(&self, name: &str) -> Result<Timestamp> {
        Timestamp::from_millisecond(self.integer(name)?).map_err(Error::internal)
    }

    fn time_if_any(&self, name: &str) -> Result<Option<Timestamp>> {
        self.try_get::<Option<i64>, _>(name)?.map(|_| self.time(name)).transpose()
    }

    fn label(&self) -> Result<Label> {
        Label::from_json(self.try_get("label")?).map_err(Error::internal)
    }
}
