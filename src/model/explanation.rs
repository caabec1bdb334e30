//! Why an event matches a subscription, or does not.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Id, PartitionId, PartitionStatus};

#[derive(Default, Serialize, ToSchema)]
pub struct Explanation {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// For a match, the proof down to stated facts. For a miss, which conditions hold and which do not.
    pub proof: Vec<ProofStep>,
    /// The outcome for each consumer that the caller may see, up to a hundred.
    pub consumers: Vec<ConsumerVerdict>,
    pub warnings: Vec<String>,
    /// The record that each of the subscription's joins has found, or null where there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub joined: Option<serde_json::Value>,
    /// For an alert, where the record's partition stands for each consumer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<PartitionStatus>,
    /// The partitions to look up for `partitions`, each with its subject.
    #[serde(skip)]
    pub partition_ids: Vec<(PartitionId, Option<String>)>,
    /// The id of a past event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Id>,
    /// For a batch, the number of the record that is explained, counted from 1. It is the first record that matches, or
    /// else the first record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<usize>,
    /// For a batch, the verdict on each record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<Verdict>,
}

#[derive(Clone, Default, Serialize, ToSchema)]
pub struct Verdict {
    /// Whether a consumer is sent the event or, for a `pattern` or an alert, whether it counts towards that.
    pub matched: bool,
    /// The first stage that stops the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Obstacle>,
    pub reasons: Vec<String>,
}

/// The stages that can stop an event, in the order in which it meets them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Stage)]
pub enum Obstacle {
    /// The subscription is paused, or has expired.
    Subscription,
    /// The event is addressed only to others.
    Address,
    Source,
    Topic,
    /// The event is past its lifetime, or older than `max_age`.
    Time,
    Area,
    Vocabulary,
    Filter,
    Sparql,
    Xpath,
    /// There is no consumer to deliver to.
    Consumer,
    Label,
    Constraint,
    Budget,
    /// A keyed source already has this record, or a later one.
    State,
}

/// The outcome for one consumer.
#[derive(Serialize, ToSchema)]
#[schema(as = Fate)]
pub struct ConsumerVerdict {
    pub id: Id,
    pub notified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ProofStep {
    /// A triple as in Turtle, or a condition as in its query or filter.
    pub statement: String,
    pub kind: Ground,
    pub holds: bool,
    /// The rule that derives the statement, or that came closest to deriving it. OWL 2 RL rules have the names that its
    /// specification gives them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The knowledge document that states the fact, the axiom or the rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub document: Option<Id>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion)]
    pub because: Vec<ProofStep>,
    /// The text that this step adds to the verdict's `reasons`.
    #[serde(skip)]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ground {
    /// The event states it.
    Event,
    /// A background fact.
    Knowledge,
    Axiom,
    /// A rule derives it.
    Rule,
    Condition,
    /// A part of the query.
    Pattern,
    /// It is proved earlier in the tree.
    Above,
}

impl ProofStep {
    pub fn new(kind: Ground, statement: impl Into<String>, holds: bool) -> Self {
        Self { statement: statement.into(), kind, holds, rule: None, document: None, because: Vec::new(), reason: None }
    }

    pub fn with_premises(self, because: Vec<Self>) -> Self {
        Self { because, ..self }
    }

    pub fn with_reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Its own reason, and those of the steps below it that fail with it.
    pub fn reasons(&self) -> Vec<String> {
        let below = self.because.iter().filter(|step| !self.holds && !step.holds).flat_map(Self::reasons);
        self.reason.iter().cloned().chain(below).collect()
    }
}
