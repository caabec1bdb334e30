//! Finds concepts by their names, and decides which concept lies below which.
//!
//! A concept lies below another if a chain of `rdf:type`, `rdfs:subClassOf` and
//! [SKOS](https://www.w3.org/TR/skos-reference/) `broader` or `narrower` links leads up to it. Such mixed chains are
//! not materialised: each question is a breadth-first search upwards. With `:t1 a :Truck` and
//! `:Truck skos:broader :Vehicle`, `:t1` lies below `:Vehicle`.
//!
//! A [`Taxonomy`] only reads the knowledge, so any thread may use one. Searches are charged to the caller's [`budget`].

use indexmap::IndexMap;
use oxigraph::model::Term;
use smallvec::SmallVec;

use super::Knowledge;
use super::lexicon::split;
use crate::engine::budget;
use crate::engine::graph::vocabulary::{LABEL_PROPERTIES, iri, owl, rdf, rdfs, skos};
use crate::engine::graph::{HashedTerm, Scope, TermId, Triple, View};

/// The concepts that have one name. There are seldom more than two.
pub type Concepts = SmallVec<[TermId; 2]>;
/// The concepts that a search has reached, each with the link back down to the one before it.
type Reached = IndexMap<TermId, Option<Link>, hashbrown::DefaultHashBuilder>;

/// The endings of the IRIs of the classes that everything belongs to.
const TOP_CLASSES: [&str; 2] = ["/owl#Thing", "/rdf-schema#Resource"];

/// One link of the hierarchy, as seen from one of its ends.
#[derive(Clone, Copy)]
struct Link {
    /// The concept at the other end.
    concept: TermId,
    triple: Triple,
}

/// The knowledge, read as a hierarchy of named concepts.
#[derive(Clone, Copy)]
pub struct Taxonomy<'a> {
    knowledge: &'a Knowledge,
    knowledge_view: View<'a>,
}

impl Knowledge {
    /// The knowledge as a hierarchy of concepts.
    pub fn taxonomy(&self) -> Taxonomy<'_> {
        Taxonomy { knowledge: self, knowledge_view: self.view() }
    }
}

impl<'a> Taxonomy<'a> {
    /// The concepts that have this IRI, or this label in any letter case. `view` is the knowledge, or an event on top
    /// of it.
    pub fn named(self, name: &str, view: View<'_>) -> Concepts {
        budget::charge_bytes(name.len());
        let knowledge = self.knowledge_view;
        let mut concepts = Concepts::new();
        for literal in knowledge.name_literals(&name.to_lowercase()) {
            for property in LABEL_PROPERTIES {
                let named = knowledge.matching([None, Some(property), Some(literal)], Scope::Both);
                concepts.extend(named.map(|[concept, ..]| concept));
            }
        }
        let is_known = |id: &TermId| view.uses(*id) || self.knowledge.mentions(*id);
        concepts.extend(name.contains(':').then(|| view.find(&iri(name))).flatten().filter(is_known));
        concepts
    }

    /// The local names and labels of a term, of the terms that are equivalent to it, and of its superproperties.
    pub fn names_of(self, term: &HashedTerm) -> Vec<String> {
        let view = self.knowledge_view;
        let Some(concept) = self.knowledge.find(term) else { return Vec::new() };
        let exact = view.find(&iri("http://www.w3.org/2004/02/skos/core#exactMatch"));
        let outwards = [owl::EQUIVALENT_CLASS, rdfs::SUB_PROPERTY_OF, owl::SAME_AS].into_iter().chain(exact);
        let inwards = exact.into_iter().flat_map(|link| view.matching([None, Some(link), Some(concept)], Scope::Both));
        let equivalents = outwards.flat_map(|link| view.objects(concept, link)).chain(inwards.map(|[other, ..]| other));
        let terms = equivalents
            .chain([concept])
            .flat_map(|id| LABEL_PROPERTIES.into_iter().flat_map(move |link| view.objects(id, link)).chain([id]));
        let name = |id| match view.term(id) {
            Term::NamedNode(iri) => Some(split(iri.as_str()).1.to_owned()),
            Term::Literal(label) => Some(label.value().to_owned()),
            Term::BlankNode(_) => None,
        };
        terms.inspect(|_| budget::charge(1)).filter_map(name).collect()
    }

    /// All the names of the concepts that have this label or this local name.
    pub fn synonyms(self, name: &str) -> Vec<String> {
        let labelled =
            self.named(name, self.knowledge_view).into_iter().map(|id| self.knowledge_view.hashed(id).clone());
        labelled
            .chain(self.knowledge.lexicon().with_local_name(name).map(iri))
            .flat_map(|term| self.names_of(&term))
            .collect()
    }

    /// The links up from a concept. An event in `view` may say what a thing is, but only the knowledge says how
    /// concepts relate.
    fn parents(self, concept: TermId, view: View<'a>) -> impl Iterator<Item = Link> {
        let above = move |view: View<'a>, link| view.matching([Some(concept), Some(link), None], Scope::Both);
        let broader =
            [rdfs::SUB_CLASS_OF, skos::BROADER].into_iter().flat_map(move |link| above(self.knowledge_view, link));
        let wider = self.knowledge_view.matching([None, Some(skos::NARROWER), Some(concept)], Scope::Both);
        let upwards = above(view, rdf::TYPE).chain(broader).map(|triple| Link { concept: triple[2], triple });
        upwards.chain(wider.map(|triple| Link { concept: triple[0], triple })).inspect(|_| budget::charge(1))
    }

    /// Searches upwards from `lower`, until it reaches `upper` or runs out of concepts.
    fn search_upwards(self, lower: TermId, upper: TermId, view: View<'a>) -> Reached {
        let mut reached = Reached::from_iter([(lower, None)]);
        let mut next = 0;
        while !reached.contains_key(&upper)
            && let Some((&concept, _)) = reached.get_index(next)
        {
            for parent in self.parents(concept, view) {
                reached.entry(parent.concept).or_insert(Some(Link { concept, triple: parent.triple }));
            }
            next += 1;
        }
        reached
    }

    /// The concept, and the named concepts that it is a kind of. `owl:Thing` and `rdfs:Resource` are left out.
    pub fn ancestors(self, concept: TermId) -> Vec<TermId> {
        let mut reached = indexmap::IndexSet::<_>::from([concept]);
        let mut next = 0;
        while let Some(&lower) = reached.get_index(next) {
            reached.extend(
                self.parents(lower, self.knowledge_view)
                    .filter(|link| link.triple[1] != rdf::TYPE)
                    .map(|link| link.concept),
            );
            next += 1;
        }
        let is_informative = |id: &TermId| match self.knowledge_view.term(*id) {
            Term::NamedNode(iri) => !TOP_CLASSES.iter().any(|top| iri.as_str().ends_with(top)),
            _ => false,
        };
        reached.into_iter().filter(is_informative).collect()
    }

    /// Whether `lower` is `upper`, or lies below it.
    pub fn is_a(self, lower: TermId, upper: TermId, view: View<'a>) -> bool {
        self.search_upwards(lower, upper, view).contains_key(&upper)
    }

    /// The triples that lead from `lower` up to `upper`, if it lies below that.
    pub fn chain(self, lower: TermId, upper: TermId, view: View<'a>) -> Option<Vec<Triple>> {
        let reached = self.search_upwards(lower, upper, view);
        let downwards = std::iter::successors(*reached.get(&upper)?, |link| reached[&link.concept]);
        Some(downwards.map(|link| link.triple).collect::<Vec<_>>().into_iter().rev().collect())
    }

    /// The triple that gives a concept this label, which must be in lower case.
    pub fn label_triple(self, concept: TermId, name: &str) -> Option<Triple> {
        let mut labels = LABEL_PROPERTIES
            .into_iter()
            .flat_map(|it| self.knowledge_view.matching([Some(concept), Some(it), None], Scope::Both));
        labels.find(
            |[.., label]| matches!(self.knowledge_view.term(*label), Term::Literal(it) if it.value().to_lowercase() == name),
        )
    }

    /// Whether `lower` lies below `upper` with nothing between them.
    pub fn is_direct(self, lower: TermId, upper: TermId, view: View<'a>) -> bool {
        let is_below = |a, b| self.is_a(a, b, view) && !self.is_a(b, a, view);
        let is_between = |middle| is_below(lower, middle) && is_below(middle, upper);
        is_below(lower, upper) && !self.parents(lower, view).any(|parent| is_between(parent.concept))
    }
}
