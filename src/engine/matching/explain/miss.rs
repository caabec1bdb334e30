//! Explains a query that did not match, by showing the nearest that it comes to a solution about the event.
//!
//! Each attempt binds one variable to the event's subjects. It then applies the parts of the query one at a time, and
//! sets aside any part that would leave no solution. The attempt in which the most parts hold is shown, and the parts
//! that it set aside are the reasons for the miss.

use std::cmp::Reverse;

use indexmap::IndexSet;
use oxigraph::model::Variable;
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::TermPattern;

use super::{ClauseExplainer, ConditionText, Solutions};
use crate::engine::graph::HashedTerm;
use crate::engine::matching::clause::{constant_subjects, terms_of};
use crate::engine::matching::conditions::conjuncts;
use crate::engine::sparql::walk::{Node, variables_in_scope};
use crate::model::{Ground, ProofStep, Result};

/// How many variables are tried as the start of an attempt.
const MAX_STARTS: usize = 12;
/// How many solutions an attempt carries from one part to the next.
const MAX_ROWS: usize = 20_000;

/// One operation that a clause applies to the solutions so far.
enum Part<'a> {
    /// One triple pattern or path, or a group that is joined as a whole.
    Join(GraphPattern),
    Optional(&'a GraphPattern, &'a Option<Expression>),
    Minus(&'a GraphPattern),
    Bind(&'a Variable, &'a Expression),
    Filter(&'a Expression),
}

/// Flattens a pattern into its operations, in the order of evaluation.
fn parts(pattern: &GraphPattern) -> Vec<Part<'_>> {
    use GraphPattern::*;
    let (before, own) = match pattern {
        Bgp { patterns } => return patterns.iter().map(|it| Part::Join(Bgp { patterns: vec![it.clone()] })).collect(),
        Join { left, right } => {
            let own = Some(parts(right)).filter(|own| own.iter().all(|part| matches!(part, Part::Join(_))));
            (left, own.unwrap_or_else(|| vec![Part::Join(GraphPattern::clone(right))]))
        }
        LeftJoin { left, right, expression } => (left, vec![Part::Optional(right, expression)]),
        Minus { left, right } => (left, vec![Part::Minus(right)]),
        Extend { inner, variable, expression } => (inner, vec![Part::Bind(variable, expression)]),
        Filter { inner, expr } => (inner, conjuncts(expr).into_iter().map(Part::Filter).collect()),
        other => return vec![Part::Join(other.clone())],
    };
    parts(before).into_iter().chain(own).collect()
}

impl Part<'_> {
    fn applied_to(&self, given: &Solutions) -> GraphPattern {
        let left = given.pattern();
        match *self {
            Self::Join(ref pattern) => given.joined(pattern),
            Self::Optional(right, expression) => {
                GraphPattern::LeftJoin { left, right: right.clone().into(), expression: expression.clone() }
            }
            Self::Minus(right) => GraphPattern::Minus { left, right: right.clone().into() },
            Self::Bind(variable, expression) => {
                GraphPattern::Extend { inner: left, variable: variable.clone(), expression: expression.clone() }
            }
            Self::Filter(expr) => GraphPattern::Filter { expr: expr.clone(), inner: left },
        }
    }
}

struct Attempt {
    /// The solutions of the parts that held. There is always at least one.
    solutions: Solutions,
    /// The indices of the parts that held.
    held: Vec<usize>,
    /// The indices of the parts that were set aside.
    failed: Vec<usize>,
}

impl ClauseExplainer<'_, '_> {
    pub(super) fn explain_miss(&mut self) -> Result<ProofStep> {
        let clause = self.clause;
        let parts = parts(&clause.pattern);
        let attempts = self.starts().into_iter().map(|start| self.attempt(&parts, start));
        let nearest = attempts
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .min_by_key(|it| (Reverse(it.held.len()), it.failed.len()));
        let step = ProofStep::new(Ground::Pattern, "the query has no solution that the event bears on", false);
        Ok(match nearest {
            Some(attempt) if !attempt.failed.is_empty() => step.with_premises(self.steps_of_attempt(&parts, &attempt)?),
            _ if self.solve(clause.pattern.clone(), 1)?.rows.is_empty() => step.with_reason("the query has no solution"),
            _ => step.with_reason("each solution of the query is in the background knowledge already, and none is about a subject of the event"),
        })
    }

    /// The solutions from which attempts start. Variables that are used as subjects are tried first.
    fn starts(&self) -> Vec<Solutions> {
        let event = self.prover.event;
        let pattern = &self.clause.pattern;
        let view = event.view();
        let subjects: IndexSet<_> =
            event.stated().iter().map(|[subject, ..]| *subject).chain(view.top_subjects()).collect();
        let rows: Vec<_> = subjects.iter().take(MAX_ROWS).map(|id| vec![Some(view.hashed(*id).clone())]).collect();
        let mut as_subjects = Vec::new();
        let mut as_objects = Vec::new();
        let mut is_named = false;
        for part in Node::Pattern(pattern).patterns() {
            let links = match part {
                GraphPattern::Bgp { patterns } => patterns.iter().map(|it| [&it.subject, &it.object]).collect(),
                GraphPattern::Path { subject, object, .. } => vec![[subject, object]],
                _ => Vec::new(),
            };
            for [subject, object] in links {
                as_subjects.push(subject);
                as_objects.push(object);
            }
            is_named |= constant_subjects(part).next().is_some();
        }
        let variables = as_subjects.into_iter().chain(as_objects).filter_map(|end| match end {
            TermPattern::Variable(variable) if self.clause.variables.contains(variable) => Some(variable),
            _ => None,
        });
        let variables = variables.collect::<IndexSet<_>>().into_iter().take(MAX_STARTS).filter(|_| !rows.is_empty());
        let starts = variables.map(|it| Solutions { variables: vec![it.clone()], rows: rows.clone() });
        starts.chain(is_named.then(Solutions::unit)).collect()
    }

    fn attempt(&self, parts: &[Part<'_>], start: Solutions) -> Result<Attempt> {
        let mut attempt = Attempt { solutions: start, held: Vec::new(), failed: Vec::new() };
        let mut remaining: Vec<_> = (0..parts.len()).collect();
        let lacks_a_join =
            |attempt: &Attempt| attempt.failed.iter().any(|index| matches!(parts[*index], Part::Join(_)));
        while !remaining.is_empty() {
            // Joins commute, so prefer one that is connected to what is bound. An unconnected join would say nothing
            // about the event.
            let mut joins =
                remaining.iter().map_while(|index| if let Part::Join(it) = &parts[*index] { Some(it) } else { None });
            let next = match joins.position(|pattern| self.is_connected(pattern, &attempt.solutions)) {
                Some(next) => next,
                None if lacks_a_join(&attempt) => break,
                None => 0,
            };
            let index = remaining.remove(next);
            match self.solve(parts[index].applied_to(&attempt.solutions), MAX_ROWS)? {
                none if none.rows.is_empty() => attempt.failed.push(index),
                solutions => {
                    attempt.solutions = solutions;
                    attempt.held.push(index);
                }
            }
        }
        Ok(attempt)
    }

    /// Whether the pattern shares a variable with `given`, or has a subject of the event as a constant subject.
    fn is_connected(&self, pattern: &GraphPattern, given: &Solutions) -> bool {
        let event = self.prover.event;
        let is_subject = |iri: HashedTerm| event.view().find(&iri).is_some_and(|id| event.is_subject(id));
        variables_in_scope(pattern).iter().any(|variable| given.variables.contains(variable))
            || constant_subjects(pattern).any(|iri| is_subject(HashedTerm::new(iri.clone())))
    }

    fn steps_of_attempt(
        &mut self,
        parts: &[Part<'_>],
        Attempt { solutions, held, failed }: &Attempt,
    ) -> Result<Vec<ProofStep>> {
        let mut steps = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            match part {
                _ if failed.contains(&index) => steps.push(self.failure(part, solutions)?),
                Part::Join(pattern) if held.contains(&index) => steps.extend(self.steps_of(pattern, solutions)?),
                Part::Filter(condition) if held.contains(&index) => {
                    steps.push(self.step_of_condition(condition, solutions)?)
                }
                _ => {}
            }
        }
        Ok(steps)
    }

    /// Explains a part that leaves none of the `given` solutions.
    fn failure(&mut self, part: &Part<'_>, given: &Solutions) -> Result<ProofStep> {
        let failed = |kind, statement: String| ProofStep::new(kind, statement, false);
        Ok(match part {
            Part::Join(GraphPattern::Bgp { patterns }) if patterns.len() == 1 => {
                let terms = terms_of(&patterns[0]);
                let statement = self.display_triple(&terms[0], &self.display_term(&terms[1], given), &terms[2], given);
                let query = terms.each_ref().map(|term| self.find(term, given));
                self.prover.explain_missing(statement, query)
            }
            Part::Join(GraphPattern::Path { subject, path, object }) => {
                let statement = self.display_triple(subject, &self.display(path), object, given);
                failed(Ground::Pattern, statement.clone())
                    .with_reason(format!("the path `{statement}` has no solution"))
            }
            Part::Join(GraphPattern::Union { left, right }) => {
                let branches = [self.branch(left, given)?, self.branch(right, given)?];
                failed(Ground::Pattern, "no branch of the UNION has a solution".to_owned())
                    .with_premises(branches.into())
            }
            Part::Join(
                group @ (GraphPattern::Filter { .. } | GraphPattern::LeftJoin { .. } | GraphPattern::Minus { .. }),
            ) => self.branch(group, given)?,
            Part::Join(other) => {
                let statement = format!("{{ {} }}", self.display(other));
                let values = self
                    .display_bindings(variables_in_scope(other).iter().filter(|it| given.value(it).is_some()), given);
                let with = if values.is_empty() { "" } else { " with " };
                failed(Ground::Pattern, statement.clone())
                    .with_reason(format!("`{statement}` has no solution{with}{values}"))
            }
            Part::Minus(pattern) => {
                let statement = format!("MINUS {{ {} }}", self.display(pattern));
                let step = failed(Ground::Condition, statement.clone())
                    .with_reason(format!("`{statement}` takes the solution away"));
                step.with_premises(self.counterexample(pattern, given)?)
            }
            Part::Filter(condition) => {
                let ConditionText { text, values } = self.display_condition(condition, given);
                let against = match condition {
                    Expression::Not(inner) => match &**inner {
                        Expression::Exists(pattern) => self.counterexample(pattern, given)?,
                        _ => Vec::new(),
                    },
                    _ => Vec::new(),
                };
                let step = failed(Ground::Condition, format!("{text}{values}"));
                step.with_reason(format!("`{text}` does not hold{values}")).with_premises(against)
            }
            // OPTIONAL and BIND keep every solution, so they are not expected to fail.
            Part::Optional(..) | Part::Bind(..) => failed(Ground::Pattern, "the query has no solution".to_owned()),
        })
    }

    /// Explains a nested group that has no solution compatible with `given`.
    fn branch(&mut self, group: &GraphPattern, given: &Solutions) -> Result<ProofStep> {
        let parts = parts(group);
        let attempt = self.attempt(&parts, given.first_within(&variables_in_scope(group)))?;
        let step = ProofStep::new(Ground::Pattern, format!("{{ {} }}", self.display(group)), false);
        Ok(match attempt.failed.is_empty() {
            true => step.clone().with_reason(format!("`{}` has no solution that fits the rest", step.statement)),
            false => step.with_premises(self.steps_of_attempt(&parts, &attempt)?),
        })
    }
}
