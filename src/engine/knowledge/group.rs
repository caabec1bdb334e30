//! All that is stated under one label.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;

use super::contribution::{Contributor, Restatement};
use crate::engine::graph::{HashedTerm, TermId, Triple};
use crate::engine::reasoning::{Difference, ParsedRule, Rule};
use crate::model::collections::ShardedMap;
use crate::model::{Fingerprint, Id, Label, Timestamp};

/// The triples and rules of the documents and tables that have one label, or none.
#[derive(Clone, Default)]
pub(super) struct Group {
    pub label: Label,
    triples: ShardedMap<Triple, Statement>,
    next_place: u32,
    /// A rule's name has the id of its document, so two documents never have the same key.
    rules: OrdMap<Fingerprint, Arc<Rule>>,
    contributors: usize,
    /// How many of them have a rule that tests for `owl:differentFrom`.
    asking_for_differences: usize,
    pub computed_terms: usize,
}

#[derive(Clone, Copy)]
struct Statement {
    /// How often the triple is stated.
    count: u32,
    /// Its place in the order in which the triples were first stated.
    place: u32,
}

fn rules_of(contributor: Option<&Contributor>) -> BTreeMap<Fingerprint, &ParsedRule> {
    let rules = contributor.into_iter().flat_map(Contributor::rules);
    rules.map(|rule| (Fingerprint::of(format!("{rule:?}")), rule)).collect()
}

impl Group {
    pub fn new(label: Label) -> Self {
        Self { label, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.contributors == 0
    }

    pub fn triple_count(&self) -> usize {
        self.triples.len()
    }

    pub fn states(&self, triple: Triple) -> bool {
        self.triples.get(&triple).is_some()
    }

    pub fn asks_for_differences(&self) -> bool {
        self.asking_for_differences > 0
    }

    /// All that it states, as an addition.
    pub fn as_difference(&self) -> Difference {
        let mut triples: Vec<_> = self.triples.iter().map(|(triple, stated)| (stated.place, *triple)).collect();
        triples.sort_unstable();
        Difference {
            added: triples.into_iter().map(|(_, triple)| triple).collect(),
            added_rules: self.rules.values().cloned().collect(),
            ..Difference::default()
        }
    }

    /// Replaces one version of the contributor `id` with another, and notes in `difference` what that changes.
    pub fn replace(
        &mut self,
        id: &Id,
        [old, new]: [Option<&Contributor>; 2],
        mut id_of: impl FnMut(&HashedTerm) -> TermId,
        difference: &mut Difference,
    ) {
        let change =
            |total: &mut usize, of: fn(&Contributor) -> usize| *total = *total + new.map_or(0, of) - old.map_or(0, of);
        change(&mut self.contributors, |_| 1);
        change(&mut self.asking_for_differences, |it| it.asks_for_differences().into());
        change(&mut self.computed_terms, Contributor::computed_terms);
        let Restatement { more, less } = Restatement::between(id, old, new, &mut id_of);
        for triple in more {
            let stated = self.triples.get_or_insert_with(triple, || Statement { count: 0, place: self.next_place });
            stated.count += 1;
            if stated.count == 1 {
                self.next_place += 1;
                difference.added.push(triple);
            }
        }
        for triple in less {
            let Some(stated) = self.triples.get_mut(&triple) else { continue };
            stated.count -= 1;
            if stated.count == 0 {
                self.triples.remove(&triple);
                difference.removed.push(triple);
            }
        }
        let [old, new] = [old, new].map(rules_of);
        let gone = old.keys().filter(|key| !new.contains_key(key));
        difference.removed_rules.extend(gone.filter_map(|key| self.rules.remove(key)));
        for (key, rule) in new.into_iter().filter(|(key, _)| !old.contains_key(key)) {
            let rule = Arc::new(rule.encode(&mut id_of));
            self.rules.insert(key, Arc::clone(&rule));
            difference.added_rules.push(rule);
        }
    }

    pub fn reads_the_time(&self) -> bool {
        self.rules.values().any(|rule| rule.now.is_some())
    }

    /// Replaces each rule that reads `NOW()`, unless it is new, with one that reads a later time.
    pub fn set_time(&mut self, now: Timestamp, difference: &mut Difference) {
        for (key, rule) in self.rules.clone() {
            if rule.now.is_some() && difference.added_rules.iter().all(|new| new.id != rule.id) {
                let later = Arc::new(rule.at(now));
                self.rules.insert(key, Arc::clone(&later));
                difference.removed_rules.push(rule);
                difference.added_rules.push(later);
            }
        }
    }
}
