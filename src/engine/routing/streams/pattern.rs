//! Processing one input of a pattern: it becomes a row for the matcher, and each match becomes an event.

use std::sync::Arc;

use super::step::{LATE, StoredInput, StreamContext, StreamFault, StreamOutput};
use crate::engine::knowledge::ViewRuns;
use crate::engine::patterns::{InputState, InputStates, PatternMatch, PatternMatcher, SearchContext};
use crate::engine::reasoning::Entailed;
use crate::engine::routing::dispatch::RoutedEvent;
use crate::engine::routing::entries::SubscriptionEntry;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Audience, Content, EntryMetadata, Event, EventKind, Key, Limits, Result, StreamInput, now};

const OVERRUN: &str =
    "it overran its budget on a record (--subscription-budget), so that partition's partial matches were given up";

impl Snapshot {
    pub(super) fn search_context<'a>(
        &'a self,
        subscription: Option<&'a SubscriptionEntry>,
        limits: &'a Limits,
        input_states: &'a mut InputStates,
    ) -> SearchContext<'a> {
        let labels = move |consumer| self.consumers.by_key(consumer).map(|it| self.labels_of_route(subscription, it));
        SearchContext {
            knowledge_for: Box::new(move |consumer| self.knowledge.view(&labels(consumer).unwrap_or_default())),
            policy: &self.access.policy,
            limits,
            input_states,
            matches: Vec::new(),
        }
    }

    /// An input's event under the view of its route. It raises the input's label by those of the event's terms, and of the
    /// knowledge that the pattern needs to read the event so.
    pub(super) fn read_for_pattern(
        &self,
        matcher: &PatternMatcher,
        subscription: &SubscriptionEntry,
        input: &mut StreamInput,
        event: &Event,
        limits: &Limits,
    ) -> Result<Option<Entailed>> {
        let common = self.parse_and_reason(event, None, limits)?;
        input.label = self.with_term_labels(self.join_labels(&input.label, &event.label), &common);
        let consumer = self.consumers.by_key(input.consumer);
        let labels = consumer.map(|consumer| self.labels_of_route(Some(subscription), consumer)).unwrap_or_default();
        if labels.is_empty() {
            return Ok(common.entailed);
        }
        let mut runs = ViewRuns::new(&self.knowledge, |view| {
            matcher.reading_of(event, &self.reason_under(view, event, limits).ok()?.entailed?, limits)
        });
        let reading = runs.under(&labels).clone();
        let needed = runs.labels_needed(&labels, |other| *other == reading);
        input.label = self.join_labels(&input.label, &needed.joined(&self.access.policy));
        Ok(self.reason_again(common, &self.knowledge.view(&labels), event, limits)?.entailed)
    }

    /// The event that reports a match. `None` if the match's consumer has been deleted.
    pub(super) fn event_of_match(&self, found: PatternMatch, subscription: &EntryMetadata) -> Option<Event> {
        let PatternMatch { consumer, measures, time, expires, priority, label, lineage, .. } = found;
        let audience = Audience::Consumers([self.consumers.by_key(consumer)?.meta.id.clone()].into());
        let event = Event::new(EventKind::Match, &subscription.id, &subscription.owner, Content::json(&measures));
        Some(Event {
            time,
            expires,
            priority,
            label,
            audience,
            lineage: Some(self.compact_lineage(lineage).into()),
            ..event
        })
    }
}

/// Takes the matcher's budget overruns, as faults.
fn overruns(key: Key, matcher: &mut PatternMatcher) -> impl Iterator<Item = StreamFault> {
    let lost = matcher.overruns.drain(..);
    lost.map(move |(consumer, label)| StreamFault {
        consumer: Some(consumer),
        ..StreamFault::new(key, OVERRUN, &label)
    })
}

/// Runs `work` on the matcher, and adds the resulting matches and faults to the output.
pub(super) fn run_search<T>(
    subscription: &Arc<SubscriptionEntry>,
    matcher: &mut PatternMatcher,
    StreamContext { snapshot, limits, .. }: &StreamContext<'_>,
    output: &mut StreamOutput,
    work: impl FnOnce(&mut PatternMatcher, &mut SearchContext<'_>) -> T,
) -> T {
    let mut search = snapshot.search_context(Some(subscription), limits, &mut output.input_states);
    let outcome = work(matcher, &mut search);
    output.faults.extend(overruns(subscription.meta.key, matcher));
    for event in search.matches.into_iter().filter_map(|found| snapshot.event_of_match(found, &subscription.meta)) {
        let mut routed = RoutedEvent::new(event, None);
        routed.matched_subscription = Some(Arc::clone(subscription));
        output.events.push(routed);
    }
    outcome
}

/// Whether the subscription and the consumer may have an input whose label has been raised.
fn is_still_allowed(input: &StreamInput, subscription: &SubscriptionEntry, snapshot: &Snapshot) -> bool {
    let passes = |meta: &EntryMetadata| snapshot.access.entry_reader(meta).as_if_active().passes(&input.label);
    snapshot.is_within_up_to(subscription, &input.label)
        && passes(&subscription.meta)
        && snapshot.consumers.by_key(input.consumer).is_some_and(|consumer| passes(&consumer.meta))
}

/// Processes one input. An input from an earlier step is only restored.
pub(super) fn recognise(
    subscription: &Arc<SubscriptionEntry>,
    matcher: &mut PatternMatcher,
    StoredInput { position, input, event, state }: &StoredInput,
    context: &StreamContext<'_>,
    output: &mut StreamOutput,
) {
    let StreamContext { snapshot, limits, .. } = *context;
    let key = subscription.meta.key;
    let mut relabelled = input.clone();
    let entailed =
        snapshot.read_for_pattern(matcher, subscription, &mut relabelled, event, limits).inspect_err(|error| {
            let fault = StreamFault::new(key, format!("a record was left out: {error}"), &input.label);
            output.faults.push(StreamFault { consumer: Some(input.consumer), ..fault });
        });
    let is_allowed = relabelled.label == input.label || is_still_allowed(&relabelled, subscription, snapshot);
    let entailed = entailed.ok().flatten().filter(|_| is_allowed);
    let row = entailed.and_then(|entailed| matcher.read_row(*position, &relabelled, event, &entailed, limits));
    // Overruns are reported at once, because the next search may be a long time away.
    output.faults.extend(overruns(key, matcher));
    match (row, state) {
        (None, _) => _ = output.input_states.insert(*position, InputState::Dropped),
        (Some(row), Some(state)) => matcher.restore(row, *state == InputState::LookbackOnly, &snapshot.access.policy),
        (Some(row), None) => {
            let clock = row.received.min(if input.is_past { row.time } else { now() });
            let label = row.label.clone();
            let is_in_time = run_search(subscription, matcher, context, output, |matcher, search| {
                matcher.advance_time(clock, search);
                matcher.push(row, search)
            });
            if !is_in_time {
                output.faults.push(StreamFault::new(key, LATE, &label));
                output.late_labels.push(label);
            }
        }
    }
}
