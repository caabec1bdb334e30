//! What a consumer's owner does with its queue: pull, acknowledge, and see to dead letters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Delivery, Envelope};
use crate::access::{Cleared, Principal, clear_for_consumer};
use crate::model::{Consumer, DeadLetter, Entry, Error, Id, Kind, NotificationId, Position, Result};
use crate::routing::Member;
use crate::workers;

/// How often a waiting pull looks for what another gateway has queued, or a lease has let go.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Pull {
    pub most: usize,
    /// How long to wait if the queue is empty.
    pub wait: Duration,
    pub lease: Duration,
}

fn positions(ids: &[NotificationId]) -> Vec<Position> {
    ids.iter().map(|id| id.position).collect()
}

impl Delivery {
    async fn own_consumer(&self, caller: &Principal, id: &Id) -> Result<Arc<Entry<Member<Consumer>>>> {
        caller.may_handle(Kind::Consumer)?;
        let consumer = Arc::clone(self.replica.fresh().await?.consumers.require(id)?);
        caller.may_use(Kind::Consumer, &consumer.stamp)?;
        Ok(consumer)
    }

    pub async fn pull(&self, caller: &Principal, id: &Id, pull: Pull) -> Result<Vec<Envelope>> {
        let deadline = Instant::now() + pull.wait;
        loop {
            let consumer = self.own_consumer(caller, id).await?;
            if consumer.spec.endpoint.is_some() {
                return Err(Error::conflict(format!(
                    "the consumer `{id}` has an `endpoint`, to which its queue is posted; PUT it without one to pull"
                )));
            }
            let mut bell = self.bells.listen(consumer.stamp.key);
            let queued = self.replica.store.pull(consumer.stamp.key, pull.most, pull.lease).await?;
            let left = deadline.saturating_duration_since(Instant::now());
            if !queued.is_empty() || left.is_zero() || self.stopping.is_cancelled() {
                let public_url = self.settings.public_url.clone();
                return workers::at_once(move || {
                    let cleared = queued
                        .into_iter()
                        .filter_map(|queued| clear_for_consumer(&consumer.stamp, queued, |queued| &queued.label));
                    Ok(cleared.map(|queued| Envelope::new(&queued, &consumer.stamp.id, &public_url)).collect())
                })
                .await;
            }
            bell.wait(left.min(POLL_INTERVAL)).await;
        }
    }

    /// Deletes notifications, dead letters too, and counts those that were still there.
    pub async fn acknowledge(&self, caller: &Principal, id: &Id, ids: &[NotificationId]) -> Result<u64> {
        let consumer = self.own_consumer(caller, id).await?;
        self.replica.store.acknowledge(consumer.stamp.key, &positions(ids)).await
    }

    /// A page of dead letters, and where the next starts.
    pub async fn dead_letters(
        &self,
        caller: &Principal,
        id: &Id,
        after: Position,
        most: usize,
    ) -> Result<(Vec<Cleared<DeadLetter>>, Option<Position>)> {
        let consumer = self.own_consumer(caller, id).await?;
        let mut letters = self.replica.store.dead_letters(consumer.stamp.key, after, most + 1).await?;
        let has_more = letters.len() > most;
        letters.truncate(most);
        let next = letters.last().filter(|_| has_more).map(|last| last.id.position);
        Ok((
            letters
                .into_iter()
                .filter_map(|letter| clear_for_consumer(&consumer.stamp, letter, |letter| &letter.label))
                .collect(),
            next,
        ))
    }

    /// Queues the named dead letters again, or all of them, and counts them.
    pub async fn replay(self: &Arc<Self>, caller: &Principal, id: &Id, ids: Option<&[NotificationId]>) -> Result<u64> {
        let key = self.own_consumer(caller, id).await?.stamp.key;
        let replayed = self.replica.store.replay(key, ids.map(positions)).await?;
        self.wake(&self.replica.cached(), [key]);
        Ok(replayed)
    }
}
