//! One input of a composition: into its window, and out as composites within their bounds.

use super::{StoredInput, StreamContext, StreamFault, StreamOutput};
use crate::engine::budget;
use crate::engine::patterns::{
    AccessRestriction, Firing, InputState, LabelRank, Window, WindowArrival, composite_event,
};
use crate::engine::routing::{CompiledComposition, RoutedEvent};
use crate::model::{Audience, Entry, Event, Label, Result};

/// How many compositions may lie between an event and a composite.
const MAX_DEPTH: u8 = 8;
const MAX_ANCESTORS: usize = 1000;

const OVERRUN: &str = "it overran its budget on an event, and left out composites of it (--subscription-budget)";

/// An input that it held before only enters the window again, as all that it gives has fired.
pub(super) fn compose(
    window: &mut Window,
    entry: &Entry<CompiledComposition>,
    taken: &StoredInput,
    reading: &StreamContext<'_>,
    out: &mut StreamOutput,
) {
    let StreamContext { snapshot, limits, .. } = *reading;
    let StoredInput { position, input, event, .. } = taken;
    if let Some(retracted) = input.retracts {
        window.remove(retracted, &mut out.fates);
        out.fates.insert(*position, InputState::Dropped);
        return;
    }
    let label = snapshot.stored_event_label(event, limits);
    let is_new = taken.fate.is_none();
    if is_new {
        window.advance_time(event.received, &mut out.fates);
    }
    let has_entered = enter(window, taken, &label, reading)
        .inspect_err(|error| out.faults.push(StreamFault::new(entry.meta.key, &error.detail, &label)))
        .unwrap_or(false);
    if is_new || !has_entered {
        out.fates.insert(*position, if has_entered { InputState::Held } else { InputState::Dropped });
    }
    if !(is_new && has_entered) || fire(window, entry, taken, &label, reading, out) {
        return;
    }
    // More secret events may be what used the budget up, and they must not cost a lower reader a composite.
    let policy = &snapshot.access.policy;
    let has_fired =
        window.less_restricted_copies(*position, policy).any(|view| fire(&view, entry, taken, &label, reading, out));
    out.faults.push(StreamFault::new(entry.meta.key, OVERRUN, &if has_fired { window.label(policy) } else { label }));
}

/// Makes the composites of an event that has entered, and says whether that stayed within the budget.
fn fire(
    window: &Window,
    entry: &Entry<CompiledComposition>,
    StoredInput { position, input, event, .. }: &StoredInput,
    label: &Label,
    reading: &StreamContext<'_>,
    out: &mut StreamOutput,
) -> bool {
    let StreamContext { snapshot, limits, .. } = *reading;
    let policy = &snapshot.access.policy;
    let join = || window.fire(*position, event.received, policy);
    let Ok(mut firings) = budget::run(&mut { limits.subscription_budget }, join) else { return false };
    let mut grieve = |reason: &str, label: &Label| out.faults.push(StreamFault::new(entry.meta.key, reason, label));
    for firing in firings.extract_if(.., |firing| firing.inputs.iter().any(|input| input.lineage.depth >= MAX_DEPTH)) {
        let reason = format!("a composite was left out, as it would be more than {MAX_DEPTH} compositions deep");
        grieve(&reason, &firing.label);
    }
    if firings.len() > input.allowance {
        firings.sort_by_key(|firing| LabelRank::of(&firing.label, policy));
        let reason = format!(
            "one event may lead to {} composites, in all generations together (--max-batch-events), and some were left out",
            limits.batch_events
        );
        grieve(&reason, &snapshot.join_labels(label, &firings[input.allowance].label));
        firings.truncate(input.allowance);
    }
    // What is left of the allowance is shared among the composites.
    let share = (input.allowance - firings.len()) / firings.len().max(1);
    let of_entry = snapshot.composition_label(entry);
    for firing in &firings {
        match event_of(firing, entry, share, reading) {
            Ok(made) => {
                let event = Event { label: snapshot.join_labels(&made.label, &of_entry), ..made };
                out.events.push(RoutedEvent::new(event, None));
            }
            Err(reason) => grieve(&reason, &firing.label),
        }
    }
    true
}

/// Says whether the window has taken it.
fn enter(window: &mut Window, taken: &StoredInput, label: &Label, reading: &StreamContext<'_>) -> Result<bool> {
    let StreamContext { snapshot, limits, public_url, .. } = *reading;
    let StoredInput { position, event, .. } = taken;
    let Some(entailed) = snapshot.understand_under(&window.knowledge, event, None, limits)?.entailed else {
        return Ok(false);
    };
    let heritage = event.lineage_to_pass_on();
    let sources = heritage.sources_and_vocabularies().map(|(source, _)| source);
    let bonds = sources.filter(|source| snapshot.constraints_of(source).next().is_some()).cloned().collect();
    let secrecy = AccessRestriction { label: label.clone(), constraining_sources: bonds };
    let source = event.kind.origin().url(public_url, &event.source);
    Ok(window.add(WindowArrival {
        position: *position,
        event,
        entailed: &entailed,
        restriction: secrecy,
        source: &source,
    }))
}

/// The composite, or why it is left out.
fn event_of(
    firing: &Firing<'_>,
    Entry { meta, .. }: &Entry<CompiledComposition>,
    allowance: usize,
    reading: &StreamContext<'_>,
) -> Result<Event, String> {
    let made = composite_event(firing, meta, reading.public_url, allowance).map_err(|error| error.detail)?;
    if made.lineage_to_pass_on().ancestors.len() > MAX_ANCESTORS {
        return Err(format!(
            "a composite was left out, as it would rest on more than {MAX_ANCESTORS} published events"
        ));
    }
    let is_for_all = reading.snapshot.access.is_owned_by_admin(meta);
    let readership = if is_for_all { Audience::All } else { Audience::Owner(meta.owner.clone()) };
    Ok(Event { audience: readership, ..made })
}
