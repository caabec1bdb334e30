//! Runs a [SPARQL 1.1 Update](https://www.w3.org/TR/sparql11-update/) on one graph, and says what it changes there.

use hashbrown::{DefaultHashBuilder, HashMap};
use indexmap::{IndexMap, IndexSet};
use oxigraph::model::{BlankNode, Term, Variable};
use spargebra::algebra::GraphPattern;
use spargebra::term::{GraphName, GraphNamePattern, GroundTermPattern, NamedNodePattern, TermPattern};
use spargebra::{GraphUpdateOperation, Query, SparqlParser};

use super::Evaluator;
use super::lexer::{Lexer, Token};
use super::parse::prepare;
use super::precheck::{self, CheckedQuery};
use super::syntax_error::{Grammar, syntax_error};
use super::walk::Node;
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Layer, Statements};
use crate::model::{Error, Limits, Result, now};

/// What adding or removing one triple of a template takes from the budget.
const STEPS_PER_TRIPLE: u64 = 10;

type Template = [TermPattern; 3];
type TermTriple = [HashedTerm; 3];

/// The graph as the operations so far have left it.
struct UpdatedGraph {
    layer: Layer,
    /// The triples that it differs in, each with whether it has gained it.
    changes: IndexMap<TermTriple, bool, DefaultHashBuilder>,
    /// The node that each blank node of the update stands for.
    new_nodes: HashMap<BlankNode, HashedTerm>,
}

/// Runs the operations of an update in order on a copy of `graph`. It returns the triples that this has lost, and those that
/// it has gained.
pub fn run_update(text: &str, base: &str, graph: &Layer, limits: &Limits) -> Result<(Statements, Statements)> {
    let checked = check(text, limits)?;
    let mut graph = UpdatedGraph { layer: graph.clone(), changes: IndexMap::default(), new_nodes: HashMap::new() };
    let mut steps = limits.query_budget;
    checked.with_stack(|| {
        let parser = SparqlParser::new().with_base_iri(base).map_err(Error::internal)?;
        let update =
            parser.parse_update(&checked.text).map_err(|error| syntax_error(&error, &checked.text, Grammar::Update))?;
        if update.operations.is_empty() {
            return Err(Error::unreadable(
                "the update has no operation; send INSERT DATA, DELETE DATA or DELETE/INSERT",
            ));
        }
        update.operations.into_iter().try_for_each(|operation| {
            budget::run(&mut steps, || graph.apply(operation, &update.base_iri)).unwrap_or_else(|_| {
                let limit = limits.query_budget;
                Err(Error::over_limit(format!("the update is over its budget of {limit} steps (--query-budget)")))
            })
        })
    })?;
    let (mut lost, mut gained) = (Statements::default(), Statements::default());
    for (triple, is_gained) in graph.changes {
        if is_gained { gained.push(triple) } else { lost.push(triple) }
    }
    Ok((lost, gained))
}

/// Makes the checks of a query's text. The blocks of INSERT DATA and DELETE DATA are flat lists, so they count neither
/// towards the limit on its length nor towards the stack that it needs.
fn check(text: &str, limits: &Limits) -> Result<CheckedQuery> {
    let checked = precheck::check(text, &Limits { query_bytes: usize::MAX, ..*limits })?;
    let is_word =
        |token: Option<Token<'_>>, name: &str| matches!(token, Some(Token::Word(it)) if it.eq_ignore_ascii_case(name));
    let (mut depth, mut data_start, mut data_bytes, mut tokens) = (0_usize, None, 0, 0);
    let mut previous = [None; 2];
    for (offset, token) in Lexer::new(&checked.text) {
        tokens += usize::from(data_start.is_none());
        let is_data =
            is_word(previous[1], "data") && (is_word(previous[0], "insert") || is_word(previous[0], "delete"));
        match token {
            Token::Open(b'{') if depth == 0 && is_data => (data_start, depth) = (Some(offset), 1),
            Token::Open(_) => depth += 1,
            Token::Close if depth == 1 => {
                data_bytes += data_start.take().map_or(0, |start| offset - start);
                depth = 0;
            }
            Token::Close => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = [previous[1], Some(token)];
    }
    let length = data_start.unwrap_or(checked.text.len()) - data_bytes;
    if length > limits.query_bytes {
        let limit = limits.query_bytes;
        return Err(Error::over_limit(format!(
            "the update has {length} bytes outside INSERT DATA and DELETE DATA; the limit is {limit} (--max-query-bytes)"
        )));
    }
    Ok(CheckedQuery { tokens, ..checked })
}

fn named_graph_error() -> Error {
    Error::invalid("GRAPH, WITH and USING are refused: an update changes the one graph of the document in its URL")
}

fn require_default_graph(is_default: bool) -> Result<()> {
    if is_default { Ok(()) } else { Err(named_graph_error()) }
}

fn template(
    subject: TermPattern,
    predicate: NamedNodePattern,
    object: TermPattern,
    graph: &GraphNamePattern,
) -> Result<Template> {
    require_default_graph(*graph == GraphNamePattern::DefaultGraph).map(|()| [subject, predicate.into(), object])
}

impl UpdatedGraph {
    fn apply(&mut self, operation: GraphUpdateOperation, base_iri: &Option<oxiri::Iri<String>>) -> Result<()> {
        match operation {
            GraphUpdateOperation::InsertData { data } => data.into_iter().try_for_each(|quad| {
                require_default_graph(quad.graph_name == GraphName::DefaultGraph)?;
                let triple = [quad.subject.into(), quad.predicate.into(), quad.object].map(|term| self.term(term));
                self.set(triple, true);
                Ok(())
            }),
            GraphUpdateOperation::DeleteData { data } => data.into_iter().try_for_each(|quad| {
                require_default_graph(quad.graph_name == GraphName::DefaultGraph)?;
                let terms: [Term; 3] = [quad.subject.into(), quad.predicate.into(), quad.object.into()];
                self.set(terms.map(HashedTerm::new), false);
                Ok(())
            }),
            GraphUpdateOperation::DeleteInsert { using: Some(_), .. } => Err(named_graph_error()),
            GraphUpdateOperation::DeleteInsert { delete, insert, pattern, .. } => {
                let term = <TermPattern as From<GroundTermPattern>>::from;
                let delete = delete
                    .into_iter()
                    .map(|it| template(term(it.subject), it.predicate, term(it.object), &it.graph_name));
                let insert = insert.into_iter().map(|it| template(it.subject, it.predicate, it.object, &it.graph_name));
                let templates = [delete.collect::<Result<Vec<_>>>()?, insert.collect::<Result<_>>()?];
                self.modify(templates, *pattern, base_iri.clone())
            }
            _ => Err(Error::invalid(
                "only INSERT DATA, DELETE DATA and DELETE/INSERT … WHERE are taken; to empty or replace a document, PUT it",
            )),
        }
    }

    /// Deletes, and then inserts, what the two templates make of the pattern's solutions.
    fn modify(
        &mut self,
        templates: [Vec<Template>; 2],
        mut pattern: GraphPattern,
        base_iri: Option<oxiri::Iri<String>>,
    ) -> Result<()> {
        prepare(&mut pattern)?;
        require_default_graph(!Node::Pattern(&pattern).patterns().any(|it| matches!(it, GraphPattern::Graph { .. })))?;
        let slots = templates.iter().flatten().flatten();
        let variables: IndexSet<&Variable> =
            slots.filter_map(|slot| if let TermPattern::Variable(it) = slot { Some(it) } else { None }).collect();
        let pattern =
            GraphPattern::Project { inner: pattern.into(), variables: variables.iter().copied().cloned().collect() };
        let mut solutions = Vec::new();
        Evaluator::at(now()).select(Query::Select { dataset: None, pattern, base_iri }, self.layer.view(), |row| {
            solutions.push(row);
            true
        })?;
        for (templates, is_inserted) in templates.iter().zip([false, true]) {
            for solution in &solutions {
                self.new_nodes.clear();
                for template in templates {
                    budget::charge(STEPS_PER_TRIPLE);
                    let terms = template.each_ref().map(|slot| match slot {
                        TermPattern::Variable(variable) => solution[variables.get_index_of(variable)?].clone(),
                        TermPattern::NamedNode(iri) => Some(HashedTerm::new(iri.clone())),
                        TermPattern::Literal(literal) => Some(HashedTerm::new(literal.clone())),
                        TermPattern::BlankNode(node) => Some(self.term(node.clone().into())),
                    });
                    // As the specification says, a triple with an unbound variable, or that is not RDF, is left out.
                    if let [Some(s), Some(p), Some(o)] = terms
                        && !s.term().is_literal()
                        && p.term().is_named_node()
                    {
                        self.set([s, p, o], is_inserted);
                    }
                }
            }
        }
        Ok(())
    }

    /// A term that is to be inserted. A blank node is a new one, whatever its label.
    fn term(&mut self, term: Term) -> HashedTerm {
        match term {
            Term::BlankNode(node) => {
                self.new_nodes.entry(node).or_insert_with(|| HashedTerm::new(BlankNode::default())).clone()
            }
            other => HashedTerm::new(other),
        }
    }

    fn set(&mut self, triple: TermTriple, is_present: bool) {
        let ids = triple.each_ref().map(|term| self.layer.intern(None, term));
        if self.layer.view().contains(ids) == is_present {
            return;
        }
        if is_present {
            _ = self.layer.insert(None, ids)
        } else {
            self.layer.remove(ids)
        }
        if self.changes.swap_remove(&triple).is_none() {
            self.changes.insert(triple, is_present);
        }
    }
}
