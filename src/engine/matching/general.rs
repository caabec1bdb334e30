//! Evaluates a clause that is more than triple patterns and filters, with Oxigraph's evaluator.
//!
//! The clause is first evaluated on the knowledge with the event. A solution that is about a subject of the event
//! counts at once. The others count only if they are new, so the clause is evaluated again on the knowledge alone,
//! restricted to those solutions. It only reads shared data, and must run inside [`budget::run`].

use hashbrown::HashSet;
use indexmap::IndexSet;
use oxigraph::model::{NamedNode, Variable};
use spargebra::algebra::GraphPattern;

use super::clause::Clause;
use super::probes::spine_children;
use crate::engine::budget;
use crate::engine::graph::HashedTerm;
use crate::engine::reasoning::Entailed;
use crate::engine::sparql::walk::{NodeMut, variables_in_scope, wrap};
use crate::engine::sparql::{Evaluator, Row, values};
use crate::model::Result;

struct Solution {
    row: Row,
    is_about_event: bool,
}

/// The solutions that count. `seeds` are what the clause's [probes](super::probes) found; with them, only the solutions
/// whose spine agrees with a seed are searched for.
///
/// If `one_is_enough` is set, the result may stop at the first.
pub fn solutions(
    clause: &Clause,
    seeds: Option<&[Row]>,
    event: &Entailed,
    evaluator: &Evaluator,
    one_is_enough: bool,
) -> Result<Vec<Row>> {
    let view = event.view();
    let is_subject = |term: &HashedTerm| view.find(term).is_some_and(|id| event.is_subject(id));
    let marked = clause.marked(narrowed(clause, seeds), &|iri: &NamedNode| is_subject(&HashedTerm::new(iri.clone())));
    let mut found = Vec::new();
    evaluator.select(marked.query, view, |mut row| {
        let has_mark = row.drain(clause.variables.len()..).any(|mark| mark.is_some());
        let is_about_event = marked.all_count || has_mark || row.iter().flatten().any(is_subject);
        found.push(Solution { row, is_about_event });
        !(one_is_enough && is_about_event)
    })?;
    let mut known = HashSet::new();
    if one_is_enough && found.last().is_some_and(|solution| solution.is_about_event) {
        found.drain(..found.len() - 1);
    }
    let maybe_old: Vec<_> =
        found.iter().filter(|solution| !solution.is_about_event).map(|solution| solution.row.clone()).collect();
    if !maybe_old.is_empty() {
        evaluator.select(clause.selecting(narrowed(clause, Some(&maybe_old))), event.knowledge().view(), |row| {
            known.insert(row);
            true
        })?;
    }
    Ok(found
        .into_iter()
        .filter(|solution| solution.is_about_event || !known.contains(&solution.row))
        .map(|solution| solution.row)
        .collect())
}

fn narrowed(clause: &Clause, seeds: Option<&[Row]>) -> GraphPattern {
    let mut pattern = clause.pattern.clone();
    if let Some(seeds) = seeds {
        narrow(&mut pattern, &clause.variables, seeds);
    }
    pattern
}

/// Joins each basic graph pattern of the spine with the values that the seeds have for its variables. That only removes
/// solutions by their own values, so it commutes with every operator above it on the spine.
fn narrow(pattern: &mut GraphPattern, variables: &[Variable], seeds: &[Row]) {
    if let GraphPattern::Bgp { .. } = pattern {
        let own = variables_in_scope(pattern);
        let positions: Option<Vec<_>> =
            own.iter().map(|variable| variables.iter().position(|other| other == variable)).collect();
        let Some(positions) = positions.filter(|positions| !positions.is_empty()) else { return };
        budget::charge((seeds.len() * positions.len()) as u64);
        let rows = seeds.iter().map(|seed| positions.iter().map(|position| seed[*position].clone()).collect::<Row>());
        let rows: IndexSet<_> = rows.filter(|row| row.iter().all(Option::is_some)).collect();
        return wrap(pattern, |right| GraphPattern::Lateral { left: values(own, rows).into(), right });
    }
    let count = spine_children(pattern);
    for child in NodeMut::Pattern(pattern).children().into_iter().take(count) {
        if let NodeMut::Pattern(child) = child {
            narrow(child, variables, seeds);
        }
    }
}
