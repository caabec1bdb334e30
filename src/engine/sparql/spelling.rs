//! Lets `STR`, `DATATYPE`, `sameTerm` and `BIND` see a literal as it was written.
//!
//! Oxigraph's evaluator makes a value of each literal that an expression reads, and so turns `"007"^^xsd:int` into `7`.
//! It does leave a literal of an unknown datatype alone. So where a query depends on spelling, such a literal is *veiled*
//! under an unknown datatype on its way in, and each operand that needs the value takes the veil off first.
//! Other queries run as they are.
//!
//! A comparison with a numeral that is too long for the evaluator takes veiled terms too, and so sees all their digits.

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNode, Term};
use spareval::ExpressionTerm;
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, Function, GraphPattern};

use super::functions::Own;
use super::numbers::approximated;
use super::walk::NodeMut;

/// It stands before the datatype. No IRI has a space.
const VEIL: &str = "as written ";

/// What is wanted of an expression.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Value,
    Term,
}

/// The term as the evaluator computes with it.
pub(super) fn valued(term: Term) -> Term {
    approximated(&term).map_or(term, Term::from)
}

/// The term in a form that the evaluator gives back unchanged.
pub(super) fn veiled(term: Term) -> Term {
    let is_changed = || Term::from(ExpressionTerm::from(valued(term.clone()))) != term;
    match &term {
        Term::Literal(literal) if literal.datatype() != xsd::STRING && is_changed() => {
            let datatype = NamedNode::new_unchecked([VEIL, literal.datatype().as_str()].concat());
            Literal::new_typed_literal(literal.value(), datatype).into()
        }
        _ => term,
    }
}

pub(super) fn is_veiled(expression: &Expression) -> bool {
    matches!(expression, Expression::Literal(literal) if literal.datatype().as_str().starts_with(VEIL))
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

pub(super) fn unveiled(term: Term) -> Term {
    let Term::Literal(literal) = &term else { return term };
    match literal.datatype().as_str().strip_prefix(VEIL) {
        Some(datatype) => Literal::new_typed_literal(literal.value(), NamedNode::new_unchecked(datatype)).into(),
        None => term,
    }
}

/// If a pattern or an expression depends on how literals are spelt, rewrites it to take [`veiled`] terms, and says so.
pub(super) fn keep_spellings(mut node: NodeMut<'_>, wanted: Wanted) -> bool {
    let mut depends = false;
    visit(node.reborrow(), wanted, &mut |expression, wanted| {
        depends |= wanted == Wanted::Term
            && match expression {
                Expression::Variable(_) | Expression::FunctionCall(Function::StrDt, _) => true,
                Expression::Literal(literal) => veiled(literal.clone().into()) != literal.clone().into(),
                _ => false,
            };
    });
    if depends {
        visit(node, wanted, &mut |expression, wanted| match (&mut *expression, wanted) {
            (Expression::Variable(_), Wanted::Value) => *expression = Own::Value.call(vec![expression.clone()]),
            (Expression::Literal(literal), Wanted::Term) => {
                if let Term::Literal(veiled) = veiled(literal.clone().into()) {
                    *literal = veiled;
                }
            }
            (Expression::FunctionCall(function @ Function::StrDt, _), Wanted::Term) => {
                *function = Own::StrDt.function()
            }
            (Expression::FunctionCall(function @ Function::Datatype, _), _) => *function = Own::Datatype.function(),
            _ => {}
        });
    }
    depends
}

/// Gives `each` every expression, after its operands, with what is wanted of it.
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
