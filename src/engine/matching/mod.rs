//! Finds the subscriptions that an event matches, in time that depends on the event and its matches rather than on the
//! number of subscriptions.
//!
//! # What a match is
//!
//! A query is evaluated on the knowledge together with the event and its entailments. A solution of the WHERE clause
//! *counts* if the knowledge alone does not have it, or if it is about a subject of the event ([`clause`]). The event
//! matches if any solution counts.
//!
//! # The algorithm
//!
//! Queries that differ only in their constants share a [`shape`]. The shape is stored once, and the constants become
//! rows of its [`table`]:
//!
//! ```text
//! A: ASK { ?car :make :Fiat    ; :price ?p FILTER(?p < 9000) }
//! B: ASK { ?car :make :Ferrari ; :price ?p FILTER(?p < 90000) }
//!
//! shape: ?car :make ?m ; :price ?p        table: ?m         range of ?p    entry
//!                                                :Fiat      up to 9000     A
//!                                                :Ferrari   up to 90000    B
//! ```
//!
//! For each event, [`QueryIndex::matches`] takes these steps, and [`matcher`] keeps their results and their costs:
//!
//! 1. The [`predicate_index`] gives the shapes whose predicates the event has, here `:make` and `:price`.
//! 2. For each such shape, one [`search`] joins the event's triples with the knowledge and with the table, as if that
//!    were one more relation. It finds rows by a hash of their constants, and then by their [`intervals`].
//! 3. The conditions that the table cannot decide exactly, the [`residual`] conditions, are evaluated for the rows
//!    found.
//! 4. [`output`] turns each query's solutions into what its subscription delivers.
//!
//! That decides a query of triple patterns and filters. A query with OPTIONAL, UNION, paths or the like is indexed by
//! its [`probes`]: simpler queries, of which one must match if it is to match. It then goes to Oxigraph's evaluator,
//! restricted to what the probes found ([`general`]). [`query`] chooses among these strategies. The few queries that
//! have no probes are evaluated on every event.
//!
//! An SQL filter is indexed by probes too, and the caller evaluates it. Its shape lists the fields that it tests, and
//! has the same kind of table. [`field_search`] reads those fields from the event's records, so it needs no graph.
//!
//! Beside matching, [`explain`](mod@explain) says why one query matched or did not, and [`containment`] whether one
//! query covers another. `textbook` is the slow reference matcher that tests and benchmarks compare with.
//!
//! # Concurrency
//!
//! A [`QueryIndex`] is a persistent data structure: a clone is cheap, and a change copies only the nodes that it
//! touches, so other clones never see it. Any number of threads may match against one index without locks, while a
//! writer changes its own clone. All the state of matching one event is local to that call. Compiling a query briefly
//! locks global interners, through which equal shapes and terms share memory.

mod clause;
mod conditions;
mod containment;
mod entry;
mod explain;
mod field_search;
mod general;
mod index;
mod intervals;
mod matcher;
mod output;
mod predicate_index;
mod probes;
mod query;
mod residual;
mod scope;
mod search;
mod shape;
mod table;
#[cfg(test)]
mod tests;
#[cfg(any(test, feature = "bench"))]
pub mod textbook;

pub use clause::with_large_stack;
pub use containment::ContainmentQuery;
pub use entry::{Eligibility, IndexEntry};
pub use explain::{explain, holds_without_event};
pub use index::QueryIndex;
pub use matcher::MatchOutcome;
pub use query::CompiledQuery;
pub use scope::EventScope;
