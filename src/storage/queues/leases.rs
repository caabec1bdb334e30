//! The lease that lets one gateway push a queue, and the settlement of what its sender has done.
//!
//! A sender takes the lease before it posts to the queue's endpoint, and renews it with later [`Settlement`]s. Another
//! gateway can take the lease once it has run out. The endpoint's backoff is stored with the lease, so it outlasts a
//! restart or a takeover.

use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::attempts;
use super::chunks::Lanes;
use super::entry::QueueEntry;
use super::intake::distribute_all;
use super::rewrite::{Edit, edit_at, lock_queues};
use crate::model::{Attempt, DeliveryRecord, Key, Label, Position, Result, Timestamp, now};
use crate::storage::Store;
use crate::storage::backend::{Connection, Durability, Row, execute_batched, fetch_batched, in_list, query, values};
use crate::storage::deliveries::append_records;

/// How long the lease on a queue or a link lasts. With delivery's sweep, a dead gateway's queues are taken over within
/// 30 seconds.
pub const LEASE_DURATION: Duration = Duration::from_secs(25);

/// What the senders of a gateway have to record of their work.
#[derive(Default)]
pub struct Settlements {
    /// The notifications to delete, each with its queue.
    pub delivered: Vec<(Key, Position)>,
    /// The entries for the attempt log.
    pub attempts: Vec<(Key, Attempt)>,
    pub records: Vec<DeliveryRecord>,
    pub of_queues: Vec<Settlement>,
}

/// What a sender has to record of its queue's lease, and of the failures of its endpoint.
pub struct Settlement {
    pub consumer: Key,
    /// The version of the consumer whose endpoint was tried. If the consumer has been replaced since, `backoff` and
    /// `failures` are ignored, as they say nothing about the new endpoint.
    pub version: Position,
    pub lease: LeaseAction,
    /// This field and those after it take effect only with [`LeaseAction::Renew`], and only if the renewal succeeds.
    pub failed: Vec<Failure>,
    /// A notification that was delivered ahead of the `failed`. It leaves the backlog with them or not at all, so that
    /// they are never the last to be sent.
    pub delivered_probe: Option<Position>,
    pub backoff: Option<Backoff>,
    /// How many times in a row the endpoint has failed, if that number has changed.
    pub failures: Option<u32>,
}

/// What a settlement does with the queue's lease.
#[derive(Clone, Copy, PartialEq)]
pub enum LeaseAction {
    /// Extends the lease, or takes it if no gateway has it.
    Renew,
    Release,
}

/// How long an endpoint is left alone after a failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backoff {
    For(Duration),
    /// Until the queue is enabled again.
    Disabled,
}

/// Notifications that could not be delivered.
pub struct Failure {
    pub positions: Vec<Position>,
    pub count: FailureCount,
    /// Whether they become dead letters. Otherwise they stay in the backlog, to be retried.
    pub is_dead: bool,
    pub reason: String,
    /// The join of their labels.
    pub label: Label,
}

/// What a failure adds to its notifications' counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureCount {
    Attempt,
    /// An attempt that also counts towards the consumer's `max_attempts`.
    ServerError,
    /// Nothing, as their last attempt has been counted already.
    Nothing,
}

impl Failure {
    fn apply(&self, entry: &mut QueueEntry) {
        entry.progress.attempts += u32::from(self.count != FailureCount::Nothing);
        entry.progress.server_errors += u32::from(self.count == FailureCount::ServerError);
        entry.progress.reason = Some(self.reason.clone());
        if self.is_dead {
            entry.fail(now(), &self.reason);
        }
    }
}

/// What a sender learns of its endpoint when it renews the lease.
#[derive(Clone, Copy)]
pub struct EndpointState {
    /// How long the backoff still lasts. For a disabled endpoint it is [`Duration::MAX`].
    pub pause: Duration,
    /// How many times in a row the endpoint has failed.
    pub failures: u32,
}

impl EndpointState {
    fn decode(row: &Row) -> Result<(Key, Self)> {
        let pause = if row.flag("disabled")? { Duration::MAX } else { row.duration("pause")? };
        Ok((row.key("consumer")?, Self { pause, failures: row.amount("failures")? }))
    }
}

/// The queues that have something to push.
pub struct DueQueues {
    /// Each with the position of its oldest notification.
    pub queues: Vec<(Key, Position)>,
    /// How far the log had got when they were looked up.
    pub as_of: Position,
}

impl Settlement {
    /// A settlement that only takes or renews the lease.
    pub fn new(consumer: Key) -> Self {
        Self {
            consumer,
            version: Position::default(),
            lease: LeaseAction::Renew,
            failed: Vec::new(),
            delivered_probe: None,
            backoff: None,
            failures: None,
        }
    }

    /// Whether it records anything beside the lease.
    pub fn has_changes(&self) -> bool {
        !self.failed.is_empty() || self.backoff.is_some() || self.failures.is_some()
    }

    /// Records the endpoint's failures, and its backoff unless a longer one holds. It does nothing if another gateway
    /// holds the lease.
    async fn write_endpoint_state(&self, connection: &mut Connection, holder: &str) -> Result<()> {
        let sql = "UPDATE queues SET
                not_before = CASE WHEN (SELECT ms FROM clock) + $4 > not_before THEN (SELECT ms FROM clock) + $4 ELSE not_before END,
                disabled = CASE WHEN $5 = 1 THEN 1 ELSE disabled END, failures = COALESCE($6, failures)
            WHERE consumer = $1 AND version = $3 AND pushes = 1 AND (holder = $2 OR leased_until <= (SELECT ms FROM clock))";
        let pause = if let Some(Backoff::For(pause)) = self.backoff { Some(pause) } else { None };
        let is_disabled = matches!(self.backoff, Some(Backoff::Disabled));
        let parameters = values![self.consumer, holder, self.version, pause, is_disabled, self.failures.map(i64::from)];
        query(sql, parameters).execute(connection).await?;
        Ok(())
    }
}

/// Writes the leases and the endpoints' states, and returns the states of the queues whose leases were taken or
/// extended. Those exclude a queue whose lease another gateway holds, and one that is deleted or has no endpoint.
async fn write_leases(
    connection: &mut Connection,
    settlements: &[Settlement],
    holder: &str,
) -> Result<HashMap<Key, EndpointState>> {
    let those_that = |action| settlements.iter().filter(move |it| it.lease == action);
    for settlement in those_that(LeaseAction::Renew).filter(|it| it.backoff.is_some() || it.failures.is_some()) {
        settlement.write_endpoint_state(connection, holder).await?;
    }
    let sql = "UPDATE queues SET holder = $1, leased_until = (SELECT ms FROM clock) + $2
        WHERE pushes = 1 AND (holder = $1 OR leased_until <= (SELECT ms FROM clock)) AND consumer IN {}
        RETURNING consumer, not_before - (SELECT ms FROM clock) AS pause, disabled, failures";
    let renewed = in_list(those_that(LeaseAction::Renew).map(|it| it.consumer));
    let states =
        fetch_batched(connection, sql, &values![holder, LEASE_DURATION], renewed, EndpointState::decode).await?;

    // A sender that ends may have asked for a renewal just before, so this comes last.
    let sql = "UPDATE queues SET holder = NULL, leased_until = 0 WHERE holder = $1 AND consumer IN";
    let released = in_list(those_that(LeaseAction::Release).map(|it| it.consumer));
    execute_batched(connection, sql, &values![holder], released).await?;
    Ok(states.into_iter().collect())
}

impl Store {
    /// The queues that have something to push, that no other gateway holds, and whose backoff ends within `soon`.
    pub async fn queues_due(&self, holder: &str, soon: Duration) -> Result<DueQueues> {
        let as_of = self.distribute().await?.distributed;
        let sql = "SELECT consumer, (
                SELECT MIN((SELECT c.position FROM chunks c
                    WHERE c.consumer = q.consumer AND lane = lanes.column1 AND (last_expiry IS NULL OR last_expiry > $3)
                    ORDER BY c.position LIMIT 1))
                FROM (VALUES (-1), (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) lanes) AS oldest
            FROM queues q, clock
            WHERE pushes = 1 AND disabled = 0 AND not_before <= ms + $2 AND (holder = $1 OR q.leased_until <= ms) AND (
                SELECT c.position FROM chunks c
                WHERE c.consumer = q.consumer AND lane <= $4 AND (last_expiry IS NULL OR last_expiry > $3) LIMIT 1) IS NOT NULL";
        let rows = query(sql, values![holder, soon, now(), Lanes::BACKLOG.last]).fetch_all(&self.readers).await?;
        let queues =
            rows.iter().map(|row| Ok((row.key("consumer")?, row.position("oldest")?))).collect::<Result<_>>()?;
        Ok(DueQueues { queues, as_of })
    }

    /// If a queue's last sender died while its endpoint was taking notifications, a time by which it was dead. Its last
    /// deliveries may be unrecorded. `holder` is this gateway, which has `started` at a time, and has no sender on the queue.
    pub async fn lost_sender(&self, consumer: Key, holder: &str, started: Timestamp) -> Result<Option<Timestamp>> {
        let sql = "SELECT CASE WHEN holder = $2 THEN $3 ELSE leased_until END AS time FROM queues, clock
            WHERE consumer = $1 AND failures = 0 AND not_before <= ms AND (holder = $2 OR (holder IS NOT NULL AND leased_until <= ms))";
        let row = query(sql, values![consumer, holder, started]).fetch_optional(&self.readers).await?;
        row.map(|row| row.time("time")).transpose()
    }

    /// Records settlements in one transaction. Returns one item for each of `of_queues`, which is `Some` if it has
    /// renewed its lease.
    pub async fn settle(
        &self,
        Settlements { delivered, attempts, records, of_queues }: &Settlements,
        holder: &str,
        durability: Durability,
    ) -> Result<Vec<Option<EndpointState>>> {
        let mut transaction = self.writers.begin_with(durability).await?;
        let mut delivered: HashSet<_> = delivered.iter().copied().collect();
        distribute_all(&mut transaction, &mut delivered).await?;

        let renewed = write_leases(&mut transaction, of_queues, holder).await?;
        let mut failed = HashMap::<(Key, Position), Vec<&Failure>>::new();
        for settlement in of_queues.iter().filter(|it| renewed.contains_key(&it.consumer)) {
            for failure in &settlement.failed {
                for position in &failure.positions {
                    failed.entry((settlement.consumer, *position)).or_default().push(failure);
                }
            }
            delivered.extend(settlement.delivered_probe.map(|it| (settlement.consumer, it)));
        }

        let edited: Vec<_> = delivered.iter().chain(failed.keys()).copied().collect();
        lock_queues(&mut transaction, edited.iter().map(|(consumer, _)| *consumer).collect()).await?;
        let edit = |entry: &mut QueueEntry| match failed.get(&(entry.consumer, entry.position())) {
            Some(_) if entry.is_dead() => Edit::Unchanged,
            Some(failures) => {
                failures.iter().for_each(|failure| failure.apply(entry));
                Edit::Changed
            }
            None => Edit::Removed,
        };
        edit_at(&mut transaction, edited, edit).await?;
        attempts::append(&mut transaction, attempts).await?;
        append_records(&mut transaction, records).await?;
        transaction.commit().await?;
        Ok(of_queues.iter().map(|it| renewed.get(&it.consumer).copied()).collect())
    }
}
