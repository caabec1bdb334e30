//! The part of the knowledge through which an event can come to entail some terms.
//!
//! It is found backwards. A term is a goal; a rule whose head fits a goal is part of the support, and the patterns of its
//! body are goals too. So are the facts that such a rule could join with an event's triples. The answer errs on the side of more.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::Knowledge;
use super::rule::{Role, Rule};
use crate::engine::graph::vocabulary::{owl, rdf, rdfs, show, skos};
use crate::engine::graph::{HashedTerm, Pattern, Query, Scope, Slot, TermId, Triple, View, record_terms, resolve};
use crate::model::collections::hash;

/// The properties that say what a class or a property without a name is.
const DEFINING: [TermId; 12] = [
    owl::ON_PROPERTY,
    owl::SOME_VALUES_FROM,
    owl::ALL_VALUES_FROM,
    owl::HAS_VALUE,
    owl::INTERSECTION_OF,
    owl::UNION_OF,
    owl::ONE_OF,
    owl::COMPLEMENT_OF,
    owl::INVERSE_OF,
    owl::MAX_CARDINALITY,
    owl::MAX_QUALIFIED_CARDINALITY,
    owl::ON_CLASS,
];
const NAMING: [TermId; 4] = [rdfs::LABEL, skos::PREF_LABEL, skos::ALT_LABEL, skos::HIDDEN_LABEL];
const MAX_DEPTH: usize = 64;

type Head<'a> = (&'a Rule, &'a Pattern);

/// The rules that run on events, by what they conclude.
pub struct SupportFinder<'a> {
    knowledge: &'a Knowledge,
    /// By the predicate and then the object, where the head has a term there.
    heads: HashMap<Option<TermId>, HashMap<Option<TermId>, Vec<Head<'a>>>>,
    /// For a plain field or class, those of vocabularies that rules conclude.
    below: HashMap<TermId, IndexSet<TermId>>,
}

/// Each part comes with the first term that it was found to lead to, where the knowledge has that.
pub struct Support<'a> {
    view: View<'a>,
    goals: IndexMap<Query, Option<TermId>>,
    /// Axioms and facts.
    triples: IndexMap<Triple, Option<TermId>>,
    /// Those that documents state, by their logic.
    rules: IndexMap<String, (&'a Rule, Option<TermId>)>,
}

/// The rules of equality are left out. They would make every triple a goal, and only ever pass one on to another node.
fn data_rules(knowledge: &Knowledge) -> impl Iterator<Item = &Rule> {
    knowledge.rules().filter(|rule| rule.role == Role::Data && !rule.name.starts_with("eq-"))
}

/// A stated rule, in a form that does not depend on the ids of one closure.
fn logic_of(rule: &Rule, view: View<'_>) -> String {
    let spelt = |patterns: &[Pattern]| -> Vec<_> {
        patterns.iter().map(|pattern| pattern.map(|slot| slot.map(|id| view.term(*id)))).collect()
    };
    format!("{:?}", (spelt(&rule.logic.body), &rule.logic.guards, &rule.steps, spelt(&rule.logic.head)))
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
                    && let Some(plain) = record_terms::above(view.term(term), is_class).and_then(|it| view.find(&it))
                {
                    all.below.entry(plain).or_default().insert(term);
                }
            }
        }
        all
    }

    /// What leads to instances of the terms, or to uses of them.
    pub fn support<'t>(&self, terms: impl IntoIterator<Item = &'t HashedTerm>) -> Support<'a> {
        let view = self.knowledge.view();
        let mut support = Support { view, goals: IndexMap::new(), triples: IndexMap::new(), rules: IndexMap::new() };
        for term in terms {
            match view.find(term) {
                Some(id) => support.seek(id),
                // Only a rule that computes its predicate can conclude it.
                None => {
                    for (rule, _) in self.heads.get(&None).into_iter().flat_map(HashMap::values).flatten() {
                        support.add_rule(rule, &vec![None; rule.variables], None);
                    }
                }
            }
        }
        self.complete(support)
    }

    /// All that decides whether something lies below a concept of this name or, with `None`, below any.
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
            let names = NAMING.into_iter().flat_map(|link| with([Some(concept), Some(link), None]));
            support.triples.extend(names.map(|triple| (triple, None)));
            next += 1;
        }
        support
    }

    fn complete(&self, mut support: Support<'a>) -> Support<'a> {
        let view = self.knowledge.view();
        let mut next = 0;
        while let Some((&goal, &term)) = support.goals.get_index(next) {
            next += 1;
            for (place, id) in goal.iter().enumerate().filter_map(|(place, id)| Some((place, (*id)?))) {
                let equal: Vec<_> = view.objects(id, owl::SAME_AS).filter(|other| *other != id).collect();
                support.triples.extend(equal.iter().map(|other| ([id, owl::SAME_AS, *other], term)));
                for other in equal.iter().chain(self.below.get(&id).into_iter().flatten()) {
                    let mut alike = goal;
                    alike[place] = Some(*other);
                    support.goals.entry(alike).or_insert(term);
                }
            }
            let heads = fitting(&self.heads, goal[1]).into_iter().flat_map(|by_object| fitting(by_object, goal[2]));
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

/// What is filed under a term or under none; all, if no term is asked for.
fn fitting<T>(by_term: &HashMap<Option<TermId>, T>, term: Option<TermId>) -> Vec<&T> {
    match term {
        Some(_) => [term, None].iter().filter_map(|key| by_term.get(key)).collect(),
        None => by_term.values().collect(),
    }
}

impl<'a> Support<'a> {
    fn seek(&mut self, term: TermId) {
        for goal in [[None, Some(rdf::TYPE), Some(term)], [None, Some(term), None]] {
            self.goals.entry(goal).or_insert(Some(term));
        }
    }

    fn add_rule(&mut self, rule: &'a Rule, bindings: &[Option<TermId>], term: Option<TermId>) {
        if rule.axiom.is_empty() {
            self.rules.entry(logic_of(rule, self.view)).or_insert((rule, term));
        }
        rule.axiom.iter().for_each(|triple| _ = self.triples.entry(*triple).or_insert(term));
        let body = &rule.logic.body;
        body.iter().for_each(|pattern| _ = self.goals.entry(resolve(pattern, bindings)).or_insert(term));
        // Two names for one individual can complete a join, or meet a rule that names the other.
        let names_one = |[subject, predicate, object]: &Pattern| {
            let is_individual = |slot: &Slot| slot.term().is_some_and(|id| !self.view.term(*id).is_literal());
            is_individual(subject) || (*predicate != Slot::Term(rdf::TYPE) && is_individual(object))
        };
        if body.len() > 1 || body.iter().any(names_one) {
            self.goals.entry([None, Some(owl::SAME_AS), None]).or_insert(term);
        }
    }

    /// The classes and properties that it reads.
    pub fn terms(&self) -> impl Iterator<Item = &'a HashedTerm> {
        let read = self.goals.keys().filter_map(|goal| if goal[1] == Some(rdf::TYPE) { goal[2] } else { goal[1] });
        read.map(|id| self.view.hashed(id))
    }

    /// The first part of it that another knowledge lacks, in words.
    pub fn first_missing_in(&self, other: &Knowledge) -> Option<String> {
        let view = self.view;
        let there = other.view();
        let told = |what: String, term: Option<TermId>| match term {
            Some(term) => format!("{what}, which can lead to {}", show(view.term(term))),
            None => what,
        };
        if !self.rules.is_empty() {
            let kept: BTreeSet<_> =
                data_rules(other).filter(|rule| rule.axiom.is_empty()).map(|rule| logic_of(rule, there)).collect();
            if let Some((_, (rule, term))) = self.rules.iter().find(|(logic, _)| !kept.contains(*logic)) {
                return Some(told(rule.name.to_string(), *term));
            }
        }
        let facts = self.goals.iter().flat_map(|(goal, term)| view.matching(*goal, Scope::Both).map(|it| (it, *term)));
        let mut own = TermDigests::new(view);
        let mut others = TermDigests::new(there);
        let mut by_predicate = HashMap::<TermId, BTreeSet<[u64; 3]>>::new();
        let mut is_kept = |triple: Triple| {
            if !triple.iter().any(|id| own.is_structure(*id)) {
                return there.find_terms(triple.map(|id| view.hashed(id))).is_some_and(|it| there.contains(it));
            }
            let Some(predicate) = there.find(view.hashed(triple[1])) else { return false };
            let all = || there.matching([None, Some(predicate), None], Scope::Both);
            let kept =
                by_predicate.entry(predicate).or_insert_with(|| all().map(|it| it.map(|id| others.get(id))).collect());
            kept.contains(&triple.map(|id| own.get(id)))
        };
        let (triple, term) =
            self.triples.iter().map(|(it, term)| (*it, *term)).chain(facts).find(|(it, _)| !is_kept(*it))?;
        let shown = triple.map(|id| if view.term(id).is_blank_node() { "[…]".to_owned() } else { show(view.term(id)) });
        Some(told(shown.join(" "), term))
    }
}

/// Digests by which terms can be compared between closures. A blank node is named anew each time that its document is
/// read, so it is known by what it is made of.
pub struct TermDigests<'a> {
    view: View<'a>,
    known: HashMap<TermId, u64>,
}

impl<'a> TermDigests<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, known: HashMap::new() }
    }

    fn is_structure(&self, id: TermId) -> bool {
        self.view.term(id).is_blank_node() || self.view.object(id, rdf::FIRST).is_some()
    }

    pub fn get(&mut self, id: TermId) -> u64 {
        self.at_depth(id, 0)
    }

    fn at_depth(&mut self, id: TermId, depth: usize) -> u64 {
        let view = self.view;
        if depth > MAX_DEPTH || !self.is_structure(id) {
            return hash(view.term(id));
        }
        if let Some(digest) = self.known.get(&id) {
            return *digest;
        }
        // For a definition that leads back to itself.
        self.known.insert(id, 0);
        let digest = match view.list(id) {
            Some(members) => hash(members.iter().map(|it| self.at_depth(*it, depth + 1)).collect::<Vec<_>>()),
            None => {
                let parts = DEFINING.into_iter().flat_map(|link| view.objects(id, link).map(move |part| (link, part)));
                let parts: BTreeSet<_> = parts.map(|(link, part)| (link, self.at_depth(part, depth + 1))).collect();
                if parts.is_empty() { self.by_neighbours(id) } else { hash(parts) }
            }
        };
        self.known.insert(id, digest);
        digest
    }

    /// For an individual without a name.
    fn by_neighbours(&self, id: TermId) -> u64 {
        let around = [[Some(id), None, None], [None, None, Some(id)]];
        let named = |id| Some(self.view.term(id)).filter(|term| !term.is_blank_node());
        let triples = around.into_iter().flat_map(|query| self.view.matching(query, Scope::Both));
        hash(triples.map(|triple| hash(triple.map(named))).collect::<BTreeSet<_>>())
    }
}
