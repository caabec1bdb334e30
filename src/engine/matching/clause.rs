//! A WHERE clause, and which of its solutions are about an event.

use hashbrown::HashMap;
use oxigraph::model::{BlankNode, Literal, NamedNode, Variable};
use spargebra::Query;
use spargebra::algebra::GraphPattern;
use spargebra::term::{TermPattern, TriplePattern};

use crate::engine::sparql::walk::{Node, NodeMut, variables_in_scope, wrap};
use crate::engine::sparql::{self, Evaluator, Modifiers, SplitQuery};
use crate::model::{Limits, Result};

/// Names that no query can spell.
const BLANK: &str = "blank:";
const MARK: &str = "about:";

/// Runs work that walks over a query. A walk recurses once for each level, of which there may be hundreds.
pub fn with_large_stack<T>(work: impl FnOnce() -> T) -> T {
    const STACK: usize = 4 << 20;
    stacker::maybe_grow(STACK, STACK, work)
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Clause {
    /// With its blank nodes made variables.
    pub pattern: GraphPattern,
    /// All that are in scope; those that the query names come first.
    pub variables: Vec<Variable>,
    named: usize,
    /// An empty query with the same BASE.
    base: Query,
}

/// A clause that says of each solution whether a constant subject in it is one of the event's.
pub struct Marked {
    /// Selects the clause's variables, and then marks, of which such a solution binds one.
    pub query: Query,
    /// Such a subject stands where no solution shows whether it was matched, and so counts for all.
    pub all_count: bool,
}

impl Clause {
    /// A query's clause, and the rest of the query.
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

    /// The variables that the query names, and so not its blank nodes.
    pub fn named(&self) -> &[Variable] {
        &self.variables[..self.named]
    }

    /// A query for the solutions of `pattern`, which is the clause's own or a narrower one.
    pub fn selecting(&self, pattern: GraphPattern) -> Query {
        self.selecting_only(pattern, &self.variables)
    }

    pub fn selecting_only(&self, pattern: GraphPattern, variables: &[Variable]) -> Query {
        Evaluator::selection(pattern, variables, &self.base)
    }

    /// The text of a part of a clause, with its blank nodes as such again.
    pub fn as_written(text: &str) -> String {
        text.replace(&format!("?{BLANK}"), "_:b")
    }

    pub fn marked(&self, mut pattern: GraphPattern, is_subject: &dyn Fn(&NamedNode) -> bool) -> Marked {
        let mut marker = Marker { is_subject, variables: self.variables.clone(), all_count: false };
        marker.mark(&mut pattern);
        Marked { query: Evaluator::selection(pattern, &marker.variables, &self.base), all_count: marker.all_count }
    }
}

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

    fn look_into(&mut self, hidden: Node<'_>) {
        self.all_count |= hidden.patterns().flat_map(constant_subjects).any(self.is_subject);
    }
}
