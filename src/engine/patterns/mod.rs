//! Complex event processing: detects situations that no single event shows.
//!
//! - A [`composition`] is a SPARQL CONSTRUCT rule over a sliding [`Window`] of events' graphs.
//! - A [`row_pattern`] is SQL's `MATCH_RECOGNIZE` over a stream of records, run by a [`PatternMatcher`].
//! - An [`alert`] is a subscription's `for`, `throttle` or `window`, run by an [`AlertTracker`].
//!
//! [`provenance`] builds derived events, with a record of what they were derived from.
//!
//! # State
//!
//! Compositions and patterns hold some of their inputs in memory, and report which in [`InputStates`]. Their state
//! follows from those inputs alone, so it is never stored. After a restart, the caller gives them the held inputs again.
//! An alert holds no input. It reports the partitions that have changed, and is given those again.
//!
//! # Concurrency
//!
//! A [`CompositionPlan`] or a [`PatternNfa`] is compiled once, and may be shared between threads. A `Window` or a
//! `PatternMatcher` has one owner, which changes it through `&mut`. Neither has a lock, a timer or a thread: the owner
//! passes the time in.

mod alert;
mod composition;
mod provenance;
mod row_pattern;
mod terms;

use hashbrown::HashMap;

pub use self::alert::{
    AlertContext, AlertMessage, AlertPlan, AlertRecord, AlertRow, AlertTracker, Partition as AlertPartition,
    Restriction, RowVerdict,
};
pub use self::composition::{
    AccessRestriction, CompositionKnowledge, CompositionPlan, EventFacts, Firing, MemberId, Window, WindowArrival,
    event_triggers, possible_record_triggers,
};
pub use self::provenance::{composite_event, inconsistency_event};
pub use self::row_pattern::{PatternMatch, PatternMatcher, PatternNfa, SearchContext, Watermark};
use crate::engine::access::Policy;
use crate::model::{Label, Position};

/// A record whose time is more than this ahead of a new record's arrival is taken to come from a wrong clock.
const MAX_SKEW_MS: i64 = 60_000;

/// Whether a window or a pattern matcher still needs an input that it was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputState {
    /// It may be part of a future result, and must be given again after a restart.
    Held,
    /// It cannot be part of a match, but PREV may still look back at it.
    LookbackOnly,
    /// It is not needed any more.
    Dropped,
}

/// The inputs whose state has changed, by their positions.
pub type InputStates = HashMap<Position, InputState>;

/// A coarse total order of security labels. When memory or a budget runs out, what has the highest rank is given up
/// first, so that secret events cost the readers of lower labels nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelRank {
    /// The rank of the label's classification.
    level: usize,
    /// How many compartments, and lists of affiliations and of roles, the label has.
    restrictions: usize,
}

impl LabelRank {
    pub fn of(label: &Label, policy: &Policy) -> Self {
        Self {
            level: policy.rank_of_classification(label.classification.as_deref()),
            restrictions: label.compartments.len() + label.releasable_to.0.len() + label.roles.0.len(),
        }
    }
}
