//! How large a query's algebra is, in the ways that cost the evaluator stack, planning time or memory.

use spargebra::algebra::{Expression, GraphPattern, PropertyPathExpression};

use super::walk::Node;
use crate::model::{Error, Result};

/// The evaluator recurses once for each link of a chain of operators, patterns or UNIONs.
const MAX_DEPTH: usize = 512;
const MAX_NODES: usize = 100_000;
/// Unoptimised code has frames of many kilobytes in the evaluator's largest functions.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 128 << 10 } else { 16 << 10 };

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Size {
    depth: usize,
    /// With the left side of `IN` counted once for each item, as the evaluator copies it.
    pub nodes: usize,
    /// Triple patterns, paths and tables.
    pub leaves: usize,
    /// An upper bound on the number of variables.
    pub width: usize,
    optional_depth: usize,
}

impl Size {
    /// Measures a tree, but gives up below `most_depth`.
    fn of(node: Node<'_>, most_depth: usize) -> Self {
        let mut size = Self::of_leaf(node);
        let Some(below) = most_depth.checked_sub(1) else { return size };
        for (index, child) in node.children().into_iter().enumerate() {
            let child = Self::of(child, below);
            let (copies, is_optional) = match node {
                Node::Expression(Expression::In(_, items)) if index == 0 => (items.len().max(1), false),
                Node::Pattern(GraphPattern::LeftJoin { .. }) => (1, index > 0),
                _ => (1, false),
            };
            size.depth = size.depth.max(child.depth + 1);
            size.nodes = size.nodes.saturating_add(child.nodes.saturating_mul(copies));
            size.leaves = size.leaves.saturating_add(child.leaves.saturating_mul(copies));
            size.width += child.width;
            size.optional_depth = size.optional_depth.max(child.optional_depth + usize::from(is_optional));
        }
        size
    }

    fn of_leaf(node: Node<'_>) -> Self {
        let (depth, leaves, width) = match node {
            Node::Pattern(GraphPattern::Bgp { patterns }) => (patterns.len(), patterns.len(), 2 * patterns.len()),
            Node::Pattern(GraphPattern::Path { path, .. }) => (path_depth(path), 1, 2),
            Node::Pattern(GraphPattern::Values { variables, .. }) => (1, 1, variables.len()),
            Node::Pattern(GraphPattern::Project { variables, .. }) => (1, 0, variables.len()),
            Node::Pattern(GraphPattern::Group { variables, aggregates, .. }) => {
                (1, 0, variables.len() + aggregates.len())
            }
            Node::Pattern(GraphPattern::OrderBy { expression, .. }) => (expression.len(), 0, expression.len()),
            Node::Pattern(GraphPattern::Extend { .. }) | Node::Expression(Expression::Variable(_)) => (1, 0, 1),
            _ => (1, 0, 0),
        };
        Self { depth: depth.max(1), nodes: depth.max(1), leaves, width, optional_depth: 0 }
    }

    /// The size of a tree that was built from checked ones.
    pub fn measure(node: Node<'_>) -> Self {
        Self::of(node, usize::MAX)
    }

    pub fn check(pattern: &GraphPattern) -> Result<()> {
        let size = Self::of(Node::Pattern(pattern), MAX_DEPTH);
        if size.depth > MAX_DEPTH {
            return Err(Error::over_limit(format!(
                "the query chains more than {MAX_DEPTH} operators, patterns or UNIONs, which is the limit; \
                 write long lists with IN or VALUES"
            )));
        }
        if size.nodes > MAX_NODES {
            return Err(Error::over_limit(format!(
                "the query has more than {MAX_NODES} parts once its IN lists are spelt out, which is the limit"
            )));
        }
        Ok(())
    }

    /// Oxigraph's planner takes time by the fourth power of the patterns, and doubles it for each
    /// OPTIONAL within another.
    pub fn is_quick_to_plan(self) -> bool {
        self.leaves <= 24 && self.optional_depth <= 3 && self.depth <= 64
    }

    /// Runs `work` with enough stack for the evaluator to recurse over a tree of this size.
    pub fn with_stack<T>(self, work: impl FnOnce() -> T) -> T {
        let needed = (self.depth + 4) * STACK_PER_LEVEL;
        stacker::maybe_grow(needed, needed, work)
    }
}

fn path_depth(path: &PropertyPathExpression) -> usize {
    use PropertyPathExpression::*;
    let mut stack = vec![(path, 1)];
    let mut deepest = 0;
    while let Some((path, depth)) = stack.pop() {
        deepest = deepest.max(depth);
        match path {
            NamedNode(_) | NegatedPropertySet(_) => {}
            Reverse(inner) | ZeroOrMore(inner) | OneOrMore(inner) | ZeroOrOne(inner) => stack.push((inner, depth + 1)),
            Sequence(a, b) | Alternative(a, b) => stack.extend([(&**a, depth + 1), (&**b, depth + 1)]),
        }
    }
    deepest
}
