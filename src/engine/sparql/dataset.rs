//! A graph view as Oxigraph's evaluator reads it, with every move charged to the budget.

use std::convert::Infallible;

use oxigraph::model::{BlankNode, NamedNode, Term, Variable};
use spareval::{ExpressionTerm, InternalQuad, QueryableDataset};
use spargebra::algebra::GraphPattern;
use spargebra::term::GroundTerm;

use super::Row;
use super::spelling::{unveiled, valued, veiled};
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Scope, ScratchTerms, TermId, View, text_length};

/// VALUES cannot hold a blank node, so one travels as this and its label, which no real IRI can be.
const BLANK_AS_IRI: &str = "_:";

/// A table of solutions as a pattern.
pub fn values(variables: Vec<Variable>, rows: impl IntoIterator<Item = Row>) -> GraphPattern {
    let ground = |term: HashedTerm| match term.term().clone() {
        Term::NamedNode(iri) => GroundTerm::NamedNode(iri),
        Term::Literal(literal) => GroundTerm::Literal(literal),
        Term::BlankNode(node) => NamedNode::new_unchecked(format!("{BLANK_AS_IRI}{}", node.as_str())).into(),
    };
    let bindings = rows.into_iter().map(|row| row.into_iter().map(|term| term.map(ground)).collect()).collect();
    GraphPattern::Values { variables, bindings }
}

pub(super) struct Dataset<'a> {
    terms: ScratchTerms<'a>,
    /// What copying one value costs: more in a query with many variables, whose solutions are wide.
    cost: u32,
    /// Whether the query's expressions take [`veiled`] terms.
    veils: bool,
}

impl<'a> Dataset<'a> {
    pub fn new(view: View<'a>, width: usize, veils: bool) -> Self {
        Self { terms: ScratchTerms::new(view), cost: 1 + (width / 64) as u32, veils }
    }
}

/// A term whose copying is charged. Joins that never read the dataset still copy terms.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Metered {
    id: TermId,
    cost: u32,
}

impl Clone for Metered {
    fn clone(&self) -> Self {
        budget::charge(self.cost.into());
        Self { id: self.id, cost: self.cost }
    }
}

impl<'a> QueryableDataset<'a> for Dataset<'a> {
    type InternalTerm = Metered;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Metered>,
        predicate: Option<&Metered>,
        object: Option<&Metered>,
        graph: Option<Option<&Metered>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Metered>, Infallible>> + use<'a> {
        budget::charge(1);
        let query = [subject, predicate, object].map(|term| term.map(|term| term.id));
        let cost = self.cost;
        let is_default_graph = matches!(graph, Some(None));
        let triples = is_default_graph.then(|| self.terms.view.matching(query, Scope::Both));
        triples.into_iter().flatten().map(move |triple| {
            budget::charge(cost.into());
            let [subject, predicate, object] = triple.map(|id| Metered { id, cost });
            Ok(InternalQuad { subject, predicate, object, graph_name: None })
        })
    }

    fn internalize_term(&self, term: Term) -> Result<Metered, Infallible> {
        budget::charge_bytes(text_length(&term));
        let term = match &term {
            Term::NamedNode(iri) => iri.as_str().strip_prefix(BLANK_AS_IRI).map(BlankNode::new_unchecked),
            _ => None,
        }
        .map_or_else(|| unveiled(term), Term::from);
        Ok(Metered { id: self.terms.intern(HashedTerm::new(term)), cost: self.cost })
    }

    fn externalize_expression_term(&self, term: Metered) -> Result<ExpressionTerm, Infallible> {
        let term = self.externalize_term(term)?;
        Ok(if self.veils { veiled(term) } else { valued(term) }.into())
    }

    fn externalize_term(&self, term: Metered) -> Result<Term, Infallible> {
        let term = self.terms.hashed(term.id);
        budget::charge_bytes(text_length(term.term()));
        Ok(term.term().clone())
    }
}
