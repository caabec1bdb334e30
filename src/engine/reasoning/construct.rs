//! A SPARQL CONSTRUCT of triple patterns, FILTER and BIND, as a rule.

use indexmap::IndexSet;
use oxigraph::model::Variable;
use spargebra::Query;
use spargebra::algebra::{self, Function, GraphPattern};
use spargebra::term::{TermPattern, TriplePattern};

use super::rule::{ParsedRule, Step};
use crate::engine::graph::{HashedTerm, Pattern, Slot};
use crate::engine::sparql::walk::{Node, variables_in_scope};
use crate::engine::sparql::{self, Expression};
use crate::model::{Error, Limits, Result};

const FORM: &str = "a rule is a CONSTRUCT of triple patterns, FILTER and BIND";

/// Compiles the rule, and gives its warnings.
pub fn compile(name: String, text: &str, limits: &Limits) -> Result<(ParsedRule, Vec<String>)> {
    let (Compiler { rule, .. }, uses_now) = compiled(name, text, false, limits)?;
    let warning =
        "NOW() is an event's time of arrival, but for background facts it is the time when the knowledge was loaded";
    Ok((rule, uses_now.then(|| warning.to_owned()).into_iter().collect()))
}

/// A rule that may have GRAPH, with the graph of each of its patterns.
pub fn compile_over_graphs(name: String, text: &str, limits: &Limits) -> Result<(ParsedRule, Graphs)> {
    compiled(name, text, true, limits).map(|(compiler, _)| (compiler.rule, compiler.graphs))
}

/// With whether it has `NOW()`.
fn compiled(name: String, text: &str, takes_graphs: bool, limits: &Limits) -> Result<(Compiler, bool)> {
    let split = sparql::parse_split(text, limits)?;
    let Query::Construct { template, .. } = split.modifiers.query() else {
        return Err(Error::invalid(format!("this query is not a CONSTRUCT; {FORM}")));
    };
    if !split.modifiers.are_plain() {
        return Err(Error::invalid(format!("grouping, ORDER BY and LIMIT have no place in a rule; {FORM}")));
    }
    if template.is_empty() {
        return Err(Error::invalid("the rule's template is empty, so it would conclude nothing"));
    }
    sparql::refuse_nondeterministic(&split.where_clause, "a rule")?;
    let mut compiler = Compiler {
        variables: IndexSet::new(),
        rule: ParsedRule { name, ..ParsedRule::default() },
        takes_graphs,
        graphs: Vec::new(),
    };
    compiler.body(&split.where_clause)?;
    compiler.head(template)?;

    let is_now = |part| matches!(part, &algebra::Expression::FunctionCall(Function::Now, _));
    let uses_now = Node::Pattern(&split.where_clause).expressions().any(is_now);
    compiler.rule = ParsedRule { variables: compiler.variables.len(), ..compiler.rule }.checked()?;
    Ok((compiler, uses_now))
}

/// `None` for the default graph.
type Graphs = Vec<Option<Slot<HashedTerm>>>;

struct Compiler {
    /// Variables and blank nodes, by slot.
    variables: IndexSet<TermPattern>,
    rule: ParsedRule,
    takes_graphs: bool,
    graphs: Graphs,
}

impl Compiler {
    fn slot(&mut self, variable: TermPattern) -> u16 {
        // The limits on a query's size keep this far below 2¹⁶.
        self.variables.insert_full(variable).0 as u16
    }

    fn pattern(&mut self, triple: &TriplePattern) -> Pattern<HashedTerm> {
        [triple.subject.clone(), triple.predicate.clone().into(), triple.object.clone()].map(|term| self.term(term))
    }

    fn term(&mut self, term: TermPattern) -> Slot<HashedTerm> {
        match term {
            TermPattern::NamedNode(iri) => Slot::Term(HashedTerm::new(iri)),
            TermPattern::Literal(literal) => Slot::Term(HashedTerm::new(literal)),
            variable => Slot::Variable(self.slot(variable)),
        }
    }

    /// Where an expression finds its variables. It sees only those of the pattern that it is applied to.
    fn slots(
        &self,
        expression: &algebra::Expression,
        over: &GraphPattern,
    ) -> Result<impl Fn(&Variable) -> Option<u16>> {
        if Node::Expression(expression).patterns().next().is_some() {
            return Err(Error::invalid(format!(
                "EXISTS has no place in a rule, whose conclusions must stay true; {FORM}"
            )));
        }
        let visible = variables_in_scope(over);
        let slot = |variable: &Variable| self.variables.get_index_of(&TermPattern::from(variable.clone()));
        Ok(move |variable: &Variable| slot(variable).filter(|_| visible.contains(variable)).map(|s| s as u16))
    }

    fn body(&mut self, pattern: &GraphPattern) -> Result<()> {
        let refused = match pattern {
            GraphPattern::Bgp { patterns } => {
                let patterns: Vec<_> = patterns.iter().map(|triple| self.pattern(triple)).collect();
                self.rule.body.extend(patterns);
                self.graphs.resize(self.rule.body.len(), None);
                return Ok(());
            }
            GraphPattern::Graph { name, inner } if self.takes_graphs => {
                let first = self.graphs.len();
                let graph = self.term(name.clone().into());
                self.body(inner)?;
                let own = &mut self.graphs[first..];
                if own.contains(&None) {
                    own.iter_mut().filter(|own| own.is_none()).for_each(|own| *own = Some(graph.clone()));
                    return Ok(());
                }
                "GRAPH without a triple pattern of its own"
            }
            GraphPattern::Join { left, right } => return self.body(left).and_then(|()| self.body(right)),
            GraphPattern::Filter { expr, inner } => {
                self.body(inner)?;
                let condition = Expression::new(expr, self.slots(expr, inner)?);
                self.rule.steps.push(Step::Filter(condition));
                return Ok(());
            }
            GraphPattern::Extend { inner, variable, expression } => {
                self.body(inner)?;
                let value = Expression::for_binding(expression, self.slots(expression, inner)?);
                let step = Step::Bind(value, self.slot(variable.clone().into()));
                self.rule.steps.push(step);
                return Ok(());
            }
            GraphPattern::Path { .. } => "a property path with `|`, `*`, `+`, `?` or `!`",
            GraphPattern::LeftJoin { .. } => "OPTIONAL",
            GraphPattern::Union { .. } => "UNION",
            GraphPattern::Minus { .. } => "MINUS",
            GraphPattern::Values { .. } => "VALUES",
            GraphPattern::Graph { .. } => "GRAPH",
            _ => "a subquery",
        };
        Err(Error::invalid(format!("{refused} has no place in a rule; {FORM}")))
    }

    fn head(&mut self, template: &[TriplePattern]) -> Result<()> {
        let slots = self.rule.body.iter().flatten();
        let inputs: IndexSet<u16> = slots.filter_map(Slot::variable).collect();
        let in_body = self.variables.len();
        // A blank node of the template is a new node, even if the body has one of the same label.
        let mut template = template.to_vec();
        for term in template.iter_mut().flat_map(|triple| [&mut triple.subject, &mut triple.object]) {
            if let TermPattern::BlankNode(node) = term {
                *term = oxigraph::model::BlankNode::new_unchecked(format!("new {}", node.as_str())).into();
            }
        }
        self.rule.head = template.iter().map(|triple| self.pattern(triple)).collect();
        for (slot, term) in self.variables.iter().enumerate().skip(in_body) {
            if let TermPattern::Variable(variable) = term {
                return Err(Error::invalid(format!(
                    "{variable} stands in the template, but the WHERE clause does not bind it"
                )));
            }
            let seed = format!("{} {slot}", self.rule.name);
            let inputs = inputs.iter().copied().collect();
            self.rule.steps.push(Step::Blank { seed, inputs, into: slot as u16 });
        }
        Ok(())
    }
}
