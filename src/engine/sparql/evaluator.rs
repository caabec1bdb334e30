//! Runs queries over a graph view.
//!
//! It rewrites the query, chooses between Oxigraph's planner and a simple plan, and makes sure of enough stack. Call it
//! inside [`budget::run`], which is what stops a costly query.

use std::cell::OnceCell;

use oxigraph::model::Variable;
use spareval::{QueryEvaluator, QueryResults};
use spargebra::Query;
use spargebra::algebra::GraphPattern;

use super::dataset::{Dataset, Row};
use super::planner::plan_simply;
use super::size::Size;
use super::spelling::{Wanted, keep_spellings};
use super::walk::{Node, NodeMut};
use super::workarounds::apply_workarounds;
use super::{functions, pattern_mut};
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, View};
use crate::model::{Error, Result, Timestamp};

/// Evaluates queries and expressions, all with one value of `NOW()`. It belongs to one thread.
pub struct Evaluator {
    now: Timestamp,
    /// Built on first use, since most events are matched without it.
    inner: OnceCell<QueryEvaluator>,
}

impl Evaluator {
    /// An evaluator for which `NOW()` is `now`.
    pub fn at(now: Timestamp) -> Self {
        Self { now, inner: OnceCell::new() }
    }

    pub(super) fn inner(&self) -> &QueryEvaluator {
        self.inner.get_or_init(|| functions::evaluator(self.now))
    }

    /// Evaluates a query, and passes its results to `read`. The results are computed lazily, so they must be read
    /// there, while the stack is large enough.
    pub fn run<T>(
        &self,
        mut query: Query,
        view: View<'_>,
        read: impl FnOnce(QueryResults<'_>) -> Result<T>,
    ) -> Result<T> {
        let pattern = pattern_mut(&mut query);
        let takes_masked_terms = keep_spellings(NodeMut::Pattern(pattern), Wanted::Value);
        apply_workarounds(NodeMut::Pattern(pattern));
        let size = Size::measure(Node::Pattern(pattern));
        size.with_stack(|| {
            budget::charge(10 * size.nodes as u64);
            let unplanned;
            let evaluator = if size.is_quick_to_plan() {
                budget::charge((size.leaves as u64).pow(3));
                self.inner()
            } else {
                plan_simply(pattern_mut(&mut query));
                unplanned = self.inner().clone().without_optimizations();
                &unplanned
            };
            // The simple plan can be deeper than the query, so the tree is measured again.
            Size::measure(Node::Pattern(pattern_mut(&mut query))).with_stack(|| {
                let dataset = Dataset::new(view, size.width, takes_masked_terms);
                read(evaluator.prepare(&query).execute(dataset).map_err(Error::invalid)?)
            })
        })
    }

    /// Calls `each` with the solutions of a SELECT, until it returns false.
    pub fn select(&self, query: Query, view: View<'_>, mut each: impl FnMut(Row) -> bool) -> Result<()> {
        self.run(query, view, |results| {
            let QueryResults::Solutions(solutions) = results else { return Err(Error::internal("not a SELECT")) };
            for solution in solutions {
                budget::charge(1);
                let solution = solution.map_err(Error::invalid)?;
                if !each(solution.values().iter().map(|term| term.clone().map(HashedTerm::new)).collect()) {
                    break;
                }
            }
            Ok(())
        })
    }

    /// A SELECT of `variables` from `pattern`, under the same BASE as `like`.
    pub fn selection(pattern: GraphPattern, variables: &[Variable], like: &Query) -> Query {
        let pattern = GraphPattern::Project { inner: pattern.into(), variables: variables.to_vec() };
        Query::Select { dataset: None, pattern, base_iri: like.base_iri().cloned() }
    }
}
