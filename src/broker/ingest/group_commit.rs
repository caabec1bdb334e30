//! Group commit: one task writes all that publishers have proposed since its last commit.
//!
//! A commit costs a sync to disk, whatever its size. While one is under way, new proposals wait in a channel, and the
//! next commit takes them all. So a lone request waits for nothing, and under load many requests share one sync.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use hashbrown::HashSet;
use tokio::sync::{mpsc, oneshot};

use super::basis::ReasoningBasis;
use super::lift::Lifted;
use super::publication::Publication;
use super::record_keys::keep_latest;
use super::{Accepted, Admitted};
use crate::broker::commit::{CommitLog, EventBatch, LogTransaction, RecordKeys, Turn};
use crate::engine::access::Cleared;
use crate::engine::routing::{KeysToLoad, Snapshot};
use crate::model::{Error, Key, Limits, Notification, Position, Result};
use crate::runtime::workers::Workers;
use crate::storage::{IdempotencyReceipt, MAX_INLINE_DATA_BYTES};

const MAX_GROUP_SIZE: usize = 256;
/// A group takes no further proposal once it holds this much payload.
const MAX_GROUP_BYTES: usize = 32 << 20;
/// A group with more events is written in pages, from a thread of its own.
const MAX_QUICK_EVENTS: usize = 10_000;
/// A larger group is not appended, as it gains little by that, and has much to do again if the append fails.
const MAX_APPENDED_BYTES: usize = 48 << 10;
/// Roughly what an event or a notification takes when it is stored, apart from its data.
const ITEM_BYTES: usize = 80;

/// One request's events, routed on the snapshot that admitted it.
pub struct Proposal {
    pub admitted: Admitted,
    pub lifted: Lifted,
    /// Holding it also keeps the request counted against the gateway's load until the commit.
    pub publication: Arc<Publication>,
}

/// What the commit did with one proposal.
pub enum Outcome {
    Committed(Accepted),
    /// Nothing was written, and the request must be lifted again: its [`ReasoningBasis`] has changed, a row that was
    /// skipped as unchanged has to be published after all, or an append has found that the log has moved on.
    Outdated,
}

type Reply = oneshot::Sender<Result<Outcome>>;
type Waiting = (Box<Proposal>, Reply);

/// The handle of the task, which ends when this is dropped.
pub struct GroupCommitter(mpsc::Sender<Waiting>);

impl GroupCommitter {
    pub fn start(log: Arc<CommitLog>, workers: Workers, limits: Limits) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Waiting>(MAX_GROUP_SIZE);
        tokio::spawn(async move {
            while let Some(first) = receiver.recv().await {
                let turn = log.turn().await;
                let group = gather(first, &mut receiver).await;
                // A panic then fails one group, and not every later one.
                let _ = AssertUnwindSafe(commit_group(turn, group, &workers, &limits)).catch_unwind().await;
            }
        });
        Self(sender)
    }

    pub async fn commit(&self, proposal: Box<Proposal>) -> Result<Outcome> {
        let (reply, outcome) = oneshot::channel();
        self.0.send((proposal, reply)).await.map_err(|_| Error::internal("the committer has ended"))?;
        outcome.await.map_err(|_| Error::internal("the commit was abandoned"))?
    }
}

/// Makes a group of `first` and of the proposals that are waiting behind it.
async fn gather(first: Waiting, receiver: &mut mpsc::Receiver<Waiting>) -> Vec<Waiting> {
    // Under load, more requests are ready to run. Letting them go first makes for fewer commits.
    tokio::task::yield_now().await;
    let mut bytes = first.0.bytes();
    let mut group = vec![first];
    while group.len() < MAX_GROUP_SIZE
        && bytes < MAX_GROUP_BYTES
        && let Ok(next) = receiver.try_recv()
    {
        bytes += next.0.bytes();
        group.push(next);
    }
    group
}

impl Proposal {
    fn bytes(&self) -> usize {
        self.lifted.events.iter().map(|routed| routed.event.size() + routed.event.attachment_size()).sum()
    }

    /// Whether its commit needs to read nothing, and only adds events and notifications.
    fn is_appendable(&self) -> bool {
        let is_small =
            |it: &Cleared<Notification>| it.data.made().is_none_or(|it| it.bytes.len() <= MAX_INLINE_DATA_BYTES);
        self.keyed_source().is_none()
            && self.publication.idempotency.is_none()
            && !self.lifted.fan_out.is_deferred()
            && self.lifted.events.iter().all(|routed| routed.is_plain() && routed.notifications.iter().all(is_small))
    }

    fn rough_stored_bytes(&self) -> usize {
        let notifications = self.lifted.events.iter().flat_map(|routed| &routed.notifications);
        let made: usize = notifications.map(|it| ITEM_BYTES + it.data.made().map_or(0, |made| made.bytes.len())).sum();
        self.bytes() + self.lifted.count() * ITEM_BYTES + made
    }

    fn keyed_source(&self) -> Option<Key> {
        let source = &self.admitted.source;
        source.spec.key.is_some().then_some(source.meta.key)
    }

    /// Calls `add_to`, unless `receipts` has an answer for the request's idempotency key. A new answer is added to
    /// them.
    ///
    /// The inner error refuses this request alone, and the outer one fails its whole group.
    fn add_once(
        self,
        receipts: &mut Vec<IdempotencyReceipt>,
        add_to: impl FnOnce(Self) -> Result<Outcome>,
    ) -> Result<Result<Outcome>> {
        let (source, Some(idempotency)) = (self.admitted.source.meta.key, self.publication.idempotency.clone()) else {
            return add_to(self).map(Ok);
        };
        let name = idempotency.name(source);
        if let Some(first) = receipts.iter().find(|receipt| receipt.name == name) {
            return Ok(idempotency.repeat(first).map(Outcome::Committed));
        }
        let outcome = add_to(self)?;
        if let Outcome::Committed(answer) = &outcome {
            receipts.push(idempotency.receipt(source, answer));
        }
        Ok(Ok(outcome))
    }

    /// Adds its events to the transaction, unless a registry change means that they must be lifted again.
    fn add_to(self, log: &mut LogTransaction) -> Result<Outcome> {
        let routed_at = self.admitted.snapshot.position;
        let source = &self.admitted.source;
        if routed_at != log.snapshot.position {
            // A pattern reads unchanged rows too, and those were skipped.
            let misses_rows = !self.lifted.repeats.is_empty() && log.snapshot.has_pattern_on(source);
            if misses_rows || self.admitted.basis() != ReasoningBasis::of(&log.snapshot, source) {
                return Ok(Outcome::Outdated);
            }
        }
        if self.keyed_source().is_some() {
            return self.add_records_to(log);
        }
        let Lifted { events, warnings, fan_out, .. } = self.lifted;
        let ids = log.add_events(EventBatch { events, routed_at, fan_out, record_keys: RecordKeys::None })?;
        Ok(Outcome::Committed(Accepted { ids, warnings, ..Accepted::default() }))
    }

    /// As [`Self::add_to`], for a keyed source. A snapshot also removes the records that it lacks.
    fn add_records_to(self, log: &mut LogTransaction) -> Result<Outcome> {
        let Self { admitted: Admitted { snapshot: routed_on, source, .. }, lifted, publication } = self;
        let source_key = source.meta.key;
        let count = lifted.count();
        let listed: HashSet<_> = lifted.keys().filter(|_| publication.is_snapshot).cloned().collect();
        let Lifted { mut events, repeats, warnings, fan_out, .. } = lifted;
        let stated_time = publication.parameters.time;
        let age = publication.is_snapshot.then(|| log.ledger.snapshot_age(source_key, stated_time, &events, &repeats));
        if !log.ledger.apply_repeats(source_key, &repeats, &events, age.as_ref(), &mut log.journal) {
            return Ok(Outcome::Outdated);
        }
        if publication.is_snapshot {
            keep_latest(&mut events);
        }
        let record_keys = RecordKeys::OfSource { source: source_key, snapshot: age.as_ref() };
        let ids = log.add_events(EventBatch { events, routed_at: routed_on.position, fan_out, record_keys })?;
        let mut accepted = Accepted { unchanged: count - ids.len(), ids, warnings, removed: 0 };
        if let Some(age) = age {
            let omitted = log.ledger.apply_snapshot(source_key, &age, &listed, &mut log.journal);
            if count == 0 && stated_time.is_none() {
                // The source is emptied, and the same file may be loaded again.
                accepted.removed = omitted.removed_keys.len();
                log.remove_records(&source, omitted.removed_keys)?;
            } else {
                accepted.removed = log.delete_records(&source, omitted.removed_keys)?;
            }
            if omitted.newer_count > 0 {
                accepted.warnings.push(format!(
                    "`snapshot`: it is older than what the source knows of {} of the records that it lacks, so those stay; if it is not, give its `time`",
                    omitted.newer_count
                ));
            }
        }
        Ok(Outcome::Committed(accepted))
    }
}

async fn commit_group(turn: Result<Turn>, group: Vec<Waiting>, workers: &Workers, limits: &Limits) {
    let (proposals, replies): (Vec<_>, Vec<_>) = group.into_iter().map(|(proposal, reply)| (*proposal, reply)).unzip();
    // Sending fails only if the publisher has hung up.
    match write(turn, proposals, workers, limits).await {
        Ok(outcomes) => replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| _ = reply.send(outcome)),
        Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
    }
}

/// Commits a group in one transaction, and gives each proposal's outcome in their order.
async fn write(
    turn: Result<Turn>,
    proposals: Vec<Proposal>,
    workers: &Workers,
    limits: &Limits,
) -> Result<Vec<Result<Outcome>>> {
    let mut turn = turn?;
    let snapshot = turn.snapshot();
    if proposals.iter().all(Proposal::is_appendable)
        && proposals.iter().map(Proposal::rough_stored_bytes).sum::<usize>() <= MAX_APPENDED_BYTES
        && routing_stands(&proposals, &snapshot, workers, limits)
        && let Some(end) = turn.assumed_end()
    {
        return append(turn, end, &snapshot, proposals).await;
    }
    drop(snapshot);
    write_under_lock(turn, proposals).await
}

/// Whether it is quick to see that `snapshot` would route the proposals as their own snapshots have.
fn routing_stands(proposals: &[Proposal], snapshot: &Snapshot, workers: &Workers, limits: &Limits) -> bool {
    let stands = |it: &Proposal| snapshot.routing_stands(&it.lifted.events, it.admitted.snapshot.position, limits);
    proposals.iter().all(|it| it.admitted.snapshot.position == snapshot.position)
        || matches!(workers.try_inline(|| Ok(proposals.iter().all(stands))), Some(Ok(true)))
}

async fn append(
    turn: Turn,
    end: Position,
    snapshot: &Snapshot,
    mut proposals: Vec<Proposal>,
) -> Result<Vec<Result<Outcome>>> {
    let mut events = Vec::with_capacity(proposals.len());
    let mut answers = Vec::with_capacity(proposals.len());
    for Proposal { lifted, .. } in &mut proposals {
        let ids = lifted.events.iter().map(|routed| routed.event.id.clone()).collect();
        answers.push(Accepted { ids, warnings: std::mem::take(&mut lifted.warnings), ..Accepted::default() });
        events.append(&mut lifted.events);
    }
    let is_committed = turn.append(end, snapshot, events).await?;
    Ok(answers
        .into_iter()
        .map(|it| Ok(if is_committed { Outcome::Committed(it) } else { Outcome::Outdated }))
        .collect())
}

async fn write_under_lock(turn: Turn, proposals: Vec<Proposal>) -> Result<Vec<Result<Outcome>>> {
    let mut log = turn.begin().await?;
    let mut keys = BTreeMap::<Key, KeysToLoad>::new();
    for (source, proposal) in proposals.iter().filter_map(|proposal| Some((proposal.keyed_source()?, proposal))) {
        let keys = keys.entry(source).or_default();
        keys.add_batch(&proposal.lifted.events, &proposal.lifted.repeats);
        keys.load_all |= proposal.publication.is_snapshot;
    }
    for (source, keys) in &keys {
        log.read_records(*source, keys).await?;
        if keys.load_all {
            log.read_snapshot_time(*source).await?;
        }
    }

    let names =
        proposals.iter().filter_map(|it| Some(it.publication.idempotency.as_ref()?.name(it.admitted.source.meta.key)));
    let names: Vec<_> = names.collect();
    let mut receipts = log.writer().receipts(names.iter().map(String::as_str).collect()).await?;
    let known = receipts.len();
    let is_routed = |proposal: &Proposal| {
        proposal.admitted.snapshot.position == log.snapshot.position && !proposal.lifted.fan_out.is_deferred()
    };
    let is_quick = keys.is_empty()
        && proposals.iter().all(is_routed)
        && proposals.iter().map(|proposal| proposal.lifted.count()).sum::<usize>() <= MAX_QUICK_EVENTS;
    let add_to = move |log: &mut LogTransaction| {
        let outcomes = proposals.into_iter().map(|it| it.add_once(&mut receipts, |it| it.add_to(log)));
        Ok((outcomes.collect::<Result<Vec<_>>>()?, receipts))
    };
    let added;
    if is_quick {
        added = add_to(&mut log)?;
    } else {
        (log, added) = log.run_blocking(add_to).await?;
    }
    let (outcomes, receipts) = added;
    log.writer().write_receipts(&receipts[known..]).await?;
    log.commit().await?;
    Ok(outcomes)
}
