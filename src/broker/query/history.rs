//! Searching past events, and the current records of keyed sources.
//!
//! A query is a subscription that lasts for one request, so it passes the same checks when it is made and on each
//! event. Events are read from the database in batches, in the order of their times, and each batch is matched on a
//! worker. A page ends when it is full or its time is up, and its cursor says where to go on. Nothing is kept between
//! pages.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::QueryService;
use crate::broker::delivery::CloudEvent;
use crate::engine::access::{Cleared, Principal};

use crate::engine::routing::{HistoryMatcher, HistoryOutcome, PastSearch, RecordScope, RoutedEvent};
use crate::model::forms::SubscriptionForm;
use crate::model::{
    Error, Id, Join, Kind, Period, Position, ProducerQuery, QueuedNotification, RecordChange, Result, Timestamp, Via,
    listing, now,
};
use crate::storage::{EventRange, Page};

/// A page ends after this long, however few events it has.
const MAX_PAGE_TIME: Duration = Duration::from_secs(10);
const MAX_PAGE_BYTES: usize = 16 << 20;

/// A search for events. It takes the same conditions as a subscription. With neither `since` nor `until`, it searches
/// the current records of keyed sources.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Query)]
pub struct EventQuery {
    /// Only events that happened at or after this time. Give an RFC 3339 time, or an ISO 8601 duration that is counted
    /// back from the present.
    #[schema(examples("PT1H"))]
    since: Option<String>,
    /// Only events that happened at or before this time. It takes the same forms as `since`.
    until: Option<String>,
    /// One of the caller's consumers, against which constraints are evaluated. Without it, anything that a constraint
    /// asks about the consumer is unknown.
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
    #[serde(default)]
    join: BTreeMap<String, Join>,
    pattern: Option<String>,
    within: Option<Period>,
    #[serde(default)]
    by: Vec<String>,
    #[serde(rename = "for")]
    hold: Option<Period>,
    clear: Option<String>,
    throttle: Option<Period>,
    window: Option<Period>,
    every: Option<Period>,
    having: Option<String>,
    changes: Option<Vec<RecordChange>>,
    body: Option<serde_json::Value>,
    deliver_as: Option<Id>,
    area: Option<serde_json::Value>,
    max_age: Option<Period>,
    up_to: Option<String>,
    /// The most events on a page. `limit` and `cursor` may also be given in the URL.
    #[schema(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

/// One page of a query's answer.
#[derive(Serialize, ToSchema)]
pub struct EventPage {
    items: Vec<CloudEvent>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    next: Option<String>,
    /// Names the events that might have matched, but are left out because the gateway cannot reason over them any more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Parses a cursor: the time and position of the last event that the page before has read.
///
/// The search for a pattern or an alert starts again on each page, so its cursor holds `since` and the number of matches to skip.
fn parse_cursor(text: &str) -> Result<(Timestamp, Position)> {
    let parts = text.split_once('_').and_then(|(time, position)| {
        Some((Timestamp::from_millisecond(time.parse().ok()?).ok()?, Position(position.parse().ok()?)))
    });
    parts.ok_or_else(|| Error::invalid("give the `next` of the page before").in_field("cursor"))
}

fn format_cursor((time, position): (Timestamp, Position)) -> String {
    format!("{}_{}", time.as_millisecond(), position.0)
}

impl EventQuery {
    fn range(&self) -> Result<EventRange> {
        let range = EventRange::parse(&self.since, &self.until)?;
        let of_the_past = [
            ("pattern", self.pattern.is_some()),
            ("for", self.hold.is_some()),
            ("throttle", self.throttle.is_some()),
            ("window", self.window.is_some()),
            ("by", !self.by.is_empty()),
        ];
        match of_the_past.into_iter().find(|(_, is_given)| *is_given && range.only_current_records) {
            Some((field, _)) => {
                Err(Error::invalid("it is sought in the past, so give `since` or `until`").in_field(field))
            }
            None => Ok(range),
        }
    }

    fn into_subscription(self) -> SubscriptionForm {
        SubscriptionForm {
            finds_changes: self.changes.is_some() && (self.since.is_some() || self.until.is_some()),
            by: self.by,
            hold: self.hold,
            clear: self.clear,
            throttle: self.throttle,
            window: self.window,
            every: self.every,
            having: self.having,
            changes: self.changes,
            body: self.body,
            deliver_as: self.deliver_as,
            constraint: self.constraint,
            subscriber: self.subscriber,
            sources: self.sources,
            vocabulary: self.vocabulary,
            topic: self.topic,
            filter: self.filter,
            sparql: self.sparql,
            xpath: self.xpath,
            namespaces: self.namespaces,
            producer: self.producer,
            select: self.select,
            join: self.join,
            area: self.area,
            up_to: self.up_to,
            pattern: self.pattern,
            within: self.within,
            max_age: self.max_age,
            ..SubscriptionForm::default()
        }
    }
}

impl QueryService {
    /// Returns a page of at most `limit` matching events, in the order of their times.
    pub async fn find_events(&self, caller: &Principal, query: EventQuery, limit: usize) -> Result<EventPage> {
        caller.require_role_for(Kind::Subscription)?;
        let range = query.range()?;
        let consumer = query.consumer.clone();
        let deadline = Instant::now() + MAX_PAGE_TIME;
        let after = query.cursor.as_deref().map(parse_cursor).transpose()?;
        let sources = query.sources.clone().filter(|_| !range.only_current_records);
        let matcher = self.history_matcher(caller, query.into_subscription(), consumer.clone()).await?;
        matcher.snapshot.require_history(sources.iter().flatten()).map_err(|error| error.in_field("sources"))?;
        let scope = if range.only_current_records { matcher.record_scope() } else { RecordScope::default() };
        let mut scan = PageScan {
            search: matcher.start_search(),
            matcher,
            range,
            is_finished: false,
            found: Vec::new(),
            unreadable: Vec::new(),
            bytes: 0,
            matches_seen: 0,
            matches_to_skip: 0,
            limit,
        };
        match (after, &scan.search) {
            (Some((since, count)), Some(_)) => {
                scan.range.after.0 = since;
                scan.matches_to_skip = count.0;
            }
            (after, _) => scan.range.after = after.unwrap_or(range.after),
        }
        let since = scan.range.after.0;
        loop {
            let batch = self.replica.history.events_in(scan.range, &scope, &scan.matcher.snapshot).await?;
            scan = self.workers.run(caller.name(), move || scan.read(batch, deadline).map(|()| scan)).await?;
            if scan.is_finished || scan.is_full() || Instant::now() > deadline {
                break;
            }
        }
        let is_full = scan.is_full();
        // A full scan has one event more than the page takes.
        if is_full {
            scan.found.pop();
        }
        let next = match (scan.found.last(), &scan.search) {
            _ if scan.is_finished && !is_full => None,
            (_, Some(_)) if is_full => Some((since, Position(scan.matches_to_skip + scan.found.len() as i64))),
            (_, Some(_)) => {
                return Err(Error::over_limit(format!(
                    "the search takes more than {} s; narrow `since` and `until`",
                    MAX_PAGE_TIME.as_secs()
                )));
            }
            (Some(last), None) if is_full => Some((last.time, last.id.position)),
            _ => Some(scan.range.after),
        };
        self.record_reading(caller, consumer.as_ref(), Via::Query, Vec::from_iter(scan.found.iter().map(|it| &**it)))
            .await?;
        let items = scan.found.iter().map(|queued| self.envelope(queued, consumer.as_ref(), &scan.matcher.snapshot));
        let warning = (!scan.unreadable.is_empty()).then(|| {
            format!(
                "events that can no longer be reasoned over are left out, as the knowledge or a limit has changed since they came: {}",
                listing(&scan.unreadable)
            )
        });
        Ok(EventPage { items: items.collect(), next: next.map(format_cursor), warnings: warning.into_iter().collect() })
    }
}

/// The state of the search for one page.
struct PageScan {
    matcher: Arc<HistoryMatcher>,
    search: Option<PastSearch>,
    /// What is left to read.
    range: EventRange,
    /// Whether the whole range has been read.
    is_finished: bool,
    found: Vec<Cleared<QueuedNotification>>,
    unreadable: Vec<Id>,
    bytes: usize,
    /// How many matches have been found, with those that were skipped.
    matches_seen: i64,
    /// How many matches of a pattern the earlier pages had.
    matches_to_skip: i64,
    limit: usize,
}

impl PageScan {
    /// Whether the scan has one event more than the page takes, which shows that there is a next page.
    fn is_full(&self) -> bool {
        self.found.len() > self.limit || (self.found.len() > 1 && self.bytes > MAX_PAGE_BYTES)
    }

    fn add(&mut self, found: Vec<Cleared<QueuedNotification>>) {
        for queued in found {
            self.matches_seen += 1;
            if self.matches_seen > self.matches_to_skip && !self.is_full() {
                self.bytes += queued.size;
                self.found.push(queued);
            }
        }
    }

    /// Matches a batch of events until the page is full or the deadline has passed, and moves the range past those
    /// read.
    fn read(&mut self, batch: Page<(Position, RoutedEvent)>, deadline: Instant) -> Result<()> {
        for (position, routed) in batch.items {
            self.range.after = (routed.event.time, position);
            let id = routed.event.id.clone();
            match self.matcher.query_event(position, routed, self.search.as_mut())? {
                HistoryOutcome::Found(found) => self.add(found),
                HistoryOutcome::Unreadable => self.unreadable.push(id),
            }
            if self.is_full() || Instant::now() > deadline {
                return Ok(());
            }
        }
        if let Some(search) = self.search.as_mut().filter(|_| !batch.has_more) {
            let found = self.matcher.finish(search, self.range.until.min(now()))?;
            self.add(found);
        }
        self.is_finished = !batch.has_more;
        Ok(())
    }
}
