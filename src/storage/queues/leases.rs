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
use crate::model::{Attempt, Key, Label, Position, Result, now};
use crate::storage::Store;
use crate::storage::backend::{Connection, Durability, query, values};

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
pub struct EndpointState {
    /// How long the backoff still lasts. For a disabled endpoint it is [`Duration::MAX`].
    pub pause: Duration,
    /// How many times in a row the endpoint has failed.
    pub failures: u32,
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

    /// Takes or extends the lease, and records the backoff unless a longer one holds. Returns `None`, and changes
    /// nothing, if another gateway holds the lease, or if the queue is deleted or has no endpoint.
    async fn renew(&self, connection: &mut Connection, holder: &str) -> Result<Option<EndpointState>> {
        let sql = "UPDATE queues SET holder = $2, leased_until = (SELECT ms FROM clock) + $3,
                not_before = CASE WHEN version = $4 AND (SELECT ms FROM clock) + $5 > not_before
                    THEN (SELECT ms FROM clock) + $5 ELSE not_before END,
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
        let pause = if row.flag("disabled")? { Duration::MAX } else { row.duration("pause")? };
        Ok(Some(EndpointState { pause, failures: row.amount("failures")? }))
    }
}

impl Store {
    /// The queues that have something to push, that no other gateway holds, and whose backoff ends within `soon`.
    pub async fn queues_due(&self, holder: &str, soon: Duration) -> Result<Vec<Key>> {
        self.distribute().await?;
        let sql = "SELECT consumer FROM queues q, clock
            WHERE pushes = 1 AND disabled = 0 AND not_before <= ms + $2 AND (holder = $1 OR q.leased_until <= ms) AND (
                SELECT c.position FROM chunks c
                WHERE c.consumer = q.consumer AND lane <= $4 AND (last_expiry IS NULL OR last_expiry > $3) LIMIT 1) IS NOT NULL";
        let rows = query(sql, values![holder, soon, now(), Lanes::BACKLOG.last]).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.key("consumer")).collect()
    }

    /// Records settlements in one transaction. Returns one item for each of `of_queues`, which is `Some` if it has
    /// renewed its lease.
    pub async fn settle(
        &self,
        Settlements { delivered, attempts, of_queues }: &Settlements,
        holder: &str,
        durability: Durability,
    ) -> Result<Vec<Option<EndpointState>>> {
        let mut transaction = self.writers.begin_with(durability).await?;
        let mut delivered: HashSet<_> = delivered.iter().copied().collect();
        distribute_all(&mut transaction, &mut delivered).await?;

        let mut states = Vec::new();
        let mut failed = HashMap::<(Key, Position), Vec<&Failure>>::new();
        for settlement in of_queues {
            let state = match settlement.lease {
                LeaseAction::Renew => settlement.renew(&mut transaction, holder).await?,
                LeaseAction::Release => {
                    let sql = "UPDATE queues SET holder = NULL, leased_until = 0 WHERE consumer = $1 AND holder = $2";
                    query(sql, values![settlement.consumer, holder]).execute(&mut transaction).await.map(|_| None)?
                }
            };
            for failure in settlement.failed.iter().filter(|_| state.is_some()) {
                for position in &failure.positions {
                    failed.entry((settlement.consumer, *position)).or_default().push(failure);
                }
            }
            delivered
                .extend(settlement.delivered_probe.filter(|_| state.is_some()).map(|it| (settlement.consumer, it)));
            states.push(state);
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
        transaction.commit().await?;
        Ok(states)
    }
}
