//! Derives the *probes* of a general query: conjunctive queries, which the index can hold, of which one must match if
//! the general query is to match.
//!
//! The *spine* of a query is what every solution must match: the triple patterns outside OPTIONAL, MINUS, EXISTS and
//! subqueries. Each UNION splits it into alternatives. If the event touches nothing on a solution's spine, that
//! solution can count only because the event touches something off the spine. Each such part is a *trigger*. So the
//! probes are each alternative alone, and each alternative joined with each trigger.
//!
//! For example, `?x a :Unit OPTIONAL { ?x :fuel ?f }` has the spine `?x a :Unit` and the trigger `?x :fuel ?f`. One
//! probe finds events about a unit. The other finds events that add fuel to a unit, whether that is new or known.
//!
//! These are pure functions, which run when a query is compiled.

use hashbrown::HashSet;
use indexmap::IndexSet;
use oxigraph::model::{NamedNode, Term, Variable};
use spargebra::algebra::{Expression, Function, GraphPattern, PropertyPathExpression as Path};
use spargebra::term::{GroundTerm, NamedNodePattern, TermPattern, TriplePattern};

use super::clause::constant_subjects;
use super::conditions::{conjuncts, has_exists, variables};
use super::shape::{Conjunction, MAX_PATTERNS};
use crate::engine::graph::HashedTerm;
use crate::engine::sparql::walk::{Node, variables_in_scope};

/// A query that would need more probes than this is evaluated on every event instead.
pub const MAX_PROBES: usize = 1024;

type Variables = HashSet<Variable>;

/// What a general query's probes are built from: each alternative alone, and each alternative with each trigger.
pub struct Probes {
    /// The alternatives of the spine.
    pub alternatives: Vec<Conjunction>,
    pub triggers: IndexSet<Vec<TriplePattern>>,
}

/// The clause as one conjunction, if it is only triple patterns and filters, and the filters need neither EXISTS nor
/// the query's BASE.
pub fn as_conjunction(mut pattern: &GraphPattern) -> Option<Conjunction> {
    let mut filters = Vec::new();
    while let GraphPattern::Filter { expr, inner } = pattern {
        filters.extend(conjuncts(expr).into_iter().cloned());
        pattern = inner;
    }
    let GraphPattern::Bgp { patterns } = pattern else { return None };
    let fits =
        (1..=MAX_PATTERNS).contains(&patterns.len()) && !filters.iter().any(|it| has_exists(it) || needs_base(it));
    fits.then(|| Conjunction { patterns: patterns.clone(), filters, lists: Vec::new() })
}

/// The clause's probes. `None` if it has to be evaluated on every event.
pub fn probes(pattern: &GraphPattern) -> Option<Probes> {
    let alternatives = spine(pattern)?;
    let mut finder = TriggerFinder { nodes: on_spine(pattern, false), found: IndexSet::new() };
    finder.visit(Node::Pattern(pattern), &on_spine(pattern, true), true)?;
    let max_trigger_size = finder.found.iter().map(Vec::len).max().unwrap_or(0);
    let fits = alternatives.len() * (finder.found.len() + 1) <= MAX_PROBES
        && alternatives.iter().all(|alternative| alternative.patterns.len() + max_trigger_size <= MAX_PATTERNS);
    fits.then_some(Probes { alternatives, triggers: finder.found })
}

/// For a pattern on the spine, how many of its children, counted from the first, are on the spine too.
pub fn spine_children(pattern: &GraphPattern) -> usize {
    use GraphPattern::*;
    match pattern {
        Join { .. } | Union { .. } => 2,
        LeftJoin { .. } | Minus { .. } | Lateral { .. } | Filter { .. } | Extend { .. } => 1,
        _ => 0,
    }
}

/// The alternatives of the pattern's spine, or `None` if there are too many.
pub fn spine(pattern: &GraphPattern) -> Option<Vec<Conjunction>> {
    use GraphPattern::*;
    let alternatives = match pattern {
        Bgp { patterns } => vec![Conjunction { patterns: patterns.clone(), ..Conjunction::default() }],
        Union { left, right } => [spine(left)?, spine(right)?].concat(),
        Join { left, right } => {
            let left = spine(left)?;
            let right = spine(right)?;
            let both = |a: &Conjunction, b: &Conjunction| Conjunction {
                patterns: [&a.patterns[..], &b.patterns[..]].concat(),
                filters: [&a.filters[..], &b.filters[..]].concat(),
                lists: [&a.lists[..], &b.lists[..]].concat(),
            };
            left.iter().flat_map(|a| right.iter().map(move |b| both(a, b))).take(MAX_PROBES + 1).collect()
        }
        Filter { expr, inner } => {
            let mut alternatives = spine(inner)?;
            for alternative in &mut alternatives {
                let bound: Variables =
                    variables_in_scope(&Bgp { patterns: alternative.patterns.clone() }).into_iter().collect();
                let is_decided = |part: &&Expression| !has_exists(part) && variables(part).all(|v| bound.contains(v));
                alternative
                    .filters
                    .extend(conjuncts(expr).into_iter().filter(is_decided).filter(|part| !needs_base(part)).cloned());
            }
            alternatives
        }
        LeftJoin { left: inner, .. }
        | Minus { left: inner, .. }
        | Lateral { left: inner, .. }
        | Extend { inner, .. } => spine(inner)?,
        Values { variables, bindings } => {
            let column = |index: usize| {
                bindings
                    .iter()
                    .map(|row| row[index].clone().map(Term::from).map(HashedTerm::new))
                    .collect::<Option<_>>()
            };
            let lists =
                variables.iter().enumerate().filter_map(|(index, variable)| Some((variable.clone(), column(index)?)));
            vec![Conjunction { lists: lists.collect(), ..Conjunction::default() }]
        }
        _ => vec![Conjunction::default()],
    };
    (alternatives.len() <= MAX_PROBES).then_some(alternatives)
}

/// Whether the expression's value depends on the query's BASE.
fn needs_base(expression: &Expression) -> bool {
    Node::Expression(expression).expressions().any(|part| matches!(part, Expression::FunctionCall(Function::Iri, _)))
}

/// The variables that a triple pattern of the spine binds in every solution. Those that are used only as predicates are
/// left out unless `with_predicates` is set.
fn on_spine(pattern: &GraphPattern, with_predicates: bool) -> Variables {
    if let GraphPattern::Bgp { patterns } = pattern {
        let is_node = |term: TermPattern| patterns.iter().any(|triple| triple.subject == term || triple.object == term);
        return variables_in_scope(pattern)
            .into_iter()
            .filter(|v| with_predicates || is_node(v.clone().into()))
            .collect();
    }
    let children = Node::Pattern(pattern).children().into_iter().take(spine_children(pattern));
    let sets = children.filter_map(|child| {
        if let Node::Pattern(child) = child { Some(on_spine(child, with_predicates)) } else { None }
    });
    sets.reduce(|a, b| if matches!(pattern, GraphPattern::Union { .. }) { &a & &b } else { &a | &b })
        .unwrap_or_default()
}

/// Walks a clause, and collects its triggers.
struct TriggerFinder {
    /// The variables that the spine always binds as a subject or an object.
    nodes: Variables,
    found: IndexSet<Vec<TriplePattern>>,
}

/// A variable that is private to a trigger, and so matches any term.
fn any(name: &str) -> Variable {
    Variable::new_unchecked(format!("any:{name}"))
}

/// The triple pattern with each variable outside `tied` renamed, so that it does not join with the spine.
fn untied(triple: &TriplePattern, tied: &Variables) -> TriplePattern {
    let loose = |variable: &Variable| if tied.contains(variable) { variable.clone() } else { any(variable.as_str()) };
    let end = |term: &TermPattern| match term {
        TermPattern::Variable(variable) => loose(variable).into(),
        constant => constant.clone(),
    };
    let predicate = match &triple.predicate {
        NamedNodePattern::Variable(variable) => loose(variable).into(),
        constant => constant.clone(),
    };
    TriplePattern { subject: end(&triple.subject), predicate, object: end(&triple.object) }
}

impl TriggerFinder {
    /// Collects the triggers in `node`. `tied` are the variables that have the same value here as on the spine. Returns
    /// `None` if the node has a part that no trigger can stand for.
    fn visit(&mut self, node: Node<'_>, tied: &Variables, is_spine: bool) -> Option<()> {
        use GraphPattern::*;
        let pattern = match node {
            Node::Pattern(pattern) => pattern,
            Node::Expression(_) => {
                return node.children().into_iter().try_for_each(|child| self.visit(child, tied, false));
            }
        };
        match pattern {
            Bgp { patterns } if is_spine || patterns.is_empty() => return Some(()),
            Bgp { patterns } => drop(self.found.insert(patterns.iter().map(|triple| untied(triple, tied)).collect())),
            Path { subject, path, object } => self.add_path([subject, object], path, tied),
            Values { variables, bindings } => {
                let cells = bindings.iter().flat_map(|row| variables.iter().zip(row));
                for (_, cell) in cells.filter(|(variable, _)| !(is_spine && tied.contains(*variable))) {
                    if let Some(GroundTerm::NamedNode(iri)) = cell {
                        self.add_subject(iri);
                    }
                }
            }
            Extend { .. } | Group { .. } => self.add_computed_iris(node)?,
            _ => {}
        }
        constant_subjects(pattern).for_each(|iri| self.add_subject(iri));
        let children = node.children();
        // A filter, or the right side of OPTIONAL or MINUS, is evaluated for each solution of the first operand.
        let tied_by_first = match children.first() {
            Some(Node::Pattern(first)) if !matches!(pattern, Lateral { .. } | Group { .. } | OrderBy { .. }) => {
                tied & &on_spine(first, true)
            }
            _ => Variables::new(),
        };
        let inner = match pattern {
            Project { variables, .. } => {
                variables.iter().filter(|variable| tied.contains(*variable)).cloned().collect()
            }
            Group { variables, .. } => variables.iter().filter(|variable| tied.contains(*variable)).cloned().collect(),
            Slice { .. } | Graph { .. } => Variables::new(),
            _ => tied.clone(),
        };
        let operands = if matches!(pattern, Join { .. } | Union { .. }) { 2 } else { 1 };
        children.into_iter().enumerate().try_for_each(|(index, child)| {
            self.visit(
                child,
                if index < operands { &inner } else { &tied_by_first },
                is_spine && index < spine_children(pattern),
            )
        })
    }

    /// Adds a trigger of one triple pattern, in which `None` matches any term.
    fn add_triple(
        &mut self,
        subject: Option<&TermPattern>,
        predicate: Option<&NamedNode>,
        object: Option<&TermPattern>,
    ) {
        self.found.insert(vec![TriplePattern {
            subject: subject.cloned().unwrap_or_else(|| any(":s").into()),
            predicate: predicate.map_or_else(|| any(":p").into(), |iri| iri.clone().into()),
            object: object.cloned().unwrap_or_else(|| any(":o").into()),
        }]);
    }

    /// Adds a trigger for any triple about this IRI, as such an event makes a solution with the IRI count.
    fn add_subject(&mut self, iri: &NamedNode) {
        self.add_triple(Some(&iri.clone().into()), None, None);
    }

    /// Adds triggers for the constant IRIs that a BIND or an aggregate may give. `None` if it may compute an IRI.
    fn add_computed_iris(&mut self, node: Node<'_>) -> Option<()> {
        let expressions = node.children().into_iter().filter(|child| matches!(child, Node::Expression(_)));
        for part in expressions.flat_map(Node::expressions) {
            match part {
                Expression::NamedNode(iri) => self.add_subject(iri),
                Expression::FunctionCall(Function::Iri | Function::Datatype, _) => return None,
                _ => {}
            }
        }
        Some(())
    }

    /// Adds a trigger for each predicate that a property path may follow.
    fn add_path(&mut self, ends: [&TermPattern; 2], path: &Path, tied: &Variables) {
        let mut stack = vec![path];
        while let Some(part) = stack.pop() {
            match part {
                Path::NamedNode(iri) => self.add_triple(None, Some(iri), None),
                Path::NegatedPropertySet(_) => self.add_triple(None, None, None),
                Path::Reverse(a) | Path::ZeroOrMore(a) | Path::OneOrMore(a) | Path::ZeroOrOne(a) => stack.push(a),
                Path::Sequence(a, b) | Path::Alternative(a, b) => stack.extend([&**a, &**b]),
            }
        }
        // A path of length zero joins any node of the graph to itself, so a new node is a new solution.
        let is_on_spine =
            |end: &TermPattern| matches!(end, TermPattern::Variable(v) if tied.contains(v) && self.nodes.contains(v));
        if may_be_empty(path) && !ends.into_iter().any(is_on_spine) {
            let constant = ends.into_iter().find(|end| !matches!(end, TermPattern::Variable(_)));
            self.add_triple(constant, None, None);
            self.add_triple(None, None, constant);
        }
    }
}

fn may_be_empty(path: &Path) -> bool {
    match path {
        Path::NamedNode(_) | Path::NegatedPropertySet(_) => false,
        Path::ZeroOrMore(_) | Path::ZeroOrOne(_) => true,
        Path::Reverse(a) | Path::OneOrMore(a) => may_be_empty(a),
        Path::Sequence(a, b) => may_be_empty(a) && may_be_empty(b),
        Path::Alternative(a, b) => may_be_empty(a) || may_be_empty(b),
    }
}
