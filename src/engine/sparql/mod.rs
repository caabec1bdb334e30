//! [SPARQL 1.1](https://www.w3.org/TR/sparql11-query/) as untrusted input, on Oxigraph's parser and evaluator.
//!
//! A query's text is checked before it is parsed ([`guard`]) and its algebra afterwards ([`size`]).
//! It is rewritten round the evaluator's faults ([`harden`], [`spelling`]) and runs over a graph view on which
//! every step is charged to the caller's [`budget`](crate::engine::budget).

mod dataset;
mod evaluator;
mod expression;
mod functions;
mod geo;
mod guard;
mod harden;
pub mod lexer;
mod numbers;
mod ordering;
mod parse;
mod planner;
mod results;
mod size;
mod spelling;
mod split;
mod strings;
mod syntax_error;
#[cfg(test)]
mod tests;
pub mod walk;
mod zones;

pub use dataset::values;
pub use evaluator::{Evaluator, Row};
pub use expression::Expression;
pub use functions::{FUNCTION_NAMESPACE, Own};
pub use ordering::magnitude;
pub use parse::{parse, pattern_mut, refuse_nondeterministic};
pub use results::{answer, write_solutions};
pub use split::{Modifiers, SplitQuery, parse_split};
pub use strings::tokenize;
