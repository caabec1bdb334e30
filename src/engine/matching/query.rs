//! Compiles a subscription's query or filter for the index, and chooses the [`Strategy`] by which it is matched.

use std::sync::Arc;

use indexmap::IndexSet;
use smallvec::SmallVec;
use spargebra::Query;
use spargebra::algebra::GraphPattern;

use super::clause::{Clause, with_large_stack};
use super::output::Output;
use super::probes::{Probes, as_conjunction, probes};
use super::shape::ShapeInstance;
use crate::engine::filter::{Filter, Probe};
use crate::engine::sparql;
use crate::engine::sparql::walk::Node;
use crate::model::collections::Interner;
use crate::model::{Limits, Result};

/// A SPARQL query or an SQL filter, ready to be put into the index. It is immutable, and shared between threads.
pub struct CompiledQuery {
    /// The conjunctive queries under which it is indexed.
    pub(super) instances: SmallVec<[ShapeInstance; 1]>,
    shared: Arc<SharedParts>,
}

/// The parts that most queries have in common with many others. They are interned to save memory.
#[derive(PartialEq, Eq, Hash)]
struct SharedParts {
    strategy: Strategy,
    output: Output,
    warnings: Vec<String>,
}

/// How a query is matched.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Strategy {
    /// The solutions of the instances are the answer. A SPARQL query of this kind has one instance.
    Exact,
    /// The instances are probes, and the clause is evaluated on what they find.
    Probed(Box<Clause>),
    /// The clause is evaluated on every event.
    Always(Box<Clause>),
}

impl CompiledQuery {
    fn new(instances: Vec<ShapeInstance>, shared: SharedParts) -> Self {
        static SHARED: Interner<SharedParts> = Interner::new();
        Self { instances: instances.into_iter().collect(), shared: SHARED.intern(shared) }
    }

    /// Compiles a SPARQL query.
    pub fn compile(text: &str, limits: &Limits) -> Result<Self> {
        with_large_stack(|| {
            let (clause, modifiers) = Clause::parse(text, limits)?;
            sparql::refuse_nondeterministic(&clause.pattern, "WHERE")?;
            let output = Output::new(modifiers, clause.named());
            let mut warnings = unmatchable_parts(&clause.pattern);
            let (instances, strategy) = if let Some(conjunction) = as_conjunction(&clause.pattern) {
                let wanted = if output.needs_one_solution() { &[] } else { clause.named() };
                (vec![ShapeInstance::new(&conjunction, &[], wanted)], Strategy::Exact)
            } else if let Some(probes) = probes(&clause.pattern) {
                (instances_of_probes(&probes, &clause), Strategy::Probed(clause.into()))
            } else {
                (Vec::new(), Strategy::Always(clause.into()))
            };
            if instances.is_empty() && matches!(strategy, Strategy::Probed(_)) {
                warnings.push(
                    "no event can match a query without a triple pattern; leave `sparql` out to get every event"
                        .to_owned(),
                );
            }
            Ok(Self::new(instances, SharedParts { strategy, output, warnings }))
        })
    }

    /// Compiles only a clause's probes, whose solutions are the seeds for evaluating it. `None` if it has no probes.
    pub(super) fn probes_only(clause: &Clause) -> Option<Self> {
        let shared = SharedParts {
            strategy: Strategy::Probed(clause.clone().into()),
            output: Output::Event,
            warnings: Vec::new(),
        };
        Some(Self::new(instances_of_probes(&probes(&clause.pattern)?, clause), shared))
    }

    /// A query that matches the events that may pass the filter. The caller must still evaluate the filter on them.
    pub fn from_filter(filter: &Filter) -> Self {
        Self::from_probes(filter.probes())
    }

    /// A query that finds the records which pass any of the probes.
    pub fn from_probes(probes: Vec<Probe>) -> Self {
        let instances = probes.into_iter().map(ShapeInstance::from_probe).collect();
        Self::new(instances, SharedParts { strategy: Strategy::Exact, output: Output::Event, warnings: Vec::new() })
    }

    /// Whether it delivers the results of a SELECT or CONSTRUCT rather than the event.
    pub fn produces_data(&self) -> bool {
        matches!(self.output(), Output::Results(modifiers, _) if matches!(modifiers.query(), Query::Select { .. } | Query::Construct { .. }))
    }

    pub fn warnings(&self) -> &[String] {
        &self.shared.warnings
    }

    pub(super) fn strategy(&self) -> &Strategy {
        &self.shared.strategy
    }

    pub(super) fn output(&self) -> &Output {
        &self.shared.output
    }

    pub fn is_evaluated_on_every_event(&self) -> bool {
        matches!(self.strategy(), Strategy::Always(_))
    }

    /// Whether the index finds it by a constant or a bound, and not only by the predicates that an event has.
    pub fn is_selective(&self) -> bool {
        !self.is_evaluated_on_every_event() && self.instances.iter().all(ShapeInstance::is_selective)
    }

    /// Whether an event for which the index finds it may still fail to match.
    pub fn has_residual_conditions(&self) -> bool {
        *self.strategy() != Strategy::Exact || self.instances.iter().any(|instance| !instance.residuals.is_empty())
    }
}

/// One instance for each alternative alone, and one for each alternative with each trigger.
fn instances_of_probes(probes: &Probes, clause: &Clause) -> Vec<ShapeInstance> {
    let mut instances = Vec::new();
    for alternative in &probes.alternatives {
        let alone = (!alternative.patterns.is_empty()).then_some(&[][..]);
        let triggers = alone.into_iter().chain(probes.triggers.iter().map(Vec::as_slice));
        instances.extend(triggers.map(|trigger| ShapeInstance::new(alternative, trigger, &clause.variables)));
    }
    instances
}

/// Warnings about the parts of a clause that can never match.
fn unmatchable_parts(pattern: &GraphPattern) -> Vec<String> {
    let graphs = Node::Pattern(pattern).patterns().filter_map(|part| match part {
        GraphPattern::Graph { name, .. } => Some(name),
        _ => None,
    });
    let warnings =
        graphs.map(|graph| format!("GRAPH {graph} matches nothing: events and knowledge are all in the default graph"));
    warnings.collect::<IndexSet<_>>().into_iter().take(10).collect()
}
