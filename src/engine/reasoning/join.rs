//! Finds the solutions of one rule's body, by a backtracking index nested-loop join.
//!
//! The join order is chosen as it goes: next comes the pattern with the fewest matches under the bindings so far. So no
//! plan can go stale, and a pattern without a match ends the search at once. For the body `?t a :Truck . ?t :driver ?d
//! . ?d :licence ?l` and the new triple `:t1 a :Truck`, the join binds `?t`, finds that `:t1 :driver
//! ?d` has one match and `?d :licence ?l` has thousands, and takes the driver first. Guards and steps run as soon as
//! their variables are bound.
//!
//! Literals match by value. Whatever the join order, a variable ends up with the spelling that the first of its
//! patterns has matched, so that the conclusion does not depend on which triple came last.
//!
//! # Concurrency
//!
//! A join only reads its facts, and lives on one thread's stack. It charges its work to that thread's [`budget`].

use oxigraph::model::{BlankNode, Term};
use sha2::{Digest, Sha256};
use smallvec::{SmallVec, smallvec};

use super::rule::{Guard, Rule, Step};
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Scope, ScratchTerms, Slot, TermId, View, bind, datatypes, resolve, unbind};
use crate::engine::sparql::{Evaluator, tokenize};

/// The facts that a body's patterns are matched against: triples if `N` is 3, and quads if it is 4. In each method,
/// `index` is the position in the body of the pattern that asks.
pub trait FactSource<const N: usize>: Copy {
    /// An upper bound on the number of facts that [`Self::matching`] gives.
    fn count(self, index: usize, query: [Option<TermId>; N]) -> usize;

    /// The facts that match a query, with the object in any spelling of its value. It may also give some that do not
    /// match, as the join checks each.
    fn matching(self, index: usize, query: [Option<TermId>; N]) -> impl Iterator<Item = [TermId; N]>;
}

/// A graph, as the patterns of one rule read it.
#[derive(Clone, Copy)]
pub(super) struct RuleFacts<'a> {
    view: View<'a>,
    edge_pattern: Option<usize>,
}

impl<'a> RuleFacts<'a> {
    pub fn new(rule: &Rule, view: View<'a>) -> Self {
        Self { view, edge_pattern: rule.edge_pattern }
    }

    fn scope(self, index: usize) -> Scope {
        if self.edge_pattern == Some(index) { Scope::Edges } else { Scope::Both }
    }
}

impl FactSource<3> for RuleFacts<'_> {
    fn count(self, index: usize, query: [Option<TermId>; 3]) -> usize {
        self.view.count_by_value(query, self.scope(index))
    }

    fn matching(self, index: usize, query: [Option<TermId>; 3]) -> impl Iterator<Item = [TermId; 3]> {
        self.view.matching_by_value(query, self.scope(index))
    }
}

/// One search for the solutions of a rule's body.
pub struct Join<'a, const N: usize, S, F> {
    /// Supplies the guards and the steps.
    rule: &'a Rule,
    /// The rule's patterns, or the same with a graph added to each.
    body: &'a [[Slot; N]],
    facts: S,
    terms: &'a ScratchTerms<'a>,
    evaluator: &'a Evaluator,
    /// The layers in which [`Guard::Known`] looks.
    known_scope: Scope,
    /// The variables' terms. If the rule compares values, the object that each pattern matched follows them, where
    /// [`Rule::premise`] reads it.
    bindings: SmallVec<[Option<TermId>; 8]>,
    /// Called with each solution. It returns false to stop the search.
    on_solution: F,
    stopped: bool,
}

impl<'a, const N: usize, S: FactSource<N>, F: FnMut(&[Option<TermId>]) -> bool> Join<'a, N, S, F> {
    pub fn new(
        rule: &'a Rule,
        (body, facts): (&'a [[Slot; N]], S),
        terms: &'a ScratchTerms<'a>,
        evaluator: &'a Evaluator,
        known_scope: Scope,
        on_solution: F,
    ) -> Self {
        Self {
            rule,
            body,
            facts,
            terms,
            evaluator,
            known_scope,
            bindings: smallvec![None; rule.variables + if rule.compares_values { body.len() } else { 0 }],
            on_solution,
            stopped: false,
        }
    }

    /// Restricts the search to the solutions that agree with these bindings.
    pub fn given(mut self, bindings: &[Option<TermId>]) -> Self {
        self.bindings[..bindings.len()].copy_from_slice(bindings);
        self
    }

    /// Finds all solutions.
    pub fn run_all(mut self) {
        let mut unmatched: SmallVec<[usize; 8]> = (0..self.body.len()).collect();
        self.search(&mut unmatched, 0);
    }

    /// Finds the solutions in which the pattern at `index` matches `fact`.
    pub fn run_from(mut self, index: usize, fact: [TermId; N]) {
        if self.bind(index, fact) {
            let mut unmatched = SmallVec::<[usize; 8]>::new();
            (0..self.body.len()).for_each(|pattern| unmatched.push(pattern));
            unmatched.swap_remove(index);
            self.search(&mut unmatched, 0);
        }
    }

    /// Binds a pattern's unbound variables to a fact, and returns whether the fact matches.
    fn bind(&mut self, index: usize, mut fact: [TermId; N]) -> bool {
        let pattern = &self.body[index];
        if self.rule.compares_values {
            let object = fact[2];
            self.bindings[self.rule.variables + index] = Some(object);
            if let Some(bound) = pattern[2].value(&self.bindings).filter(|bound| *bound != object) {
                if self.terms.canonical(bound) != self.terms.canonical(object) {
                    return false;
                }
                match pattern[2].variable().filter(|variable| self.first_pattern_with_object(*variable) == Some(index))
                {
                    Some(variable) => self.bindings[usize::from(variable)] = Some(object),
                    None => fact[2] = bound,
                }
            }
        }
        bind(pattern, fact, &mut self.bindings)
    }

    /// The first pattern that has the variable as its object.
    fn first_pattern_with_object(&self, variable: u16) -> Option<usize> {
        self.body.iter().position(|pattern| pattern[2] == Slot::Variable(variable))
    }

    /// A variable's term, once it is bound and no unmatched pattern can change its spelling.
    fn final_binding(&self, variable: u16, unmatched: &[usize]) -> Option<TermId> {
        self.bindings[usize::from(variable)].filter(|id| {
            !self.rule.compares_values
                || self.first_pattern_with_object(variable).is_none_or(|first| !unmatched.contains(&first))
                || !self.terms.inspect(*id, Term::is_literal)
        })
    }

    /// The look-up that a pattern makes under the current bindings. Its object is canonical.
    fn query(&self, index: usize) -> [Option<TermId>; N] {
        let mut query = resolve(&self.body[index], &self.bindings);
        if self.rule.compares_values {
            query[2] = query[2].map(|object| self.terms.canonical(object));
        }
        query
    }

    /// Extends the current bindings to solutions. `unmatched` holds the indexes of the patterns that are left, and
    /// `steps_done` has a bit for each step that has run.
    fn search(&mut self, unmatched: &mut [usize], steps_done: u64) {
        budget::charge(1);
        let rule = self.rule;
        if !rule.logic.guards.iter().all(|guard| self.passes(guard, unmatched)) {
            return;
        }
        // Once all patterns are matched, no pattern will bind anything more, so the remaining steps run in order.
        let mut pending = rule.steps.iter().enumerate().filter(|(index, _)| steps_done & (1 << index) == 0);
        let is_final = |variable| self.final_binding(variable, unmatched).is_some();
        if let Some((index, step)) = pending.find(|(_, step)| unmatched.is_empty() || step.is_ready(is_final)) {
            return self.run_step(step, unmatched, steps_done | (1 << index));
        }
        let body = self.body;
        let facts = self.facts;
        let next = match unmatched.len() {
            0 => {
                self.stopped = !(self.on_solution)(&self.bindings);
                return;
            }
            1 => 0,
            length => (0..length).min_by_key(|&at| facts.count(unmatched[at], self.query(unmatched[at]))).unwrap_or(0),
        };
        unmatched.swap(0, next);
        let index = unmatched[0];
        let pattern = &body[unmatched[0]];
        let before = resolve(pattern, &self.bindings);
        for fact in facts.matching(index, self.query(index)) {
            if self.bind(index, fact) {
                self.search(&mut unmatched[1..], steps_done);
            } else {
                budget::charge(1);
            }
            unbind(pattern, before, &mut self.bindings);
            if self.stopped {
                return;
            }
        }
    }

    fn passes(&self, guard: &Guard, unmatched: &[usize]) -> bool {
        let value = |slot: &Slot| slot.value(&self.bindings);
        match guard {
            Guard::Differ(a, b) => value(a).zip(value(b)).is_none_or(|(a, b)| a != b),
            Guard::Among(slot, members) => value(slot).is_none_or(|id| members.contains(&id)),
            Guard::InDatatype(slot, datatype) => {
                let id = slot.variable().map_or(value(slot), |variable| self.final_binding(variable, unmatched));
                id.is_none_or(|id| datatypes::contains(datatype.term(), self.terms.hashed(id).term()) == Some(true))
            }
            Guard::OneOf(slot, values) => value(slot).is_none_or(|id| values.contains(&self.terms.canonical(id))),
            Guard::NoneOf(slot, values) => value(slot).is_none_or(|id| {
                !values.contains(&self.terms.canonical(id)) && self.terms.inspect(id, datatypes::has_known_value)
            }),
            Guard::Known(pattern) => self.terms.view.count(resolve(pattern, &self.bindings), self.known_scope) > 0,
        }
    }

    fn run_step(&mut self, step: &Step, unmatched: &mut [usize], steps_done: u64) {
        let evaluator = self.evaluator;
        let terms = self.terms;
        match step {
            Step::Filter(condition) => {
                if condition.holds(evaluator, terms, &self.bindings) {
                    self.search(unmatched, steps_done);
                }
            }
            Step::Bind(expression, into) => match expression.value(evaluator, terms, &self.bindings) {
                Some(value) => self.assign(*into, value, unmatched, steps_done),
                None => self.search(unmatched, steps_done),
            },
            Step::Tokenize { text, separator, into } => {
                let arguments =
                    text.value(evaluator, terms, &self.bindings).zip(separator.value(evaluator, terms, &self.bindings));
                for part in arguments.and_then(|(text, separator)| tokenize(&text, &separator)).unwrap_or_default() {
                    self.assign(*into, part, unmatched, steps_done);
                }
            }
            Step::Blank { seed, inputs, into } => {
                let mut digest = Sha256::new_with_prefix(seed);
                for id in inputs.iter().filter_map(|slot| self.bindings[usize::from(*slot)]) {
                    let text = terms.hashed(id).term().to_string();
                    budget::charge_bytes(text.len());
                    digest.update(text);
                    digest.update([0]);
                }
                let label: String = digest.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
                self.assign(*into, BlankNode::new_unchecked(format!("r{label}")).into(), unmatched, steps_done);
            }
        }
    }

    /// Continues the search with the variable bound to `value`, unless a pattern has bound it to another value.
    fn assign(&mut self, variable: u16, value: Term, unmatched: &mut [usize], steps_done: u64) {
        let id = self.terms.intern(HashedTerm::new(value));
        let variable = usize::from(variable);
        let before = self.bindings[variable];
        let bound = *self.bindings[variable].get_or_insert(id);
        if !self.stopped && (bound == id || self.terms.canonical(bound) == self.terms.canonical(id)) {
            self.search(unmatched, steps_done);
        }
        self.bindings[variable] = before;
    }
}
