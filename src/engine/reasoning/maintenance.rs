//! Builds a closure, and keeps it up to date at the cost of what changes.
//!
//! An [`Edit`] goes in two phases. `retraction.rs` first takes out what no longer follows. Then the new triples and rules
//! are evaluated, from the first row that is new. Rules can derive axioms, and axioms give rise to rules. So that phase
//! alternates between running the rules to their fixpoint and specialising the axioms that have no rule yet.
//!
//! An overlay is kept up to date in the same way. The [`Difference`] of the knowledge under it is one more input: what
//! that has lost is retracted as if the overlay had stated it, and what it has gained sets off the overlay's rules.

use std::sync::{Arc, OnceLock};

use super::difference::{Difference, Edit, bears_on_rules};
use super::fixpoint::{Evaluators, Reasoner, ReasoningLimits, TEXT_BYTES_PER_COMPUTED_TERM, within_step_budget};
use super::owl::Specialiser;
use super::program::Program;
use super::retraction::Retraction;
use super::rule::{Logic, Rule};
use super::{Document, Knowledge};
use crate::engine::graph::vocabulary::owl;
use crate::engine::graph::{HashedTerm, Scope, TermId};
use crate::model::{Error, Limits, Result, now};

/// How far a closure may grow.
#[derive(Clone, Copy)]
pub struct ClosureLimits {
    /// The triples of its own layer.
    pub triples: usize,
    /// The command-line flag that sets `triples`, for error messages.
    pub flag: &'static str,
    pub computed_terms: usize,
    pub rule_bytes: usize,
}

impl ClosureLimits {
    /// For knowledge that is stored, or is a part of what is. That was found to end when it was written.
    pub const NONE: Self = Self {
        triples: usize::MAX,
        flag: "--max-knowledge-triples",
        computed_terms: usize::MAX,
        rule_bytes: usize::MAX,
    };
}

impl Knowledge {
    /// The id of a term, which is added to the dictionary if need be.
    pub fn intern(&mut self, term: &HashedTerm) -> TermId {
        self.view().find(term).unwrap_or_else(|| Arc::make_mut(&mut self.graph).intern(None, term))
    }

    /// Whether this overlay has computed a term that the knowledge under it lacks.
    pub fn has_own_terms(&self) -> bool {
        self.graph.has_own_terms()
    }

    /// Takes over the terms of an overlay that lies on it, so that all overlays have the same ids for them.
    pub fn adopt_terms_of(&mut self, overlay: &Self) {
        Arc::make_mut(&mut self.graph).adopt_terms_of(&overlay.graph);
    }

    /// Lays this overlay on a version of its shared knowledge that has all its terms.
    pub fn move_onto(&mut self, shared: &Arc<Self>) {
        Arc::make_mut(&mut self.graph).move_onto(&shared.graph);
        self.shared = Some(Arc::clone(shared));
    }

    /// How many rows of its own layer are taken up by triples that have been removed.
    pub fn removed_rows(&self) -> usize {
        self.graph.end() - self.graph.len()
    }

    /// Whether only computing it anew can give the right list of its inconsistencies.
    pub fn has_lost_inconsistencies(&self) -> bool {
        self.findings.are_incomplete()
    }

    /// This knowledge with further documents, as a composition has them. The result shares this one's memory. It is
    /// returned with the memory that the documents add.
    ///
    /// The documents may add as many triples as an event may, and take `max_bytes`.
    pub fn with_documents(
        self: &Arc<Self>,
        documents: &[Document],
        max_bytes: usize,
        limits: &Limits,
    ) -> Result<(Self, usize)> {
        let mut overlay = if self.shared.is_some() { Self::clone(self) } else { self.empty_overlay() };
        let bytes_before = overlay.bytes();
        let allowed = ClosureLimits {
            triples: overlay.graph.len() + limits.event_triples,
            flag: "--max-event-triples",
            computed_terms: (max_bytes / TEXT_BYTES_PER_COMPUTED_TERM)
                .min(documents.iter().map(Document::computed_terms).sum()),
            rule_bytes: max_bytes,
        };
        let mut stated = Difference::default();
        for document in documents {
            stated.added.extend(document.encode(|term| overlay.intern(term)));
            stated.added_rules.extend(document.rules.iter().map(|rule| Arc::new(rule.encode(|it| overlay.intern(it)))));
        }
        let asks_for_differences =
            overlay.materialises_differences || documents.iter().any(|it| it.asks_for_differences);
        overlay.edit(&Edit { stated: &stated, is_stated: &|_| true, asks_for_differences, below: None }, allowed)?;
        let bytes = overlay.bytes().saturating_sub(bytes_before);
        if bytes > max_bytes { Err(too_much_memory()) } else { Ok((overlay, bytes)) }
    }

    /// Changes what is stated, and returns how its own layer and its own rules have changed. After an error it is
    /// incomplete, and must be dropped.
    pub fn edit(&mut self, edit: &Edit<'_>, limits: ClosureLimits) -> Result<Difference> {
        let first_new_row = self.graph.end();
        let evaluators = Evaluators::at(now());
        let mut difference = within_step_budget(limits.triples, limits.flag, || {
            let (mut difference, have_axioms_changed) = Retraction::run(self, edit, &evaluators);
            let mut derivation = Derivation { evaluators: &evaluators, limits, next_row: first_new_row };
            difference.added_rules = derivation.run(self, edit, have_axioms_changed)?;
            Ok(difference)
        })?;
        difference.added = (first_new_row..self.graph.end()).filter_map(|row| self.graph.row(row)).collect();
        self.drop_outdated_indexes(&[Some(&difference), edit.below.map(|(_, below)| below)]);
        Ok(difference)
    }

    /// Drops the indexes that are built on first use, if the differences could have changed them.
    fn drop_outdated_indexes(&mut self, differences: &[Option<&Difference>]) {
        let all = || differences.iter().flatten();
        let have_rules_changed = all().any(|it| it.has_rules());
        let added = all().flat_map(|it| &it.added);
        if have_rules_changed || self.record_triggers.get().is_some_and(|it| !it.holds_with(added, self.view())) {
            self.record_triggers = OnceLock::new();
        }
        if have_rules_changed || all().flat_map(|it| it.triples()).any(|triple| triple[1] == owl::SAME_AS) {
            self.bridges = Arc::default();
        }
        if !all().all(|it| it.is_empty()) {
            self.lexicon = OnceLock::new();
        }
    }

    /// The rules of the axioms in its graph, apart from those that `is_known` accepts and those of the shared knowledge.
    /// `None` if they would take more than `bytes_left`.
    pub(super) fn rules_of_axioms(&self, is_known: impl Fn(&Logic) -> bool, bytes_left: usize) -> Option<Vec<Rule>> {
        let view = self.view();
        let shared = self.shared.as_deref();
        if shared.is_some_and(|shared| shared.materialises_differences == self.materialises_differences)
            && !view.matching([None; 3], Scope::Top).any(|triple| bears_on_rules(&triple))
        {
            return Some(Vec::new());
        }
        let is_known =
            &|logic: &Logic| is_known(logic) || shared.is_some_and(|it| it.programs.specialised.contains(logic));
        Specialiser { view, layer: &self.graph, is_known, bytes_left, rules: Some(Vec::new()) }
            .specialise(self.materialises_differences)
    }
}

/// The second phase of an edit.
struct Derivation<'a> {
    evaluators: &'a Evaluators,
    limits: ClosureLimits,
    /// The first row that the rules have not been applied to.
    next_row: usize,
}

impl Derivation<'_> {
    /// Adds all that follows, and returns the rules that it has added.
    fn run(&mut self, knowledge: &mut Knowledge, edit: &Edit<'_>, have_axioms_changed: bool) -> Result<Vec<Arc<Rule>>> {
        let mut below = edit.below.map(|(_, difference)| difference);
        let mut needs_rules = have_axioms_changed;
        let mut new_rules = edit.stated.added_rules.clone();
        let mut added_rules = Vec::new();
        loop {
            for rule in &new_rules {
                self.limits.rule_bytes = self.limits.rule_bytes.saturating_sub(rule.logic.bytes());
                Arc::make_mut(&mut knowledge.programs).add(Arc::clone(rule), knowledge.graph.view());
            }
            let first_row = self.next_row;
            self.saturate(knowledge, &new_rules, below.take())?;
            added_rules.append(&mut new_rules);
            let graph = &knowledge.graph;
            needs_rules |= (first_row..graph.end()).filter_map(|row| graph.row(row)).any(|it| bears_on_rules(&it));
            if std::mem::take(&mut needs_rules) {
                let is_known = |logic: &Logic| knowledge.programs.specialised.contains(logic);
                let rules = knowledge.rules_of_axioms(is_known, self.limits.rule_bytes).ok_or_else(too_much_memory)?;
                let mut distinct = hashbrown::HashSet::new();
                new_rules =
                    rules.into_iter().filter(|rule| distinct.insert(rule.logic.clone())).map(Arc::new).collect();
            }
            if new_rules.is_empty() {
                return Ok(added_rules);
            }
        }
    }

    /// Applies the new rules to all triples, and all rules to the new triples, until nothing more follows.
    fn saturate(
        &mut self,
        knowledge: &mut Knowledge,
        new_rules: &[Arc<Rule>],
        below: Option<&Difference>,
    ) -> Result<()> {
        let Knowledge { shared, graph, programs, findings, computations, .. } = knowledge;
        let programs: Vec<&Program> = shared.iter().map(|it| &it.programs.all).chain([&programs.all]).collect();
        let ClosureLimits { triples, flag, computed_terms, .. } = self.limits;
        // In a first build, every row is yet to set the rules off.
        let has_old_rows = self.next_row > 0 || shared.is_some();
        let mut reasoner = Reasoner {
            base: None,
            layer: Arc::make_mut(graph),
            findings,
            computations: Some(computations),
            programs: &programs,
            evaluators: self.evaluators,
            limits: ReasoningLimits { triples, flag, computed_terms },
            next_row: self.next_row,
            next_transitive_row: self.next_row,
        };
        let rules = below.iter().flat_map(|it| &it.added_rules).chain(new_rules);
        let mut rules: Vec<_> = rules.filter(|rule| has_old_rows || rule.logic.body.is_empty()).collect();
        rules.sort_by_key(|rule| rule.edge_pattern.is_none());
        rules.into_iter().try_for_each(|rule| reasoner.apply(rule))?;
        below.iter().flat_map(|it| &it.added).try_for_each(|triple| reasoner.follow(*triple))?;
        reasoner.saturate()?;
        self.next_row = reasoner.next_row;
        self.limits.computed_terms = reasoner.limits.computed_terms;
        Ok(())
    }
}

fn too_much_memory() -> Error {
    Error::over_limit(
        "with all that follows from it, the knowledge of one owner's compositions would take over half of --max-window-bytes",
    )
}
