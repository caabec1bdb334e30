//! The labels that the knowledge gives to classes and properties, and so to the events that use them.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use oxigraph::model::Term;

use super::Snapshot;
use crate::engine::access::Policy;
use crate::engine::graph::vocabulary::{iri, rdf, show};
use crate::engine::graph::{HashedTerm, Scope, TermId, View};
use crate::engine::reasoning::{Entailed, Knowledge, Support, SupportFinder, TermDigests};
use crate::model::{Choices, Error, Label, Marking, Result, nearest};

/// By the ids of one closure.
#[derive(Default)]
pub struct TermLabels(HashMap<TermId, Label>);

/// The properties that label a term, after `urn:infod:`.
const NAMES: [&str; 4] = ["classification", "releasableTo", "compartment", "role"];

/// What the knowledge says, before the policy has looked at it. A term has one for each of its classifications.
fn stated(view: View<'_>) -> Vec<(TermId, Marking)> {
    let values = |name: &str| {
        let predicate = view.find(&iri(&format!("urn:infod:{name}")));
        let mut by_term = indexmap::IndexMap::<TermId, Vec<String>>::new();
        for [term, _, value] in predicate.into_iter().flat_map(|id| view.matching([None, Some(id), None], Scope::Both))
        {
            by_term.entry(term).or_default().push(match view.term(value) {
                Term::Literal(text) => text.value().to_owned(),
                // With a comma, it is no name, and is refused.
                other => format!("{}, which is not text", show(other)),
            });
        }
        by_term.into_iter()
    };
    let levels = values("classification").flat_map(|(term, levels)| {
        levels.into_iter().map(move |level| (term, Marking { classification: Some(level), ..Marking::default() }))
    });
    let others = values("releasableTo")
        .map(|(term, words)| (term, Marking { releasable_to: Choices::one_of(words), ..Marking::default() }))
        .chain(values("compartment").map(|(term, compartments)| (term, Marking { compartments, ..Marking::default() })))
        .chain(
            values("role").map(|(term, words)| (term, Marking { roles: Choices::one_of(words), ..Marking::default() })),
        );
    levels.chain(others).collect()
}

impl TermLabels {
    /// A stored label that the policy no longer understands stays as it is, and so fails closed.
    pub fn of(knowledge: &Knowledge, policy: &Policy) -> Self {
        let mut labels = HashMap::<TermId, Label>::new();
        for (term, marking) in stated(knowledge.view()) {
            let label = policy.parse_label(&marking).unwrap_or_else(|_| marking.into());
            let so_far = labels.entry(term).or_default();
            *so_far = policy.join(so_far, &label);
        }
        labels.retain(|_, label| !policy.covers(&Marking::default(), label));
        Self(labels)
    }

    /// Every token reads the knowledge, so it must hold nothing that a labelled term would hide in an event.
    pub fn validate(&self, knowledge: &Knowledge, policy: &Policy) -> Result<()> {
        let view = knowledge.view();
        for predicate in view.top_predicates().map(|id| view.term(id)) {
            let Term::NamedNode(iri) = predicate else { continue };
            let name =
                iri.as_str().strip_prefix("urn:infod:").filter(|name| !name.contains(':') && !NAMES.contains(name));
            if let Some(meant) = name.and_then(|name| nearest(name, NAMES)) {
                return Err(Error::invalid(format!("{iri} labels nothing; did you mean <urn:infod:{meant}>?")));
            }
        }
        for (term, marking) in stated(view) {
            let blame = |error: Error| error.within(format_args!("the label of {}", show(view.term(term))));
            policy.parse_label(&marking).map_err(blame)?;
        }
        let uses = self.0.keys().flat_map(|term| {
            let found = [[None, Some(rdf::TYPE), Some(*term)], [None, Some(*term), None]];
            found
                .into_iter()
                .flat_map(move |query| view.matching(query, Scope::Both))
                .map(move |triple| (*term, triple))
        });
        let Some((term, triple)) = uses.min() else { return Ok(()) };
        Err(Error::invalid(format!(
            "{} is labelled, and every token may read the knowledge, so it may not state or entail {}; publish that as an event",
            show(view.term(term)),
            triple.map(|id| show(view.term(id))).join(" ")
        )))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, term: &HashedTerm, knowledge: &Knowledge) -> Option<&Label> {
        self.0.get(&knowledge.view().find(term)?)
    }

    /// `label`, joined with those of the terms of which the event states or entails an instance or a use.
    pub fn raise(&self, label: Label, event: &Entailed, policy: &Policy) -> Label {
        if self.is_empty() {
            return label;
        }
        let view = event.view();
        let classes = view.matching([None, Some(rdf::TYPE), None], Scope::Top).map(|[.., class]| class);
        let labels = view.top_predicates().chain(classes).filter_map(|term| self.0.get(&term));
        labels.fold(label, |so_far, label| policy.join(&so_far, label))
    }

    /// What passes the label of every term.
    pub fn highest(&self, policy: &Policy) -> Label {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(term, _)| **term);
        all.into_iter().fold(Label::default(), |so_far, (_, label)| policy.join(&so_far, label))
    }

    /// What of the knowledge leads to the terms whose labels `counts` picks.
    pub fn support<'a>(&self, knowledge: &'a Knowledge, counts: impl Fn(&Label) -> bool) -> Option<Support<'a>> {
        let terms: BTreeSet<_> = self.0.iter().filter(|(_, label)| counts(label)).map(|(term, _)| *term).collect();
        let view = knowledge.view();
        (!terms.is_empty()).then(|| SupportFinder::new(knowledge).support(terms.iter().map(|term| view.hashed(*term))))
    }
}

impl Snapshot {
    /// What `other` lacks, in words, so that an event could lose there a term's label that `counts` picks.
    pub fn term_label_lost_in(&self, other: &Self, counts: impl Fn(&Label) -> bool) -> Option<String> {
        let support = self.term_labels.support(&self.knowledge, &counts)?;
        let mut own = TermDigests::new(self.knowledge.view());
        let mut others = TermDigests::new(other.knowledge.view());
        let kept: HashMap<_, _> = other.term_labels.0.iter().map(|(term, label)| (others.get(*term), label)).collect();
        let lowered = self.term_labels.0.iter().filter(|(term, label)| {
            counts(label) && kept.get(&own.get(**term)).is_none_or(|now| !self.access.policy.covers(now, label))
        });
        let lowered = lowered.map(|(term, _)| show(self.knowledge.view().term(*term))).min();
        lowered.map(|term| format!("the label of {term}")).or_else(|| support.first_missing_in(&other.knowledge))
    }
}
