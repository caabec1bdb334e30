//! Processing one input of a composition: it enters the window, and the new solutions become composite events.

use std::sync::Arc;

use super::step::{StoredInput, StreamContext, StreamFault, StreamOutput};
use crate::engine::budget;
use crate::engine::graph::reads::Reads;
use crate::engine::knowledge::{LabelSet, ViewRuns};
use crate::engine::patterns::{
    AccessRestriction, EventFacts, Firing, InputState, LabelRank, MemberId, Window, WindowArrival, composite_event,
};
use crate::engine::reasoning::Knowledge;
use crate::engine::routing::dispatch::RoutedEvent;
use crate::engine::routing::entries::CompiledComposition;
use crate::engine::routing::snapshot::Snapshot;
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
    let views = views_of(entry, snapshot);
    let readings = readings(window, event, &views, context)
        .inspect_err(|error| output.faults.push(StreamFault::new(entry.meta.key, &error.detail, &label)));
    let mut has_entered = false;
    for (variant, (labels, facts)) in readings.unwrap_or_default().into_iter().enumerate() {
        let label = snapshot.join_labels(&label, &labels.joined(&snapshot.access.policy));
        let id = MemberId { position: *position, variant };
        let restriction = restriction_of(event, label.clone(), snapshot);
        if window.add(WindowArrival { id, event, facts, restriction }) {
            has_entered = true;
            let views = &views.iter().filter(|view| labels.is_subset(view)).cloned().collect::<Vec<_>>();
            if is_new {
                Arrival { entry, stored, id, label, views, context }.make_composites(window, output);
            }
        }
    }
    if is_new || !has_entered {
        output.input_states.insert(*position, if has_entered { InputState::Held } else { InputState::Dropped });
    }
}

/// The views that the readers of a composition's composites have, with the smallest first.
fn views_of(entry: &Entry<CompiledComposition>, snapshot: &Snapshot) -> Vec<LabelSet> {
    let is_for_all = snapshot.access.is_owned_by_admin(&entry.meta);
    let labels = if is_for_all { snapshot.knowledge.labels().clone() } else { snapshot.labels_of(&entry.meta) };
    if labels.is_empty() { vec![labels] } else { snapshot.views_for_derived_events(&labels) }
}

/// Runs work with the window's knowledge over the common knowledge now, and over other views when they are asked for.
/// The outcome is `None` under a view that the composition's own knowledge does not fit with.
fn runs_over<'a, T: 'a>(
    window: &'a Window,
    views: &[LabelSet],
    StreamContext { snapshot, limits, .. }: &StreamContext<'a>,
    work: impl Fn(&Arc<Knowledge>) -> T + 'a,
) -> ViewRuns<'a, Option<T>> {
    let base = &snapshot.knowledge;
    let (outcome, reads) = match views.iter().all(LabelSet::is_empty) || window.has_own_knowledge() {
        true => (work(&window.knowledge), None),
        false => {
            let (outcome, reads) = base.record(Reads::default(), || work(&window.knowledge));
            (outcome, Some(reads))
        }
    };
    let limits = *limits;
    ViewRuns::after(base, Some(outcome), reads, move |view| Some(work(&window.knowledge_over(view, limits).ok()?)))
}

/// What the rule can use of an event under the common knowledge, and under each view where that differs, with the labels
/// that this needs.
fn readings(
    window: &Window,
    event: &Event,
    views: &[LabelSet],
    context: &StreamContext<'_>,
) -> Result<Vec<(LabelSet, EventFacts)>> {
    let StreamContext { snapshot, limits, public_url, .. } = *context;
    let source = event.kind.origin().url(public_url, &event.source);
    let mut runs = runs_over(window, views, context, |knowledge| -> Result<EventFacts> {
        let entailed = snapshot.parse_and_reason_with(knowledge, event, None, limits)?.entailed;
        Ok(entailed.map(|entailed| window.facts_of(event, &entailed, &source)).unwrap_or_default())
    });
    let mut found = vec![(LabelSet::default(), runs.outcome(0).clone().transpose()?.unwrap_or_default())];
    for view in views.iter().filter(|view| !view.is_empty()) {
        let Some(Ok(facts)) = runs.under(view).clone() else { continue };
        if !found.iter().any(|(labels, known)| labels.is_subset(view) && known.include(&facts)) {
            let needed = runs.labels_needed(view, |other| matches!(other, Some(Ok(other)) if other.include(&facts)));
            found.push((needed, facts));
        }
    }
    Ok(found)
}

fn restriction_of(event: &Event, label: Label, snapshot: &Snapshot) -> AccessRestriction {
    let lineage = event.lineage_to_pass_on();
    let sources = lineage.sources_and_vocabularies().map(|(source, _)| source);
    let constraining_sources =
        sources.filter(|source| snapshot.constraints_of(source).next().is_some()).cloned().collect();
    AccessRestriction { label, constraining_sources }
}

/// A member that has just entered a window.
struct Arrival<'a> {
    entry: &'a Entry<CompiledComposition>,
    stored: &'a StoredInput,
    id: MemberId,
    label: Label,
    /// The views that have all the knowledge which the member has needed.
    views: &'a [LabelSet],
    context: &'a StreamContext<'a>,
}

impl Arrival<'_> {
    fn make_composites(&self, window: &Window, output: &mut StreamOutput) {
        if self.fire(window, output) {
            return;
        }
        // Events with higher labels may be what used up the budget, and they must not cost a reader with a lower clearance
        // a composite. So the join is tried again without them.
        let policy = &self.context.snapshot.access.policy;
        let has_fired = window.less_restricted_copies(self.id, policy).any(|copy| self.fire(&copy, output));
        let label = if has_fired { window.label(policy) } else { self.label.clone() };
        output.faults.push(StreamFault::new(self.entry.meta.key, OVERRUN, &label));
    }

    /// The member's firings under all its views, each with the labels of the knowledge that it has needed. `None` if the
    /// join has overrun the budget under the common knowledge.
    fn firings<'w>(&'w self, window: &'w Window, faults: &mut Vec<StreamFault>) -> Option<Vec<Firing<'w>>> {
        let StreamContext { snapshot, limits, .. } = *self.context;
        let policy = &snapshot.access.policy;
        let mut runs = runs_over(window, self.views, self.context, |knowledge| {
            let join = || window.fire(self.id, knowledge, self.stored.event.received, policy);
            budget::run(&mut { limits.subscription_budget }, join).ok()
        });
        if self.views.iter().all(|view| runs.run_of(view) == 0) {
            return runs.into_outcome(0).flatten();
        }
        let is_implied_by = |firing: &Firing<'_>, label: &Label, other: &Firing<'_>| {
            firing.solution == other.solution && policy.covers(label, &other.label)
        };
        let mut all = runs.outcome(0).clone().flatten()?;
        for view in self.views {
            let Some(firings) = runs.under(view).clone().flatten() else {
                faults.push(StreamFault::new(
                    self.entry.meta.key,
                    OVERRUN,
                    &policy.join(&self.label, &view.joined(policy)),
                ));
                continue;
            };
            let earlier = all.len();
            for firing in firings {
                let needed = runs.labels_needed(view, |other| {
                    other.iter().flatten().flatten().any(|it| is_implied_by(&firing, &firing.label, it))
                });
                let label = policy.join(&firing.label, &needed.joined(policy));
                if !all[..earlier].iter().any(|known| is_implied_by(&firing, &label, known)) {
                    all.push(Firing { label, ..firing });
                }
            }
        }
        Some(all)
    }

    /// Makes the member's composites. It returns false if that overran the budget.
    fn fire(&self, window: &Window, output: &mut StreamOutput) -> bool {
        let Self { entry, stored: StoredInput { input, .. }, label, context, .. } = self;
        let StreamContext { snapshot, limits, .. } = **context;
        let policy = &snapshot.access.policy;
        let Some(mut firings) = self.firings(window, &mut output.faults) else { return false };
        let mut report =
            |reason: &str, label: &Label| output.faults.push(StreamFault::new(entry.meta.key, reason, label));
        for firing in
            firings.extract_if(.., |firing| firing.inputs.iter().any(|input| input.lineage.depth >= MAX_DEPTH))
        {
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
