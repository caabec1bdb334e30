//! The inputs of a pattern: into its recogniser as rows, and out as the events of its matches.

use std::sync::Arc;

use super::{StoredInput, StreamContext, StreamFault, StreamOutput};
use crate::engine::patterns::{InputState, InputStates, PatternMatch, PatternMatcher, SearchContext};
use crate::engine::reasoning::Entailed;
use crate::engine::routing::{RoutedEvent, Snapshot, SubscriptionEntry};
use crate::model::{Audience, Content, EntryMetadata, Event, EventKind, Key, Limits, StreamInput, now};

const OVERRUN: &str =
    "it overran its budget on a record (--subscription-budget), so that partition's partial matches were given up";
const LATE: &str = "a record came too late to take its place in the order, and was left out";

impl Snapshot {
    pub(in crate::engine::routing) fn search<'a>(
        &'a self,
        limits: &'a Limits,
        fates: &'a mut InputStates,
    ) -> SearchContext<'a> {
        SearchContext {
            knowledge: &self.knowledge,
            policy: &self.access.policy,
            limits,
            input_states: fates,
            matches: Vec::new(),
        }
    }

    /// `None` if its consumer is gone.
    pub(in crate::engine::routing) fn event_of(
        &self,
        found: PatternMatch,
        subscription: &EntryMetadata,
    ) -> Option<Event> {
        let PatternMatch { consumer, measures, time, expires, priority, label, lineage, .. } = found;
        let readership = Audience::Consumers([self.consumers.by_key(consumer)?.meta.id.clone()].into());
        let event = Event::new(EventKind::Match, &subscription.id, &subscription.owner, Content::json(&measures));
        Some(Event {
            time,
            expires,
            priority,
            label,
            audience: readership,
            lineage: Some(self.thinned(lineage).into()),
            ..event
        })
    }
}

fn overruns(key: Key, recogniser: &mut PatternMatcher) -> impl Iterator<Item = StreamFault> {
    let lost = recogniser.overruns.drain(..);
    lost.map(move |(consumer, label)| StreamFault {
        consumer: Some(consumer),
        ..StreamFault::new(key, OVERRUN, &label)
    })
}

/// Runs part of a search, and takes in what comes of it.
pub(super) fn search<T>(
    subscription: &Arc<SubscriptionEntry>,
    recogniser: &mut PatternMatcher,
    StreamContext { snapshot, limits, .. }: &StreamContext<'_>,
    out: &mut StreamOutput,
    work: impl FnOnce(&mut PatternMatcher, &mut SearchContext<'_>) -> T,
) -> T {
    let mut search = snapshot.search(limits, &mut out.fates);
    let outcome = work(recogniser, &mut search);
    out.faults.extend(overruns(subscription.meta.key, recogniser));
    for event in search.matches.into_iter().filter_map(|found| snapshot.event_of(found, &subscription.meta)) {
        let mut routed = RoutedEvent::new(event, None);
        routed.found_by = Some(Arc::clone(subscription));
        out.events.push(routed);
    }
    outcome
}

/// The input with the labels that its event's terms have now. `None` if those put it beyond the search that it is for.
fn relabelled(
    input: &StreamInput,
    event: &Event,
    entailed: &Entailed,
    subscription: &SubscriptionEntry,
    snapshot: &Snapshot,
) -> Option<StreamInput> {
    let label =
        snapshot.term_labels.raise(snapshot.join_labels(&input.label, &event.label), entailed, &snapshot.access.policy);
    let passes = |meta: &EntryMetadata| snapshot.access.entry_reader(meta).as_if_active().passes(&label);
    let is_seen = label == input.label
        || (snapshot.is_wanted_at(subscription, &label)
            && passes(&subscription.meta)
            && passes(&snapshot.consumers.by_key(input.consumer)?.meta));
    is_seen.then(|| StreamInput { label, ..input.clone() })
}

pub(super) fn recognise(
    subscription: &Arc<SubscriptionEntry>,
    recogniser: &mut PatternMatcher,
    StoredInput { position, input, event, fate }: &StoredInput,
    reading: &StreamContext<'_>,
    out: &mut StreamOutput,
) {
    let StreamContext { snapshot, limits, .. } = *reading;
    let key = subscription.meta.key;
    let understood = snapshot.parse_and_reason(event, None, limits).inspect_err(|error| {
        let grief = StreamFault::new(key, format!("a record was left out: {error}"), &input.label);
        out.faults.push(StreamFault { consumer: Some(input.consumer), ..grief });
    });
    let row = understood.ok().and_then(|understood| understood.entailed).and_then(|entailed| {
        recogniser.read_row(
            *position,
            &relabelled(input, event, &entailed, subscription, snapshot)?,
            event,
            &entailed,
            limits,
        )
    });
    // At once, as it may be long until the next search.
    out.faults.extend(overruns(key, recogniser));
    match (row, fate) {
        (None, _) => _ = out.fates.insert(*position, InputState::Dropped),
        (Some(row), Some(fate)) => recogniser.restore(row, *fate == InputState::LookbackOnly, &snapshot.access.policy),
        (Some(row), None) => {
            let clock = row.received.min(if input.is_past { row.time } else { now() });
            let label = row.label.clone();
            let is_in_time = search(subscription, recogniser, reading, out, |recogniser, search| {
                recogniser.advance_time(clock, search);
                recogniser.push(row, search)
            });
            if !is_in_time {
                out.faults.push(StreamFault::new(key, LATE, &label));
                out.late_labels.push(label);
            }
        }
    }
}
