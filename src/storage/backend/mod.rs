//! The two database back ends, SQLite and Postgres, behind one set of types.
//!
//! [`Pool`], [`Connection`] and [`Row`] each hold one of sqlx's two native drivers. A statement is written once, with
//! `$1`, `$2`, ... for its parameters, and runs on whichever it is given:
//!
//! ```text
//! let select = query("SELECT time FROM snapshot_times WHERE source = $1", values![source]);
//! let time = select.fetch_one(&pool).await?.time("time")?;
//! ```
//!
//! That works because the schema uses only three column types: 64-bit integers, text and bytes. A time is a count of
//! milliseconds since 1970, and a flag is 0 or 1. Where the SQL must differ, match on [`Connection::dialect`]. To use
//! a feature of one driver, such as arrays or `COPY`, add a function here that matches on [`Connection::native`].
//!
//! A [`Pool`] is shared by all tasks. A [`Connection`] belongs to one task, and runs one statement at a time.

mod batch;
mod connection;
mod deferred;
mod fence;
mod format;
mod inserts;
mod modes;
mod postgres;
mod row;
mod sqlite;
mod statement;
mod value;

pub(super) use batch::for_each;
pub use batch::{PAGE_ROWS, Page, execute_batched, fetch_batched, in_list, visit_batched};
pub use connection::{Connection, Dialect, Heartbeat, Pool, Pools, wait_for_writer};
pub use deferred::DeferredWrites;
pub use fence::{Breach, Fence};
pub use format::Opening;
pub use inserts::{Inserts, Reservation};
pub use modes::Durability;
pub use postgres::listen;
pub use row::Row;
pub use statement::{Query, query};
pub use value::Value;
pub(super) use value::values;

use crate::model::{Error, ErrorKind};

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::*;
        match error {
            Configuration(ref cause) if let Some(breach) = cause.downcast_ref::<Breach>() => (*breach).into(),
            Database(_) | Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => {
                tracing::error!(%error, "the database failed");
                Self::new(ErrorKind::Unavailable, "the database is not available; try again")
            }
            other => Self::internal(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_null_is_not_read_as_zero_or_as_empty() {
        let select = query("SELECT $1 AS absent, $2 AS empty", values![None::<i64>, &b""[..]]);
        let row = select.fetch_one(&mut Connection::in_memory().await).await.unwrap();
        assert!(row.integer("absent").is_err() && row.text("absent").is_err() && row.bytes("absent").is_err());
        assert_eq!(row.optional_integer("absent").unwrap(), None);
        assert_eq!(row.optional_bytes("empty").unwrap(), Some(&b""[..]));
    }

    #[tokio::test]
    async fn a_batch_of_any_length_reaches_every_row() {
        let connection = &mut Connection::in_memory().await;
        connection.execute_script("CREATE TEMP TABLE squares (root INTEGER, square INTEGER)").await.unwrap();
        let rows = (0..203_i64).map(|root| values![root, root * root]).collect();
        assert_eq!(execute_batched(connection, "INSERT INTO squares VALUES", &[], rows).await.unwrap(), 203);

        let sql = "SELECT square FROM squares WHERE root >= $1 AND root IN {} ORDER BY root";
        let decode = |row: &Row| row.integer("square");
        let found = fetch_batched(connection, sql, &values![100_i64], in_list(0..203_i64), decode).await.unwrap();
        assert_eq!(found, Vec::from_iter((100..203).map(|root| root * root)));
    }
}
