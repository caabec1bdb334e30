//! One input of a composition: into its window, and out as composites within their bounds.

use super::{Grief, Reading, Taken, Yield};
use crate::engine::budget;
use crate::engine::patterns::{Arrival, Fate, Firing, Height, Secrecy, Window, composite};
use crate::engine::routing::{Composer, Routed};
use crate::model::{Entry, Event, Label, Readership, Result};

/// How many compositions may lie between an event and a composite.
const MAX_DEPTH: u8 = 8;
const MAX_ANCESTORS: usize = 1000;

const OVERRUN: &str = "it overran its budget on an event, and left out composites of it (--subscription-budget)";

/// An input that it held before only enters the window again, as all that it gives has fired.
pub(super) fn compose(
    window: &mut Window,
    entry: &Entry<Composer>,
    taken: &Taken,
    reading: &Reading<'_>,
    out: &mut Yield,
) {
    let Reading { snapshot, limits, .. } = *reading;
    let Taken { position, input, event, .. } = taken;
    if let Some(retracted) = input.retracts {
        window.leave(retracted, &mut out.fates);
        out.fates.insert(*position, Fate::Dropped);
        return;
    }
    let label = snapshot.label_stored(event, limits);
    let is_new = taken.fate.is_none();
    if is_new {
        window.pass_time(event.received, &mut out.fates);
    }
    let has_entered = enter(window, taken, &label, reading)
        .inspect_err(|error| out.griefs.push(Grief::new(entry.stamp.key, &error.detail, &label)))
        .unwrap_or(false);
    if is_new || !has_entered {
        out.fates.insert(*position, if has_entered { Fate::Held } else { Fate::Dropped });
    }
    if !(is_new && has_entered) || fire(window, entry, taken, &label, reading, out) {
        return;
    }
    // More secret events may be what used the budget up, and they must not cost a lower reader a composite.
    let policy = &snapshot.access.policy;
    let has_fired = window.lower_views(*position, policy).any(|view| fire(&view, entry, taken, &label, reading, out));
    out.griefs.push(Grief::new(entry.stamp.key, OVERRUN, &if has_fired { window.label(policy) } else { label }));
}

/// Makes the composites of an event that has entered, and says whether that stayed within the budget.
fn fire(
    window: &Window,
    entry: &Entry<Composer>,
    Taken { position, input, event, .. }: &Taken,
    label: &Label,
    reading: &Reading<'_>,
    out: &mut Yield,
) -> bool {
    let Reading { snapshot, limits, .. } = *reading;
    let policy = &snapshot.access.policy;
    let join = || window.fire(*position, event.received, policy);
    let Ok(mut firings) = budget::run(&mut { limits.subscription_budget }, join) else { return false };
    let mut grieve = |reason: &str, label: &Label| out.griefs.push(Grief::new(entry.stamp.key, reason, label));
    for firing in firings.extract_if(.., |firing| firing.inputs.iter().any(|input| input.lineage.depth >= MAX_DEPTH)) {
        let reason = format!("a composite was left out, as it would be more than {MAX_DEPTH} compositions deep");
        grieve(&reason, &firing.label);
    }
    if firings.len() > input.allowance {
        firings.sort_by_key(|firing| Height::of(&firing.label, policy));
        let reason = format!(
            "one event may lead to {} composites, in all generations together (--max-batch-events), and some were left out",
            limits.batch_events
        );
        grieve(&reason, &snapshot.join(label, &firings[input.allowance].label));
        firings.truncate(input.allowance);
    }
    // What is left of the allowance is shared among the composites.
    let share = (input.allowance - firings.len()) / firings.len().max(1);
    let of_entry = snapshot.composition_label(entry);
    for firing in &firings {
        match event_of(firing, entry, share, reading) {
            Ok(made) => {
                let event = Event { label: snapshot.join(&made.label, &of_entry), ..made };
                out.events.push(Routed::new(event, None));
            }
            Err(reason) => grieve(&reason, &firing.label),
        }
    }
    true
}

/// Says whether the window has taken it.
fn enter(window: &mut Window, taken: &Taken, label: &Label, reading: &Reading<'_>) -> Result<bool> {
    let Reading { snapshot, limits, public_url, .. } = *reading;
    let Taken { position, event, .. } = taken;
    let Some(entailed) = snapshot.understand_under(&window.knowledge, event, None, limits)?.entailed else {
        return Ok(false);
    };
    let heritage = event.heritage();
    let sources = heritage.flows().map(|(source, _)| source);
    let bonds = sources.filter(|source| snapshot.constraints_of(source).next().is_some()).cloned().collect();
    let secrecy = Secrecy { label: label.clone(), bonds };
    let source = event.kind.origin().url(public_url, &event.source);
    Ok(window.enter(Arrival { position: *position, event, entailed: &entailed, secrecy, source: &source }))
}

/// The composite, or why it is left out.
fn event_of(
    firing: &Firing<'_>,
    Entry { stamp, .. }: &Entry<Composer>,
    allowance: usize,
    reading: &Reading<'_>,
) -> Result<Event, String> {
    let made = composite(firing, stamp, reading.public_url, allowance).map_err(|error| error.detail)?;
    if made.heritage().ancestors.len() > MAX_ANCESTORS {
        return Err(format!(
            "a composite was left out, as it would rest on more than {MAX_ANCESTORS} published events"
        ));
    }
    let is_for_all = reading.snapshot.access.is_of_admin(stamp);
    let readership = if is_for_all { Readership::All } else { Readership::Owner(stamp.owner.clone()) };
    Ok(Event { readership, ..made })
}
