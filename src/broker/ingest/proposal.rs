//! A request between its lifting and its commit, and how it is added to a transaction or to an append.

use std::sync::Arc;

use hashbrown::HashSet;

use super::lift::Lifted;
use super::publication::Publication;
use super::record_keys::keep_latest;
use super::{Accepted, Admitted};
use crate::broker::commit::{Append, EventBatch, LogTransaction, RecordKeys, Turn};
use crate::engine::routing::Snapshot;
use crate::model::{Key, Result};
use crate::storage::Receipts;

/// Roughly what an event or a notification takes when it is stored, apart from its data.
const ITEM_BYTES: usize = 80;

/// One request's events, routed on the snapshot that admitted it.
pub struct Proposal {
    pub admitted: Admitted,
    pub lifted: Lifted,
    /// Holding it also keeps the request counted against the gateway's load until the commit.
    pub publication: Arc<Publication>,
    /// Set once an append of the request has failed, so that it cannot fail again and again.
    pub needs_lane: bool,
}

/// What the commit did with one proposal.
pub enum Outcome {
    Committed(Accepted),
    /// Nothing was written, and the request must be lifted again: its [basis](super::basis::ReasoningBasis) has changed, a row that was
    /// skipped as unchanged has to be published after all, or its commit was refused.
    Outdated,
}

impl Proposal {
    /// Roughly what it takes when it is stored.
    pub fn stored_bytes(&self) -> usize {
        let notifications = self.lifted.events.iter().flat_map(|routed| &routed.notifications);
        let made: usize = notifications.map(|it| ITEM_BYTES + it.data.made().map_or(0, |made| made.bytes.len())).sum();
        let payloads: usize = self.lifted.events.iter().map(|it| it.event.size() + it.event.attachment_size()).sum();
        payloads + self.lifted.count() * ITEM_BYTES + made
    }

    /// Whether its commit needs to read nothing.
    pub fn is_appendable(&self) -> bool {
        !self.needs_lane
            && self.locked_source().is_none()
            && !self.lifted.fan_out.is_deferred()
            && self.lifted.events.iter().all(Append::can_take)
    }

    /// Whether it has to be lifted again before it can be committed under `snapshot`.
    pub fn is_outdated(&self, snapshot: &Snapshot) -> bool {
        let source = &self.admitted.source;
        // A pattern reads unchanged rows too, and those were skipped.
        let misses_rows = || !self.lifted.repeats.is_empty() && snapshot.has_reader_of_repeats(source);
        self.admitted.snapshot.position != snapshot.position && (misses_rows() || self.admitted.is_outdated(snapshot))
    }

    /// Whether it changes the knowledge. That may be refused in the commit, so it is not committed with others.
    pub fn changes_knowledge(&self) -> bool {
        self.admitted.source.spec.is_knowledge
    }

    pub fn keyed_source(&self) -> Option<Key> {
        let source = &self.admitted.source;
        source.spec.key.is_some().then_some(source.meta.key)
    }

    /// Its source, if the commit must have that to itself.
    pub fn locked_source(&self) -> Option<Key> {
        let Admitted { source, snapshot, .. } = &self.admitted;
        self.keyed_source().or_else(|| snapshot.is_released(&source.meta.id).then_some(source.meta.key))
    }

    /// The names of the receipts that would show it, or a part of it, to be a repeat.
    pub fn receipt_names(&self) -> impl Iterator<Item = String> {
        let of_request = self.publication.idempotency.iter().map(|it| it.name(self.admitted.source.meta.key));
        of_request.chain(self.lifted.receipt_names().map(str::to_owned))
    }

    /// Adds its events to the transaction, unless `receipts` has an answer for the request's idempotency key. The new
    /// answers are added to them.
    ///
    /// The inner error refuses this request alone, and the outer one fails its whole group.
    pub fn add_once(self, log: &mut LogTransaction, receipts: &mut Receipts) -> Result<Result<Outcome>> {
        let (source, idempotency) = (self.admitted.source.meta.key, self.publication.idempotency.clone());
        if let Some(idempotency) = &idempotency
            && let Some(first) = receipts.get(&idempotency.name(source))
        {
            return Ok(idempotency.repeat(first).map(Outcome::Committed));
        }
        let known = receipts.len();
        let outcome = self.add_to(log, receipts)?;
        match &outcome {
            Outcome::Committed(answer) => {
                receipts.extend(idempotency.map(|it| (it.name(source), it.receipt(source, answer))))
            }
            Outcome::Outdated => receipts.truncate(known),
        }
        Ok(Ok(outcome))
    }

    /// Adds its events to the transaction, unless a registry change means that they must be lifted again.
    fn add_to(mut self, log: &mut LogTransaction, receipts: &mut Receipts) -> Result<Outcome> {
        let routed_at = self.admitted.snapshot.position;
        if self.is_outdated(&log.snapshot) {
            return Ok(Outcome::Outdated);
        }
        self.lifted.drop_duplicates(receipts)?;
        if self.keyed_source().is_some() {
            return self.add_records_to(log);
        }
        let answer = self.lifted.take_answer();
        let Lifted { events, fan_out, .. } = self.lifted;
        log.add_events(EventBatch { events, routed_at, fan_out, record_keys: RecordKeys::None })?;
        Ok(Outcome::Committed(answer))
    }

    /// As [`Self::add_to`], for a keyed source. A snapshot also removes the records that it lacks.
    fn add_records_to(self, log: &mut LogTransaction) -> Result<Outcome> {
        let Self { admitted: Admitted { snapshot: routed_on, source, .. }, lifted, publication, .. } = self;
        let source_key = source.meta.key;
        let (count, duplicates) = (lifted.count(), lifted.duplicates());
        let listed: HashSet<_> = lifted.keys().filter(|_| publication.is_snapshot).cloned().collect();
        let Lifted { mut events, repeats, warnings, fan_out, .. } = lifted;
        let stated_time = publication.parameters.time;
        let age = publication.is_snapshot.then(|| log.ledger.snapshot_age(source_key, stated_time, &events, &repeats));
        if !log.ledger.apply_repeats(source_key, &repeats, &events, age.as_ref(), &mut log.journal) {
            return Ok(Outcome::Outdated);
        }
        if publication.is_snapshot {
            keep_latest(&mut events);
        }
        let record_keys = RecordKeys::OfSource { source: source_key, snapshot: age.as_ref() };
        let ids = log.add_events(EventBatch { events, routed_at: routed_on.position, fan_out, record_keys })?;
        let mut accepted = Accepted { unchanged: count - ids.len(), ids, duplicates, warnings, removed: 0 };
        if let Some(age) = age {
            let omitted = log.ledger.apply_snapshot(source_key, &age, &listed, &mut log.journal);
            if count == 0 && stated_time.is_none() {
                // The source is emptied, and the same file may be loaded again.
                accepted.removed = omitted.removed_keys.len();
                log.remove_records(&source, omitted.removed_keys)?;
            } else {
                accepted.removed = log.delete_records(&source, omitted.removed_keys)?;
            }
            if omitted.newer_count > 0 {
                accepted.warnings.push(format!(
                    "`snapshot`: it is older than what the source knows of {} of the records that it lacks, so those stay; if it is not, give its `time`",
                    omitted.newer_count
                ));
            }
        }
        Ok(Outcome::Committed(accepted))
    }
}

impl Lifted {
    /// The answer for a source without a key, whose events are all added.
    fn take_answer(&mut self) -> Accepted {
        let warnings = std::mem::take(&mut self.warnings);
        Accepted { ids: self.ids(), duplicates: self.duplicates(), warnings, ..Accepted::default() }
    }
}

/// [Appendable](Proposal::is_appendable) proposals that are packed for one commit.
pub struct PackedProposals {
    append: Append,
    answers: Vec<Accepted>,
    /// What is left of them, which counts against the gateway's load until the commit.
    _emptied: Vec<Proposal>,
}

impl PackedProposals {
    /// The routing of all `proposals` must hold for `snapshot`.
    pub fn new(mut proposals: Vec<Proposal>, snapshot: Arc<Snapshot>) -> Result<Self> {
        let mut events = Vec::with_capacity(proposals.len());
        let mut answers = Vec::with_capacity(proposals.len());
        let mut receipts = Vec::new();
        for Proposal { admitted, lifted, publication, .. } in &mut proposals {
            let answer = lifted.take_answer();
            receipts.extend(lifted.new_receipts());
            receipts.extend(publication.idempotency.as_ref().map(|it| it.receipt(admitted.source.meta.key, &answer)));
            answers.push(answer);
            events.extend(std::mem::take(&mut lifted.events));
        }
        Ok(Self { append: Append::new(events, &receipts, snapshot)?, answers, _emptied: proposals })
    }

    /// Gives each proposal's outcome, in their order.
    pub async fn commit(self, turn: Turn) -> Result<Vec<Result<Outcome>>> {
        let is_committed = turn.append(self.append).await?;
        let outcome = |answer| Ok(if is_committed { Outcome::Committed(answer) } else { Outcome::Outdated });
        Ok(self.answers.into_iter().map(outcome).collect())
    }
}
