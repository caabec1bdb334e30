//! The index of rules by the triples that can trigger them.
//!
//! Each pattern of a rule's body is filed under its constants: the predicate and the object, the predicate alone, or
//! neither. A new triple then finds its rules with two hash look-ups, however many rules there are. For example,
//! `?x a :Truck` is filed under `(rdf:type, :Truck)`, and `?x :kg ?w` under `:kg`.
//!
//! Plain data, which a change of facts leaves as it is.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::rule::{Guard, Logic, Role, Rule};
use crate::engine::graph::reads::{RuleKey, rule_key};
use crate::engine::graph::vocabulary::{owl, rdf};
use crate::engine::graph::{Pattern, Query, Scope, Slot, TermId, Triple, View, record_terms};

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
    /// The logic of the rules that were made from axioms, so that none is made twice.
    pub specialised: HashSet<Logic>,
    /// Each rule with the index of one pattern of its head, by the key of that pattern. Those in `facts` are left out.
    by_head: HashMap<RuleKey, Vec<(Arc<Rule>, usize)>>,
    /// The same for the rules without a body, by the triples that they state.
    facts: HashMap<Query, Vec<(Arc<Rule>, usize)>>,
    /// The rules that run on events, by the key of each pattern of their bodies.
    by_body: HashMap<RuleKey, Vec<Arc<Rule>>>,
    /// The terms that the stated rules name.
    pub constants: HashSet<TermId>,
    /// Whether a rule may give a record a field, or a class of records, that it was not published with.
    pub may_rewrite_records: bool,
}

fn constants_of(pattern: &Pattern) -> Query {
    pattern.map(|slot| slot.term().copied())
}

/// The keys of the patterns that a triple with this key may fit, the most specific first.
fn keys_fitting(key: RuleKey) -> impl Iterator<Item = RuleKey> {
    [key[1].map(|_| key), key[0].map(|_| [key[0], None]), Some([None, None])].into_iter().flatten()
}

fn may_rewrite_records(rule: &Rule, view: View<'_>) -> bool {
    let is_of_records = |slot: Slot| slot.term().is_none_or(|id| record_terms::is_of_records(view.term(*id)));
    let may_rewrite = |&[_, predicate, object]: &Pattern| match predicate {
        Slot::Term(rdf::TYPE) => is_of_records(object),
        Slot::Term(rdf::VALUE | owl::SAME_AS) => true,
        _ => is_of_records(predicate),
    };
    rule.is_data_rule_other_than_equality() && rule.logic.head.iter().any(may_rewrite)
}

impl Programs {
    pub fn of(rules: impl IntoIterator<Item = Arc<Rule>>, view: View<'_>) -> Self {
        let mut programs = Self::default();
        rules.into_iter().for_each(|rule| programs.add(rule, view));
        programs
    }

    pub fn add(&mut self, rule: Arc<Rule>, view: View<'_>) {
        let Logic { body, head, .. } = &rule.logic;
        self.all.add(&rule, view);
        if rule.role == Role::Data || head.is_empty() {
            self.for_events.add(&rule, view);
            for pattern in body {
                self.by_body.entry(rule_key(constants_of(pattern))).or_default().push(Arc::clone(&rule));
            }
        }
        for (index, constants) in head.iter().map(constants_of).enumerate() {
            let rules = match body.is_empty() && rule.steps.is_empty() {
                true => self.facts.entry(constants).or_default(),
                false => self.by_head.entry(rule_key(constants)).or_default(),
            };
            rules.push((Arc::clone(&rule), index));
        }
        if rule.is_specialised {
            self.specialised.insert(rule.logic.clone());
        } else {
            self.constants.extend(body.iter().chain(head).flatten().filter_map(Slot::term));
        }
        self.may_rewrite_records |= may_rewrite_records(&rule, view);
        self.rules.push(rule);
    }

    /// The rules that might conclude what a query asks for, each with that pattern of its head. The most specific heads
    /// come first.
    pub fn concluding(&self, query: Query) -> impl Iterator<Item = (&Rule, &Pattern)> {
        let by_head = keys_fitting(rule_key(query)).filter_map(|key| self.by_head.get(&key));
        let rules = self.facts.get(&query).into_iter().chain(by_head).flatten();
        rules.map(|(rule, index)| (&**rule, &rule.logic.head[*index]))
    }

    /// The rules that an event's triple with this key may set off.
    pub fn set_off_by(&self, key: RuleKey) -> impl Iterator<Item = &Arc<Rule>> + Clone {
        let lists: smallvec::SmallVec<[_; 3]> = keys_fitting(key).filter_map(|key| self.by_body.get(&key)).collect();
        lists.into_iter().flatten()
    }

    pub fn has_rules_for_events(&self) -> bool {
        !self.by_body.is_empty()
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
    /// One rule for each transitive property. It is among the triggers too.
    transitive: HashMap<TermId, Arc<Rule>>,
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
        if let Some(Slot::Term(property)) = rule.edge_pattern.map(|index| rule.logic.body[index][1]) {
            self.transitive.entry(property).or_insert_with(|| Arc::clone(rule));
        }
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
    pub fn reachable_classes<'a>(
        programs: impl Iterator<Item = &'a Self>,
        is_given: impl Fn(TermId) -> bool,
        view: View<'_>,
    ) -> ReachableClasses {
        let mut by_term = HashMap::<TermId, Vec<&Trigger>>::new();
        for program in programs {
            for (&(predicate, object), triggers) in &program.by_predicate_and_object {
                by_term.entry(if predicate == rdf::TYPE { object } else { predicate }).or_default().extend(triggers);
            }
            for (predicate, triggers) in &program.by_predicate {
                by_term.entry(*predicate).or_default().extend(triggers);
            }
            // Every record has a type, and so triggers the patterns that any triple matches.
            by_term.entry(rdf::TYPE).or_default().extend(&program.on_any);
        }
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

    #[inline]
    pub fn transitive_rule(&self, property: TermId) -> Option<&Rule> {
        self.transitive.get(&property).map(|rule| &**rule)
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
