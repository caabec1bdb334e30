//! Takes out of a closure what no longer follows, by delete and rederive.
//!
//! The algorithm is DRed (Motik, Nenov, Piro and Horrocks, "Maintenance of Datalog materialisations revisited", 2019), with
//! a check that keeps it from deleting much that it would only add again:
//!
//! 1. A triple is *doubted* if it is no longer stated, or if a deleted triple or rule took part in deriving it.
//! 2. Doubted triples are judged from the oldest on. One stays if it is stated, or follows from older triples. Those have
//!    been judged already, so nothing can stay by its own consequences, as it would in a circle. Any other is deleted.
//! 3. A rule that was made from axioms is deleted with them, and step 1 applies to it.
//! 4. A deleted triple that follows from what is left, whatever its age, is added again. The caller derives the rest from
//!    there, as from any new triple.
//!
//! So each derived triple still has a derivation from older ones, which proofs and the next retraction rely on. A
//! [shortcut](crate::engine::graph::Layer::is_shortcut) stays only by a derivation as a shortcut.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashSet};
use indexmap::IndexSet;

use super::Knowledge;
use super::derivation::{DerivationSearch, Premises};
use super::difference::{Difference, Edit, bears_on_rules};
use super::fixpoint::{Evaluators, Seed, for_each_solution, is_kept_as_conclusion, plain_term};
use super::program::{Programs, Trigger};
use super::rule::Rule;
use crate::engine::graph::{Scope, ScratchTerms, TermId, Triple, resolve};

/// The first phase of one edit.
pub struct Retraction<'a> {
    knowledge: &'a mut Knowledge,
    is_stated: &'a dyn Fn(Triple) -> bool,
    evaluators: &'a Evaluators,
    /// The rows that are yet to be judged.
    doubted: BTreeSet<usize>,
    /// What has been deleted from its own layer or from the one below, in order.
    deleted: IndexSet<Triple, DefaultHashBuilder>,
    difference: Difference,
}

impl<'a> Retraction<'a> {
    /// Retracts what an edit takes away, and adds the triples that it states, without their consequences. It returns what
    /// it has removed, and whether axioms may have changed.
    pub fn run(knowledge: &'a mut Knowledge, edit: &Edit<'a>, evaluators: &'a Evaluators) -> (Difference, bool) {
        let (stated, is_stated) = (edit.stated, edit.is_stated);
        let (doubted, deleted, difference) = Default::default();
        let mut this = Self { knowledge, is_stated, evaluators, doubted, deleted, difference };
        this.doubted.extend(stated.removed.iter().filter_map(|triple| this.knowledge.graph.row_of(*triple)));
        this.delete_rules(stated.removed_rules.clone());
        let mut have_axioms_changed = stated.added.iter().any(bears_on_rules);
        if let Some((shared, difference)) = edit.below {
            this.move_onto(shared, difference);
            have_axioms_changed |= difference.has_rules() || difference.added.iter().any(bears_on_rules);
        }
        let of_shared = this.knowledge.shared.as_ref().is_some_and(|shared| shared.materialises_differences);
        let materialises = edit.asks_for_differences || of_shared;
        have_axioms_changed |=
            std::mem::replace(&mut this.knowledge.materialises_differences, materialises) != materialises;
        let graph = Arc::make_mut(&mut this.knowledge.graph);
        stated.added.iter().for_each(|triple| _ = graph.insert(None, *triple));
        let mut may_have_outdated_rules = have_axioms_changed;
        let mut checked = 0;
        loop {
            this.judge_doubted();
            may_have_outdated_rules |= this.deleted[checked..].iter().any(bears_on_rules);
            checked = this.deleted.len();
            if !std::mem::take(&mut may_have_outdated_rules) {
                break;
            }
            have_axioms_changed = true;
            this.delete_rules(this.outdated_rules());
        }
        this.rederive();
        (this.difference, have_axioms_changed)
    }

    /// Doubts all that an overlay has derived from what the layer below has lost, and lays it on that layer's new state.
    fn move_onto(&mut self, shared: &Arc<Knowledge>, below: &Difference) {
        below.removed_rules.iter().for_each(|rule| self.doubt_conclusions(rule, None, None));
        for triple in &below.removed {
            self.doubt_consequences(*triple, None);
            self.deleted.insert(*triple);
        }
        // A triple that has moved down may be a shortcut there, and so no longer serve where it was an edge.
        for triple in &below.added {
            if let Some(row) = self.knowledge.graph.row_of(*triple) {
                self.delete(*triple, row);
            }
        }
        self.knowledge.move_onto(shared);
    }

    fn judge_doubted(&mut self) {
        while let Some(row) = self.doubted.pop_first() {
            let graph = &self.knowledge.graph;
            let Some(triple) = graph.row(row) else { continue };
            let older = Premises::older_than(triple, graph.view());
            let stays = match graph.is_shortcut(row) {
                true => self.follows(triple, older, Rule::makes_shortcuts),
                false => {
                    (self.is_stated)(triple)
                        || older.vocabulary_form(triple).is_some()
                        || self.follows(triple, older, |_| true)
                }
            };
            if !stays {
                self.delete(triple, row);
            }
        }
    }

    /// Whether a rule that `is_wanted` accepts would add the triple, from these premises.
    fn follows(&self, triple: Triple, premises: Premises<'_>, is_wanted: impl Fn(&Rule) -> bool) -> bool {
        let search =
            DerivationSearch { knowledge: self.knowledge, premises, evaluators: self.evaluators, is_of_event: false };
        is_kept_as_conclusion(triple, premises.view) && search.find(triple, is_wanted).is_some()
    }

    fn delete(&mut self, triple: Triple, row: usize) {
        self.doubt_consequences(triple, Some(row));
        Arc::make_mut(&mut self.knowledge.graph).remove(triple);
        self.deleted.insert(triple);
        self.difference.removed.push(triple);
    }

    /// Doubts what a triple of the graph helps to derive. Only rows after its own `row` can depend on it.
    fn doubt_consequences(&mut self, triple: Triple, row: Option<usize>) {
        let view = self.knowledge.view();
        if let Some((position, plain)) = plain_term(triple, view).and_then(|(at, it)| Some((at, view.find(&it)?))) {
            let mut plain_form = triple;
            plain_form[position] = plain;
            self.doubted.extend(self.knowledge.graph.row_of(plain_form).filter(|other| Some(*other) > row));
        }
        let triggers = self.knowledge.parts().flat_map(|part| part.programs.all.triggers(triple, view));
        for Trigger { rule, pattern, .. } in triggers.cloned().collect::<Vec<_>>() {
            self.doubt_conclusions(&rule, Some(Seed { pattern, triple }), row);
        }
    }

    /// Doubts the rows after `row` that the solutions of a rule conclude, and forgets the contradictions among them.
    fn doubt_conclusions(&mut self, rule: &Rule, seed: Option<Seed>, row: Option<usize>) {
        let Knowledge { graph, findings, .. } = &mut *self.knowledge;
        let doubt = |bindings: &[Option<TermId>]| {
            findings.forget(rule, bindings);
            for head in &rule.logic.head {
                if let [Some(s), Some(p), Some(o)] = resolve(head, bindings) {
                    self.doubted.extend(graph.row_of([s, p, o]).filter(|other| Some(*other) > row));
                }
            }
            true
        };
        let evaluator = self.evaluators.of(rule, false);
        for_each_solution(rule, seed, (&ScratchTerms::new(graph.view()), &evaluator), Scope::Both, doubt);
    }

    /// Its rules that the axioms which are left would not give, or that were made from a deleted one.
    fn outdated_rules(&self) -> Vec<Arc<Rule>> {
        let programs = &self.knowledge.programs;
        if programs.specialised.is_empty() {
            return Vec::new();
        }
        let current = self.knowledge.rules_of_axioms(|_| false, usize::MAX).unwrap_or_default();
        let current: HashSet<_> = current.iter().map(|rule| &rule.logic).collect();
        let stands =
            |rule: &Rule| current.contains(&rule.logic) && !rule.axiom.iter().any(|it| self.deleted.contains(it));
        programs.rules.iter().filter(|rule| rule.is_specialised && !stands(rule)).cloned().collect()
    }

    fn delete_rules(&mut self, mut rules: Vec<Arc<Rule>>) {
        if rules.is_empty() {
            return;
        }
        rules.iter().for_each(|rule| self.doubt_conclusions(rule, None, None));
        let ids: HashSet<_> = rules.iter().map(|rule| rule.id).collect();
        let kept = self.knowledge.programs.rules.iter().filter(|rule| !ids.contains(&rule.id)).cloned();
        self.knowledge.programs = Programs::of(kept, self.knowledge.view()).into();
        self.difference.removed_rules.append(&mut rules);
    }

    /// Adds again each deleted triple that is stated, or that follows from those that are left.
    fn rederive(&mut self) {
        let deleted = std::mem::take(&mut self.deleted);
        for &triple in &deleted {
            match self.is_shortcut_if_derivable(triple) {
                Some(is_shortcut) => _ = Arc::make_mut(&mut self.knowledge.graph).insert_as(None, triple, is_shortcut),
                None => self.knowledge.computations.remove(triple),
            }
        }
        // An axiom's value is left out while the graph has it in another spelling.
        for [s, p, o] in deleted {
            let view = self.knowledge.view();
            let all = Premises { view, below_rank: None };
            let is_due = |triple: &Triple| {
                view.count_by_value(triple.map(Some), Scope::Both) == 0
                    && self.follows(*triple, all, |rule| rule.is_specialised)
            };
            let due = view.spellings(o).filter(|other| *other != o).map(|other| [s, p, other]).find(is_due);
            if let Some(triple) = due {
                Arc::make_mut(&mut self.knowledge.graph).insert(None, triple);
            }
        }
    }

    /// `None` if a triple does not hold. Otherwise, whether it holds as a shortcut.
    fn is_shortcut_if_derivable(&self, triple: Triple) -> Option<bool> {
        let view = self.knowledge.view();
        let all = Premises { view, below_rank: None };
        if view.contains(triple) || (self.is_stated)(triple) {
            return Some(false);
        }
        if self.follows(triple, all, Rule::makes_shortcuts) {
            return Some(true);
        }
        let holds = all.vocabulary_form(triple).is_some() || self.follows(triple, all, |it| !it.makes_shortcuts());
        holds.then_some(false)
    }
}
