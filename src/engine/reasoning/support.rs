//! Finds the *support* of some terms: the part of the knowledge through which an event can come to entail them.
//!
//! If an event that entails `:Hazard` is to get a label, then removing `:Fuel rdfs:subClassOf :Hazard` would silently
//! take that label off events about fuel. The registry finds such a change by computing the support in the old
//! knowledge, and asking whether the new one lacks any of it.
//!
//! The search is backward chaining over patterns. Each term gives the goals `? a term` and `? term ?`. A rule whose
//! head fits a goal is part of the support, and the patterns of its body become goals too. The facts of the knowledge
//! that match a goal are part of the support, since a rule could join them with an event's triples. The answer is an
//! over-approximation: it may include what no event will need.
//!
//! It only reads the knowledge, and takes no lock.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::Knowledge;
use super::digests::TermDigests;
use super::rule::Rule;
use crate::engine::graph::vocabulary::{LABEL_PROPERTIES, owl, rdf, rdfs, show, skos};
use crate::engine::graph::{HashedTerm, Pattern, Query, Scope, Slot, TermId, Triple, View, record_terms, resolve};

/// A rule with one pattern of its head.
type Head<'a> = (&'a Rule, &'a Pattern);

/// The rules that run on events, indexed by what they conclude. One index serves any number of searches.
pub struct SupportFinder<'a> {
    knowledge: &'a Knowledge,
    /// The rules' head patterns, by predicate and then by object. A variable is filed under `None`.
    heads: HashMap<Option<TermId>, HashMap<Option<TermId>, Vec<Head<'a>>>>,
    /// For each plain field or class, the vocabularies' terms below it that some rule concludes.
    below: HashMap<TermId, IndexSet<TermId>>,
}

/// The goals, triples and rules that some terms depend on. Each is kept with the first of those terms that it was found
/// to lead to, for messages.
pub struct Support<'a> {
    view: View<'a>,
    goals: IndexMap<Query, Option<TermId>>,
    /// Axioms and facts.
    triples: IndexMap<Triple, Option<TermId>>,
    /// The rules that documents state, by their [`logic_of`].
    rules: IndexMap<String, SupportingRule<'a>>,
}

struct SupportingRule<'a> {
    rule: &'a Rule,
    leads_to: Option<TermId>,
}

/// The rules of equality are left out. They would make every triple a goal, and they only ever copy a triple to another
/// node.
fn data_rules(knowledge: &Knowledge) -> impl Iterator<Item = &Rule> {
    knowledge.rules().filter(|rule| rule.is_data_rule_other_than_equality())
}

/// A stated rule as text, to compare it between closures. Its patterns have terms in place of ids.
fn logic_of(rule: &Rule, view: View<'_>) -> String {
    let decoded = |patterns: &[Pattern]| -> Vec<_> {
        patterns.iter().map(|pattern| pattern.map(|slot| slot.map(|id| view.term(*id)))).collect()
    };
    format!("{:?} {:?} {:?} {:?}", decoded(&rule.logic.body), rule.logic.guards, rule.steps, decoded(&rule.logic.head))
}

impl<'a> SupportFinder<'a> {
    pub fn new(knowledge: &'a Knowledge) -> Self {
        let view = knowledge.view();
        let mut all = Self { knowledge, heads: HashMap::new(), below: HashMap::new() };
        for rule in data_rules(knowledge) {
            for head in &rule.logic.head {
                let [_, predicate, object] = head.map(|slot| slot.term().copied());
                all.heads.entry(predicate).or_default().entry(object).or_default().push((rule, head));
                let is_class = predicate == Some(rdf::TYPE);
                if let Some(term) = if is_class { object } else { predicate }
                    && let Some(plain) =
                        record_terms::plain_superterm(view.term(term), is_class).and_then(|it| view.find(&it))
                {
                    all.below.entry(plain).or_default().insert(term);
                }
            }
        }
        all
    }

    /// The support of the terms, both as classes and as properties.
    pub fn support<'t>(&self, terms: impl IntoIterator<Item = &'t HashedTerm>) -> Support<'a> {
        let view = self.knowledge.view();
        let mut support = Support { view, goals: IndexMap::new(), triples: IndexMap::new(), rules: IndexMap::new() };
        for term in terms {
            match view.find(term) {
                Some(id) => support.add_goals_for(id),
                // The knowledge lacks the term, so only a rule with a variable as its predicate can conclude it.
                None => {
                    for (rule, _) in self.heads.get(&None).into_iter().flat_map(HashMap::values).flatten() {
                        support.add_rule(rule, &vec![None; rule.variables], None);
                    }
                }
            }
        }
        self.expand_goals(support)
    }

    /// The links and labels that decide whether something lies below the concept of this name or, with `None`, below
    /// any concept.
    pub fn support_of_concept(&self, name: Option<&str>) -> Support<'a> {
        let view = self.knowledge.view();
        let mut support = self.support([]);
        let with = |query| view.matching(query, Scope::Both);
        // Each link that leads down from a concept, with the concept that it leads to.
        let links_below = |upper: Option<TermId>| {
            let upwards = [rdfs::SUB_CLASS_OF, skos::BROADER, rdf::TYPE].into_iter();
            let upwards = upwards.flat_map(move |link| with([None, Some(link), upper])).map(|link| (link, link[0]));
            let downwards = with([upper, Some(skos::NARROWER), None]).map(|link| (link, link[2]));
            upwards.chain(downwards).filter(|(link, lower)| link[0] != link[2] && *lower != owl::NOTHING)
        };
        let mut concepts: IndexSet<_> = match name {
            Some(name) => self.knowledge.taxonomy().named(name, view).into_iter().collect(),
            None => links_below(None).flat_map(|(link, _)| [link[0], link[2]]).collect(),
        };
        let mut next = 0;
        while let Some(&concept) = concepts.get_index(next) {
            for (link, lower) in links_below(Some(concept)) {
                support.triples.insert(link, None);
                concepts.insert(lower);
            }
            let names = LABEL_PROPERTIES.into_iter().flat_map(|link| with([Some(concept), Some(link), None]));
            support.triples.extend(names.map(|triple| (triple, None)));
            next += 1;
        }
        support
    }

    /// Expands the goals until no new one turns up.
    fn expand_goals(&self, mut support: Support<'a>) -> Support<'a> {
        let view = self.knowledge.view();
        let mut next = 0;
        while let Some((&goal, &term)) = support.goals.get_index(next) {
            next += 1;
            for (position, id) in goal.iter().enumerate().filter_map(|(position, id)| Some((position, (*id)?))) {
                let equal: Vec<_> = view.objects(id, owl::SAME_AS).filter(|other| *other != id).collect();
                support.triples.extend(equal.iter().map(|other| ([id, owl::SAME_AS, *other], term)));
                for other in equal.iter().chain(self.below.get(&id).into_iter().flatten()) {
                    let mut variant = goal;
                    variant[position] = Some(*other);
                    support.goals.entry(variant).or_insert(term);
                }
            }
            let heads = entries_matching(&self.heads, goal[1])
                .into_iter()
                .flat_map(|by_object| entries_matching(by_object, goal[2]));
            for (rule, head) in heads.flatten() {
                let mut bindings = vec![None; rule.variables];
                for (slot, id) in head.iter().zip(goal) {
                    if let Some(binding) = slot.variable().and_then(|it| bindings.get_mut(usize::from(it))) {
                        *binding = binding.or(id);
                    }
                }
                support.add_rule(rule, &bindings, term);
            }
        }
        support
    }
}

/// The eight queries that a triple matches.
fn queries_matching(triple: Triple) -> impl Iterator<Item = Query> {
    (0..8).map(move |bound| [0, 1, 2].map(|position| (bound & (1 << position) != 0).then_some(triple[position])))
}

/// The entries filed under a term or under a variable. If no term is given, all entries.
fn entries_matching<T>(by_term: &HashMap<Option<TermId>, T>, term: Option<TermId>) -> Vec<&T> {
    match term {
        Some(_) => [term, None].iter().filter_map(|key| by_term.get(key)).collect(),
        None => by_term.values().collect(),
    }
}

impl<'a> Support<'a> {
    fn add_goals_for(&mut self, term: TermId) {
        for goal in [[None, Some(rdf::TYPE), Some(term)], [None, Some(term), None]] {
            self.goals.entry(goal).or_insert(Some(term));
        }
    }

    fn add_rule(&mut self, rule: &'a Rule, bindings: &[Option<TermId>], term: Option<TermId>) {
        if rule.axiom.is_empty() {
            self.rules.entry(logic_of(rule, self.view)).or_insert(SupportingRule { rule, leads_to: term });
        }
        rule.axiom.iter().for_each(|triple| _ = self.triples.entry(*triple).or_insert(term));
        let body = &rule.logic.body;
        body.iter().for_each(|pattern| _ = self.goals.entry(resolve(pattern, bindings)).or_insert(term));
        // An `owl:sameAs` can complete a join, or make a triple match a rule that names an individual.
        let names_an_individual = |[subject, predicate, object]: &Pattern| {
            let is_individual = |slot: &Slot| slot.term().is_some_and(|id| !self.view.term(*id).is_literal());
            is_individual(subject) || (*predicate != Slot::Term(rdf::TYPE) && is_individual(object))
        };
        if body.len() > 1 || body.iter().any(names_an_individual) {
            self.goals.entry([None, Some(owl::SAME_AS), None]).or_insert(term);
        }
    }

    /// A test for the facts that are part of the support, or would be if the knowledge had them.
    pub fn into_fact_test(self) -> impl Fn(Triple) -> bool + use<> {
        let goals = self.goals;
        move |triple| triple[1] == owl::SAME_AS || queries_matching(triple).any(|query| goals.contains_key(&query))
    }

    /// The classes and properties that the support's goals read.
    pub fn terms(&self) -> impl Iterator<Item = &'a HashedTerm> {
        let read = self.goals.keys().filter_map(|goal| if goal[1] == Some(rdf::TYPE) { goal[2] } else { goal[1] });
        read.map(|id| self.view.hashed(id))
    }

    /// Describes the first rule or triple of the support that another knowledge lacks, if there is one. If all
    /// the triples that it may lack are known, `candidates` has them, and no other facts are looked at.
    pub fn first_missing_in(&self, other: &Knowledge, candidates: Option<&[Triple]>) -> Option<String> {
        let view = self.view;
        let other_view = other.view();
        let describe = |what: String, term: Option<TermId>| match term {
            Some(term) => format!("{what}, which can lead to {}", show(view.term(term))),
            None => what,
        };
        if !self.rules.is_empty() {
            let kept: BTreeSet<_> =
                data_rules(other).filter(|rule| rule.axiom.is_empty()).map(|rule| logic_of(rule, other_view)).collect();
            if let Some((_, SupportingRule { rule, leads_to })) =
                self.rules.iter().find(|(logic, _)| !kept.contains(*logic))
            {
                return Some(describe(rule.name.to_string(), *leads_to));
            }
        }
        let all_goals = self.goals.iter().filter(|_| candidates.is_none());
        let facts = all_goals.flat_map(|(goal, term)| view.matching(*goal, Scope::Both).map(|it| (it, *term)));
        let candidates = candidates.into_iter().flatten().filter_map(|triple| {
            let term = queries_matching(*triple).find_map(|query| self.goals.get(&query))?;
            Some((*triple, *term))
        });
        let facts = facts.chain(candidates);
        let mut digests = TermDigests::new(view);
        let mut other_digests = TermDigests::new(other_view);
        let mut by_predicate = HashMap::<TermId, BTreeSet<[u64; 3]>>::new();
        let mut is_kept = |triple: Triple| {
            if !triple.iter().any(|id| digests.is_structure(*id)) {
                return other_view
                    .find_terms(triple.map(|id| view.hashed(id)))
                    .is_some_and(|it| other_view.contains(it));
            }
            let Some(predicate) = other_view.find(view.hashed(triple[1])) else { return false };
            let all = || other_view.matching([None, Some(predicate), None], Scope::Both);
            let kept = by_predicate
                .entry(predicate)
                .or_insert_with(|| all().map(|it| it.map(|id| other_digests.get(id))).collect());
            kept.contains(&triple.map(|id| digests.get(id)))
        };
        let (triple, term) =
            self.triples.iter().map(|(it, term)| (*it, *term)).chain(facts).find(|(it, _)| !is_kept(*it))?;
        let shown = triple.map(|id| if view.term(id).is_blank_node() { "[…]".to_owned() } else { show(view.term(id)) });
        Some(describe(shown.join(" "), term))
    }
}
