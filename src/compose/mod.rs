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
pub use self::rows::{Automaton, Match, Recogniser, Search};
use crate::model::Position;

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
