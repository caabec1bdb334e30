//! Materialises the closure of the knowledge documents.
//!
//! Rules can derive axioms, and axioms give rise to rules. So two phases alternate until neither adds anything: run the
//! rules to their fixpoint, then specialise the axioms that have no rule yet.
//!
//! Adding a document is incremental, since evaluation goes on from the first row that it has not processed. Nothing is
//! ever retracted: to remove a document, the caller builds the closure of the others from the start.
//!
//! # Concurrency
//!
//! A [`Knowledge`] is never changed while it is shared. [`Knowledge::extended`] takes it by value, and copies the graph
//! first if a clone still refers to that. Events that are being reasoned over keep the `Arc` of the state that they
//! began with.

use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;
use indexmap::IndexSet;

use super::Document;
use super::bridges::Bridges;
use super::findings::Findings;
use super::fixpoint::{Reasoner, ReasoningLimits, TEXT_BYTES_PER_COMPUTED_TERM, within_step_budget};
use super::labels::{LabelIndex, index_labels};
use super::lexicon::Lexicon;
use super::owl::{Specialiser, fixed_rules, outside_profile};
use super::program::Programs;
use super::record_triggers::RecordTriggers;
use super::rule::{Logic, Rule};
use crate::engine::graph::vocabulary::{is_axiom, owl, rdf, show};
use crate::engine::graph::{Layer, Scope, TermId, Triple, View};
use crate::engine::sparql::Evaluator;
use crate::model::{Error, Id, Limits, Result, now};

const MAX_WARNINGS: usize = 100;

/// The closure of a set of documents, with the rules that they give rise to. Any number of threads may reason over
/// events on top of it.
#[derive(Clone)]
pub struct Knowledge {
    /// If this is an [overlay](Self::overlay), the knowledge that it lies on. The other fields then hold only what it
    /// adds to that.
    shared: Option<Arc<Knowledge>>,
    pub(super) graph: Arc<Layer>,
    /// How many of the graph's rows semi-naive evaluation has processed.
    processed_rows: usize,
    pub(super) programs: Programs,
    /// The rules that were made from axioms, so that none is made twice.
    specialised: HashSet<Logic>,
    findings: Findings,
    /// Whether `owl:differentFrom` is derived, because a SWRL rule tests for it.
    materialises_differences: bool,
    /// How many terms rules may compute, given the size of the documents.
    computed_terms: usize,
    /// `labels`, `lexicon`, `record_triggers` and `bridges` are filled on first use.
    labels: OnceLock<Arc<LabelIndex>>,
    lexicon: OnceLock<Arc<Lexicon>>,
    record_triggers: OnceLock<Arc<RecordTriggers>>,
    bridges: Arc<Bridges>,
}

/// How far the closure of some documents may grow.
#[derive(Clone, Copy)]
struct ClosureLimits {
    triples: usize,
    /// The command-line flag that sets `triples`, for error messages.
    flag: &'static str,
    computed_terms: usize,
    rule_bytes: usize,
}

impl Default for Knowledge {
    fn default() -> Self {
        let mut knowledge = Self::empty(Layer::bottom(), None);
        fixed_rules().into_iter().for_each(|rule| knowledge.programs.add(rule, knowledge.graph.view()));
        knowledge
    }
}

impl Knowledge {
    fn empty(graph: Layer, shared: Option<&Arc<Self>>) -> Self {
        Self {
            shared: shared.cloned(),
            graph: graph.into(),
            processed_rows: 0,
            programs: Programs::default(),
            specialised: HashSet::new(),
            findings: Findings::default(),
            materialises_differences: shared.is_some_and(|shared| shared.materialises_differences),
            computed_terms: 0,
            labels: OnceLock::new(),
            lexicon: OnceLock::new(),
            record_triggers: OnceLock::new(),
            bridges: Arc::default(),
        }
    }

    /// Adds documents, and computes only what follows from them.
    pub fn extended<'a>(self, documents: impl IntoIterator<Item = &'a Document>, limits: &Limits) -> Result<Self> {
        let triples = limits.knowledge_triples;
        let flag = "--max-knowledge-triples";
        self.with_documents(
            documents,
            ClosureLimits { triples, flag, computed_terms: usize::MAX, rule_bytes: usize::MAX },
        )
    }

    /// This knowledge with further documents, as a composition has them. The result shares this one's memory, and holds
    /// only what the documents add.
    ///
    /// The documents may add as many triples as an event may, and take `max_bytes`.
    pub fn overlay(self: &Arc<Self>, documents: &[Document], max_bytes: usize, limits: &Limits) -> Result<Self> {
        let triples = limits.event_triples;
        let flag = "--max-event-triples";
        let allowed = ClosureLimits {
            triples,
            flag,
            computed_terms: max_bytes / TEXT_BYTES_PER_COMPUTED_TERM,
            rule_bytes: max_bytes,
        };
        let overlay = Self::empty(Layer::overlay(&self.graph), Some(self)).with_documents(documents, allowed)?;
        if overlay.bytes() > max_bytes { Err(too_much_memory()) } else { Ok(overlay) }
    }

    fn with_documents<'a>(
        mut self,
        documents: impl IntoIterator<Item = &'a Document>,
        mut allowed: ClosureLimits,
    ) -> Result<Self> {
        self.labels = OnceLock::new();
        self.lexicon = OnceLock::new();
        self.record_triggers = OnceLock::new();
        self.bridges = Arc::default();
        let graph = Arc::make_mut(&mut self.graph);
        let mut rules = Vec::new();
        for document in documents {
            graph.add_statements(None, &document.statements);
            rules.extend(document.rules.iter().map(|rule| rule.encode(|term| graph.intern(None, term))));
            self.materialises_differences |= document.asks_for_differences;
            self.computed_terms += ReasoningLimits::computed_terms_for(&document.statements);
        }
        // Stored knowledge was found to terminate when it was uploaded. Removing a document lowers the allowance, and
        // must not make the rest fail.
        let is_stored = allowed.triples == usize::MAX;
        if !is_stored {
            allowed.computed_terms = allowed.computed_terms.min(self.computed_terms);
        }
        within_step_budget(allowed.triples, allowed.flag, || self.compute_closure(rules, allowed))?;
        Ok(self)
    }

    /// Alternates between running the rules and making rules from new axioms, until neither adds anything.
    fn compute_closure(&mut self, mut new_rules: Vec<Rule>, mut allowed: ClosureLimits) -> Result<()> {
        let evaluator = Evaluator::at(now());
        loop {
            let mut reasoner = Reasoner {
                base: None,
                layer: Arc::make_mut(&mut self.graph),
                findings: &mut self.findings,
                evaluator: &evaluator,
                limits: ReasoningLimits {
                    triples: allowed.triples,
                    flag: allowed.flag,
                    computed_terms: allowed.computed_terms,
                },
            };
            new_rules.iter().try_for_each(|rule| reasoner.apply(rule))?;
            for rule in new_rules.drain(..) {
                allowed.rule_bytes = allowed.rule_bytes.saturating_sub(rule.logic.bytes());
                self.programs.add(rule, reasoner.layer.view());
            }
            let shared = self.shared.iter().map(|shared| &shared.programs.all);
            reasoner.saturate(&shared.chain([&self.programs.all]).collect::<Vec<_>>(), &mut self.processed_rows)?;
            allowed.computed_terms = reasoner.limits.computed_terms;
            new_rules = self.rules_of_new_axioms(allowed.rule_bytes).ok_or_else(too_much_memory)?;
            new_rules.retain(|rule| self.specialised.insert(rule.logic.clone()));
            if new_rules.is_empty() {
                return Ok(());
            }
        }
    }

    /// The rules of the axioms that have none yet. `None` if they would take more than `bytes_left`.
    fn rules_of_new_axioms(&self, bytes_left: usize) -> Option<Vec<Rule>> {
        let view = self.view();
        let redundant_axioms = &self.findings.redundant_axioms;
        let is_part_of_axiom = |triple: Triple| is_axiom(triple) || [rdf::FIRST, rdf::REST].contains(&triple[1]);
        if let Some(shared) = &self.shared
            && shared.materialises_differences == self.materialises_differences
            && !view.matching([None; 3], Scope::Top).any(is_part_of_axiom)
        {
            return Some(Vec::new());
        }
        let is_known = &|logic: &Logic| self.parts().any(|part| part.specialised.contains(logic));
        Specialiser { view, redundant_axioms, is_known, bytes_left, rules: Some(Vec::new()) }
            .specialise(self.materialises_differences)
    }

    /// The shared knowledge if this is an overlay, and then this one.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> {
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

    pub(super) fn labels(&self) -> &LabelIndex {
        self.labels.get_or_init(|| index_labels(self.view()).into())
    }

    /// The classes and properties that the knowledge mentions. The first call builds the list.
    pub fn lexicon(&self) -> &Lexicon {
        self.lexicon.get_or_init(|| Lexicon::of(self.view(), self.rules()).into())
    }

    pub(super) fn record_triggers(&self) -> &RecordTriggers {
        self.record_triggers.get_or_init(|| {
            let triggers = self.parts().flat_map(|part| part.programs.for_events.all_triggers());
            RecordTriggers::of(triggers, self.view()).into()
        })
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.parts().flat_map(|part| &part.programs.rules).map(|rule| &**rule)
    }

    /// Whether some record of a vocabulary, or of none, might make a rule fire.
    pub fn may_fire_on_records(&self, vocabulary: Option<&Id>) -> bool {
        self.record_triggers().may_fire_on_any(vocabulary)
    }

    /// Whether a record of one vocabulary, or of none, might be entailed to be a record of another.
    pub fn may_bridge(&self, from: Option<&Id>, to: &Id) -> bool {
        from == Some(to) || self.bridges.connect(from, to, &self.programs.for_events, self.view())
    }

    /// Describes the contradictions within the knowledge.
    pub fn inconsistencies(&self) -> Vec<String> {
        self.findings.inconsistencies()
    }

    /// Describes the parts of one of its documents that the reasoner does not act on in full.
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
}

fn too_much_memory() -> Error {
    Error::over_limit(
        "with all that follows from it, the knowledge of one owner's compositions would take over half of --max-window-bytes",
    )
}
