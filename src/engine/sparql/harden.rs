//! Rewrites a query, so that the evaluator's faults cannot show.

use std::cmp::Ordering;

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Variable};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, OrderExpression};

use super::functions::Own;
use super::numbers::approximated;
use super::ordering::Extreme;
use super::spelling::is_veiled;
use super::walk::{NodeMut, variables_in_scope, wrap};
use super::zones::is_time;

pub(super) fn harden(node: NodeMut<'_>) {
    let mut pacers = 0;
    node.rewrite(&mut |node| match node {
        NodeMut::Expression(expression) => harden_expression(expression),
        NodeMut::Pattern(pattern) => harden_pattern(pattern, &mut pacers),
    });
}

fn take(expression: &mut Expression) -> Expression {
    std::mem::replace(expression, Expression::Coalesce(Vec::new()))
}

fn harden_expression(expression: &mut Expression) {
    match expression {
        // The planner swaps the operands of `+`, and the evaluator cannot add a time to a duration.
        Expression::Add(a, b) => *expression = Own::Add.call(vec![take(a), take(b)]),
        // A decimal result with more than 18 places is an error to the evaluator.
        Expression::Multiply(a, b) => *expression = Own::Multiply.call(vec![take(a), take(b)]),
        Expression::Divide(a, b) => *expression = Own::Divide.call(vec![take(a), take(b)]),
        Expression::Less(..)
        | Expression::LessOrEqual(..)
        | Expression::Greater(..)
        | Expression::GreaterOrEqual(..) => {
            mend_order(expression);
        }
        // The evaluator finds a time with a zone unequal to any without, and cannot subtract them.
        Expression::Equal(a, b) if needs_own_comparison(a, b) => *expression = Own::Equal.call(vec![take(a), take(b)]),
        Expression::In(value, items) if items.iter().any(|item| needs_own_comparison(value, item)) => {
            *expression = equals_any(value, items);
        }
        Expression::Subtract(a, b) if may_be_time(a) && may_be_time(b) => {
            *expression = completed(Expression::Subtract, Own::Subtract, take(a), take(b));
        }
        Expression::Literal(literal) => {
            if let Some(nearest) = approximated(&literal.clone().into()) {
                *literal = nearest;
            }
        }
        Expression::FunctionCall(function, _) => match function {
            Function::Now => *function = Own::Now.function(),
            Function::Regex => *function = Own::Regex.function(),
            Function::Replace => *function = Own::Replace.function(),
            _ => {}
        },
        _ => {}
    }
}

/// The evaluator has no order of booleans, and none of a time with a zone and one without.
/// Most comparisons cannot meet either, and stay as they are.
fn mend_order(comparison: &mut Expression) {
    use Expression::{Greater, GreaterOrEqual, Less, LessOrEqual};
    let (own, lesser, greater) = match comparison {
        Less(a, b) | Greater(b, a) => (Own::Less, a, b),
        LessOrEqual(a, b) | GreaterOrEqual(b, a) => (Own::AtMost, a, b),
        _ => return,
    };
    if (may_be_boolean(lesser) && may_be_boolean(greater)) || needs_own_comparison(lesser, greater) {
        let operator = if matches!(own, Own::Less) { Less } else { LessOrEqual };
        *comparison = completed(operator, own, take(lesser), take(greater));
    }
}

/// `own` gives what the evaluator's `operator` does, and some results where that has none.
fn completed(
    operator: fn(Box<Expression>, Box<Expression>) -> Expression,
    own: Own,
    a: Expression,
    b: Expression,
) -> Expression {
    if [&a, &b].iter().all(|operand| matches!(operand, Expression::Variable(_) | Expression::Literal(_))) {
        // This is common, and the evaluator's own operator is the faster.
        return Expression::Coalesce(vec![operator(a.clone().into(), b.clone().into()), own.call(vec![a, b])]);
    }
    own.call(vec![a, b])
}

/// As a balanced tree, so that a long list is not deep.
fn equals_any(value: &Expression, items: &[Expression]) -> Expression {
    match items.split_at(items.len() / 2) {
        ([], [only]) => Own::Equal.call(vec![value.clone(), only.clone()]),
        (left, right) => Expression::Or(equals_any(value, left).into(), equals_any(value, right).into()),
    }
}

fn needs_own_comparison(a: &Expression, b: &Expression) -> bool {
    (may_be_time(a) && may_be_time(b)) || is_veiled(a) || is_veiled(b)
}

fn may_be_time(expression: &Expression) -> bool {
    match expression {
        Expression::Literal(literal) => is_time(literal),
        Expression::Variable(_) | Expression::Coalesce(_) | Expression::If(..) | Expression::Subtract(..) => true,
        Expression::FunctionCall(function @ Function::Custom(_), _) => {
            [Own::Multiply, Own::Divide, Own::Datatype].iter().all(|own| own.function() != *function)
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
            [Own::Add, Own::Subtract, Own::Multiply, Own::Divide, Own::Now]
                .iter()
                .all(|own| own.function() != *function)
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

fn harden_pattern(pattern: &mut GraphPattern, pacers: &mut usize) {
    match pattern {
        // The evaluator's order over mixed types is not total, on which sorting panics.
        GraphPattern::OrderBy { expression, .. } => {
            for OrderExpression::Asc(key) | OrderExpression::Desc(key) in expression {
                *key = Own::SortKey.call(vec![take(key)]);
            }
        }
        GraphPattern::Group { aggregates, .. } => {
            for (_, aggregate) in aggregates {
                let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { continue };
                match name {
                    AggregateFunction::GroupConcat { separator } => {
                        let separator = Literal::from(separator.clone().unwrap_or_default());
                        // The evaluator joins only what is text already.
                        let text = Expression::FunctionCall(Function::Str, vec![take(expr)]);
                        *expr = Own::Charged.call(vec![text, separator.into()]);
                    }
                    AggregateFunction::Min => *name = AggregateFunction::Custom(Extreme::iri(Ordering::Less)),
                    AggregateFunction::Max => *name = AggregateFunction::Custom(Extreme::iri(Ordering::Greater)),
                    _ => {}
                }
            }
        }
        // Joins are charged for the values that they copy, so a product of empty solutions would be free.
        GraphPattern::Join { left, right }
        | GraphPattern::LeftJoin { left, right, .. }
        | GraphPattern::Lateral { left, right } => {
            for side in [left, right].into_iter().filter(|side| may_repeat_nothing(side)) {
                *pacers += 1;
                let variable = Variable::new_unchecked(format!("pace:{pacers}"));
                wrap(side, |inner| GraphPattern::Extend { inner, variable, expression: Literal::from(true).into() });
            }
        }
        _ => {}
    }
}

/// Whether a pattern might give the empty solution more than once.
fn may_repeat_nothing(pattern: &GraphPattern) -> bool {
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
