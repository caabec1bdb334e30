//! Finds the solutions of one rule's body.
//!
//! The order of the join is chosen as it goes: next comes the pattern with the fewest matches under
//! the bindings so far. No plan can go stale, and a pattern without a match ends the search at once.
//!
//! Literals match by value. Whatever the order of the join, a variable ends up with the spelling that the first of
//! its patterns has matched, so that the conclusion does not depend on which triple came last.

use oxigraph::model::{BlankNode, Term};
use sha2::{Digest, Sha256};
use smallvec::{SmallVec, smallvec};

use super::rule::{Guard, Rule, Step};
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Scope, ScratchTerms, Slot, TermId, View, bind, datatypes, resolve, unbind};
use crate::engine::sparql::{Evaluator, tokenize};

/// What the patterns of a body are matched against. `index` says which pattern asks.
pub trait FactSource<const N: usize>: Copy {
    /// At least as many as [`Self::matching`] gives.
    fn count(self, index: usize, query: [Option<TermId>; N]) -> usize;

    /// With the object in any spelling of its value. It may give some that do not fit.
    fn matching(self, index: usize, query: [Option<TermId>; N]) -> impl Iterator<Item = [TermId; N]>;
}

impl FactSource<3> for View<'_> {
    fn count(self, _: usize, query: [Option<TermId>; 3]) -> usize {
        self.count_by_value(query, Scope::Both)
    }

    fn matching(self, _: usize, query: [Option<TermId>; 3]) -> impl Iterator<Item = [TermId; 3]> {
        self.matching_by_value(query, Scope::Both)
    }
}

pub struct Join<'a, const N: usize, S, F> {
    /// For its guards and steps.
    rule: &'a Rule,
    body: &'a [[Slot; N]],
    facts: S,
    terms: &'a ScratchTerms<'a>,
    evaluator: &'a Evaluator,
    /// Where [`Guard::Known`] looks.
    known: Scope,
    /// Laid out as [`Rule::premise`] reads them.
    bindings: SmallVec<[Option<TermId>; 8]>,
    /// Takes each solution, and says whether to go on.
    found: F,
    stopped: bool,
}

impl<'a, const N: usize, S: FactSource<N>, F: FnMut(&[Option<TermId>]) -> bool> Join<'a, N, S, F> {
    pub fn new(
        rule: &'a Rule,
        (body, facts): (&'a [[Slot; N]], S),
        terms: &'a ScratchTerms<'a>,
        evaluator: &'a Evaluator,
        known: Scope,
        found: F,
    ) -> Self {
        Self {
            rule,
            body,
            facts,
            terms,
            evaluator,
            known,
            bindings: smallvec![None; rule.variables + if rule.compares_values { body.len() } else { 0 }],
            found,
            stopped: false,
        }
    }

    /// Only the solutions that agree with some bindings.
    pub fn given(mut self, bindings: &[Option<TermId>]) -> Self {
        self.bindings[..bindings.len()].copy_from_slice(bindings);
        self
    }

    /// With a seed, finds the solutions in which that pattern matches that fact; without, all.
    pub fn run(mut self, seed: Option<(usize, [TermId; N])>) {
        let body = self.body;
        let mut open: SmallVec<[usize; 8]> = (0..body.len()).collect();
        if let Some((index, triple)) = seed {
            open.swap_remove(index);
            if !self.bind(index, triple) {
                return;
            }
        }
        self.search(&mut open, 0);
    }

    /// Binds a pattern's open variables to a fact, and says whether it fits.
    fn bind(&mut self, index: usize, mut fact: [TermId; N]) -> bool {
        let pattern = &self.body[index];
        if self.rule.compares_values {
            let object = fact[2];
            self.bindings[self.rule.variables + index] = Some(object);
            if let Some(bound) = pattern[2].value(&self.bindings).filter(|bound| *bound != object) {
                if self.terms.canonical(bound) != self.terms.canonical(object) {
                    return false;
                }
                match pattern[2].variable().filter(|variable| self.first_with(*variable) == Some(index)) {
                    Some(variable) => self.bindings[usize::from(variable)] = Some(object),
                    None => fact[2] = bound,
                }
            }
        }
        bind(pattern, fact, &mut self.bindings)
    }

    /// The first pattern that has the variable as its object.
    fn first_with(&self, variable: u16) -> Option<usize> {
        self.body.iter().position(|pattern| pattern[2] == Slot::Variable(variable))
    }

    /// A variable's term, once no open pattern can change its spelling.
    fn settled(&self, variable: u16, open: &[usize]) -> Option<TermId> {
        self.bindings[usize::from(variable)].filter(|id| {
            !self.rule.compares_values
                || self.first_with(variable).is_none_or(|first| !open.contains(&first))
                || !self.terms.inspect(*id, Term::is_literal)
        })
    }

    /// What a pattern asks of the facts. Its object is canonical.
    fn query(&self, index: usize) -> [Option<TermId>; N] {
        let mut query = resolve(&self.body[index], &self.bindings);
        if self.rule.compares_values {
            query[2] = query[2].map(|object| self.terms.canonical(object));
        }
        query
    }

    /// `taken` has a bit for each step that is behind us.
    fn search(&mut self, open: &mut [usize], taken: u64) {
        budget::charge(1);
        let rule = self.rule;
        if !rule.logic.guards.iter().all(|guard| self.passes(guard, open)) {
            return;
        }
        // Once the patterns are matched, nothing more will be bound: the other steps go in their order.
        let mut pending = rule.steps.iter().enumerate().filter(|(index, _)| taken & (1 << index) == 0);
        let is_settled = |variable| self.settled(variable, open).is_some();
        if let Some((index, step)) = pending.find(|(_, step)| open.is_empty() || step.is_ready(is_settled)) {
            return self.take(step, open, taken | (1 << index));
        }
        let body = self.body;
        let facts = self.facts;
        let next = match open.len() {
            0 => {
                self.stopped = !(self.found)(&self.bindings);
                return;
            }
            1 => 0,
            length => (0..length).min_by_key(|&at| facts.count(open[at], self.query(open[at]))).unwrap_or(0),
        };
        open.swap(0, next);
        let index = open[0];
        let pattern = &body[open[0]];
        let before = resolve(pattern, &self.bindings);
        for fact in facts.matching(index, self.query(index)) {
            if self.bind(index, fact) {
                self.search(&mut open[1..], taken);
            } else {
                budget::charge(1);
            }
            unbind(pattern, before, &mut self.bindings);
            if self.stopped {
                return;
            }
        }
    }

    fn passes(&self, guard: &Guard, open: &[usize]) -> bool {
        let value = |slot: &Slot| slot.value(&self.bindings);
        match guard {
            Guard::Differ(a, b) => value(a).zip(value(b)).is_none_or(|(a, b)| a != b),
            Guard::Among(slot, members) => value(slot).is_none_or(|id| members.contains(&id)),
            Guard::InDatatype(slot, datatype) => {
                let id = slot.variable().map_or(value(slot), |variable| self.settled(variable, open));
                id.is_none_or(|id| datatypes::contains(datatype.term(), self.terms.hashed(id).term()) == Some(true))
            }
            Guard::OneOf(slot, values) => value(slot).is_none_or(|id| values.contains(&self.terms.canonical(id))),
            Guard::NoneOf(slot, values) => value(slot).is_none_or(|id| {
                !values.contains(&self.terms.canonical(id)) && self.terms.inspect(id, datatypes::has_known_value)
            }),
            Guard::Known(pattern) => self.terms.view.count(resolve(pattern, &self.bindings), self.known) > 0,
        }
    }

    fn take(&mut self, step: &Step, open: &mut [usize], taken: u64) {
        let evaluator = self.evaluator;
        let terms = self.terms;
        match step {
            Step::Filter(condition) => {
                if condition.holds(evaluator, terms, &self.bindings) {
                    self.search(open, taken);
                }
            }
            Step::Bind(expression, into) => match expression.value(evaluator, terms, &self.bindings) {
                Some(value) => self.assign(*into, value, open, taken),
                None => self.search(open, taken),
            },
            Step::Tokenize { text, separator, into } => {
                let arguments =
                    text.value(evaluator, terms, &self.bindings).zip(separator.value(evaluator, terms, &self.bindings));
                for part in arguments.and_then(|(text, separator)| tokenize(&text, &separator)).unwrap_or_default() {
                    self.assign(*into, part, open, taken);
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
                self.assign(*into, BlankNode::new_unchecked(format!("r{label}")).into(), open, taken);
            }
        }
    }

    /// Goes on with the variable bound to `value`, unless a pattern has bound it to something else.
    fn assign(&mut self, variable: u16, value: Term, open: &mut [usize], taken: u64) {
        let id = self.terms.intern(HashedTerm::new(value));
        let variable = usize::from(variable);
        let before = self.bindings[variable];
        let bound = *self.bindings[variable].get_or_insert(id);
        if !self.stopped && (bound == id || self.terms.canonical(bound) == self.terms.canonical(id)) {
            self.search(open, taken);
        }
        self.bindings[variable] = before;
    }
}
