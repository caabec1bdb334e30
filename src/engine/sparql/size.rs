//! Measures a query's algebra in the ways that cost the evaluator stack, planning time or memory.

use spargebra::algebra::{Expression, GraphPattern, PropertyPathExpression};

use super::walk::Node;
use crate::model::{Error, Result};

/// The evaluator recurses once for each link of a chain of operators, patterns or UNIONs.
const MAX_DEPTH: usize = 512;
const MAX_NODES: usize = 100_000;
/// Unoptimised code has frames of many kilobytes in the evaluator's largest functions.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 128 << 10 } else { 16 << 10 };

/// The measures of a pattern or an expression, with all that is below it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Size {
    depth: usize,
    /// The number of nodes. The left side of `IN` counts once for each item, since the evaluator copies it.
    pub nodes: usize,
    /// The number of triple patterns, paths and VALUES tables.
    pub leaves: usize,
    /// An upper bound on the number of variables.
    pub width: usize,
    /// How deeply OPTIONALs are nested.
    optional_depth: usize,
}

impl Size {
    /// Measures a tree, but does not descend further than `max_depth`.
    fn of(node: Node<'_>, max_depth: usize) -> Self {
        let mut size = Self::of_node(node);
        let Some(below) = max_depth.checked_sub(1) else { return size };
        for (index, child) in node.children().into_iter().enumerate() {
            let child = Self::of(child, below);
            let copies = match node {
                Node::Expression(Expression::In(_, items)) if index == 0 => items.len().max(1),
                _ => 1,
            };
            let is_optional = index > 0 && matches!(node, Node::Pattern(GraphPattern::LeftJoin { .. }));
            size.depth = size.depth.max(child.depth + 1);
            size.nodes = size.nodes.saturating_add(child.nodes.saturating_mul(copies));
            size.leaves = size.leaves.saturating_add(child.leaves.saturating_mul(copies));
            size.width += child.width;
            size.optional_depth = size.optional_depth.max(child.optional_depth + usize::from(is_optional));
        }
        size
    }

    /// The size of a node without its children.
    fn of_node(node: Node<'_>) -> Self {
        let depth = match node {
            Node::Pattern(GraphPattern::Bgp { patterns }) => patterns.len(),
            Node::Pattern(GraphPattern::Path { path, .. }) => path_depth(path),
            Node::Pattern(GraphPattern::OrderBy { expression, .. }) => expression.len(),
            _ => 1,
        };
        let leaves = match node {
            Node::Pattern(GraphPattern::Bgp { patterns }) => patterns.len(),
            Node::Pattern(GraphPattern::Path { .. } | GraphPattern::Values { .. }) => 1,
            _ => 0,
        };
        let width = match node {
            Node::Pattern(GraphPattern::Bgp { patterns }) => 2 * patterns.len(),
            Node::Pattern(GraphPattern::Path { .. }) => 2,
            Node::Pattern(GraphPattern::Values { variables, .. } | GraphPattern::Project { variables, .. }) => {
                variables.len()
            }
            Node::Pattern(GraphPattern::Group { variables, aggregates, .. }) => variables.len() + aggregates.len(),
            Node::Pattern(GraphPattern::OrderBy { expression, .. }) => expression.len(),
            Node::Pattern(GraphPattern::Extend { .. }) | Node::Expression(Expression::Variable(_)) => 1,
            _ => 0,
        };
        Self { depth: depth.max(1), nodes: depth.max(1), leaves, width, optional_depth: 0 }
    }

    /// The size of a tree that was built from ones that passed [`Self::check`].
    pub fn measure(node: Node<'_>) -> Self {
        Self::of(node, usize::MAX)
    }

    /// Refuses a pattern that is too deep or too large.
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

    /// Whether Oxigraph's planner can be given the query. Its time grows with the fourth power of the number of
    /// patterns, and doubles for each OPTIONAL within another.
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
