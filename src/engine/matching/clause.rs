//! A query's WHERE clause, and how to tell which of its solutions are about an event.
//!
//! A solution is about an event if one of its variables is bound to a subject of the event, or if it matched a pattern
//! whose constant subject is one. The first can be read from the solution, as blank nodes are made variables. For the
//! second, [`Clause::marked`] adds a *mark*: a variable that is bound wherever such a pattern has matched.

use hashbrown::HashMap;
use oxigraph::model::{BlankNode, Literal, NamedNode, Variable};
use spargebra::Query;
use spargebra::algebra::GraphPattern;
use spargebra::term::{TermPattern, TriplePattern};

use crate::engine::sparql::walk::{Node, NodeMut, variables_in_scope, wrap};
use crate::engine::sparql::{self, Evaluator, Modifiers, SplitQuery};
use crate::model::{Limits, Result};

/// Prefixes of generated variables. No query can spell these names, as they contain a colon.
const BLANK: &str = "blank:";
const MARK: &str = "about:";

/// Runs `work` with enough stack to walk a query. A walk recurses once for each level, and there may be hundreds.
pub fn with_large_stack<T>(work: impl FnOnce() -> T) -> T {
    const STACK: usize = 4 << 20;
    stacker::maybe_grow(STACK, STACK, work)
}

/// A parsed WHERE clause.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Clause {
    /// The clause's algebra, with each blank node replaced with a variable.
    pub pattern: GraphPattern,
    /// All the variables in scope. Those that the query names come first, and then those made from blank nodes.
    pub variables: Vec<Variable>,
    /// How many of `variables` the query names.
    named: usize,
    /// An empty query with the same BASE.
    base: Query,
}

/// A clause rewritten to show, for each solution, whether it matched a constant subject that is one of the event's.
pub struct Marked {
    /// Selects the clause's variables, and then the marks. A solution with any mark bound is about the event.
    pub query: Query,
    /// Set if a subject of the event occurs as a constant where no mark could show it, as in a subquery, MINUS or
    /// EXISTS. Then all solutions count.
    pub all_count: bool,
}

impl Clause {
    /// Parses a query into its WHERE clause and the rest.
    pub fn parse(text: &str, limits: &Limits) -> Result<(Self, Modifiers)> {
        let SplitQuery { where_clause, modifiers } = sparql::parse_split(text, limits)?;
        Ok((Self::new(where_clause, modifiers.query()), modifiers))
    }

    fn new(mut pattern: GraphPattern, like: &Query) -> Self {
        let mut variables = variables_in_scope(&pattern);
        let named = variables.len();
        let mut blanks = HashMap::<BlankNode, Variable>::new();
        let mut rename = |term: &mut TermPattern| {
            if let TermPattern::BlankNode(node) = term {
                let next = Variable::new_unchecked(format!("{BLANK}{}", blanks.len()));
                *term = blanks.entry(node.clone()).or_insert(next).clone().into();
            }
        };
        NodeMut::Pattern(&mut pattern).rewrite(&mut |node| match node {
            NodeMut::Pattern(GraphPattern::Bgp { patterns }) => {
                patterns.iter_mut().flat_map(|triple| [&mut triple.subject, &mut triple.object]).for_each(&mut rename);
            }
            NodeMut::Pattern(GraphPattern::Path { subject, object, .. }) => {
                [subject, object].into_iter().for_each(&mut rename)
            }
            _ => {}
        });
        variables
            .extend(variables_in_scope(&pattern).into_iter().filter(|variable| variable.as_str().starts_with(BLANK)));
        Self { pattern, variables, named, base: Evaluator::selection(GraphPattern::default(), &[], like) }
    }

    /// The variables that the query names, without those made from blank nodes.
    pub fn named(&self) -> &[Variable] {
        &self.variables[..self.named]
    }

    /// A query that selects the clause's variables from `pattern`, which is the clause's own pattern or a narrower one.
    pub fn selecting(&self, pattern: GraphPattern) -> Query {
        self.selecting_only(pattern, &self.variables)
    }

    pub fn selecting_only(&self, pattern: GraphPattern, variables: &[Variable]) -> Query {
        Evaluator::selection(pattern, variables, &self.base)
    }

    /// Turns the generated variables in the text of a pattern back into blank nodes.
    pub fn as_written(text: &str) -> String {
        text.replace(&format!("?{BLANK}"), "_:b")
    }

    /// Adds a mark to each part of `pattern` that has a constant subject which `is_subject` accepts.
    pub fn marked(&self, mut pattern: GraphPattern, is_subject: &dyn Fn(&NamedNode) -> bool) -> Marked {
        let mut marker = Marker { is_subject, variables: self.variables.clone(), all_count: false };
        marker.mark(&mut pattern);
        Marked { query: Evaluator::selection(pattern, &marker.variables, &self.base), all_count: marker.all_count }
    }
}

/// The subject, predicate and object of a triple pattern.
pub fn terms_of(TriplePattern { subject, predicate, object }: &TriplePattern) -> [TermPattern; 3] {
    [subject.clone(), predicate.clone().into(), object.clone()]
}

/// The constant subjects of a triple pattern or path.
pub fn constant_subjects(pattern: &GraphPattern) -> impl Iterator<Item = &NamedNode> {
    let (triples, path) = match pattern {
        GraphPattern::Bgp { patterns } => (&patterns[..], None),
        GraphPattern::Path { subject, .. } => (&[][..], Some(subject)),
        _ => (&[][..], None),
    };
    triples.iter().map(|triple| &triple.subject).chain(path).filter_map(|subject| match subject {
        TermPattern::NamedNode(iri) => Some(iri),
        _ => None,
    })
}

struct Marker<'a> {
    is_subject: &'a dyn Fn(&NamedNode) -> bool,
    variables: Vec<Variable>,
    all_count: bool,
}

impl Marker<'_> {
    fn mark(&mut self, pattern: &mut GraphPattern) {
        if constant_subjects(pattern).any(self.is_subject) {
            let variable = Variable::new_unchecked(format!("{MARK}{}", self.variables.len()));
            self.variables.push(variable.clone());
            return wrap(pattern, |inner| GraphPattern::Extend {
                inner,
                variable,
                expression: Literal::from(true).into(),
            });
        }
        let shown = match pattern {
            GraphPattern::Project { .. } | GraphPattern::Group { .. } => 0,
            GraphPattern::Minus { .. } => 1,
            _ => 2,
        };
        for (index, child) in NodeMut::Pattern(pattern).children().into_iter().enumerate() {
            match child {
                NodeMut::Pattern(child) if index < shown => self.mark(child),
                NodeMut::Pattern(child) => self.look_into(Node::Pattern(child)),
                NodeMut::Expression(child) => self.look_into(Node::Expression(child)),
            }
        }
    }

    /// Checks a part whose variables do not reach the solutions, and which therefore cannot be marked.
    fn look_into(&mut self, hidden: Node<'_>) {
        self.all_count |= hidden.patterns().flat_map(constant_subjects).any(self.is_subject);
    }
}
