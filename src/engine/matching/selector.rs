//! Compiles a subscription's query or filter for the index, and chooses the [`Strategy`] by which it is matched.

use std::sync::Arc;

use indexmap::IndexSet;
use smallvec::SmallVec;
use spargebra::Query;
use spargebra::algebra::GraphPattern;

use super::clause::{Clause, with_large_stack};
use super::output::Output;
use super::probes::{Probes, as_conjunction, probes};
use super::shape::Filing;
use crate::engine::filter::Filter;
use crate::engine::sparql;
use crate::engine::sparql::walk::Node;
use crate::model::collections::Interner;
use crate::model::{Limits, Result};

/// A SPARQL query or an SQL filter, ready to be put into the index. It is immutable, and shared between threads.
pub struct CompiledQuery {
    /// The conjunctive queries under which it is indexed.
    pub(super) filings: SmallVec<[Filing; 1]>,
    rest: Arc<Rest>,
}

/// The parts that most queries have in common with many others. They are interned to save memory.
#[derive(PartialEq, Eq, Hash)]
struct Rest {
    method: Method,
    output: Output,
    warnings: Vec<String>,
}

/// How a query is matched.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Method {
    /// The solutions of the instances are the answer. A SPARQL query of this kind has one instance.
    Exact,
    /// The instances are probes, and the clause is evaluated on what they find.
    Probed(Box<Clause>),
    /// The clause is evaluated on every event.
    Always(Box<Clause>),
}

impl CompiledQuery {
    fn new(filings: Vec<Filing>, rest: Rest) -> Self {
        static RESTS: Interner<Rest> = Interner::new();
        Self { filings: filings.into_iter().collect(), rest: RESTS.intern(rest) }
    }

    /// Compiles a SPARQL query.
    pub fn compile(text: &str, limits: &Limits) -> Result<Self> {
        with_large_stack(|| {
            let (clause, modifiers) = Clause::parse(text, limits)?;
            sparql::refuse_nondeterministic(&clause.pattern, "WHERE")?;
            let output = Output::new(modifiers, clause.named());
            let mut warnings = idle_parts(&clause.pattern);
            let (filings, method) = if let Some(conjunction) = as_conjunction(&clause.pattern) {
                let wanted = if output.needs_one_solution() { &[] } else { clause.named() };
                (vec![Filing::new(&conjunction, &[], wanted)], Method::Exact)
            } else if let Some(probes) = probes(&clause.pattern) {
                (file(&probes, &clause), Method::Probed(clause.into()))
            } else {
                (Vec::new(), Method::Always(clause.into()))
            };
            if filings.is_empty() && matches!(method, Method::Probed(_)) {
                warnings.push(
                    "no event can match a query without a triple pattern; leave `sparql` out to get every event"
                        .to_owned(),
                );
            }
            Ok(Self::new(filings, Rest { method, output, warnings }))
        })
    }

    /// Compiles only a clause's probes, whose solutions are the seeds for evaluating it. `None` if it has no probes.
    pub(super) fn probing(clause: &Clause) -> Option<Self> {
        let rest = Rest { method: Method::Probed(clause.clone().into()), output: Output::Event, warnings: Vec::new() };
        Some(Self::new(file(&probes(&clause.pattern)?, clause), rest))
    }

    /// A query that matches the events that may pass the filter. The caller must still evaluate the filter on them.
    pub fn from_filter(filter: &Filter) -> Self {
        let filings = filter.probes().into_iter().map(Filing::of_probe).collect();
        Self::new(filings, Rest { method: Method::Exact, output: Output::Event, warnings: Vec::new() })
    }

    /// Whether it delivers the results of a SELECT or CONSTRUCT rather than the event.
    pub fn produces_data(&self) -> bool {
        matches!(self.output(), Output::Computed(modifiers, _) if matches!(modifiers.query(), Query::Select { .. } | Query::Construct { .. }))
    }

    pub fn warnings(&self) -> &[String] {
        &self.rest.warnings
    }

    pub(super) fn method(&self) -> &Method {
        &self.rest.method
    }

    pub(super) fn output(&self) -> &Output {
        &self.rest.output
    }

    pub fn is_evaluated_on_every_event(&self) -> bool {
        matches!(self.method(), Method::Always(_))
    }

    /// Whether the index finds it by a constant or a bound, and not only by the predicates that an event has.
    pub fn is_selective(&self) -> bool {
        !self.is_evaluated_on_every_event() && self.filings.iter().all(Filing::is_selective)
    }

    /// Whether an event for which the index finds it may still fail to match.
    pub fn has_residual_conditions(&self) -> bool {
        *self.method() != Method::Exact || self.filings.iter().any(|filing| !filing.residue.is_empty())
    }
}

/// One instance for each alternative alone, and one for each alternative with each trigger.
fn file(probes: &Probes, clause: &Clause) -> Vec<Filing> {
    let mut filings = Vec::new();
    for alternative in &probes.alternatives {
        let alone = (!alternative.patterns.is_empty()).then_some(&[][..]);
        let triggers = alone.into_iter().chain(probes.triggers.iter().map(Vec::as_slice));
        filings.extend(triggers.map(|trigger| Filing::new(alternative, trigger, &clause.variables)));
    }
    filings
}

/// Warnings about the parts of a clause that can never match.
fn idle_parts(pattern: &GraphPattern) -> Vec<String> {
    let graphs = Node::Pattern(pattern).patterns().filter_map(|part| match part {
        GraphPattern::Graph { name, .. } => Some(name),
        _ => None,
    });
    let warnings =
        graphs.map(|graph| format!("GRAPH {graph} matches nothing: events and knowledge are all in the default graph"));
    warnings.collect::<IndexSet<_>>().into_iter().take(10).collect()
}
