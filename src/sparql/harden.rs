//! Rewrites a query, without changing its meaning, so that the evaluator's faults cannot show.

use oxigraph::model::vocab::xsd;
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
        Expression::Less(..)
        | Expression::LessOrEqual(..)
        | Expression::Greater(..)
        | Expression::GreaterOrEqual(..) => {
            order_booleans(expression);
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

/// The evaluator has no order of booleans. Most comparisons cannot meet two, and stay as they are.
fn order_booleans(comparison: &mut Expression) {
    use Expression::{Greater, GreaterOrEqual, Less, LessOrEqual, Variable};
    let (own, lesser, greater) = match comparison {
        Less(a, b) | Greater(b, a) => (Own::Less, &mut **a, &mut **b),
        LessOrEqual(a, b) | GreaterOrEqual(b, a) => (Own::AtMost, &mut **a, &mut **b),
        _ => return,
    };
    if matches!((&*lesser, &*greater), (Variable(_), Variable(_))) {
        // This is common, and the evaluator's own operator is the faster.
        let mended = own.call(vec![lesser.clone(), greater.clone()]);
        *comparison = Expression::Coalesce(vec![take(comparison), mended]);
    } else if may_be_boolean(lesser) && may_be_boolean(greater) {
        *comparison = own.call(vec![take(lesser), take(greater)]);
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
            [Own::Add, Own::Multiply, Own::Divide, Own::Now].iter().all(|own| own.function() != *function)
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

#[cfg(test)]
mod tests {
    use crate::graph::Layer;
    use crate::model::{Limits, now};
    use crate::sparql::{Evaluator, parse};

    #[test]
    fn false_is_less_than_true_and_other_values_compare_as_before() {
        for (comparison, expected) in [
            ("false < true", Some(true)),
            ("?no < ?yes", Some(true)),
            ("?no >= ?yes", Some(false)),
            ("?yes > false", Some(true)),
            ("?yes < ?yes", Some(false)),
            ("?yes <= true", Some(true)),
            ("(1 < 2) > isBlank(?one)", Some(true)),
            ("?one < ?two", Some(true)),
            ("COALESCE(?one) >= ?two", Some(false)),
            ("?yes < ?two", None),
            ("?one < true", None),
        ] {
            let text = format!(
                "SELECT ?it {{ VALUES (?no ?yes ?one ?two) {{ (false true 1 2) }} BIND({comparison} AS ?it) }}"
            );
            let (query, mut found) = (parse(&text, &Limits::DEFAULT).unwrap(), Vec::new());
            let selected = Evaluator::at(now()).select(query, Layer::bottom().view(), |row| {
                found.push(row[0].as_ref().map(|value| value.term().to_string().starts_with("\"true")));
                true
            });
            selected.unwrap();
            assert_eq!(found, [expected], "{comparison}");
        }
    }
}
