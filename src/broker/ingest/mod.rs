//! The way of one event: admit, lift, reason, match, authorise, commit.
//!
//! All but the last step run on a snapshot, outside any lock, and as many at once as there are
//! workers. The [`committer`] then writes what has gathered in one transaction.

mod basis;
mod committer;
mod echoes;
mod embedded;
mod idempotency;
mod identity;
mod lift;
mod parameters;
mod relay;
mod removal;
mod retention;

use std::sync::Arc;
use std::time::Instant;

pub use embedded::labels_in_xml;
pub use idempotency::Idempotency;
pub use lift::{Lifted, NotifyMessage, Publication, lift};
pub use parameters::{Lifetime, Parameters};
pub use retention::Retention;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::basis::ReasoningBasis;
use self::committer::{Committer, Outcome, Proposal};
use self::echoes::{KnownRows, RowCache};
use crate::broker::commit::CommitLog;
use crate::broker::quotas::{Quotas, Rate};
use crate::broker::replica::Replica;
use crate::engine::access::{Principal, is_open_to};
use crate::engine::routing::{Member, Snapshot};
use crate::model::{Entry, Error, ErrorKind, Id, Kind, Label, Limits, Result, Source};
use crate::runtime::metrics::{Count, Metrics, Stage};
use crate::runtime::workers::Workers;

pub struct Ingest {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    metrics: Arc<Metrics>,
    workers: Workers,
    quotas: Arc<Quotas>,
    committer: Committer,
    echoes: RowCache,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    /// One for each event that was made. It comes to consumers as `eventid`.
    ids: Vec<Id>,
    /// How many records of a keyed source made no event, as they equal the current one, or are older, superseded or removed since.
    #[serde(default, skip_serializing_if = "is_zero")]
    unchanged: usize,
    /// How many records a snapshot lacked, and so removed.
    #[serde(default, skip_serializing_if = "is_zero")]
    removed: usize,
    /// Parts of a wrapper in which the source's `records` found nothing, and records that a snapshot was too old to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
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
        caller.require_role_for(Kind::Source)?;
        let source = Arc::clone(snapshot.sources.require(source)?);
        caller.require_owner(Kind::Source, &source.meta)?;
        Ok(Self { caller, source, snapshot })
    }

    /// As of a later snapshot.
    fn readmit(self, snapshot: Arc<Snapshot>) -> Result<Self> {
        Self::new(self.caller, &self.source.meta.id, snapshot)
    }

    /// A vocabulary's label may have risen above its publisher, who goes on publishing but no longer learns of its fields.
    fn redacted(&self, error: Error) -> Error {
        let seen = self.snapshot.visible_to(self.snapshot.access.caller_reader(&self.caller));
        match &self.source.spec.vocabulary {
            Some(id) if error.kind == ErrorKind::Invalid && !seen.is_visible(Kind::Vocabulary, id) => {
                Error::invalid(format!(
                    "the event is refused, and the reason is withheld: {}",
                    seen.forbidden_error(Kind::Vocabulary, id)
                ))
            }
            _ => error,
        }
    }

    fn basis(&self) -> ReasoningBasis {
        ReasoningBasis::of(&self.snapshot, &self.source)
    }

    fn propose(self, publication: &Arc<Publication>, earlier: Option<&KnownRows>, limits: &Limits) -> Result<Proposal> {
        if publication.announcement.is_some() {
            self.caller.require_announcer()?;
        }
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
            if !is_open_to(consumer, &self.snapshot.access.caller_reader(&self.caller)) {
                return Err(Error::forbidden(format!(
                    "`to`: the consumer `{id}` belongs to someone else, and is not `shared` with the caller"
                )));
            }
        }
        let lifted = lift::lift(publication, &self.source, &self.snapshot, earlier, limits)
            .map_err(|error| self.redacted(error))?;
        Ok(Proposal { admitted: self, lifted, publication: Arc::clone(publication) })
    }
}

/// When a worker was asked for a proposal, and when it started and ended.
struct Timing {
    asked: Instant,
    started: Instant,
    ended: Instant,
}

impl Ingest {
    pub fn start(
        replica: Arc<Replica>,
        log: Arc<CommitLog>,
        metrics: Arc<Metrics>,
        workers: Workers,
        quotas: Arc<Quotas>,
    ) -> Self {
        Self {
            committer: Committer::start(Arc::clone(&log)),
            replica,
            log,
            metrics,
            workers,
            quotas,
            echoes: RowCache::default(),
        }
    }

    /// A step of its own, so that a caller is refused before their body is read.
    pub async fn admit(&self, caller: Principal, source: &Id) -> Result<Admitted> {
        let admit = |snapshot| {
            let admitted = Admitted::new(caller.clone(), source, snapshot)?;
            self.spend(&admitted, Rate::Events, 0)?;
            self.spend(&admitted, Rate::Bytes, 0)?;
            Ok(admitted)
        };
        // What is accepted on an outdated snapshot is checked again when it commits.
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
        // Before all else, as the first answer holds even if the same request would now be refused.
        if let Some(idempotency) = &publication.idempotency {
            admitted = admitted.readmit(self.replica.fresh().await?)?;
            if let Some(first) = self.replica.store.receipt(&idempotency.name(admitted.source.meta.key)).await? {
                return idempotency.repeat(&first);
            }
        }
        if publication.to.is_some() || publication.announcement.is_some() {
            admitted = admitted.readmit(self.replica.fresh().await?)?;
            let name = admitted.caller.name();
            self.quotas.check_backlog(name, &admitted.snapshot.access.quota(name))?;
        }
        let attached = publication.attachment.as_ref().map_or(0, |attachment| attachment.size);
        self.spend(&admitted, Rate::Bytes, publication.content.bytes.len() + attached)?;

        let publication = Arc::new(publication);
        let source = admitted.source.meta.key;
        let mut earlier = admitted.source.spec.key.is_some().then(|| self.echoes.get(source, &admitted.basis()));
        let mut is_paid = false;
        loop {
            // A second try takes nothing for known.
            let known = earlier.as_mut().map(std::mem::take);
            let (mut proposal, timing) = match self.propose(&admitted, &publication, known).await {
                Ok(proposed) => proposed,
                Err(refusal) => {
                    // The schema or the rule that made it fail may be gone by now.
                    let fresh = self.replica.fresh().await?;
                    if ReasoningBasis::of(&fresh, &admitted.source) == admitted.basis() {
                        return Err(refusal);
                    }
                    admitted = admitted.readmit(fresh)?;
                    continue;
                }
            };
            if !is_paid {
                self.spend(&admitted, Rate::Events, proposal.lifted.count())?;
                is_paid = true;
            }
            let has_repeats = !proposal.lifted.repeats.is_empty();
            let mut echoes = std::mem::take(&mut proposal.lifted.known_rows);
            // A peer may have to be told of the new lifetime, which takes the whole record.
            if !admitted.snapshot.peers.is_empty() {
                echoes.retain(|_, echo| !echo.renews_lifetime());
            }
            match self.commit(proposal, timing).await? {
                Outcome::Committed(accepted) => {
                    if !echoes.is_empty() || has_repeats {
                        self.echoes.insert(source, admitted.basis(), echoes);
                    }
                    return Ok(accepted);
                }
                Outcome::Outdated => admitted = admitted.readmit(self.replica.cached())?,
            }
        }
    }

    /// Lifts, reasons, matches and authorises, on a worker.
    async fn propose(
        &self,
        admitted: &Admitted,
        publication: &Arc<Publication>,
        earlier: Option<Arc<KnownRows>>,
    ) -> Result<(Proposal, Timing)> {
        let admitted = admitted.clone();
        let publication = Arc::clone(publication);
        let limits = self.replica.limits;
        let asked = Instant::now();
        let propose = move || {
            let started = Instant::now();
            let proposal = admitted.propose(&publication, earlier.as_deref(), &limits)?;
            Ok((proposal, Timing { asked, started, ended: Instant::now() }))
        };
        self.workers.run(propose).await
    }

    /// Also records how long each stage took.
    async fn commit(&self, proposal: Proposal, Timing { asked, started, ended }: Timing) -> Result<Outcome> {
        let metrics = &self.metrics;
        let events = &proposal.lifted.events;
        let effort = proposal.lifted.times;
        let snapshot = &proposal.admitted.snapshot;
        let label =
            events.iter().fold(Label::default(), |so_far, routed| snapshot.join_labels(&so_far, &routed.event.label));
        // It tells of subscriptions whatever their labels, so it is for the operator alone.
        let candidates = events.iter().map(|routed| routed.candidates).sum();
        metrics.record(None, |traffic| traffic.add(Count::Candidates, candidates));

        let outcome = self.committer.commit(proposal).await?;
        metrics.record(Some(&label), |traffic| {
            traffic.time(Stage::Wait, started - asked);
            traffic.time(Stage::Lift, (ended - started).saturating_sub(effort.reasoning + effort.matching));
            traffic.time(Stage::Reason, effort.reasoning);
            traffic.time(Stage::Match, effort.matching);
            traffic.time(Stage::Commit, ended.elapsed());
        });
        Ok(outcome)
    }
}
