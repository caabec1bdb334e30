//! A simple plan for a query that is too large for Oxigraph's planner.
//!
//! Each group of triple patterns becomes a chain of nested loops (LATERAL joins). The order is greedy: next comes the
//! pattern with the most positions that are already bound, so that it usually shares a variable with an earlier one.

use hashbrown::HashSet;
use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};

use super::walk::{NodeMut, variables_in_scope, wrap};

/// Rewrites a pattern in place, for an evaluator whose own optimiser is turned off.
pub(super) fn plan_simply(pattern: &mut GraphPattern) {
    fn plan(pattern: &mut GraphPattern) {
        match pattern {
            GraphPattern::Bgp { .. } => *pattern = chain(GraphPattern::default(), std::mem::take(pattern)),
            GraphPattern::Join { left, right } if matches!(**right, GraphPattern::Bgp { .. }) => {
                plan(left);
                *pattern = chain(std::mem::take(left), std::mem::take(right));
            }
            GraphPattern::LeftJoin { left, right, .. } if matches!(**right, GraphPattern::Bgp { .. }) => {
                plan(left);
                plan(right);
                let left = std::mem::take(left);
                wrap(pattern, |right| GraphPattern::Lateral { left, right });
            }
            _ => plan_below(NodeMut::Pattern(pattern)),
        }
    }
    fn plan_below(node: NodeMut<'_>) {
        for child in node.children() {
            match child {
                NodeMut::Pattern(pattern) => plan(pattern),
                expression => plan_below(expression),
            }
        }
    }
    plan(pattern);
}

/// Joins the triple patterns of `bgp` to `planned`, one at a time.
fn chain(mut planned: GraphPattern, bgp: GraphPattern) -> GraphPattern {
    let GraphPattern::Bgp { mut patterns } = bgp else { return bgp };
    let mut bound: HashSet<TermPattern> = variables_in_scope(&planned).into_iter().map(Into::into).collect();
    let cost = |pattern: &TriplePattern, bound: &HashSet<TermPattern>| {
        let term = |term: &TermPattern| match term {
            _ if bound.contains(term) => 0,
            TermPattern::NamedNode(_) | TermPattern::Literal(_) => 2,
            _ => 3,
        };
        term(&pattern.subject)
            + term(&pattern.object)
            + usize::from(matches!(pattern.predicate, NamedNodePattern::Variable(_)))
    };
    while let Some(next) = (0..patterns.len()).min_by_key(|&index| cost(&patterns[index], &bound)) {
        let next = patterns.remove(next);
        let is_variable = |term: &&TermPattern| matches!(term, TermPattern::Variable(_) | TermPattern::BlankNode(_));
        bound.extend([&next.subject, &next.object].into_iter().filter(is_variable).cloned());
        planned =
            GraphPattern::Lateral { left: planned.into(), right: GraphPattern::Bgp { patterns: vec![next] }.into() };
    }
    planned
}
