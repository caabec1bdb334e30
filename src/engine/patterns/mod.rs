//! What is in no single event: [compositions](graphs) over a window of graphs, and [patterns](rows) over records in time.
//!
//! Both hold some events in memory, and say in [`InputStates`] which. Their state follows from those events alone, so it is
//! never stored: after a restart they are given the same events again.

mod graphs;
mod provenance;
mod rows;

use hashbrown::HashMap;

pub use self::graphs::{AccessRestriction, CompositionPlan, Firing, Window, WindowArrival, event_triggers};
pub use self::provenance::{composite_event, inconsistency_event};
pub use self::rows::{PatternMatch, PatternMatcher, PatternNfa, SearchContext, Watermark};
use crate::engine::access::Policy;
use crate::model::{Label, Position};

/// What has become of an input that a reader has taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputState {
    Held,
    /// No match can have it, but PREV may look back at it.
    LookbackOnly,
    Dropped,
}

/// By the inputs' positions.
pub type InputStates = HashMap<Position, InputState>;

/// A coarse order of labels. When memory or a budget runs out, what stands highest is given up first, so that it costs
/// readers of lower labels nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelRank {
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
