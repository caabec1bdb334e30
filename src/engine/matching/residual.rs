//! Residual conditions: the FILTERs that a table look-up does not decide, and that are evaluated on each solution
//! found.
//!
//! The commonest by far is a bound on a number, such as `?price < 9000`. It is stored compactly, and is decided with
//! floats unless the two numbers are so close that rounding could matter. All else goes to the SPARQL evaluator.

use std::cmp::Ordering;

use oxigraph::model::{Literal, Term, Variable};
use spargebra::algebra;

use super::conditions::Bound;
use crate::engine::budget;
use crate::engine::graph::vocabulary::XSD;
use crate::engine::graph::{HashedTerm, ScratchTerms, TermId, text_length};
use crate::engine::scalar::Type;
use crate::engine::sparql::{Evaluator, Expression, Magnitude};

/// One residual condition, compiled for the variable slots of a shape.
pub enum ResidualCondition {
    Bound(NumericBound),
    Other(Box<Expression>),
}

/// The value in `slot` must lie on this `side` of `number`, or equal it if `or_equal` is set.
pub struct NumericBound {
    slot: u16,
    side: Ordering,
    or_equal: bool,
    number: HashedTerm,
}

fn is_a_number(literal: &Literal) -> bool {
    literal.datatype().as_str().strip_prefix(XSD).is_some_and(|name| Type::of_xsd(name) == Type::Number)
}

/// Compares two numbers cheaply. `None` if either is not a number, or if they are different terms and so close that
/// rounding could matter.
fn order(value: &Term, number: &Term) -> Option<Ordering> {
    let Term::Literal(literal) = value else { return None };
    let Magnitude { value: a, tolerance: a_tolerance } = Magnitude::of(value).filter(|_| is_a_number(literal))?;
    let Magnitude { value: b, tolerance: b_tolerance } = Magnitude::of(number)?;
    // SPARQL compares a float with a decimal at a float's precision.
    let tolerance = a_tolerance + b_tolerance + 1e-6 * a.abs().max(b.abs()) + 1e-17;
    if (a - b).abs() > tolerance { a.partial_cmp(&b) } else { (value == number).then_some(Ordering::Equal) }
}

impl ResidualCondition {
    pub fn new(condition: &algebra::Expression, slot: impl Fn(&Variable) -> Option<u16>) -> Self {
        if let Some(Bound { variable, side, or_equal, end }) = Bound::of(condition)
            && let Some(slot) = slot(variable).filter(|_| is_a_number(end))
        {
            return Self::Bound(NumericBound { slot, side, or_equal, number: HashedTerm::new(end.clone()).interned() });
        }
        Self::Other(Expression::new(condition, slot).into())
    }

    pub fn holds(&self, evaluator: &Evaluator, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> bool {
        match self {
            Self::Bound(bound) => bound.holds(evaluator, terms, bindings),
            Self::Other(expression) => expression.holds(evaluator, terms, bindings),
        }
    }
}

impl NumericBound {
    fn holds(&self, evaluator: &Evaluator, terms: &ScratchTerms<'_>, bindings: &[Option<TermId>]) -> bool {
        let Self { slot, side, or_equal, .. } = *self;
        let number = self.number.term();
        let (Some(id), Term::Literal(literal)) = (bindings[usize::from(slot)], number) else { return false };
        let value = terms.view.term(id);
        budget::charge_bytes(128 + text_length(value) + literal.value().len());
        if let Some(order) = order(value, number) {
            return order == side || (or_equal && order.is_eq());
        }
        let variable = Box::new(algebra::Expression::from(Variable::new_unchecked("v")));
        let end = Box::new(algebra::Expression::from(literal.clone()));
        let (lesser, greater) = if side.is_lt() { (variable, end) } else { (end, variable) };
        let compare = if or_equal { algebra::Expression::LessOrEqual } else { algebra::Expression::Less };
        Expression::new(&compare(lesser, greater), |_| Some(slot)).holds(evaluator, terms, bindings)
    }
}
