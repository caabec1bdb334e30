//! The closure of some knowledge, and the questions that can be asked of it. `maintenance.rs` builds and changes it.
//!
//! # Concurrency
//!
//! A [`Knowledge`] is never changed while it is shared. A change is made to a clone, which shares all the memory that the
//! change does not touch. Events that are being reasoned over keep the `Arc` of the state that they began with.

use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::bridges::Bridges;
use super::computations::Computations;
use super::findings::Findings;
use super::lexicon::Lexicon;
use super::owl::{fixed_rules, outside_profile};
use super::program::Programs;
use super::record_triggers::RecordTriggers;
use super::rule::Rule;
use crate::engine::budget;
use crate::engine::graph::reads::{self, Reads};
use crate::engine::graph::vocabulary::{owl, show};
use crate::engine::graph::{HashedTerm, Layer, Pattern, Query, Scope, TermId, View};
use crate::model::Id;

const MAX_WARNINGS: usize = 100;

/// The closure of some triples and rules, with the rules that their axioms give rise to. Any number of threads may reason
/// over events on top of it.
#[derive(Clone)]
pub struct Knowledge {
    /// If this is an [overlay](Self::empty_overlay), the knowledge that it lies on. The other fields then hold only what it
    /// adds to that.
    pub(super) shared: Option<Arc<Knowledge>>,
    pub(super) graph: Arc<Layer>,
    pub(super) programs: Arc<Programs>,
    pub(super) findings: Findings,
    pub(super) computations: Computations,
    /// Whether `owl:differentFrom` is derived, because a SWRL rule tests for it.
    pub(super) materialises_differences: bool,
    /// `lexicon`, `record_triggers` and `bridges` are filled on first use.
    pub(super) lexicon: OnceLock<Arc<Lexicon>>,
    pub(super) record_triggers: OnceLock<Arc<RecordTriggers>>,
    pub(super) bridges: Arc<Bridges>,
}

impl Default for Knowledge {
    fn default() -> Self {
        let graph = Layer::bottom();
        let programs = Programs::of(fixed_rules().into_iter().map(Arc::new), graph.view());
        Self { programs: programs.into(), ..Self::empty(graph, None) }
    }
}

impl Knowledge {
    fn empty(graph: Layer, shared: Option<&Arc<Self>>) -> Self {
        Self {
            shared: shared.cloned(),
            graph: graph.into(),
            programs: Arc::default(),
            findings: Findings::of_knowledge(),
            computations: Computations::default(),
            materialises_differences: shared.is_some_and(|shared| shared.materialises_differences),
            lexicon: OnceLock::new(),
            record_triggers: OnceLock::new(),
            bridges: Arc::default(),
        }
    }

    /// Knowledge that lies on this one and shares its memory, and that holds only what is added to it.
    pub fn empty_overlay(self: &Arc<Self>) -> Self {
        Self::empty(Layer::overlay(&self.graph), Some(self))
    }

    /// The shared knowledge if this is an overlay, and then this one.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> + Clone {
        self.shared.as_deref().into_iter().chain([self])
    }

    /// An estimate of the memory that it takes, apart from any knowledge that it lies on.
    pub fn bytes(&self) -> usize {
        self.graph.bytes() + self.programs.rules.iter().map(|rule| rule.logic.bytes()).sum::<usize>()
    }

    pub fn view(&self) -> View<'_> {
        self.graph.view()
    }

    /// The number of triples in the closure.
    pub fn triples(&self) -> usize {
        self.parts().map(|part| part.graph.len()).sum()
    }

    /// Whether a triple or a rule names the term. Ask this, and not whether the term has an id, before anyone is told
    /// that it is known: a term keeps its id when it is no longer used, and has one if only labelled knowledge uses it.
    pub fn mentions(&self, id: TermId) -> bool {
        self.view().uses(id) || self.parts().any(|part| part.programs.constants.contains(&id))
    }

    /// The id of a term that it [mentions](Self::mentions).
    pub fn find(&self, term: &HashedTerm) -> Option<TermId> {
        self.view().find(term).filter(|id| self.mentions(*id))
    }

    /// The classes and properties that the knowledge mentions. The first call builds the list.
    pub fn lexicon(&self) -> &Lexicon {
        self.lexicon.get_or_init(|| Lexicon::of(self.view(), self.rules()).into())
    }

    pub(super) fn record_triggers(&self) -> &RecordTriggers {
        self.record_triggers.get_or_init(|| {
            let triggers = self.parts().flat_map(|part| part.programs.for_events.all_triggers());
            reads::unrecorded(|| RecordTriggers::of(triggers, self.view())).into()
        })
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.parts().flat_map(|part| &part.programs.rules).map(|rule| &**rule)
    }

    /// The rules that might conclude what a query asks for, each with that pattern of its head.
    pub(super) fn rules_concluding(&self, query: Query) -> impl Iterator<Item = (&Rule, &Pattern)> {
        let own_first = [Some(self), self.shared.as_deref()].into_iter().flatten();
        own_first.flat_map(move |part| part.programs.concluding(query)).inspect(|_| budget::charge(1))
    }

    /// Whether some record of a vocabulary, or of none, might make a rule fire.
    pub fn may_fire_on_records(&self, vocabulary: Option<&Id>) -> bool {
        self.record_triggers().may_fire_on_any(vocabulary)
    }

    /// Whether reasoning over some record of a vocabulary, or of none, might change what a filter reads in it.
    pub fn may_rewrite_records(&self, vocabulary: Option<&Id>) -> bool {
        self.may_fire_on_records(vocabulary)
            && (self.view().has_equality() || self.parts().any(|part| part.programs.may_rewrite_records))
    }

    /// Whether a record of one vocabulary, or of none, might be entailed to be a record of another.
    pub fn may_bridge(&self, from: Option<&Id>, to: &Id) -> bool {
        let programs = self.parts().map(|part| &part.programs.for_events);
        from == Some(to) || self.bridges.connect(from, to, self.view(), programs, |class| self.mentions(class))
    }

    /// Runs `work`, and adds to `reads` what it asks that this overlay, or a part of it, has an answer to.
    pub fn record_reads<T>(&self, reads: Reads, work: impl FnOnce() -> T) -> (T, Reads) {
        reads::record(&self.graph, self.programs.has_rules_for_events(), reads, work)
    }

    /// Whether a computation that has made these reads under this knowledge gives the same under `other`. Each of the two
    /// is the same common knowledge, or an overlay on that.
    pub fn is_read_like(&self, other: &Self, reads: &Reads) -> bool {
        let [one, other] = [self, other].map(|it| it.shared.is_some().then_some(it));
        let has_own_terms = |it: Option<&Self>| it.is_some_and(|it| it.graph.has_own_terms());
        let is_same = |a: &Arc<Rule>, b: &Arc<Rule>| Arc::ptr_eq(a, b) || (a.is_specialised && a.logic == b.logic);
        let have_same_rules = |key: &reads::RuleKey| {
            let [a, b] = [one, other].map(|it| it.into_iter().flat_map(|it| it.programs.set_off_by(*key)));
            a.clone().count() == b.clone().count() && a.into_iter().all(|rule| b.clone().any(|it| is_same(rule, it)))
        };
        // An overlay with terms of its own may have triples that the recording was not looking for.
        !(has_own_terms(one) || has_own_terms(other))
            && reads.are_answered_alike(one.map(|it| &*it.graph), other.map(|it| &*it.graph))
            && reads.rule_keys.iter().all(have_same_rules)
    }

    /// Describes the contradictions within the knowledge.
    pub fn inconsistencies(&self) -> Vec<String> {
        Findings::inconsistencies(self.parts().map(|part| &part.findings))
    }

    /// Adds to a document's `own` warnings those about its `triples` that the reasoner does not act on in full.
    pub fn warnings<'a>(&self, own: &[String], triples: impl Iterator<Item = [&'a HashedTerm; 3]>) -> Vec<String> {
        let view = self.view();
        let triples = triples.filter_map(|triple| view.find_terms(triple));
        let found = triples.filter_map(|triple| match triple {
            [_, owl::IMPORTS, import] => self.missing_import(import),
            axiom => outside_profile(view, axiom),
        });
        let all: IndexSet<String> = own.iter().cloned().chain(found).collect();
        let more = (all.len() > MAX_WARNINGS).then(|| format!("and {} more", all.len() - MAX_WARNINGS));
        all.into_iter().take(MAX_WARNINGS).chain(more).collect()
    }

    fn missing_import(&self, ontology: TermId) -> Option<String> {
        let view = self.view();
        let is_a_version = view.count([None, Some(owl::VERSION_IRI), Some(ontology)], Scope::Both) > 0;
        (!is_a_version && !view.is_a(ontology, owl::ONTOLOGY)).then(|| {
            format!("owl:imports {} is not fetched; upload that ontology as a document too", show(view.term(ontology)))
        })
    }
}
