//! From an event with its entailments to the subscriptions that it matches.
//!
//! An event matches when a query's WHERE clause has a solution that the knowledge alone lacks, or
//! one that is about a subject of the event ([`clause`]).
//!
//! Queries that differ only in their constants share a [`shape`], which is kept once with the
//! constants as a [`table`]. A [`search`] starts from the event's triples, joins into the knowledge,
//! and treats the table as one more relation, so its cost follows the event and the matches and not
//! the number of subscriptions. For triple patterns and filters, that is the whole answer. Any other
//! query is filed under [`probes`], shapes of which one must fire if it is to match, and then goes
//! to Oxigraph's evaluator, narrowed to what the probes found ([`general`]).
//!
//! The shapes are themselves found by their predicates ([`stars`]).
//!
//! An [`QueryIndex`] is persistent: a clone is cheap and never changes, and a change to it costs only
//! what it touches. Any number of threads match against one.

mod clause;
mod conditions;
mod explain;
mod general;
mod index;
mod output;
mod probes;
mod ranges;
mod residue;
mod round;
mod search;
mod selector;
mod shape;
mod sketch;
mod stars;
mod table;
#[cfg(test)]
mod tests;
#[cfg(any(test, feature = "bench"))]
pub mod textbook;

pub use clause::with_large_stack;
pub use explain::{explain, holds_without_event};
pub use index::{Eligibility, EventScope, IndexEntry, QueryIndex};
pub use round::MatchOutcome;
pub use selector::CompiledQuery;
pub use sketch::ContainmentQuery;
