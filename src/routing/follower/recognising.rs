//! The inputs of a pattern: into its recogniser as rows, and out as the events of its matches.

use super::{Grief, Reading, Taken, Yield};
use crate::compose::{Fate, Fates, Match, Recogniser, Search};
use crate::model::{Content, Event, EventKind, Key, Label, Limits, Readership, Stamp, now};
use crate::routing::Snapshot;

const OVERRUN: &str =
    "it overran its budget on a record (--subscription-budget), so that partition's partial matches were given up";
const OVERFLOW: &str = "its partial matches filled their memory (--max-window-bytes), so some were given up; shorten `within`, or add a `filter`";
const LATE: &str = "a record came too late to take its place in time, and was left out";

impl Snapshot {
    pub(in crate::routing) fn search<'a>(&'a self, limits: &'a Limits, fates: &'a mut Fates) -> Search<'a> {
        Search { knowledge: &self.knowledge, policy: &self.access.policy, limits, fates, matches: Vec::new() }
    }

    /// `None` if its consumer is gone.
    pub(in crate::routing) fn event_of(&self, found: Match, subscription: &Stamp) -> Option<Event> {
        let Match { consumer, measures, time, expires, priority, label, lineage, .. } = found;
        let readership = Readership::Consumers([self.consumers.by_key(consumer)?.stamp.id.clone()].into());
        let event = Event::new(EventKind::Match, &subscription.id, &subscription.owner, Content::json(&measures));
        Some(Event { time, expires, priority, label, readership, lineage: Some(self.thinned(lineage).into()), ..event })
    }
}

/// Each loss comes as its consumer and its label.
fn losses(key: Key, lost: impl IntoIterator<Item = (Key, Label)>, reason: &str) -> impl Iterator<Item = Grief> {
    lost.into_iter().map(move |(consumer, label)| Grief { consumer: Some(consumer), ..Grief::new(key, reason, &label) })
}

/// Runs part of a search, and takes in what comes of it.
pub(super) fn search<T>(
    key: Key,
    recogniser: &mut Recogniser,
    reading: &Reading<'_>,
    out: &mut Yield,
    work: impl FnOnce(&mut Recogniser, &mut Search<'_>) -> T,
) -> T {
    let Reading { snapshot, limits, bytes, .. } = *reading;
    let mut search = snapshot.search(limits, &mut out.fates);
    let outcome = work(recogniser, &mut search);
    let overflow = recogniser.shrink_to(bytes, &mut search);
    out.griefs.extend(losses(key, recogniser.overruns.drain(..), OVERRUN).chain(losses(key, overflow, OVERFLOW)));
    if let Some(subscription) = snapshot.subscriptions.shelf.by_key(key) {
        out.events.extend(search.matches.into_iter().filter_map(|found| snapshot.event_of(found, &subscription.stamp)));
    }
    outcome
}

/// Inputs of another run than `run` are dropped.
pub(super) fn recognise(
    key: Key,
    recogniser: &mut Recogniser,
    run: i64,
    inputs: &[Taken],
    reading: &Reading<'_>,
    out: &mut Yield,
) {
    for Taken { position, input, event, fate } in inputs {
        let understood = (input.run == run).then(|| reading.snapshot.understand(event, None, reading.limits));
        if let Some(Err(error)) = &understood {
            out.griefs.push(Grief::new(key, format!("a record was left out: {error}"), &input.label));
        }
        let entailed = understood.and_then(|understood| understood.ok()?.entailed);
        let row = entailed.and_then(|entailed| recogniser.row(*position, input, event, &entailed, reading.limits));
        // At once, as it may be long until the next search.
        out.griefs.extend(losses(key, recogniser.overruns.drain(..), OVERRUN));
        match (row, fate) {
            (None, _) => _ = out.fates.insert(*position, Fate::Dropped),
            (Some(row), Some(fate)) => recogniser.restore(row, *fate == Fate::Spent),
            (Some(row), None) => {
                let clock = row.received.min(if input.is_past { row.time } else { now() });
                let is_in_time = search(key, recogniser, reading, out, |recogniser, search| {
                    recogniser.pass_time(clock, search);
                    recogniser.take(row, search)
                });
                if !is_in_time {
                    out.late.push(input.label.clone());
                    out.griefs.push(Grief::new(key, LATE, &input.label));
                }
            }
        }
        if fate.is_none() && out.is_full(reading) {
            break;
        }
    }
}
