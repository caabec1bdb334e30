//! Group commit: one task writes all that publishers have proposed since its last commit.
//!
//! A commit costs a sync to disk, whatever its size. While one is under way, new proposals wait in a channel, and the
//! next commit takes them all. So a lone request waits for nothing, and under load many requests share one sync.
//!
//! A large request gains nothing by a group, and would hold it up. So it is packed on a worker, and appended alone.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};

use super::proposal::{Outcome, PackedProposals, Proposal};
use super::releases::follow_releases;
use crate::broker::commit::{CommitLog, LogTransaction, Turn};
use crate::engine::routing::{KeysToLoad, Snapshot};
use crate::model::{Error, Key, Limits, Result};
use crate::runtime::workers::{self, Workers};

const MAX_GROUP_SIZE: usize = 256;
/// A group takes no further proposal once it holds this much.
const MAX_GROUP_BYTES: usize = 2 << 20;
/// A larger proposal is appended alone, if it can be appended.
const MAX_GROUPED_BYTES: usize = 256 << 10;
/// A group with more events is written in pages, from a thread of its own.
const MAX_QUICK_EVENTS: usize = 10_000;

type Reply = oneshot::Sender<Result<Outcome>>;
type Waiting = (Box<Proposal>, Reply);

/// The handle of the task, which ends when this is dropped.
pub struct GroupCommitter {
    log: Arc<CommitLog>,
    proposals: mpsc::Sender<Waiting>,
}

impl GroupCommitter {
    pub fn start(log: Arc<CommitLog>, workers: Workers, limits: Limits) -> Self {
        let (proposals, mut receiver) = mpsc::channel::<Waiting>(MAX_GROUP_SIZE);
        let committer = Self { log: Arc::clone(&log), proposals };
        tokio::spawn(async move {
            while let Some(first) = receiver.recv().await {
                let turn = log.turn().await;
                let group = gather(first, &mut receiver).await;
                // A panic then fails one group, and not every later one.
                let _ = AssertUnwindSafe(commit_group(turn, group, &workers, &limits)).catch_unwind().await;
            }
        });
        committer
    }

    pub async fn commit(&self, mut proposal: Box<Proposal>) -> Result<Outcome> {
        if proposal.stored_bytes() > MAX_GROUPED_BYTES {
            let snapshot = self.log.snapshot();
            if proposal.is_outdated(&snapshot) {
                return Ok(Outcome::Outdated);
            }
            if proposal.is_appendable() && proposal.admitted.snapshot.position == snapshot.position {
                // In a task of its own, so that a commit is announced even if its publisher hangs up.
                let alone = tokio::spawn(append_alone(Arc::clone(&self.log), proposal, snapshot));
                return alone.await.map_err(Error::internal)?;
            }
            proposal.needs_lane = true;
        }
        if proposal.changes_knowledge() {
            let log = Arc::clone(&self.log);
            let alone = tokio::spawn(async move { write_in_lane(log.turn().await?, vec![*proposal]).await });
            return alone
                .await
                .map_err(Error::internal)??
                .pop()
                .ok_or_else(|| Error::internal("a commit has no outcome"))?;
        }
        let (reply, outcome) = oneshot::channel();
        self.proposals.send((proposal, reply)).await.map_err(|_| Error::internal("the committer has ended"))?;
        outcome.await.map_err(|_| Error::internal("the commit was abandoned"))?
    }
}

async fn append_alone(log: Arc<CommitLog>, proposal: Box<Proposal>, snapshot: Arc<Snapshot>) -> Result<Outcome> {
    let packed = workers::run_unqueued(move || PackedProposals::new(vec![*proposal], snapshot)).await?;
    packed.commit(log.turn().await?).await?.pop().ok_or_else(|| Error::internal("an append has no outcome"))?
}

/// Makes a group of `first` and of the proposals that are waiting behind it.
async fn gather(first: Waiting, receiver: &mut mpsc::Receiver<Waiting>) -> Vec<Waiting> {
    // Under load, more requests are ready to run. Letting them go first makes for fewer commits.
    tokio::task::yield_now().await;
    let mut bytes = first.0.stored_bytes();
    let mut group = vec![first];
    while group.len() < MAX_GROUP_SIZE
        && bytes < MAX_GROUP_BYTES
        && let Ok(next) = receiver.try_recv()
    {
        bytes += next.0.stored_bytes();
        group.push(next);
    }
    group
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
    let turn = turn?;
    let snapshot = turn.snapshot();
    if proposals.iter().all(Proposal::is_appendable) && routing_stands(&proposals, &snapshot, workers, limits) {
        return PackedProposals::new(proposals, snapshot)?.commit(turn).await;
    }
    drop(snapshot);
    write_in_lane(turn, proposals).await
}

/// Whether it is quick to see that `snapshot` would route the proposals as their own snapshots have.
fn routing_stands(proposals: &[Proposal], snapshot: &Snapshot, workers: &Workers, limits: &Limits) -> bool {
    let stands = |it: &Proposal| {
        !it.is_outdated(snapshot) && snapshot.routing_stands(&it.lifted.events, it.admitted.snapshot.position, limits)
    };
    proposals.iter().all(|it| it.admitted.snapshot.position == snapshot.position)
        || matches!(workers.try_inline(|| Ok(proposals.iter().all(stands))), Some(Ok(true)))
}

async fn write_in_lane(turn: Turn, proposals: Vec<Proposal>) -> Result<Vec<Result<Outcome>>> {
    let mut keys = BTreeMap::<Key, KeysToLoad>::new();
    for (source, proposal) in proposals.iter().filter_map(|proposal| Some((proposal.keyed_source()?, proposal))) {
        let keys = keys.entry(source).or_default();
        keys.add_batch(&proposal.lifted.events, &proposal.lifted.repeats);
        keys.load_all |= proposal.publication.is_snapshot;
    }
    let locked = Vec::from_iter(BTreeSet::from_iter(proposals.iter().filter_map(Proposal::locked_source)));
    let mut log = turn.begin_in_lane(&locked).await?;
    for (source, keys) in &keys {
        log.read_records(*source, keys).await?;
        if keys.load_all {
            log.read_snapshot_time(*source).await?;
        }
    }

    let names: Vec<_> = proposals.iter().flat_map(Proposal::receipt_names).collect();
    let mut receipts = log.writer().receipts(names.iter().map(String::as_str).collect()).await?;
    let known = receipts.len();
    let is_routed = |proposal: &Proposal| {
        proposal.admitted.snapshot.position == log.snapshot.position && !proposal.lifted.fan_out.is_deferred()
    };
    let is_quick = locked.is_empty()
        && proposals.iter().all(is_routed)
        && proposals.iter().map(|proposal| proposal.lifted.count()).sum::<usize>() <= MAX_QUICK_EVENTS;
    let add_to = move |log: &mut LogTransaction| {
        let outcomes = proposals.into_iter().map(|it| it.add_once(log, &mut receipts));
        let outcomes = outcomes.collect::<Result<Vec<_>>>()?;
        follow_releases(log).map(|()| (outcomes, receipts))
    };
    log.claim_positions().await?;
    let added;
    if is_quick {
        added = add_to(&mut log)?;
    } else {
        (log, added) = log.run_blocking(add_to).await?;
    }
    let (outcomes, receipts) = added;
    match log.commit_with_receipts(&Vec::from_iter(receipts.into_values().skip(known))).await? {
        true => Ok(outcomes),
        false => Ok(outcomes.iter().map(|_| Ok(Outcome::Outdated)).collect()),
    }
}
