//! Compositions: a rule over the knowledge and a window of events, evaluated from each new event outwards.
//!
//! The [`window`] keeps only those of an event's triples that fit a pattern of the rule, each once, with the events that
//! support it. A new event's facts seed the reasoner's own join ([`firing`]), so its cost follows its solutions and not the
//! window. Nothing records what has fired: a solution is old if each of its facts has an earlier support, under a
//! label that is no higher.

mod facts;
mod firing;
mod plan;
#[cfg(test)]
mod tests;
mod window;

pub use firing::Firing;
pub use plan::{CompositionPlan, event_triggers};
pub use window::{AccessRestriction, Window, WindowArrival};
