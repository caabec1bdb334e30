//! Asking for past events, and for the current records of keyed sources.
//!
//! A query is a subscription that lasts for one request, so it passes the same checks at entry and on each event.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::admission::check_reference;
use super::form::Draft;
use super::member::HasShared;
use super::{Form, Registry, SubscriptionForm};
use crate::broker::delivery::Envelope;
use crate::engine::access::{Cleared, Principal};
use crate::engine::patterns::PatternMatcher;
use crate::engine::routing::{HistoryMatcher, HistoryOutcome, RegistryChange, RoutedEvent, Snapshot};
use crate::model::{
    EntryMetadata, Error, Id, Kind, Limits, Period, Position, ProducerQuery, QueuedNotification, Recipients, Result,
    Timestamp, listing, now, parse_start,
};
use crate::storage::EventRange;

/// A page ends after this, however few it has.
const PATIENCE: Duration = Duration::from_secs(10);
const PAGE_BYTES: usize = 16 << 20;

/// The selectors are those of a subscription. With neither `since` nor `until`, it asks for the current records of keyed sources.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Query)]
pub struct EventQuery {
    /// Events that happened then or later: an RFC 3339 time, or an ISO 8601 duration ago.
    #[schema(examples("PT1H"))]
    since: Option<String>,
    /// Likewise, then or earlier.
    until: Option<String>,
    /// The one of the caller's that constraints see. Without it, all that they ask of a consumer is unknown.
    consumer: Option<Id>,
    subscriber: Option<Id>,
    sources: Option<Vec<Id>>,
    vocabulary: Option<Id>,
    filter: Option<String>,
    sparql: Option<String>,
    topic: Option<String>,
    xpath: Option<String>,
    #[serde(default)]
    namespaces: BTreeMap<String, String>,
    producer: Option<ProducerQuery>,
    constraint: Option<String>,
    select: Option<Vec<String>>,
    pattern: Option<String>,
    within: Option<Period>,
    area: Option<serde_json::Value>,
    max_age: Option<Period>,
    up_to: Option<String>,
    /// This and the next may also stand in the URL.
    #[schema(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

/// One page of a query's answer.
#[derive(Serialize, ToSchema)]
pub struct EventPage {
    items: Vec<Envelope>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    next: Option<String>,
    /// Events that might have matched, and are left out as they can no longer be reasoned over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// The time and the position of the last event that a page has read; or for a pattern, which starts again on each
/// page, its `since` and how many matches to pass over.
fn cursor(text: &str) -> Result<(Timestamp, Position)> {
    let parts = text.split_once('_').and_then(|(time, position)| {
        Some((Timestamp::from_millisecond(time.parse().ok()?).ok()?, Position(position.parse().ok()?)))
    });
    parts.ok_or_else(|| Error::invalid("`cursor`: give the `next` of the page before"))
}

fn written((time, position): (Timestamp, Position)) -> String {
    format!("{}_{}", time.as_millisecond(), position.0)
}

pub(super) fn span_of(since: &Option<String>, until: &Option<String>) -> Result<EventRange> {
    let time = |field, text: &Option<String>| {
        text.as_deref().map(|text| parse_start(text, now())).transpose().map_err(|error| error.in_field(field))
    };
    match (time("since", since)?, time("until", until)?) {
        (Some(since), Some(until)) if since > until => Err(Error::invalid("`since` is later than `until`")),
        (since, until) => Ok(EventRange {
            after: (since.unwrap_or(Timestamp::MIN + Duration::from_secs(1)), Position::default()),
            until: until.unwrap_or(Timestamp::MAX),
            only_current_records: since.is_none() && until.is_none(),
        }),
    }
}

impl EventQuery {
    fn span(&self) -> Result<EventRange> {
        match span_of(&self.since, &self.until)? {
            EventRange { only_current_records: true, .. } if self.pattern.is_some() => {
                Err(Error::invalid("`pattern`: it is sought in the past, so give `since` or `until`"))
            }
            span => Ok(span),
        }
    }

    fn form(self) -> SubscriptionForm {
        let mut form = SubscriptionForm::default();
        *form.shared().constraint = self.constraint;
        form.subscriber = self.subscriber;
        form.sources = self.sources;
        form.vocabulary = self.vocabulary;
        form.topic = self.topic;
        form.filter = self.filter;
        form.sparql = self.sparql;
        form.xpath = self.xpath;
        form.namespaces = self.namespaces;
        (form.producer, form.select, form.area, form.up_to) = (self.producer, self.select, self.area, self.up_to);
        (form.pattern, form.within, form.max_age) = (self.pattern, self.within, self.max_age);
        form
    }
}

/// Adds one that lasts for one request, after the checks at entry.
pub(super) fn add_passing_subscription(
    snapshot: &mut Snapshot,
    caller: &Principal,
    form: SubscriptionForm,
    limits: &Limits,
) -> Result<EntryMetadata> {
    let label = snapshot.access.policy.parse_label_parts(form.label()).map_err(|error| error.in_field("label"))?;
    let meta = EntryMetadata { label, ..snapshot.temporary_metadata(caller) };
    let seen = snapshot.visible_to(snapshot.access.caller_reader(caller));
    let item = form.build(&Draft { caller, id: &meta.id, previous: None, seen, limits })?;
    item.references().iter().try_for_each(|reference| check_reference(reference, &meta, snapshot))?;
    snapshot.apply(RegistryChange { kind: Kind::Subscription, meta: meta.clone(), content: Some(item) });
    Ok(meta)
}

impl Registry {
    pub(super) async fn recall(
        &self,
        caller: &Principal,
        mut form: SubscriptionForm,
        consumer: Option<Id>,
    ) -> Result<Arc<HistoryMatcher>> {
        let mut snapshot = Snapshot::clone(&*self.replica.fresh().await?);
        let caller = caller.clone();
        let limits = self.replica.limits;
        let prepare = move || {
            let consumer = match consumer {
                Some(id) => {
                    let entry = snapshot.consumers.require(&id).map_err(Error::invalid);
                    entry
                        .and_then(|entry| caller.require_owner(Kind::Consumer, &entry.meta))
                        .map_err(|error| error.in_field("consumer"))
                        .map(|()| id)?
                }
                None => snapshot.add_placeholder_consumer(&caller, &limits)?,
            };
            form.consumers = Recipients::of(vec![consumer]);
            let key = add_passing_subscription(&mut snapshot, &caller, form, &limits)?.key;
            HistoryMatcher::new(snapshot.into(), key, limits)
                .map(Arc::new)
                .ok_or_else(|| Error::internal("a query is not in its own snapshot"))
        };
        self.workers.run(prepare).await
    }

    pub(super) fn envelope(
        &self,
        queued: &Cleared<QueuedNotification>,
        consumer: Option<&Id>,
        snapshot: &Snapshot,
    ) -> Envelope {
        Envelope::new(queued, consumer, false, &self.delivery.settings.public_url, &snapshot.access.policy)
    }

    /// In the order of their times.
    pub async fn find_events(&self, caller: &Principal, inquiry: EventQuery, most: usize) -> Result<EventPage> {
        caller.require_role_for(Kind::Subscription)?;
        let mut span = inquiry.span()?;
        let consumer = inquiry.consumer.clone();
        let deadline = Instant::now() + PATIENCE;
        let after = inquiry.cursor.as_deref().map(cursor).transpose()?;
        let recall = self.recall(caller, inquiry.form(), consumer.clone()).await?;
        let mut scan = Scan {
            recogniser: recall.recogniser(),
            recall,
            found: Vec::new(),
            unreadable: Vec::new(),
            bytes: 0,
            passed: 0,
            to_pass: 0,
            most,
        };
        match (after, &scan.recogniser) {
            (Some((since, count)), Some(_)) => (span.after.0, scan.to_pass) = (since, count.0),
            (after, _) => span.after = after.unwrap_or(span.after),
        }
        let since = span.after.0;
        let is_over = loop {
            let (events, has_more) = self.replica.store.events_in(span, &scan.recall.snapshot).await?;
            let is_over;
            (scan, span, is_over) = self
                .workers
                .run(move || scan.read(events, has_more, &mut span, deadline).map(|is_over| (scan, span, is_over)))
                .await?;
            if is_over || scan.is_full() || Instant::now() > deadline {
                break is_over;
            }
        };
        let is_full = scan.is_full();
        // The one more than the page takes.
        if is_full {
            scan.found.pop();
        }
        let next = match (scan.found.last(), &scan.recogniser) {
            _ if is_over && !is_full => None,
            (_, Some(_)) if is_full => Some((since, Position(scan.to_pass + scan.found.len() as i64))),
            (_, Some(_)) => {
                return Err(Error::over_limit(format!(
                    "`pattern`: the search takes more than {} s; narrow `since` and `until`",
                    PATIENCE.as_secs()
                )));
            }
            (Some(last), None) if is_full => Some((last.time, last.id.position)),
            _ => Some(span.after),
        };
        let items = scan.found.iter().map(|queued| self.envelope(queued, consumer.as_ref(), &scan.recall.snapshot));
        let warning = (!scan.unreadable.is_empty()).then(|| {
            format!(
                "events that can no longer be reasoned over are left out, as the knowledge or a limit has changed since they came: {}",
                listing(&scan.unreadable)
            )
        });
        Ok(EventPage { items: items.collect(), next: next.map(written), warnings: warning.into_iter().collect() })
    }
}

/// One page, as far as it has got.
struct Scan {
    recall: Arc<HistoryMatcher>,
    recogniser: Option<PatternMatcher>,
    found: Vec<Cleared<QueuedNotification>>,
    unreadable: Vec<Id>,
    bytes: usize,
    /// How many matches it has passed over, and how many earlier pages had.
    passed: i64,
    to_pass: i64,
    most: usize,
}

impl Scan {
    /// Whether it has one more than the page takes, which shows that there is a next.
    fn is_full(&self) -> bool {
        self.found.len() > self.most || (self.found.len() > 1 && self.bytes > PAGE_BYTES)
    }

    fn add(&mut self, found: Vec<Cleared<QueuedNotification>>) {
        for queued in found {
            self.passed += 1;
            if self.passed > self.to_pass && !self.is_full() {
                self.bytes += queued.size;
                self.found.push(queued);
            }
        }
    }

    /// Moves the span past what it reads, and says whether that was all.
    fn read(
        &mut self,
        events: Vec<(Position, RoutedEvent)>,
        has_more: bool,
        span: &mut EventRange,
        deadline: Instant,
    ) -> Result<bool> {
        for (position, routed) in events {
            span.after = (routed.event.time, position);
            let id = routed.event.id.clone();
            match self.recall.query_event(position, routed, self.recogniser.as_mut())? {
                HistoryOutcome::Found(found) => self.add(found),
                HistoryOutcome::Unreadable => self.unreadable.push(id),
            }
            if self.is_full() || Instant::now() > deadline {
                return Ok(false);
            }
        }
        if let Some(recogniser) = self.recogniser.as_mut().filter(|_| !has_more) {
            let found = self.recall.finish(recogniser, span.until.min(now()))?;
            self.add(found);
        }
        Ok(!has_more)
    }
}
