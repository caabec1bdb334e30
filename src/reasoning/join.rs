//! Finds the solutions of one rule's body.
//!
//! The order of the join is chosen as it goes: next comes the pattern with the fewest matches under
//! the bindings so far. No plan can go stale, and a pattern without a match ends the search at once.

use oxigraph::model::{BlankNode, Term};
use sha2::{Digest, Sha256};
use smallvec::{SmallVec, smallvec};

use super::datatypes;
use super::rule::{Guard, Rule, Step};
use crate::budget;
use crate::graph::{Hashed, Scope, Scratch, Slot, TermId, View, bind, resolve, unbind};
use crate::sparql::{Evaluator, tokenize};

/// What the patterns of a body are matched against. `index` says which pattern asks.
pub trait Facts<const N: usize>: Copy {
    /// At least as many as [`Self::matching`] gives.
    fn count(self, index: usize, query: [Option<TermId>; N]) -> usize;

    /// It may give some that do not fit.
    fn matching(self, index: usize, query: [Option<TermId>; N]) -> impl Iterator<Item = [TermId; N]>;
}

impl Facts<3> for View<'_> {
    fn count(self, _: usize, query: [Option<TermId>; 3]) -> usize {
        View::count(self, query, Scope::Both)
    }

    fn matching(self, _: usize, query: [Option<TermId>; 3]) -> impl Iterator<Item = [TermId; 3]> {
        View::matching(self, query, Scope::Both)
    }
}

pub struct Join<'a, const N: usize, S, F> {
    /// For its guards and steps.
    rule: &'a Rule,
    body: &'a [[Slot; N]],
    facts: S,
    terms: &'a Scratch<'a>,
    evaluator: &'a Evaluator,
    /// Where [`Guard::Known`] looks.
    known: Scope,
    bindings: SmallVec<[Option<TermId>; 8]>,
    /// Takes each solution, and says whether to go on.
    found: F,
    stopped: bool,
}

impl<'a, const N: usize, S: Facts<N>, F: FnMut(&[Option<TermId>]) -> bool> Join<'a, N, S, F> {
    pub fn new(
        rule: &'a Rule,
        (body, facts): (&'a [[Slot; N]], S),
        terms: &'a Scratch<'a>,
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
            bindings: smallvec![None; rule.variables],
            found,
            stopped: false,
        }
    }

    /// Only the solutions that agree with some bindings.
    pub fn given(self, bindings: &[Option<TermId>]) -> Self {
        Self { bindings: bindings.into(), ..self }
    }

    /// With a seed, finds the solutions in which that pattern matches that fact; without, all.
    pub fn run(mut self, seed: Option<(usize, [TermId; N])>) {
        let body = self.body;
        let mut open: SmallVec<[usize; 8]> = (0..body.len()).collect();
        if let Some((index, triple)) = seed {
            open.swap_remove(index);
            if !bind(&body[index], triple, &mut self.bindings) {
                return;
            }
        }
        self.search(&mut open, 0);
    }

    /// `taken` has a bit for each step that is behind us.
    fn search(&mut self, open: &mut [usize], taken: u64) {
        budget::charge(1);
        let rule = self.rule;
        if !rule.logic.guards.iter().all(|guard| self.passes(guard)) {
            return;
        }
        // Once the patterns are matched, nothing more will be bound: the other steps go in their order.
        let mut pending = rule.steps.iter().enumerate().filter(|(index, _)| taken & (1 << index) == 0);
        if let Some((index, step)) = pending.find(|(_, step)| open.is_empty() || step.is_ready(&self.bindings)) {
            return self.take(step, open, taken | (1 << index));
        }
        let (body, facts) = (self.body, self.facts);
        let query_of = |index: usize| resolve(&body[index], &self.bindings);
        let next = match open.len() {
            0 => {
                self.stopped = !(self.found)(&self.bindings);
                return;
            }
            1 => 0,
            length => (0..length).min_by_key(|&at| facts.count(open[at], query_of(open[at]))).unwrap_or(0),
        };
        let (pattern, query) = (&body[open[next]], query_of(open[next]));
        open.swap(0, next);
        for triple in facts.matching(open[0], query) {
            if bind(pattern, triple, &mut self.bindings) {
                self.search(&mut open[1..], taken);
            } else {
                budget::charge(1);
            }
            unbind(pattern, query, &mut self.bindings);
            if self.stopped {
                return;
            }
        }
    }

    fn passes(&self, guard: &Guard) -> bool {
        let value = |slot: &Slot| slot.value(&self.bindings);
        match guard {
            Guard::Differ(a, b) => value(a).zip(value(b)).is_none_or(|(a, b)| a != b),
            Guard::Among(slot, members) => value(slot).is_none_or(|id| members.contains(&id)),
            Guard::InDatatype(slot, datatype) => value(slot)
                .is_none_or(|id| datatypes::contains(datatype.term(), self.terms.hashed(id).term()) == Some(true)),
            Guard::Known(pattern) => self.terms.view.count(resolve(pattern, &self.bindings), self.known) > 0,
        }
    }

    fn take(&mut self, step: &Step, open: &mut [usize], taken: u64) {
        let (evaluator, terms) = (self.evaluator, self.terms);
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
        let (id, variable) = (self.terms.intern(Hashed::new(value)), usize::from(variable));
        let before = self.bindings[variable];
        if !self.stopped && *self.bindings[variable].get_or_insert(id) == id {
            self.search(open, taken);
        }
        self.bindings[variable] = before;
    }
}
