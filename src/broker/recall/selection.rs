//! Which events a recall is of, and whether its author may recall them.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::withdraw::Selected;
use super::{RecallOutcome, Recalls};
use crate::engine::access::{Principal, Role};
use crate::engine::routing::Snapshot;
use crate::model::{
    DeliveryFact, Error, ErrorKind, Event, EventKind, Id, Kind, LINK_PREFIX, Label, Owner, RecallNotice, RecallRequest,
    Result, listing,
};
use crate::storage::EventRange;

/// How many events one transaction recalls, apart from what was made from them.
const BATCH: usize = 512;

/// A recall of many events of one source. They must meet all conditions that are given, and there must be one.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceRecall {
    /// As for the recall of one event. A dry run needs none.
    #[serde(default)]
    reason: String,
    #[serde(default)]
    erase: bool,
    /// Only events that happened at or after this time. It takes the same forms as in a query.
    #[schema(examples("PT1H"))]
    since: Option<String>,
    /// Only events that happened at or before this time.
    until: Option<String>,
    /// Only the versions of the record with this key.
    key: Option<String>,
    /// Counts the events, and recalls nothing.
    #[serde(default)]
    dry_run: bool,
}

/// What is known of an event, from its header or, once that is deleted, from its delivery record.
struct Trace {
    publisher: Option<Owner>,
    label: Label,
    is_from_a_peer: bool,
    /// Whether it is from the event's header.
    is_stored: bool,
}

impl Trace {
    fn of(event: &Event, snapshot: &Snapshot) -> Self {
        let publisher = Some(event.publisher.clone());
        Self {
            publisher,
            label: snapshot.event_label(event, None),
            is_from_a_peer: event.publisher.is_peer(),
            is_stored: true,
        }
    }
}

impl Recalls {
    async fn traces(&self, id: &Id, snapshot: &Snapshot) -> Result<Vec<Trace>> {
        let ids = std::slice::from_ref(id);
        let events = self.replica.store.event_headers(ids).await?;
        let records = self.replica.store.delivery_records(ids).await?;
        let deliveries = records.iter().filter(|record| matches!(record.fact, DeliveryFact::Delivery { .. }));
        // A notification may be marked above its event, so the lowest is the nearest to it.
        let lowest = deliveries
            .reduce(|one, other| if snapshot.access.policy.covers(&other.label, &one.label) { one } else { other });
        let of_record = lowest.map(|record| Trace {
            publisher: snapshot.meta(record.kind.origin(), &record.source).map(|meta| meta.owner.clone()),
            label: snapshot.join_labels(&record.label, &snapshot.label_of_origin(record.kind, &record.source)),
            is_from_a_peer: record.source.as_str().starts_with(LINK_PREFIX),
            is_stored: false,
        });
        // A peer chooses its events' ids, so an event that is deleted may have had the same as one of a peer's.
        let of_record =
            of_record.filter(|trace| events.iter().all(|(_, it)| it.publisher.is_peer() != trace.is_from_a_peer));
        Ok(events.iter().map(|(_, event)| Trace::of(event, snapshot)).chain(of_record).collect())
    }

    async fn finish(self: &Arc<Self>, events: usize, request: &RecallRequest) -> Result<RecallOutcome> {
        let erased = if request.erase { Some(self.erase_now().await?) } else { None };
        Ok(RecallOutcome { events, erased })
    }

    /// Recalls one event, for its publisher or for an administrator who passes its label.
    pub async fn recall_event(
        self: &Arc<Self>,
        caller: &Principal,
        id: &Id,
        request: RecallRequest,
    ) -> Result<RecallOutcome> {
        // A composite or a match counts as published by the subscriber whose entry has made it.
        caller
            .require_role_for(Kind::Source)
            .or_else(|error| caller.require_role_for(Kind::Subscription).map_err(|_| error))?;
        request.validate()?;
        let snapshot = self.replica.fresh().await?;
        let traces = self.traces(id, &snapshot).await?;
        let is_own = |trace: &Trace| trace.publisher.as_ref() == Some(caller.name());
        let passes = |trace: &Trace| snapshot.access.caller_reader(caller).passes(&trace.label);
        if !traces.iter().any(|trace| is_own(trace) || passes(trace)) {
            return Err(Error::new(ErrorKind::NotFound, format!("there is no event `{id}` that the caller may see")));
        }
        if !traces.iter().all(|trace| is_own(trace) || (caller.has_role(Role::Admin) && passes(trace))) {
            return Err(Error::forbidden(
                "only an event's publisher recalls it, or an administrator who passes its label",
            ));
        }
        let label = traces.iter().fold(Label::default(), |so_far, trace| snapshot.join_labels(&so_far, &trace.label));
        let selected = Selected { events: vec![id.clone()], target: format!("/v1/events/{id}"), label };
        let (recalls, author) = (Arc::clone(self), caller.name().clone());
        // In a task of its own, so that a commit is announced even if the caller hangs up.
        let recall = async move {
            recalls.recall(selected, &author, &request).await?;
            recalls.finish(1, &request).await
        };
        tokio::spawn(recall).await.map_err(Error::internal)?
    }

    /// Recalls the events of a source that meet some conditions: all of them for its owner, and for an administrator those
    /// whose labels they pass.
    pub async fn recall_from_source(
        self: &Arc<Self>,
        caller: &Principal,
        id: &Id,
        wanted: SourceRecall,
    ) -> Result<RecallOutcome> {
        let snapshot = self.replica.fresh().await?;
        let source = snapshot.sources.require(id)?;
        caller.require_owner_or_admin(Kind::Source, &source.meta)?;
        if !caller.owns(&source.meta) {
            snapshot.visible_to(snapshot.access.caller_reader(caller)).require_visible(Kind::Source, id)?;
        }
        let SourceRecall { reason, erase, since, until, key, dry_run } = wanted;
        let request = RecallRequest { reason, erase };
        let range = EventRange::parse(&since, &until)?;
        if since.is_none() && until.is_none() && key.is_none() {
            return Err(Error::invalid("say which events to recall, by `since`, `until` or `key`"));
        }
        if !dry_run {
            request.validate()?;
        }
        if key.is_some() && source.spec.key.is_none() {
            return Err(Error::invalid("the source has no `key`, so it holds no records").in_field("key"));
        }
        let (recalls, caller, id) = (Arc::clone(self), caller.clone(), id.clone());
        // In a task of its own, so that a caller who leaves does not leave it half done.
        let recall = async move {
            let scan = SourceScan { snapshot: &snapshot, caller: &caller, source: &id, key: key.as_deref(), range };
            let count = scan.run(&recalls, Some(&request).filter(|_| !dry_run)).await?;
            recalls.finish(count, &RecallRequest { erase: erase && !dry_run, ..request }).await
        };
        tokio::spawn(recall).await.map_err(Error::internal)?
    }

    /// Recalls events that a peer has sent, and ignores the others: any that are unknown, or came another way. The erasure is
    /// left to the chore.
    pub async fn recall_for_peer(&self, peer: &Owner, notices: &[RecallNotice]) -> Result<()> {
        let snapshot = self.replica.fresh().await?;
        for run in notices.chunk_by(|one, other| (&one.reason, one.erase) == (&other.reason, other.erase)) {
            let (mut events, mut label) = (Vec::new(), Label::default());
            for RecallNotice { eventid, .. } in run {
                let traces = self.traces(eventid, &snapshot).await?;
                let is_stored = traces.iter().any(|trace| trace.is_stored);
                // Of a deleted event, it is no longer known which link has brought it.
                let has_sent_it = |trace: &Trace| trace.publisher.as_ref() == Some(peer) || !is_stored;
                if traces.iter().all(|trace| trace.is_from_a_peer) && traces.iter().any(has_sent_it) {
                    events.push(eventid.clone());
                    label = traces.iter().fold(label, |so_far, trace| snapshot.join_labels(&so_far, &trace.label));
                }
            }
            let target = match &events[..] {
                [] => continue,
                [only] => format!("/v1/events/{only}"),
                several => listing(several.iter().map(|id| format!("/v1/events/{id}"))),
            };
            let request = RecallRequest { reason: run[0].reason.clone(), erase: run[0].erase };
            self.recall(Selected { events, target, label }, peer, &request).await?;
        }
        Ok(())
    }
}

/// The search for the events of a [`SourceRecall`].
struct SourceScan<'a> {
    snapshot: &'a Snapshot,
    caller: &'a Principal,
    source: &'a Id,
    key: Option<&'a str>,
    range: EventRange,
}

impl SourceScan<'_> {
    /// The label of an event that is selected.
    fn select(&self, event: &Event) -> Option<Label> {
        let is_wanted = matches!(event.kind, EventKind::Published | EventKind::Repeat)
            && event.source == *self.source
            && self.key.is_none_or(|key| event.subject.as_deref() == Some(key));
        let label = is_wanted.then(|| self.snapshot.event_label(event, None))?;
        (event.publisher == *self.caller.name() || self.snapshot.access.caller_reader(self.caller).passes(&label))
            .then_some(label)
    }

    /// Counts the events that were published before it began, and recalls them if there is a request.
    async fn run(&self, recalls: &Recalls, request: Option<&RecallRequest>) -> Result<usize> {
        let store = &recalls.replica.store;
        let before = store.log_end().await?;
        let mut after = self.range.after;
        let mut count = 0;
        let (mut events, mut label) = (Vec::new(), Label::default());
        loop {
            let page = store.event_headers_after(after, self.range.until, before).await?;
            for (position, event) in page.items {
                after = (event.time, position);
                if let Some(own) = self.select(&event) {
                    count += usize::from(event.kind == EventKind::Published);
                    label = self.snapshot.join_labels(&label, &own);
                    events.push(event.id);
                }
            }
            if events.len() >= BATCH || !(page.has_more || events.is_empty()) {
                let target = format!("{}/{}", Kind::Source.path(), self.source);
                let selected =
                    Selected { events: std::mem::take(&mut events), target, label: std::mem::take(&mut label) };
                if let Some(request) = request {
                    recalls.recall(selected, self.caller.name(), request).await?;
                }
            }
            if !page.has_more {
                return Ok(count);
            }
        }
    }
}
