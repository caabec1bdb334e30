//! A subscription's query, compiled for the index.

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

pub struct CompiledQuery {
    pub(super) filings: SmallVec<[Filing; 1]>,
    rest: Arc<Rest>,
}

/// What most selectors have in common with many others.
#[derive(PartialEq, Eq, Hash)]
struct Rest {
    method: Method,
    output: Output,
    warnings: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Method {
    /// The one filing's solutions are the query's.
    Exact,
    /// The filings are probes.
    Probed(Box<Clause>),
    /// The clause is evaluated on every event.
    Always(Box<Clause>),
}

impl CompiledQuery {
    fn new(filings: Vec<Filing>, rest: Rest) -> Self {
        static RESTS: Interner<Rest> = Interner::new();
        Self { filings: filings.into_iter().collect(), rest: RESTS.intern(rest) }
    }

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

    /// Its solutions are the seeds of a clause's. `None` if that must be evaluated in full.
    pub(super) fn probing(clause: &Clause) -> Option<Self> {
        let rest = Rest { method: Method::Probed(clause.clone().into()), output: Output::Event, warnings: Vec::new() };
        Some(Self::new(file(&probes(&clause.pattern)?, clause), rest))
    }

    /// Matches the events that may pass a filter, which is left for the caller to evaluate.
    pub fn from_filter(filter: &Filter) -> Self {
        let filings = filter.probes().into_iter().map(Filing::of_probe).collect();
        Self::new(filings, Rest { method: Method::Exact, output: Output::Event, warnings: Vec::new() })
    }

    /// Whether it delivers data of its own making, and not the event.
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

    /// Whether the index finds it by a constant or a bound, and not only by what the event speaks of.
    pub fn is_selective(&self) -> bool {
        !self.is_evaluated_on_every_event() && self.filings.iter().all(Filing::is_selective)
    }

    /// Whether an event that the index finds may still fail to match.
    pub fn has_residual_conditions(&self) -> bool {
        *self.method() != Method::Exact || self.filings.iter().any(|filing| !filing.residue.is_empty())
    }
}

fn file(probes: &Probes, clause: &Clause) -> Vec<Filing> {
    let mut filings = Vec::new();
    for alternative in &probes.alternatives {
        let alone = (!alternative.patterns.is_empty()).then_some(&[][..]);
        let triggers = alone.into_iter().chain(probes.triggers.iter().map(Vec::as_slice));
        filings.extend(triggers.map(|trigger| Filing::new(alternative, trigger, &clause.variables)));
    }
    filings
}

/// Warnings of the parts that can never match.
fn idle_parts(pattern: &GraphPattern) -> Vec<String> {
    let graphs = Node::Pattern(pattern).patterns().filter_map(|part| match part {
        GraphPattern::Graph { name, .. } => Some(name),
        _ => None,
    });
    let warnings =
        graphs.map(|graph| format!("GRAPH {graph} matches nothing: events and knowledge are all in the default graph"));
    warnings.collect::<IndexSet<_>>().into_iter().take(10).collect()
}
