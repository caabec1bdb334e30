//! Group commit: one task writes all that publishers have proposed since its last commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::basis::Basis;
use super::identity::keep_latest;
use super::lift::Lifted;
use super::{Accepted, Admitted, Publication};
use crate::delivery::Delivery;
use crate::model::{Error, Key, Limits, Result};
use crate::replica::{Locked, Replica};
use crate::routing::{Journal, Keys, Ledger, Snapshot};
use crate::store::Receipt;
use crate::workers;

const LARGEST_GROUP: usize = 256;
/// A group takes no further proposal once it holds this much payload.
const GROUP_BYTES: usize = 32 << 20;

/// One request's events, routed on the snapshot that admitted it.
pub struct Proposal {
    pub admitted: Admitted,
    pub lifted: Lifted,
    /// It also keeps the request's part of the load until the commit.
    pub publication: Arc<Publication>,
}

pub enum Outcome {
    Committed(Accepted),
    /// Nothing was written: the knowledge, the source or its vocabulary has changed, or a repeat is news after all, so the events must be read again.
    Outdated,
}

type Reply = oneshot::Sender<Result<Outcome>>;
type Waiting = (Proposal, Reply);

/// Its task ends when it is dropped.
pub struct Committer(mpsc::Sender<Waiting>);

impl Committer {
    pub fn start(replica: Arc<Replica>, delivery: Arc<Delivery>) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Waiting>(LARGEST_GROUP);
        tokio::spawn(async move {
            while let Some(first) = receiver.recv().await {
                let mut bytes = first.0.bytes();
                let mut group = vec![first];
                while group.len() < LARGEST_GROUP
                    && bytes < GROUP_BYTES
                    && let Ok(next) = receiver.try_recv()
                {
                    bytes += next.0.bytes();
                    group.push(next);
                }
                // A panic then fails one group, and not every later one.
                let _ = tokio::spawn(commit_group(Arc::clone(&replica), Arc::clone(&delivery), group)).await;
            }
        });
        Self(sender)
    }

    pub async fn commit(&self, proposal: Proposal) -> Result<Outcome> {
        let (reply, outcome) = oneshot::channel();
        self.0.send((proposal, reply)).await.map_err(|_| Error::internal("the committer has ended"))?;
        outcome.await.map_err(|_| Error::internal("the commit was abandoned"))?
    }
}

impl Proposal {
    fn bytes(&self) -> usize {
        self.lifted.events.iter().map(|routed| routed.event.size() + routed.event.attached()).sum()
    }

    fn keyed_source(&self) -> Option<Key> {
        let source = &self.admitted.source;
        source.spec.key.is_some().then_some(source.stamp.key)
    }

    /// As [`Self::enter`], unless `receipts` has one for its idempotency key. It adds its own.
    fn enter_once(self, receipts: &mut Vec<Receipt>, enter: impl FnOnce(Self) -> Result<Outcome>) -> Result<Outcome> {
        let (source, Some(idempotency)) = (self.admitted.source.stamp.key, self.publication.idempotency.clone()) else {
            return enter(self);
        };
        let name = idempotency.name(source);
        if let Some(first) = receipts.iter().find(|receipt| receipt.name == name) {
            return idempotency.repeat(first).map(Outcome::Committed);
        }
        let outcome = enter(self)?;
        if let Outcome::Committed(answer) = &outcome {
            receipts.push(idempotency.receipt(source, answer));
        }
        Ok(outcome)
    }

    /// Applies the registry's changes since it was routed, and adds it to the journal.
    fn enter(
        mut self,
        snapshot: &Snapshot,
        ledger: &mut Ledger,
        journal: &mut Journal,
        limits: &Limits,
    ) -> Result<Outcome> {
        let (basis, source) = (&self.admitted.snapshot, &self.admitted.source);
        if basis.position != snapshot.position {
            if self.admitted.basis() != Basis::of(snapshot, source) {
                return Ok(Outcome::Outdated);
            }
            snapshot.reroute(&mut self.lifted.events, basis.position, limits)?;
        }
        let (keyed_source, count) = (self.keyed_source(), self.lifted.count());
        let kept: Option<BTreeSet<_>> = self.publication.is_snapshot.then(|| self.lifted.keys().cloned().collect());
        let Lifted { mut events, repeats, warnings, .. } = self.lifted;
        if !ledger.repeat(source.stamp.key, &repeats, &events, journal) {
            return Ok(Outcome::Outdated);
        }
        if self.publication.is_snapshot {
            keep_latest(&mut events);
        }
        let mut accepted = Accepted { warnings, ..Accepted::default() };
        for routed in events {
            let id = routed.event.id.clone();
            match keyed_source {
                Some(key) => {
                    if ledger.publish(routed, key, snapshot, journal, limits) {
                        accepted.ids.push(id);
                    }
                }
                None => {
                    journal.append_routed(routed);
                    accepted.ids.push(id);
                }
            }
        }
        accepted.unchanged = count - accepted.ids.len();
        if let Some(kept) = kept {
            let lacking = ledger.keys(source.stamp.key).into_iter().filter(|key| !kept.contains(key));
            accepted.removed = lacking.filter(|key| ledger.remove(source, key, snapshot, journal, limits)).count();
        }
        Ok(Outcome::Committed(accepted))
    }
}

async fn commit_group(replica: Arc<Replica>, delivery: Arc<Delivery>, group: Vec<Waiting>) {
    let (proposals, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
    // A publisher who has hung up is not told.
    match write(&replica, &delivery, proposals).await {
        Ok(outcomes) => replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| _ = reply.send(outcome)),
        Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
    }
}

async fn write(
    replica: &Arc<Replica>,
    delivery: &Arc<Delivery>,
    proposals: Vec<Proposal>,
) -> Result<Vec<Result<Outcome>>> {
    let Locked { mut log, snapshot } = replica.lock().await?;
    let mut keys = BTreeMap::<Key, Keys>::new();
    for (source, proposal) in proposals.iter().filter_map(|proposal| Some((proposal.keyed_source()?, proposal))) {
        let keys = keys.entry(source).or_default();
        keys.add(&proposal.lifted.events, &proposal.lifted.repeats);
        keys.wants_all |= proposal.publication.is_snapshot;
    }
    let mut ledger = Ledger::default();
    for (source, keys) in &keys {
        log.read_into(&mut ledger, *source, keys).await?;
    }

    let names =
        proposals.iter().filter_map(|it| Some(it.publication.idempotency.as_ref()?.name(it.admitted.source.stamp.key)));
    let names: Vec<_> = names.collect();
    let mut receipts = log.receipts(names.iter().map(String::as_str).collect()).await?;
    let known = receipts.len();
    let is_quick =
        keys.is_empty() && proposals.iter().all(|proposal| proposal.admitted.snapshot.position == snapshot.position);
    let mut journal = log.journal();
    let registry = Arc::clone(&snapshot);
    let limits = replica.limits;
    let enter = move || {
        let outcomes: Vec<_> = proposals
            .into_iter()
            .map(|proposal| {
                proposal.enter_once(&mut receipts, |it| it.enter(&registry, &mut ledger, &mut journal, &limits))
            })
            .collect();
        Ok((journal, outcomes, receipts))
    };
    let (journal, outcomes, receipts) = if is_quick { enter()? } else { workers::at_once(enter).await? };
    log.write_receipts(&receipts[known..]).await?;
    delivery.commit(log, &snapshot, &journal).await?;
    Ok(outcomes)
}
