//! What a stream processor is given for one step, and what it produces.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::engine::patterns::{InputState, InputStates};
use crate::engine::routing::dispatch::RoutedEvent;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{DeliveryRecord, Event, Key, Label, Limits, PartitionId, Position, StreamInput};

/// A processor ends its step once this many of its events are waiting to be committed.
const MAX_OUTPUT_EVENTS: usize = 2000;

pub(super) const LATE: &str = "a record came too late to take its place in the order, and was left out";

/// An input that has been read back from storage, with its event.
pub struct StoredInput {
    pub position: Position,
    pub input: StreamInput,
    pub event: Event,
    /// The state in which an earlier step left the input. `None` if the input is new.
    pub state: Option<InputState>,
}

/// What a processor works with during one step.
#[derive(Clone, Copy)]
pub struct StreamContext<'a> {
    pub snapshot: &'a Snapshot,
    pub limits: &'a Limits,
    pub public_url: &'a str,

    /// The processor takes at least one input, and takes no new ones after this time.
    pub deadline: Instant,
}

/// What processors have produced, for the next commit.
#[derive(Default)]
pub struct StreamOutput {
    /// The new states of the inputs, by position.
    pub input_states: InputStates,
    /// The composites and matches. They have not been routed yet.
    pub events: Vec<RoutedEvent>,
    pub faults: Vec<StreamFault>,
    /// The label of each record that came too late.
    pub late_labels: Vec<Label>,
    /// The partitions of alerts that have changed, by processor. Each has its new state, or none if it is gone.
    pub partitions: BTreeMap<(Key, PartitionId), Option<Vec<u8>>>,
    /// What has gone into windows, for the delivery record.
    pub derivations: Vec<DeliveryRecord>,
}

impl StreamOutput {
    /// Whether the step should end, so that the output can be committed.
    pub(super) fn is_full(&self, context: &StreamContext<'_>) -> bool {
        self.events.len() >= MAX_OUTPUT_EVENTS || Instant::now() > context.deadline
    }
}

/// Something that a processor had to give up, which is reported to its owner.
pub struct StreamFault {
    pub processor: Key,
    /// The consumer that may have lost a match because of the fault.
    pub consumer: Option<Key>,
    pub reason: String,
    pub label: Label,
}

impl StreamFault {
    /// A fault that is not known to have cost any consumer a match.
    pub fn new(processor: Key, reason: impl Into<String>, label: &Label) -> Self {
        Self { processor, consumer: None, reason: reason.into(), label: label.clone() }
    }
}
