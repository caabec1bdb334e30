//! Removes from a filter what it asks of the parties, so that it can be sent to a peer without revealing who asks.
//!
//! For example, `Make = 'Ferrari' AND Price < consumer.Budget` becomes `Make = 'Ferrari'`. The result passes every
//! record that the original passes. When that cannot be shown, the result is `TRUE`.

use sqlparser::ast::{BinaryOperator, Expr};

use super::lower::Lowering;
use super::syntax::{Alias, ParseContext, parsed, parts};
use super::tree::Filter;
use crate::engine::budget;
use crate::model::Result;

const ALWAYS: &str = "TRUE";

/// The operands of a chain of ANDs, from left to right.
fn conjuncts(expression: &Expr) -> Vec<&Expr> {
    let mut open = vec![expression];
    let mut found = Vec::new();
    while let Some(next) = open.pop() {
        match next {
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => open.extend([&**right, &**left]),
            Expr::Nested(inner) => open.push(inner),
            other => found.push(other),
        }
    }
    found
}

/// Returns the SQL text of the filter without its conditions on the parties, and the filter compiled from that text.
pub fn without_party_conditions(text: &str, scope: ParseContext<'_>) -> Result<(String, Filter)> {
    let always = || Ok((ALWAYS.to_owned(), Filter::parse(ALWAYS, scope)?));
    let Some(condition) = parts(text)?.condition else { return always() };
    let (whole, kept) = parsed(condition, scope, Alias::Refused, |expression, _| {
        let written = conjuncts(expression).into_iter().map(|part| match part {
            Expr::BinaryOp { op: BinaryOperator::Or, .. } => format!("({part})"),
            _ => part.to_string(),
        });
        let is_of_the_event = |text: &String| Filter::parse(text, scope).is_ok_and(|it| !it.paths.mentions_a_party());
        Ok((Lowering::filter(expression, scope)?, written.filter(is_of_the_event).collect::<Vec<_>>().join(" AND ")))
    })?;
    // Printing the conjuncts as SQL again, or leaving some out, must not have changed what the rest means.
    let is_sound = |filter: &Filter| {
        format!("{filter:?}") == format!("{whole:?}")
            || budget::run(&mut { scope.limits.query_budget }, || whole.implies(filter, None)).is_ok_and(|it| it)
    };
    Filter::parse(&kept, scope).ok().filter(is_sound).map_or_else(always, |filter| Ok((kept, filter)))
}
