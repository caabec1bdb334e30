//! The rules that are the same for every ontology: those of equality, and the schema rules, which derive axioms from
//! axioms.

use super::{X, Y, Z, triple as t};
use crate::engine::graph::vocabulary::owl::*;
use crate::engine::graph::vocabulary::rdf::TYPE;
use crate::engine::graph::vocabulary::rdfs::{DOMAIN, RANGE, SUB_CLASS_OF, SUB_PROPERTY_OF};
use crate::engine::graph::{Pattern, Slot};
use crate::engine::reasoning::rule::{Guard, Logic, Role, Rule};

const U: Slot = Slot::Variable(3);
const V: Slot = Slot::Variable(4);

fn rule(name: &str, role: Role, body: &[Pattern], guards: &[Guard], head: &[Pattern]) -> Rule {
    Rule::specialised(name, role, Logic { body: body.to_vec(), guards: guards.to_vec(), head: head.to_vec() })
}

pub fn fixed_rules() -> Vec<Rule> {
    let mut rules = equality();
    rules.extend(hierarchies());
    rules.extend(restrictions());
    rules
}

/// eq-trans is a case of eq-rep-o. eq-diff1 only looks for `x owl:differentFrom x`, which replacing equals produces.
///
/// Only the knowledge can equate classes or properties: an event that could would be changing the ontology.
fn equality() -> Vec<Rule> {
    let same = t(X, SAME_AS, Y);
    let known = [Guard::Known(same)];
    vec![
        rule("eq-sym", Role::Data, &[same], &[], &[t(Y, SAME_AS, X)]),
        rule("eq-rep-s", Role::Data, &[same, t(X, Z, U)], &[], &[t(Y, Z, U)]),
        rule("eq-rep-p", Role::Data, &[same, t(Z, X, U)], &known, &[t(Z, Y, U)]),
        rule("eq-rep-o", Role::Data, &[same, t(Z, U, X)], &[Guard::Differ(U, TYPE.into())], &[t(Z, U, Y)]),
        rule("eq-rep-o", Role::Data, &[same, t(Z, TYPE, X)], &known, &[t(Z, TYPE, Y)]),
        rule("eq-diff1 (different individuals are the same)", Role::Schema, &[t(X, DIFFERENT_FROM, X)], &[], &[]),
        rule("cls-nothing2 (owl:Nothing has a member)", Role::Schema, &[t(X, TYPE, NOTHING)], &[], &[]),
    ]
}

fn hierarchies() -> Vec<Rule> {
    let schema = |name, body: &[Pattern], head: &[Pattern]| rule(name, Role::Schema, body, &[], head);
    let redundant = |name, body: &[Pattern], head| rule(name, Role::RedundantAxioms, body, &[], &[head]);
    let class =
        [t(X, SUB_CLASS_OF, X), t(X, EQUIVALENT_CLASS, X), t(X, SUB_CLASS_OF, THING), t(NOTHING, SUB_CLASS_OF, X)];
    let property = [t(X, SUB_PROPERTY_OF, X), t(X, EQUIVALENT_PROPERTY, X)];
    let mut rules = vec![
        schema("scm-cls", &[t(X, TYPE, CLASS)], &class),
        schema("scm-op", &[t(X, TYPE, OBJECT_PROPERTY)], &property),
        schema("scm-dp", &[t(X, TYPE, DATATYPE_PROPERTY)], &property),
    ];
    for (names, below, equivalent) in [
        (["scm-sco", "scm-eqc1", "scm-eqc2"], SUB_CLASS_OF, EQUIVALENT_CLASS),
        (["scm-spo", "scm-eqp1", "scm-eqp2"], SUB_PROPERTY_OF, EQUIVALENT_PROPERTY),
    ] {
        let both_ways = [t(X, below, Y), t(Y, below, X)];
        rules.push(redundant(names[0], &[t(X, below, Y), t(Y, below, Z)], t(X, below, Z)));
        rules.push(schema(names[1], &[t(X, equivalent, Y)], &both_ways));
        rules.push(schema(names[2], &both_ways, &[t(X, equivalent, Y)]));
    }
    for (names, end) in [(["scm-dom1", "scm-dom2"], DOMAIN), (["scm-rng1", "scm-rng2"], RANGE)] {
        rules.push(redundant(names[0], &[t(X, end, Y), t(Y, SUB_CLASS_OF, Z)], t(X, end, Z)));
        rules.push(redundant(names[1], &[t(X, end, Y), t(Z, SUB_PROPERTY_OF, X)], t(Z, end, Y)));
    }
    rules
}

/// The rules that order two restrictions X and Y, which differ either in their fillers or in their properties.
fn restrictions() -> Vec<Rule> {
    let by_filler = |name, kind| {
        let body = [t(X, kind, U), t(X, ON_PROPERTY, Z), t(Y, kind, V), t(Y, ON_PROPERTY, Z), t(U, SUB_CLASS_OF, V)];
        rule(name, Role::Schema, &body, &[], &[t(X, SUB_CLASS_OF, Y)])
    };
    let by_property = |name, kind, head| {
        let body = [t(X, kind, Z), t(X, ON_PROPERTY, U), t(Y, kind, Z), t(Y, ON_PROPERTY, V), t(U, SUB_PROPERTY_OF, V)];
        rule(name, Role::Schema, &body, &[], &[head])
    };
    vec![
        by_property("scm-hv", HAS_VALUE, t(X, SUB_CLASS_OF, Y)),
        by_filler("scm-svf1", SOME_VALUES_FROM),
        by_property("scm-svf2", SOME_VALUES_FROM, t(X, SUB_CLASS_OF, Y)),
        by_filler("scm-avf1", ALL_VALUES_FROM),
        by_property("scm-avf2", ALL_VALUES_FROM, t(Y, SUB_CLASS_OF, X)),
    ]
}
