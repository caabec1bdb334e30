//! Decides whether a caller may read or manage a consumer's queue.

use std::sync::Arc;

use super::Delivery;
use super::sink::MessageContext;
use crate::engine::access::Principal;
use crate::engine::routing::{ExitCheck, Member, Snapshot};
use crate::model::{Consumer, Entry, Error, Id, Kind, Result};

/// A queue that a caller has been admitted to, with the registry by which that was decided.
pub(super) struct AdmittedQueue {
    pub snapshot: Arc<Snapshot>,
    pub consumer: Arc<Entry<Member<Consumer>>>,
    pub caller: Principal,
}

impl AdmittedQueue {
    /// The check that each notification must pass to be shown to this caller.
    pub fn exit_check(&self) -> ExitCheck<'_> {
        ExitCheck { snapshot: &self.snapshot, consumer: &self.consumer.meta, caller: Some(&self.caller) }
    }

    pub fn message_context<'a>(&'a self, public_url: &'a str) -> MessageContext<'a> {
        MessageContext { consumer: &self.consumer, public_url, snapshot: &self.snapshot }
    }

    /// Refuses a queue that is pushed to an endpoint.
    pub fn require_pullable(self) -> Result<Self> {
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
    /// Admits only the consumer's owner, as is needed for anything that shows a payload.
    pub(super) async fn admit_owner(&self, caller: &Principal, id: &Id) -> Result<AdmittedQueue> {
        let queue = self.find_queue(caller, id).await?;
        queue.caller.require_owner(Kind::Consumer, &queue.consumer.meta)?;
        Ok(queue)
    }

    /// Admits the owner, or an administrator who manages the consumer for a partner without a token.
    pub(super) async fn admit_manager(&self, caller: &Principal, id: &Id) -> Result<AdmittedQueue> {
        let queue = self.find_queue(caller, id).await?;
        let AdmittedQueue { snapshot, consumer, caller } = &queue;
        if caller.manages_for_owner(&consumer.meta) {
            snapshot.visible_to(snapshot.access.caller_reader(caller)).require_visible(Kind::Consumer, id)?;
        } else {
            caller.require_owner(Kind::Consumer, &consumer.meta)?;
        }
        Ok(queue)
    }

    /// Checks everything but ownership. A pull may wait long, so the caller's principal record is read anew each time.
    async fn find_queue(&self, caller: &Principal, id: &Id) -> Result<AdmittedQueue> {
        let snapshot = self.replica.fresh().await?;
        let caller = snapshot.access.admit(caller)?;
        caller.require_role_for(Kind::Consumer)?;
        let consumer = Arc::clone(snapshot.consumers.require(id)?);
        Ok(AdmittedQueue { snapshot, consumer, caller })
    }
}
