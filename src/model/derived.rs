//! Compositions, and what an event has that was made from others.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use serde::{Deserialize, Serialize};

use super::{Id, Key, Label, Marking, Period, Position, Timestamp};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Composition {
    pub name: Option<String>,
    pub description: Option<String>,
    pub window: Period,
    pub construct: String,
    /// In Turtle.
    pub knowledge: Option<String>,
    pub rules: Vec<String>,
    pub notify: Option<Id>,
    pub trouble: Option<Trouble>,
}

/// The last time that a composition or a pattern had to give something up.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trouble {
    pub time: Timestamp,
    pub reason: String,
    /// That of the events which it is about.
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

/// The labels and the constraints of its ancestors' sources bind a derived event, as they were and as they are.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lineage {
    /// Sorted, and without repeats.
    pub ancestors: Vec<Ancestor>,
    /// The other events that it was made from, whose terms may be labelled later: derived ones, and those thinned out of `ancestors`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Id>,
    /// How many compositions lie between it and the farthest of them.
    pub depth: u8,
    /// How many composites it may lead to, all generations together.
    pub allowance: usize,
}

impl Lineage {
    /// That of what is made from all of these.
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

    /// All that it was made from.
    pub fn events(&self) -> impl Iterator<Item = &Id> {
        self.ancestors.iter().map(|ancestor| &ancestor.event).chain(&self.others)
    }

    /// Each source with a vocabulary, once.
    pub fn sources_and_vocabularies(&self) -> impl Iterator<Item = (&Id, &Option<Id>)> {
        let runs =
            self.ancestors.chunk_by(|one, other| (&one.source, &one.vocabulary) == (&other.source, &other.vocabulary));
        runs.map(|run| (&run[0].source, &run[0].vocabulary))
    }
}

/// An event's place in the queue of a composition, or of a subscription with a pattern.
#[derive(Debug, Clone, Default)]
pub struct StreamInput {
    /// The key of that composition or subscription.
    pub processor: Key,
    /// The position of the reader's entry when the event was accepted. It is read under that definition.
    pub version: Position,
    /// A pattern is sought for each consumer apart, among the events that may go there.
    pub consumer: Key,
    pub label: Label,
    /// The composition's share of the event's [allowance](Lineage::allowance).
    pub allowance: usize,
    /// It comes from a replay, so its event's arrival says nothing of what else has arrived.
    pub is_past: bool,
    /// These two are what a pattern's ORDER BY makes of the event. They order the inputs of one commit, and are not stored.
    pub time: Option<Timestamp>,
    pub rank: Option<OrderValue>,
    /// The event is a keyed record that is no longer current, so the input at this position leaves its window.
    pub retracts: Option<Position>,
}

impl StreamInput {
    /// A composition's inputs are for no one consumer.
    pub fn is_for_a_window(&self) -> bool {
        self.consumer == Key::default()
    }
}

/// A value of ORDER BY that is no time, such as a sequence number.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum OrderValue {
    Number(bigdecimal::BigDecimal),
    Text(String),
}
