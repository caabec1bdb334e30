//! A queue's own row: who posts it, and how long its endpoint is held. Senders settle their turns here.

use std::time::Duration;

use sqlx::{AnyConnection, Row};

use super::sql::{Columns, for_rows, listed, query, values};
use super::{LogWriter, Store, attempts};
use crate::model::{Attempt, Key, Label, Position, Result, now};

/// With the sweep, a dead gateway's queues are taken over within 30 seconds.
pub const LEASE_DURATION: Duration = Duration::from_secs(25);

/// What came of a turn at an endpoint.
pub struct Settlement {
    pub consumer: Key,
    /// That of the consumer whose endpoint was tried. What an earlier endpoint answered does not hold a later one.
    pub version: Position,
    pub lease: LeaseAction,
    pub delivered: Vec<Position>,
    pub attempts: Vec<Attempt>,
    /// This and the next two need [`LeaseAction::Renew`].
    pub failed: Option<FailedBatch>,
    pub backoff: Option<Backoff>,
    /// The endpoint's failures in a row, if that has changed.
    pub failures: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LeaseAction {
    Keep,
    /// Or take it, if nobody has it.
    Renew,
    Release,
}

#[derive(Clone, Copy)]
pub enum Backoff {
    For(Duration),
    Disabled,
}

pub struct FailedBatch {
    pub positions: Vec<Position>,
    /// They become dead letters.
    pub is_dead: bool,
    pub reason: String,
}

pub struct EndpointState {
    /// How long its endpoint is still held. A disabled one is held for ever.
    pub pause: Duration,
    pub failures: u32,
}

pub struct QueueRow {
    pub pause: Duration,
    pub is_disabled: bool,
    pub dropped: u64,
    pub dropped_label: Label,
    /// The last that told of `dropped`.
    pub notice: Option<Position>,
}

impl Settlement {
    pub fn new(consumer: Key) -> Self {
        let delivered = Vec::new();
        let attempts = Vec::new();
        Self {
            consumer,
            version: Position::default(),
            lease: LeaseAction::Keep,
            delivered,
            attempts,
            failed: None,
            backoff: None,
            failures: None,
        }
    }

    /// `None` if another gateway holds the queue, or it is gone.
    async fn renew(&self, connection: &mut AnyConnection, holder: &str) -> Result<Option<EndpointState>> {
        let sql = "UPDATE queues SET holder = $2, leased_until = (SELECT ms FROM clock) + $3,
                not_before = CASE WHEN version = $4 THEN COALESCE((SELECT ms FROM clock) + $5, not_before) ELSE not_before END,
                disabled = CASE WHEN version = $4 AND $6 = 1 THEN 1 ELSE disabled END,
                failures = CASE WHEN version = $4 THEN COALESCE($7, failures) ELSE failures END
            WHERE consumer = $1 AND pushes = 1 AND (holder = $2 OR leased_until <= (SELECT ms FROM clock))
            RETURNING not_before - (SELECT ms FROM clock) AS pause, disabled, failures";
        let pause = if let Some(Backoff::For(pause)) = self.backoff { Some(pause) } else { None };
        let is_disabled = matches!(self.backoff, Some(Backoff::Disabled));
        let parameters = values![
            self.consumer,
            holder,
            LEASE_DURATION,
            self.version,
            pause,
            is_disabled,
            self.failures.map(i64::from)
        ];
        let Some(row) = query(sql, parameters).fetch_all(&mut *connection).await?.pop() else { return Ok(None) };
        if let Some(FailedBatch { positions, is_dead, reason }) = &self.failed {
            let sql = "UPDATE notifications SET attempts = attempts + 1, failed = $1, reason = $2 WHERE failed IS NULL AND position IN";
            for_rows(connection, sql, &values![is_dead.then(now), reason.as_str()], listed(positions.iter().copied()))
                .await?;
        }
        let pause = if row.flag("disabled")? { Duration::MAX } else { row.duration("pause")? };
        Ok(Some(EndpointState { pause, failures: row.amount("failures")? }))
    }
}

pub(super) async fn enable(connection: &mut AnyConnection, consumer: Key) -> Result<()> {
    let sql = "UPDATE queues SET not_before = 0, disabled = 0, failures = 0 WHERE consumer = $1";
    query(sql, values![consumer]).execute(connection).await?;
    Ok(())
}

async fn queue_row(connection: &mut AnyConnection, consumer: Key) -> Result<QueueRow> {
    let sql =
        "SELECT not_before - ms AS pause, disabled, dropped, label, notice FROM queues, clock WHERE consumer = $1";
    let row = query(sql, values![consumer]).fetch_one(connection).await?;
    Ok(QueueRow {
        pause: row.duration("pause")?,
        is_disabled: row.flag("disabled")?,
        dropped: row.amount("dropped")?,
        dropped_label: row.label()?,
        notice: row.try_get::<Option<i64>, _>("notice")?.map(Position),
    })
}

impl LogWriter {
    pub(super) async fn open_queue(&mut self, consumer: Key, version: Position, pushes: bool) -> Result<()> {
        if pushes && version.0 != consumer.0 {
            // What was pulled and not acknowledged keeps its place in the order.
            let sql =
                "UPDATE notifications SET leased_until = 0, streamed = NULL WHERE consumer = $1 AND failed IS NULL
                AND leased_until > 0 AND EXISTS (SELECT 1 FROM queues WHERE consumer = $1 AND pushes = 0)";
            query(sql, values![consumer]).execute(&mut *self.transaction).await?;
        }
        let sql = "INSERT INTO queues (consumer, version, pushes) VALUES ($1, $2, $3)
                   ON CONFLICT (consumer) DO UPDATE SET version = excluded.version, pushes = excluded.pushes";
        query(sql, values![consumer, version, pushes]).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Ends a pause, and takes up a disabled endpoint again.
    pub async fn enable_queue(&mut self, consumer: Key) -> Result<()> {
        enable(&mut self.transaction, consumer).await
    }

    pub(super) async fn delete_queue(&mut self, consumer: Key) -> Result<()> {
        for sql in [
            "DELETE FROM queues WHERE consumer = $1",
            "DELETE FROM notifications WHERE consumer = $1 AND failed IS NULL",
            "DELETE FROM notifications WHERE consumer = $1 AND failed IS NOT NULL",
            "DELETE FROM attempts WHERE consumer = $1",
        ] {
            query(sql, values![consumer]).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    pub async fn queue_row(&mut self, consumer: Key) -> Result<QueueRow> {
        queue_row(&mut self.transaction, consumer).await
    }

    pub async fn record_dropped(
        &mut self,
        consumer: Key,
        total: u64,
        label: &Label,
        notice: Option<Position>,
    ) -> Result<()> {
        let sql = "UPDATE queues SET dropped = $2, label = $3, notice = $4 WHERE consumer = $1";
        query(sql, values![consumer, total.cast_signed(), label, notice]).execute(&mut *self.transaction).await?;
        Ok(())
    }
}

impl Store {
    pub async fn queue_row(&self, consumer: Key) -> Result<QueueRow> {
        queue_row(&mut *self.readers.acquire().await?, consumer).await
    }

    /// As [`LogWriter::enable_queue`].
    pub async fn enable_queue(&self, consumer: Key) -> Result<()> {
        enable(&mut *self.writers.acquire().await?, consumer).await
    }

    /// The queues with something to post that no other gateway holds, and whose pause ends within `soon`.
    pub async fn queues_due(&self, holder: &str, soon: Duration) -> Result<Vec<Key>> {
        let sql = "SELECT consumer FROM queues q, clock
            WHERE pushes = 1 AND disabled = 0 AND not_before <= ms + $2 AND (holder = $1 OR q.leased_until <= ms) AND EXISTS (
                SELECT 1 FROM notifications n WHERE n.consumer = q.consumer AND failed IS NULL AND (expires IS NULL OR expires > $3))";
        let rows = query(sql, values![holder, soon, now()]).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.key("consumer")).collect()
    }

    /// Records turns in one transaction. Gives a state for each whose lease it has renewed.
    pub async fn settle(&self, settlements: &[Settlement], holder: &str) -> Result<Vec<Option<EndpointState>>> {
        let mut transaction = self.begin().await?;
        let mut states = Vec::new();
        for settlement in settlements {
            states.push(match settlement.lease {
                LeaseAction::Keep => None,
                LeaseAction::Renew => settlement.renew(&mut transaction, holder).await?,
                LeaseAction::Release => {
                    let sql = "UPDATE queues SET holder = NULL, leased_until = 0 WHERE consumer = $1 AND holder = $2";
                    query(sql, values![settlement.consumer, holder]).execute(&mut *transaction).await.map(|_| None)?
                }
            });
        }
        let delivered = settlements.iter().flat_map(|settlement| settlement.delivered.iter().copied());
        for_rows(&mut transaction, "DELETE FROM notifications WHERE position IN", &[], listed(delivered)).await?;
        let made: Vec<_> =
            settlements.iter().flat_map(|it| it.attempts.iter().map(|attempt| (it.consumer, attempt))).collect();
        attempts::append(&mut transaction, &made).await?;
        transaction.commit().await?;
        Ok(states)
    }
}
