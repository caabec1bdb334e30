//! The transaction that takes events out of the gateway.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashSet;

use super::{Recalls, due_after_round};
use crate::broker::commit::{LogTransaction, block_on};
use crate::broker::ingest::follow_releases;
use crate::model::{
    AuditRecord, DeliveryRecord, DeliveryStep, DeliverySummary, Event, Id, Label, Owner, Position, Recall,
    RecallRequest, Result, now,
};
use crate::storage::{Descent, QueueEntry};

/// Events that someone may recall.
pub(super) struct Selected {
    pub events: Vec<Id>,
    /// What the audit log says was recalled, and the join of their labels.
    pub target: String,
    pub label: Label,
}

/// The keys of those events that are records, by source.
fn keyed_versions(events: Vec<(Position, Event)>) -> BTreeMap<Id, BTreeSet<String>> {
    let mut keys = BTreeMap::<Id, BTreeSet<String>>::new();
    for (source, key) in events.into_iter().filter_map(|(_, event)| Some((event.source, event.subject?))) {
        keys.entry(source).or_default().insert(key);
    }
    keys
}

impl Recalls {
    /// Recalls some events and notifies their recipients. It leaves the erasure to its caller.
    pub(super) async fn recall(&self, selected: Selected, author: &Owner, request: &RecallRequest) -> Result<()> {
        self.delivery.flush_record().await?;
        // A tally that is applied later would name a topic of theirs again.
        self.replica.store.apply_tallies().await?;
        let mut log = self.log.begin().await?;
        let snapshot = Arc::clone(&log.snapshot);
        let Descent { events: ids, released, records } = log.writer().descent_of(&selected.events).await?;
        log.writer().forget_in_partitions(|id| ids.contains(id)).await?;
        let ids = Vec::from_iter(ids);
        let mut events = log.writer().event_headers(&ids).await?;
        events.retain(|(_, event)| !event.is_blank());
        let positions: BTreeSet<_> = events.iter().map(|(position, _)| *position).collect();

        let exposed = DeliverySummary::of(records).into_iter().filter(DeliverySummary::is_exposed);
        let exposed: HashSet<_> = exposed.filter_map(|it| Some((it.first.event, it.recipient.consumer?))).collect();
        let has_left = |entry: &QueueEntry| {
            snapshot
                .consumers
                .by_key(entry.consumer)
                .is_some_and(|it| exposed.contains(&(entry.id.event.clone(), it.meta.id.clone())))
        };
        let withdrawal = log.writer().withdraw_events(&positions, has_left).await?;
        log.note_edited_queues(withdrawal.queues.iter().copied());
        let is_pushed = |queue: &_| snapshot.consumers.by_key(*queue).is_some_and(|it| it.spec.endpoint.is_some());
        let has_changed_pushed_queues = withdrawal.queues.iter().any(is_pushed);
        let waiting =
            withdrawal.deleted.iter().filter_map(|entry| entry.waiting_record(snapshot.recipient(entry.consumer)?));
        let records: Vec<DeliveryRecord> =
            waiting.map(|record| record.with_step(DeliveryStep::Recalled, now())).collect();
        log.writer().record_deliveries(&records).await?;

        let (released, events_of_reason) = ids.into_iter().partition(|id| released.contains(id));
        let recall = Recall { request: request.clone(), author: author.clone(), events: events_of_reason, released };
        let position = log.next_position();
        log.writer().open_recall(position, &recall, due_after_round(0).unwrap_or_else(now)).await?;
        if snapshot.has_releases() {
            let is_selected = |(_, event): &&(_, Event)| selected.events.contains(&event.id);
            let own = Vec::from_iter(events.iter().filter(is_selected).map(|(position, _)| *position));
            log.writer().note_recalled_copies(&own, &positions, position).await?;
        }
        let how = if request.erase { "recalled and erased" } else { "recalled" };
        let why = format!("{} event(s) {how}: {}", selected.events.len(), request.reason);
        let line = AuditRecord::new(Some(author.clone()), AuditRecord::RECALLED, selected.target, why);
        log.writer().append_audit(&[AuditRecord { label: selected.label, ..line }]).await?;

        let remove_records = move |log: &mut LogTransaction| {
            for (source, keys) in keyed_versions(events) {
                if let Some(source) = snapshot.sources.get(&source) {
                    log.recall_records(source, keys, &positions, &withdrawal)?;
                }
            }
            // Copies are among those records, which their releases are about to read.
            block_on(log.write_page())?;
            follow_releases(log)
        };
        log.run_blocking(remove_records).await?.0.commit().await?;
        self.notify_when_settled(&recall, has_changed_pushed_queues).await
    }
}
