//! Compiles a [SPARQL CONSTRUCT](https://www.w3.org/TR/sparql11-query/#construct) query to a rule.
//!
//! The WHERE clause becomes the body and the template becomes the head. Only triple patterns, FILTER and BIND are
//! allowed. Constructs such as OPTIONAL and NOT EXISTS are not monotonic: a further triple could make an earlier
//! conclusion false, and both events and labelled knowledge only ever add to a closure.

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

const ALLOWED_FORM: &str = "a rule is a CONSTRUCT of triple patterns, FILTER and BIND";

/// A compiled rule, with the warnings for its author.
pub struct ConstructRule {
    pub rule: ParsedRule,
    pub warnings: Vec<String>,
}

/// Compiles a rule of the knowledge. `name` is what messages call it.
pub fn compile(name: String, text: &str, limits: &Limits) -> Result<ConstructRule> {
    let Compiler { rule, .. } = run_compiler(name, text, false, limits)?;
    let warning =
        "NOW() is an event's time of arrival, but for background facts it is the time when the knowledge last changed";
    Ok(ConstructRule { warnings: rule.uses_now.then(|| warning.to_owned()).into_iter().collect(), rule })
}

/// Compiles a composition's rule, which may also use GRAPH.
pub fn compile_over_graphs(name: String, text: &str, limits: &Limits) -> Result<(ParsedRule, Graphs)> {
    run_compiler(name, text, true, limits).map(|compiler| (compiler.rule, compiler.graphs))
}

fn run_compiler(name: String, text: &str, allows_graph: bool, limits: &Limits) -> Result<Compiler> {
    let split = sparql::parse_split(text, limits)?;
    let Query::Construct { template, .. } = split.modifiers.query() else {
        return Err(Error::invalid(format!("this query is not a CONSTRUCT; {ALLOWED_FORM}")));
    };
    if !split.modifiers.are_plain() {
        return Err(Error::invalid(format!("grouping, ORDER BY and LIMIT have no place in a rule; {ALLOWED_FORM}")));
    }
    if template.is_empty() {
        return Err(Error::invalid("the rule's template is empty, so it would conclude nothing"));
    }
    sparql::refuse_nondeterministic(&split.where_clause, "a rule")?;
    let mut compiler = Compiler {
        variables: IndexSet::new(),
        rule: ParsedRule { name, ..ParsedRule::default() },
        allows_graph,
        graphs: Vec::new(),
    };
    compiler.body(&split.where_clause)?;
    compiler.head(template)?;

    let is_now = |part| matches!(part, &algebra::Expression::FunctionCall(Function::Now, _));
    compiler.rule.uses_now = Node::Pattern(&split.where_clause).expressions().any(is_now);
    compiler.rule = ParsedRule { variables: compiler.variables.len(), ..compiler.rule }.validated()?;
    Ok(compiler)
}

/// The graph of each pattern of the body, with `None` for the default graph.
type Graphs = Vec<Option<Slot<HashedTerm>>>;

struct Compiler {
    /// The variables and blank nodes. The position of each is its index in the bindings.
    variables: IndexSet<TermPattern>,
    rule: ParsedRule,
    allows_graph: bool,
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

    /// Maps an expression's variables to their indexes in the bindings. By SPARQL's scoping, an expression sees only
    /// the variables of the pattern that it is applied to.
    fn slots(
        &self,
        expression: &algebra::Expression,
        over: &GraphPattern,
    ) -> Result<impl Fn(&Variable) -> Option<u16>> {
        if Node::Expression(expression).patterns().next().is_some() {
            return Err(Error::invalid(format!(
                "EXISTS has no place in a rule, whose conclusions must stay true; {ALLOWED_FORM}"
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
            GraphPattern::Graph { name, inner } if self.allows_graph => {
                let first = self.graphs.len();
                let graph = self.term(name.clone().into());
                self.body(inner)?;
                let inner_graphs = &mut self.graphs[first..];
                if inner_graphs.contains(&None) {
                    inner_graphs.iter_mut().filter(|slot| slot.is_none()).for_each(|slot| *slot = Some(graph.clone()));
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
        Err(Error::invalid(format!("{refused} has no place in a rule; {ALLOWED_FORM}")))
    }

    /// Compiles the template. Each of its blank nodes becomes a step that makes one node for each solution.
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
