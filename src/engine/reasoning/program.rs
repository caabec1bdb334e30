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
use crate::engine::graph::{Scope, Slot, TermId, Triple, View};

/// A rule, and the index of the pattern in its body that a new triple may match.
#[derive(Clone)]
pub struct Trigger {
    pub rule: Arc<Rule>,
    pub pattern: usize,
    /// Whether the rule has a pattern of `owl:sameAs`.
    needs_equality: bool,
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
    /// Patterns with a constant predicate and object. The key has the object in its canonical spelling.
    by_predicate_and_object: HashMap<(TermId, TermId), Vec<Trigger>>,
    by_predicate: HashMap<TermId, Vec<Trigger>>,
    /// Patterns whose predicate is a variable, which any triple may match.
    on_any: Vec<Trigger>,
    /// As `on_any`, for rules that also need an `owl:sameAs`. Most graphs have none, and skip these.
    on_any_with_equality: Vec<Trigger>,
}

/// The answer of [`Program::reachable_classes`].
#[derive(Default)]
pub struct ReachableClasses {
    pub named: HashSet<TermId>,
    /// A rule may fire whose head has a variable as its class or its predicate. That may be any term of the knowledge.
    pub includes_any_known: bool,
}

fn needs_equality(rule: &Rule) -> bool {
    rule.logic.body.iter().any(|[_, predicate, _]| *predicate == Slot::Term(owl::SAME_AS))
}

impl Program {
    fn add(&mut self, rule: &Arc<Rule>, view: View<'_>) {
        self.compares_values |= rule.compares_values;
        for (index, pattern) in rule.logic.body.iter().enumerate() {
            // Each member of a `Guard::Among` set has a rule of its own, which is triggered by its first pattern.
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
                _ if needs_equality(rule) => &mut self.on_any_with_equality,
                _ => &mut self.on_any,
            };
            triggers.push(Trigger { rule: Arc::clone(rule), pattern: index, needs_equality: needs_equality(rule) });
        }
    }

    /// The classes that a thing might be entailed to have, if its triples use only terms that pass `is_given`.
    ///
    /// It searches from term to term: through each rule with a pattern that the term might match, to the terms of the
    /// rule's head, and through `owl:sameAs`. One pattern is enough, so the answer may have too many classes.
    pub fn reachable_classes(&self, is_given: impl Fn(TermId) -> bool, view: View<'_>) -> ReachableClasses {
        let mut by_term = HashMap::<TermId, Vec<&Trigger>>::new();
        for (&(predicate, object), triggers) in &self.by_predicate_and_object {
            by_term.entry(if predicate == rdf::TYPE { object } else { predicate }).or_default().extend(triggers);
        }
        for (predicate, triggers) in &self.by_predicate {
            by_term.entry(*predicate).or_default().extend(triggers);
        }
        // Every record has a type, and so triggers the patterns that any triple matches.
        by_term.entry(rdf::TYPE).or_default().extend(&self.on_any);
        let mut equals = HashMap::<TermId, Vec<TermId>>::new();
        for [one, _, other] in view.matching([None, Some(owl::SAME_AS), None], Scope::Both) {
            equals.entry(one).or_default().push(other);
        }
        let terms = by_term.keys().chain(equals.keys()).copied();
        let mut pending: Vec<_> = terms.filter(|term| *term == rdf::TYPE || is_given(*term)).collect();
        let mut found = ReachableClasses::default();
        while let Some(term) = pending.pop() {
            for other in equals.remove(&term).into_iter().flatten() {
                found.named.insert(other);
                pending.push(other);
            }
            for Trigger { rule, .. } in by_term.remove(&term).into_iter().flatten() {
                for head in &rule.logic.head {
                    match *head {
                        [_, Slot::Term(rdf::TYPE), Slot::Term(class)] => {
                            found.named.insert(class);
                            pending.push(class);
                        }
                        [_, Slot::Term(predicate), _] if predicate != rdf::TYPE => pending.push(predicate),
                        // The rules of equality only replace a term by its equals, which the search follows itself.
                        _ => found.includes_any_known |= !needs_equality(rule),
                    }
                }
            }
        }
        found
    }

    /// Every pattern that some triple may match, with its rule.
    pub fn all_triggers(&self) -> impl Iterator<Item = &Trigger> {
        let lists = self.by_predicate_and_object.values().chain(self.by_predicate.values());
        lists.chain([&self.on_any, &self.on_any_with_equality]).flatten()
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
        let mut lists = lists.map(|list| list.map_or(&[][..], Vec::as_slice));
        // A rule that needs an `owl:sameAs` cannot fire on a graph that has none.
        std::iter::from_fn(move || lists.iter_mut().find_map(|list| list.split_off_first()))
            .filter(move |trigger| has_equality || !trigger.needs_equality)
    }
}
