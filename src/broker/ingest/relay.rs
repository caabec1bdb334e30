//! Events that arrive from peers. They need no parsing, and are routed and committed like any other.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Ingest;
use super::basis::ReasoningBasis;
use super::restarts::Restarts;
use crate::broker::commit::{EventBatch, RecordKeys};
use crate::engine::routing::{FanOutBudget, KeysToLoad, RoutedEvent, Snapshot};
use crate::model::{Error, ErrorKind, Event, Key, Limits, Owner, Result};

/// Routes the events that can be reasoned over. For each of the others it gives its index, and the reason.
fn route(events: &[Event], snapshot: &Snapshot, limits: &Limits) -> (EventBatch<'static>, Vec<(usize, Error)>) {
    let mut batch = EventBatch {
        events: Vec::new(),
        routed_at: snapshot.position,
        fan_out: FanOutBudget::default(),
        record_keys: RecordKeys::BySubject,
    };
    let mut refused = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let mut routed = RoutedEvent::new(event.clone(), None);
        routed.is_time_stated = true;
        let outcome = if event.is_removal() { Ok(()) } else { snapshot.route_derived(&mut routed, limits) };
        if let Err(error) = outcome {
            refused.push((index, error));
            continue;
        }
        if batch.events.len() >= RoutedEvent::MAX_GRAPHS_KEPT {
            routed.free_graphs();
        }
        batch.fan_out.reserve(&mut routed);
        batch.events.push(routed);
    }
    (batch, refused)
}

impl Ingest {
    /// Commits events from a peer in order, and skips duplicates. Returns the index and the reason for each event that
    /// is refused. The events' sources must exist.
    pub async fn relay(&self, peer: &Owner, events: Vec<Event>) -> Result<Vec<(usize, Error)>> {
        if events.is_empty() {
            return Ok(Vec::new());
        }
        let events = Arc::new(events);
        let limits = self.replica.limits;
        let mut restarts = Restarts::new(&self.replica);
        let mut routed_on = self.replica.fresh().await?;
        loop {
            let events = Arc::clone(&events);
            let snapshot = Arc::clone(&routed_on);
            let (batch, refused) = self.workers.run(peer, move || Ok(route(&events, &snapshot, &limits))).await?;
            if self.commit_relayed(batch, &routed_on).await? {
                return Ok(refused);
            }
            routed_on = restarts.next_snapshot(&routed_on).await?;
        }
    }

    /// Returns whether it committed. It does not if a registry change since `routed_on` affects how the events are
    /// read.
    async fn commit_relayed(&self, mut batch: EventBatch<'static>, routed_on: &Snapshot) -> Result<bool> {
        let mut log = self.log.begin().await?;
        let mut keys = BTreeMap::<Key, KeysToLoad>::new();
        let mut is_current = routed_on.vocabulary_position == log.snapshot.vocabulary_position;
        for routed in &batch.events {
            let gone = || Error::new(ErrorKind::Unavailable, "an event's source was deleted meanwhile; try again");
            let source = log.snapshot.sources.get(&routed.event.source).ok_or_else(gone)?;
            is_current &= ReasoningBasis::of(routed_on, source) == ReasoningBasis::of(&log.snapshot, source);
            if routed.event.subject.is_some() {
                keys.entry(source.meta.key).or_default().add_batch(std::slice::from_ref(routed), &[]);
            }
        }
        if !is_current {
            return Ok(false);
        }
        for (source, keys) in &keys {
            log.read_records(*source, keys).await?;
        }
        // A plain event's duplicates are recognised by id. A keyed record's are recognised by version, because the same
        // record may validly arrive again after its removal.
        let plain = batch.events.iter().filter(|it| it.event.subject.is_none()).map(|it| it.event.id.clone());
        let mut new = log.writer().record_arrivals(plain.collect()).await?;
        batch.events.retain(|it| it.event.subject.is_some() || new.remove(&it.event.id));

        let (log, _) = log.run_blocking(move |log| log.add_events(batch)).await?;
        log.commit().await?;
        Ok(true)
    }
}
