//! Proofs: why a triple holds of an event, or what keeps it from holding.
//!
//! The reasoner records no provenance, so events that nobody asks about pay nothing for proofs. A derivation is found
//! afterwards, by backward chaining. A graph keeps its triples in the order in which they were added, and each derived
//! triple followed from older ones. So the prover looks for a rule that concludes the triple from older triples alone,
//! and then proves each of those. Such a proof cannot be circular.
//!
//! ```text
//! :t1 a :Vehicle                        by the rule cax-sco
//! ├─ :t1 a :Truck                       stated by the event
//! └─ :Truck rdfs:subClassOf :Vehicle    an axiom of a document
//! ```
//!
//! # Concurrency
//!
//! A [`Prover`] only reads the event and the knowledge, and belongs to one thread. Call it inside [`budget::run`].

mod near_miss;

use std::cell::OnceCell;

use hashbrown::{HashMap, HashSet};

use super::join::{FactSource, Join};
use super::rule::{Role, Rule};
use super::{Document, Entailed};
use crate::engine::budget;
use crate::engine::graph::vocabulary::{is_axiom, rdf};
use crate::engine::graph::{
    Pattern, Query, Scope, ScratchTerms, Slot, TermFormatter, TermId, Triple, View, record_terms, resolve,
};
use crate::engine::sparql::Evaluator;
use crate::model::{Ground, Id, ProofStep, Timestamp};

/// How many derived triples one prover explains.
const MAX_STEPS: usize = 500;
const MAX_DEPTH: usize = 40;

/// Each rule with one pattern of its head, by [`head_key`].
type RulesByHead<'a> = HashMap<[Option<TermId>; 2], Vec<(&'a Rule, &'a Pattern)>>;

/// Explains the triples of one event.
pub struct Prover<'a> {
    pub event: &'a Entailed,
    pub names: TermFormatter<'a>,
    pub evaluator: Evaluator,
    documents: &'a [(&'a Id, &'a Document)],
    /// The rules by their heads, built on first use.
    heads: OnceCell<RulesByHead<'a>>,
    /// The derived triples that it has proved. A later proof refers to these, and does not repeat them.
    proved: HashSet<Triple>,
}

/// The triples that were added to the graph before a given one.
#[derive(Clone, Copy)]
struct OlderTriples<'a> {
    view: View<'a>,
    /// The [rank](View::rank) of the given triple.
    rank: Option<usize>,
}

impl FactSource<3> for OlderTriples<'_> {
    fn count(self, _: usize, query: Query) -> usize {
        self.view.count_by_value(query, Scope::Both)
    }

    fn matching(self, _: usize, query: Query) -> impl Iterator<Item = Triple> {
        self.view.matching_by_value(query, Scope::Both).filter(move |triple| self.contains(*triple))
    }
}

impl OlderTriples<'_> {
    fn contains(self, triple: Triple) -> bool {
        budget::charge(1);
        self.view.rank(triple).is_some_and(|rank| Some(rank) < self.rank)
    }
}

/// The predicate and, for `rdf:type`, the class. A variable is `None`.
fn head_key([_, predicate, object]: Query) -> [Option<TermId>; 2] {
    [predicate, object.filter(|_| predicate == Some(rdf::TYPE))]
}

/// The bindings under which a pattern of a rule's head fits a query. Variables that the rule's steps compute stay
/// unbound.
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
    /// A prover for one event. The proofs abbreviate IRIs with the prefixes that the text of `query` declares.
    pub fn new(
        event: &'a Entailed,
        documents: &'a [(&'a Id, &'a Document)],
        query: Option<&'a str>,
        now: Timestamp,
    ) -> Self {
        let names = TermFormatter::new(event.view(), query);
        let evaluator = Evaluator::at(now);
        Self { event, names, evaluator, documents, heads: OnceCell::new(), proved: HashSet::new() }
    }

    /// The rules that might conclude what a query asks for, with the most specific heads first.
    fn rules_for(&self, query: Query) -> Vec<(&'a Rule, &'a Pattern)> {
        let heads = self.heads.get_or_init(|| {
            let mut all = RulesByHead::new();
            for rule in self.event.knowledge().rules() {
                for head in &rule.logic.head {
                    let constants = head.map(|slot| slot.term().copied());
                    all.entry(head_key(constants)).or_default().push((rule, head));
                }
            }
            all
        });
        let mut keys = vec![head_key(query), [query[1], None], [None, None]];
        keys.dedup();
        keys.iter().filter_map(|key| heads.get(key)).flatten().inspect(|_| budget::charge(1)).copied().collect()
    }

    /// Proves a triple, which must be in the event's view.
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
            let kind = if is_axiom(triple) { Ground::Axiom } else { Ground::Knowledge };
            return ProofStep { document: Some(Id::clone(id)), ..step(kind) };
        }
        if self.proved.contains(&triple) {
            return step(Ground::Above);
        }
        let derived = |rule: &str| ProofStep { rule: Some(rule.to_owned()), ..step(Ground::Rule) };
        if depth == MAX_DEPTH || self.proved.len() == MAX_STEPS {
            return derived("entailed; the proof is too long to be shown further");
        }
        self.proved.insert(triple);
        let older = OlderTriples { view, rank: view.rank(triple) };
        if let Some(specific) = vocabulary_form(triple, older) {
            let because = vec![self.prove_at(specific, depth + 1)];
            return derived("a vocabulary's terms lie below the plain ones").with_premises(because);
        }
        let Some((rule, premises)) = self.derivation(triple, older) else {
            return derived("entailed by a rule that reads NOW(), when the knowledge was loaded");
        };
        let because = premises.iter().chain(&rule.axiom).map(|premise| self.prove_at(*premise, depth + 1)).collect();
        ProofStep { document: self.document_of(rule), ..derived(&rule.name).with_premises(because) }
    }

    /// The document that states a rule. OWL's rules have none.
    fn document_of(&self, rule: &Rule) -> Option<Id> {
        let states_it = |document: &Document| document.rules.iter().any(|stated| *stated.name == *rule.name);
        self.documents.iter().find(|(_, document)| states_it(document)).map(|(id, _)| Id::clone(id))
    }

    /// A rule that concludes the triple from older triples, and those premises.
    fn derivation(&self, triple: Triple, older: OlderTriples<'_>) -> Option<(&'a Rule, Vec<Triple>)> {
        let view = older.view;
        let query = triple.map(Some);
        let is_new = view.count(query, Scope::Top) > 0;
        let terms = ScratchTerms::new(view);
        self.rules_for(query).into_iter().find_map(|(rule, head)| {
            let is_in_force =
                (rule.role == Role::Data || !is_new) && rule.axiom.iter().all(|part| older.contains(*part));
            let given = unify(rule, head, query).filter(|_| is_in_force)?;
            let mut premises = None;
            let found = |bindings: &[Option<TermId>]| {
                premises = (resolve(head, bindings) == query).then(|| rule.premises(bindings));
                premises.is_none()
            };
            let known = if is_new { Scope::Base } else { Scope::Both };
            Join::new(rule, (&rule.logic.body, older), &terms, &self.evaluator, known, found).given(&given).run_all();
            Some((rule, premises?))
        })
    }
}

/// An older triple in a vocabulary's terms, of which this triple is the plain form.
fn vocabulary_form(triple: Triple, older: OlderTriples<'_>) -> Option<Triple> {
    let view = older.view;
    let position = if triple[1] == rdf::TYPE { 2 } else { 1 };
    let plain = view.hashed(triple[position]);
    let mut query = triple.map(Some);
    query[position] = None;
    let is_below = |other: &Triple| {
        record_terms::plain_superterm(view.term(other[position]), position == 2).as_ref() == Some(plain)
    };
    let find = || view.matching(query, Scope::Both).filter(|other| older.contains(*other)).find(is_below);
    record_terms::is_plain(plain.term()).then(find).flatten()
}
