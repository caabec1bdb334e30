//! The slow reference matcher: it copies the graph into Oxigraph's own dataset, and runs every query on that.
//!
//! It shares nothing with the index except a query's [`Clause`] and its [`Output`]. The tests and the benchmark check
//! the index's answers against it.

use hashbrown::HashSet;
use oxigraph::model::{Dataset, GraphName, NamedOrBlankNode, Quad, Term};
use spareval::{QueryEvaluator, QueryResults};
use spargebra::Query;

use super::clause::Clause;
use super::output::{Delivered, Output};
use crate::engine::graph::{HashedTerm, Scope, View};
use crate::engine::reasoning::Entailed;
use crate::engine::sparql::{Evaluator, Row};
use crate::model::{Error, Limits, Result, now};

/// The graphs without and with one event, on which any number of queries can be evaluated.
pub struct TextbookMatcher<'a> {
    event: &'a Entailed,
    before: Dataset,
    after: Dataset,
}

impl<'a> TextbookMatcher<'a> {
    pub fn new(event: &'a Entailed) -> Self {
        Self { event, before: dataset(event.knowledge().view()), after: dataset(event.view()) }
    }

    /// What the query delivers. `None` if the event does not match.
    pub fn evaluate(&self, text: &str) -> Result<Option<Delivered>> {
        let (clause, modifiers) = Clause::parse(text, &Limits::DEFAULT)?;
        let view = self.event.view();
        let subjects: HashSet<&Term> = self.event.subjects().map(|id| view.term(id)).collect();
        let marked = clause.marked(clause.pattern.clone(), &|iri| subjects.contains(&Term::from(iri.clone())));
        let known: HashSet<Row> =
            select(&clause.selecting(clause.pattern.clone()), &self.before)?.into_iter().collect();
        let mut solutions = select(&marked.query, &self.after)?;
        solutions.retain(|row| {
            let (values, marks) = row.split_at(clause.variables.len());
            marked.all_count
                || marks.iter().any(Option::is_some)
                || values.iter().flatten().any(|value| subjects.contains(value.term()))
                || !known.contains(values)
        });
        Output::new(modifiers, clause.named()).present(solutions, view, &Evaluator::at(now()))
    }
}

fn dataset(view: View<'_>) -> Dataset {
    let quads = view.matching([None; 3], Scope::Both).filter_map(|triple| {
        let [subject, Term::NamedNode(predicate), object] = triple.map(|id| view.term(id).clone()) else { return None };
        Some(Quad::new(NamedOrBlankNode::try_from(subject).ok()?, predicate, object, GraphName::DefaultGraph))
    });
    quads.collect()
}

fn select(query: &Query, dataset: &Dataset) -> Result<Vec<Row>> {
    let evaluator = QueryEvaluator::new();
    let QueryResults::Solutions(solutions) = evaluator.prepare(query).execute(dataset).map_err(Error::invalid)? else {
        return Err(Error::internal("not a SELECT"));
    };
    let row = |values: &[Option<Term>]| values.iter().map(|value| value.clone().map(HashedTerm::new)).collect();
    solutions.map(|solution| Ok(row(solution.map_err(Error::invalid)?.values()))).collect()
}
