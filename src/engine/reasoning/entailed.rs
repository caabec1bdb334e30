//! Reasons over one event, in an overlay on the frozen closure of the knowledge.
//!
//! The event gets a layer of its own, and only that layer's rows trigger rules. The rules' other patterns may match
//! the knowledge too, and all conclusions go into the event's layer. So nothing is copied or written to the knowledge,
//! and events on different threads cannot see each other.

use std::sync::Arc;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::Knowledge;
use super::findings::{Contradiction, Findings};
use super::fixpoint::{Reasoner, ReasoningLimits, within_step_budget};
use super::program::Program;
use crate::engine::graph::{Layer, Scope, Statements, TermId, Triple, View};
use crate::engine::sparql::Evaluator;
use crate::model::{Limits, Result, Timestamp};

impl Knowledge {
    /// Puts an event in a layer of its own, with all that follows from it. `now` is the value of `NOW()`.
    pub fn entail(self: &Arc<Self>, event: &Statements, now: Timestamp, limits: &Limits) -> Result<Entailed> {
        self.entail_with_inherited(event, event.len(), now, limits)
    }

    /// As [`Self::entail`], for an event that comes with entailments that were made elsewhere. Only the first
    /// `published` statements are the publisher's.
    pub fn entail_with_inherited(
        self: &Arc<Self>,
        event: &Statements,
        published: usize,
        now: Timestamp,
        limits: &Limits,
    ) -> Result<Entailed> {
        let programs: SmallVec<[&Program; 2]> = self.parts().map(|part| &part.programs.for_events).collect();
        let mut layer = Layer::above(&self.graph, event, programs.iter().any(|program| program.compares_values));
        let stated = layer.add_statements(Some(&self.graph), event);
        let mut findings = Findings::default();
        let mut subjects: Vec<_> = stated.iter().take(published).map(|[subject, ..]| *subject).collect();
        subjects.sort_unstable();
        subjects.dedup();
        let flag = "--max-event-triples";
        let mut reasoner = Reasoner {
            base: Some(&self.graph),
            layer: &mut layer,
            findings: &mut findings,
            evaluator: &Evaluator::at(now),
            limits: ReasoningLimits {
                triples: limits.event_triples,
                flag,
                computed_terms: ReasoningLimits::computed_terms_for(event),
            },
        };
        within_step_budget(limits.event_triples, flag, || reasoner.saturate(&programs, &mut 0))?;
        Ok(Entailed {
            knowledge: Arc::clone(self),
            layer,
            stated,
            published,
            subjects,
            contradictions: findings.into_contradictions(),
        })
    }
}

/// An event with its entailments, on top of the knowledge.
pub struct Entailed {
    knowledge: Arc<Knowledge>,
    layer: Layer,
    /// The triples that the event came with.
    stated: Vec<Triple>,
    /// How many of `stated` are the publisher's.
    published: usize,
    /// The distinct subjects of the publisher's triples, sorted.
    subjects: Vec<TermId>,
    contradictions: Vec<Contradiction>,
}

impl Entailed {
    pub fn knowledge(&self) -> &Arc<Knowledge> {
        &self.knowledge
    }

    /// The event on top of the knowledge: [`Scope::Base`] is the knowledge, and [`Scope::Top`] is what the event adds.
    pub fn view(&self) -> View<'_> {
        View::new(Some(&self.knowledge.graph), &self.layer)
    }

    /// The triples that the event came with, including those that the knowledge has too.
    pub fn stated(&self) -> &[Triple] {
        &self.stated
    }

    /// The contradictions that involve the event. Those of the knowledge alone are left out.
    pub fn contradictions(&self) -> &[Contradiction] {
        &self.contradictions
    }

    /// The triples that the event adds to the knowledge, apart from the publisher's own.
    pub fn entailments(&self) -> impl Iterator<Item = Triple> {
        let published: HashSet<_> = self.stated.iter().take(self.published).collect();
        self.view().matching([None; 3], Scope::Top).filter(move |triple| !published.contains(triple))
    }

    /// The distinct subjects of the publisher's triples.
    pub fn subjects(&self) -> &[TermId] {
        &self.subjects
    }

    pub fn is_subject(&self, id: TermId) -> bool {
        self.subjects.binary_search(&id).is_ok()
    }
}
