//! Past events, tried on one subscription under the labels, claims and constraints of today.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dispatch::Reach;
use super::subscriptions::{SubscriptionEntry, Subscriptions};
use super::{Member, RoutedEvent, Snapshot};
use crate::engine::access::{Cleared, Principal, clear};
use crate::engine::patterns::{InputStates, PatternMatcher, SearchContext, Watermark};
use crate::model::{
    AccessAttributes, Audience, Error, Event, EventKind, Key, Label, Limits, NotificationData, NotificationId,
    Position, QueuedNotification, Result, Subscription, Timestamp, now,
};

/// What one step of a replay may take, as some are taken under the log's lock.
const SLICE: Duration = Duration::from_millis(100);
/// Likewise, in notifications and inputs.
const MAX_MADE: usize = 20_000;

/// Whether a subscription that starts in the past is sent the event as part of that past. Of a keyed source it is sent
/// the current state instead.
pub(super) fn is_replayed(event: &Event, subscription: &Member<Subscription>) -> bool {
    event.subject.is_none() || subscription.plan.pattern.is_some()
}

/// What a query makes of one event.
pub enum HistoryOutcome {
    /// The event as its consumer would get it, or the matches that it completes.
    Found(Vec<Cleared<QueuedNotification>>),
    /// It might have matched, and can no longer be reasoned over.
    Unreadable,
}

/// One subscription, ready to be tried on past events: for a replay, or for a query.
pub struct HistoryMatcher {
    pub snapshot: Arc<Snapshot>,
    subscription: Arc<SubscriptionEntry>,
    /// An index of it alone.
    alone: Subscriptions,
    limits: Limits,
}

impl HistoryMatcher {
    pub fn new(snapshot: Arc<Snapshot>, subscription: Key, limits: Limits) -> Option<Self> {
        let alone = snapshot.subscriptions.only([subscription]);
        Some(Self {
            subscription: Arc::clone(snapshot.subscriptions.table.by_key(subscription)?),
            alone,
            snapshot,
            limits,
        })
    }

    /// Gives it the notifications, or the inputs of a pattern, that it would have if it came at `now`.
    /// It says whether nothing kept that from being worked out.
    fn route(&self, routed: &mut RoutedEvent, now: Timestamp) -> bool {
        let snapshot = &*self.snapshot;
        let event = &routed.event;
        let is_for_it =
            !event.audience.is_direct() && snapshot.access.entry_reader(&self.subscription.meta).passes(&event.label);
        if !is_for_it {
            return true;
        }
        let reach = Reach {
            subscriptions: &self.alone,
            owner: None,
            consumers: &|entry| snapshot.consumers_of(entry),
            now,
            is_past: true,
        };
        snapshot.dispatch_stored(routed, &reach, &self.limits)
    }

    /// Routes events as if the subscription had been there when they arrived, and says how many it had time for.
    pub fn route_for_replay(&self, events: &mut [(Position, RoutedEvent)]) -> usize {
        let deadline = Instant::now() + SLICE;
        let mut made = 0;
        for (index, (_, routed)) in events.iter_mut().enumerate() {
            if index > 0 && (made > MAX_MADE || Instant::now() > deadline) {
                return index;
            }
            routed.start_again();
            if is_replayed(&routed.event, &self.subscription.spec) {
                self.route(routed, routed.event.received);
                routed.free_graphs();
            }
            made += routed.notifications.len() + routed.follow_ups.for_patterns.len();
        }
        events.len()
    }

    fn queued(
        &self,
        position: Position,
        event: Event,
        label: Label,
        data: Option<&NotificationData>,
    ) -> Option<Cleared<QueuedNotification>> {
        let meta = &self.subscription.meta;
        let data = data.and_then(NotificationData::made).cloned().unwrap_or(event.content);
        let attributes = AccessAttributes {
            label: label.clone(),
            term_label: Label::default(),
            is_barred: false,
            kind: event.kind,
            source: event.source,
            vocabulary: event.vocabulary,
            lineage: event.lineage,
            subscription: None,
            sender: meta.owner.clone(),
        };
        let queued = QueuedNotification {
            id: NotificationId { event: event.id, position },
            attributes,
            subject: event.subject,
            topic: event.topic,
            quality: event.quality,
            change: None,
            time: event.time,
            queued: event.received,
            expires: event.expires,
            size: data.bytes.len(),
            data,
            attachment: event.attachment,
            attempts: 0,
        };
        clear(queued, &label, &[self.snapshot.access.entry_reader(meta)])
    }

    /// The event as the subscription's one consumer would get it now. For a pattern, it goes to `recogniser` instead.
    pub fn query_event(
        &self,
        position: Position,
        mut routed: RoutedEvent,
        recogniser: Option<&mut PatternMatcher>,
    ) -> Result<HistoryOutcome> {
        if !self.route(&mut routed, now()) && !routed.notifications.is_empty() {
            return Ok(HistoryOutcome::Unreadable);
        }
        let RoutedEvent { event, mut notifications, follow_ups: mut sequel, reasoned: understood, .. } = routed;
        let found = match (notifications.pop(), sequel.for_patterns.pop().zip(recogniser)) {
            (Some(it), _) => match &it.failure {
                Some(reason) => Err(Error::over_limit(format!("on the event `{}`, {reason}", event.id))),
                None => Ok(self.queued(position, event, it.label.clone(), Some(&it.data)).into_iter().collect()),
            },
            (_, Some((input, recogniser))) => {
                let entailed = understood.and_then(|understood| understood.entailed);
                let row = entailed
                    .and_then(|entailed| recogniser.read_row(position, &input, &event, &entailed, &self.limits));
                self.search(recogniser, |recogniser, search| {
                    let Some(row) = row else { return };
                    // Events come in the order of their own times, so under ORDER BY all rows wait for the end.
                    if recogniser.nfa.definition.order.is_some() {
                        recogniser.restore(row, false, search.policy);
                    } else {
                        recogniser.push(row, search);
                    }
                })
            }
            _ => Ok(Vec::new()),
        };
        found.map(HistoryOutcome::Found)
    }

    /// If the subscription has a pattern.
    pub fn recogniser(&self) -> Option<PatternMatcher> {
        self.subscription.spec.plan.pattern.clone().map(|automaton| PatternMatcher::new(automaton, &*self.snapshot))
    }

    /// The matches that are left, with the absences that are certain by a time.
    pub fn finish(
        &self,
        recogniser: &mut PatternMatcher,
        until: Timestamp,
    ) -> Result<Vec<Cleared<QueuedNotification>>> {
        self.search(recogniser, |recogniser, search| recogniser.resume(Watermark::end(Some(until)), search))
    }

    /// A match has the id of its last row's event, and no position.
    fn search(
        &self,
        recogniser: &mut PatternMatcher,
        work: impl FnOnce(&mut PatternMatcher, &mut SearchContext<'_>),
    ) -> Result<Vec<Cleared<QueuedNotification>>> {
        let snapshot = &*self.snapshot;
        let limits = &self.limits;
        let mut fates = InputStates::new();
        let mut search = snapshot.search(limits, &mut fates);
        work(recogniser, &mut search);
        if !recogniser.overruns.is_empty() || recogniser.bytes() > limits.window_bytes {
            return Err(Error::over_limit(
                "`pattern`: it overran its budget (--subscription-budget) or its memory (--max-window-bytes); shorten `within`, or add a `filter`",
            ));
        }
        search.matches.sort_by_key(|found| found.time);
        let queued = search.matches.into_iter().filter_map(|found| {
            let id = found.last.clone();
            let source = found.lineage.ancestors.last()?.source.clone();
            let event =
                Event { id, source, kind: EventKind::Published, ..snapshot.event_of(found, &self.subscription.meta)? };
            let label = event.label.clone();
            self.queued(Position::default(), event, label, None)
        });
        Ok(queued.collect())
    }

    /// One event by its id, which also its publisher and those that it was addressed to may have.
    pub fn fetch_event(
        &self,
        position: Position,
        mut routed: RoutedEvent,
        caller: &Principal,
    ) -> Result<Option<Cleared<QueuedNotification>>> {
        let snapshot = &*self.snapshot;
        let event = &mut routed.event;
        if event.lineage.is_none()
            && snapshot.sources.get(&event.source).is_some_and(|source| caller.owns(&source.meta))
        {
            let label = snapshot.stored_event_label(event, &self.limits);
            return Ok(self.queued(position, routed.event, label, None));
        }
        let understood =
            event.audience.is_direct().then(|| snapshot.parse_and_reason(event, None, &self.limits).ok()).flatten();
        let addressees =
            snapshot.addressees(event, understood.as_ref().and_then(|it| it.entailed.as_ref()), now(), &self.limits);
        if addressees.into_iter().flatten().any(|it| self.subscription.spec.consumers.named().contains(&it.meta.id)) {
            event.audience = Audience::All;
        }
        let id = event.id.clone();
        match self.query_event(position, routed, None)? {
            HistoryOutcome::Found(mut found) => Ok(found.pop()),
            HistoryOutcome::Unreadable => Err(Error::conflict(format!(
                "the event `{id}` can no longer be reasoned over, so it is not known who may see it; the knowledge or a limit has changed since it came"
            ))),
        }
    }
}
