//! Concepts by their names, and which lie below which.

use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use indexmap::IndexMap;
use oxigraph::model::Term;
use smallvec::SmallVec;

use super::Knowledge;
use super::lexicon::split;
use crate::engine::budget;
use crate::engine::graph::vocabulary::{iri, owl, rdf, rdfs, skos};
use crate::engine::graph::{HashedTerm, Scope, TermId, Triple, View};

/// By each label, in lower case.
pub(super) type Labels = HashMap<String, SmallVec<[TermId; 2]>>;
pub type Concepts = SmallVec<[TermId; 2]>;
type Reached = IndexMap<TermId, Option<(TermId, Triple)>, hashbrown::DefaultHashBuilder>;

/// The ends of the IRIs of the classes that everything is a kind of.
const TOPS: [&str; 2] = ["/owl#Thing", "/rdf-schema#Resource"];
const LABELS: [TermId; 4] = [rdfs::LABEL, skos::PREF_LABEL, skos::ALT_LABEL, skos::HIDDEN_LABEL];

#[derive(Clone, Copy)]
pub struct Taxonomy<'a> {
    all: &'a Knowledge,
    knowledge: View<'a>,
    labels: &'a Labels,
}

fn labels(view: View<'_>) -> Labels {
    let mut labels = Labels::new();
    for predicate in LABELS {
        for [concept, _, label] in view.matching([None, Some(predicate), None], Scope::Both) {
            if let Term::Literal(label) = view.term(label) {
                labels.entry(label.value().to_lowercase()).or_default().push(concept);
            }
        }
    }
    labels
}

impl<'a> Taxonomy<'a> {
    pub(super) fn new(all: &'a Knowledge, cache: &'a OnceLock<Arc<Labels>>) -> Self {
        let knowledge = all.view();
        Self { all, knowledge, labels: cache.get_or_init(|| Arc::new(labels(knowledge))) }
    }

    /// Those with this IRI, or this label in any letter case. `view` is the knowledge, or an event on top of it.
    pub fn named(self, name: &str, view: View<'_>) -> Concepts {
        budget::charge_bytes(name.len());
        let mut concepts = self.labels.get(&name.to_lowercase()).cloned().unwrap_or_default();
        concepts.extend(name.contains(':').then(|| view.find(&iri(name))).flatten());
        concepts
    }

    /// Its labels, and the names and labels of what it is equivalent to or, as a property, lies below.
    pub fn names_of(self, term: &HashedTerm) -> Vec<String> {
        let view = self.knowledge;
        let Some(concept) = view.find(term) else { return Vec::new() };
        let exact = view.find(&iri("http://www.w3.org/2004/02/skos/core#exactMatch"));
        let outwards = [owl::EQUIVALENT_CLASS, rdfs::SUB_PROPERTY_OF, owl::SAME_AS].into_iter().chain(exact);
        let inwards = exact.into_iter().flat_map(|link| view.matching([None, Some(link), Some(concept)], Scope::Both));
        let alike = outwards.flat_map(|link| view.objects(concept, link)).chain(inwards.map(|[other, ..]| other));
        let terms = alike
            .chain([concept])
            .flat_map(|id| LABELS.into_iter().flat_map(move |link| view.objects(id, link)).chain([id]));
        let name = |id| match view.term(id) {
            Term::NamedNode(iri) => Some(split(iri.as_str()).1.to_owned()),
            Term::Literal(label) => Some(label.value().to_owned()),
            Term::BlankNode(_) => None,
        };
        terms.inspect(|_| budget::charge(1)).filter_map(name).collect()
    }

    /// All the names of the concepts that have this label, or this name in their IRIs.
    pub fn synonyms(self, name: &str) -> Vec<String> {
        let labelled = self.named(name, self.knowledge).into_iter().map(|id| self.knowledge.hashed(id).clone());
        labelled.chain(self.all.lexicon().called(name).map(iri)).flat_map(|term| self.names_of(&term)).collect()
    }

    /// An event may say what a thing is, but only the knowledge says how concepts relate.
    fn parents(self, concept: TermId, view: View<'a>) -> impl Iterator<Item = (TermId, Triple)> {
        let above = move |view: View<'a>, link| view.matching([Some(concept), Some(link), None], Scope::Both);
        let broader = [rdfs::SUB_CLASS_OF, skos::BROADER].into_iter().flat_map(move |link| above(self.knowledge, link));
        let wider = self.knowledge.matching([None, Some(skos::NARROWER), Some(concept)], Scope::Both);
        let upwards = above(view, rdf::TYPE).chain(broader).map(|link| (link[2], link));
        upwards.chain(wider.map(|link| (link[0], link))).inspect(|_| budget::charge(1))
    }

    /// The concepts from `lower` upwards until `upper` is among them, each with the one before it and their link.
    fn climb(self, lower: TermId, upper: TermId, view: View<'a>) -> Reached {
        let mut reached = Reached::from_iter([(lower, None)]);
        let mut next = 0;
        while !reached.contains_key(&upper)
            && let Some((&concept, _)) = reached.get_index(next)
        {
            self.parents(concept, view)
                .for_each(|(parent, link)| _ = reached.entry(parent).or_insert(Some((concept, link))));
            next += 1;
        }
        reached
    }

    /// The concept, and those with IRIs that it is a kind of. What everything is a kind of is left out.
    pub fn ancestors(self, concept: TermId) -> Vec<TermId> {
        let mut reached = indexmap::IndexSet::<_>::from([concept]);
        let mut next = 0;
        while let Some(&lower) = reached.get_index(next) {
            reached.extend(
                self.parents(lower, self.knowledge).filter(|(_, link)| link[1] != rdf::TYPE).map(|(parent, _)| parent),
            );
            next += 1;
        }
        let is_telling = |id: &TermId| match self.knowledge.term(*id) {
            Term::NamedNode(iri) => !TOPS.iter().any(|top| iri.as_str().ends_with(top)),
            _ => false,
        };
        reached.into_iter().filter(is_telling).collect()
    }

    /// Whether `lower` is `upper`, or lies below it.
    pub fn is_a(self, lower: TermId, upper: TermId, view: View<'a>) -> bool {
        self.climb(lower, upper, view).contains_key(&upper)
    }

    /// The links by which it does.
    pub fn chain(self, lower: TermId, upper: TermId, view: View<'a>) -> Option<Vec<Triple>> {
        let reached = self.climb(lower, upper, view);
        let downwards = std::iter::successors(*reached.get(&upper)?, |(concept, _)| reached[concept]);
        Some(downwards.map(|(_, link)| link).collect::<Vec<_>>().into_iter().rev().collect())
    }

    /// The triple by which a concept has this label.
    pub fn label_triple(self, concept: TermId, name: &str) -> Option<Triple> {
        let mut labels =
            LABELS.into_iter().flat_map(|it| self.knowledge.matching([Some(concept), Some(it), None], Scope::Both));
        labels.find(
            |[.., label]| matches!(self.knowledge.term(*label), Term::Literal(it) if it.value().to_lowercase() == name),
        )
    }

    /// Whether `lower` lies below `upper` with nothing between them.
    pub fn is_direct(self, lower: TermId, upper: TermId, view: View<'a>) -> bool {
        let is_below = |a, b| self.is_a(a, b, view) && !self.is_a(b, a, view);
        let is_between = |middle| is_below(lower, middle) && is_below(middle, upper);
        is_below(lower, upper) && !self.parents(lower, view).any(|(parent, _)| is_between(parent))
    }
}
