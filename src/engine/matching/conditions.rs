//! Recognises the FILTER conditions that a table can look up: that a variable is one of some constants, or that it lies
//! in an interval.

use std::cmp::Ordering;

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Term, Variable};
use spargebra::algebra::Expression;

use super::intervals::Interval;
use crate::engine::graph::HashedTerm;
use crate::engine::sparql::Magnitude;
use crate::engine::sparql::walk::Node;

/// The operands of a chain of `&&`.
pub fn conjuncts(expression: &Expression) -> Vec<&Expression> {
    let mut stack = vec![expression];
    let mut found = Vec::new();
    while let Some(next) = stack.pop() {
        match next {
            Expression::And(left, right) => stack.extend([&**right, &**left]),
            other => found.push(other),
        }
    }
    found
}

pub fn has_exists(expression: &Expression) -> bool {
    Node::Expression(expression).patterns().next().is_some()
}

pub fn variables(expression: &Expression) -> impl Iterator<Item = &Variable> {
    Node::Expression(expression).expressions().filter_map(|part| match part {
        Expression::Variable(variable) | Expression::Bound(variable) => Some(variable),
        _ => None,
    })
}

fn constant(expression: &Expression) -> Option<Term> {
    match expression {
        Expression::NamedNode(iri) => Some(iri.clone().into()),
        Expression::Literal(literal) => Some(literal.clone().into()),
        _ => None,
    }
}

/// The constant, if `=` finds it equal only to itself: an IRI or a plain string. A number is not, as `5 = 5.0`.
fn exact_constant(expression: &Expression) -> Option<Term> {
    constant(expression).filter(|term| !matches!(term, Term::Literal(literal) if literal.datatype() != xsd::STRING))
}

/// If the condition says only that a variable is one of some terms, that variable and those terms.
pub fn one_of(condition: &Expression) -> Option<(&Variable, Vec<HashedTerm>)> {
    let pair = |a: &'_ Expression, b: &'_ Expression, read: fn(&Expression) -> Option<Term>| {
        Some(vec![HashedTerm::new(read(a).or_else(|| read(b))?)])
    };
    match condition {
        Expression::Equal(a, b) => Some((operand(a, b)?, pair(a, b, exact_constant)?)),
        Expression::SameTerm(a, b) => Some((operand(a, b)?, pair(a, b, constant)?)),
        Expression::In(a, items) => {
            let terms = items.iter().map(|item| exact_constant(item).map(HashedTerm::new));
            Some((operand(a, a)?, terms.collect::<Option<_>>()?))
        }
        Expression::Or(a, b) => {
            let (variable, mut terms) = one_of(a)?;
            let (other, more) = one_of(b)?;
            terms.extend(more);
            (variable == other).then_some((variable, terms))
        }
        _ => None,
    }
}

fn operand<'a>(a: &'a Expression, b: &'a Expression) -> Option<&'a Variable> {
    match (a, b) {
        (Expression::Variable(variable), _) | (_, Expression::Variable(variable)) => Some(variable),
        _ => None,
    }
}

/// A comparison of a variable with a literal, by `<`, `<=`, `>` or `>=`.
pub struct Bound<'a> {
    pub variable: &'a Variable,
    /// The side of `end` on which the variable's value must lie.
    pub side: Ordering,
    pub or_equal: bool,
    pub end: &'a Literal,
}

impl<'a> Bound<'a> {
    pub fn of(condition: &'a Expression) -> Option<Self> {
        let (lesser, greater) = match condition {
            Expression::Less(a, b) | Expression::Greater(b, a) => (a, b),
            Expression::LessOrEqual(a, b) | Expression::GreaterOrEqual(b, a) => (a, b),
            _ => return None,
        };
        let or_equal = matches!(condition, Expression::LessOrEqual(..) | Expression::GreaterOrEqual(..));
        match (&**lesser, &**greater) {
            (Expression::Variable(variable), Expression::Literal(end)) => {
                Some(Self { variable, side: Ordering::Less, or_equal, end })
            }
            (Expression::Literal(end), Expression::Variable(variable)) => {
                Some(Self { variable, side: Ordering::Greater, or_equal, end })
            }
            _ => None,
        }
    }
}

/// A variable, and an interval in which its magnitude must lie for the condition to hold. The interval is slightly too
/// wide, to allow for rounding, so the condition must still be evaluated.
pub fn interval_of(condition: &Expression) -> Option<(&Variable, Interval)> {
    let around = |term: Term| Magnitude::of(&term).map(Interval::around);
    if let Expression::Equal(a, b) = condition {
        return operand(a, b).zip(constant(a).or_else(|| constant(b)).and_then(around));
    }
    let Bound { variable, side, end, .. } = Bound::of(condition)?;
    let Interval { low, high } = around(end.clone().into())?;
    Some((variable, if side.is_lt() { Interval { high, ..Interval::ALL } } else { Interval { low, ..Interval::ALL } }))
}
