//! Why a triple holds of an event, or what keeps it from holding. Call it inside [`budget::run`].
//!
//! Reasoning records nothing. A graph keeps its triples in the order in which they were added, so a derivation is
//! found afterwards: a rule that concludes the triple from older ones alone. Such a proof cannot be circular.

mod near;

use std::cell::OnceCell;

use hashbrown::{HashMap, HashSet};

use super::join::{FactSource, Join};
use super::rule::{Role, Rule};
use super::{Document, Entailed};
use crate::engine::budget;
use crate::engine::graph::vocabulary::{is_of_ontologies, rdf};
use crate::engine::graph::{
    Pattern, Query, Scope, ScratchTerms, Slot, TermFormatter, TermId, Triple, View, record_terms, resolve,
};
use crate::engine::sparql::Evaluator;
use crate::model::{Ground, Id, ProofStep, Timestamp};

const MAX_STEPS: usize = 500;
const DEEPEST: usize = 40;

/// Each rule with one pattern of its head, by the pattern's predicate and, for `rdf:type`, its class.
type Conclusions<'a> = HashMap<[Option<TermId>; 2], Vec<(&'a Rule, &'a Pattern)>>;

pub struct Prover<'a> {
    pub event: &'a Entailed,
    pub names: TermFormatter<'a>,
    pub evaluator: Evaluator,
    documents: &'a [(&'a Id, &'a Document)],
    conclusions: OnceCell<Conclusions<'a>>,
    /// The derived triples that it has proved.
    proved: HashSet<Triple>,
}

/// The triples that came before one.
#[derive(Clone, Copy)]
struct Older<'a> {
    view: View<'a>,
    /// That one's.
    rank: Option<usize>,
}

impl FactSource<3> for Older<'_> {
    fn count(self, _: usize, query: Query) -> usize {
        self.view.count_by_value(query, Scope::Both)
    }

    fn matching(self, _: usize, query: Query) -> impl Iterator<Item = Triple> {
        self.view.matching_by_value(query, Scope::Both).filter(move |triple| self.has(*triple))
    }
}

impl Older<'_> {
    fn has(self, triple: Triple) -> bool {
        budget::charge(1);
        self.view.rank(triple).is_some_and(|rank| Some(rank) < self.rank)
    }
}

fn filed_under([_, predicate, object]: Query) -> [Option<TermId>; 2] {
    [predicate, object.filter(|_| predicate == Some(rdf::TYPE))]
}

/// The bindings under which a rule's conclusion fits a query. Those that its body computes stay open.
fn unify(rule: &Rule, head: &Pattern, query: Query) -> Option<Vec<Option<TermId>>> {
    let mut bindings = vec![None; rule.variables];
    for (slot, id) in head.iter().zip(query).filter_map(|(slot, id)| Some((slot, id?))) {
        match *slot {
            Slot::Term(term) if term != id => return None,
            Slot::Variable(variable) if rule.logic.body.iter().flatten().any(|other| other == slot) => {
                (*bindings[usize::from(variable)].get_or_insert(id) == id).then_some(())?;
            }
            _ => {}
        }
    }
    Some(bindings)
}

impl<'a> Prover<'a> {
    /// `query` is the text whose prefixes it uses.
    pub fn new(
        event: &'a Entailed,
        documents: &'a [(&'a Id, &'a Document)],
        query: Option<&'a str>,
        now: Timestamp,
    ) -> Self {
        let names = TermFormatter::new(event.view(), query);
        let evaluator = Evaluator::at(now);
        Self { event, names, evaluator, documents, conclusions: OnceCell::new(), proved: HashSet::new() }
    }

    /// The rules that might conclude what a query asks for, the most particular first.
    fn rules_for(&self, query: Query) -> Vec<(&'a Rule, &'a Pattern)> {
        let conclusions = self.conclusions.get_or_init(|| {
            let mut all = Conclusions::new();
            for rule in self.event.knowledge().rules() {
                for head in &rule.logic.head {
                    let constants = head.map(|slot| slot.term().copied());
                    all.entry(filed_under(constants)).or_default().push((rule, head));
                }
            }
            all
        });
        let mut keys = vec![filed_under(query), [query[1], None], [None, None]];
        keys.dedup();
        keys.iter().filter_map(|key| conclusions.get(key)).flatten().inspect(|_| budget::charge(1)).copied().collect()
    }

    /// The triple must be in the event's view.
    pub fn prove(&mut self, triple: Triple) -> ProofStep {
        self.prove_at(triple, 0)
    }

    fn prove_at(&mut self, triple: Triple, depth: usize) -> ProofStep {
        let view = self.event.view();
        let statement = self.names.triple(triple);
        let step = |kind| ProofStep::new(kind, statement.clone(), true);
        budget::charge(self.event.stated().len() as u64 / 64);
        if self.event.stated().contains(&triple) {
            return step(Ground::Event);
        }
        let terms = triple.map(|id| view.hashed(id));
        if let Some((id, _)) = self.documents.iter().find(|(_, document)| document.statements.contains(terms)) {
            let kind = if is_of_ontologies(triple) { Ground::Axiom } else { Ground::Knowledge };
            return ProofStep { document: Some(Id::clone(id)), ..step(kind) };
        }
        if self.proved.contains(&triple) {
            return step(Ground::Above);
        }
        let derived = |rule: &str| ProofStep { rule: Some(rule.to_owned()), ..step(Ground::Rule) };
        if depth == DEEPEST || self.proved.len() == MAX_STEPS {
            return derived("entailed; the proof is too long to be shown further");
        }
        self.proved.insert(triple);
        let older = Older { view, rank: view.rank(triple) };
        if let Some(particular) = particular_form(triple, older) {
            let because = vec![self.prove_at(particular, depth + 1)];
            return derived("a vocabulary's terms lie below the plain ones").with_premises(because);
        }
        let Some((rule, premises)) = self.derivation(triple, older) else {
            return derived("entailed by a rule that reads NOW(), when the knowledge was loaded");
        };
        let because = premises.iter().chain(&rule.axiom).map(|premise| self.prove_at(*premise, depth + 1)).collect();
        ProofStep { document: self.document_of(rule), ..derived(&rule.name).with_premises(because) }
    }

    fn document_of(&self, rule: &Rule) -> Option<Id> {
        let states_it = |document: &Document| document.rules.iter().any(|stated| *stated.name == *rule.name);
        self.documents.iter().find(|(_, document)| states_it(document)).map(|(id, _)| Id::clone(id))
    }

    fn derivation(&self, triple: Triple, older: Older<'_>) -> Option<(&'a Rule, Vec<Triple>)> {
        let view = older.view;
        let query = triple.map(Some);
        let is_new = view.count(query, Scope::Top) > 0;
        let terms = ScratchTerms::new(view);
        self.rules_for(query).into_iter().find_map(|(rule, head)| {
            let is_in_force = (rule.role == Role::Data || !is_new) && rule.axiom.iter().all(|part| older.has(*part));
            let given = unify(rule, head, query).filter(|_| is_in_force)?;
            let mut premises = None;
            let found = |bindings: &[Option<TermId>]| {
                premises = (resolve(head, bindings) == query).then(|| rule.premises(bindings));
                premises.is_none()
            };
            let known = if is_new { Scope::Base } else { Scope::Both };
            Join::new(rule, (&rule.logic.body, older), &terms, &self.evaluator, known, found).given(&given).run(None);
            Some((rule, premises?))
        })
    }
}

/// The triple in a vocabulary's terms, of which this one is the plain form.
fn particular_form(triple: Triple, older: Older<'_>) -> Option<Triple> {
    let view = older.view;
    let place = if triple[1] == rdf::TYPE { 2 } else { 1 };
    let plain = view.hashed(triple[place]);
    let mut query = triple.map(Some);
    query[place] = None;
    let is_below = |other: &Triple| record_terms::above(view.term(other[place]), place == 2).as_ref() == Some(plain);
    let find = || view.matching(query, Scope::Both).filter(|other| older.has(*other)).find(is_below);
    record_terms::is_plain(plain.term()).then(find).flatten()
}
