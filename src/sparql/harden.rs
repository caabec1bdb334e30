//! Rewrites a query, without changing its meaning, so that the evaluator's faults cannot show.

use oxigraph::model::{Literal, Variable};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, OrderExpression};

use super::functions::Own;
use super::numbers::approximated;
use super::walk::{NodeMut, variables_in_scope, wrap};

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
                if let AggregateExpression::FunctionCall {
                    name: AggregateFunction::GroupConcat { separator },
                    expr,
                    ..
                } = aggregate
                {
                    let separator = Literal::from(separator.clone().unwrap_or_default());
                    // The evaluator joins only what is text already.
                    let text = Expression::FunctionCall(Function::Str, vec![take(expr)]);
                    *expr = Own::Charged.call(vec![text, separator.into()]);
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
