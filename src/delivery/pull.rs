//! What a consumer's owner does with its queue: pull, acknowledge, and see to dead letters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Delivery, Envelope};
use crate::access::{Cleared, Principal};
use crate::model::{Consumer, DeadLetter, Entry, Error, Id, Kind, NotificationId, Position, Result, now};
use crate::routing::{Member, Release, Snapshot};
use crate::workers;

/// How often a waiting pull looks for what another gateway has queued, or a lease has let go.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Pull {
    pub most: usize,
    /// How long to wait if the queue is empty.
    pub wait: Duration,
    pub lease: Duration,
}

/// A queue that a caller has been found to own.
struct Own {
    snapshot: Arc<Snapshot>,
    consumer: Arc<Entry<Member<Consumer>>>,
    caller: Principal,
}

impl Own {
    fn release(&self) -> Release<'_> {
        Release { snapshot: &self.snapshot, consumer: &self.consumer.stamp, caller: Some(&self.caller) }
    }
}

impl Delivery {
    /// A pull may wait long, so the caller is admitted anew each time.
    async fn own_queue(&self, caller: &Principal, id: &Id) -> Result<Own> {
        let snapshot = self.replica.fresh().await?;
        let caller = snapshot.access.admit(caller)?;
        caller.may_handle(Kind::Consumer)?;
        let consumer = Arc::clone(snapshot.consumers.require(id)?);
        caller.may_use(Kind::Consumer, &consumer.stamp)?;
        Ok(Own { snapshot, consumer, caller })
    }

    pub async fn pull(&self, caller: &Principal, id: &Id, pull: Pull) -> Result<Vec<Envelope>> {
        let valid_for = caller.expires.duration_since(now()).try_into().unwrap_or_default();
        let deadline = Instant::now() + pull.wait.min(valid_for);
        loop {
            let own = self.own_queue(caller, id).await?;
            if own.consumer.spec.endpoint.is_some() {
                return Err(Error::conflict(format!(
                    "the consumer `{id}` has an `endpoint`, to which its queue is posted; PUT it without one to pull"
                )));
            }
            let mut bell = self.bells.listen(own.consumer.stamp.key);
            let queued = self.replica.store.pull(own.release(), pull.most, pull.lease).await?;
            let left = deadline.saturating_duration_since(Instant::now());
            if !queued.is_empty() || left.is_zero() || self.stopping.is_cancelled() {
                let public_url = self.settings.public_url.clone();
                return workers::at_once(move || {
                    let (id, policy) = (&own.consumer.stamp.id, &own.snapshot.access.policy);
                    Ok(queued.iter().map(|queued| Envelope::new(queued, id, &public_url, policy)).collect())
                })
                .await;
            }
            bell.wait(left.min(POLL_INTERVAL)).await;
        }
    }

    /// Deletes notifications, dead letters too, and counts those that were still there.
    pub async fn acknowledge(&self, caller: &Principal, id: &Id, ids: &[NotificationId]) -> Result<u64> {
        self.replica.store.acknowledge(self.own_queue(caller, id).await?.release(), ids).await
    }

    /// A page of dead letters, and where the next starts.
    pub async fn dead_letters(
        &self,
        caller: &Principal,
        id: &Id,
        after: Position,
        most: usize,
    ) -> Result<(Vec<Cleared<DeadLetter>>, Option<Position>)> {
        let own = self.own_queue(caller, id).await?;
        let mut letters = self.replica.store.dead_letters(own.release(), after, most + 1).await?;
        let has_more = letters.len() > most;
        letters.truncate(most);
        let next = letters.last().filter(|_| has_more).map(|last| last.id.position);
        Ok((letters, next))
    }

    /// Queues the named dead letters again, or all of them, and counts them.
    pub async fn replay(self: &Arc<Self>, caller: &Principal, id: &Id, ids: Option<&[NotificationId]>) -> Result<u64> {
        let own = self.own_queue(caller, id).await?;
        let replayed = self.replica.store.replay(own.release(), ids).await?;
        self.wake(&own.snapshot, [own.consumer.stamp.key]);
        Ok(replayed)
    }
}
