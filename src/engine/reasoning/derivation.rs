//! Finds one rule that concludes a triple, by backward chaining. Proofs and retraction both ask this.
//!
//! A graph keeps its triples in the order in which they were added, and each derived triple follows from older ones. So a
//! search among older triples alone always finds a derivation, and never one that goes in a circle.

use super::Knowledge;
use super::fixpoint::Evaluators;
use super::join::{FactSource, Join, RuleFacts};
use super::rule::Rule;
use crate::engine::budget;
use crate::engine::graph::vocabulary::rdf;
use crate::engine::graph::{Pattern, Query, Scope, ScratchTerms, Slot, TermId, Triple, View, record_terms, resolve};

/// The triples that a derivation may use.
#[derive(Clone, Copy)]
pub struct Premises<'a> {
    pub view: View<'a>,
    /// If it is set, only the triples of a lower [rank](View::rank).
    pub below_rank: Option<usize>,
}

impl<'a> Premises<'a> {
    pub fn older_than(triple: Triple, view: View<'a>) -> Self {
        Self { view, below_rank: Some(view.rank(triple).unwrap_or(0)) }
    }

    fn contains(self, triple: Triple) -> bool {
        budget::charge(1);
        self.view.rank(triple).is_some_and(|rank| self.below_rank.is_none_or(|limit| rank < limit))
    }

    /// A premise in a vocabulary's terms, of which `triple` is the plain form.
    pub fn vocabulary_form(self, triple: Triple) -> Option<Triple> {
        let view = self.view;
        let position = if triple[1] == rdf::TYPE { 2 } else { 1 };
        let plain = view.hashed(triple[position]);
        let mut query = triple.map(Some);
        query[position] = None;
        let is_below = |other: &Triple| {
            record_terms::plain_superterm(view.term(other[position]), position == 2).as_ref() == Some(plain)
        };
        let find = || view.matching(query, Scope::Both).filter(|other| self.contains(*other)).find(is_below);
        record_terms::is_plain(plain.term()).then(find).flatten()
    }
}

impl FactSource<3> for (RuleFacts<'_>, Premises<'_>) {
    fn count(self, index: usize, query: Query) -> usize {
        self.0.count(index, query)
    }

    fn matching(self, index: usize, query: Query) -> impl Iterator<Item = Triple> {
        self.0.matching(index, query).filter(move |triple| self.1.contains(*triple))
    }
}

/// The bindings under which a pattern of a rule's head fits a query. Variables that the rule's steps compute stay
/// unbound.
pub fn unify(rule: &Rule, head: &Pattern, query: Query) -> Option<Vec<Option<TermId>>> {
    let constants = head.iter().zip(query).filter_map(|(slot, id)| slot.term().zip(id));
    constants.into_iter().all(|(term, id)| *term == id).then_some(())?;
    let mut bindings = vec![None; rule.variables];
    for (slot, id) in head.iter().zip(query) {
        if let (Slot::Variable(variable), Some(id)) = (*slot, id)
            && rule.is_in_body(variable)
        {
            (*bindings[usize::from(variable)].get_or_insert(id) == id).then_some(())?;
        }
    }
    Some(bindings)
}

/// The search for a derivation of one triple.
pub struct DerivationSearch<'a, 'p> {
    pub knowledge: &'a Knowledge,
    pub premises: Premises<'p>,
    pub evaluators: &'p Evaluators,
    /// Whether the triple is in an event's layer, and not in the knowledge.
    pub is_of_event: bool,
}

impl<'a> DerivationSearch<'a, '_> {
    /// A rule that `is_wanted` accepts and that concludes the triple, with the triples that its body matches.
    pub fn find(&self, triple: Triple, is_wanted: impl Fn(&Rule) -> bool) -> Option<(&'a Rule, Vec<Triple>)> {
        let query = triple.map(Some);
        self.knowledge.rules_concluding(query).filter(|(rule, _)| is_wanted(rule)).find_map(|(rule, head)| {
            let mut given = unify(rule, head, query)?;
            rule.axiom.iter().all(|part| self.premises.contains(*part)).then_some(())?;
            if self.is_of_event || !rule.computes(head) {
                return Some((rule, self.premises_of(rule, head, triple, &given)?));
            }
            let mut hints = self.knowledge.parts().flat_map(|part| part.computations.inputs(triple, rule));
            hints.find_map(|inputs| {
                rule.step_inputs().zip(inputs).for_each(|(variable, id)| given[usize::from(variable)] = *id);
                Some((rule, self.premises_of(rule, head, triple, &given)?))
            })
        })
    }

    fn premises_of(
        &self,
        rule: &Rule,
        head: &Pattern,
        triple: Triple,
        given: &[Option<TermId>],
    ) -> Option<Vec<Triple>> {
        let view = self.premises.view;
        let mut premises = None;
        let found = |bindings: &[Option<TermId>]| {
            premises = (resolve(head, bindings) == triple.map(Some)).then(|| rule.premises(bindings));
            premises.is_none()
        };
        let known_scope = if self.is_of_event { Scope::Base } else { Scope::Both };
        let evaluator = self.evaluators.of(rule, self.is_of_event);
        let facts = (RuleFacts::new(rule, view), self.premises);
        Join::new(rule, (&rule.logic.body, facts), &ScratchTerms::new(view), &evaluator, known_scope, found)
            .given(given)
            .run_all();
        premises
    }
}
