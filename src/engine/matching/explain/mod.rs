//! Explains why a query matches an event ([`solution`]), or how near it comes ([`miss`]).
//!
//! The index keeps no record of its reasons, so the query is parsed again and evaluated piece by piece. All state is
//! local to the call, which must run inside [`budget::run`](crate::engine::budget::run).

mod miss;
mod paths;
mod solution;

use std::sync::Arc;

use indexmap::IndexSet;
use oxigraph::model::Variable;
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::TermPattern;

use super::clause::Clause;
use super::conditions::variables;
use super::entry::IndexEntry;
use super::query::CompiledQuery;
use super::search::search_alone;
use super::{general, matcher};
use crate::engine::graph::{HashedTerm, View};
use crate::engine::reasoning::Prover;
use crate::engine::sparql::walk::variables_in_scope;
use crate::engine::sparql::{Evaluator, Row, values};
use crate::model::{Ground, Key, Limits, Owner, ProofStep, Result};

/// Twice the stack of [other walks](super::with_large_stack), as an explanation evaluates parts of the query from deep
/// inside a walk.
const STACK: usize = 8 << 20;

/// Some solutions of a part of the query.
#[derive(Clone, Default)]
struct Solutions {
    variables: Vec<Variable>,
    rows: Vec<Row>,
}

impl Solutions {
    /// The single solution that binds nothing, which is the identity of a join.
    fn unit() -> Self {
        Self { variables: Vec::new(), rows: vec![Row::new()] }
    }

    /// The variable's value in the first solution.
    fn value(&self, variable: &Variable) -> Option<&HashedTerm> {
        self.rows.first()?[self.variables.iter().position(|other| other == variable)?].as_ref()
    }

    fn resolve(&self, term: &TermPattern) -> Option<HashedTerm> {
        match term {
            TermPattern::NamedNode(iri) => Some(HashedTerm::new(iri.clone())),
            TermPattern::Literal(literal) => Some(HashedTerm::new(literal.clone())),
            TermPattern::Variable(variable) => self.value(variable).cloned(),
            TermPattern::BlankNode(_) => None,
        }
    }

    /// The first solution alone, projected onto `variables`.
    fn first_within(&self, variables: &[Variable]) -> Self {
        let bound = variables.iter().filter_map(|it| Some((it.clone(), Some(self.value(it)?.clone()))));
        let (variables, row) = bound.unzip();
        Self { variables, rows: vec![row] }
    }

    /// The solutions as a VALUES block.
    fn pattern(&self) -> Box<GraphPattern> {
        values(self.variables.clone(), self.rows.clone()).into()
    }

    fn joined(&self, other: &GraphPattern) -> GraphPattern {
        let left = self.pattern();
        let right = other.clone().into();
        match other {
            GraphPattern::Bgp { .. } | GraphPattern::Path { .. } => GraphPattern::Lateral { left, right },
            _ => GraphPattern::Join { left, right },
        }
    }
}

/// A condition, printed for a proof step.
struct ConditionText {
    /// As in `FILTER(?a > 2)`.
    text: String,
    /// As in `, with ?a = 1`. Empty if the condition has no variables.
    values: String,
}

/// Builds the proof steps for one clause and one event.
struct ClauseExplainer<'a, 'p> {
    clause: &'a Clause,
    prover: &'a mut Prover<'p>,
}

fn solve(
    clause: &Clause,
    pattern: GraphPattern,
    view: View<'_>,
    evaluator: &Evaluator,
    max_rows: usize,
) -> Result<Solutions> {
    let variables = variables_in_scope(&pattern);
    let mut rows = IndexSet::new();
    evaluator.select(clause.selecting_only(pattern, &variables), view, |row| {
        rows.insert(row);
        rows.len() < max_rows
    })?;
    Ok(Solutions { variables, rows: rows.into_iter().collect() })
}

impl ClauseExplainer<'_, '_> {
    fn solve(&self, pattern: GraphPattern, max_rows: usize) -> Result<Solutions> {
        solve(self.clause, pattern, self.prover.event.view(), &self.prover.evaluator, max_rows)
    }

    /// A solution that makes the event match, found in the same way as the index would find it.
    fn counting_solution(&self, owner: &Owner) -> Result<Option<Solutions>> {
        let event = self.prover.event;
        let evaluator = &self.prover.evaluator;
        let seeds = CompiledQuery::probes_only(self.clause).map(Arc::new).map(|query| {
            let mut seeds = Vec::new();
            let entry = IndexEntry::unscoped(Key::default(), owner, query);
            for (instance, _) in (0..).zip(&entry.query.instances) {
                search_alone(&entry, instance, event, |posting, bindings| {
                    !matcher::record_solution(posting, bindings, &mut seeds, event, evaluator)
                });
            }
            seeds
        });
        if seeds.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let row = general::solutions(self.clause, seeds.as_deref(), event, evaluator, true)?.into_iter().next();
        Ok(row.map(|row| Solutions { variables: self.clause.variables.clone(), rows: vec![row] }))
    }

    fn display(&self, written: impl ToString) -> String {
        self.prover.names.abbreviate(Clause::as_written(&written.to_string()))
    }

    /// Prints a term, or its value in the first solution if it is a bound variable.
    fn display_term(&self, term: &TermPattern, given: &Solutions) -> String {
        given.resolve(term).map_or_else(|| self.display(term), |value| self.prover.names.term(value.term()))
    }

    /// Prints the variables' values, as in `?a = 1, ?b = 2`.
    fn display_bindings<'v>(&self, of: impl IntoIterator<Item = &'v Variable>, given: &Solutions) -> String {
        let each = of.into_iter().collect::<IndexSet<_>>().into_iter().take(20).map(|it| match given.value(it) {
            Some(value) => format!("{} = {}", self.display(it), self.prover.names.term(value.term())),
            None => format!("{} unbound", self.display(it)),
        });
        each.collect::<Vec<_>>().join(", ")
    }

    /// Prints a condition, and the values of its variables.
    fn display_condition(&self, condition: &Expression, given: &Solutions) -> ConditionText {
        let text = self.display(condition);
        let text = if text.starts_with('(') { format!("FILTER{text}") } else { format!("FILTER({text})") };
        let values = self.display_bindings(variables(condition), given);
        ConditionText { text, values: if values.is_empty() { values } else { format!(", with {values}") } }
    }
}

/// Explains a query on the prover's event. The step holds if the WHERE clause has a solution that counts.
pub fn explain(query: &str, owner: &Owner, prover: &mut Prover<'_>, limits: &Limits) -> Result<ProofStep> {
    stacker::maybe_grow(STACK, STACK, || {
        let (clause, _) = Clause::parse(query, limits)?;
        let mut explainer = ClauseExplainer { clause: &clause, prover };
        let Some(solution) = explainer.counting_solution(owner)? else { return explainer.explain_miss() };
        let bound = explainer.display_bindings(clause.named(), &solution);
        let statement = format!("the query has a solution{}{bound}", if bound.is_empty() { "" } else { ": " });
        let because = explainer.steps_of(&clause.pattern, &solution)?;
        Ok(ProofStep::new(Ground::Pattern, &statement, true).with_reason(statement).with_premises(because))
    })
}

/// Whether a query's WHERE clause has a solution in the knowledge alone.
pub fn holds_without_event(query: &str, knowledge: View<'_>, evaluator: &Evaluator, limits: &Limits) -> Result<bool> {
    stacker::maybe_grow(STACK, STACK, || {
        let (clause, _) = Clause::parse(query, limits)?;
        let found = solve(&clause, clause.pattern.clone(), knowledge, evaluator, 1)?;
        Ok(!found.rows.is_empty())
    })
}
