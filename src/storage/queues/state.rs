//! A queue's own row: creating and deleting it, enabling its endpoint, and counting what was dropped from it.

use std::time::Duration;

use super::chunks::Lanes;
use super::entry::QueueEntry;
use super::rewrite::{Edit, edit_lanes};
use crate::model::{Key, Label, Position, Result};
use crate::storage::backend::{Connection, query, values};
use crate::storage::{LogWriter, Store};

/// The state of a queue, apart from its notifications.
pub struct QueueRow {
    /// How long its endpoint's backoff still lasts.
    pub pause: Duration,
    pub is_disabled: bool,
    /// How many notifications have been dropped from it.
    pub dropped: u64,
    /// The label that `dropped` is under.
    pub dropped_label: Label,
    /// The position of the last notice that reported `dropped`.
    pub notice: Option<Position>,
}

pub(super) async fn enable_queue(connection: &mut Connection, consumer: Key) -> Result<()> {
    let sql = "UPDATE queues SET not_before = 0, disabled = 0, failures = 0 WHERE consumer = $1";
    query(sql, values![consumer]).execute(connection).await?;
    Ok(())
}

async fn queue_row(connection: &mut Connection, consumer: Key) -> Result<QueueRow> {
    let sql =
        "SELECT not_before - ms AS pause, disabled, dropped, label, notice FROM queues, clock WHERE consumer = $1";
    let row = query(sql, values![consumer]).fetch_one(connection).await?;
    Ok(QueueRow {
        pause: row.duration("pause")?,
        is_disabled: row.flag("disabled")?,
        dropped: row.amount("dropped")?,
        dropped_label: row.label()?,
        notice: row.optional_integer("notice")?.map(Position),
    })
}

impl LogWriter {
    /// Creates a consumer's queue, or updates it for a new `version` of the consumer. `pushes` says whether the
    /// consumer has an endpoint. A consumer's key is the position of its first version.
    pub(in crate::storage) async fn open_queue(
        &mut self,
        consumer: Key,
        version: Position,
        pushes: bool,
    ) -> Result<()> {
        if version.0 != consumer.0 {
            self.lock_queues(vec![consumer]).await?;
            let was_pulled = query("SELECT consumer FROM queues WHERE consumer = $1 AND pushes = 0", values![consumer]);
            // If a pull consumer gets an endpoint, what it has pulled and not acknowledged returns to its place in the
            // order.
            if pushes && was_pulled.fetch_optional(&mut self.transaction).await?.is_some() {
                self.end_leases(consumer).await?;
            }
        }
        let sql = "INSERT INTO queues (consumer, version, pushes) VALUES ($1, $2, $3)
                   ON CONFLICT (consumer) DO UPDATE SET version = excluded.version, pushes = excluded.pushes";
        query(sql, values![consumer, version, pushes]).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// Ends any backoff, and enables a disabled endpoint.
    pub async fn enable_queue(&mut self, consumer: Key) -> Result<()> {
        self.lock_queues(vec![consumer]).await?;
        enable_queue(&mut self.transaction, consumer).await
    }

    /// Returns all of a queue's leased notifications to their places.
    pub async fn end_leases(&mut self, consumer: Key) -> Result<()> {
        self.lock_queues(vec![consumer]).await?;
        let release = |entry: &mut QueueEntry| {
            if entry.progress.leased_until == 0 {
                return Edit::Unchanged;
            }
            entry.progress.leased_until = 0;
            entry.progress.streamed = None;
            Edit::Changed
        };
        edit_lanes(&mut self.transaction, consumer, Lanes::BACKLOG, release).await
    }

    pub(in crate::storage) async fn delete_queue(&mut self, consumer: Key) -> Result<()> {
        self.lock_queues(vec![consumer]).await?;
        for sql in [
            "DELETE FROM queues WHERE consumer = $1",
            "DELETE FROM chunks WHERE consumer = $1",
            "DELETE FROM notification_data WHERE consumer = $1",
            "DELETE FROM attempts WHERE consumer = $1",
        ] {
            query(sql, values![consumer]).execute(&mut self.transaction).await?;
        }
        Ok(())
    }

    pub async fn queue_row(&mut self, consumer: Key) -> Result<QueueRow> {
        queue_row(&mut self.transaction, consumer).await
    }

    /// Stores the new total of dropped notifications, with its label and the notice that reports it.
    pub async fn record_dropped(
        &mut self,
        consumer: Key,
        total: u64,
        label: &Label,
        notice: Option<Position>,
    ) -> Result<()> {
        let sql = "UPDATE queues SET dropped = $2, label = $3, notice = $4 WHERE consumer = $1";
        query(sql, values![consumer, total.cast_signed(), label, notice]).execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl Store {
    pub async fn queue_row(&self, consumer: Key) -> Result<QueueRow> {
        queue_row(&mut self.readers.acquire().await?, consumer).await
    }

    /// Ends any backoff, and enables a disabled endpoint.
    pub async fn enable_queue(&self, consumer: Key) -> Result<()> {
        let mut transaction = self.writers.begin().await?;
        enable_queue(&mut transaction, consumer).await?;
        transaction.commit().await
    }
}
