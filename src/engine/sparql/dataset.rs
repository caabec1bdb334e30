//! Presents a graph view to Oxigraph's evaluator as a dataset, and meters the evaluator through it.
//!
//! The evaluator has no hook for limiting its work. But all that it does involves reading triples or cloning the
//! dataset's terms, so both charge the [`budget`] here.

use std::convert::Infallible;

use oxigraph::model::{BlankNode, NamedNode, Term, Variable};
use spareval::{ExpressionTerm, InternalQuad, QueryableDataset};
use spargebra::algebra::GraphPattern;
use spargebra::term::GroundTerm;

use super::spelling::{evaluable, masked, unmasked};
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Scope, ScratchTerms, TermId, View, text_length};

/// VALUES cannot hold a blank node, so one is passed as an IRI with this prefix, which no real IRI has.
const BLANK_AS_IRI: &str = "_:";

/// A solution: one value, or none, for each of a list of variables.
pub type Row = Vec<Option<HashedTerm>>;

/// A table of solutions as a VALUES pattern.
pub fn values(variables: Vec<Variable>, rows: impl IntoIterator<Item = Row>) -> GraphPattern {
    let ground = |term: HashedTerm| match term.term().clone() {
        Term::NamedNode(iri) => GroundTerm::NamedNode(iri),
        Term::Literal(literal) => GroundTerm::Literal(literal),
        Term::BlankNode(node) => NamedNode::new_unchecked(format!("{BLANK_AS_IRI}{}", node.as_str())).into(),
    };
    let bindings = rows.into_iter().map(|row| row.into_iter().map(|term| term.map(ground)).collect()).collect();
    GraphPattern::Values { variables, bindings }
}

/// A dataset whose default graph is a view, and which has no named graphs.
pub(super) struct Dataset<'a> {
    terms: ScratchTerms<'a>,
    /// The steps that copying one value costs. It is more in a query with many variables, whose solutions are wide.
    cost: u32,
    /// Whether the query's expressions take [`masked`] terms.
    takes_masked_terms: bool,
}

impl<'a> Dataset<'a> {
    pub fn new(view: View<'a>, width: usize, takes_masked_terms: bool) -> Self {
        Self { terms: ScratchTerms::new(view), cost: 1 + (width / 64) as u32, takes_masked_terms }
    }
}

/// A term whose copying is charged. Joins that never read the dataset still copy terms.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct MeteredTerm {
    id: TermId,
    cost: u32,
}

impl Clone for MeteredTerm {
    fn clone(&self) -> Self {
        budget::charge(self.cost.into());
        Self { id: self.id, cost: self.cost }
    }
}

impl<'a> QueryableDataset<'a> for Dataset<'a> {
    type InternalTerm = MeteredTerm;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&MeteredTerm>,
        predicate: Option<&MeteredTerm>,
        object: Option<&MeteredTerm>,
        graph: Option<Option<&MeteredTerm>>,
    ) -> impl Iterator<Item = Result<InternalQuad<MeteredTerm>, Infallible>> + use<'a> {
        budget::charge(1);
        let query = [subject, predicate, object].map(|term| term.map(|term| term.id));
        let cost = self.cost;
        let is_default_graph = matches!(graph, Some(None));
        let triples = is_default_graph.then(|| self.terms.view.matching(query, Scope::Both));
        triples.into_iter().flatten().map(move |triple| {
            budget::charge(cost.into());
            let [subject, predicate, object] = triple.map(|id| MeteredTerm { id, cost });
            Ok(InternalQuad { subject, predicate, object, graph_name: None })
        })
    }

    fn internalize_term(&self, term: Term) -> Result<MeteredTerm, Infallible> {
        budget::charge_bytes(text_length(&term));
        let term = match &term {
            Term::NamedNode(iri) => iri.as_str().strip_prefix(BLANK_AS_IRI).map(BlankNode::new_unchecked),
            _ => None,
        }
        .map_or_else(|| unmasked(term), Term::from);
        Ok(MeteredTerm { id: self.terms.intern(HashedTerm::new(term)), cost: self.cost })
    }

    fn externalize_expression_term(&self, term: MeteredTerm) -> Result<ExpressionTerm, Infallible> {
        let term = self.externalize_term(term)?;
        Ok(if self.takes_masked_terms { masked(term) } else { evaluable(term) }.into())
    }

    fn externalize_term(&self, term: MeteredTerm) -> Result<Term, Infallible> {
        let term = self.terms.hashed(term.id);
        budget::charge_bytes(text_length(term.term()));
        Ok(term.term().clone())
    }
}
