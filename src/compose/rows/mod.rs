//! Patterns: SQL's `MATCH_RECOGNIZE` over records as they come.
//!
//! The PATTERN becomes an [`automaton`]. Each [`partition`] has its rows in the order of their times, and a run for each
//! way in which a match may have begun. A run keeps in [`registers`] all that DEFINE can ask of its past, so two that agree
//! there are one. A late row takes its place among the rows, and the runs are made again.

mod automaton;
mod partition;
mod recogniser;
mod registers;
#[cfg(test)]
mod tests;

pub use automaton::Automaton;
pub use partition::{Match, Search};
pub use recogniser::Recogniser;
