//! The settings that make a subscription an alert, and where one of its partitions stands.
//!
//! The `Serialize` form of [`Alert`] is how it is stored: add fields with defaults, and never rename one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Key, Period, Timestamp, Trouble};

/// The settings of a subscription that need a memory of earlier records.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alert {
    pub by: Vec<String>,
    /// How long the filter must have held. Users write it as `for`.
    pub hold: Option<Period>,
    pub clear: Option<String>,
    pub throttle: Option<Period>,
    pub window: Option<Period>,
    pub every: Option<Period>,
    pub having: Option<String>,
    /// Counts the times that its partitions were started afresh.
    pub run: i64,
    pub trouble: Option<Trouble>,
}

impl Alert {
    /// What its owner has written, in a form that can be compared.
    pub fn settings(&self) -> serde_json::Value {
        serde_json::json!(Self { run: 0, trouble: None, ..self.clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.settings() == Self::default().settings()
    }

    /// The setting that an error about the whole alert names.
    pub fn main_field(&self) -> &'static str {
        let given = [(self.window, "window"), (self.hold, "for"), (self.throttle, "throttle")];
        given.into_iter().find(|(period, _)| period.is_some()).map_or("changes", |(_, name)| name)
    }
}

/// Identifies one partition of a subscription's alert. Each consumer has partitions of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub consumer: Key,
    /// The values of `by`, or a keyed record's source and key, as JSON.
    pub name: arcstr::ArcStr,
}

/// Where the partition of an explained record stands for one consumer, before that record. Its times are event times.
#[derive(Serialize, ToSchema)]
pub struct PartitionStatus {
    pub consumer: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The filter has held since this time, which is not yet as long as `for`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub pending_since: Option<Timestamp>,
    /// The alert was raised at this time, and has not been cleared.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub raised_since: Option<Timestamp>,
    /// `throttle` holds notifications back until this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub quiet_until: Option<Timestamp>,
    /// How many notifications `throttle` has held back since the last one.
    pub suppressed: u64,
    /// The end of the next window that has records.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub window_end: Option<Timestamp>,
}

impl PartitionStatus {
    /// The status in a sentence.
    pub fn describe(&self) -> String {
        let times = [
            ("pending since", self.pending_since),
            ("raised since", self.raised_since),
            ("quiet until", self.quiet_until),
            ("collecting a window until", self.window_end),
        ];
        let mut parts: Vec<_> = times.iter().filter_map(|(what, time)| Some(format!("{what} {}", (*time)?))).collect();
        if parts.is_empty() {
            parts.push("idle".to_owned());
        }
        parts.extend((self.suppressed > 0).then(|| format!("with {} suppressed", self.suppressed)));
        let name = self.subject.as_ref().map(|subject| format!(" `{subject}`")).unwrap_or_default();
        format!("for the consumer `{}`, the partition{name} is {}", self.consumer, parts.join(", "))
    }
}
