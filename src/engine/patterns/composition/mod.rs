//! Compositions: a CONSTRUCT rule over the knowledge and a sliding window of events, evaluated incrementally.
//!
//! Take the rule body `?truck :near ?depot . ?depot :status :Alarm`. An event `:t1 :near :d1` adds one fact to the
//! window, and nothing fires. A later event `:d1 :status :Alarm` adds a second fact. A join that starts from that fact
//! finds the first, and the rule fires with both events as its inputs.
//!
//! - The [`plan`] picks those of an event's triples that fit a pattern of the rule.
//! - The [`window`] stores each such fact once ([`facts`]), with the events that *support* it by stating or entailing
//!   it. A fact goes when its last supporter expires.
//! - [`firing`] joins outwards from the new event's facts, so its cost depends on the new solutions and not on the size
//!   of the window.
//!
//! Nothing records what has fired. A solution is old if each of its facts has an earlier supporter under a label that
//! is no higher.
//!
//! A plan may be shared between threads. A window has one owner, and no locks.

mod facts;
mod firing;
mod plan;
#[cfg(test)]
mod tests;
mod window;

pub use firing::Firing;
pub use plan::{CompositionKnowledge, CompositionPlan, event_triggers, possible_record_triggers};
pub use window::{AccessRestriction, EventFacts, MemberId, Window, WindowArrival};
