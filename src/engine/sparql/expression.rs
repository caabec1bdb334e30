//! An expression on its own, over the bindings of a join that the gateway runs itself.

use oxigraph::model::{Term, Variable};
use spargebra::algebra::{self, GraphPattern};
use sparopt::algebra as planned;

use super::Evaluator;
use super::harden::harden;
use super::size::Size;
use super::spelling::{Wanted, keep_spellings, unveiled, valued, veiled};
use super::walk::{Node, NodeMut};
use crate::engine::budget;
use crate::engine::graph::{ScratchTerms, TermId, text_length};

#[derive(Debug, Clone)]
pub struct Expression {
    tree: planned::Expression,
    /// Each variable that has a slot in the bindings, with that slot and how often it is mentioned.
    inputs: Box<[(Variable, u16, u16)]>,
    size: Size,
    /// Whether it takes [`veiled`] terms.
    veils: bool,
}

impl Expression {
    /// `slot` says where a variable's value will be; one that has none is unbound. There must be no EXISTS.
    pub fn new(expression: &algebra::Expression, slot: impl Fn(&Variable) -> Option<u16>) -> Self {
        Self::compile(expression, Wanted::Value, slot)
    }

    /// As [`Self::new`], for one whose result is bound to a variable. A literal that it passes on keeps its spelling.
    pub fn for_binding(expression: &algebra::Expression, slot: impl Fn(&Variable) -> Option<u16>) -> Self {
        Self::compile(expression, Wanted::Term, slot)
    }

    fn compile(expression: &algebra::Expression, wanted: Wanted, slot: impl Fn(&Variable) -> Option<u16>) -> Self {
        let mut inputs: Vec<(Variable, u16, u16)> = Vec::new();
        for part in Node::Expression(expression).expressions() {
            let (algebra::Expression::Variable(variable) | algebra::Expression::Bound(variable)) = part else {
                continue;
            };
            match inputs.iter_mut().find(|(known, ..)| known == variable) {
                Some((.., mentions)) => *mentions = mentions.saturating_add(1),
                None => inputs.extend(slot(variable).map(|slot| (variable.clone(), slot, 1))),
            }
        }
        let mut expression = expression.clone();
        let veils = keep_spellings(NodeMut::Expression(&mut expression), wanted);
        harden(NodeMut::Expression(&mut expression));
        let size = Size::measure(Node::Expression(&expression));
        // The planner converts only whole patterns.
        let carrier =
            GraphPattern::Extend { inner: Box::default(), variable: Variable::new_unchecked("_"), expression };
        let planned::GraphPattern::Extend { expression: tree, .. } = size.with_stack(|| (&carrier).into()) else {
            unreachable!("conversion keeps the shape of a pattern")
        };
        Self { tree, inputs: inputs.into(), size, veils }
    }

    /// Whether it may give another result for another spelling of a value.
    pub fn reads_spelling(&self) -> bool {
        self.veils
    }

    pub fn slots(&self) -> impl Iterator<Item = u16> {
        self.inputs.iter().map(|(_, slot, _)| *slot)
    }

    fn arguments(&self, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> Vec<(&Variable, Term)> {
        budget::charge(self.size.nodes as u64);
        let bound = self.inputs.iter().filter_map(|(variable, slot, mentions)| {
            let term = terms.hashed(bindings[usize::from(*slot)]?);
            budget::charge_bytes(text_length(term.term()) * usize::from(*mentions));
            let term = term.term().clone();
            Some((variable, if self.veils { veiled(term) } else { valued(term) }))
        });
        bound.collect()
    }

    /// `None` is SPARQL's error.
    pub fn value(&self, evaluator: &Evaluator, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> Option<Term> {
        let arguments = self.arguments(terms, bindings);
        self.size.with_stack(|| evaluator.inner().evaluate_expression(&self.tree, arguments)).map(unveiled)
    }

    /// Whether it passes as a FILTER.
    pub fn holds(&self, evaluator: &Evaluator, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> bool {
        let arguments = self.arguments(terms, bindings);
        self.size.with_stack(|| evaluator.inner().evaluate_effective_boolean_value_expression(&self.tree, arguments))
            == Some(true)
    }
}
