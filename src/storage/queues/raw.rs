//! The handles through which queued notifications are read.

use std::ops::{Deref, DerefMut};

use super::intake::QueueView;
use crate::model::{Key, Result};
use crate::storage::Store;
use crate::storage::backend::{Connection, Dialect, Durability, query, values};

/// Reads and consumes the notifications of any queue, without checking who may see them.
///
/// Opening a database makes one, and there is no way to make or clone another. `broker::queues` keeps it private, so
/// all other code gets notifications only after their access check.
pub struct RawQueues {
    pub(super) store: Store,
}

impl RawQueues {
    pub(in crate::storage) fn new(store: Store) -> Self {
        Self { store }
    }

    /// The rest of the same database.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Takes a connection for reading one consumer's queue, with all that was committed before this call. Drop it
    /// before waiting for anything else.
    pub async fn reader(&self, consumer: Key) -> Result<QueueReader> {
        let view = self.store.distribute().await?;
        Ok(QueueReader { connection: self.store.readers.acquire().await?, consumer, view })
    }

    /// Begins a transaction on one consumer's queue, and locks the queue.
    pub async fn begin(&self, consumer: Key, durability: Durability) -> Result<QueueTransaction> {
        QueueTransaction::begin(&self.store, consumer, self.store.distribute().await?, durability).await
    }

    /// Does the same as [`Self::begin`], for a caller that has just had a look at the queue.
    pub async fn begin_after(&self, reader: QueueReader, durability: Durability) -> Result<QueueTransaction> {
        let QueueReader { connection, consumer, view } = reader;
        drop(connection);
        QueueTransaction::begin(&self.store, consumer, view, durability).await
    }
}

/// A connection that reads one queue.
pub struct QueueReader {
    pub(super) connection: Connection,
    pub(super) consumer: Key,
    pub(super) view: QueueView,
}

/// A transaction that has locked one queue, which it also reads as a [`QueueReader`] does. Dropping it rolls back.
pub struct QueueTransaction {
    reader: QueueReader,
    /// The number of the queue's latest stream, or `None` if the queue is deleted.
    pub latest_stream: Option<i64>,
}

impl QueueTransaction {
    pub(super) async fn begin(store: &Store, consumer: Key, view: QueueView, durability: Durability) -> Result<Self> {
        let mut connection = store.writers.begin_with(durability).await?;
        let sql = match connection.dialect() {
            Dialect::Sqlite => "SELECT stream FROM queues WHERE consumer = $1",
            Dialect::Postgres => "SELECT stream FROM queues WHERE consumer = $1 FOR NO KEY UPDATE",
        };
        let row = query(sql, values![consumer]).fetch_optional(&mut connection).await?;
        let latest_stream = row.map(|row| row.integer("stream")).transpose()?;
        Ok(Self { reader: QueueReader { connection, consumer, view }, latest_stream })
    }

    pub async fn commit(self) -> Result<()> {
        self.reader.connection.commit().await
    }

    pub async fn rollback(self) -> Result<()> {
        self.reader.connection.rollback().await
    }
}

impl Deref for QueueTransaction {
    type Target = QueueReader;

    fn deref(&self) -> &QueueReader {
        &self.reader
    }
}

impl DerefMut for QueueTransaction {
    fn deref_mut(&mut self) -> &mut QueueReader {
        &mut self.reader
    }
}
