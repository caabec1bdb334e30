//! Explains why a filter holds or does not. It evaluates the filter again, recording the values that each comparison
//! read, and turns that trace into a tree of proof steps. [`display`] prints the conditions.
//!
//! Like evaluation, it only reads shared data, and must run inside [`budget::run`](crate::engine::budget::run).

mod display;

use self::display::display_constant;
use super::evaluate::{Availability, Element, EvalContext, Evaluation, NamedConcepts, Truth};
use super::paths::{PathRoot, StepId};
use super::tree::{Condition, Filter, Predicate, Value};
use crate::engine::graph::vocabulary::rdf;
use crate::engine::graph::{Scope, TermId, Triple, record_terms};
use crate::engine::reasoning::Prover;
use crate::model::{Ground, ProofStep, nearest};

/// How many choices of values are shown for one comparison.
const MAX_VALUES: usize = 5;

/// The result of one condition, for one record and one choice of the shared elements.
struct Trace<'a> {
    condition: &'a Condition,
    truth: Truth,
    parts: Vec<Trace<'a>>,
    /// The values read, as in `Price = 5`: those of the choice that holds, or else of the first few choices.
    values: Vec<String>,
    /// The triples that those values come from.
    triples: Vec<Triple>,
}

impl Trace<'_> {
    /// How many comparisons came out as the filter wants. It ranks near misses.
    fn score(&self) -> usize {
        match self.condition {
            Condition::And(_) => self.parts.iter().map(Self::score).sum(),
            Condition::Or(_) => self.parts.iter().map(Self::score).max().unwrap_or(0),
            _ => (self.truth == Truth::TRUE).into(),
        }
    }

    fn all_values(&self) -> Vec<String> {
        self.values.iter().cloned().chain(self.parts.iter().flat_map(Self::all_values)).collect()
    }
}

impl<'a> Evaluation<'a> {
    fn trace(&mut self, condition: &'a Condition) -> Trace<'a> {
        let truth = self.condition(condition);
        let parts = Vec::new();
        let mut trace = Trace { condition, truth, parts, values: Vec::new(), triples: Vec::new() };
        match condition {
            Condition::And(parts) | Condition::Or(parts) => trace.parts.extend(parts.iter().map(|it| self.trace(it))),
            Condition::Not(inner) | Condition::IsTrue(inner) => trace.parts.push(self.trace(inner)),
            Condition::Test(leaves, predicate) => {
                self.for_leaf_values(leaves, predicate.accepts_objects(), &mut |this| {
                    let own = this.predicate(predicate);
                    if own == truth && trace.values.len() < MAX_VALUES {
                        trace.values.push(this.values_read(leaves, predicate));
                        trace.triples.extend(leaves.iter().flat_map(|leaf| this.triples_to(*leaf)));
                        trace.triples.extend(this.taxonomy_triples(predicate).into_iter().flatten());
                    }
                    own
                });
            }
        }
        trace
    }

    /// Lists the value of each field, and of each computed operand.
    fn values_read(&mut self, leaves: &[StepId], predicate: &'a Predicate) -> String {
        let mut read: Vec<_> = leaves.iter().map(|leaf| self.describe_field(*leaf)).collect();
        let is_computed = |value: &&Value| !matches!(value, Value::Constant(_) | Value::Field(_) | Value::Null);
        for operand in predicate.operands().filter(is_computed).filter(|_| !matches!(predicate, Predicate::Boolean(_)))
        {
            if let Availability::Known(value) = self.value(operand) {
                read.push(format!("{} = {}", self.paths.display_value(operand), display_constant(&value)));
            }
        }
        read.join(", ")
    }

    fn describe_field(&self, step: StepId) -> String {
        let path = self.paths.display_path(step);
        match self.elements[step] {
            Availability::Known(element) => match self.context.value(element) {
                Some(value) => format!("{path} = {}", display_constant(&value)),
                None => format!("{path} is an object"),
            },
            Availability::Pending => format!("{path} is hidden from the expression by a label"),
            Availability::Absent => match self.similar_field(step) {
                Some(name) => format!("{path} has no value (the record has `{name}`)"),
                None => format!("{path} has no value"),
            },
        }
    }

    /// The node of the event that a step starts from.
    fn subject_of(&self, step: StepId) -> Option<TermId> {
        let step = Some(&self.paths.steps[step]).filter(|step| step.root == PathRoot::Event)?;
        match step.parent.map_or(self.record, |parent| self.elements[parent]) {
            Availability::Known(Element::Term(node)) => Some(node),
            _ => None,
        }
    }

    /// A field of the record with a name close to that of the path's first missing step.
    fn similar_field(&self, leaf: StepId) -> Option<String> {
        let step =
            self.paths.steps_to(leaf).into_iter().find(|step| matches!(self.elements[*step], Availability::Absent))?;
        let view = self.context.view();
        let wanted = &*self.paths.steps[step].name;
        let triples = view.matching([Some(self.subject_of(step)?), None, None], Scope::Top);
        let names: Vec<_> = triples.filter_map(|[_, it, _]| record_terms::field_name(view.term(it), None)).collect();
        nearest(wanted, names.iter().map(String::as_str)).filter(|name| *name != wanted).map(str::to_owned)
    }

    /// The triples that lead from the record to the leaf's current element.
    fn triples_to(&self, leaf: StepId) -> Vec<Triple> {
        let triple = |step: StepId| {
            let predicate = self.context.view().find(self.paths.steps[step].predicate.as_ref()?)?;
            let Availability::Known(Element::Term(value)) = self.elements[step] else { return None };
            Some([self.subject_of(step)?, predicate, value])
        };
        self.paths.steps_to(leaf).into_iter().filter_map(triple).collect()
    }

    /// For a taxonomy function, the triples that put one concept below the other, and the labels that name the two.
    fn taxonomy_triples(&mut self, predicate: &'a Predicate) -> Option<Vec<Triple>> {
        let Predicate::IsA { lower, upper, .. } = predicate else { return None };
        let NamedConcepts { concepts: lowers, name: lower_name } = self.concepts(lower).known()?;
        let NamedConcepts { concepts: uppers, name: upper_name } = self.concepts(upper).known()?;
        let taxonomy = self.context.knowledge.taxonomy();
        let view = self.context.view();
        let naming = |concept, name: &Option<String>| taxonomy.label_triple(concept, name.as_deref()?);
        lowers.iter().flat_map(|a| uppers.iter().map(move |b| (*a, *b))).find_map(|(a, b)| {
            let chain = taxonomy.chain(a, b, view)?;
            Some(naming(a, &lower_name).into_iter().chain(chain).chain(naming(b, &upper_name)).collect())
        })
    }
}

impl Filter {
    /// Explains the result for the record and elements with which the filter holds or, failing that, comes nearest.
    /// `what` is the subject of the sentences that give the reasons, such as "the filter".
    pub fn explain(&self, what: &str, context: &EvalContext<'_>, mut prover: Option<&mut Prover<'_>>) -> ProofStep {
        let context = &context.on_graph();
        let mut best: Option<Trace<'_>> = None;
        Evaluation::for_records(&self.paths, context, false, &mut |evaluation| {
            let trace = evaluation.trace(&self.condition);
            let truth = trace.truth;
            let rank = |trace: &Trace<'_>| (trace.truth == Truth::TRUE, trace.score());
            if best.as_ref().is_none_or(|best| rank(&trace) > rank(best)) {
                best = Some(trace);
            }
            truth
        });
        let unread = || ProofStep::new(Ground::Condition, self.paths.display_condition(&self.condition), false);
        let step = best.map_or_else(unread, |trace| self.proof_step(&trace, Some(what), &mut prover));
        if !step.holds && !step.reasons().is_empty() {
            return step;
        }
        let reason = format!("{what} {}: {}", if step.holds { "holds" } else { "does not hold" }, step.statement);
        step.with_reason(reason)
    }

    /// Turns a trace into a proof step. A failure gets a sentence of reason only if `what` is given.
    fn proof_step(&self, trace: &Trace<'_>, what: Option<&str>, prover: &mut Option<&mut Prover<'_>>) -> ProofStep {
        let text = self.paths.display_condition(trace.condition);
        let holds = trace.truth == Truth::TRUE;
        let is_chain = matches!(trace.condition, Condition::And(_) | Condition::Or(_));
        let mut values = if is_chain { Vec::new() } else { trace.all_values() };
        values.retain(|value| !value.is_empty());
        let values = values.join("; ");
        let statement = if values.is_empty() { text.clone() } else { format!("{text}, where {values}") };
        let mut step = ProofStep::new(Ground::Condition, statement, holds);
        // When an OR holds, the alternatives that hold are proof enough.
        let parts = trace.parts.iter().filter(|part| !(is_chain && holds) || part.truth == Truth::TRUE);
        step.because.extend(parts.map(|part| self.proof_step(part, what.filter(|_| is_chain), prover)));
        if let Some(prover) = prover {
            let triples: indexmap::IndexSet<_> = trace.triples.iter().collect();
            step.because.extend(triples.into_iter().map(|triple| prover.prove(*triple)));
        }
        match what.filter(|_| !holds && !is_chain) {
            Some(what) => {
                let truth = if trace.truth == Truth::FALSE { "false" } else { "unknown" };
                step.with_reason(format!(
                    "{what}: `{text}` is {truth}{}{values}",
                    if values.is_empty() { "" } else { ", as " }
                ))
            }
            None => step,
        }
    }

    /// Explains whether the event is a record of the filter's vocabulary.
    pub fn explain_record_class(&self, context: &EvalContext<'_>, prover: &mut Prover<'_>) -> ProofStep {
        let view = prover.event.view();
        let class = view.find(&self.paths.class);
        if let (Some(Availability::Known(Element::Term(record))), Some(class)) =
            (context.on_graph().records(&self.paths).first(), class)
        {
            return prover.prove([*record, rdf::TYPE, class]);
        }
        let subject = prover.event.stated().last().map(|[subject, ..]| *subject);
        let name = subject.map_or("?".to_owned(), |id| prover.names.id(id));
        let statement = format!("{name} a {}", prover.names.term(self.paths.class.term()));
        prover.explain_missing(statement, [Some(subject), Some(Some(rdf::TYPE)), Some(class)])
    }
}
