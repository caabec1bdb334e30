//! The way of one event: admit, lift, reason, match, authorise, commit.
//!
//! All but the last step run on a snapshot, outside any lock, and as many at once as there are
//! workers. The [`committer`] then writes what has gathered in one transaction.

mod committer;
mod idempotency;
mod lift;
mod parameters;
mod removal;
mod retention;

use std::sync::Arc;
use std::time::Instant;

pub use idempotency::Idempotency;
pub use lift::{Message, Publication, lift};
pub use parameters::{Lifetime, Parameters};
pub use retention::Retention;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::committer::{Committer, Outcome, Proposal};
use self::lift::Effort;
use crate::access::{Principal, is_open_to};
use crate::delivery::Delivery;
use crate::metrics::{Count, Stage};
use crate::model::{Entry, Error, ErrorKind, Id, Kind, Label, Limits, Result, Source};
use crate::quotas::{Quotas, Rate};
use crate::replica::Replica;
use crate::routing::{Member, Snapshot};
use crate::workers::Workers;

pub struct Pipeline {
    replica: Arc<Replica>,
    delivery: Arc<Delivery>,
    workers: Workers,
    quotas: Arc<Quotas>,
    committer: Committer,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    /// One for each event that was made. It comes to consumers as `eventid`.
    ids: Vec<Id>,
    /// How many records of a keyed source made no event, as they equal the current one or are older.
    #[serde(default, skip_serializing_if = "is_zero")]
    unchanged: usize,
    /// How many records a snapshot lacked, and so removed.
    #[serde(default, skip_serializing_if = "is_zero")]
    removed: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Proof that a caller may publish through a source, as of one snapshot.
#[derive(Clone)]
pub struct Admitted {
    caller: Principal,
    source: Arc<Entry<Member<Source>>>,
    snapshot: Arc<Snapshot>,
}

impl Admitted {
    fn new(caller: Principal, source: &Id, snapshot: Arc<Snapshot>) -> Result<Self> {
        let caller = snapshot.access.admit(&caller)?;
        caller.may_handle(Kind::Source)?;
        let source = Arc::clone(snapshot.sources.require(source)?);
        caller.may_use(Kind::Source, &source.stamp)?;
        Ok(Self { caller, source, snapshot })
    }

    /// A vocabulary's label may have risen above its publisher, who goes on publishing but no longer learns of its fields.
    fn redacted(&self, error: Error) -> Error {
        let seen = self.snapshot.seen_by(self.snapshot.access.caller(&self.caller));
        match &self.source.spec.vocabulary {
            Some(id) if error.kind == ErrorKind::Invalid && !seen.sees(Kind::Vocabulary, id) => Error::invalid(
                format!("the event is refused, and the reason is withheld: {}", seen.refusal(Kind::Vocabulary, id)),
            ),
            _ => error,
        }
    }

    fn propose(self, publication: &Arc<Publication>, limits: &Limits) -> Result<(Proposal, Effort)> {
        publication.announcement.iter().try_for_each(|_| self.caller.may_announce())?;
        match (self.source.spec.key.is_some(), &**publication) {
            (_, Publication { to: Some(_), announcement: Some(_), .. }) => {
                return Err(Error::invalid(
                    "`to`: an announcement is for all in its area; narrow it with `constraint`",
                ));
            }
            (true, Publication { to: Some(_), .. } | Publication { announcement: Some(_), .. }) => {
                return Err(Error::invalid(
                    "`to`, `announce`: a keyed source's records are for all its routes; use a source without a `key`",
                ));
            }
            (false, Publication { is_snapshot: true, .. }) => {
                return Err(Error::invalid("`snapshot`: the source has no `key`, so it holds no records"));
            }
            _ => {}
        }
        for id in publication.to.iter().flat_map(|ids| ids.iter()) {
            let consumer = self.snapshot.consumers.require(id).map_err(|error| Error::invalid(error).in_field("to"))?;
            if !is_open_to(consumer, &self.snapshot.access.caller(&self.caller)) {
                return Err(Error::forbidden(format!(
                    "`to`: the consumer `{id}` belongs to someone else, and is not `shared` with the caller"
                )));
            }
        }
        let (events, effort) =
            lift::lift(publication, &self.source, &self.snapshot, limits).map_err(|error| self.redacted(error))?;
        Ok((Proposal { admitted: self, events, publication: Arc::clone(publication) }, effort))
    }
}

/// Whether two snapshots make the same events, with the same entailments, of what comes through a source,
/// and say the same of its owner.
fn is_read_alike(one: &Snapshot, other: &Snapshot, source: &Entry<Member<Source>>) -> bool {
    let position = |snapshot: &Snapshot, kind, id: &Option<Id>| {
        id.as_ref().and_then(|id| snapshot.stamp(kind, id)).map(|stamp| stamp.position)
    };
    let read = [
        (Kind::Source, &Some(source.stamp.id.clone())),
        (Kind::Vocabulary, &source.spec.vocabulary),
        (Kind::Publisher, &source.spec.publisher),
    ];
    let record =
        |snapshot: &Snapshot| snapshot.access.records.get(&source.stamp.owner).map(|entry| entry.stamp.position);
    Arc::ptr_eq(&one.knowledge, &other.knowledge)
        && record(one) == record(other)
// A SOAP message may be of any vocabulary.
&& (source.spec.vocabulary.is_some() || one.vocabulary_position == other.vocabulary_position)
        && read.into_iter().all(|(kind, id)| position(one, kind, id) == position(other, kind, id))
}

impl Pipeline {
    pub fn start(replica: Arc<Replica>, delivery: Arc<Delivery>, workers: Workers, quotas: Arc<Quotas>) -> Self {
        Self {
            committer: Committer::start(Arc::clone(&replica), Arc::clone(&delivery)),
            replica,
            delivery,
            workers,
            quotas,
        }
    }

    /// A step of its own, so that a caller is refused before their body is read.
    pub async fn admit(&self, caller: Principal, source: &Id) -> Result<Admitted> {
        // What is accepted on an outdated snapshot is checked again when it commits.
        let admit = |snapshot| {
            let admitted = Admitted::new(caller.clone(), source, snapshot)?;
            [Rate::Events, Rate::Bytes]
                .into_iter()
                .try_for_each(|rate| self.spend(&admitted, rate, 0))
                .map(|()| admitted)
        };
        match admit(self.replica.cached()) {
            Err(_) => admit(self.replica.fresh().await?),
            admitted => admitted,
        }
    }

    fn spend(&self, Admitted { caller, snapshot, .. }: &Admitted, rate: Rate, amount: usize) -> Result<()> {
        self.quotas.spend(caller.name(), &snapshot.access.quota(caller.name()), rate, amount)
    }

    /// Answers once the events and all their notifications are committed.
    pub async fn publish(&self, mut admitted: Admitted, publication: Publication) -> Result<Accepted> {
        let (limits, publication, id) = (self.replica.limits, Arc::new(publication), admitted.source.stamp.id.clone());
        // Before all else, as the first answer holds even if the same request would now be refused.
        if let Some(idempotency) = &publication.idempotency {
            admitted = Admitted::new(admitted.caller, &id, self.replica.fresh().await?)?;
            if let Some(first) = self.replica.store.receipt(&idempotency.name(admitted.source.stamp.key)).await? {
                return idempotency.repeat(&first);
            }
        }
        if publication.to.is_some() || publication.announcement.is_some() {
            admitted = Admitted::new(admitted.caller, &id, self.replica.fresh().await?)?;
            self.quotas
                .check_backlog(admitted.caller.name(), &admitted.snapshot.access.quota(admitted.caller.name()))?;
        }
        self.spend(
            &admitted,
            Rate::Bytes,
            publication.content.bytes.len() + publication.attachment.as_ref().map_or(0, |it| it.size),
        )?;
        let mut is_paid = false;
        loop {
            let (basis, sent) = (admitted.clone(), Arc::clone(&publication));
            let asked = Instant::now();
            let propose = move || {
                let started = Instant::now();
                basis.propose(&sent, &limits).map(|proposed| (proposed, started, started.elapsed()))
            };
            let snapshot = match self.workers.run(propose).await {
                Ok(((proposal, effort), started, took)) => {
                    if !std::mem::replace(&mut is_paid, true) {
                        self.spend(&admitted, Rate::Events, proposal.events.len())?;
                    }
                    let label = proposal
                        .events
                        .iter()
                        .fold(Label::default(), |so_far, routed| admitted.snapshot.join(&so_far, &routed.event.label));
                    // It tells of subscriptions whatever their labels, so it is for the operator alone.
                    let candidates = proposal.events.iter().map(|routed| routed.candidates).sum();
                    self.delivery.settings.metrics.record(None, |traffic| traffic.add(Count::Candidates, candidates));
                    let outcome = self.committer.commit(proposal).await?;
                    self.delivery.settings.metrics.record(Some(&label), |traffic| {
                        traffic.time(Stage::Wait, started - asked);
                        traffic.time(Stage::Lift, took.saturating_sub(effort.reasoning + effort.matching));
                        traffic.time(Stage::Reason, effort.reasoning);
                        traffic.time(Stage::Match, effort.matching);
                        traffic.time(Stage::Commit, started.elapsed().saturating_sub(took));
                    });
                    match outcome {
                        Outcome::Committed(accepted) => return Ok(accepted),
                        Outcome::Outdated => self.replica.cached(),
                    }
                }
                // The schema or the rule that made it fail may be gone by now.
                Err(refusal) => Some(self.replica.fresh().await?)
                    .filter(|fresh| !is_read_alike(&admitted.snapshot, fresh, &admitted.source))
                    .ok_or(refusal)?,
            };
            admitted = Admitted::new(admitted.caller, &id, snapshot)?;
        }
    }
}
