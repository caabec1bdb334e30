//! A composition or a pattern with its state, taking its inputs in turn.

mod composing;
mod recognising;

use std::sync::Arc;
use std::time::Instant;

use self::composing::compose;
use self::recognising::{recognise, search};
use super::Snapshot;
use crate::compose::{Fate, Fates, Plan, Recogniser, Window};
use crate::model::{Entry, Event, Input, Key, Label, Limits, Owner, Position, Status, Timestamp};
use crate::reasoning::Knowledge;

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

/// What a follower works under, for one turn.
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
    Window(Result<Window, String>, Arc<Plan>, Arc<Knowledge>),
    /// With its [run](crate::model::RowPattern::run).
    Pattern(Recogniser, i64),
}

pub struct Follower {
    key: Key,
    pub owner: Owner,
    state: State,
}

impl Grief {
    /// One that costs no consumer a match that is known of.
    pub fn new(reader: Key, reason: impl Into<String>, label: &Label) -> Self {
        Self { reader, consumer: None, reason: reason.into(), label: label.clone() }
    }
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
                let entry = snapshot.compositions.shelf.by_key(self.key);
                Arc::ptr_eq(knowledge, &snapshot.knowledge) && entry.is_some_and(|it| Arc::ptr_eq(plan, &it.spec.plan))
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
                out.griefs.push(Grief::new(self.key, reason, &Label::default()));
            }
            State::Pattern(recogniser, run) => recognise(self.key, recogniser, *run, inputs, reading, out),
        }
    }
}
