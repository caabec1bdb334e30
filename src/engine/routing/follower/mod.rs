//! A composition or a pattern with its state, taking its inputs in turn.

mod composing;
mod definition;
mod recognising;
mod turns;

use std::sync::Arc;
use std::time::Instant;

use self::composing::compose;
pub use self::definition::{Definition, Retired, Retirement};
use self::recognising::{recognise, search};
pub use self::turns::{EndedRecord, Turn};
use super::{Routed, Snapshot};
use crate::engine::patterns::{Fate, Fates, Height, Horizon, Recogniser, Search, Window};
use crate::engine::reasoning::Knowledge;
use crate::model::{Event, Input, Key, Label, Limits, Owner, Position, Status, Timestamp};

/// How long a window may hold an event that is out of it, so that those leave in groups.
const SLACK_MS: i64 = 2000;
/// A reader stops for a commit when this many events wait for one.
const MAX_YIELDED: usize = 2000;
const WINDOW_OVERFLOW: &str =
    "its window was full (--max-window-bytes), so events left it early; shorten `window`, or ask for less";
const PATTERN_OVERFLOW: &str = "its partial matches filled their memory (--max-window-bytes), so some were given up; shorten `within`, or add a `filter`";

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
    /// They are yet to be routed.
    pub events: Vec<Routed>,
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

    /// It takes at least one input, and no more after this.
    pub deadline: Instant,
}

enum State {
    /// Its own knowledge may no longer fit the shared one.
    Window(Result<Window, String>),
    Pattern(Recogniser),
}

pub struct Follower {
    definition: Definition,
    /// The shared knowledge that its inputs were read and labelled under.
    knowledge: Arc<Knowledge>,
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
        self.events.len() >= MAX_YIELDED || Instant::now() > reading.deadline
    }
}

impl Snapshot {
    pub fn has_readers(&self) -> bool {
        !self.compositions.shelf.is_empty() || self.subscriptions.has_patterns()
    }
}

impl Follower {
    /// With nothing in it. `None` for a subscription without a pattern.
    pub fn new(definition: Definition, snapshot: &Snapshot, limits: &Limits) -> Option<Self> {
        let state = match &definition {
            Definition::Composition(entry) => {
                let plan = &entry.spec.plan;
                let knowledge = snapshot.knowledge_for(plan, &entry.stamp.id, &entry.stamp.owner, limits);
                let window = knowledge.map(|it| Window::new(Arc::clone(plan), it));
                State::Window(window.map_err(|error| format!("its knowledge cannot be used: {error}")))
            }
            Definition::Subscription(entry) => {
                State::Pattern(Recogniser::new(entry.spec.plan.pattern.clone()?, snapshot))
            }
        };
        Some(Self { definition, knowledge: Arc::clone(&snapshot.knowledge), state })
    }

    pub fn owner(&self) -> &Owner {
        &self.definition.stamp().owner
    }

    /// Goes on under this definition, and says whether its state still holds. If not, it must be made again from its inputs.
    pub fn adopt(&mut self, definition: Definition, snapshot: &Snapshot) -> bool {
        // A pattern keeps its rows' values, but new knowledge may have raised their labels.
        let needs_no_reasoning = matches!(self.state, State::Pattern(_)) && snapshot.term_labels.is_empty();
        let holds = self.definition.is_compiled_as(&definition)
            && (needs_no_reasoning || Arc::ptr_eq(&self.knowledge, &snapshot.knowledge));
        (self.definition, self.knowledge) = (definition, Arc::clone(&snapshot.knowledge));
        holds
    }

    pub fn bytes(&self) -> usize {
        match &self.state {
            State::Window(window) => window.as_ref().map_or(0, Window::bytes),
            State::Pattern(recogniser) => recogniser.bytes(),
        }
    }

    /// That of the most secret that it holds. `None` if it holds nothing.
    pub fn height(&self, snapshot: &Snapshot) -> Option<Height> {
        match &self.state {
            State::Window(window) => window.as_ref().ok()?.height(&snapshot.access.policy),
            State::Pattern(recogniser) => recogniser.height(),
        }
    }

    /// Gives up one event or one partition to save memory, if it holds any.
    pub fn evict(&mut self, reading: &Reading<'_>, fates: &mut Fates) -> Option<Grief> {
        let key = self.definition.stamp().key;
        match &mut self.state {
            State::Window(window) => {
                let label = window.as_mut().ok()?.evict(&reading.snapshot.access.policy, fates)?;
                Some(Grief::new(key, WINDOW_OVERFLOW, &label))
            }
            State::Pattern(recogniser) => {
                let (consumer, label) = recogniser.evict(&mut reading.snapshot.search(reading.limits, fates))?;
                Some(Grief { consumer: Some(consumer), ..Grief::new(key, PATTERN_OVERFLOW, &label) })
            }
        }
    }

    /// A pattern that takes no new events cannot say that none has come.
    pub fn is_due(&self, now: Timestamp) -> bool {
        match (&self.state, &self.definition) {
            (State::Pattern(recogniser), Definition::Subscription(entry)) => {
                recogniser.due().is_some_and(|due| due <= now.as_millisecond())
                    && entry.spec.status(now) == Status::Active
                    && !entry.spec.extras().is_replaying
            }
            (State::Window(Ok(window)), _) => window.due().is_some_and(|due| due + SLACK_MS <= now.as_millisecond()),
            _ => false,
        }
    }

    pub fn pass_time(&mut self, now: Timestamp, reading: &Reading<'_>, out: &mut Yield) {
        if let State::Window(Ok(window)) = &mut self.state {
            window.pass_time(now, &mut out.fates);
        }
        self.search(reading, out, |recogniser, search| recogniser.pass_time(now, search));
    }

    /// Follows the last of the inputs that it held before.
    pub fn resume(&mut self, reading: &Reading<'_>, out: &mut Yield) {
        self.search(reading, out, |recogniser, search| recogniser.resume(Horizon::default(), search));
    }

    /// Follows its last input of all. A pattern sends the absences that were certain at that time, and what is complete.
    pub fn finish(&mut self, time: Timestamp, reading: &Reading<'_>, out: &mut Yield) {
        let Definition::Subscription(entry) = &self.definition else { return };
        let time = entry.spec.expires.map_or(time, |end| end.min(time));
        self.search(reading, out, |recogniser, search| {
            recogniser.pass_time(time, search);
            recogniser.resume(Horizon::end(None), search);
        });
    }

    /// Does nothing unless it is a pattern.
    fn search(&mut self, reading: &Reading<'_>, out: &mut Yield, work: impl FnOnce(&mut Recogniser, &mut Search<'_>)) {
        if let (State::Pattern(recogniser), Definition::Subscription(entry)) = (&mut self.state, &self.definition) {
            search(entry, recogniser, reading, out, work);
        }
    }

    /// It takes all that it held before, and new ones until its time is up. Those that it leaves get no fate.
    pub fn take(&mut self, inputs: &[Taken], reading: &Reading<'_>, out: &mut Yield) {
        for taken in inputs {
            match (&mut self.state, &self.definition) {
                (State::Window(Ok(window)), Definition::Composition(entry)) => {
                    compose(window, entry, taken, reading, out)
                }
                (State::Pattern(recogniser), Definition::Subscription(entry)) => {
                    recognise(entry, recogniser, taken, reading, out)
                }
                (state, definition) => {
                    out.fates.insert(taken.position, Fate::Dropped);
                    if let State::Window(Err(reason)) = state {
                        out.griefs.push(Grief::new(definition.stamp().key, reason.as_str(), &taken.input.label));
                    }
                }
            }
            if taken.fate.is_some() {
                continue;
            }
            let overflow = std::iter::from_fn(|| {
                (self.bytes() > reading.limits.window_bytes).then(|| self.evict(reading, &mut out.fates))?
            });
            out.griefs.extend(overflow.last());
            if out.is_full(reading) {
                break;
            }
        }
    }
}
