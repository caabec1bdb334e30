//! The handles through which queued notifications are read.

use std::ops::{Deref, DerefMut};

use crate::model::{Key, Result};
use crate::storage::Store;
use crate::storage::backend::Connection;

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

    /// Takes a connection for reading one consumer's queue. Drop it before waiting for anything else.
    pub async fn reader(&self, consumer: Key) -> Result<QueueReader> {
        Ok(QueueReader { connection: self.store.readers.acquire().await?, consumer })
    }

    /// Begins a transaction on one consumer's queue.
    pub async fn begin(&self, consumer: Key) -> Result<QueueTransaction> {
        Ok(QueueTransaction(QueueReader { connection: self.store.writers.begin().await?, consumer }))
    }
}

/// A connection that reads one queue.
pub struct QueueReader {
    pub(super) connection: Connection,
    pub(super) consumer: Key,
}

/// A transaction on one queue, which also reads it as a [`QueueReader`] does. Dropping it rolls back.
pub struct QueueTransaction(QueueReader);

impl QueueTransaction {
    pub async fn commit(self) -> Result<()> {
        self.0.connection.commit().await
    }

    pub async fn rollback(self) -> Result<()> {
        self.0.connection.rollback().await
    }
}

impl Deref for QueueTransaction {
    type Target = QueueReader;

    fn deref(&self) -> &QueueReader {
        &self.0
    }
}

impl DerefMut for QueueTransaction {
    fn deref_mut(&mut self) -> &mut QueueReader {
        &mut self.0
    }
}
