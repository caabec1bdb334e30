//! Proofs: why a triple holds of an event, or what keeps it from holding.
//!
//! The reasoner records no provenance, so events that nobody asks about pay nothing for proofs. A derivation is found
//! afterwards, by backward chaining. The prover looks for a rule that concludes the triple from older triples alone
//! (`derivation.rs`), and then proves each of those. Such a proof cannot be circular.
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

use hashbrown::HashSet;

use super::derivation::{DerivationSearch, Premises};
use super::fixpoint::Evaluators;
use super::rule::{Role, Rule};
use super::{Document, Entailed};
use crate::engine::budget;
use crate::engine::graph::vocabulary::is_axiom;
use crate::engine::graph::{Scope, TermFormatter, Triple, record_terms};
use crate::engine::sparql::Evaluator;
use crate::model::{Ground, Id, ProofStep, Timestamp};

/// How many derived triples one prover explains.
const MAX_STEPS: usize = 500;
const MAX_DEPTH: usize = 40;

/// Explains the triples of one event.
pub struct Prover<'a> {
    pub event: &'a Entailed,
    pub names: TermFormatter<'a>,
    pub evaluator: Evaluator,
    documents: &'a [(&'a Id, &'a Document)],
    evaluators: Evaluators,
    /// The derived triples that it has proved. A later proof refers to these, and does not repeat them.
    proved: HashSet<Triple>,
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
        Self { event, names, evaluator, documents, evaluators: Evaluators::at(now), proved: HashSet::new() }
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
        if let Some((id, _)) = self.documents.iter().find(|(_, document)| document.states(terms)) {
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
        let older = Premises::older_than(triple, view);
        if let Some(specific) = older.vocabulary_form(triple) {
            let because = vec![self.prove_at(specific, depth + 1)];
            return derived("a vocabulary's terms lie below the plain ones").with_premises(because);
        }
        let is_of_event = view.count(triple.map(Some), Scope::Top) > 0;
        let knowledge = self.event.knowledge();
        let search = DerivationSearch { knowledge, premises: older, evaluators: &self.evaluators, is_of_event };
        let Some((rule, premises)) = search.find(triple, |rule| rule.role == Role::Data || !is_of_event) else {
            self.proved.remove(&triple);
            return ProofStep { document: record_terms::table_of(terms[0].term()), ..step(Ground::Knowledge) };
        };
        let because = premises.iter().chain(&rule.axiom).map(|premise| self.prove_at(*premise, depth + 1)).collect();
        ProofStep { document: self.document_of(rule), ..derived(&rule.name).with_premises(because) }
    }

    /// The document that states a rule. OWL's rules have none.
    fn document_of(&self, rule: &Rule) -> Option<Id> {
        let states_it = |document: &Document| document.rules.iter().any(|stated| *stated.name == *rule.name);
        self.documents.iter().find(|(_, document)| states_it(document)).map(|(id, _)| Id::clone(id))
    }
}
