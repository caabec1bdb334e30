//! Removes a filter's conditions on the parties, so that it can be sent to a peer without revealing who subscribes.
//!
//! For example, `Make = 'Ferrari' AND Price < consumer.Budget` becomes `Make = 'Ferrari'`. The result passes every
//! record that the original passes. When that cannot be shown, the result is `TRUE`.

use sqlparser::ast::{BinaryOperator, Expr};

use crate::engine::budget;
use crate::engine::filter::lower::{Lowering, ParseContext};
use crate::engine::filter::syntax::{Alias, parse_expression, split_notation};
use crate::engine::filter::tree::Filter;
use crate::model::Result;

const ALWAYS: &str = "TRUE";

/// The operands of a chain of ANDs, from left to right.
fn conjuncts(expression: &Expr) -> Vec<&Expr> {
    let mut stack = vec![expression];
    let mut found = Vec::new();
    while let Some(next) = stack.pop() {
        match next {
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => stack.extend([&**right, &**left]),
            Expr::Nested(inner) => stack.push(inner),
            other => found.push(other),
        }
    }
    found
}

/// Returns the SQL text of the filter without its conditions on the parties, and the filter compiled from that text.
pub fn without_party_conditions(text: &str, context: ParseContext<'_>) -> Result<(String, Filter)> {
    let always = || Ok((ALWAYS.to_owned(), Filter::parse(ALWAYS, context)?));
    let Some(condition) = split_notation(text)?.condition else { return always() };
    let (whole, kept) = parse_expression(condition, context.limits, Alias::Forbidden, |expression, _| {
        let written = conjuncts(expression).into_iter().map(|part| match part {
            Expr::BinaryOp { op: BinaryOperator::Or, .. } => format!("({part})"),
            _ => part.to_string(),
        });
        let reads_no_party = |text: &String| Filter::parse(text, context).is_ok_and(|it| !it.paths.mentions_a_party());
        Ok((
            Lowering::new(context).filter(expression)?,
            written.filter(reads_no_party).collect::<Vec<_>>().join(" AND "),
        ))
    })?;
    // Printing the conjuncts as SQL again, or leaving some out, must not have changed what the rest means.
    let is_sound = |filter: &Filter| {
        format!("{filter:?}") == format!("{whole:?}")
            || budget::run(&mut { context.limits.query_budget }, || whole.implies(filter, None)).is_ok_and(|it| it)
    };
    Filter::parse(&kept, context).ok().filter(is_sound).map_or_else(always, |filter| Ok((kept, filter)))
}
