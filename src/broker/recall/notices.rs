//! Queues an `infod.event.recalled` for each recipient who may have had a recalled event, and has not been told.
//!
//! The notice goes to the consumer that had the event. If there is none, as the event was fetched or the consumer has been
//! deleted, it goes to the other consumers of the same owner.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use serde_json::json;

use crate::broker::commit::CommitLog;
use crate::broker::replica::Replica;
use crate::engine::access::clear_notice;
use crate::engine::routing::Snapshot;
use crate::model::{
    Content, DeliveryRecord, DeliveryStep, DeliverySummary, EntryMetadata, Event, EventKind, Id, Label, Notification,
    Priority, Recall, RecallNotice, Result, Via, now,
};

/// The notices of this many events are committed together.
const BATCH: usize = 256;
/// What those are told who may not know the reason.
const WITHHELD_REASON: &str = "it was sent in error";

/// The notices that are due.
#[derive(Default)]
struct Plan<'a> {
    /// Each with the first record of the delivery that it is about.
    notices: Vec<(&'a EntryMetadata, DeliveryRecord)>,
    /// The records that say so.
    records: Vec<DeliveryRecord>,
}

fn plan<'a>(records: Vec<DeliveryRecord>, recall: &Recall, snapshot: &'a Snapshot) -> Plan<'a> {
    let step = if recall.request.erase { DeliveryStep::NotifiedOfErasure } else { DeliveryStep::Notified };
    let is_told = |it: &DeliverySummary| it.time_of(DeliveryStep::NotifiedOfErasure).or(it.time_of(step)).is_some();
    let is_authors_reading = |it: &DeliverySummary| {
        it.recipient.owner == recall.author && matches!(it.recipient.via, Via::Fetch | Via::Query)
    };
    let consumer_of = |it: &DeliverySummary| Some(&snapshot.consumers.get(it.recipient.consumer.as_ref()?)?.meta);
    let mut summaries = DeliverySummary::of(records);
    summaries.retain(|it| it.is_exposed() && !is_authors_reading(it));
    summaries.sort_by_key(|it| (!is_told(it), consumer_of(it).is_none()));

    let mut plan = Plan::default();
    // For each event and owner, the consumers that have a notice.
    let mut told = HashMap::<_, HashSet<_>>::new();
    for summary in &summaries {
        let owner = &summary.recipient.owner;
        let told = told.entry((summary.first.event.clone(), owner.clone())).or_default();
        let consumers = match consumer_of(summary) {
            Some(consumer) => vec![consumer],
            None if told.is_empty() => snapshot.consumers_owned_by(owner.clone()).map(|it| &it.meta).collect(),
            None => Vec::new(),
        };
        for consumer in consumers {
            if told.insert(consumer.key) && !is_told(summary) {
                plan.notices.push((consumer, summary.first.clone()));
            }
        }
        if !told.is_empty() && !is_told(summary) {
            plan.records.push(summary.first.clone().with_step(step, now()));
        }
    }
    plan
}

/// The notice for one consumer. It has the label under which the event went there. If the consumer no longer passes that, it
/// has no label and no reason.
fn notice(consumer: &EntryMetadata, had: DeliveryRecord, reason: &str, recall: &Recall, snapshot: &Snapshot) -> Event {
    let passes = snapshot.access.entry_reader(consumer).as_if_active().passes(&had.label);
    let (label, reason) = if passes { (had.label, reason) } else { (Label::default(), WITHHELD_REASON) };
    let data = json!(RecallNotice { eventid: had.event, reason: reason.to_owned(), erase: recall.request.erase });
    Event {
        label,
        priority: Priority::URGENT,
        ..Event::new(EventKind::Recalled, &consumer.id, &consumer.owner, Content::json(&data))
    }
}

async fn notify_of(
    log: &Arc<CommitLog>,
    replica: &Arc<Replica>,
    recall: &Recall,
    events: &[Id],
    reason: &str,
) -> Result<()> {
    // As a rule, a later round finds nothing, and need not take the lock.
    let records = replica.store.delivery_records(events).await?;
    if plan(records, recall, &*replica.fresh().await?).records.is_empty() {
        return Ok(());
    }
    let mut log = log.begin().await?;
    let snapshot = Arc::clone(&log.snapshot);
    let Plan { notices, records } = plan(log.writer().delivery_records(events).await?, recall, &snapshot);
    if recall.request.erase {
        let consumers: HashSet<_> = notices.iter().map(|(consumer, _)| consumer.key).collect();
        log.writer().erase_responses(consumers.into_iter().collect()).await?;
    }
    for (consumer, had) in notices {
        let event = notice(consumer, had, reason, recall, &snapshot);
        let cleared = clear_notice(Notification::for_event(&event, &consumer.owner), consumer, &snapshot.access);
        log.journal.append(event, cleared);
    }
    log.writer().record_deliveries(&records).await?;
    log.commit().await
}

pub(super) async fn notify(log: &Arc<CommitLog>, replica: &Arc<Replica>, recall: &Recall) -> Result<()> {
    for (events, reason) in [(&recall.events, recall.request.reason.as_str()), (&recall.released, WITHHELD_REASON)] {
        for events in events.chunks(BATCH) {
            notify_of(log, replica, recall, events, reason).await?;
        }
    }
    Ok(())
}
