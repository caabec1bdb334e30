//! Evaluates a SPARQL expression on its own, over the bindings of a join that the gateway runs itself.

use oxigraph::model::{Term, Variable};
use spargebra::algebra::{self, GraphPattern};
use sparopt::algebra as planned;

use super::Evaluator;
use super::size::Size;
use super::spelling::{Wanted, evaluable, keep_spellings, masked, unmasked};
use super::walk::{Node, NodeMut};
use super::workarounds::apply_workarounds;
use crate::engine::budget;
use crate::engine::graph::{ScratchTerms, TermId, text_length};

/// An expression that is rewritten once, and can then be evaluated many times on any thread.
#[derive(Debug, Clone)]
pub struct Expression {
    tree: planned::Expression,
    inputs: Box<[Input]>,
    size: Size,
    /// Whether it takes [`masked`] terms.
    takes_masked_terms: bool,
}

/// A variable of an expression that has a place in the bindings.
#[derive(Debug, Clone)]
struct Input {
    variable: Variable,
    slot: u16,
    /// How often the expression mentions it, since the evaluator copies its term each time.
    mentions: u16,
}

impl Expression {
    /// Compiles an expression, which must not contain EXISTS. `slot` gives each variable's index in the bindings; a
    /// variable that has none is always unbound.
    pub fn new(expression: &algebra::Expression, slot: impl Fn(&Variable) -> Option<u16>) -> Self {
        Self::compile(expression, Wanted::Value, slot)
    }

    /// As [`Self::new`], for an expression whose result is bound to a variable. A literal that it passes on keeps its
    /// spelling.
    pub fn for_binding(expression: &algebra::Expression, slot: impl Fn(&Variable) -> Option<u16>) -> Self {
        Self::compile(expression, Wanted::Term, slot)
    }

    fn compile(expression: &algebra::Expression, wanted: Wanted, slot: impl Fn(&Variable) -> Option<u16>) -> Self {
        let mut inputs: Vec<Input> = Vec::new();
        for part in Node::Expression(expression).expressions() {
            let (algebra::Expression::Variable(variable) | algebra::Expression::Bound(variable)) = part else {
                continue;
            };
            match inputs.iter_mut().find(|input| input.variable == *variable) {
                Some(input) => input.mentions = input.mentions.saturating_add(1),
                None => {
                    inputs.extend(slot(variable).map(|slot| Input { variable: variable.clone(), slot, mentions: 1 }))
                }
            }
        }
        let mut expression = expression.clone();
        let takes_masked_terms = keep_spellings(NodeMut::Expression(&mut expression), wanted);
        apply_workarounds(NodeMut::Expression(&mut expression));
        let size = Size::measure(Node::Expression(&expression));
        // The planner converts only whole patterns.
        let carrier =
            GraphPattern::Extend { inner: Box::default(), variable: Variable::new_unchecked("_"), expression };
        let planned::GraphPattern::Extend { expression: tree, .. } = size.with_stack(|| (&carrier).into()) else {
            unreachable!("conversion keeps the shape of a pattern")
        };
        Self { tree, inputs: inputs.into(), size, takes_masked_terms }
    }

    /// Whether it may give another result for another spelling of a value.
    pub fn reads_spelling(&self) -> bool {
        self.takes_masked_terms
    }

    /// The indexes of the bindings that it reads.
    pub fn slots(&self) -> impl Iterator<Item = u16> {
        self.inputs.iter().map(|input| input.slot)
    }

    fn arguments(&self, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> Vec<(&Variable, Term)> {
        budget::charge(self.size.nodes as u64);
        let bound = self.inputs.iter().filter_map(|Input { variable, slot, mentions }| {
            let term = terms.hashed(bindings[usize::from(*slot)]?);
            budget::charge_bytes(text_length(term.term()) * usize::from(*mentions));
            let term = term.term().clone();
            Some((variable, if self.takes_masked_terms { masked(term) } else { evaluable(term) }))
        });
        bound.collect()
    }

    /// The expression's result. `None` is SPARQL's error.
    pub fn value(&self, evaluator: &Evaluator, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> Option<Term> {
        let arguments = self.arguments(terms, bindings);
        self.size.with_stack(|| evaluator.inner().evaluate_expression(&self.tree, arguments)).map(unmasked)
    }

    /// Whether it passes as a FILTER.
    pub fn holds(&self, evaluator: &Evaluator, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> bool {
        let arguments = self.arguments(terms, bindings);
        self.size.with_stack(|| evaluator.inner().evaluate_effective_boolean_value_expression(&self.tree, arguments))
            == Some(true)
    }
}
