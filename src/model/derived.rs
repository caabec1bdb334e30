//! Compositions, the inputs of stream processors, and the lineage of the events that they make.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Id, Key, Label, Marking, Period, Position, Timestamp};

/// A SPARQL CONSTRUCT over a window of events. Its results are published as composite events.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Composition {
    pub name: Option<String>,
    pub description: Option<String>,
    pub window: Period,
    pub construct: String,
    /// Background facts of its own, in Turtle.
    pub knowledge: Option<String>,
    pub rules: Vec<String>,
    pub notify: Option<Id>,
    pub trouble: Option<Trouble>,
}

/// The last time that a composition, a pattern or an alert had to give something up.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trouble {
    pub time: Timestamp,
    pub reason: String,
    /// The label of the events that the trouble concerns.
    pub label: Marking,
}

/// A published event that another was made from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ancestor {
    pub source: Id,
    pub vocabulary: Option<Id>,
    pub event: Id,
}

/// The events that a derived event was made from. The labels and constraints of their sources apply to it too, both
/// those at the time of publication and the current ones.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lineage {
    /// Sorted, and without repeats.
    pub ancestors: Vec<Ancestor>,
    /// The other events that it was made from: derived events, and those thinned out of `ancestors`. They are kept
    /// because their terms may be labelled later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Id>,
    /// How many compositions lie between the event and its farthest ancestor.
    pub depth: u8,
    /// How many composite events this event may lead to, over all generations.
    pub allowance: usize,
}

/// The distinct pairs of source and vocabulary that a derived event was made from.
pub type Origins = Arc<[(Id, Option<Id>)]>;

impl Lineage {
    /// The lineage of an event that is made from events with the lineages in `parts`.
    pub fn joined<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.ancestors.extend_from_slice(&part.ancestors);
            all.others.extend_from_slice(&part.others);
            all.depth = all.depth.max(part.depth);
        }
        all.ancestors.sort_unstable();
        all.ancestors.dedup();
        all.others.sort_unstable();
        all.others.dedup();
        all
    }

    /// The ids of all events that it was made from.
    pub fn events(&self) -> impl Iterator<Item = &Id> {
        self.ancestors.iter().map(|ancestor| &ancestor.event).chain(&self.others)
    }

    /// Each pair of source and vocabulary among its ancestors, once.
    pub fn sources_and_vocabularies(&self) -> impl Iterator<Item = (&Id, &Option<Id>)> {
        let runs =
            self.ancestors.chunk_by(|one, other| (&one.source, &one.vocabulary) == (&other.source, &other.vocabulary));
        runs.map(|run| (&run[0].source, &run[0].vocabulary))
    }

    pub fn origins(&self) -> Origins {
        self.sources_and_vocabularies().map(|(source, vocabulary)| (source.clone(), vocabulary.clone())).collect()
    }
}

/// An event's place in the queue of a composition, or of a subscription with a pattern or an alert.
#[derive(Debug, Clone, Default)]
pub struct StreamInput {
    /// The key of that composition or subscription.
    pub processor: Key,
    /// The position of the processor's entry when the event was accepted. It is processed under that definition.
    pub version: Position,
    /// The consumer that the input is for. A pattern is matched separately for each consumer, among the events that the
    /// consumer may see.
    pub consumer: Key,
    pub label: Label,
    /// The composition's share of the event's [allowance](Lineage::allowance).
    pub allowance: usize,
    /// Whether the input comes from a replay. If so, its event's arrival time says nothing about what else has arrived.
    pub is_past: bool,
    /// `time` and `rank` are the value of a pattern's ORDER BY for the event. They order the inputs of one commit, and
    /// are not stored.
    pub time: Option<Timestamp>,
    pub rank: Option<OrderValue>,
    /// The event is a keyed record that is no longer current, so the input at this position leaves its window.
    pub retracts: Option<Position>,
    /// For an alert, all that it needs of the event's content, in the engine's encoding.
    pub alert_row: Option<bytes::Bytes>,
}

impl StreamInput {
    /// Whether it is a composition's input, which belongs to no single consumer.
    pub fn is_for_a_window(&self) -> bool {
        self.consumer == Key::default()
    }
}

/// A value of ORDER BY that is not a time, such as a sequence number.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum OrderValue {
    Number(bigdecimal::BigDecimal),
    Text(String),
}
