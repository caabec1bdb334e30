//! A composition or a pattern with its state, taking its inputs in turn.

use std::sync::Arc;
use std::time::Instant;

use super::{Composer, Snapshot};
use crate::budget;
use crate::compose::{self, Arrival, Fate, Fates, Match, Recogniser, Search, Secrecy, Window};
use crate::model::{
    Content, Entry, Event, EventKind, Input, Key, Label, Limits, Owner, Position, Readership, Stamp, Status, Timestamp,
    now,
};
use crate::reasoning::Knowledge;

/// How many compositions may lie between an event and a composite.
const MOST_DEPTH: u8 = 8;
const MOST_ANCESTORS: usize = 1000;
/// How long a window may hold an event that is out of it, so that those leave in groups.
const SLACK_MS: i64 = 2000;
/// A reader stops for a commit when this many events wait for one.
const MOST_YIELDED: usize = 2000;

/// An input, as it is read back.
pub struct Taken {
    pub position: Position,
    pub input: Input,
    pub event: Event,
    /// `None` if it is new.
    pub fate: Option<Fate>,
}

/// Something that a reader had to give up, of which its owner is to be told.
pub struct Grief {
    pub reader: Key,
    /// Whose match may be lost.
    pub consumer: Option<Key>,
    pub reason: String,
    pub label: Label,
}

/// What is to be committed.
#[derive(Default)]
pub struct Yield {
    pub fates: Fates,
    pub events: Vec<Event>,
    pub griefs: Vec<Grief>,
    /// The label of each record that came too late for its pattern.
    pub late: Vec<Label>,
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub snapshot: &'a Snapshot,
    pub limits: &'a Limits,
    pub public_url: &'a str,
    /// How much the reader may hold.
    pub bytes: usize,
    /// It takes at least one input, and no more after this.
    pub deadline: Instant,
}

enum State {
    /// With the plan and the shared knowledge that it was made from. Its own knowledge may no longer fit that.
    Window(Result<Window, String>, Arc<compose::Plan>, Arc<Knowledge>),
    /// With its run.
    Pattern(Recogniser, i64),
}

pub struct Follower {
    key: Key,
    pub owner: Owner,
    state: State,
}

impl Yield {
    fn is_full(&self, reading: &Reading<'_>) -> bool {
        self.events.len() >= MOST_YIELDED || Instant::now() > reading.deadline
    }
}

impl Snapshot {
    pub fn has_readers(&self) -> bool {
        !self.compositions.shelf.is_empty() || self.subscriptions.has_patterns()
    }

    /// `None` if its consumer is gone.
    pub(super) fn event_of(&self, found: Match, subscription: &Stamp) -> Option<Event> {
        let Match { consumer, measures, time, expires, priority, label, lineage, .. } = found;
        let readership = Readership::Consumers([self.consumers.by_key(consumer)?.stamp.id.clone()].into());
        let event = Event::new(EventKind::Match, &subscription.id, &subscription.owner, Content::json(&measures));
        Some(Event { time, expires, priority, label, readership, lineage: Some(self.thinned(lineage).into()), ..event })
    }
}

impl Follower {
    /// With nothing in it. `None` if the key is no reader's.
    pub fn of(key: Key, snapshot: &Snapshot, limits: &Limits) -> Option<Self> {
        if let Some(Entry { stamp, spec }) = snapshot.compositions.shelf.by_key(key).map(|entry| &**entry) {
            let knowledge = spec.plan.knowledge(&snapshot.knowledge, limits);
            let window = knowledge
                .map(|it| Window::new(Arc::clone(&spec.plan), it))
                .map_err(|error| format!("its knowledge cannot be used: {error}"));
            return Some(Self {
                key,
                owner: stamp.owner.clone(),
                state: State::Window(window, Arc::clone(&spec.plan), Arc::clone(&snapshot.knowledge)),
            });
        }
        let Entry { stamp, spec } = &**snapshot.subscriptions.shelf.by_key(key)?;
        let state = State::Pattern(Recogniser::new(spec.plan.pattern.clone()?), spec.extras().pattern.as_ref()?.run);
        Some(Self { key, owner: stamp.owner.clone(), state })
    }

    /// Whether it would be made the same now.
    pub fn is_current(&self, snapshot: &Snapshot) -> bool {
        match &self.state {
            State::Window(_, plan, knowledge) => {
                Arc::ptr_eq(knowledge, &snapshot.knowledge)
                    && snapshot
                        .compositions
                        .shelf
                        .by_key(self.key)
                        .is_some_and(|entry| Arc::ptr_eq(plan, &entry.spec.plan))
            }
            State::Pattern(recogniser, run) => snapshot.subscriptions.shelf.by_key(self.key).is_some_and(|entry| {
                entry.spec.plan.pattern.as_ref().is_some_and(|automaton| Arc::ptr_eq(automaton, &recogniser.automaton))
                    && entry.spec.extras().pattern.as_ref().is_some_and(|pattern| pattern.run == *run)
            }),
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.state {
            State::Window(window, ..) => window.as_ref().map_or(0, Window::bytes),
            State::Pattern(recogniser, _) => recogniser.bytes(),
        }
    }

    /// A pattern that takes no new events cannot say that none has come.
    pub fn is_due(&self, snapshot: &Snapshot, now: Timestamp) -> bool {
        match &self.state {
            State::Window(window, ..) => {
                window.iter().filter_map(Window::due).any(|due| due + SLACK_MS <= now.as_millisecond())
            }
            State::Pattern(recogniser, _) => {
                recogniser.due().is_some_and(|due| due <= now.as_millisecond())
                    && snapshot.subscriptions.shelf.by_key(self.key).is_some_and(|entry| {
                        entry.spec.status(now) == Status::Active && !entry.spec.extras().is_replaying
                    })
            }
        }
    }

    pub fn pass_time(&mut self, now: Timestamp, reading: &Reading<'_>, out: &mut Yield) {
        match &mut self.state {
            State::Window(window, ..) => window.iter_mut().for_each(|window| window.pass_time(now, &mut out.fates)),
            State::Pattern(recogniser, _) => {
                search(self.key, recogniser, reading, out, |recogniser, search| recogniser.pass_time(now, search))
            }
        }
    }

    /// Follows the last of the inputs that it held before.
    pub fn resume(&mut self, reading: &Reading<'_>, out: &mut Yield) {
        if let State::Pattern(recogniser, _) = &mut self.state {
            search(self.key, recogniser, reading, out, |recogniser, search| recogniser.resume(None, search));
        }
    }

    /// It takes all that it held before, and new ones until its time is up. Those that it leaves get no fate.
    pub fn take(&mut self, inputs: &[Taken], reading: &Reading<'_>, out: &mut Yield) {
        match &mut self.state {
            State::Window(Ok(window), ..) if let Some(entry) = reading.snapshot.compositions.shelf.by_key(self.key) => {
                for taken in inputs {
                    compose(window, entry, taken, reading, out);
                    if taken.fate.is_none() && out.is_full(reading) {
                        break;
                    }
                }
            }
            State::Window(window, ..) => {
                out.fates.extend(inputs.iter().map(|taken| (taken.position, Fate::Dropped)));
                let reason = window.as_ref().err().cloned().unwrap_or_default();
                out.griefs.push(Grief { reader: self.key, consumer: None, reason, label: Label::default() });
            }
            State::Pattern(recogniser, run) => recognise(self.key, (recogniser, *run), inputs, reading, out),
        }
    }
}

fn compose(window: &mut Window, entry: &Entry<Composer>, taken: &Taken, reading: &Reading<'_>, out: &mut Yield) {
    let (Reading { snapshot, limits, public_url, .. }, Taken { position, input, event, .. }) = (*reading, taken);
    let (policy, heritage, is_new) = (&snapshot.access.policy, event.heritage(), taken.fate.is_none());
    let mut grieve = |reason: &str, label: &Label| {
        out.griefs.push(Grief {
            reader: entry.stamp.key,
            consumer: None,
            reason: reason.to_owned(),
            label: label.clone(),
        })
    };
    let label = snapshot.label_event(event, None);
    if is_new {
        window.pass_time(event.received, &mut out.fates);
    }
    let understood = snapshot
        .understand_under(&window.knowledge, event, None, limits)
        .inspect_err(|error| grieve(&error.detail, &label));
    let has_entered = understood.ok().and_then(|understood| understood.entailed).is_some_and(|entailed| {
        let bonds = heritage
            .flows()
            .map(|(source, _)| source)
            .filter(|source| snapshot.constraints_of(source).next().is_some());
        let (secrecy, source) = (
            Secrecy { label: label.clone(), bonds: bonds.cloned().collect() },
            event.kind.origin().url(public_url, &event.source),
        );
        window.enter(Arrival { position: *position, event, entailed: &entailed, secrecy, source: &source })
    });
    if is_new || !has_entered {
        out.fates.insert(*position, if has_entered { Fate::Held } else { Fate::Dropped });
    }
    if !(is_new && has_entered) {
        return;
    }

    let firings = budget::run(&mut { limits.subscription_budget }, || window.fire(*position, event.received, policy));
    let mut firings = firings
        .inspect_err(|_| {
            grieve("it overran its budget on an event, which then made no composite (--subscription-budget)", &label)
        })
        .unwrap_or_default();
    for firing in firings.extract_if(.., |firing| firing.inputs.iter().any(|input| input.lineage.depth >= MOST_DEPTH)) {
        grieve(
            &format!("a composite was left out, as it would be more than {MOST_DEPTH} compositions deep"),
            &firing.label,
        );
    }
    if firings.len() > input.allowance {
        grieve(
            &format!(
                "one event may lead to {} composites, in all generations together (--max-batch-events), and some were left out",
                limits.batch_events
            ),
            &label,
        );
        firings.truncate(input.allowance);
    }
    let (share, of_entry) =
        ((input.allowance - firings.len()) / firings.len().max(1), snapshot.composition_label(entry));
    let readership = if snapshot.access.is_of_admin(&entry.stamp) {
        Readership::All
    } else {
        Readership::Owner(entry.stamp.owner.clone())
    };
    for firing in &firings {
        match compose::composite(firing, &entry.stamp, public_url, share) {
            Ok(made) if made.heritage().ancestors.len() > MOST_ANCESTORS => grieve(
                &format!("a composite was left out, as it would rest on more than {MOST_ANCESTORS} published events"),
                &firing.label,
            ),
            Ok(made) => out.events.push(Event {
                label: snapshot.join(&made.label, &of_entry),
                readership: readership.clone(),
                ..made
            }),
            Err(error) => grieve(&error.detail, &firing.label),
        }
    }
    if let Some(label) = window.shrink_to(reading.bytes, policy, &mut out.fates) {
        grieve(
            "its window was full (--max-window-bytes), so events left it early; shorten `window`, or ask for less",
            &label,
        );
    }
}

/// Runs part of a search, and takes in what comes of it.
fn search<T>(
    key: Key,
    recogniser: &mut Recogniser,
    reading: &Reading<'_>,
    out: &mut Yield,
    work: impl FnOnce(&mut Recogniser, &mut Search<'_>) -> T,
) -> T {
    let Reading { snapshot, limits, bytes, .. } = *reading;
    let mut search = Search {
        knowledge: &snapshot.knowledge,
        policy: &snapshot.access.policy,
        limits,
        fates: &mut out.fates,
        matches: Vec::new(),
    };
    let outcome = work(recogniser, &mut search);
    let overflow = recogniser.shrink_to(bytes, &mut search).map(|lost| (lost, "its partial matches filled their memory (--max-window-bytes), so some were given up; shorten `within`, or add a `filter`"));
    let overruns = recogniser.overruns.drain(..).map(|lost| (lost, "it overran its budget on a record (--subscription-budget), so that partition's partial matches were given up"));
    out.griefs.extend(overruns.chain(overflow).map(|((consumer, label), reason)| Grief {
        reader: key,
        consumer: Some(consumer),
        reason: reason.to_owned(),
        label,
    }));
    if let Some(subscription) = snapshot.subscriptions.shelf.by_key(key) {
        out.events.extend(search.matches.into_iter().filter_map(|found| snapshot.event_of(found, &subscription.stamp)));
    }
    outcome
}

fn recognise(
    key: Key,
    (recogniser, run): (&mut Recogniser, i64),
    inputs: &[Taken],
    reading: &Reading<'_>,
    out: &mut Yield,
) {
    for Taken { position, input, event, fate } in inputs {
        let understood = reading.snapshot.understand(event, None, reading.limits).ok().filter(|_| input.run == run);
        let row = understood
            .and_then(|understood| recogniser.row(*position, input, event, &understood.entailed?, reading.limits));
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
                    out.griefs.push(Grief {
                        reader: key,
                        consumer: None,
                        reason: "a record came too late to take its place in time, and was left out".to_owned(),
                        label: input.label.clone(),
                    });
                }
            }
        }
        if fate.is_none() && out.is_full(reading) {
            break;
        }
    }
}
