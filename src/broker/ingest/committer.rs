//! Group commit: one task writes all that publishers have proposed since its last commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashSet;
use tokio::sync::{mpsc, oneshot};

use super::basis::Basis;
use super::identity::keep_latest;
use super::lift::Lifted;
use super::{Accepted, Admitted, Publication};
use crate::broker::commit::PagedLog;
use crate::broker::delivery::Delivery;
use crate::broker::replica::{Locked, Replica};
use crate::engine::routing::{Keys, Snapshot};
use crate::model::{Error, Key, Limits, Result};
use crate::storage::Receipt;

const LARGEST_GROUP: usize = 256;
/// A group takes no further proposal once it holds this much payload.
const GROUP_BYTES: usize = 32 << 20;
/// A group with more is written in pages, from a thread of its own.
const MAX_QUICK_EVENTS: usize = 10_000;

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
    ///
    /// The inner error refuses this request alone, and the outer one fails its whole group.
    fn enter_once(
        self,
        receipts: &mut Vec<Receipt>,
        enter: impl FnOnce(Self) -> Result<Outcome>,
    ) -> Result<Result<Outcome>> {
        let (source, Some(idempotency)) = (self.admitted.source.stamp.key, self.publication.idempotency.clone()) else {
            return enter(self).map(Ok);
        };
        let name = idempotency.name(source);
        if let Some(first) = receipts.iter().find(|receipt| receipt.name == name) {
            return Ok(idempotency.repeat(first).map(Outcome::Committed));
        }
        let outcome = enter(self)?;
        if let Outcome::Committed(answer) = &outcome {
            receipts.push(idempotency.receipt(source, answer));
        }
        Ok(Ok(outcome))
    }

    /// Applies the registry's changes since it was routed, and adds it to the journal.
    fn enter(self, snapshot: &Snapshot, pages: &mut PagedLog, limits: &Limits) -> Result<Outcome> {
        let since = self.admitted.snapshot.position;
        let source = &self.admitted.source;
        if since != snapshot.position {
            let misses_rows = !self.lifted.repeats.is_empty() && snapshot.has_pattern_on(source);
            if misses_rows || self.admitted.basis() != Basis::of(snapshot, source) {
                return Ok(Outcome::Outdated);
            }
        }
        if self.keyed_source().is_some() {
            return self.enter_records(snapshot, pages, limits);
        }
        let mut accepted = Accepted { warnings: self.lifted.warnings, ..Accepted::default() };
        for mut routed in self.lifted.events {
            self.lifted.fan_out.finish(&mut routed, since, snapshot, limits)?;
            accepted.ids.push(routed.event.id.clone());
            pages.journal.append_routed(routed);
            pages.turn()?;
        }
        Ok(Outcome::Committed(accepted))
    }

    /// As [`Self::enter`], for a keyed source.
    fn enter_records(self, snapshot: &Snapshot, pages: &mut PagedLog, limits: &Limits) -> Result<Outcome> {
        let Self { admitted: Admitted { snapshot: basis, source, .. }, lifted, publication } = self;
        let of_source = source.stamp.key;
        let count = lifted.count();
        let listed: HashSet<_> = lifted.keys().filter(|_| publication.is_snapshot).cloned().collect();
        let Lifted { mut events, repeats, warnings, fan_out, .. } = lifted;
        let stated = publication.parameters.time;
        let age = publication.is_snapshot.then(|| pages.ledger.age_of(of_source, stated, &events, &repeats));
        if !pages.ledger.repeat(of_source, &repeats, &events, age.as_ref(), &mut pages.journal) {
            return Ok(Outcome::Outdated);
        }
        if publication.is_snapshot {
            keep_latest(&mut events);
        }
        let mut accepted = Accepted { warnings, ..Accepted::default() };
        pages.enter_each(
            events,
            |routed| routed.keys().map(|key| (of_source, key)).collect(),
            |mut routed, ledger, journal| {
                fan_out.finish(&mut routed, basis.position, snapshot, limits)?;
                let id = routed.event.id.clone();
                accepted
                    .ids
                    .extend(ledger.publish(routed, of_source, age.as_ref(), snapshot, journal, limits).then_some(id));
                Ok(())
            },
        )?;
        accepted.unchanged = count - accepted.ids.len();
        if let Some(age) = age {
            let omitted = pages.ledger.take_snapshot(of_source, &age, &listed, &mut pages.journal);
            accepted.removed = if count == 0 && stated.is_none() {
                // The source is emptied, and the same file may be loaded again.
                let removed = omitted.gone.len();
                pages.remove_each(&source, omitted.gone, snapshot, limits).map(|()| removed)?
            } else {
                pages.delete_each(&source, omitted.gone, snapshot, limits)?
            };
            if omitted.newer > 0 {
                accepted.warnings.push(format!(
                    "`snapshot`: it is older than what the source knows of {} of the records that it lacks, so those stay; if it is not, give its `time`",
                    omitted.newer
                ));
            }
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
    let Locked { log, snapshot } = replica.lock().await?;
    let mut pages = PagedLog::new(log);
    let mut keys = BTreeMap::<Key, Keys>::new();
    for (source, proposal) in proposals.iter().filter_map(|proposal| Some((proposal.keyed_source()?, proposal))) {
        let keys = keys.entry(source).or_default();
        keys.add(&proposal.lifted.events, &proposal.lifted.repeats);
        keys.wants_all |= proposal.publication.is_snapshot;
    }
    for (source, keys) in &keys {
        pages.read_state(*source, keys).await?;
        if keys.wants_all {
            pages.log.read_snapshot_time(&mut pages.ledger, *source).await?;
        }
    }

    let names =
        proposals.iter().filter_map(|it| Some(it.publication.idempotency.as_ref()?.name(it.admitted.source.stamp.key)));
    let names: Vec<_> = names.collect();
    let mut receipts = pages.log.receipts(names.iter().map(String::as_str).collect()).await?;
    let known = receipts.len();
    let is_routed = |proposal: &Proposal| {
        proposal.admitted.snapshot.position == snapshot.position && !proposal.lifted.fan_out.is_deferred()
    };
    let is_quick = keys.is_empty()
        && proposals.iter().all(is_routed)
        && proposals.iter().map(|proposal| proposal.lifted.count()).sum::<usize>() <= MAX_QUICK_EVENTS;
    let registry = Arc::clone(&snapshot);
    let limits = replica.limits;
    let enter = move |pages: &mut PagedLog| {
        let outcomes =
            proposals.into_iter().map(|it| it.enter_once(&mut receipts, |it| it.enter(&registry, pages, &limits)));
        Ok((outcomes.collect::<Result<Vec<_>>>()?, receipts))
    };
    let (outcomes, receipts);
    if is_quick {
        (outcomes, receipts) = enter(&mut pages)?;
    } else {
        (pages, (outcomes, receipts)) = pages.run(enter).await?;
    }
    pages.log.write_receipts(&receipts[known..]).await?;
    pages.commit(delivery, &snapshot).await?;
    Ok(outcomes)
}
