//! The labels that the knowledge gives to classes and properties. An event inherits the label of each term that it
//! uses.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use hashbrown::HashMap;
use oxigraph::model::Term;

use crate::engine::access::Policy;
use crate::engine::graph::vocabulary::{iri, rdf, show};
use crate::engine::graph::{HashedTerm, Scope, TermId, Triple, View};
use crate::engine::knowledge::KnowledgeBase;
use crate::engine::reasoning::{Difference, Entailed, Knowledge, Support, SupportFinder};
use crate::engine::schema::RecordTermMap;
use crate::model::{Choices, Error, Label, Marking, Result, nearest};

/// The label of each labelled term. The term ids are valid only in the [`Knowledge`] that this was built from.
#[derive(Default)]
pub struct TermLabels {
    by_id: HashMap<TermId, Label>,
    /// The same labels, as a record without a graph finds them. `None` if only the graph can tell which apply, because
    /// `rdf:type` or `rdf:value` has a label.
    of_records: Option<RecordTermMap<Label>>,
    /// Tells the facts through which an event can come to use a labelled term. It is made on first use.
    is_in_support: OnceLock<Option<FactTest>>,
}

type FactTest = Box<dyn Fn(Triple) -> bool + Send + Sync>;

/// The local names, after `urn:infod:`, of the properties that label a term.
const LABEL_PROPERTIES: [&str; 4] = ["classification", "releasableTo", "compartment", "role"];

/// The markings that the knowledge states, not yet checked against the policy. A term may have several.
fn stated_markings(view: View<'_>) -> Vec<(TermId, Marking)> {
    let values = |name: &str| {
        let predicate = view.find(&iri(&format!("urn:infod:{name}")));
        let mut by_term = indexmap::IndexMap::<TermId, Vec<String>>::new();
        for [term, _, value] in predicate.into_iter().flat_map(|id| view.matching([None, Some(id), None], Scope::Both))
        {
            by_term.entry(term).or_default().push(match view.term(value) {
                Term::Literal(text) => text.value().to_owned(),
                // The comma makes this an invalid name, so the policy refuses it.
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

fn label_properties(view: View<'_>) -> [Option<TermId>; 4] {
    LABEL_PROPERTIES.map(|name| view.find(&iri(&format!("urn:infod:{name}"))))
}

fn validate_markings(view: View<'_>, policy: &Policy) -> Result<()> {
    for predicate in view.predicates().map(|id| view.term(id)) {
        let Term::NamedNode(iri) = predicate else { continue };
        let name = iri
            .as_str()
            .strip_prefix("urn:infod:")
            .filter(|name| !name.contains(':') && !LABEL_PROPERTIES.contains(name));
        if let Some(meant) = name.and_then(|name| nearest(name, LABEL_PROPERTIES)) {
            return Err(Error::invalid(format!("{iri} labels nothing; did you mean <urn:infod:{meant}>?")));
        }
    }
    stated_markings(view).into_iter().try_for_each(|(term, marking)| {
        let blame = |error: Error| error.within(format_args!("the label of {}", show(view.term(term))));
        policy.parse_label(&marking).map(drop).map_err(blame)
    })
}

/// The triples that have a term as their class or their property.
fn uses(view: View<'_>, term: TermId) -> impl Iterator<Item = Triple> {
    let queries = [[None, Some(rdf::TYPE), Some(term)], [None, Some(term), None]];
    queries.into_iter().flat_map(move |query| view.matching(query, Scope::Both))
}

impl TermLabels {
    /// Collects the labels from the knowledge. A stored label that the policy cannot parse is kept as it is, and so
    /// fails closed.
    pub fn of(knowledge: &Knowledge, policy: &Policy) -> Self {
        let mut labels = HashMap::<TermId, Label>::new();
        for (term, marking) in stated_markings(knowledge.view()) {
            let label = policy.parse_label(&marking).unwrap_or_else(|_| marking.into());
            let so_far = labels.entry(term).or_default();
            *so_far = policy.join(so_far, &label);
        }
        labels.retain(|_, label| !policy.covers(&Marking::default(), label));
        let of_records = (!labels.contains_key(&rdf::TYPE) && !labels.contains_key(&rdf::VALUE)).then(|| {
            let mut of_records = RecordTermMap::default();
            labels.iter().for_each(|(term, label)| of_records.insert(knowledge.view().term(*term), label.clone()));
            of_records
        });
        Self { by_id: labels, of_records, is_in_support: OnceLock::new() }
    }

    /// Refuses knowledge that has a misspelt label property, an invalid label, or a use of a labelled term that someone
    /// could read without passing that label. An error has the labels of the knowledge that it quotes.
    pub fn validate(&self, base: &KnowledgeBase, policy: &Policy) -> Result<()> {
        if let Err(error) = validate_markings(base.whole().view(), policy) {
            validate_markings(base.common().view(), policy)?;
            return Err(Error { label: base.labels().joined(policy), ..error });
        }
        let mut used: Vec<_> =
            self.iter().filter(|(term, _)| uses(base.whole().view(), **term).next().is_some()).collect();
        used.sort_by_key(|(term, _)| **term);
        for (term, label) in used {
            for requirement in label.requirements() {
                // This is the most that someone can know who fails the requirement.
                let open = base.labels().filter(|label| !policy.covers(label, &requirement));
                let knowledge = base.view(&open);
                let view = knowledge.view();
                let Some(triple) = uses(view, *term).min() else { continue };
                let error = Error::invalid(format!(
                    "{} is labelled, so knowledge without its label may not state or entail {}; give the document or the table that label, or publish that as an event",
                    show(view.term(*term)),
                    triple.map(|id| show(view.term(id))).join(" ")
                ));
                let is_common = base.common().view().contains(triple);
                return Err(if is_common { error } else { Error { label: open.joined(policy), ..error } });
            }
        }
        Ok(())
    }

    /// Whether a change of `knowledge`, from which these labels were made, may change the label of some event.
    pub fn are_affected_by(&self, difference: &Difference, knowledge: &Knowledge) -> bool {
        let view = knowledge.view();
        let properties = label_properties(view);
        if difference.triples().any(|[_, predicate, _]| properties.contains(&Some(*predicate))) {
            return true;
        }
        let is_in_support = |triple: &Triple| {
            let test = || Some(Box::new(self.support(knowledge, |_| true)?.into_fact_test()) as FactTest);
            self.is_in_support.get_or_init(test).as_ref().is_some_and(|test| test(*triple))
        };
        !self.is_empty() && (difference.has_rules() || difference.triples().any(is_in_support))
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Each labelled term with its label, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&TermId, &Label)> {
        self.by_id.iter()
    }

    /// Whether a view of the knowledge says that a term has a label.
    pub fn is_marked_in(term: &HashedTerm, knowledge: &Knowledge) -> bool {
        let view = knowledge.view();
        let is_marked =
            |term| label_properties(view).into_iter().flatten().any(|it| view.objects(term, it).next().is_some());
        view.find(term).is_some_and(is_marked)
    }

    pub fn get(&self, term: &HashedTerm, knowledge: &Knowledge) -> Option<&Label> {
        self.by_id.get(&knowledge.view().find(term)?)
    }

    /// Joins `label` with the labels of all the classes and properties that the event uses, in what it states or
    /// entails.
    pub fn raise(&self, mut label: Label, event: &Entailed, policy: &Policy) -> Label {
        if self.is_empty() {
            return label;
        }
        if let Some((record, labels)) = event.record_in_place().zip(self.of_records.as_ref()) {
            labels.for_each_used(record, |of_term| label = policy.join(&label, of_term));
            return label;
        }
        let view = event.view();
        let classes = view.matching([None, Some(rdf::TYPE), None], Scope::Top).map(|[.., class]| class);
        let labels = view.top_predicates().chain(classes).filter_map(|term| self.by_id.get(&term));
        labels.fold(label, |so_far, label| policy.join(&so_far, label))
    }

    /// The join of the labels of all terms.
    pub fn highest(&self, policy: &Policy) -> Label {
        let mut all: Vec<_> = self.by_id.iter().collect();
        all.sort_by_key(|(term, _)| **term);
        all.into_iter().fold(Label::default(), |so_far, (_, label)| policy.join(&so_far, label))
    }

    /// The part of the knowledge that can entail a use of the terms whose labels `is_relevant` accepts. `None` if there
    /// are no such terms.
    pub fn support<'a>(&self, knowledge: &'a Knowledge, is_relevant: impl Fn(&Label) -> bool) -> Option<Support<'a>> {
        let terms: BTreeSet<_> =
            self.by_id.iter().filter(|(_, label)| is_relevant(label)).map(|(term, _)| *term).collect();
        let view = knowledge.view();
        (!terms.is_empty()).then(|| SupportFinder::new(knowledge).support(terms.iter().map(|term| view.hashed(*term))))
    }
}
