//! Lets `STR`, `DATATYPE`, `sameTerm` and `BIND` see a literal as it was written.
//!
//! Oxigraph's evaluator parses each literal that an expression reads into a value, and so turns `"007"^^xsd:int` into
//! `7`. But it leaves a literal of an unknown datatype alone. So if a query depends on spelling, such literals are
//! *masked* with an unknown datatype on their way in, and each operand that needs the value unmasks it first:
//!
//! ```text
//! STR(?a) = "007" && ?a > 5     becomes     STR(?a) = "007" && Value(?a) > 5
//! ```
//!
//! Other queries run as they are. A comparison with a numeral that is too long for the evaluator takes masked terms
//! too, and so sees all their digits.

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNode, Term};
use spareval::ExpressionTerm;
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, Function, GraphPattern};

use super::internal_function::InternalFunction;
use super::numbers::approximated;
use super::walk::NodeMut;

/// Put before a datatype's IRI to mask it. No real IRI has a space, so no input can look masked.
const MASK_PREFIX: &str = "as written ";

/// What the context of an expression needs from it: only its value, or the term as it was written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Value,
    Term,
}

/// The term in a form that the evaluator can compute with: a numeral that is too long for it is rounded.
pub(super) fn evaluable(term: Term) -> Term {
    approximated(&term).map_or(term, Term::from)
}

/// The term in a form that the evaluator gives back unchanged.
pub(super) fn masked(term: Term) -> Term {
    let is_changed = || Term::from(ExpressionTerm::from(evaluable(term.clone()))) != term;
    match &term {
        Term::Literal(literal) if literal.datatype() != xsd::STRING && is_changed() => {
            let datatype = NamedNode::new_unchecked([MASK_PREFIX, literal.datatype().as_str()].concat());
            Literal::new_typed_literal(literal.value(), datatype).into()
        }
        _ => term,
    }
}

pub(super) fn is_masked(expression: &Expression) -> bool {
    matches!(expression, Expression::Literal(literal) if literal.datatype().as_str().starts_with(MASK_PREFIX))
}

fn compares_with_long_numeral(expression: &Expression) -> bool {
    use Expression::*;
    let is_long = |operand: &Expression| matches!(operand, Literal(it) if approximated(&it.clone().into()).is_some());
    match expression {
        Equal(a, b) | Less(a, b) | LessOrEqual(a, b) | Greater(a, b) | GreaterOrEqual(a, b) => is_long(a) || is_long(b),
        In(_, items) => items.iter().any(is_long),
        _ => false,
    }
}

pub(super) fn unmasked(term: Term) -> Term {
    let Term::Literal(literal) = &term else { return term };
    match literal.datatype().as_str().strip_prefix(MASK_PREFIX) {
        Some(datatype) => Literal::new_typed_literal(literal.value(), NamedNode::new_unchecked(datatype)).into(),
        None => term,
    }
}

/// If a pattern or an expression depends on how literals are spelt, rewrites it to take [`masked`] terms, and returns
/// true.
pub(super) fn keep_spellings(mut node: NodeMut<'_>, wanted: Wanted) -> bool {
    let mut depends = false;
    visit(node.reborrow(), wanted, &mut |expression, wanted| {
        depends |= wanted == Wanted::Term
            && match expression {
                Expression::Variable(_) | Expression::FunctionCall(Function::StrDt, _) => true,
                Expression::Literal(literal) => masked(literal.clone().into()) != literal.clone().into(),
                _ => false,
            };
    });
    if depends {
        visit(node, wanted, &mut |expression, wanted| match (&mut *expression, wanted) {
            (Expression::Variable(_), Wanted::Value) => {
                *expression = InternalFunction::Value.call(vec![expression.clone()])
            }
            (Expression::Literal(literal), Wanted::Term) => {
                if let Term::Literal(masked) = masked(literal.clone().into()) {
                    *literal = masked;
                }
            }
            (Expression::FunctionCall(function @ Function::StrDt, _), Wanted::Term) => {
                *function = InternalFunction::StrDt.function()
            }
            (Expression::FunctionCall(function @ Function::Datatype, _), _) => {
                *function = InternalFunction::Datatype.function()
            }
            _ => {}
        });
    }
    depends
}

/// Calls `each` on every expression after its operands, with what its context wants of it.
fn visit(node: NodeMut<'_>, wanted: Wanted, each: &mut impl FnMut(&mut Expression, Wanted)) {
    match node {
        NodeMut::Expression(expression) => {
            let (of_first, of_others) = match expression {
                Expression::SameTerm(..) | Expression::FunctionCall(Function::Str | Function::Datatype, _) => {
                    (Wanted::Term, Wanted::Term)
                }
                _ if compares_with_long_numeral(expression) => (Wanted::Term, Wanted::Term),
                Expression::If(..) => (Wanted::Value, wanted),
                Expression::Coalesce(_) => (wanted, wanted),
                _ => (Wanted::Value, Wanted::Value),
            };
            for (index, operand) in NodeMut::Expression(expression).children().into_iter().enumerate() {
                visit(operand, if index == 0 { of_first } else { of_others }, each);
            }
            each(expression, wanted);
        }
        // The evaluator itself copies and counts a variable's term without reading it.
        NodeMut::Pattern(GraphPattern::Extend { inner, expression: Expression::Variable(_), .. }) => {
            visit(NodeMut::Pattern(inner), wanted, each)
        }
        NodeMut::Pattern(GraphPattern::Group { inner, aggregates, .. }) => {
            visit(NodeMut::Pattern(inner), wanted, each);
            for (_, aggregate) in aggregates {
                let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { continue };
                match (name, expr) {
                    (AggregateFunction::Count, Expression::Variable(_)) => {}
                    (AggregateFunction::Sum | AggregateFunction::Avg, expr) => {
                        visit(NodeMut::Expression(expr), Wanted::Value, each)
                    }
                    (_, expr) => visit(NodeMut::Expression(expr), Wanted::Term, each),
                }
            }
        }
        NodeMut::Pattern(pattern) => {
            let wanted = if matches!(pattern, GraphPattern::Extend { .. }) { Wanted::Term } else { Wanted::Value };
            NodeMut::Pattern(pattern).children().into_iter().for_each(|child| visit(child, wanted, each));
        }
    }
}
