//! The log's lock and its positions.

use std::sync::Arc;

use sqlx::{Any, Transaction};

use super::sql::{Columns, query, values};
use super::{Dialect, EncryptionKey, Store};
use crate::model::{Position, Result};

/// A transaction that holds the log's lock. Dropping it writes nothing.
pub struct LogWriter {
    pub(super) transaction: Transaction<'static, Any>,
    pub(super) position: Position,
    pub(super) registry_position: Position,
    pub(super) key: Arc<EncryptionKey>,
    /// On Postgres, the number by which this process knows its own hints.
    pub(super) hinting: Option<i64>,
}

impl Store {
    pub async fn lock_log(&self) -> Result<LogWriter> {
        let mut transaction = self.begin().await?;
        let sql = match self.dialect {
            Dialect::Sqlite => "SELECT position, registry_position FROM log_head",
            Dialect::Postgres => "SELECT position, registry_position FROM log_head FOR UPDATE",
        };
        let head = query(sql, []).fetch_one(&mut *transaction).await?;
        let position = head.position("position")?;
        let registry_position = head.position("registry_position")?;
        Ok(LogWriter {
            transaction,
            position,
            registry_position,
            key: Arc::clone(&self.key),
            hinting: self.hints.as_ref().map(|(_, own)| *own),
        })
    }

    /// Where the registry last changed.
    pub async fn registry_position(&self) -> Result<Position> {
        let head = query("SELECT registry_position FROM log_head", []).fetch_one(&self.readers).await?;
        head.position("registry_position")
    }
}

impl LogWriter {
    pub fn registry_position(&self) -> Position {
        self.registry_position
    }

    pub fn next_position(&mut self) -> Position {
        self.position.0 += 1;
        self.position
    }

    pub async fn commit(mut self) -> Result<()> {
        query(
            "UPDATE log_head SET position = $1, registry_position = $2",
            values![self.position, self.registry_position],
        )
        .execute(&mut *self.transaction)
        .await?;
        Ok(self.transaction.commit().await?)
    }
}
