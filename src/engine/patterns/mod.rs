//! What is in no single event: [compositions](graphs) over a window of graphs, and [patterns](rows) over records in time.
//!
//! Both hold some events in memory, and say in [`Fates`] which. Their state follows from those events alone, so it is
//! never stored: after a restart they are given the same events again.

mod graphs;
mod provenance;
mod rows;

use hashbrown::HashMap;

pub use self::graphs::{Arrival, Firing, Plan, Secrecy, Window, triggers_of};
pub use self::provenance::{composite, inconsistency};
pub use self::rows::{Automaton, Horizon, Match, Recogniser, Search};
use crate::engine::access::Policy;
use crate::model::{Label, Position};

/// What has become of an input that a reader has taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Held,
    /// No match can have it, but PREV may look back at it.
    Spent,
    Dropped,
}

/// By the inputs' positions.
pub type Fates = HashMap<Position, Fate>;

/// A coarse order of labels. When memory or a budget runs out, what stands highest is given up first, so that it costs
/// readers of lower labels nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Height {
    level: usize,
    /// How many compartments, and lists of affiliations and of roles, the label has.
    restrictions: usize,
}

impl Height {
    pub fn of(label: &Label, policy: &Policy) -> Self {
        Self {
            level: policy.rank_of_classification(label.classification.as_deref()),
            restrictions: label.compartments.len() + label.releasable_to.0.len() + label.roles.0.len(),
        }
    }
}
