//! A filter without what it asks of the parties, as SQL. It lets through all that the filter does, and tells nothing of who asks.

use sqlparser::ast::{BinaryOperator, Expr};

use super::lower::Lowering;
use super::syntax::{Alias, ParseContext, parsed, parts};
use super::tree::Filter;
use crate::engine::budget;
use crate::model::Result;

const ALWAYS: &str = "TRUE";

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

/// The text, and what it compiles to.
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
    // Writing it out, or leaving a part out, must not have changed what the rest means.
    let is_sound = |filter: &Filter| {
        format!("{filter:?}") == format!("{whole:?}")
            || budget::run(&mut { scope.limits.query_budget }, || whole.implies(filter, None)).is_ok_and(|it| it)
    };
    Filter::parse(&kept, scope).ok().filter(is_sound).map_or_else(always, |filter| Ok((kept, filter)))
}
