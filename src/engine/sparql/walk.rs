//! Generic traversal of the SPARQL algebra, so that each pass names only the nodes that it cares about.

use oxigraph::model::Variable;
use spargebra::algebra::{AggregateExpression, Expression, GraphPattern, OrderExpression};

macro_rules! node {
    ($(#[$doc:meta])* $name:ident $($mutable:tt)?) => {
        $(#[$doc])*
        pub enum $name<'a> {
            Pattern(&'a $($mutable)? GraphPattern),
            Expression(&'a $($mutable)? Expression),
        }

        impl $name<'_> {
            /// Patterns come before expressions, and the left operand first.
            pub fn children(self) -> Vec<Self> {
                match self {
                    Self::Pattern(pattern) => {
                        use GraphPattern::*;
                        match pattern {
                            Bgp { .. } | Path { .. } | Values { .. } => vec![],
                            Join { left, right } | Lateral { left, right } | Union { left, right } | Minus { left, right } => {
                                vec![Self::Pattern(left), Self::Pattern(right)]
                            }
                            LeftJoin { left, right, expression } => {
                                let condition = expression.into_iter().map(Self::Expression);
                                [Self::Pattern(left), Self::Pattern(right)].into_iter().chain(condition).collect()
                            }
                            Filter { inner, expr: expression } | Extend { inner, expression, .. } => {
                                vec![Self::Pattern(inner), Self::Expression(expression)]
                            }
                            OrderBy { inner, expression } => {
                                let keys = expression.into_iter();
                                let keys = keys.map(|(OrderExpression::Asc(key) | OrderExpression::Desc(key))| Self::Expression(key));
                                [Self::Pattern(inner)].into_iter().chain(keys).collect()
                            }
                            Group { inner, aggregates, .. } => {
                                let arguments = aggregates.into_iter().filter_map(|(_, aggregate)| match aggregate {
                                    AggregateExpression::FunctionCall { expr, .. } => Some(Self::Expression(expr)),
                                    AggregateExpression::CountSolutions { .. } => None,
                                });
                                [Self::Pattern(inner)].into_iter().chain(arguments).collect()
                            }
                            Graph { inner, .. } | Service { inner, .. } | Project { inner, .. }
                            | Distinct { inner } | Reduced { inner } | Slice { inner, .. } => vec![Self::Pattern(inner)],
                        }
                    }
                    Self::Expression(expression) => {
                        use Expression::*;
                        match expression {
                            NamedNode(_) | Literal(_) | Variable(_) | Bound(_) => vec![],
                            Or(a, b) | And(a, b) | Equal(a, b) | SameTerm(a, b) | Greater(a, b) | GreaterOrEqual(a, b)
                            | Less(a, b) | LessOrEqual(a, b) | Add(a, b) | Subtract(a, b) | Multiply(a, b) | Divide(a, b) => {
                                vec![Self::Expression(a), Self::Expression(b)]
                            }
                            In(a, list) => [Self::Expression(a)].into_iter().chain(list.into_iter().map(Self::Expression)).collect(),
                            UnaryPlus(a) | UnaryMinus(a) | Not(a) => vec![Self::Expression(a)],
                            Exists(pattern) => vec![Self::Pattern(pattern)],
                            If(a, b, c) => vec![Self::Expression(a), Self::Expression(b), Self::Expression(c)],
                            Coalesce(list) | FunctionCall(_, list) => list.into_iter().map(Self::Expression).collect(),
                        }
                    }
                }
            }
        }
    };
}

node!(
    /// A pattern or an expression.
    #[derive(Clone, Copy)]
    Node
);
node!(
    /// A pattern or an expression that is being rewritten.
    NodeMut mut
);

impl<'a> Node<'a> {
    /// The node and everything below it, without recursion.
    pub fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            stack.extend(node.children().into_iter().rev());
            Some(node)
        })
    }

    pub fn expressions(self) -> impl Iterator<Item = &'a Expression> {
        self.descendants().filter_map(|node| match node {
            Node::Expression(expression) => Some(expression),
            Node::Pattern(_) => None,
        })
    }

    pub fn patterns(self) -> impl Iterator<Item = &'a GraphPattern> {
        self.descendants().filter_map(|node| match node {
            Node::Pattern(pattern) => Some(pattern),
            Node::Expression(_) => None,
        })
    }
}

impl NodeMut<'_> {
    pub fn reborrow(&mut self) -> NodeMut<'_> {
        match self {
            Self::Pattern(pattern) => NodeMut::Pattern(pattern),
            Self::Expression(expression) => NodeMut::Expression(expression),
        }
    }

    /// Calls `change` on every node after its children, so that what it adds is not visited.
    pub fn rewrite(mut self, change: &mut impl FnMut(NodeMut<'_>)) {
        for child in self.reborrow().children() {
            child.rewrite(change);
        }
        change(self);
    }
}

/// The variables that a pattern may bind, in the order of their first appearance.
pub fn variables_in_scope(pattern: &GraphPattern) -> Vec<Variable> {
    let mut variables = indexmap::IndexSet::new();
    pattern.on_in_scope_variable(|variable| {
        variables.insert(variable.clone());
    });
    variables.into_iter().collect()
}

/// Replaces a pattern by one that is built round it.
pub fn wrap(pattern: &mut GraphPattern, build: impl FnOnce(Box<GraphPattern>) -> GraphPattern) {
    *pattern = build(Box::new(std::mem::take(pattern)));
}
