//! Concepts by their names, and which lie below which.

use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use indexmap::IndexSet;
use oxigraph::model::Term;
use smallvec::SmallVec;

use crate::budget;
use crate::graph::vocabulary::{iri, rdf, rdfs, skos};
use crate::graph::{Scope, TermId, View};

/// By each label, in lower case.
pub(super) type Labels = HashMap<String, SmallVec<[TermId; 2]>>;
pub type Concepts = SmallVec<[TermId; 2]>;

#[derive(Clone, Copy)]
pub struct Taxonomy<'a> {
    knowledge: View<'a>,
    labels: &'a Labels,
}

fn labels(view: View<'_>) -> Labels {
    let mut labels = Labels::new();
    for predicate in [rdfs::LABEL, skos::PREF_LABEL, skos::ALT_LABEL, skos::HIDDEN_LABEL] {
        for [concept, _, label] in view.matching([None, Some(predicate), None], Scope::Both) {
            if let Term::Literal(label) = view.term(label) {
                labels.entry(label.value().to_lowercase()).or_default().push(concept);
            }
        }
    }
    labels
}

impl<'a> Taxonomy<'a> {
    pub(super) fn new(knowledge: View<'a>, cache: &'a OnceLock<Arc<Labels>>) -> Self {
        Self { knowledge, labels: cache.get_or_init(|| Arc::new(labels(knowledge))) }
    }

    /// Those with this IRI, or this label in any letter case. `view` is the knowledge, or an event on top of it.
    pub fn named(self, name: &str, view: View<'_>) -> Concepts {
        budget::charge_bytes(name.len());
        let mut concepts = self.labels.get(&name.to_lowercase()).cloned().unwrap_or_default();
        concepts.extend(name.contains(':').then(|| view.find(&iri(name))).flatten());
        concepts
    }

    /// An event may say what a thing is, but only the knowledge says how concepts relate.
    fn parents(self, concept: TermId, view: View<'a>) -> impl Iterator<Item = TermId> {
        let known = self.knowledge;
        let broader =
            [rdfs::SUB_CLASS_OF, skos::BROADER].into_iter().flat_map(move |link| known.objects(concept, link));
        let wider = known.matching([None, Some(skos::NARROWER), Some(concept)], Scope::Both).map(|[parent, ..]| parent);
        view.objects(concept, rdf::TYPE).chain(broader).chain(wider).inspect(|_| budget::charge(1))
    }

    /// Whether `lower` is `upper`, or lies below it.
    pub fn is_a(self, lower: TermId, upper: TermId, view: View<'a>) -> bool {
        let (mut reached, mut next) = (IndexSet::<_, hashbrown::DefaultHashBuilder>::from_iter([lower]), 0);
        while !reached.contains(&upper)
            && let Some(&concept) = reached.get_index(next)
        {
            reached.extend(self.parents(concept, view));
            next += 1;
        }
        reached.contains(&upper)
    }

    /// Whether `lower` lies below `upper` with nothing between them.
    pub fn is_direct(self, lower: TermId, upper: TermId, view: View<'a>) -> bool {
        let is_below = |a, b| self.is_a(a, b, view) && !self.is_a(b, a, view);
        let is_between = |middle| is_below(lower, middle) && is_below(middle, upper);
        is_below(lower, upper) && !self.parents(lower, view).any(is_between)
    }
}
