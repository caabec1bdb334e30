//! Runs [SPARQL 1.1](https://www.w3.org/TR/sparql11-query/) from untrusted users, on Oxigraph's parser and evaluator.
//!
//! Oxigraph trusts its input: a deep query overflows the stack, and a costly one runs for ever. So a query passes these
//! stages:
//!
//! 1. `precheck.rs` limits the length and the nesting of the text, before the parser sees it.
//! 2. `parse.rs` parses it to algebra, refuses what would fetch anything, and has `size.rs` limit the tree.
//! 3. `spelling.rs` and `workarounds.rs` rewrite the algebra where the evaluator would give a wrong answer or do
//!    unmetered work. They replace operators with calls of the gateway's own functions (`functions.rs`).
//! 4. `evaluator.rs` runs it over a graph view (`dataset.rs`), and charges every step to the caller's
//!    [`budget`](crate::engine::budget).
//!
//! [`answer`] is the whole of evaluation for a query endpoint, and [`run_update`] for an update. Subscriptions and rules run their own joins, and use
//! [`parse_split`] and [`Expression`] for the parts that they leave to Oxigraph.
//!
//! # Concurrency
//!
//! Parsed queries and expressions are immutable, and may be shared between threads. An [`Evaluator`] belongs to one
//! thread. The only other state is each thread's own cache of compiled regular expressions, so nothing is locked.

mod dataset;
mod evaluator;
mod expression;
mod functions;
mod geo;
mod internal_function;
pub mod lexer;
mod numbers;
mod ordering;
mod parse;
mod planner;
mod precheck;
mod results;
mod size;
mod spelling;
mod split;
mod strings;
mod syntax_error;
#[cfg(test)]
mod tests;
mod time_zones;
mod update;
pub mod walk;
mod workarounds;

pub use dataset::{Row, values};
pub use evaluator::Evaluator;
pub use expression::Expression;
pub use internal_function::{FUNCTION_NAMESPACE, InternalFunction};
pub use ordering::Magnitude;
pub use parse::{parse, pattern_mut, refuse_nondeterministic};
pub use results::{answer, write_solutions};
pub use split::{Modifiers, SplitQuery, parse_split};
pub use strings::tokenize;
pub use update::run_update;
