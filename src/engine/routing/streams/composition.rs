//! Processing one input of a composition: it enters the window, and the new solutions become composite events.

use super::step::{StoredInput, StreamContext, StreamFault, StreamOutput};
use crate::engine::budget;
use crate::engine::patterns::{
    AccessRestriction, Firing, InputState, LabelRank, Window, WindowArrival, composite_event,
};
use crate::engine::routing::dispatch::RoutedEvent;
use crate::engine::routing::entries::CompiledComposition;
use crate::model::{Audience, Entry, Event, Label, Result};

/// How many compositions may lie between a published event and a composite.
const MAX_DEPTH: u8 = 8;
const MAX_ANCESTORS: usize = 1000;

const OVERRUN: &str = "it overran its budget on an event, and left out composites of it (--subscription-budget)";

/// Processes one input. An input from an earlier step only enters the window again, because its composites have been
/// made already.
pub(super) fn compose(
    window: &mut Window,
    entry: &Entry<CompiledComposition>,
    stored: &StoredInput,
    context: &StreamContext<'_>,
    output: &mut StreamOutput,
) {
    let StreamContext { snapshot, limits, .. } = *context;
    let StoredInput { position, input, event, .. } = stored;
    if let Some(retracted) = input.retracts {
        window.remove(retracted, &mut output.input_states);
        output.input_states.insert(*position, InputState::Dropped);
        return;
    }
    let label = snapshot.stored_event_label(event, limits);
    let is_new = stored.state.is_none();
    if is_new {
        window.advance_time(event.received, &mut output.input_states);
    }
    let has_entered = enter(window, stored, &label, context)
        .inspect_err(|error| output.faults.push(StreamFault::new(entry.meta.key, &error.detail, &label)))
        .unwrap_or(false);
    if is_new || !has_entered {
        output.input_states.insert(*position, if has_entered { InputState::Held } else { InputState::Dropped });
    }
    if !(is_new && has_entered) || fire(window, entry, stored, &label, context, output) {
        return;
    }
    // Events with higher labels may be what used up the budget, and they must not cost a reader with a lower clearance
    // a composite. So the join is tried again without them.
    let policy = &snapshot.access.policy;
    let has_fired = window
        .less_restricted_copies(*position, policy)
        .any(|view| fire(&view, entry, stored, &label, context, output));
    output.faults.push(StreamFault::new(
        entry.meta.key,
        OVERRUN,
        &if has_fired { window.label(policy) } else { label },
    ));
}

/// Makes the composites of an event that has entered the window. It returns false if that overran the budget.
fn fire(
    window: &Window,
    entry: &Entry<CompiledComposition>,
    StoredInput { position, input, event, .. }: &StoredInput,
    label: &Label,
    context: &StreamContext<'_>,
    output: &mut StreamOutput,
) -> bool {
    let StreamContext { snapshot, limits, .. } = *context;
    let policy = &snapshot.access.policy;
    let join = || window.fire(*position, event.received, policy);
    let Ok(mut firings) = budget::run(&mut { limits.subscription_budget }, join) else { return false };
    let mut report = |reason: &str, label: &Label| output.faults.push(StreamFault::new(entry.meta.key, reason, label));
    for firing in firings.extract_if(.., |firing| firing.inputs.iter().any(|input| input.lineage.depth >= MAX_DEPTH)) {
        let reason = format!("a composite was left out, as it would be more than {MAX_DEPTH} compositions deep");
        report(&reason, &firing.label);
    }
    if firings.len() > input.allowance {
        firings.sort_by_key(|firing| LabelRank::of(&firing.label, policy));
        let reason = format!(
            "one event may lead to {} composites, in all generations together (--max-batch-events), and some were left out",
            limits.batch_events
        );
        report(&reason, &snapshot.join_labels(label, &firings[input.allowance].label));
        firings.truncate(input.allowance);
    }
    // What is left of the allowance is shared among the composites.
    let share = (input.allowance - firings.len()) / firings.len().max(1);
    let of_entry = snapshot.composition_label(entry);
    for firing in &firings {
        match composite_of(firing, entry, share, context) {
            Ok(made) => {
                let event = Event { label: snapshot.join_labels(&made.label, &of_entry), ..made };
                output.events.push(RoutedEvent::new(event, None));
            }
            Err(reason) => report(&reason, &firing.label),
        }
    }
    true
}

/// Reasons over the input's event and adds it to the window. It returns whether the window has kept it.
fn enter(window: &mut Window, stored: &StoredInput, label: &Label, context: &StreamContext<'_>) -> Result<bool> {
    let StreamContext { snapshot, limits, public_url, .. } = *context;
    let StoredInput { position, event, .. } = stored;
    let Some(entailed) = snapshot.parse_and_reason_with(&window.knowledge, event, None, limits)?.entailed else {
        return Ok(false);
    };
    let lineage = event.lineage_to_pass_on();
    let sources = lineage.sources_and_vocabularies().map(|(source, _)| source);
    let constraining_sources =
        sources.filter(|source| snapshot.constraints_of(source).next().is_some()).cloned().collect();
    let restriction = AccessRestriction { label: label.clone(), constraining_sources };
    let source = event.kind.origin().url(public_url, &event.source);
    Ok(window.add(WindowArrival { position: *position, event, entailed: &entailed, restriction, source: &source }))
}

/// The composite event for one solution, or the reason why it is left out.
fn composite_of(
    firing: &Firing<'_>,
    Entry { meta, .. }: &Entry<CompiledComposition>,
    allowance: usize,
    context: &StreamContext<'_>,
) -> Result<Event, String> {
    let made = composite_event(firing, meta, context.public_url, allowance).map_err(|error| error.detail)?;
    if made.lineage_to_pass_on().ancestors.len() > MAX_ANCESTORS {
        return Err(format!(
            "a composite was left out, as it would rest on more than {MAX_ANCESTORS} published events"
        ));
    }
    let is_for_all = context.snapshot.access.is_owned_by_admin(meta);
    let audience = if is_for_all { Audience::All } else { Audience::Owner(meta.owner.clone()) };
    Ok(Event { audience, ..made })
}
