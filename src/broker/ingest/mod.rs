//! Takes a publication from its arrival to its commit.
//!
//! 1. **Admit.** The caller may use the source, and is within their quotas ([`Ingest::admit`]).
//! 2. **Lift.** The body is parsed into events, and each is reasoned over, labelled, matched and authorised ([`lift`]).
//! 3. **Commit.** The events of all waiting requests are written in one transaction ([`group_commit`]), with the
//!    copies that [`releases`] make of them.
//!
//! Admitting and lifting work on an immutable snapshot of the registry, outside any lock, for as many requests at once
//! as there are workers. The registry may change meanwhile. The commit then routes the events for the entries that
//! changed, or, if the change bears on how they were read ([`basis`]), has the request lifted again ([`restarts`]).

mod basis;
mod embedded_labels;
mod group_commit;
mod idempotency;
mod lift;
mod messages;
mod parameters;
mod proposal;
mod publication;
mod record_keys;
mod relay;
mod releases;
mod removal;
mod restarts;
mod retention;
mod row_cache;

use std::sync::Arc;
use std::time::Instant;

pub use embedded_labels::labels_in_xml;
pub use idempotency::Idempotency;
pub use lift::{Lifted, lift};
pub use messages::{AlreadySent, LiftedMessages, MessageBatch, MessageOrigin};
pub use parameters::{Lifetime, Parameters};
pub use publication::{NotifyMessage, Publication};
pub use releases::{follow_releases, lift_copy, refresh_releases};
pub use retention::Retention;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::basis::ReasoningBasis;
use self::group_commit::GroupCommitter;
use self::proposal::{Outcome, Proposal};
use self::restarts::Restarts;
use self::row_cache::{KnownRows, RowCache};
use crate::broker::commit::CommitLog;
use crate::broker::quotas::{Quotas, Rate};
use crate::broker::replica::Replica;
use crate::engine::access::{Principal, is_open_to};
use crate::engine::routing::{Member, Snapshot};
use crate::model::{Entry, Error, ErrorKind, Id, Kind, Label, Limits, Result, Source};
use crate::runtime::metrics::{Count, Metrics, Stage};
use crate::runtime::workers::Workers;

/// Accepts events. REST, SOAP and peers all publish through it.
pub struct Ingest {
    replica: Arc<Replica>,
    log: Arc<CommitLog>,
    metrics: Arc<Metrics>,
    workers: Workers,
    quotas: Arc<Quotas>,
    group_commit: GroupCommitter,
    row_cache: RowCache,
}

/// The answer to a publication, once its events are committed.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    /// The id of each event that was created. Consumers see it as `eventid`. For a CloudEvent that was sent before, it
    /// is the id from that time.
    ids: Vec<Id>,
    /// How many events were not created again, because their CloudEvent was sent before.
    #[serde(default, skip_serializing_if = "is_zero")]
    duplicates: usize,
    /// How many records of a keyed source created no event, because they equal the current record, are older than it,
    /// or have since been superseded or removed.
    #[serde(default, skip_serializing_if = "is_zero")]
    unchanged: usize,
    /// How many records were removed because the snapshot did not contain them.
    #[serde(default, skip_serializing_if = "is_zero")]
    removed: usize,
    /// Warnings, for example about parts of a wrapper document in which the source's `records` path found nothing, or
    /// about records that a snapshot was too old to remove.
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
    /// Whether the snapshot is sure to have every change that was answered before the request came.
    is_fresh: bool,
}

impl Admitted {
    fn new(caller: Principal, source: &Id, snapshot: Arc<Snapshot>) -> Result<Self> {
        let caller = snapshot.access.admit(&caller)?;
        caller.require_role_for(Kind::Source)?;
        let source = Arc::clone(snapshot.sources.require(source)?);
        caller.require_owner(Kind::Source, &source.meta)?;
        if source.spec.release.is_some() {
            let id = &source.meta.id;
            return Err(Error::conflict(format!(
                "the data source `{id}` is a `release`, so its records follow those of its original"
            )));
        }
        Ok(Self { caller, source, snapshot, is_fresh: false })
    }

    /// Checks the caller again, as of a snapshot that has just been compared with the database.
    fn readmit(self, snapshot: Arc<Snapshot>) -> Result<Self> {
        Ok(Self { is_fresh: true, ..Self::new(self.caller, &self.source.meta.id, snapshot)? })
    }

    /// Withholds the reason for a refusal from a publisher who may no longer see the source's vocabulary, as it names
    /// fields.
    fn redacted(&self, error: Error) -> Error {
        let visible = self.snapshot.visible_to(self.snapshot.access.caller_reader(&self.caller));
        match &self.source.spec.vocabulary {
            Some(id) if error.kind == ErrorKind::Invalid && !visible.is_visible(Kind::Vocabulary, id) => {
                Error::invalid(format!(
                    "the event is refused, and the reason is withheld: {}",
                    visible.forbidden_error(Kind::Vocabulary, id)
                ))
            }
            _ => error,
        }
    }

    /// Whether what was lifted under its snapshot has to be lifted again before it is committed under `current`.
    fn is_outdated(&self, current: &Snapshot) -> bool {
        let may_have_missed_facts = !self.is_fresh && current.knowledge_positions.elsewhere > self.snapshot.position;
        may_have_missed_facts || self.basis() != ReasoningBasis::of(current, &self.source)
    }

    fn basis(&self) -> ReasoningBasis {
        ReasoningBasis::of(&self.snapshot, &self.source)
    }

    fn propose(self, publication: &Arc<Publication>, known: Option<&KnownRows>, limits: &Limits) -> Result<Proposal> {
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
        let lifted = lift::lift(publication, &self.source, &self.snapshot, known, limits)
            .map_err(|error| self.redacted(error))?;
        Ok(Proposal { admitted: self, lifted, publication: Arc::clone(publication), needs_lane: false })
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
            group_commit: GroupCommitter::start(Arc::clone(&log), workers.clone(), replica.limits),
            replica,
            log,
            metrics,
            workers,
            quotas,
            row_cache: RowCache::default(),
        }
    }

    /// Finishes the refreshes of releases that a request or another gateway has left.
    pub async fn resume_refreshes(&self) -> Result<()> {
        refresh_releases(Arc::clone(&self.log), self.replica.store.clone()).await
    }

    /// Checks that the caller may publish through a source. It is a step of its own, so that a refused body is never
    /// read.
    pub async fn admit(&self, caller: Principal, source: &Id) -> Result<Admitted> {
        let admit = |snapshot| {
            let admitted = Admitted::new(caller.clone(), source, snapshot)?;
            self.spend(&admitted, Rate::Events, 0)?;
            self.spend(&admitted, Rate::Bytes, 0)?;
            Ok(admitted)
        };
        // The cached snapshot may be outdated. A request that it admits is checked again at the commit, and one that it
        // refuses is tried on a fresh snapshot.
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
        // A repeat is answered before any other check, because the first answer holds even if the request would now be
        // refused.
        if let Some(idempotency) = &publication.idempotency {
            admitted = admitted.readmit(self.replica.fresh().await?)?;
            let name = idempotency.name(admitted.source.meta.key);
            if let Some((_, first)) = Box::pin(self.replica.store.receipts(vec![&name])).await?.pop() {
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
        let mut cached_rows = admitted.source.spec.key.is_some().then(|| self.row_cache.get(source, &admitted.basis()));
        let mut is_charged = false;
        let mut needs_lane = false;
        let mut restarts = Restarts::new(&self.replica);
        loop {
            // A second try reads every row, as the cache may be why the first was outdated.
            let known = cached_rows.as_mut().map(std::mem::take);
            let (mut proposal, timing) = match self.propose(&admitted, &publication, known).await {
                Ok(proposed) => proposed,
                Err(refusal) => {
                    // The schema or the rule that made it fail may be gone by now.
                    if !admitted.is_outdated(&*self.replica.fresh().await?) {
                        return Err(refusal);
                    }
                    let next = Box::pin(restarts.next_snapshot(&admitted.snapshot)).await?;
                    admitted = admitted.readmit(next)?;
                    continue;
                }
            };
            if !is_charged {
                self.spend(&admitted, Rate::Events, proposal.lifted.count())?;
                is_charged = true;
            }
            // The commit would find a duplicate too, but only by failing, with all others in its group.
            if !proposal.lifted.cloud_events.is_empty() {
                let names = proposal.lifted.receipt_names().collect();
                let mut receipts = Box::pin(self.replica.store.receipts(names)).await?;
                proposal.lifted.drop_duplicates(&mut receipts)?;
            }
            proposal.needs_lane = needs_lane;
            let has_repeats = !proposal.lifted.repeats.is_empty();
            let mut known_rows = std::mem::take(&mut proposal.lifted.known_rows);
            // A new lifetime may have to be sent to a peer, which needs the whole record. So such rows are not cached.
            if !admitted.snapshot.peers.is_empty() {
                known_rows.retain(|_, known_row| !known_row.renews_lifetime());
            }
            match self.commit(proposal, timing).await? {
                Outcome::Committed(accepted) => {
                    if !known_rows.is_empty() || has_repeats {
                        self.row_cache.insert(source, admitted.basis(), known_rows);
                    }
                    return Ok(accepted);
                }
                Outcome::Outdated => {
                    let next = Box::pin(restarts.next_snapshot(&admitted.snapshot)).await?;
                    needs_lane |= ReasoningBasis::of(&next, &admitted.source) == admitted.basis();
                    admitted = admitted.readmit(next)?;
                }
            }
        }
    }

    /// Lifts, reasons, matches and authorises: on the spot if that is quick, and otherwise on a worker.
    async fn propose(
        &self,
        admitted: &Admitted,
        publication: &Arc<Publication>,
        known: Option<Arc<KnownRows>>,
    ) -> Result<(Box<Proposal>, Timing)> {
        let limits = self.replica.limits;
        let asked = Instant::now();
        let propose = move |admitted: Admitted, publication: &Arc<Publication>, known: Option<&KnownRows>| {
            let started = Instant::now();
            let proposal = Box::new(admitted.propose(publication, known, &limits)?);
            Ok((proposal, Timing { asked, started, ended: Instant::now() }))
        };
        if publication.is_small()
            && let Some(outcome) = self.workers.try_inline(|| propose(admitted.clone(), publication, known.as_deref()))
        {
            return outcome;
        }
        let name = admitted.caller.name();
        let admitted = admitted.clone();
        let publication = Arc::clone(publication);
        self.workers.run(name, move || propose(admitted, &publication, known.as_deref())).await
    }

    /// Hands a proposal to the group commit, and records how long each stage took.
    async fn commit(&self, proposal: Box<Proposal>, Timing { asked, started, ended }: Timing) -> Result<Outcome> {
        let metrics = &self.metrics;
        let events = &proposal.lifted.events;
        let times = proposal.lifted.times;
        let snapshot = &proposal.admitted.snapshot;
        let label =
            events.iter().fold(Label::default(), |so_far, routed| snapshot.join_labels(&so_far, &routed.event.label));
        // The number of candidates reveals subscriptions whatever their labels, so only the operator sees it.
        let candidates = events.iter().map(|routed| routed.candidates).sum();
        metrics.record(None, |traffic| traffic.add(Count::Candidates, candidates));

        let outcome = self.group_commit.commit(proposal).await?;
        metrics.record(Some(&label), |traffic| {
            traffic.time(Stage::Wait, started - asked);
            traffic.time(Stage::Lift, (ended - started).saturating_sub(times.reasoning + times.matching));
            traffic.time(Stage::Reason, times.reasoning);
            traffic.time(Stage::Match, times.matching);
            traffic.time(Stage::Commit, ended.elapsed());
        });
        Ok(outcome)
    }
}
