//! Group commit: one task writes all that publishers have proposed since its last commit.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::may_publish;
use crate::access::Principal;
use crate::delivery::Delivery;
use crate::model::{Error, Id, Limits, Result};
use crate::replica::{Locked, Replica};
use crate::routing::{Routed, Snapshot};
use crate::workers;

const LARGEST_GROUP: usize = 256;
/// A group takes no further proposal once it holds this much payload.
const GROUP_BYTES: usize = 32 << 20;

/// One request's events, routed on some snapshot.
pub struct Proposal {
    pub caller: Principal,
    pub source: Id,
    pub basis: Arc<Snapshot>,
    pub events: Vec<Routed>,
}

pub enum Outcome {
    Committed(Vec<Id>),
    /// Nothing was written: the events must be reasoned over again.
    KnowledgeChanged,
}

type Waiting = (Proposal, oneshot::Sender<Result<Outcome>>);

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
        self.events.iter().map(|routed| routed.event.content.bytes.len()).sum()
    }

    /// Applies the registry's changes since its basis. Gives its outcome if it is not to be written.
    fn update(&mut self, snapshot: &Snapshot, limits: &Limits) -> Option<Result<Outcome>> {
        if let Err(refusal) = may_publish(&self.caller, &self.source, snapshot) {
            return Some(Err(refusal));
        }
        if !Arc::ptr_eq(&self.basis.knowledge, &snapshot.knowledge) {
            return Some(Ok(Outcome::KnowledgeChanged));
        }
        if self.basis.position != snapshot.position {
            snapshot.reroute(&mut self.events, self.basis.position, limits);
        }
        None
    }
}

async fn commit_group(replica: Arc<Replica>, delivery: Arc<Delivery>, mut group: Vec<Waiting>) {
    let written = write(&replica, &mut group).await;
    if let Ok(snapshot) = &written {
        let notifications =
            group.iter().flat_map(|(proposal, _)| &proposal.events).flat_map(|routed| &routed.notifications);
        for failed in notifications.clone().filter(|notification| notification.failure.is_some()).take(10) {
            tracing::warn!(subscription = %failed.subscription, reason = failed.failure, "a subscription could not be evaluated");
        }
        delivery.wake(snapshot, notifications.map(|notification| notification.consumer));
    }
    for (proposal, reply) in group {
        let ids = proposal.events.into_iter().map(|routed| routed.event.id);
        // A publisher who has hung up is not told.
        let _ = reply.send(written.as_ref().map(|_| Outcome::Committed(ids.collect())).map_err(Error::clone));
    }
}

/// Answers the proposals that cannot be written, and leaves the others in `group`.
async fn write(replica: &Arc<Replica>, group: &mut Vec<Waiting>) -> Result<Arc<Snapshot>> {
    let Locked { mut log, snapshot } = replica.lock().await?;
    if group.iter().any(|(proposal, _)| proposal.basis.position != snapshot.position) {
        let (outdated, snapshot, limits) = (std::mem::take(group), Arc::clone(&snapshot), replica.limits);
        let update = move |(mut proposal, reply): Waiting| match proposal.update(&snapshot, &limits) {
            Some(outcome) => {
                let _ = reply.send(outcome);
                None
            }
            None => Some((proposal, reply)),
        };
        *group = workers::at_once(move || Ok(outdated.into_iter().filter_map(update).collect())).await?;
    }
    let events: Vec<_> = group.iter().flat_map(|(proposal, _)| &proposal.events).collect();
    log.write_events(&events).await?;
    log.commit().await?;
    Ok(snapshot)
}
