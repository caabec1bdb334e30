//! The index of rules by the triples that can trigger them.
//!
//! Each pattern of a rule's body is filed under its constants: the predicate and the object, the predicate alone, or
//! neither. A new triple then finds its rules with two hash look-ups, however many rules there are. For example,
//! `?x a :Truck` is filed under `(rdf:type, :Truck)`, and `?x :kg ?w` under `:kg`.
//!
//! Plain data, which is only read once the knowledge is built.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::rule::{Guard, Role, Rule};
use crate::engine::graph::vocabulary::{owl, rdf};
use crate::engine::graph::{Slot, TermId, Triple, View};

/// A rule, and the index of the pattern in its body that a new triple may match.
#[derive(Clone)]
pub struct Trigger {
    pub rule: Arc<Rule>,
    pub pattern: usize,
}

/// All the rules of a knowledge, indexed once for each use.
#[derive(Clone, Default)]
pub struct Programs {
    /// The rules that run on the knowledge itself.
    pub all: Program,
    /// The rules that run on events: all but those that derive axioms.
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

/// A set of rules, indexed by their body patterns.
#[derive(Clone, Default)]
pub struct Program {
    /// Whether any of its rules [compares values](Rule::compares_values).
    pub compares_values: bool,
    /// The object is in its canonical spelling.
    by_predicate_and_object: HashMap<(TermId, TermId), Vec<Trigger>>,
    by_predicate: HashMap<TermId, Vec<Trigger>>,
    /// Patterns whose predicate is a variable, which any triple may match.
    on_any: Vec<Trigger>,
    /// As `on_any`, for rules that also need an `owl:sameAs`. Most graphs have none, and skip these.
    on_any_with_equality: Vec<Trigger>,
}

impl Program {
    fn add(&mut self, rule: &Arc<Rule>, view: View<'_>) {
        self.compares_values |= rule.compares_values;
        let needs_equality = rule.logic.body.iter().any(|[_, predicate, _]| *predicate == Slot::Term(owl::SAME_AS));
        for (index, pattern) in rule.logic.body.iter().enumerate() {
            // Each member of such a set has a rule of its own, which is triggered by its first pattern.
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
            triggers.push(Trigger { rule: Arc::clone(rule), pattern: index });
        }
    }

    /// The classes that a thing might be entailed to have, if its triples use only terms that pass `is_given`.
    ///
    /// A rule counts as firing once one of its patterns might match, so the answer may have too many classes. Only
    /// constants are followed: not a pattern with a variable as its predicate, nor a head with a variable as its class.
    pub fn reachable_classes(&self, is_given: impl Fn(TermId) -> bool) -> HashSet<TermId> {
        let mut by_term = HashMap::<TermId, Vec<&Trigger>>::new();
        for (&(predicate, object), triggers) in &self.by_predicate_and_object {
            by_term.entry(if predicate == rdf::TYPE { object } else { predicate }).or_default().extend(triggers);
        }
        self.by_predicate
            .iter()
            .for_each(|(predicate, triggers)| by_term.entry(*predicate).or_default().extend(triggers));
        let mut pending: Vec<_> =
            by_term.keys().copied().filter(|term| *term == rdf::TYPE || is_given(*term)).collect();
        let mut classes = HashSet::new();
        while let Some(term) = pending.pop() {
            for head in by_term.remove(&term).into_iter().flatten().flat_map(|trigger| &trigger.rule.logic.head) {
                match *head {
                    [_, Slot::Term(rdf::TYPE), Slot::Term(class)] => {
                        pending.extend(classes.insert(class).then_some(class))
                    }
                    [_, Slot::Term(predicate), _] => pending.push(predicate),
                    _ => {}
                }
            }
        }
        classes
    }

    /// The patterns that a new triple may match, with their rules.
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
