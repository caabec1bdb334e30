//! One input of a composition: into its window, and out as composites within their bounds.

use super::{Grief, Reading, Taken, Yield};
use crate::budget;
use crate::compose::{Arrival, Fate, Firing, Secrecy, Window, composite};
use crate::model::{Entry, Event, Label, Readership, Result};
use crate::routing::Composer;

/// How many compositions may lie between an event and a composite.
const MOST_DEPTH: u8 = 8;
const MOST_ANCESTORS: usize = 1000;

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
    let policy = &snapshot.access.policy;
    let label = snapshot.label_stored(event, limits);
    let is_new = taken.fate.is_none();
    let mut grieve = |reason: &str, label: &Label| out.griefs.push(Grief::new(entry.stamp.key, reason, label));
    if is_new {
        window.pass_time(event.received, &mut out.fates);
    }
    let has_entered =
        enter(window, taken, &label, reading).inspect_err(|error| grieve(&error.detail, &label)).unwrap_or(false);
    if is_new || !has_entered {
        out.fates.insert(*position, if has_entered { Fate::Held } else { Fate::Dropped });
    }
    if !(is_new && has_entered) {
        return;
    }

    let fire = || window.fire(*position, event.received, policy);
    let mut firings = budget::run(&mut { limits.subscription_budget }, fire).unwrap_or_else(|_| {
        grieve("it overran its budget on an event, which then made no composite (--subscription-budget)", &label);
        Vec::new()
    });
    for firing in firings.extract_if(.., |firing| firing.inputs.iter().any(|input| input.lineage.depth >= MOST_DEPTH)) {
        let reason = format!("a composite was left out, as it would be more than {MOST_DEPTH} compositions deep");
        grieve(&reason, &firing.label);
    }
    if firings.len() > input.allowance {
        let reason = format!(
            "one event may lead to {} composites, in all generations together (--max-batch-events), and some were left out",
            limits.batch_events
        );
        grieve(&reason, &label);
        firings.truncate(input.allowance);
    }
    // What is left of the allowance is shared among the composites.
    let share = (input.allowance - firings.len()) / firings.len().max(1);
    let of_entry = snapshot.composition_label(entry);
    for firing in &firings {
        match event_of(firing, entry, share, reading) {
            Ok(made) => out.events.push(Event { label: snapshot.join(&made.label, &of_entry), ..made }),
            Err(reason) => grieve(&reason, &firing.label),
        }
    }
    if let Some(label) = window.shrink_to(reading.bytes, policy, &mut out.fates) {
        let reason =
            "its window was full (--max-window-bytes), so events left it early; shorten `window`, or ask for less";
        grieve(reason, &label);
    }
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
    if made.heritage().ancestors.len() > MOST_ANCESTORS {
        return Err(format!(
            "a composite was left out, as it would rest on more than {MOST_ANCESTORS} published events"
        ));
    }
    let is_for_all = reading.snapshot.access.is_of_admin(stamp);
    let readership = if is_for_all { Readership::All } else { Readership::Owner(stamp.owner.clone()) };
    Ok(Event { readership, ..made })
}
