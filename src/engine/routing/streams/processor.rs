//! A running composition, pattern or alert, with its state.

use std::sync::Arc;

use super::alert::{run_alert, track};
use super::composition::compose;
use super::definition::StreamDefinition;
use super::pattern::{recognise, run_search};
use super::step::{StoredInput, StreamContext, StreamFault, StreamOutput};
use crate::engine::patterns::{
    AlertPartition, AlertTracker, InputState, InputStates, LabelRank, PatternMatcher, SearchContext, Watermark, Window,
};

use crate::engine::routing::snapshot::{KnowledgePositions, Snapshot};
use crate::model::{Limits, Owner, PartitionId, Status, Timestamp};

/// How long a window may keep an event past its end, so that events leave in groups.
const EXPIRY_SLACK_MS: i64 = 2000;
const WINDOW_OVERFLOW: &str =
    "its window was full (--max-window-bytes), so events left it early; shorten `window`, or ask for less";
const PATTERN_OVERFLOW: &str = "its partial matches filled their memory (--max-window-bytes), so some were given up; shorten `within`, or add a `filter`";

const ALERT_OVERFLOW: &str =
    "its partitions filled their memory (--max-window-bytes), so some were given up; narrow `by`, or add a `filter`";

enum ProcessorState {
    /// A composition's window, or the reason why its own knowledge no longer fits with the shared knowledge.
    Window(Result<Window, String>),
    Pattern(PatternMatcher),
    Alert(AlertTracker),
}

/// Runs one composition, pattern or alert over its inputs, in order.
pub struct StreamProcessor {
    definition: StreamDefinition,
    /// The version of the knowledge under which the last inputs were read and labelled.
    knowledge: KnowledgePositions,
    state: ProcessorState,
}

impl Snapshot {
    /// Whether there is any composition, pattern or alert.
    pub fn has_stream_processors(&self) -> bool {
        !self.compositions.table.is_empty() || self.subscriptions.processed().next().is_some()
    }
}

impl StreamProcessor {
    /// A processor with an empty state. `None` for a subscription without a pattern or an alert.
    pub fn new(definition: StreamDefinition, snapshot: &Snapshot, limits: &Limits) -> Option<Self> {
        let state = match &definition {
            StreamDefinition::Composition(entry) => {
                let plan = &entry.spec.plan;
                let knowledge = snapshot.composition_knowledge(plan, &entry.meta.id, &entry.meta.owner, limits);
                let window = knowledge.map(|it| Window::new(Arc::clone(plan), it));
                ProcessorState::Window(window.map_err(|error| format!("its knowledge cannot be used: {error}")))
            }
            StreamDefinition::Subscription(entry) if let Some(plan) = &entry.spec.plan.alert => {
                ProcessorState::Alert(AlertTracker::new(Arc::clone(plan)))
            }
            StreamDefinition::Subscription(entry) => {
                ProcessorState::Pattern(PatternMatcher::new(entry.spec.plan.pattern.clone()?, snapshot))
            }
        };
        Some(Self { definition, knowledge: snapshot.knowledge_positions, state })
    }

    pub fn owner(&self) -> &Owner {
        &self.definition.meta().owner
    }

    /// Switches to a definition and a snapshot, and returns whether the state is still valid under them. If not, the
    /// caller must rebuild the processor from its inputs.
    ///
    /// A change of single facts leaves a window's events with what they entailed as they arrived.
    pub fn adopt_definition(&mut self, definition: StreamDefinition, snapshot: &Snapshot) -> bool {
        let new = snapshot.knowledge_positions;
        let old = std::mem::replace(&mut self.knowledge, new);
        let is_read_alike = match &mut self.state {
            // A pattern keeps its rows' values, but new knowledge may have raised their labels.
            ProcessorState::Pattern(_) => snapshot.term_labels.is_empty() || old.reasoning == new.reasoning,
            // Routing has read its records, and what it sends is labelled again as it is committed.
            ProcessorState::Alert(_) => true,
            _ if old.facts == new.facts => true,
            ProcessorState::Window(Ok(window)) if (old.reasoning, old.rewritten) == (new.reasoning, new.rewritten) => {
                window.move_onto(snapshot.knowledge.common())
            }
            _ => false,
        };
        let is_state_valid = is_read_alike && self.definition.is_compiled_as(&definition);
        self.definition = definition;
        is_state_valid
    }

    /// Roughly the memory that the state takes.
    pub fn bytes(&self) -> usize {
        match &self.state {
            ProcessorState::Window(window) => window.as_ref().map_or(0, Window::bytes),
            ProcessorState::Pattern(matcher) => matcher.bytes(),
            ProcessorState::Alert(tracker) => tracker.bytes(),
        }
    }

    /// The rank of the most secret input that the processor holds. `None` if it holds none.
    pub fn eviction_rank(&self, snapshot: &Snapshot) -> Option<LabelRank> {
        match &self.state {
            ProcessorState::Window(window) => window.as_ref().ok()?.eviction_rank(&snapshot.access.policy),
            ProcessorState::Pattern(matcher) => matcher.eviction_rank(),
            ProcessorState::Alert(tracker) => tracker.eviction_rank(),
        }
    }

    /// Drops one event of a window, or one partition, to save memory. `None` if there is nothing to drop. It gives a fault
    /// unless nothing is lost.
    pub fn evict(
        &mut self,
        context: &StreamContext<'_>,
        input_states: &mut InputStates,
    ) -> Option<Option<StreamFault>> {
        let key = self.definition.meta().key;
        match &mut self.state {
            ProcessorState::Window(window) => {
                let label = window.as_mut().ok()?.evict(&context.snapshot.access.policy, input_states)?;
                Some(Some(StreamFault::new(key, WINDOW_OVERFLOW, &label)))
            }
            ProcessorState::Pattern(matcher) => {
                let (consumer, label) =
                    matcher.evict(&mut context.snapshot.search_context(None, context.limits, input_states))?;
                Some(Some(StreamFault { consumer: Some(consumer), ..StreamFault::new(key, PATTERN_OVERFLOW, &label) }))
            }
            ProcessorState::Alert(tracker) => {
                Some(tracker.evict(&context.snapshot.access.policy)?.map(|(id, label)| StreamFault {
                    consumer: Some(id.consumer),
                    ..StreamFault::new(key, ALERT_OVERFLOW, &label)
                }))
            }
        }
    }

    /// Whether [`Self::advance_time`] has work to do. A subscription that is inactive or replaying is never due: it takes
    /// no new events, so it cannot report that none has come.
    pub fn is_due(&self, now: Timestamp) -> bool {
        let deadline = match &self.state {
            ProcessorState::Pattern(matcher) => matcher.next_deadline(),
            ProcessorState::Alert(tracker) => tracker.next_deadline(),
            ProcessorState::Window(window) => {
                window.iter().find_map(Window::next_deadline).map(|due| due + EXPIRY_SLACK_MS)
            }
        };
        let takes_events = || match &self.definition {
            StreamDefinition::Subscription(entry) => {
                entry.spec.status(now) == Status::Active && !entry.spec.extras().is_replaying
            }
            StreamDefinition::Composition(_) => true,
        };
        deadline.is_some_and(|due| due <= now.as_millisecond()) && takes_events()
    }

    /// Drops what has left the window, or handles the deadlines that have passed.
    pub fn advance_time(&mut self, now: Timestamp, context: &StreamContext<'_>, output: &mut StreamOutput) {
        match (&mut self.state, &self.definition) {
            (ProcessorState::Window(Ok(window)), _) => window.advance_time(now, &mut output.input_states),
            (ProcessorState::Alert(tracker), StreamDefinition::Subscription(entry)) => {
                run_alert(entry, None, context, output, |alert| tracker.advance_time(now.as_millisecond(), alert));
            }
            _ => self.search(context, output, |matcher, search| matcher.advance_time(now, search)),
        }
    }

    /// Gives an alert a partition as it was stored.
    pub fn restore_partition(&mut self, id: PartitionId, partition: AlertPartition, snapshot: &Snapshot) {
        if let ProcessorState::Alert(tracker) = &mut self.state {
            tracker.restore(id, partition, &snapshot.access.policy);
        }
    }

    /// Adds to the output the partitions of an alert that have changed since the last call.
    pub fn save_partitions(&mut self, output: &mut StreamOutput) {
        if let ProcessorState::Alert(tracker) = &mut self.state {
            let key = self.definition.meta().key;
            output.partitions.extend(tracker.take_changes().map(|(id, state)| ((key, id), state)));
        }
    }

    /// Continues the search once all the inputs from earlier steps have been restored.
    pub fn resume(&mut self, context: &StreamContext<'_>, output: &mut StreamOutput) {
        self.search(context, output, |matcher, search| matcher.resume(Watermark::default(), search));
    }

    /// Ends the search after the very last input. A pattern sends its complete matches, and the absences that were
    /// certain at `time`. An alert sends what was due by then and, if another definition takes over, clears what it has
    /// raised, as that one knows nothing of it.
    pub fn finish(&mut self, time: Timestamp, context: &StreamContext<'_>, output: &mut StreamOutput) {
        let StreamDefinition::Subscription(entry) = &self.definition else { return };
        let time = entry.spec.expires.map_or(time, |end| end.min(time));
        while matches!(&self.state, ProcessorState::Alert(it) if it.next_deadline().is_some_and(|due| due <= time.as_millisecond()))
        {
            self.advance_time(time, context, output);
        }
        let successor = context.snapshot.subscriptions.table.by_key(self.definition.meta().key);
        if let (ProcessorState::Alert(tracker), StreamDefinition::Subscription(entry)) =
            (&mut self.state, &self.definition)
            && successor.is_some_and(|next| {
                next.spec.status(time) == Status::Active && next.spec.extras().run() != entry.spec.extras().run()
            })
        {
            run_alert(entry, None, context, output, |alert| tracker.clear_all(time.as_millisecond(), alert));
        }
        self.search(context, output, |matcher, search| {
            matcher.advance_time(time, search);
            matcher.resume(Watermark::end(None), search);
        });
    }

    /// Runs `work` on the pattern's matcher. It does nothing for a composition.
    fn search(
        &mut self,
        context: &StreamContext<'_>,
        output: &mut StreamOutput,
        work: impl FnOnce(&mut PatternMatcher, &mut SearchContext<'_>),
    ) {
        if let (ProcessorState::Pattern(matcher), StreamDefinition::Subscription(entry)) =
            (&mut self.state, &self.definition)
        {
            run_search(entry, matcher, context, output, work);
        }
    }

    /// Restores all the inputs from earlier steps, and processes new ones until the output is full or the time is up.
    /// The inputs that it does not reach get no state, and so are read again.
    pub fn process(&mut self, inputs: &[StoredInput], context: &StreamContext<'_>, output: &mut StreamOutput) {
        for stored in inputs {
            match (&mut self.state, &self.definition) {
                (ProcessorState::Alert(tracker), StreamDefinition::Subscription(entry)) => {
                    track(entry, tracker, stored, context, output)
                }
                // A replay has read the event just before it was recalled.
                _ if stored.event.is_blank() && stored.input.retracts.is_none() => {
                    output.input_states.insert(stored.position, InputState::Dropped);
                }
                (ProcessorState::Window(Ok(window)), StreamDefinition::Composition(entry)) => {
                    compose(window, entry, stored, context, output)
                }
                (ProcessorState::Pattern(matcher), StreamDefinition::Subscription(entry)) => {
                    recognise(entry, matcher, stored, context, output)
                }
                (state, definition) => {
                    output.input_states.insert(stored.position, InputState::Dropped);
                    if let ProcessorState::Window(Err(reason)) = state {
                        output.faults.push(StreamFault::new(
                            definition.meta().key,
                            reason.as_str(),
                            &stored.input.label,
                        ));
                    }
                }
            }
            if stored.state.is_some() {
                continue;
            }
            let overflow = std::iter::from_fn(|| {
                (self.bytes() > context.limits.window_bytes).then(|| self.evict(context, &mut output.input_states))?
            });
            output.faults.extend(overflow.flatten().last());
            if output.is_full(context) {
                break;
            }
        }
    }
}
