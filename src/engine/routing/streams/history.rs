//! Matching past events against one subscription, under the current labels, claims and constraints.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::alert::alert_record;
use crate::engine::access::{Cleared, Principal, clear};
use crate::engine::patterns::{AlertContext, AlertTracker, InputStates, PatternMatcher, SearchContext, Watermark};
use crate::engine::routing::dispatch::{DispatchTargets, RoutedEvent, is_replayed};
use crate::engine::routing::entries::SubscriptionEntry;
use crate::engine::routing::indexes::Subscriptions;
use crate::engine::routing::keyed::RecordScope;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{
    AccessAttributes, Audience, Error, Event, EventKind, Id, Key, Label, Limits, NotificationData, NotificationId,
    Position, QueuedNotification, RecordChange, Result, Timestamp, now,
};

/// How long one step of a replay may take. Some steps run under the log's lock.
const MAX_STEP_TIME: Duration = Duration::from_millis(100);
/// How many notifications and inputs one step of a replay may make, for the same reason.
const MAX_STEP_OUTPUTS: usize = 20_000;

/// What a query makes of one past event.
pub enum HistoryOutcome {
    /// The event as the consumer would get it, or the matches that it completes. Empty if there are none.
    Found(Vec<Cleared<QueuedNotification>>),
    /// The event might have matched, but can no longer be reasoned over.
    Unreadable,
}

type PaneRecords = HashMap<Id, Vec<Id>>;

/// What a query remembers from one past event to the next.
pub enum PastSearch {
    Pattern(PatternMatcher),
    /// With the records of each pane, as a window that is shown discloses them all.
    Alert(AlertTracker, PaneRecords),
}

/// Tries past events on one subscription, for a replay or a query.
pub struct HistoryMatcher {
    pub snapshot: Arc<Snapshot>,
    subscription: Arc<SubscriptionEntry>,
    /// An index of only that subscription.
    index: Subscriptions,
    limits: Limits,
}

impl HistoryMatcher {
    /// `None` if the snapshot has no such subscription.
    pub fn new(snapshot: Arc<Snapshot>, subscription: Key, limits: Limits) -> Option<Self> {
        let index = snapshot.subscriptions.subset([subscription]);
        Some(Self {
            subscription: Arc::clone(snapshot.subscriptions.table.by_key(subscription)?),
            index,
            snapshot,
            limits,
        })
    }

    /// The current records that the subscription may match.
    pub fn record_scope(&self) -> RecordScope {
        self.snapshot.records_wanted_by(&self.subscription)
    }

    /// Gives the event the notifications or pattern inputs that it would have if it arrived at `now`. It returns false
    /// if the event can no longer be reasoned over.
    fn route(&self, routed: &mut RoutedEvent, now: Timestamp) -> bool {
        let snapshot = &*self.snapshot;
        let event = &routed.event;
        // Of a source without history, the log has only the events that some queue has needed.
        let has_history = event.lineage.is_some() || !snapshot.is_streaming(&event.source);
        let is_for_it = !event.audience.is_direct()
            && has_history
            && snapshot.access.entry_reader(&self.subscription.meta).passes(&event.label);
        if !is_for_it {
            return true;
        }
        let targets = DispatchTargets {
            subscriptions: &self.index,
            owner: None,
            consumers: &|entry| snapshot.consumers_of(entry),
            now,
            is_past: true,
            knowledge_labels: None,
        };
        snapshot.dispatch_stored(routed, &targets, &self.limits)
    }

    /// Routes events as if the subscription had existed when they arrived. It may stop early, and returns how many it
    /// has routed.
    pub fn route_for_replay(&self, events: &mut [(Position, RoutedEvent)]) -> usize {
        let deadline = Instant::now() + MAX_STEP_TIME;
        let mut made = 0;
        for (index, (_, routed)) in events.iter_mut().enumerate() {
            if index > 0 && (made > MAX_STEP_OUTPUTS || Instant::now() > deadline) {
                return index;
            }
            routed.clear_routing();
            if is_replayed(&routed.event, &self.subscription.spec) {
                self.route(routed, routed.event.received);
                routed.free_graphs();
            }
            made += routed.notifications.len() + routed.follow_ups.subscription_inputs.len();
        }
        events.len()
    }

    /// The event in the form of a queued notification, if the subscription's owner may receive it.
    fn queued(
        &self,
        position: Position,
        event: Event,
        label: Label,
        data: Option<&NotificationData>,
        change: Option<RecordChange>,
    ) -> Option<Cleared<QueuedNotification>> {
        let meta = &self.subscription.meta;
        let made = data.and_then(NotificationData::made).cloned();
        let is_made = made.is_some() || position == Position::default();
        let mut data = made.unwrap_or(event.content);
        let data_schema = is_made.then(|| data.take_vocabulary()).flatten();
        // A match that a query has found is not stored, so it is its rows that count as read.
        let disclosed = match event.lineage.as_ref().filter(|_| position == Position::default()) {
            Some(lineage) => lineage.events().cloned().collect(),
            None => [event.id.clone()].into(),
        };
        let attributes = AccessAttributes {
            label: label.clone(),
            term_label: Label::default(),
            is_barred: false,
            kind: event.kind,
            source: event.source,
            vocabulary: event.vocabulary,
            origins: event.lineage.map(|lineage| lineage.origins()),
            subscription: None,
            sending_owner: meta.owner.clone(),
        };
        let queued = QueuedNotification {
            id: NotificationId { event: event.id, position },
            attributes,
            event: position,
            shown: None,
            disclosed,
            subject: event.subject,
            topic: event.topic,
            quality: event.quality,
            message_attributes: event.attributes,
            change,
            suppressed: event.suppressed,
            data_schema,
            time: event.time,
            queued: event.received,
            expires: event.expires,
            size: data.bytes.len(),
            data,
            attachment: event.attachment,
            attempts: 0,
            server_errors: 0,
        };
        clear(queued, &label, &[self.snapshot.access.entry_reader(meta)])
    }

    /// The event as the subscription's one consumer would get it now. With a pattern or an alert, the event goes
    /// to `search`, and the result is what that sends.
    pub fn query_event(
        &self,
        position: Position,
        mut routed: RoutedEvent,
        search: Option<&mut PastSearch>,
    ) -> Result<HistoryOutcome> {
        if !self.route(&mut routed, now()) && !routed.notifications.is_empty() {
            return Ok(HistoryOutcome::Unreadable);
        }
        let RoutedEvent { event, mut notifications, mut follow_ups, .. } = routed;
        let found = match (notifications.pop(), follow_ups.subscription_inputs.pop().zip(search)) {
            // A current record is what a new subscription would be sent as added.
            (Some(_), _)
                if !self.subscription.spec.extras().wants_change(RecordChange::Added)
                    && self.subscription.spec.plan.alert.is_none() =>
            {
                Ok(Vec::new())
            }
            (Some(it), _) => match &it.failure {
                Some(reason) => Err(Error::over_limit(format!("on the event `{}`, {reason}", event.id))),
                None => Ok(self.queued(position, event, it.label.clone(), Some(&it.data), None).into_iter().collect()),
            },
            (_, Some((input, PastSearch::Alert(tracker, panes)))) => {
                self.track(tracker, panes, Some(&event), |tracker, context| {
                    if let Some(record) = alert_record(position, &input, &event) {
                        tracker.push(&record, None, context);
                    }
                    true
                })
            }
            (_, Some((mut input, PastSearch::Pattern(matcher)))) => {
                let entailed =
                    self.snapshot.read_for_pattern(matcher, &self.subscription, &mut input, &event, &self.limits)?;
                let row =
                    entailed.and_then(|entailed| matcher.read_row(position, &input, &event, &entailed, &self.limits));
                self.search(matcher, |matcher, search| {
                    let Some(row) = row else { return };
                    // Events are read in the order of their own times, so with ORDER BY all rows must wait until the
                    // end.
                    if matcher.nfa.definition.order.is_some() {
                        matcher.restore(row, false, search.policy);
                    } else {
                        matcher.push(row, search);
                    }
                })
            }
            _ => Ok(Vec::new()),
        };
        found.map(HistoryOutcome::Found)
    }

    /// A new search, if the subscription has a pattern or an alert.
    pub fn start_search(&self) -> Option<PastSearch> {
        let plan = &self.subscription.spec.plan;
        let pattern = plan.pattern.clone().map(|nfa| PastSearch::Pattern(PatternMatcher::new(nfa, &*self.snapshot)));
        pattern.or_else(|| Some(PastSearch::Alert(AlertTracker::new(plan.alert.clone()?), PaneRecords::new())))
    }

    /// Ends a search. It returns what remains to be sent, as far as that is certain by `until`.
    pub fn finish(&self, search: &mut PastSearch, until: Timestamp) -> Result<Vec<Cleared<QueuedNotification>>> {
        match search {
            PastSearch::Pattern(matcher) => {
                self.search(matcher, |matcher, search| matcher.resume(Watermark::end(Some(until)), search))
            }
            PastSearch::Alert(tracker, panes) => {
                self.track(tracker, panes, None, |tracker, context| tracker.finish(until, context))
            }
        }
    }

    /// Runs `work` on an alert's tracker, which says whether it has finished, and returns what is sent. Each has the id of its last record's event, and no
    /// position.
    fn track(
        &self,
        tracker: &mut AlertTracker,
        panes: &mut PaneRecords,
        current: Option<&Event>,
        work: impl FnOnce(&mut AlertTracker, &mut AlertContext<'_>) -> bool,
    ) -> Result<Vec<Cleared<QueuedNotification>>> {
        let mut context = self.snapshot.alert_context(&self.limits);
        let is_complete = work(tracker, &mut context);
        if !is_complete || !context.lost_windows.is_empty() || tracker.bytes() > self.limits.window_bytes {
            return Err(Error::over_limit(
                "the alert overran its budget (--subscription-budget) or its memory (--max-window-bytes); narrow `since` and `until`",
            ));
        }
        context.pane_links.drain(..).for_each(|link| panes.entry(link.pane).or_default().push(link.record));
        context.messages.sort_by_key(|message| message.time);
        let queued = context.messages.iter().filter_map(|message| {
            let event = self.snapshot.event_of_message(message, &self.subscription.meta, current)?;
            let mut lineage = message.basis.lineage();
            let records = message.panes.iter().filter_map(|pane| panes.get(pane)).flatten();
            let others: Vec<_> = records.filter(|id| lineage.events().all(|known| known != *id)).cloned().collect();
            lineage.others.extend(others);
            let source = lineage.ancestors.last()?.source.clone();
            let event = Event {
                id: message.basis.event()?.clone(),
                source,
                kind: EventKind::Published,
                lineage: Some(lineage.into()),
                ..event
            };
            self.queued(Position::default(), event, message.basis.label.clone(), None, message.change)
        });
        Ok(queued.collect())
    }

    /// Runs `work` on the matcher, and returns the matches. A match has the id of its last row's event, and no
    /// position.
    fn search(
        &self,
        matcher: &mut PatternMatcher,
        work: impl FnOnce(&mut PatternMatcher, &mut SearchContext<'_>),
    ) -> Result<Vec<Cleared<QueuedNotification>>> {
        let snapshot = &*self.snapshot;
        let limits = &self.limits;
        let mut input_states = InputStates::new();
        let mut search = snapshot.search_context(Some(&self.subscription), limits, &mut input_states);
        work(matcher, &mut search);
        if !matcher.overruns.is_empty() || matcher.bytes() > limits.window_bytes {
            return Err(Error::over_limit("it overran its budget (--subscription-budget) or its memory (--max-window-bytes); shorten `within`, or add a `filter`").in_field("pattern"));
        }
        search.matches.sort_by_key(|found| found.time);
        let queued = search.matches.into_iter().filter_map(|found| {
            let id = found.last.clone();
            let source = found.lineage.ancestors.last()?.source.clone();
            let event = Event {
                id,
                source,
                kind: EventKind::Published,
                ..snapshot.event_of_match(found, &self.subscription.meta)?
            };
            let label = event.label.clone();
            self.queued(Position::default(), event, label, None, None)
        });
        Ok(queued.collect())
    }

    /// One event, for a caller who asks for it by its id. The owner of its source, and the consumers that it was
    /// addressed to, may have it too.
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
            return Ok(self.queued(position, routed.event, label, None, None));
        }
        let view = snapshot.knowledge.view(&snapshot.labels_of(&self.subscription.meta));
        let reasoned =
            event.audience.is_direct().then(|| snapshot.reason_under(&view, event, &self.limits).ok()).flatten();
        let addressees = reasoned.and_then(|reasoned| snapshot.addressees(event, &reasoned, now(), &self.limits));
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
