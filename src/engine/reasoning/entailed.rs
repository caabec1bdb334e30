//! Reasons over one event, in an overlay on the frozen closure of the knowledge.
//!
//! The event gets a layer of its own, and only that layer's rows trigger rules. The rules' other patterns may match
//! the knowledge too, and all conclusions go into the event's layer. So nothing is copied or written to the knowledge,
//! and events on different threads cannot see each other.
//!
//! A record on which no rule can fire is kept as it is, and its graph is built when that is first asked for. So code
//! that reads the graph works on every event, and code that can also read the record in place is faster.

use std::sync::{Arc, OnceLock};

use hashbrown::{DefaultHashBuilder, HashSet};
use indexmap::IndexSet;
use smallvec::SmallVec;

use super::Knowledge;
use super::findings::{Contradiction, Findings};
use super::fixpoint::{Evaluators, Reasoner, ReasoningLimits, add_plain_form, within_step_budget};
use super::program::Program;
use crate::engine::budget;
use crate::engine::graph::{HashedTerm, Layer, Scope, Statements, TermId, Triple, View, reads};
use crate::engine::schema::TypedRecord;
use crate::model::{Attributes, Limits, Result, Timestamp};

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
        self.saturate(EventGraph::new(self, event, published, false), event, now, limits)
    }

    /// As [`Self::entail`], but the event's layer also gets what it states or entails that this overlay has already. So
    /// that layer has all that the event adds to the common knowledge, or to any part of the overlay.
    pub fn entail_repeating(self: &Arc<Self>, event: &Statements, now: Timestamp, limits: &Limits) -> Result<Entailed> {
        self.saturate(EventGraph::new(self, event, event.len(), true), event, now, limits)
    }

    fn saturate(
        self: &Arc<Self>,
        mut graph: Box<EventGraph>,
        event: &Statements,
        now: Timestamp,
        limits: &Limits,
    ) -> Result<Entailed> {
        let programs: SmallVec<[&Program; 2]> = self.parts().map(|part| &part.programs.for_events).collect();
        let mut findings = Findings::of_event();
        let flag = "--max-event-triples";
        let mut reasoner = Reasoner {
            base: Some(&self.graph),
            layer: &mut graph.layer,
            findings: &mut findings,
            computations: None,
            programs: &programs,
            evaluators: &Evaluators::at(now),
            next_row: 0,
            next_transitive_row: 0,
            limits: ReasoningLimits {
                triples: limits.event_triples,
                flag,
                computed_terms: ReasoningLimits::computed_terms_for(event),
            },
        };
        within_step_budget(limits.event_triples, flag, || reasoner.saturate())?;
        reads::note_reasoning(&graph.layer);
        graph.contradictions = findings.contradictions();
        Ok(Entailed {
            knowledge: Arc::clone(self),
            record: None,
            graph: graph.into(),
            attributes: Attributes::default(),
        })
    }

    /// Takes a record as an event without building its graph. `None` if a rule of `whole`, which has this
    /// knowledge and perhaps more, might fire on it.
    pub fn entail_lazily(self: &Arc<Self>, record: TypedRecord, whole: &Self) -> Option<Entailed> {
        let may_fire = whole.record_triggers().may_fire_on(&record);
        (!may_fire).then(|| Entailed {
            knowledge: Arc::clone(self),
            record: Some(record),
            graph: OnceLock::new(),
            attributes: Attributes::default(),
        })
    }
}

/// What an event adds to the knowledge.
struct EventGraph {
    layer: Layer,
    /// The triples that the event came with.
    stated: Vec<Triple>,
    /// How many of `stated` are the publisher's.
    published: usize,
    /// The distinct subjects of the publisher's triples, in their order there. The order of their ids would depend on
    /// knowledge that a reader may not see.
    subjects: IndexSet<TermId, DefaultHashBuilder>,
    contradictions: Vec<Contradiction>,
}

impl EventGraph {
    /// An event's own triples, before any reasoning.
    fn new(knowledge: &Knowledge, event: &Statements, published: usize, repeats_overlay: bool) -> Box<Self> {
        let compares_values = knowledge.parts().any(|part| part.programs.for_events.compares_values);
        let mut layer = Layer::above(&knowledge.graph, event, compares_values);
        layer.repeats_overlay = repeats_overlay;
        let stated = layer.add_statements(Some(&knowledge.graph), event);
        let mut subjects = IndexSet::default();
        stated.iter().take(published).for_each(|[subject, ..]| _ = subjects.insert(*subject));
        Box::new(Self { layer, stated, published, subjects, contradictions: Vec::new() })
    }

    /// The graph of a record on which no rule fires.
    #[cold]
    fn of_record(knowledge: &Knowledge, record: Option<&TypedRecord>) -> Box<Self> {
        // The graph serves all subscriptions, so the one that asks for it first does not pay for it.
        let statements = record.map(|record| budget::uncharged(|| record.lift())).unwrap_or_default();
        let mut graph = Self::new(knowledge, &statements, statements.len(), false);
        for triple in &graph.stated {
            add_plain_form(&mut graph.layer, Some(&knowledge.graph), *triple);
        }
        graph
    }
}

/// An event with its entailments, on top of the knowledge.
pub struct Entailed {
    knowledge: Arc<Knowledge>,
    record: Option<TypedRecord>,
    /// Without a `record`, it is set from the start.
    graph: OnceLock<Box<EventGraph>>,
    /// They are no part of the graph, and only filters read them.
    pub attributes: Attributes,
}

impl Entailed {
    pub fn knowledge(&self) -> &Arc<Knowledge> {
        &self.knowledge
    }

    /// The record, if the event is one that can be read in place. Its graph then holds nothing but the record.
    #[inline]
    pub fn record_in_place(&self) -> Option<&TypedRecord> {
        self.record.as_ref()
    }

    /// Whether the event's graph has been built.
    pub fn has_graph(&self) -> bool {
        self.graph.get().is_some()
    }

    #[inline]
    fn graph(&self) -> &EventGraph {
        self.graph.get_or_init(|| EventGraph::of_record(&self.knowledge, self.record.as_ref()))
    }

    /// The event on top of the knowledge: [`Scope::Base`] is the knowledge, and [`Scope::Top`] is what the event adds.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View::new(Some(&self.knowledge.graph), &self.graph().layer)
    }

    /// The triples that the event came with, including those that the knowledge has too.
    pub fn stated(&self) -> &[Triple] {
        &self.graph().stated
    }

    /// The contradictions that involve the event. Those of the knowledge alone are left out.
    pub fn contradictions(&self) -> &[Contradiction] {
        self.graph.get().map_or(&[], |graph| &graph.contradictions)
    }

    /// The triples that the event adds to the knowledge, apart from the publisher's own.
    pub fn entailments(&self) -> impl Iterator<Item = Triple> {
        let published: HashSet<_> = self.stated().iter().take(self.graph().published).collect();
        self.view().matching([None; 3], Scope::Top).filter(move |triple| !published.contains(triple))
    }

    /// The distinct subjects of the publisher's triples.
    pub fn subjects(&self) -> impl Iterator<Item = TermId> {
        self.graph().subjects.iter().copied()
    }

    pub fn is_subject(&self, id: TermId) -> bool {
        self.graph().subjects.contains(&id)
    }

    /// The id of a term that the event or the knowledge [mentions](Knowledge::mentions).
    pub fn find(&self, term: &HashedTerm) -> Option<TermId> {
        let view = self.view();
        view.find(term).filter(|id| view.uses(*id) || self.knowledge.mentions(*id))
    }
}
