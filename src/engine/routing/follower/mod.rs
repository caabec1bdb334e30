//! A composition or a pattern with its state, taking its inputs in turn.

mod composing;
mod definition;
mod recognising;
mod turns;

use std::sync::Arc;
use std::time::Instant;

use self::composing::compose;
pub use self::definition::{RetiredDefinition, Retirement, StreamDefinition};
use self::recognising::{recognise, search};
pub use self::turns::{EndedRecord, InputStep};
use super::{RoutedEvent, Snapshot};
use crate::engine::patterns::{InputState, InputStates, LabelRank, PatternMatcher, SearchContext, Watermark, Window};
use crate::engine::reasoning::Knowledge;
use crate::model::{Event, Key, Label, Limits, Owner, Position, Status, StreamInput, Timestamp};

/// How long a window may hold an event that is out of it, so that those leave in groups.
const SLACK_MS: i64 = 2000;
/// A reader stops for a commit when this many events wait for one.
const MAX_YIELDED: usize = 2000;
const WINDOW_OVERFLOW: &str =
    "its window was full (--max-window-bytes), so events left it early; shorten `window`, or ask for less";
const PATTERN_OVERFLOW: &str = "its partial matches filled their memory (--max-window-bytes), so some were given up; shorten `within`, or add a `filter`";

/// An input, as it is read back.
pub struct StoredInput {
    pub position: Position,
    pub input: StreamInput,
    pub event: Event,
    /// `None` if it is new.
    pub fate: Option<InputState>,
}

/// Something that a reader had to give up, of which its owner is to be told.
pub struct StreamFault {
    pub processor: Key,
    /// Whose match may be lost.
    pub consumer: Option<Key>,
    pub reason: String,
    pub label: Label,
}

/// What is to be committed.
#[derive(Default)]
pub struct StreamOutput {
    pub fates: InputStates,
    /// They are yet to be routed.
    pub events: Vec<RoutedEvent>,
    pub faults: Vec<StreamFault>,
    /// The label of each record that came too late for its pattern.
    pub late_labels: Vec<Label>,
}

/// What a follower works under, for one turn.
#[derive(Clone, Copy)]
pub struct StreamContext<'a> {
    pub snapshot: &'a Snapshot,
    pub limits: &'a Limits,
    pub public_url: &'a str,

    /// It takes at least one input, and no more after this.
    pub deadline: Instant,
}

enum State {
    /// Its own knowledge may no longer fit the shared one.
    Window(Result<Window, String>),
    Pattern(PatternMatcher),
}

pub struct StreamProcessor {
    definition: StreamDefinition,
    /// The shared knowledge that its inputs were read and labelled under.
    knowledge: Arc<Knowledge>,
    state: State,
}

impl StreamFault {
    /// One that costs no consumer a match that is known of.
    pub fn new(reader: Key, reason: impl Into<String>, label: &Label) -> Self {
        Self { processor: reader, consumer: None, reason: reason.into(), label: label.clone() }
    }
}

impl StreamOutput {
    fn is_full(&self, reading: &StreamContext<'_>) -> bool {
        self.events.len() >= MAX_YIELDED || Instant::now() > reading.deadline
    }
}

impl Snapshot {
    pub fn has_stream_processors(&self) -> bool {
        !self.compositions.table.is_empty() || self.subscriptions.has_patterns()
    }
}

impl StreamProcessor {
    /// With nothing in it. `None` for a subscription without a pattern.
    pub fn new(definition: StreamDefinition, snapshot: &Snapshot, limits: &Limits) -> Option<Self> {
        let state = match &definition {
            StreamDefinition::Composition(entry) => {
                let plan = &entry.spec.plan;
                let knowledge = snapshot.composition_knowledge(plan, &entry.meta.id, &entry.meta.owner, limits);
                let window = knowledge.map(|it| Window::new(Arc::clone(plan), it));
                State::Window(window.map_err(|error| format!("its knowledge cannot be used: {error}")))
            }
            StreamDefinition::Subscription(entry) => {
                State::Pattern(PatternMatcher::new(entry.spec.plan.pattern.clone()?, snapshot))
            }
        };
        Some(Self { definition, knowledge: Arc::clone(&snapshot.knowledge), state })
    }

    pub fn owner(&self) -> &Owner {
        &self.definition.meta().owner
    }

    /// Goes on under this definition, and says whether its state still holds. If not, it must be made again from its inputs.
    pub fn adopt_definition(&mut self, definition: StreamDefinition, snapshot: &Snapshot) -> bool {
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
    pub fn height(&self, snapshot: &Snapshot) -> Option<LabelRank> {
        match &self.state {
            State::Window(window) => window.as_ref().ok()?.eviction_rank(&snapshot.access.policy),
            State::Pattern(recogniser) => recogniser.eviction_rank(),
        }
    }

    /// Gives up one event or one partition to save memory, if it holds any.
    pub fn evict(&mut self, reading: &StreamContext<'_>, fates: &mut InputStates) -> Option<StreamFault> {
        let key = self.definition.meta().key;
        match &mut self.state {
            State::Window(window) => {
                let label = window.as_mut().ok()?.evict(&reading.snapshot.access.policy, fates)?;
                Some(StreamFault::new(key, WINDOW_OVERFLOW, &label))
            }
            State::Pattern(recogniser) => {
                let (consumer, label) = recogniser.evict(&mut reading.snapshot.search(reading.limits, fates))?;
                Some(StreamFault { consumer: Some(consumer), ..StreamFault::new(key, PATTERN_OVERFLOW, &label) })
            }
        }
    }

    /// A pattern that takes no new events cannot say that none has come.
    pub fn is_due(&self, now: Timestamp) -> bool {
        match (&self.state, &self.definition) {
            (State::Pattern(recogniser), StreamDefinition::Subscription(entry)) => {
                recogniser.next_deadline().is_some_and(|due| due <= now.as_millisecond())
                    && entry.spec.status(now) == Status::Active
                    && !entry.spec.extras().is_replaying
            }
            (State::Window(Ok(window)), _) => {
                window.next_deadline().is_some_and(|due| due + SLACK_MS <= now.as_millisecond())
            }
            _ => false,
        }
    }

    pub fn advance_time(&mut self, now: Timestamp, reading: &StreamContext<'_>, out: &mut StreamOutput) {
        if let State::Window(Ok(window)) = &mut self.state {
            window.advance_time(now, &mut out.fates);
        }
        self.search(reading, out, |recogniser, search| recogniser.advance_time(now, search));
    }

    /// Follows the last of the inputs that it held before.
    pub fn resume(&mut self, reading: &StreamContext<'_>, out: &mut StreamOutput) {
        self.search(reading, out, |recogniser, search| recogniser.resume(Watermark::default(), search));
    }

    /// Follows its last input of all. A pattern sends the absences that were certain at that time, and what is complete.
    pub fn finish(&mut self, time: Timestamp, reading: &StreamContext<'_>, out: &mut StreamOutput) {
        let StreamDefinition::Subscription(entry) = &self.definition else { return };
        let time = entry.spec.expires.map_or(time, |end| end.min(time));
        self.search(reading, out, |recogniser, search| {
            recogniser.advance_time(time, search);
            recogniser.resume(Watermark::end(None), search);
        });
    }

    /// Does nothing unless it is a pattern.
    fn search(
        &mut self,
        reading: &StreamContext<'_>,
        out: &mut StreamOutput,
        work: impl FnOnce(&mut PatternMatcher, &mut SearchContext<'_>),
    ) {
        if let (State::Pattern(recogniser), StreamDefinition::Subscription(entry)) = (&mut self.state, &self.definition)
        {
            search(entry, recogniser, reading, out, work);
        }
    }

    /// It takes all that it held before, and new ones until its time is up. Those that it leaves get no fate.
    pub fn process(&mut self, inputs: &[StoredInput], reading: &StreamContext<'_>, out: &mut StreamOutput) {
        for taken in inputs {
            match (&mut self.state, &self.definition) {
                (State::Window(Ok(window)), StreamDefinition::Composition(entry)) => {
                    compose(window, entry, taken, reading, out)
                }
                (State::Pattern(recogniser), StreamDefinition::Subscription(entry)) => {
                    recognise(entry, recogniser, taken, reading, out)
                }
                (state, definition) => {
                    out.fates.insert(taken.position, InputState::Dropped);
                    if let State::Window(Err(reason)) = state {
                        out.faults.push(StreamFault::new(definition.meta().key, reason.as_str(), &taken.input.label));
                    }
                }
            }
            if taken.fate.is_some() {
                continue;
            }
            let overflow = std::iter::from_fn(|| {
                (self.bytes() > reading.limits.window_bytes).then(|| self.evict(reading, &mut out.fates))?
            });
            out.faults.extend(overflow.last());
            if out.is_full(reading) {
                break;
            }
        }
    }
}
