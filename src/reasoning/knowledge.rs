//! The closure of all knowledge documents, and events reasoned over on top of it.

use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;
use indexmap::IndexSet;

use super::Document;
use super::bridges::Bridges;
use super::engine::{Bounds, Engine};
use super::findings::{Contradiction, Findings};
use super::lexicon::Lexicon;
use super::owl::{fixed_rules, outside_profile, specialise};
use super::program::Programs;
use super::rule::{Logic, Rule};
use super::taxonomy::{Labels, Taxonomy};
use crate::budget;
use crate::graph::vocabulary::{owl, show};
use crate::graph::{Layer, Scope, Statements, TermId, Triple, View};
use crate::model::{Error, Id, Limits, Result, Timestamp, now};
use crate::sparql::Evaluator;

/// The reasoner's budget, for each triple that the limit allows.
const STEPS_PER_TRIPLE: u64 = 100;
const MOST_WARNINGS: usize = 100;

/// Immutable once made: any number of threads reason over events on top of it.
#[derive(Clone)]
pub struct Knowledge {
    graph: Layer,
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

impl Default for Knowledge {
    fn default() -> Self {
        let mut programs = Programs::default();
        fixed_rules().into_iter().for_each(|rule| programs.add(rule));
        Self {
            graph: Layer::bottom(),
            followed: 0,
            programs,
            specialised: HashSet::new(),
            findings: Findings::default(),
            spells_out_differences: false,
            computed_terms: 0,
            labels: OnceLock::new(),
            lexicon: OnceLock::new(),
            bridges: Arc::default(),
        }
    }
}

impl Knowledge {
    /// Adds documents, and computes only what follows from them.
    pub fn extended<'a>(mut self, documents: impl IntoIterator<Item = &'a Document>, limits: &Limits) -> Result<Self> {
        (self.labels, self.lexicon, self.bridges) = Default::default();
        let mut rules = Vec::new();
        for document in documents {
            self.graph.state(None, &document.statements);
            rules.extend(document.rules.iter().map(|rule| rule.grounded(|term| self.graph.intern(None, term.clone()))));
            self.spells_out_differences |= document.asks_for_differences;
            self.computed_terms += Bounds::terms_for(&document.statements);
        }
        let mut steps = (limits.knowledge_triples as u64).saturating_mul(STEPS_PER_TRIPLE);
        budget::run(&mut steps, || self.close(rules, limits))
            .unwrap_or_else(|_| Err(too_much_work("--max-knowledge-triples")))?;
        Ok(self)
    }

    /// Rules may derive axioms, and axioms give rules, so the two alternate until neither has news.
    fn close(&mut self, mut new_rules: Vec<Rule>, limits: &Limits) -> Result<()> {
        let evaluator = Evaluator::at(now());
        // Stored knowledge was found to end when it came; removing a document must not undo that.
        let is_stored = limits.knowledge_triples == usize::MAX;
        let mut computed_terms = if is_stored { usize::MAX } else { self.computed_terms };
        loop {
            let mut engine = Engine {
                base: None,
                layer: &mut self.graph,
                findings: &mut self.findings,
                evaluator: &evaluator,
                bounds: Bounds { triples: limits.knowledge_triples, flag: "--max-knowledge-triples", computed_terms },
            };
            new_rules.iter().try_for_each(|rule| engine.apply(rule))?;
            for rule in new_rules.drain(..) {
                self.programs.add(rule);
            }
            engine.saturate(&self.programs.all, &mut self.followed)?;
            computed_terms = engine.bounds.computed_terms;
            new_rules = specialise(self.graph.view(), &self.findings.shortcuts, self.spells_out_differences);
            new_rules.retain(|rule| self.specialised.insert(rule.logic.clone()));
            if new_rules.is_empty() {
                return Ok(());
            }
        }
    }

    pub fn view(&self) -> View<'_> {
        self.graph.view()
    }

    pub fn triples(&self) -> usize {
        self.graph.len()
    }

    pub fn taxonomy(&self) -> Taxonomy<'_> {
        Taxonomy::new(self, &self.labels)
    }

    pub fn lexicon(&self) -> &Lexicon {
        self.lexicon.get_or_init(|| Lexicon::of(self.view(), self.rules()).into())
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.programs.rules.iter().map(|rule| &**rule)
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
        let more = (all.len() > MOST_WARNINGS).then(|| format!("and {} more", all.len() - MOST_WARNINGS));
        all.into_iter().take(MOST_WARNINGS).chain(more).collect()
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
        self.entail_after(event, event.len(), now, limits)
    }

    /// As [`Self::entail`], where only so many of the first statements are the event's own, and the rest were entailed elsewhere.
    pub fn entail_after(
        self: &Arc<Self>,
        event: &Statements,
        own: usize,
        now: Timestamp,
        limits: &Limits,
    ) -> Result<Entailed> {
        let mut layer = Layer::above(&self.graph, event);
        let (stated, mut findings) = (layer.state(Some(&self.graph), event), Findings::default());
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
        let mut steps = (limits.event_triples as u64).max(10_000).saturating_mul(STEPS_PER_TRIPLE);
        budget::run(&mut steps, || engine.saturate(&self.programs.for_events, &mut 0))
            .unwrap_or_else(|_| Err(too_much_work(flag)))?;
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
