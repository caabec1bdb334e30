//! Rules, filed under the triples that can set them off.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::rule::{Guard, Role, Rule};
use crate::engine::graph::vocabulary::{owl, rdf};
use crate::engine::graph::{Slot, TermId, Triple, View};

/// A rule, and the pattern of its body that a new triple may match.
pub type Trigger = (Arc<Rule>, usize);

#[derive(Clone, Default)]
pub struct Programs {
    pub all: Program,
    pub for_events: Program,
    pub rules: Vec<Arc<Rule>>,
}

impl Programs {
    pub fn add(&mut self, rule: Rule, view: View<'_>) {
        let rule = Arc::new(rule);
        self.all.add(&rule, view);
        if rule.role == Role::Data || rule.logic.head.is_empty() {
            self.for_events.add(&rule, view);
        }
        self.rules.push(rule);
    }
}

#[derive(Clone, Default)]
pub struct Program {
    /// Whether one of its rules [does](Rule::compares_values).
    pub compares_values: bool,
    /// By the canonical spelling of the object.
    by_predicate_and_object: HashMap<(TermId, TermId), Vec<Trigger>>,
    by_predicate: HashMap<TermId, Vec<Trigger>>,
    on_any: Vec<Trigger>,
    /// On any triple too, but idle in a graph without `owl:sameAs`, as most are.
    on_any_with_equality: Vec<Trigger>,
}

impl Program {
    fn add(&mut self, rule: &Arc<Rule>, view: View<'_>) {
        self.compares_values |= rule.compares_values;
        let needs_equality = rule.logic.body.iter().any(|[_, predicate, _]| *predicate == Slot::Term(owl::SAME_AS));
        for (index, pattern) in rule.logic.body.iter().enumerate() {
            // Each member of such a set has a rule of its own, which its first pattern sets off.
            if index > 0
                && rule.logic.guards.iter().any(|guard| matches!(guard, Guard::Among(slot, _) if *slot == pattern[2]))
            {
                continue;
            }
            let triggers = match *pattern {
                [_, Slot::Term(p), Slot::Term(o)] => {
                    self.by_predicate_and_object.entry((p, view.canonical(o))).or_default()
                }
                [_, Slot::Term(p), _] => self.by_predicate.entry(p).or_default(),
                _ if needs_equality => &mut self.on_any_with_equality,
                _ => &mut self.on_any,
            };
            triggers.push((Arc::clone(rule), index));
        }
    }

    /// The classes that a thing might be entailed to have, if its triples have only terms that `is_given` passes.
    ///
    /// A rule counts as firing once one of its patterns might match, so the answer errs on the side of more.
    pub fn classes_in_reach(&self, is_given: impl Fn(TermId) -> bool) -> HashSet<TermId> {
        let mut by_term = HashMap::<TermId, Vec<&Trigger>>::new();
        for (&(predicate, object), triggers) in &self.by_predicate_and_object {
            by_term.entry(if predicate == rdf::TYPE { object } else { predicate }).or_default().extend(triggers);
        }
        self.by_predicate
            .iter()
            .for_each(|(predicate, triggers)| by_term.entry(*predicate).or_default().extend(triggers));
        let mut open: Vec<_> = by_term.keys().copied().filter(|term| *term == rdf::TYPE || is_given(*term)).collect();
        let mut classes = HashSet::new();
        while let Some(term) = open.pop() {
            for head in by_term.remove(&term).into_iter().flatten().flat_map(|(rule, _)| &rule.logic.head) {
                match *head {
                    [_, Slot::Term(rdf::TYPE), Slot::Term(class)] => {
                        open.extend(classes.insert(class).then_some(class))
                    }
                    [_, Slot::Term(predicate), _] => open.push(predicate),
                    _ => {}
                }
            }
        }
        classes
    }

    pub fn triggers<'a>(&'a self, triple: Triple, view: View<'_>) -> impl Iterator<Item = &'a Trigger> + use<'a> {
        let [_, predicate, object] = triple;
        let has_equality = view.has_equality();
        let lists = [
            self.by_predicate_and_object.get(&(predicate, view.canonical(object))),
            self.by_predicate.get(&predicate),
            Some(&self.on_any),
            has_equality.then_some(&self.on_any_with_equality),
        ];
        lists.into_iter().flatten().flatten()
    }
}
