//! Patterns: SQL's `MATCH_RECOGNIZE` over records as they come.
//!
//! The PATTERN becomes an [`automaton`]. Each [`partition`] has its rows in the order of their times, and a [`run`] for each
//! way in which a match may have begun. A run keeps in [`registers`] all that DEFINE can ask of its past, so two that agree
//! there are one. A late row takes its place among the rows, and the runs are made again.
//!
//! The runs are kept in SQL's order of preference. The first to be complete ends all that come after it, and is sent once
//! no greedy quantifier at the pattern's end can take another row. Until then, a run before it may take its place.

mod automaton;
mod partition;
mod recogniser;
mod registers;
mod row;
mod run;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::automaton::PatternNfa;
pub use self::recogniser::PatternMatcher;
use super::InputStates;
use crate::engine::access::Policy;
use crate::engine::reasoning::Knowledge;
use crate::model::{Id, Key, Label, Limits, Lineage, Priority, Timestamp};

pub struct PatternMatch {
    pub consumer: Key,
    pub measures: Value,
    /// The event of its last row.
    pub last: Id,
    /// That of its last row, or for an absence the end of the wait.
    pub time: Timestamp,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    pub label: Label,
    pub lineage: Lineage,
}

/// What is known of the rows that are still to come.
#[derive(Clone, Copy, Default)]
pub struct Watermark {
    /// None of them is earlier than this, in milliseconds.
    pub time: Option<i64>,
    /// None will be searched, so a match that waits to grow is sent as it is.
    pub is_end: bool,
}

impl Watermark {
    pub fn end(time: Option<Timestamp>) -> Self {
        Self { time: time.map(Timestamp::as_millisecond), is_end: true }
    }
}

/// What a search needs, and what comes of it.
pub struct SearchContext<'a> {
    pub knowledge: &'a Knowledge,
    pub policy: &'a Policy,
    pub limits: &'a Limits,
    pub input_states: &'a mut InputStates,
    pub matches: Vec<PatternMatch>,
}
