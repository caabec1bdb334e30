//! Stored events that are about to be shown again, by a query, a replay or the removal of a record.
//!
//! An event is stored with the label that it had when it was committed. If a term has got a label since, routing finds
//! that out for a published event, as it reasons over the content again. A derived event does not hold the content that
//! it was made from, so its label is raised here, from its ancestors.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::verdicts::{CASE_BATCH, EventSource, judge};
use crate::engine::routing::{RecordScope, ReviewCase, RoutedEvent, Snapshot};
use crate::model::{Event, Id, Limits, Position, Result};
use crate::storage::{EventRange, LogWriter, Page, ReplayCursor, Store};

/// Reads past events, ready to be routed under a given snapshot. It does not check who may see them: routing does.
pub struct EventHistory {
    store: Store,
    limits: Limits,
}

impl EventHistory {
    /// `limits` bound the reasoning over ancestors.
    pub fn new(store: Store, limits: Limits) -> Self {
        Self { store, limits }
    }

    /// The first page of a range, in the order of the events' times. If the range has only current records, `scope` says
    /// which.
    pub async fn events_in(
        &self,
        range: EventRange,
        scope: &RecordScope,
        snapshot: &Snapshot,
    ) -> Result<Page<(Position, RoutedEvent)>> {
        let page = match range.only_current_records {
            true => self.store.current_records_after(range.after, scope).await?,
            false => self.store.stored_events_in(range).await?,
        };
        self.prepare(page, snapshot).await
    }

    /// The next page of the events that a replay has still to send.
    pub async fn events_after(
        &self,
        cursor: ReplayCursor,
        snapshot: &Snapshot,
    ) -> Result<Page<(Position, RoutedEvent)>> {
        self.prepare(self.store.stored_events_after(cursor).await?, snapshot).await
    }

    pub async fn event_by_id(&self, id: &Id, snapshot: &Snapshot) -> Result<Option<(Position, RoutedEvent)>> {
        Ok(self.prepare(self.store.stored_events_with_id(id).await?, snapshot).await?.items.pop())
    }

    async fn prepare(
        &self,
        page: Page<(Position, Event)>,
        snapshot: &Snapshot,
    ) -> Result<Page<(Position, RoutedEvent)>> {
        let Page { mut items, has_more } = page;
        self.relabel_derived(items.iter_mut().map(|(position, event)| (*position, event)).collect(), snapshot).await?;
        let (positions, mut events): (Vec<_>, Vec<_>) =
            items.into_iter().map(|(position, event)| (position, RoutedEvent::new(event, None))).unzip();
        self.find_ancestors(&mut events, snapshot).await?;
        Ok(Page { items: positions.into_iter().zip(events).collect(), has_more })
    }

    /// Gives each derived event those of its ancestors that a constraint will read when it is routed.
    pub async fn find_ancestors(&self, events: &mut [RoutedEvent], snapshot: &Snapshot) -> Result<()> {
        let needed: BTreeSet<_> = events.iter().flat_map(|routed| snapshot.ancestors_needed(&routed.event)).collect();
        if needed.is_empty() {
            return Ok(());
        }
        let found = self.store.stored_events_by_id(needed).await?;
        let found: HashMap<_, _> = found.into_iter().map(|(_, event)| (event.id.clone(), event)).collect();
        for routed in events {
            routed.ancestors =
                snapshot.ancestors_needed(&routed.event).filter_map(|id| found.get(id)).cloned().collect();
        }
        Ok(())
    }

    /// Raises each derived event's label by the labels that its ancestors' terms have gained since the event's
    /// position.
    pub async fn relabel_derived(&self, events: Vec<(Position, &mut Event)>, snapshot: &Snapshot) -> Result<()> {
        if snapshot.term_labels.is_empty() {
            return Ok(());
        }
        // Only a written document or a table can raise a term's label, so the positions of deletions do not matter.
        let of_tables = snapshot.knowledge_sources().next().map(|_| snapshot.knowledge_positions.reasoning);
        let last_document = snapshot.documents.iter().map(|entry| entry.meta.position).chain(of_tables).max();
        let older =
            events.into_iter().filter(|(position, event)| event.lineage.is_some() && Some(*position) < last_document);
        let older: Vec<_> = older.map(|(_, event)| event).collect();
        if older.is_empty() {
            return Ok(());
        }
        let ancestors = |event: &Event| event.lineage.iter().flat_map(|lineage| lineage.events()).cloned().collect();
        let cases =
            older.iter().map(|event| ReviewCase { events: ancestors(event), ..ReviewCase::default() }).collect();
        let verdicts = judge(EventSource::Committed(&self.store), cases, snapshot, self.limits).await?;
        for (event, verdict) in older.into_iter().zip(verdicts) {
            event.label = snapshot.join_labels(&event.label, &verdict.term_label);
        }
        Ok(())
    }
}

/// Raises the label of each sent record by the labels of its terms, because a later `removed` shows that record again.
/// It runs in the transaction that changes the terms' labels.
pub async fn relabel_sent_records(log: &mut LogWriter, snapshot: &Snapshot, limits: &Limits) -> Result<()> {
    if snapshot.term_labels.is_empty() {
        return Ok(());
    }
    for batch in log.sent_labels().await?.chunks(CASE_BATCH) {
        let cases = batch
            .iter()
            .map(|sent| ReviewCase { events: [sent.event_id.clone()].into(), ..ReviewCase::default() })
            .collect();
        let verdicts = judge(EventSource::Transaction(log), cases, snapshot, *limits).await?;
        for (sent, verdict) in batch.iter().zip(verdicts) {
            if !snapshot.access.policy.covers(&sent.label, &verdict.term_label) {
                log.raise_sent_label(sent, &snapshot.join_labels(&sent.label, &verdict.term_label)).await?;
            }
        }
    }
    Ok(())
}
