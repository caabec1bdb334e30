//! Row patterns: SQL's `MATCH_RECOGNIZE`, evaluated on a stream of records. `engine::filter` parses the text.
//!
//! # The algorithm
//!
//! The PATTERN is compiled into an [`nfa`]. The [`matcher`] sends each record to its [`partition`], which keeps its
//! rows in order and simulates the NFA on them. It keeps one [`run`], or partial match, for each way in which a match
//! may have begun. Each new row extends the runs whose next condition it satisfies, ends the others, and may start a
//! new one.
//!
//! For `PATTERN (A B+) DEFINE B AS v > PREV(v)` and the values 1, 2, 3, 0:
//!
//! ```text
//! 1   starts a run as A
//! 2   extends it to A B, which is complete but may still grow
//! 3   extends it to A B B
//! 0   cannot extend it, so the match 1, 2, 3 is sent; the search resumes with 0 as A
//! ```
//!
//! A run keeps in its [`registers`] everything that DEFINE can ask about its past. Two runs with the same state and the
//! same registers, and under `within` the same start, have the same future, so only the preferred one is kept.
//!
//! Runs are kept in SQL's order of preference. The first to complete ends all those after it. It is sent once no greedy
//! quantifier at the end of the pattern can take another row. Until then, a more preferred run may replace it.
//!
//! # Time
//!
//! A pattern that ends in an absence (`NOT C` or `$`) matches only when its time has run out, which a later row or a
//! [`Watermark`] shows. A row that arrives out of order is inserted at its place, and the partition's runs are computed
//! again. It is dropped as late if its place is among rows that the search has finished with.
//!
//! # Concurrency
//!
//! An NFA may be shared between threads. A [`PatternMatcher`] has one owner, and no locks. It runs each step under a
//! budget of its own, and drops a partition that overruns.

mod matcher;
mod nfa;
mod partition;
mod registers;
mod row;
mod run;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

pub use self::matcher::PatternMatcher;
pub use self::nfa::PatternNfa;
use super::InputStates;
use crate::engine::access::Policy;
use crate::engine::reasoning::Knowledge;
use crate::model::{Id, Key, Label, Limits, Lineage, Priority, Timestamp};

/// A complete match, from which a notification is made.
pub struct PatternMatch {
    /// The consumer that the rows were for. Each consumer's rows are searched separately.
    pub consumer: Key,
    /// The values of MEASURES, as a JSON object.
    pub measures: Value,
    /// The id of the last row's event.
    pub last: Id,
    /// The time of the last row or, for an absence, the end of the wait.
    pub time: Timestamp,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    /// The join of the labels of all the rows that the match depends on.
    pub label: Label,
    pub lineage: Lineage,
}

/// What is known of the rows that have not arrived yet. The default promises nothing.
#[derive(Clone, Copy, Default)]
pub struct Watermark {
    /// No future row is earlier than this, in milliseconds since the epoch.
    pub time: Option<i64>,
    /// The stream has ended, so a match that is waiting to grow is sent as it is.
    pub is_end: bool,
}

impl Watermark {
    /// The watermark for the end of the stream.
    pub fn end(time: Option<Timestamp>) -> Self {
        Self { time: time.map(Timestamp::as_millisecond), is_end: true }
    }
}

/// What a [`PatternMatcher`] reads while it searches, and where it puts its results.
pub struct SearchContext<'a> {
    /// Gives the view of the knowledge in which a consumer's rows are searched.
    pub knowledge_for: Box<dyn Fn(Key) -> Arc<Knowledge> + 'a>,
    pub policy: &'a Policy,
    pub limits: &'a Limits,
    pub input_states: &'a mut InputStates,
    pub matches: Vec<PatternMatch>,
}
