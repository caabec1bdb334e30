//! Rewrites a query to work round the faults of Oxigraph's evaluator.
//!
//! Where a built-in operator would give a wrong answer, panic, or do work that no budget sees, it is replaced with an
//! [`InternalFunction`]. For example, `?a * ?b` becomes `Multiply(?a, ?b)`. Each case below names its fault.
//! Comparisons are replaced only if their operands might meet the fault, since the built-in ones are faster.

use std::cmp::Ordering;

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Variable};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, OrderExpression};

use super::internal_function::InternalFunction;
use super::numbers::approximated;
use super::ordering::MinMax;
use super::spelling::is_masked;
use super::time_zones::is_time;
use super::walk::{NodeMut, variables_in_scope, wrap};

/// Rewrites a pattern or an expression in place. It must run after [`keep_spellings`](super::spelling::keep_spellings).
pub(super) fn apply_workarounds(node: NodeMut<'_>) {
    let mut markers = 0;
    node.rewrite(&mut |node| match node {
        NodeMut::Expression(expression) => rewrite_expression(expression),
        NodeMut::Pattern(pattern) => rewrite_pattern(pattern, &mut markers),
    });
}

fn take(expression: &mut Expression) -> Expression {
    std::mem::replace(expression, Expression::Coalesce(Vec::new()))
}

fn rewrite_expression(expression: &mut Expression) {
    match expression {
        // The planner swaps the operands of `+`, and the evaluator cannot add a time to a duration.
        Expression::Add(a, b) => *expression = InternalFunction::Add.call(vec![take(a), take(b)]),
        // A decimal result with more than 18 places is an error to the evaluator.
        Expression::Multiply(a, b) => *expression = InternalFunction::Multiply.call(vec![take(a), take(b)]),
        Expression::Divide(a, b) => *expression = InternalFunction::Divide.call(vec![take(a), take(b)]),
        Expression::Less(..)
        | Expression::LessOrEqual(..)
        | Expression::Greater(..)
        | Expression::GreaterOrEqual(..) => {
            rewrite_ordering(expression);
        }
        // The evaluator finds a time with a zone unequal to any without, and cannot subtract them.
        Expression::Equal(a, b) if needs_internal_comparison(a, b) => {
            *expression = InternalFunction::Equal.call(vec![take(a), take(b)])
        }
        Expression::In(value, items) if items.iter().any(|item| needs_internal_comparison(value, item)) => {
            *expression = equals_any(value, items);
        }
        Expression::Subtract(a, b) if may_be_time(a) && may_be_time(b) => {
            *expression = with_fallback(Expression::Subtract, InternalFunction::Subtract, take(a), take(b));
        }
        Expression::Literal(literal) => {
            if let Some(nearest) = approximated(&literal.clone().into()) {
                *literal = nearest;
            }
        }
        Expression::FunctionCall(function, _) => match function {
            Function::Now => *function = InternalFunction::Now.function(),
            Function::Regex => *function = InternalFunction::Regex.function(),
            Function::Replace => *function = InternalFunction::Replace.function(),
            _ => {}
        },
        _ => {}
    }
}

/// The evaluator cannot order two booleans, nor a time with a zone and one without. Most comparisons cannot meet either
/// case, and stay as they are.
fn rewrite_ordering(comparison: &mut Expression) {
    use Expression::{Greater, GreaterOrEqual, Less, LessOrEqual};
    let is_strict = matches!(comparison, Less(..) | Greater(..));
    let (Less(lesser, greater)
    | Greater(greater, lesser)
    | LessOrEqual(lesser, greater)
    | GreaterOrEqual(greater, lesser)) = comparison
    else {
        return;
    };
    if (may_be_boolean(lesser) && may_be_boolean(greater)) || needs_internal_comparison(lesser, greater) {
        *comparison = match is_strict {
            true => with_fallback(Less, InternalFunction::Less, take(lesser), take(greater)),
            false => with_fallback(LessOrEqual, InternalFunction::AtMost, take(lesser), take(greater)),
        };
    }
}

/// An expression that gives what the evaluator's `operator` gives, and what `fallback` gives where that is an error.
/// `fallback` must agree with the operator wherever that has a result.
fn with_fallback(
    operator: fn(Box<Expression>, Box<Expression>) -> Expression,
    fallback: InternalFunction,
    a: Expression,
    b: Expression,
) -> Expression {
    if [&a, &b].iter().all(|operand| matches!(operand, Expression::Variable(_) | Expression::Literal(_))) {
        // Simple operands are common and cheap to evaluate twice, so the faster built-in operator is tried first.
        return Expression::Coalesce(vec![operator(a.clone().into(), b.clone().into()), fallback.call(vec![a, b])]);
    }
    fallback.call(vec![a, b])
}

/// `IN` as a balanced tree of `||`, so that a long list does not make a deep tree.
fn equals_any(value: &Expression, items: &[Expression]) -> Expression {
    match items.split_at(items.len() / 2) {
        ([], [only]) => InternalFunction::Equal.call(vec![value.clone(), only.clone()]),
        (left, right) => Expression::Or(equals_any(value, left).into(), equals_any(value, right).into()),
    }
}

fn needs_internal_comparison(a: &Expression, b: &Expression) -> bool {
    (may_be_time(a) && may_be_time(b)) || is_masked(a) || is_masked(b)
}

fn may_be_time(expression: &Expression) -> bool {
    match expression {
        Expression::Literal(literal) => is_time(literal),
        Expression::Variable(_) | Expression::Coalesce(_) | Expression::If(..) | Expression::Subtract(..) => true,
        Expression::FunctionCall(function @ Function::Custom(_), _) => {
            [InternalFunction::Multiply, InternalFunction::Divide, InternalFunction::Datatype]
                .iter()
                .all(|internal| internal.function() != *function)
        }
        Expression::FunctionCall(function, _) => matches!(function, Function::StrDt | Function::Adjust),
        _ => false,
    }
}

fn may_be_boolean(expression: &Expression) -> bool {
    use Function::*;
    match expression {
        Expression::Literal(literal) => literal.datatype() == xsd::BOOLEAN,
        Expression::NamedNode(_) | Expression::Subtract(..) | Expression::UnaryPlus(_) | Expression::UnaryMinus(_) => {
            false
        }
        Expression::FunctionCall(function @ Custom(_), _) => {
            use InternalFunction::{Add, Divide, Multiply, Now, Subtract};
            [Add, Subtract, Multiply, Divide, Now].iter().all(|internal| internal.function() != *function)
        }
        Expression::FunctionCall(function, _) => {
            matches!(
                function,
                IsIri | IsBlank | IsLiteral | IsNumeric | LangMatches | Contains | StrStarts | StrEnds | StrDt
            )
        }
        _ => true,
    }
}

/// `markers` counts the marker variables that were added, so that each gets a new name.
fn rewrite_pattern(pattern: &mut GraphPattern, markers: &mut usize) {
    match pattern {
        // The evaluator's order over mixed types is not total, which makes sorting panic.
        GraphPattern::OrderBy { expression, .. } => {
            for OrderExpression::Asc(key) | OrderExpression::Desc(key) in expression {
                *key = InternalFunction::SortKey.call(vec![take(key)]);
            }
        }
        GraphPattern::Group { aggregates, .. } => {
            for (_, aggregate) in aggregates {
                let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { continue };
                match name {
                    AggregateFunction::GroupConcat { separator } => {
                        let separator = Literal::from(separator.clone().unwrap_or_default());
                        // The evaluator concatenates only what is text already.
                        let text = Expression::FunctionCall(Function::Str, vec![take(expr)]);
                        *expr = InternalFunction::Charged.call(vec![text, separator.into()]);
                    }
                    AggregateFunction::Min => *name = AggregateFunction::Custom(MinMax::iri(Ordering::Less)),
                    AggregateFunction::Max => *name = AggregateFunction::Custom(MinMax::iri(Ordering::Greater)),
                    _ => {}
                }
            }
        }
        // Joins are charged for the values that they copy, so a product of empty solutions would be free. A marker
        // variable gives each solution a value to copy.
        GraphPattern::Join { left, right }
        | GraphPattern::LeftJoin { left, right, .. }
        | GraphPattern::Lateral { left, right } => {
            for side in [left, right].into_iter().filter(|side| may_repeat_empty_solution(side)) {
                *markers += 1;
                let variable = Variable::new_unchecked(format!("pace:{markers}"));
                wrap(side, |inner| GraphPattern::Extend { inner, variable, expression: Literal::from(true).into() });
            }
        }
        _ => {}
    }
}

/// Whether a pattern might give the empty solution more than once.
fn may_repeat_empty_solution(pattern: &GraphPattern) -> bool {
    use GraphPattern::*;
    fn binds(pattern: &GraphPattern) -> bool {
        match pattern {
            Bgp { .. } | Path { .. } => !variables_in_scope(pattern).is_empty(),
            Values { bindings, .. } => bindings.iter().all(|row| row.iter().any(Option::is_some)),
            Union { left, right } => binds(left) && binds(right),
            Join { left, right } => binds(left) || binds(right),
            LeftJoin { left: inner, .. } | Minus { left: inner, .. } | Filter { inner, .. } | Extend { inner, .. } => {
                binds(inner)
            }
            _ => false,
        }
    }
    !matches!(pattern, Bgp { .. } | Join { .. } | LeftJoin { .. }) && !binds(pattern)
}
