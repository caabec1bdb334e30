//! The inputs of a pattern: into its recogniser as rows, and out as the events of its matches.

use std::sync::Arc;

use super::{Grief, Reading, Taken, Yield};
use crate::engine::patterns::{Fate, Fates, Match, Recogniser, Search};
use crate::engine::reasoning::Entailed;
use crate::engine::routing::{Routed, Snapshot, SubscriptionEntry};
use crate::model::{Content, Event, EventKind, Input, Key, Limits, Readership, Stamp, now};

const OVERRUN: &str =
    "it overran its budget on a record (--subscription-budget), so that partition's partial matches were given up";
const LATE: &str = "a record came too late to take its place in the order, and was left out";

impl Snapshot {
    pub(in crate::engine::routing) fn search<'a>(&'a self, limits: &'a Limits, fates: &'a mut Fates) -> Search<'a> {
        Search { knowledge: &self.knowledge, policy: &self.access.policy, limits, fates, matches: Vec::new() }
    }

    /// `None` if its consumer is gone.
    pub(in crate::engine::routing) fn event_of(&self, found: Match, subscription: &Stamp) -> Option<Event> {
        let Match { consumer, measures, time, expires, priority, label, lineage, .. } = found;
        let readership = Readership::Consumers([self.consumers.by_key(consumer)?.stamp.id.clone()].into());
        let event = Event::new(EventKind::Match, &subscription.id, &subscription.owner, Content::json(&measures));
        Some(Event { time, expires, priority, label, readership, lineage: Some(self.thinned(lineage).into()), ..event })
    }
}

fn overruns(key: Key, recogniser: &mut Recogniser) -> impl Iterator<Item = Grief> {
    let lost = recogniser.overruns.drain(..);
    lost.map(move |(consumer, label)| Grief { consumer: Some(consumer), ..Grief::new(key, OVERRUN, &label) })
}

/// Runs part of a search, and takes in what comes of it.
pub(super) fn search<T>(
    subscription: &Arc<SubscriptionEntry>,
    recogniser: &mut Recogniser,
    Reading { snapshot, limits, .. }: &Reading<'_>,
    out: &mut Yield,
    work: impl FnOnce(&mut Recogniser, &mut Search<'_>) -> T,
) -> T {
    let mut search = snapshot.search(limits, &mut out.fates);
    let outcome = work(recogniser, &mut search);
    out.griefs.extend(overruns(subscription.stamp.key, recogniser));
    for event in search.matches.into_iter().filter_map(|found| snapshot.event_of(found, &subscription.stamp)) {
        let mut routed = Routed::new(event, None);
        routed.found_by = Some(Arc::clone(subscription));
        out.events.push(routed);
    }
    outcome
}

/// The input with the labels that its event's terms have now. `None` if those put it beyond the search that it is for.
fn relabelled(
    input: &Input,
    event: &Event,
    entailed: &Entailed,
    subscription: &SubscriptionEntry,
    snapshot: &Snapshot,
) -> Option<Input> {
    let label =
        snapshot.term_labels.raise(snapshot.join(&input.label, &event.label), entailed, &snapshot.access.policy);
    let passes = |stamp: &Stamp| snapshot.access.behind(stamp).as_if_active().passes(&label);
    let is_seen = label == input.label
        || (snapshot.is_wanted_at(subscription, &label)
            && passes(&subscription.stamp)
            && passes(&snapshot.consumers.by_key(input.consumer)?.stamp));
    is_seen.then(|| Input { label, ..input.clone() })
}

pub(super) fn recognise(
    subscription: &Arc<SubscriptionEntry>,
    recogniser: &mut Recogniser,
    Taken { position, input, event, fate }: &Taken,
    reading: &Reading<'_>,
    out: &mut Yield,
) {
    let Reading { snapshot, limits, .. } = *reading;
    let key = subscription.stamp.key;
    let understood = snapshot.understand(event, None, limits).inspect_err(|error| {
        let grief = Grief::new(key, format!("a record was left out: {error}"), &input.label);
        out.griefs.push(Grief { consumer: Some(input.consumer), ..grief });
    });
    let row = understood.ok().and_then(|understood| understood.entailed).and_then(|entailed| {
        recogniser.row(
            *position,
            &relabelled(input, event, &entailed, subscription, snapshot)?,
            event,
            &entailed,
            limits,
        )
    });
    // At once, as it may be long until the next search.
    out.griefs.extend(overruns(key, recogniser));
    match (row, fate) {
        (None, _) => _ = out.fates.insert(*position, Fate::Dropped),
        (Some(row), Some(fate)) => recogniser.restore(row, *fate == Fate::Spent, &snapshot.access.policy),
        (Some(row), None) => {
            let clock = row.received.min(if input.is_past { row.time } else { now() });
            let label = row.label.clone();
            let is_in_time = search(subscription, recogniser, reading, out, |recogniser, search| {
                recogniser.pass_time(clock, search);
                recogniser.take(row, search)
            });
            if !is_in_time {
                out.griefs.push(Grief::new(key, LATE, &label));
                out.late.push(label);
            }
        }
    }
}
