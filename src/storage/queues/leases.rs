//! The lease that lets one gateway push a queue, and the settlement of what its sender has done.
//!
//! A sender takes the lease before it posts to the queue's endpoint, and renews it with later [`Settlement`]s. Another
//! gateway can take the lease once it has run out. The endpoint's backoff is stored with the lease, so it outlasts a
//! restart or a takeover.

use std::time::Duration;

use super::attempts;
use crate::model::{Attempt, Key, Position, Result, now};
use crate::storage::Store;
use crate::storage::backend::{Connection, execute_batched, in_list, query, values};

/// How long the lease on a queue or a link lasts. With delivery's sweep, a dead gateway's queues are taken over within
/// 30 seconds.
pub const LEASE_DURATION: Duration = Duration::from_secs(25);

/// What a sender has to record of its work on one queue.
pub struct Settlement {
    pub consumer: Key,
    /// The version of the consumer whose endpoint was tried. If the consumer has been replaced since, `backoff` and
    /// `failures` are ignored, as they say nothing about the new endpoint.
    pub version: Position,
    pub lease: LeaseAction,
    /// The notifications to delete.
    pub delivered: Vec<Position>,
    pub attempts: Vec<Attempt>,
    /// This field and the next two take effect only with [`LeaseAction::Renew`], and only if the renewal succeeds.
    pub failed: Option<FailedBatch>,
    pub backoff: Option<Backoff>,
    /// How many times in a row the endpoint has failed, if that number has changed.
    pub failures: Option<u32>,
}

/// What a settlement does with the queue's lease.
#[derive(Clone, Copy, PartialEq)]
pub enum LeaseAction {
    Keep,
    /// Extends the lease, or takes it if no gateway has it.
    Renew,
    Release,
}

/// How long an endpoint is left alone after a failure.
#[derive(Clone, Copy)]
pub enum Backoff {
    For(Duration),
    /// Until the queue is enabled again.
    Disabled,
}

/// The notifications of a request that failed.
pub struct FailedBatch {
    pub positions: Vec<Position>,
    /// Whether they become dead letters. Otherwise they stay in the backlog, to be retried.
    pub is_dead: bool,
    pub reason: String,
}

/// What a sender learns of its endpoint when it renews the lease.
pub struct EndpointState {
    /// How long the backoff still lasts. For a disabled endpoint it is [`Duration::MAX`].
    pub pause: Duration,
    /// How many times in a row the endpoint has failed.
    pub failures: u32,
}

impl Settlement {
    /// A settlement that records nothing.
    pub fn new(consumer: Key) -> Self {
        Self {
            consumer,
            version: Position::default(),
            lease: LeaseAction::Keep,
            delivered: Vec::new(),
            attempts: Vec::new(),
            failed: None,
            backoff: None,
            failures: None,
        }
    }

    /// Takes or extends the lease, and records the failure and the backoff. Returns `None`, and changes nothing, if
    /// another gateway holds the lease, or if the queue is deleted or has no endpoint.
    async fn renew(&self, connection: &mut Connection, holder: &str) -> Result<Option<EndpointState>> {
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
            let positions = in_list(positions.iter().copied());
            execute_batched(connection, sql, &values![is_dead.then(now), reason.as_str()], positions).await?;
        }
        let pause = if row.flag("disabled")? { Duration::MAX } else { row.duration("pause")? };
        Ok(Some(EndpointState { pause, failures: row.amount("failures")? }))
    }
}

impl Store {
    /// The queues that have something to push, that no other gateway holds, and whose backoff ends within `soon`.
    pub async fn queues_due(&self, holder: &str, soon: Duration) -> Result<Vec<Key>> {
        let sql = "SELECT consumer FROM queues q, clock
            WHERE pushes = 1 AND disabled = 0 AND not_before <= ms + $2 AND (holder = $1 OR q.leased_until <= ms) AND EXISTS (
                SELECT 1 FROM notifications n WHERE n.consumer = q.consumer AND failed IS NULL AND (expires IS NULL OR expires > $3))";
        let rows = query(sql, values![holder, soon, now()]).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.key("consumer")).collect()
    }

    /// Records settlements in one transaction. Returns one item for each, which is `Some` if it has renewed its lease.
    pub async fn settle(&self, settlements: &[Settlement], holder: &str) -> Result<Vec<Option<EndpointState>>> {
        let mut transaction = self.writers.begin().await?;
        let mut states = Vec::new();
        for settlement in settlements {
            states.push(match settlement.lease {
                LeaseAction::Keep => None,
                LeaseAction::Renew => settlement.renew(&mut transaction, holder).await?,
                LeaseAction::Release => {
                    let sql = "UPDATE queues SET holder = NULL, leased_until = 0 WHERE consumer = $1 AND holder = $2";
                    query(sql, values![settlement.consumer, holder]).execute(&mut transaction).await.map(|_| None)?
                }
            });
        }
        let delivered = settlements.iter().flat_map(|settlement| settlement.delivered.iter().copied());
        execute_batched(&mut transaction, "DELETE FROM notifications WHERE position IN", &[], in_list(delivered))
            .await?;
        let attempts: Vec<_> =
            settlements.iter().flat_map(|it| it.attempts.iter().map(|attempt| (it.consumer, attempt))).collect();
        attempts::append(&mut transaction, &attempts).await?;
        transaction.commit().await?;
        Ok(states)
    }
}
