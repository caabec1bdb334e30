//! Admitting a caller to a consumer's queue.

use std::sync::Arc;

use super::Delivery;
use crate::engine::access::Principal;
use crate::engine::routing::{Member, ReleaseCheck, Snapshot};
use crate::model::{Consumer, Entry, Error, Id, Kind, Result};

/// A queue that a caller has been admitted to.
pub(super) struct Queue {
    pub snapshot: Arc<Snapshot>,
    pub consumer: Arc<Entry<Member<Consumer>>>,
    pub caller: Principal,
}

impl Queue {
    pub fn release(&self) -> ReleaseCheck<'_> {
        ReleaseCheck { snapshot: &self.snapshot, consumer: &self.consumer.meta, caller: Some(&self.caller) }
    }

    /// Refuses a queue that is posted to an endpoint.
    pub fn pulled(self) -> Result<Self> {
        if self.consumer.spec.endpoint.is_some() {
            return Err(Error::conflict(format!(
                "the consumer `{}` has an `endpoint`, to which its queue is posted; PUT it without one to pull",
                self.consumer.meta.id
            )));
        }
        Ok(self)
    }
}

impl Delivery {
    /// A pull may wait long, so the caller is admitted anew each time.
    async fn queue(&self, caller: &Principal, id: &Id, admits_its_keeper: bool) -> Result<Queue> {
        let snapshot = self.replica.fresh().await?;
        let caller = snapshot.access.admit(caller)?;
        caller.require_role_for(Kind::Consumer)?;
        let consumer = Arc::clone(snapshot.consumers.require(id)?);
        if admits_its_keeper && caller.manages_for_owner(&consumer.meta) {
            snapshot.visible_to(snapshot.access.caller_reader(&caller)).require_visible(Kind::Consumer, id)?;
        } else {
            caller.require_owner(Kind::Consumer, &consumer.meta)?;
        }
        Ok(Queue { snapshot, consumer, caller })
    }

    pub(super) async fn own_queue(&self, caller: &Principal, id: &Id) -> Result<Queue> {
        self.queue(caller, id, false).await
    }

    /// For what shows no payload. A partner without a token has an administrator see to it.
    pub(super) async fn kept_queue(&self, caller: &Principal, id: &Id) -> Result<Queue> {
        self.queue(caller, id, true).await
    }
}
