//! Which versions of the schema this gateway can serve.
//!
//! A gateway's *format* is the number of its last migration. It also serves a database with later migrations, as long
//! as each of those has declared in `compatible_migrations` that it may. That is what lets gateways be upgraded one at a
//! time. `CONTRIBUTING.md` has the rule for writing such a migration.

use std::time::{Duration, Instant};

use sqlx::migrate::MigrateError;

use crate::model::{Error, Result};

pub const FORMAT: i64 = 18;
/// The gateways of earlier formats do not notice a migration, and would go on writing.
const FIRST_FENCED_FORMAT: i64 = 13;
/// How long a migration waits for other connections to end, or to release their locks.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// Whether a gateway is starting, or has lost the database that it had open.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    First,
    /// An empty database is then about to be restored, and is left alone.
    Again,
}

/// What keeps a database from being migrated.
pub enum Obstacle {
    /// A gateway of an earlier format may be using it. The text says who is connected.
    Connected(String),
    /// Another transaction has a lock that the migration needs.
    Locked,
    LaterSchema,
    /// Part of the schema is missing.
    Incomplete,
    Failed(MigrateError),
}

impl From<sqlx::Error> for Obstacle {
    fn from(error: sqlx::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// Whether all gateways must be stopped before a database of this format is migrated. A new database has the format 0.
pub fn needs_full_stop(stored: i64) -> bool {
    (1..FIRST_FENCED_FORMAT).contains(&stored)
}

/// Tries a migration until it succeeds, or until it is clear that its obstacle is there to stay.
pub async fn migrate<T, F: Future<Output = Result<T, Obstacle>>>(attempt: impl Fn() -> F) -> Result<T> {
    let started = Instant::now();
    loop {
        let problem = match attempt().await {
            Ok(outcome) => return Ok(outcome),
            Err(Obstacle::Connected(_) | Obstacle::Locked) if started.elapsed() < MAX_WAIT => {
                // At random, so that gateways which start together do not keep meeting.
                tokio::time::sleep(Duration::from_millis(fastrand::u64(50..500))).await;
                continue;
            }
            Err(Obstacle::Connected(who)) => format!(
                "the database has an earlier format, and {who}; stop all gateways of the earlier version, and start this one again"
            ),
            Err(Obstacle::Locked) => {
                "cannot bring the database up to date while a long transaction holds its locks".into()
            }
            Err(Obstacle::LaterSchema) => {
                "the database was written by a later version of infod; run that version".into()
            }
            Err(Obstacle::Incomplete) => "the database is empty or only partly restored; finish its restore".into(),
            Err(Obstacle::Failed(error)) => format!("cannot bring the database up to date: {error}"),
        };
        return Err(Error::invalid(problem));
    }
}

pub fn cannot_open(error: sqlx::Error) -> Error {
    Error::invalid(format!("cannot open the database: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_the_last_migration_of_both_back_ends() {
        let migrators = [sqlx::migrate!("migrations/sqlite"), sqlx::migrate!("migrations/postgres")];
        assert_eq!(migrators.map(|migrator| migrator.iter().map(|it| it.version).max()), [Some(FORMAT); 2]);
    }
}
