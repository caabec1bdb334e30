//! The way of one event: admit, lift, reason, match, authorise, commit.
//!
//! All but the last step run on a snapshot, outside any lock, and as many at once as there are
//! workers. The [`committer`] then writes what has gathered in one transaction.

mod committer;
mod lift;
mod retention;

use std::sync::Arc;

pub use lift::Publication;
pub use retention::retain;

use self::committer::{Committer, Outcome, Proposal};
use crate::access::Principal;
use crate::delivery::Delivery;
use crate::model::{Id, Kind, Result};
use crate::replica::Replica;
use crate::routing::Snapshot;
use crate::workers::Workers;

pub struct Pipeline {
    replica: Arc<Replica>,
    workers: Workers,
    committer: Committer,
}

/// Proof that a caller may publish through a source, as of one snapshot.
pub struct Admitted {
    caller: Principal,
    source: Id,
    snapshot: Arc<Snapshot>,
}

fn may_publish(caller: &Principal, source: &Id, snapshot: &Snapshot) -> Result<()> {
    caller.may_handle(Kind::Source)?;
    caller.may_use(Kind::Source, &snapshot.sources.require(source)?.stamp)
}

impl Pipeline {
    pub fn start(replica: Arc<Replica>, delivery: Arc<Delivery>, workers: Workers) -> Self {
        Self { committer: Committer::start(Arc::clone(&replica), delivery), replica, workers }
    }

    /// A step of its own, so that a caller is refused before their body is read.
    pub async fn admit(&self, caller: Principal, source: Id) -> Result<Admitted> {
        // What is accepted on an outdated snapshot is checked again when it commits.
        let mut snapshot = self.replica.cached();
        if may_publish(&caller, &source, &snapshot).is_err() {
            snapshot = self.replica.fresh().await?;
            may_publish(&caller, &source, &snapshot)?;
        }
        Ok(Admitted { caller, source, snapshot })
    }

    /// Gives the events' ids once they and all their notifications are committed.
    pub async fn publish(
        &self,
        Admitted { caller, source, mut snapshot }: Admitted,
        publication: Publication,
    ) -> Result<Vec<Id>> {
        let limits = self.replica.limits;
        loop {
            let (caller, source, publication, basis) =
                (caller.clone(), source.clone(), publication.clone(), Arc::clone(&snapshot));
            let proposal = self.workers.run(move || {
                let lifted = lift::lift(&publication, &source, caller.name(), &limits)?;
                let events = lifted.iter().map(|event| basis.route(event, &limits)).collect::<Result<_>>();
                Ok(events.map(|events| Proposal { caller, source, basis, events }))
            });
            let knowledge = Arc::clone(&snapshot.knowledge);
            match proposal.await? {
                Ok(proposal) => match self.committer.commit(proposal).await? {
                    Outcome::Committed(ids) => return Ok(ids),
                    Outcome::KnowledgeChanged => snapshot = self.replica.cached(),
                },
                // The rule that made it fail may be gone by now.
                Err(refusal) => {
                    snapshot = self.replica.fresh().await?;
                    if Arc::ptr_eq(&knowledge, &snapshot.knowledge) {
                        return Err(refusal.within("the event"));
                    }
                }
            }
        }
    }
}
