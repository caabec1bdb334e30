//! Explains a solution, by listing the triples and conditions that it rests on.

use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{TermPattern, TriplePattern};

use super::{ClauseExplainer, ConditionText, Solutions, paths};
use crate::engine::graph::TermId;
use crate::engine::matching::clause::terms_of;
use crate::engine::matching::conditions::conjuncts;
use crate::engine::sparql::walk::variables_in_scope;
use crate::model::{Ground, ProofStep, Result};

impl ClauseExplainer<'_, '_> {
    /// The id of a term, or of a variable's value. `None` if the variable is not bound, and `Some(None)` if the value
    /// is not in the graph.
    pub(super) fn find(&self, term: &TermPattern, given: &Solutions) -> Option<Option<TermId>> {
        given.resolve(term).map(|term| self.prover.event.find(&term))
    }

    /// Prints a triple pattern or a path, with the values of its bound variables filled in.
    pub(super) fn display_triple(
        &self,
        subject: &TermPattern,
        verb: &str,
        object: &TermPattern,
        given: &Solutions,
    ) -> String {
        let verb = if verb == "rdf:type" { "a" } else { verb };
        format!("{} {verb} {}", self.display_term(subject, given), self.display_term(object, given))
    }

    /// The proof steps for the first row of `solution`, which must be a solution of the pattern.
    pub(super) fn steps_of(&mut self, pattern: &GraphPattern, solution: &Solutions) -> Result<Vec<ProofStep>> {
        use GraphPattern::*;
        let then = |mut steps: Vec<ProofStep>, statement: String| {
            steps.push(ProofStep::new(Ground::Condition, statement, true));
            steps
        };
        Ok(match pattern {
            Bgp { patterns } => patterns.iter().map(|triple| self.step_of_triple(triple, solution)).collect(),
            Path { subject, path, object } => {
                let ends = [subject, object].map(|end| self.find(end, solution).flatten());
                let links = ends[0]
                    .zip(ends[1])
                    .and_then(|(from, to)| paths::between(path, from, to, self.prover.event.view()));
                let because = links.into_iter().flatten().map(|link| self.prover.prove(link)).collect();
                let statement = self.display_triple(subject, &self.display(path), object, solution);
                vec![ProofStep::new(Ground::Pattern, statement, true).with_premises(because)]
            }
            Join { left, right } | Lateral { left, right } => {
                [self.steps_of(left, solution)?, self.steps_of(right, solution)?].concat()
            }
            Union { left, right } => match self.steps_if_any(left, solution)? {
                Some(steps) => steps,
                None => self.steps_if_any(right, solution)?.unwrap_or_default(),
            },
            LeftJoin { left, right, .. } => {
                let steps = self.steps_of(left, solution)?;
                let needed = variables_in_scope(left);
                let is_bound =
                    variables_in_scope(right).iter().any(|it| !needed.contains(it) && solution.value(it).is_some());
                [steps, if is_bound { self.steps_if_any(right, solution)?.unwrap_or_default() } else { Vec::new() }]
                    .concat()
            }
            Minus { left, right } => then(
                self.steps_of(left, solution)?,
                format!("MINUS {{ {} }} does not take it away", self.display(right)),
            ),
            Filter { expr, inner } => {
                let mut steps = self.steps_of(inner, solution)?;
                for condition in conjuncts(expr) {
                    steps.push(self.step_of_condition(condition, solution)?);
                }
                steps
            }
            Extend { inner, variable, expression } => {
                let statement = format!(
                    "BIND({} AS {}) gives {}",
                    self.display(expression),
                    self.display(variable),
                    self.display_bindings([variable], solution)
                );
                then(self.steps_of(inner, solution)?, statement)
            }
            // A subquery's solution does not show its inner variables, so they are searched for again.
            Project { inner, variables } | Group { inner, variables, .. } => {
                self.steps_if_any(inner, &solution.first_within(variables))?.unwrap_or_default()
            }
            Distinct { inner } | Reduced { inner } | Slice { inner, .. } | OrderBy { inner, .. } => {
                self.steps_of(inner, solution)?
            }
            Values { .. } | Graph { .. } | Service { .. } => Vec::new(),
        })
    }

    /// The proof steps for a solution of the pattern that is compatible with `given`, if there is one.
    fn steps_if_any(&mut self, pattern: &GraphPattern, given: &Solutions) -> Result<Option<Vec<ProofStep>>> {
        let found = self.solve(given.first_within(&variables_in_scope(pattern)).joined(pattern), 1)?;
        (!found.rows.is_empty()).then(|| self.steps_of(pattern, &found)).transpose()
    }

    fn step_of_triple(&mut self, pattern: &TriplePattern, solution: &Solutions) -> ProofStep {
        let terms = terms_of(pattern);
        match terms.each_ref().map(|term| self.find(term, solution).flatten()) {
            [Some(s), Some(p), Some(o)] if self.prover.event.view().contains([s, p, o]) => self.prover.prove([s, p, o]),
            _ => {
                let statement =
                    self.display_triple(&terms[0], &self.display_term(&terms[1], solution), &terms[2], solution);
                ProofStep::new(Ground::Pattern, statement, true)
            }
        }
    }

    pub(super) fn step_of_condition(&mut self, condition: &Expression, solution: &Solutions) -> Result<ProofStep> {
        let ConditionText { text, values } = self.display_condition(condition, solution);
        let because = match condition {
            Expression::Exists(pattern) => self.steps_if_any(pattern, solution)?,
            _ => None,
        };
        Ok(ProofStep::new(Ground::Condition, text + &values, true).with_premises(because.unwrap_or_default()))
    }

    /// For a pattern that must not match, as in MINUS or NOT EXISTS, the proof that it does.
    pub(super) fn counterexample(&mut self, pattern: &GraphPattern, given: &Solutions) -> Result<Vec<ProofStep>> {
        self.steps_if_any(pattern, given).map(Option::unwrap_or_default)
    }
}
