//! OWL 2 RL as rules. Each carries its name from the specification's tables.
//!
//! Left out, as the API promises: the axiomatic triples, and what holds of everything (eq-ref, and
//! membership of `owl:Thing`). Equal literals (dt-eq) need no rule, as the join matches them by value.

mod axioms;
mod fixed;
mod profile;
mod specialiser;

pub use fixed::fixed_rules;
pub use profile::outside_profile;
pub use specialiser::Specialiser;

use crate::engine::graph::{Pattern, Slot};

const X: Slot = Slot::Variable(0);
const Y: Slot = Slot::Variable(1);
const Z: Slot = Slot::Variable(2);

fn triple(subject: impl Into<Slot>, predicate: impl Into<Slot>, object: impl Into<Slot>) -> Pattern {
    [subject.into(), predicate.into(), object.into()]
}
