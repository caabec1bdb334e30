//! OWL 2 RL as rules. Each rule has its name from the tables of the
//! [specification](https://www.w3.org/TR/owl2-profiles/#Reasoning_in_OWL_2_RL_and_RDF_Graphs_using_Rules).
//!
//! The specification's rules join the data with the ontology, as `cax-sco` does:
//! `?c rdfs:subClassOf ?d, ?x a ?c → ?x a ?d`. Here such rules are *specialised* (partially evaluated) against the
//! ontology, which gives one small rule for each axiom: `?x a :Truck → ?x a :Vehicle`. An event's triple then triggers
//! only the rules that name its class or property. `axioms.rs` makes those rules, and `fixed.rs` has the ones that are
//! the same for every ontology.
//!
//! As the API promises, two things are left out: the axiomatic triples, and what holds of everything (eq-ref, and
//! membership of `owl:Thing`). Equal literals (dt-eq) need no rule, since the join matches them by value.
//!
//! These are pure functions of a graph.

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
