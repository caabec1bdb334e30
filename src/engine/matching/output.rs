//! Turns the solutions that count into what a subscription delivers, by applying the rest of the query to them.

use oxigraph::model::Variable;
use spareval::QueryResults;
use spargebra::Query;

use crate::engine::budget;
use crate::engine::formats::write_turtle;
use crate::engine::graph::{View, text_length};
use crate::engine::sparql::{Evaluator, Modifiers, Row, values, write_solutions};
use crate::model::{Content, Error, Result};

/// What a matching subscription delivers: the results of its SELECT or CONSTRUCT, or `None` for the event itself.
pub type Delivered = Option<Content>;

/// The part of a query outside its WHERE clause.
#[derive(PartialEq, Eq, Hash)]
pub enum Output {
    /// A plain ASK or DESCRIBE, which delivers the event if there is any solution.
    Event,
    /// Grouping, DISTINCT, LIMIT, a projection or a template, applied to solutions with these variables.
    Results(Box<Modifiers>, Vec<Variable>),
}

impl Output {
    pub fn new(modifiers: Modifiers, variables: &[Variable]) -> Self {
        match modifiers.query() {
            Query::Ask { .. } | Query::Describe { .. } if modifiers.are_plain() => Self::Event,
            _ => Self::Results(modifiers.into(), variables.to_vec()),
        }
    }

    pub fn needs_one_solution(&self) -> bool {
        matches!(self, Self::Event)
    }

    /// What to deliver for these solutions. `None` if there is nothing, in which case the event does not match.
    pub fn present(&self, mut solutions: Vec<Row>, view: View<'_>, evaluator: &Evaluator) -> Result<Option<Delivered>> {
        let (modifiers, variables) = match self {
            _ if solutions.is_empty() => return Ok(None),
            Self::Event => return Ok(Some(None)),
            Self::Results(modifiers, variables) => (modifiers, variables),
        };
        solutions.iter_mut().for_each(|row| row.truncate(variables.len()));
        let query = match modifiers.applied_to(values(variables.clone(), solutions)) {
            Query::Describe { dataset, pattern, base_iri } => Query::Ask { dataset, pattern, base_iri },
            query => query,
        };
        evaluator.run(query, view, |results| match results {
            QueryResults::Boolean(holds) => Ok(holds.then_some(None)),
            QueryResults::Solutions(solutions) => Ok(write_solutions(solutions)?.map(Some)),
            QueryResults::Graph(triples) => {
                let charged = triples.inspect(|triple| {
                    let length = |triple: &oxigraph::model::Triple| {
                        triple.predicate.as_str().len() + text_length(&triple.object)
                    };
                    budget::charge_bytes(128 + triple.as_ref().map_or(0, length));
                });
                let triples: indexmap::IndexSet<_> = charged.collect::<Result<_, _>>().map_err(Error::invalid)?;
                if triples.is_empty() { Ok(None) } else { Ok(Some(Some(write_turtle(&triples)?))) }
            }
        })
    }
}
