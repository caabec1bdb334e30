//! Brings one release up to date with some changes of its original.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use sha2::{Digest, Sha256};

use crate::broker::commit::{EventBatch, LogTransaction, OriginalChanges, RecordKeys, block_on};
use crate::broker::ingest::lift::{Lifted, lift};
use crate::broker::ingest::publication::Publication;
use crate::engine::routing::{FanOutBudget, KeysToLoad, Reduction, RoutedEvent, Snapshot, SourceEntry};
use crate::model::{
    Content, DeliveryFact, DeliveryRecord, Error, Event, EventKind, Limits, Position, Result, Source, hex, now,
};
use crate::storage::{ReleaseFailures, ReleasedRecord};

/// How many changes are in memory as copies at once.
const BATCH: usize = 512;

/// A reduced record as an event of its release.
pub struct LiftedCopy {
    pub routed: RoutedEvent,
    fan_out: FanOutBudget,
}

/// Reads a reduced record as if it were published through its release, with no parameters.
pub fn lift_copy(content: Content, release: &SourceEntry, snapshot: &Snapshot, limits: &Limits) -> Result<LiftedCopy> {
    let publication = Publication { content, ..Publication::default() };
    let Lifted { mut events, fan_out, .. } = lift(&publication, release, snapshot, None, limits)?;
    let routed =
        events.pop().filter(|_| events.is_empty()).ok_or_else(|| Error::invalid("its copy is not one record"))?;
    Ok(LiftedCopy { routed, fan_out })
}

pub(super) struct Copier<'a> {
    log: &'a mut LogTransaction,
    snapshot: Arc<Snapshot>,
    release: &'a SourceEntry,
    /// Whether the transaction's current page may have changes to the release's records.
    is_unwritten: bool,
    /// The copies that wait to be published, each with the record of its derivation.
    copies: Vec<(LiftedCopy, DeliveryRecord)>,
    /// The keys of copies that have lost an original.
    vacated: BTreeSet<String>,
    failures: ReleaseFailures,
}

impl<'a> Copier<'a> {
    pub fn new(log: &'a mut LogTransaction, release: &'a SourceEntry, is_unwritten: bool) -> Self {
        let failures = ReleaseFailures { count: 0, reason: String::new() };
        Self {
            snapshot: Arc::clone(&log.snapshot),
            log,
            release,
            is_unwritten,
            copies: Vec::new(),
            vacated: BTreeSet::new(),
            failures,
        }
    }

    pub fn follow(mut self, OriginalChanges { events, removed_keys }: &OriginalChanges) -> Result<()> {
        events.chunks(BATCH).try_for_each(|events| self.follow_batch(events, &[]))?;
        removed_keys.chunks(BATCH).try_for_each(|keys| self.follow_batch(&[], keys))?;
        for keys in Vec::from_iter(std::mem::take(&mut self.vacated)).chunks(BATCH) {
            self.refill(keys)?;
        }
        if self.failures.count > 0 {
            tracing::warn!(source = %self.release.meta.id, "a release has failed to copy records; its `warnings` say why");
            block_on(self.log.writer().add_release_failures(self.release.meta.key, &self.failures))?;
        }
        Ok(())
    }

    fn follow_batch(&mut self, events: &[(Position, Event)], removed_keys: &[String]) -> Result<()> {
        let release = self.release.meta.key;
        let keys = events.iter().filter_map(|(_, event)| event.subject.as_ref()).chain(removed_keys);
        let keys: Vec<_> = keys.map(String::as_str).collect();
        let mut known = block_on(self.log.writer().released_records(release, &keys))?;
        for (position, event) in events {
            self.follow_event(*position, event, &mut known);
        }
        self.vacated.extend(removed_keys.iter().filter_map(|key| known.remove(key)?.copy_key));
        let checked = self.log.journal.position;
        block_on(self.log.writer().write_released_records(release, &keys, &known, checked))?;
        self.publish_copies(&[])
    }

    /// Makes the copy of an event, unless `known` has the same one for its key.
    fn follow_event(&mut self, position: Position, event: &Event, known: &mut HashMap<String, ReleasedRecord>) {
        let reduced = self.reduce(event);
        let Some(key) = &event.subject else {
            reduced.into_iter().for_each(|content| _ = self.add_copy(content, event));
            return;
        };
        let previous = known.remove(key);
        // Under another key, vocabulary or `derive`, the same record makes another event.
        let Source { key: fields, vocabulary, derive, .. } = &self.release.spec.details;
        let version = Sha256::new_with_prefix(serde_json::json!([fields, vocabulary, derive]).to_string());
        let next = match (reduced.map(|it| (hex(&version.chain_update(&it.bytes).finalize()[..16]), it)), &previous) {
            (Some((digest, _)), Some(previous)) if digest == previous.digest => {
                Some(ReleasedRecord { digest, copy_key: previous.copy_key.clone(), event: previous.event })
            }
            (Some((digest, content)), _) => self.add_copy(content, event).map(|copy| ReleasedRecord {
                copy_key: copy.subject.clone(),
                digest,
                event: position,
            }),
            (None, _) => None,
        };
        let next_key = next.as_ref().and_then(|next| next.copy_key.as_ref());
        self.vacated.extend(previous.and_then(|previous| previous.copy_key).filter(|key| Some(key) != next_key));
        known.extend(next.map(|next| (key.clone(), next)));
    }

    /// The error is not kept, as it may quote the record, which a recall would then not reach.
    fn count_failure(&mut self, original: &Event) {
        let reason = format!("the event `{}`; `explain` on the release says why such a record fails", original.id);
        self.failures = ReleaseFailures { count: self.failures.count + 1, reason };
    }

    fn reduce(&mut self, event: &Event) -> Option<Content> {
        match self.snapshot.reduce(self.release, event, &self.log.limits()).inspect_err(|_| self.count_failure(event)) {
            Ok(Reduction::Record(content)) => Some(content),
            Ok(Reduction::Withheld(_)) | Err(_) => None,
        }
    }

    /// Adds a reduced record to those that wait, and returns its event.
    fn add_copy(&mut self, content: Content, original: &Event) -> Option<&Event> {
        let lifted = lift_copy(content, self.release, &self.snapshot, &self.log.limits());
        let copy = lifted.inspect_err(|_| self.count_failure(original)).ok()?;
        let Event { id, source, label, .. } = &copy.routed.event;
        let derivation = DeliveryRecord {
            event: original.id.clone(),
            kind: EventKind::Published,
            source: source.clone(),
            label: self.snapshot.join_labels(&original.label, label),
            time: now(),
            fact: DeliveryFact::Derivation(id.clone()),
        };
        self.copies.push((copy, derivation));
        self.copies.last().map(|(copy, _)| &copy.routed.event)
    }

    /// Publishes the copies that wait, and removes the records of some keys.
    fn publish_copies(&mut self, removed_keys: &[String]) -> Result<()> {
        let source = self.release.meta.key;
        let keys = self.copies.iter().filter_map(|(copy, _)| copy.routed.event.subject.as_ref()).chain(removed_keys);
        let keys = KeysToLoad { changing: keys.cloned().collect(), ..KeysToLoad::default() };
        if !keys.changing.is_empty() {
            if std::mem::replace(&mut self.is_unwritten, true) {
                block_on(self.log.write_page())?;
            }
            block_on(self.log.read_records(source, &keys))?;
        }
        let mut derivations = Vec::new();
        for (LiftedCopy { routed, fan_out }, derivation) in self.copies.drain(..) {
            let record_keys = match routed.event.subject {
                Some(_) => RecordKeys::OfSource { source, snapshot: None },
                None => RecordKeys::None,
            };
            let batch = EventBatch { events: vec![routed], routed_at: self.snapshot.position, fan_out, record_keys };
            derivations.extend(self.log.add_events(batch)?.pop().map(|_| derivation));
        }
        self.log.remove_records(self.release, removed_keys.to_vec())?;
        block_on(self.log.writer().record_deliveries(&derivations))
    }

    /// Gives each key that has lost an original the copy of another, or removes it if there is none.
    fn refill(&mut self, keys: &[String]) -> Result<()> {
        let original = self.snapshot.original_of(self.release).map(|it| it.meta.key).unwrap_or_default();
        block_on(self.log.write_page())?;
        self.is_unwritten = false;
        let mut removed = Vec::new();
        for key in keys {
            let other = block_on(self.log.writer().last_original_of(self.release.meta.key, original, key))?;
            let refilled = other.and_then(|(_, mut event)| {
                event.label = self.snapshot.stored_event_label(&event, &self.log.limits());
                let content = self.reduce(&event)?;
                self.add_copy(content, &event)?.subject.clone()
            });
            removed.extend((refilled.as_ref() != Some(key)).then(|| key.clone()));
        }
        self.publish_copies(&removed)
    }
}
