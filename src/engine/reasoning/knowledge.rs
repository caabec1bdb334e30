//! The closure of all knowledge documents, and events reasoned over on top of it.

use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;
use indexmap::IndexSet;
use smallvec::SmallVec;

use super::Document;
use super::bridges::Bridges;
use super::engine::{BYTES_PER_TERM, Bounds, Engine};
use super::findings::{Contradiction, Findings};
use super::lexicon::Lexicon;
use super::owl::{Specialiser, fixed_rules, outside_profile};
use super::program::{Program, Programs};
use super::rule::{Logic, Rule};
use super::taxonomy::{Labels, Taxonomy};
use crate::engine::budget;
use crate::engine::graph::vocabulary::{is_of_ontologies, owl, rdf, show};
use crate::engine::graph::{Layer, Scope, Statements, TermId, Triple, View};
use crate::engine::sparql::Evaluator;
use crate::model::{Error, Id, Limits, Result, Timestamp, now};

/// The reasoner's budget, for each triple that the limit allows.
const STEPS_PER_TRIPLE: u64 = 100;
/// A lower limit does not lower the budget further.
const MIN_BUDGETED_TRIPLES: u64 = 10_000;
const MAX_WARNINGS: usize = 100;

/// Immutable once made: any number of threads reason over events on top of it.
#[derive(Clone)]
pub struct Knowledge {
    /// If this is an [overlay](Self::overlay), what it lies on. The other fields then have only what it adds to that.
    shared: Option<Arc<Knowledge>>,
    graph: Arc<Layer>,
    /// How many of the graph's rows the rules have followed up.
    followed: usize,
    programs: Programs,
    specialised: HashSet<Logic>,
    findings: Findings,
    spells_out_differences: bool,
    computed_terms: usize,
    /// This and the next are found when first asked for.
    labels: OnceLock<Arc<Labels>>,
    lexicon: OnceLock<Arc<Lexicon>>,
    bridges: Arc<Bridges>,
}

/// How far the closure of some documents may grow.
#[derive(Clone, Copy)]
struct Room {
    triples: usize,
    /// The flag that sets `triples`.
    flag: &'static str,
    computed_terms: usize,
    rule_bytes: usize,
}

impl Default for Knowledge {
    fn default() -> Self {
        let mut knowledge = Self::on(Layer::bottom(), None);
        fixed_rules().into_iter().for_each(|rule| knowledge.programs.add(rule, knowledge.graph.view()));
        knowledge
    }
}

impl Knowledge {
    fn on(graph: Layer, shared: Option<&Arc<Self>>) -> Self {
        Self {
            shared: shared.cloned(),
            graph: graph.into(),
            followed: 0,
            programs: Programs::default(),
            specialised: HashSet::new(),
            findings: Findings::default(),
            spells_out_differences: shared.is_some_and(|shared| shared.spells_out_differences),
            computed_terms: 0,
            labels: OnceLock::new(),
            lexicon: OnceLock::new(),
            bridges: Arc::default(),
        }
    }

    /// Adds documents, and computes only what follows from them.
    pub fn extended<'a>(self, documents: impl IntoIterator<Item = &'a Document>, limits: &Limits) -> Result<Self> {
        let (triples, flag) = (limits.knowledge_triples, "--max-knowledge-triples");
        self.with(documents, Room { triples, flag, computed_terms: usize::MAX, rule_bytes: usize::MAX })
    }

    /// The knowledge with further documents, which shares this one's memory and holds only what they add.
    ///
    /// They may add as many triples as an event may, and take `max_bytes`.
    pub fn overlay(self: &Arc<Self>, documents: &[Document], max_bytes: usize, limits: &Limits) -> Result<Self> {
        let (triples, flag) = (limits.event_triples, "--max-event-triples");
        let room = Room { triples, flag, computed_terms: max_bytes / BYTES_PER_TERM, rule_bytes: max_bytes };
        let overlay = Self::on(Layer::overlay(&self.graph), Some(self)).with(documents, room)?;
        if overlay.bytes() > max_bytes { Err(too_much_memory()) } else { Ok(overlay) }
    }

    fn with<'a>(mut self, documents: impl IntoIterator<Item = &'a Document>, mut room: Room) -> Result<Self> {
        (self.labels, self.lexicon, self.bridges) = Default::default();
        let graph = Arc::make_mut(&mut self.graph);
        let mut rules = Vec::new();
        for document in documents {
            graph.state(None, &document.statements);
            rules.extend(document.rules.iter().map(|rule| rule.encode(|term| graph.intern(None, term))));
            self.spells_out_differences |= document.asks_for_differences;
            self.computed_terms += Bounds::terms_for(&document.statements);
        }
        // Stored knowledge was found to end when it came; removing a document must not undo that.
        let is_stored = room.triples == usize::MAX;
        if !is_stored {
            room.computed_terms = room.computed_terms.min(self.computed_terms);
        }
        let mut steps = (room.triples as u64).max(MIN_BUDGETED_TRIPLES).saturating_mul(STEPS_PER_TRIPLE);
        budget::run(&mut steps, || self.close(rules, room)).unwrap_or_else(|_| Err(too_much_work(room.flag)))?;
        Ok(self)
    }

    /// Rules may derive axioms, and axioms give rules, so the two alternate until neither has news.
    fn close(&mut self, mut new_rules: Vec<Rule>, mut room: Room) -> Result<()> {
        let evaluator = Evaluator::at(now());
        loop {
            let mut engine = Engine {
                base: None,
                layer: Arc::make_mut(&mut self.graph),
                findings: &mut self.findings,
                evaluator: &evaluator,
                bounds: Bounds { triples: room.triples, flag: room.flag, computed_terms: room.computed_terms },
            };
            new_rules.iter().try_for_each(|rule| engine.apply(rule))?;
            for rule in new_rules.drain(..) {
                room.rule_bytes = room.rule_bytes.saturating_sub(rule.logic.bytes());
                self.programs.add(rule, engine.layer.view());
            }
            let shared = self.shared.iter().map(|shared| &shared.programs.all);
            engine.saturate(&shared.chain([&self.programs.all]).collect::<Vec<_>>(), &mut self.followed)?;
            room.computed_terms = engine.bounds.computed_terms;
            new_rules = self.rules_of_new_axioms(room.rule_bytes).ok_or_else(too_much_memory)?;
            new_rules.retain(|rule| self.specialised.insert(rule.logic.clone()));
            if new_rules.is_empty() {
                return Ok(());
            }
        }
    }

    /// `None` if they would take more than `room` bytes.
    fn rules_of_new_axioms(&self, room: usize) -> Option<Vec<Rule>> {
        let view = self.view();
        let shortcuts = &self.findings.shortcuts;
        let is_of_axiom = |triple: Triple| is_of_ontologies(triple) || [rdf::FIRST, rdf::REST].contains(&triple[1]);
        if let Some(shared) = &self.shared
            && shared.spells_out_differences == self.spells_out_differences
            && !view.matching([None; 3], Scope::Top).any(is_of_axiom)
        {
            return Some(Vec::new());
        }
        let is_known = &|logic: &Logic| self.parts().any(|part| part.specialised.contains(logic));
        Specialiser { view, shortcuts, is_known, room, rules: Some(Vec::new()) }.specialise(self.spells_out_differences)
    }

    /// Itself, after the shared knowledge if it is an overlay.
    fn parts(&self) -> impl Iterator<Item = &Self> {
        self.shared.as_deref().into_iter().chain([self])
    }

    /// What it takes in memory, roughly, beside any knowledge that it lies on.
    pub fn bytes(&self) -> usize {
        self.graph.bytes() + self.programs.rules.iter().map(|rule| rule.logic.bytes()).sum::<usize>()
    }

    pub fn view(&self) -> View<'_> {
        self.graph.view()
    }

    pub fn triples(&self) -> usize {
        self.parts().map(|part| part.graph.len()).sum()
    }

    pub fn taxonomy(&self) -> Taxonomy<'_> {
        Taxonomy::new(self, &self.labels)
    }

    pub fn lexicon(&self) -> &Lexicon {
        self.lexicon.get_or_init(|| Lexicon::of(self.view(), self.rules()).into())
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.parts().flat_map(|part| &part.programs.rules).map(|rule| &**rule)
    }

    /// Whether a record of one vocabulary, or of none, might be entailed to be a record of another.
    pub fn may_bridge(&self, from: Option<&Id>, to: &Id) -> bool {
        from == Some(to) || self.bridges.lead(from, to, &self.programs.for_events, self.view())
    }

    pub fn inconsistencies(&self) -> Vec<String> {
        self.findings.inconsistencies()
    }

    /// What of one of its documents is not acted on in full.
    pub fn warnings(&self, document: &Document) -> Vec<String> {
        let view = self.view();
        let triples = document.statements.iter().filter_map(|triple| view.find_terms(triple));
        let found = triples.filter_map(|triple| match triple {
            [_, owl::IMPORTS, import] => self.missing_import(import),
            axiom => outside_profile(view, axiom),
        });
        let all: IndexSet<String> = document.warnings.iter().cloned().chain(found).collect();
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

    /// Adds an event in a layer of its own, with all that follows. `now` is the value of `NOW()`.
    pub fn entail(self: &Arc<Self>, event: &Statements, now: Timestamp, limits: &Limits) -> Result<Entailed> {
        self.entail_with_inherited(event, event.len(), now, limits)
    }

    /// As [`Self::entail`], where only so many of the first statements are the event's own, and the rest were entailed elsewhere.
    pub fn entail_with_inherited(
        self: &Arc<Self>,
        event: &Statements,
        own: usize,
        now: Timestamp,
        limits: &Limits,
    ) -> Result<Entailed> {
        let programs: SmallVec<[&Program; 2]> = self.parts().map(|part| &part.programs.for_events).collect();
        let mut layer = Layer::above(&self.graph, event, programs.iter().any(|program| program.compares_values));
        let stated = layer.state(Some(&self.graph), event);
        let mut findings = Findings::default();
        let mut subjects: Vec<_> = stated.iter().take(own).map(|[subject, ..]| *subject).collect();
        subjects.sort_unstable();
        subjects.dedup();
        let flag = "--max-event-triples";
        let mut engine = Engine {
            base: Some(&self.graph),
            layer: &mut layer,
            findings: &mut findings,
            evaluator: &Evaluator::at(now),
            bounds: Bounds { triples: limits.event_triples, flag, computed_terms: Bounds::terms_for(event) },
        };
        let mut steps = (limits.event_triples as u64).max(MIN_BUDGETED_TRIPLES).saturating_mul(STEPS_PER_TRIPLE);
        budget::run(&mut steps, || engine.saturate(&programs, &mut 0)).unwrap_or_else(|_| Err(too_much_work(flag)))?;
        Ok(Entailed {
            knowledge: Arc::clone(self),
            layer,
            stated,
            own,
            subjects,
            contradictions: findings.into_contradictions(),
        })
    }
}

fn too_much_work(flag: &str) -> Error {
    Error::over_limit(format!(
        "reasoning over it takes more than {STEPS_PER_TRIPLE} steps for each triple that {flag} allows"
    ))
}

fn too_much_memory() -> Error {
    Error::over_limit(
        "with all that follows from it, the knowledge of one owner's compositions would take over half of --max-window-bytes",
    )
}

/// An event with its entailments, on top of the knowledge.
pub struct Entailed {
    knowledge: Arc<Knowledge>,
    layer: Layer,
    stated: Vec<Triple>,
    /// How many of those are the publisher's.
    own: usize,
    /// The subjects of the event's own triples, sorted.
    subjects: Vec<TermId>,
    contradictions: Vec<Contradiction>,
}

impl Entailed {
    pub fn knowledge(&self) -> &Arc<Knowledge> {
        &self.knowledge
    }

    /// The base is the knowledge; the top is what the event adds to it.
    pub fn view(&self) -> View<'_> {
        View::new(Some(&self.knowledge.graph), &self.layer)
    }

    /// The event's own triples, also those that the knowledge has too.
    pub fn stated(&self) -> &[Triple] {
        &self.stated
    }

    /// Those that the knowledge alone does not have.
    pub fn contradictions(&self) -> &[Contradiction] {
        &self.contradictions
    }

    /// What it adds to the knowledge beside its own triples.
    pub fn entailments(&self) -> impl Iterator<Item = Triple> {
        let own: HashSet<_> = self.stated.iter().take(self.own).collect();
        self.view().matching([None; 3], Scope::Top).filter(move |triple| !own.contains(triple))
    }

    pub fn subjects(&self) -> &[TermId] {
        &self.subjects
    }

    pub fn is_subject(&self, id: TermId) -> bool {
        self.subjects.binary_search(&id).is_ok()
    }
}
