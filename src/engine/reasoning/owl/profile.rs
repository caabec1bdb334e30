//! Finds the axioms that lie outside [OWL 2 RL](https://www.w3.org/TR/owl2-profiles/#OWL_2_RL), so that their author
//! can be warned. The rules capture only a part of such an axiom, or nothing.
//!
//! The profile allows different class expressions on the two sides of `rdfs:subClassOf`. For example,
//! `owl:someValuesFrom` may be a subclass but not a superclass, since that would assert that an unnamed individual
//! exists.

use crate::engine::graph::datatypes::cardinality;
use crate::engine::graph::vocabulary::owl::*;
use crate::engine::graph::vocabulary::{rdf, rdfs, show};
use crate::engine::graph::{TermId, Triple, View};
use crate::engine::reasoning::rule::MAX_PATTERNS;

const MAX_VISITS: usize = 500;

/// Whether a class expression stands as the subclass or the superclass of an axiom.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Sub,
    Super,
}

/// A warning about the axiom that a triple states, if it is outside the profile.
pub fn outside_profile(view: View<'_>, [subject, predicate, object]: Triple) -> Option<String> {
    let mut check = ProfileCheck { view, visits: 0 };
    let is_named = !view.term(subject).is_blank_node();
    let violation = match predicate {
        rdfs::SUB_CLASS_OF if object == THING => None,
        rdfs::SUB_CLASS_OF => check.class(subject, Side::Sub).or_else(|| check.class(object, Side::Super)),
        EQUIVALENT_CLASS => {
            [subject, object].into_iter().find_map(|class| check.on_both_sides(class, ProfileCheck::class))
        }
        DISJOINT_WITH => check.class(subject, Side::Sub).or_else(|| check.class(object, Side::Sub)),
        rdfs::DOMAIN | rdfs::RANGE => check.class(object, Side::Super),
        rdf::TYPE if object == REFLEXIVE_PROPERTY => Some("a reflexive property".to_owned()),
        rdf::TYPE => check.class(object, Side::Super),
        DISJOINT_UNION_OF => Some("a disjoint union".to_owned()),
        PROPERTY_CHAIN_AXIOM | HAS_KEY => check.list(object, MAX_PATTERNS / 2 - 1).err(),
        MEMBERS | DISTINCT_MEMBERS => check.list(object, usize::MAX).err(),
        INTERSECTION_OF | UNION_OF | COMPLEMENT_OF | ONE_OF | ON_PROPERTY if is_named => {
            check.on_both_sides(subject, ProfileCheck::expression)
        }
        _ => None,
    }?;
    let axiom = [subject, predicate, object].map(|id| show(view.term(id))).join(" ");
    Some(format!("{axiom}: {violation} is outside OWL 2 RL, so not all that follows from this axiom is inferred"))
}

/// Walks a class expression. Its methods return a description of the first part that is outside the profile.
struct ProfileCheck<'a> {
    view: View<'a>,
    /// Bounds the walk, since blank nodes can form cycles.
    visits: usize,
}

impl ProfileCheck<'_> {
    fn on_both_sides(&mut self, class: TermId, check: fn(&mut Self, TermId, Side) -> Option<String>) -> Option<String> {
        check(self, class, Side::Sub).or_else(|| check(self, class, Side::Super))
    }

    fn list(&self, list: TermId, max_members: usize) -> Result<Vec<TermId>, String> {
        match self.view.list(list) {
            Some(members) if members.len() <= max_members => Ok(members),
            Some(_) => Err(format!("a list of more than {max_members} members")),
            None => Err("a broken or circular list".to_owned()),
        }
    }

    fn class(&mut self, class: TermId, side: Side) -> Option<String> {
        self.visits += 1;
        match class {
            THING if side == Side::Sub && self.visits == 1 => Some("owl:Thing as a subclass".to_owned()),
            _ if self.visits < MAX_VISITS && self.view.term(class).is_blank_node() => self.expression(class, side),
            _ => None,
        }
    }

    fn expression(&mut self, class: TermId, side: Side) -> Option<String> {
        let view = self.view;
        let place = if side == Side::Sub { "as a subclass" } else { "as a superclass" };
        let constructors = [
            INTERSECTION_OF,
            UNION_OF,
            ONE_OF,
            COMPLEMENT_OF,
            SOME_VALUES_FROM,
            ALL_VALUES_FROM,
            MAX_CARDINALITY,
            MAX_QUALIFIED_CARDINALITY,
            MIN_CARDINALITY,
            MIN_QUALIFIED_CARDINALITY,
            CARDINALITY,
            QUALIFIED_CARDINALITY,
            HAS_SELF,
            ON_DATATYPE,
            DATATYPE_COMPLEMENT_OF,
        ];
        let (constructor, operand) = constructors.into_iter().find_map(|p| Some((p, view.object(class, p)?)))?;
        let is_data = view.is_a(class, rdfs::DATATYPE);
        match (constructor, side) {
            (UNION_OF | ONE_OF, _) if is_data => Some(format!("{} of data values", show(view.term(constructor)))),
            (INTERSECTION_OF, _) | (UNION_OF, Side::Sub) => {
                let max_members = if constructor == UNION_OF { usize::MAX } else { MAX_PATTERNS };
                self.list(operand, max_members)
                    .map_or_else(Some, |parts| parts.into_iter().find_map(|part| self.class(part, side)))
            }
            (ONE_OF, Side::Sub) => self.list(operand, usize::MAX).err(),
            (SOME_VALUES_FROM, Side::Sub) | (ALL_VALUES_FROM, Side::Super) => self.class(operand, side),
            (COMPLEMENT_OF, Side::Super) => self.class(operand, Side::Sub),
            (MAX_CARDINALITY | MAX_QUALIFIED_CARDINALITY, Side::Super) => match cardinality(view.term(operand)) {
                Some(0 | 1) => self.class(view.object(class, ON_CLASS)?, Side::Sub),
                _ => Some("a maximum cardinality above 1".to_owned()),
            },
            _ => Some(format!("{} {place}", show(view.term(constructor)))),
        }
    }
}
