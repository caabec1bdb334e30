//! The delivery record as auditors read it, and the records of those who read past events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use indexmap::IndexSet;
use serde::Serialize;
use utoipa::ToSchema;

use super::QueryService;
use crate::broker::registry::Page;
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::model::{
    DeliveryFact, DeliveryRecord, DeliveryState, DeliveryStep, DeliverySummary, Error, ErrorKind, Event, EventKind, Id,
    Label, Marking, Owner, QueuedNotification, Recipient, Result, Via, now,
};
use crate::storage::DeliveryCursor;
use crate::storage::EventRange;

/// A page of a principal's deliveries ends after this long, however few it has.
const MAX_PAGE_TIME: Duration = Duration::from_secs(10);

/// How far one event has got towards one recipient.
#[derive(Serialize, ToSchema)]
#[schema(as = EventDelivery)]
pub struct DeliveryLine {
    eventid: Id,
    /// The data source, composition or subscription that the event comes from.
    source: Id,
    /// Who has had it. For a peer, it is the name of its link.
    owner: Owner,
    /// It is null for a caller who has read the event without naming a consumer.
    #[schema(required)]
    consumer: Option<Id>,
    #[schema(required)]
    subscription: Option<Id>,
    via: Via,
    state: DeliveryState,
    /// Since when it has had that state.
    #[schema(format = DateTime)]
    time: String,
    /// Whether the recipient may have had it, so that a recall goes to them. Of a dead letter, only this tells.
    exposed: bool,
    /// When the notice of a recall was queued for the recipient.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    notified: Option<String>,
    /// The label that it had on its way there.
    label: Marking,
}

/// An event that was made from another.
#[derive(Serialize, ToSchema)]
struct DerivedEvent {
    eventid: Id,
    /// `composite`, `match`, `inconsistency`, `release` or `repeat`.
    kind: &'static str,
    source: Id,
    /// The event that it was made from.
    from: Id,
}

/// Who has had an event, or anything that was made from it.
#[derive(Serialize, ToSchema)]
pub struct EventDeliveries {
    /// The deliveries of the event itself come first.
    items: Vec<DeliveryLine>,
    /// What was made from it, over all generations. Only the first page has them.
    derived: Vec<DerivedEvent>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    next: Option<String>,
}

/// A search for what one principal has had.
pub struct DeliveryQuery {
    pub owner: Owner,
    pub since: Option<String>,
    pub until: Option<String>,
    pub cursor: Option<String>,
    pub limit: usize,
}

impl DeliveryLine {
    fn of(summary: DeliverySummary) -> Option<Self> {
        let (state, time) = summary.state()?;
        let (exposed, notified) = (summary.is_exposed(), summary.notified().map(|time| time.to_string()));
        let DeliverySummary { first, recipient: Recipient { owner, consumer, via }, subscription, .. } = summary;
        let (eventid, source, label) = (first.event, first.source, Marking::clone(&first.label));
        Some(Self {
            eventid,
            source,
            owner,
            consumer,
            subscription,
            via,
            state,
            time: time.to_string(),
            exposed,
            notified,
            label,
        })
    }
}

impl DerivedEvent {
    fn of(record: &DeliveryRecord) -> Option<Self> {
        let DeliveryFact::Derivation(made) = &record.fact else { return None };
        let kind = if record.kind == EventKind::Published { "release" } else { record.kind.name() };
        Some(Self { eventid: made.clone(), kind, source: record.source.clone(), from: record.event.clone() })
    }
}

/// The record that a caller has read an event.
pub(super) fn fetch_record(caller: &Principal, event: &Event) -> DeliveryRecord {
    let recipient = Recipient { owner: caller.name().clone(), consumer: None, via: Via::Fetch };
    let fact = DeliveryFact::Delivery { recipient, subscription: None, step: DeliveryStep::Delivered };
    let Event { id, kind, source, label, .. } = event;
    DeliveryRecord { event: id.clone(), kind: *kind, source: source.clone(), label: label.clone(), time: now(), fact }
}

/// Whether the caller passes a record's label, and that of its source as it is now.
fn is_shown(record: &DeliveryRecord, caller: &Principal, snapshot: &Snapshot) -> bool {
    let reader = snapshot.access.caller_reader(caller);
    reader.passes(&record.label) && reader.passes(&snapshot.label_of_origin(record.kind, &record.source))
}

fn parse_cursor(text: &str) -> Result<DeliveryCursor> {
    let parts: Option<Vec<i64>> = text.split('_').map(|part| part.parse().ok()).collect();
    let cursor = parts.and_then(|parts| parts.try_into().ok()).map(DeliveryCursor);
    cursor.ok_or_else(|| Error::invalid("give the `next` of the page before").in_field("cursor"))
}

impl QueryService {
    /// Records that a caller is about to be shown some events. They are shown only once that is on disk.
    pub(super) async fn record_reading(
        &self,
        caller: &Principal,
        consumer: Option<&Id>,
        via: Via,
        found: impl IntoIterator<Item = &QueuedNotification>,
    ) -> Result<()> {
        let recipient = Recipient { owner: caller.name().clone(), consumer: consumer.cloned(), via };
        let records = DeliveryRecord::of_notifications(found, &recipient, DeliveryStep::Delivered);
        self.replica.store.record_deliveries(&records).await
    }

    /// The present label of an event, or `None` if it is no longer stored.
    async fn present_label(&self, caller: &Principal, id: &Id, snapshot: &Arc<Snapshot>) -> Result<Option<Label>> {
        let found = match self.replica.history.event_by_id(id, snapshot).await? {
            Some((_, routed)) => Some(routed.event),
            None => self.replica.store.event_headers(std::slice::from_ref(id)).await?.pop().map(|(_, blank)| blank),
        };
        let (snapshot, limits) = (Arc::clone(snapshot), self.replica.limits);
        self.workers
            .run(caller.name(), move || Ok(found.map(|event| snapshot.stored_event_label(&event, &limits))))
            .await
    }

    /// Lists the deliveries of an event and of what was made from it, as far as the caller passes their labels. `skip` is
    /// how many the earlier pages had.
    pub async fn event_deliveries(
        &self,
        caller: &Principal,
        id: &Id,
        skip: usize,
        limit: usize,
    ) -> Result<EventDeliveries> {
        caller.require_auditor()?;
        let store = &self.replica.store;
        let snapshot = self.replica.fresh().await?;
        let is_shown = |record: &DeliveryRecord| is_shown(record, caller, &snapshot);
        let label = self.present_label(caller, id, &snapshot).await?;

        // The queues are read before the record, so that what is delivered meanwhile is in one or the other.
        self.delivery.flush_record().await?;
        let ids = Vec::from_iter(store.descent_of(id, is_shown).await?.events);
        let positions: BTreeSet<_> =
            store.event_headers(&ids).await?.into_iter().map(|(position, _)| position).collect();
        let entries = store.entries_showing(&positions).await?;
        let waiting = entries.iter().filter_map(|entry| entry.waiting_record(snapshot.recipient(entry.consumer)?));
        let mut records: Vec<_> = waiting.chain(store.delivery_records(&ids).await?).filter(is_shown).collect();
        if !label.map_or(!records.is_empty(), |label| snapshot.access.caller_reader(caller).passes(&label)) {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no record of an event `{id}` that the caller may see"),
            ));
        }
        records.sort_by_key(|record| record.time);
        let derived = records.iter().filter(|_| skip == 0).filter_map(DerivedEvent::of).collect();
        let mut summaries = DeliverySummary::of(records);
        summaries.sort_by_cached_key(|it| {
            (it.first.event != *id, it.first.event.clone(), it.recipient.owner.clone(), it.recipient.consumer.clone())
        });
        let mut lines = summaries.into_iter().filter_map(DeliveryLine::of).skip(skip);
        let items = lines.by_ref().take(limit).collect();
        Ok(EventDeliveries { items, derived, next: lines.next().map(|_| (skip + limit).to_string()) })
    }

    /// Lists what a principal may have had between two times, as far as the caller passes its labels.
    pub async fn principal_deliveries(&self, caller: &Principal, query: DeliveryQuery) -> Result<Page<DeliveryLine>> {
        caller.require_auditor()?;
        let range = EventRange::parse(&query.since, &query.until)?;
        let start = DeliveryCursor([range.after.0.as_millisecond(), 0, 0]);
        let mut cursor = query.cursor.as_deref().map_or(Ok(start), parse_cursor)?;
        let snapshot = self.replica.fresh().await?;
        let is_wanted = |record: &DeliveryRecord| {
            matches!(&record.fact, DeliveryFact::Delivery { recipient, .. } if recipient.owner == query.owner)
                && (range.after.0..=range.until).contains(&record.time)
                && is_shown(record, caller, &snapshot)
        };
        self.delivery.flush_record().await?;
        let deadline = Instant::now() + MAX_PAGE_TIME;
        let mut records = Vec::new();
        let mut has_more = true;
        while has_more && records.len() < query.limit && Instant::now() < deadline {
            let page = self.replica.store.delivery_records_after(cursor, &query.owner, range.until).await?;
            has_more = page.has_more;
            for (place, record) in page.items {
                if is_wanted(&record) {
                    if records.len() == query.limit {
                        has_more = true;
                        break;
                    }
                    records.push(record);
                }
                cursor = place;
            }
        }
        // A delivery has several records. It is listed on the page that has the first of those in the range, as all of them say.
        let on_page: HashSet<_> = records.iter().map(|record| (&record.event, record.time, &record.fact)).collect();
        let events: IndexSet<_> = records.iter().map(|record| record.event.clone()).collect();
        let mut all = self.replica.store.delivery_records(&Vec::from_iter(events)).await?;
        all.retain(|record| is_shown(record, caller, &snapshot));
        let in_range = DeliverySummary::of(all.iter().filter(|record| is_wanted(record)).cloned());
        let is_listed = |it: &&DeliverySummary| {
            it.is_exposed() && on_page.contains(&(&it.first.event, it.first.time, &it.first.fact))
        };
        let delivery = |it: &DeliverySummary| (it.first.event.clone(), it.recipient.clone(), it.subscription.clone());
        let listed: HashSet<_> = in_range.iter().filter(is_listed).map(delivery).collect();
        let exposed =
            DeliverySummary::of(all).into_iter().filter(|it| it.is_exposed() && listed.contains(&delivery(it)));
        let next = has_more.then(|| cursor.0.map(|part| part.to_string()).join("_"));
        Ok(Page { items: exposed.filter_map(DeliveryLine::of).collect(), next })
    }
}
