//! Reading the columns of a row as the model's types.

use std::str::FromStr;
use std::time::Duration;

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgRow, PgTypeInfo, PgValueRef};
use sqlx::sqlite::SqliteRow;
use sqlx::{Decode, Postgres, Row as _, Sqlite, Type};

use crate::model::{Content, Error, Key, Label, Position, Priority, RegistryVersion, Result, Timestamp};

/// One row of a result, as the driver delivered it. A column is decoded only when it is asked for.
///
/// The gateway wrote every value itself, so a column that does not decode is an internal error. So is a NULL, except
/// in the methods named `optional_…`.
pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

/// A Postgres integer of any width. Every column is a `BIGINT`, but an expression such as `LENGTH(data)` is narrower,
/// and sqlx refuses to read that as an `i64`.
struct PgInteger(i64);

impl Type<Postgres> for PgInteger {
    fn type_info() -> PgTypeInfo {
        <i64 as Type<Postgres>>::type_info()
    }

    fn compatible(found: &PgTypeInfo) -> bool {
        <i64 as Type<Postgres>>::compatible(found)
            || <i32 as Type<Postgres>>::compatible(found)
            || <i16 as Type<Postgres>>::compatible(found)
    }
}

impl Decode<'_, Postgres> for PgInteger {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        <i64 as Decode<Postgres>>::decode(value).map(Self)
    }
}

/// Refuses a NULL, which sqlx's SQLite driver would read as zero or as empty text.
fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::internal(format!("the column `{name}` is NULL")))
}

impl Row {
    fn optional<'r, T>(&'r self, name: &str) -> Result<Option<T>>
    where
        T: Decode<'r, Sqlite> + Type<Sqlite> + Decode<'r, Postgres> + Type<Postgres>,
    {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(name)?,
            Self::Postgres(row) => row.try_get(name)?,
        })
    }

    pub fn optional_integer(&self, name: &str) -> Result<Option<i64>> {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(name)?,
            Self::Postgres(row) => row.try_get::<Option<PgInteger>, _>(name)?.map(|integer| integer.0),
        })
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        required(self.optional_integer(name)?, name)
    }

    pub fn optional_text(&self, name: &str) -> Result<Option<&str>> {
        self.optional(name)
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        required(self.optional_text(name)?, name)
    }

    pub fn optional_string(&self, name: &str) -> Result<Option<String>> {
        self.optional(name)
    }

    pub fn string(&self, name: &str) -> Result<String> {
        required(self.optional_string(name)?, name)
    }

    pub fn optional_bytes(&self, name: &str) -> Result<Option<&[u8]>> {
        self.optional(name)
    }

    pub fn bytes(&self, name: &str) -> Result<&[u8]> {
        required(self.optional_bytes(name)?, name)
    }

    /// Reads a media type and its bytes from two columns. It is `None` if either is NULL.
    pub fn optional_content(&self, media_type: &str, bytes: &str) -> Result<Option<Content>> {
        let parts = self.optional_string(media_type)?.zip(self.optional_bytes(bytes)?);
        Ok(parts.map(|(media_type, bytes)| Content::new(media_type, bytes.to_vec())))
    }

    pub fn content(&self, media_type: &str, bytes: &str) -> Result<Content> {
        required(self.optional_content(media_type, bytes)?, bytes)
    }

    pub fn key(&self, name: &str) -> Result<Key> {
        self.integer(name).map(Key)
    }

    pub fn position(&self, name: &str) -> Result<Position> {
        self.integer(name).map(Position)
    }

    /// Reads the columns `registry_position` and `registry_stamp`.
    pub fn registry_version(&self) -> Result<RegistryVersion> {
        Ok(RegistryVersion { position: self.position("registry_position")?, stamp: self.integer("registry_stamp")? })
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.integer(name)? == 1)
    }

    /// Reads a count or a size into a narrower or unsigned type.
    pub fn amount<T: TryFrom<i64>>(&self, name: &str) -> Result<T> {
        self.integer(name)?.try_into().map_err(|_| Error::internal(format!("the column `{name}` is out of range")))
    }

    pub fn optional_parsed<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>> {
        self.optional_text(name)?.map(|text| text.parse().map_err(Error::internal)).transpose()
    }

    pub fn parsed<T: FromStr<Err = Error>>(&self, name: &str) -> Result<T> {
        required(self.optional_parsed(name)?, name)
    }

    pub fn optional_time(&self, name: &str) -> Result<Option<Timestamp>> {
        self.optional_integer(name)?.map(|time| Timestamp::from_millisecond(time).map_err(Error::internal)).transpose()
    }

    pub fn time(&self, name: &str) -> Result<Timestamp> {
        required(self.optional_time(name)?, name)
    }

    /// Reads a number of milliseconds. A negative number reads as zero.
    pub fn duration(&self, name: &str) -> Result<Duration> {
        Ok(Duration::from_millis(self.integer(name)?.try_into().unwrap_or(0)))
    }

    /// Reads the HTTP status in the column `status`.
    pub fn status(&self) -> Result<Option<u16>> {
        self.optional_integer("status")?.map(|_| self.amount("status")).transpose()
    }

    /// Reads the column `priority`.
    pub fn priority(&self) -> Result<Priority> {
        self.integer("priority")?.to_string().parse().map_err(Error::internal)
    }

    /// Reads the column `label`.
    pub fn label(&self) -> Result<Label> {
        Label::from_json(self.text("label")?).map_err(Error::internal)
    }
}
