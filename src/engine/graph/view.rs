//! Layers read as one graph.

use hashbrown::HashSet;
use oxigraph::model::Term;

use super::vocabulary::rdf;
use super::{HashedTerm, Layer, Query, TermId, Triple};
use crate::engine::budget;

/// Which layers a look-up reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The knowledge under an event, or the shared knowledge under an overlay.
    Base,
    /// What the event or the overlay adds or, in a view of one layer, that layer.
    Top,
    Both,
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    /// It may be an overlay, whose bottom layer is then part of the base.
    base: Option<&'a Layer>,
    top: &'a Layer,
}

impl<'a> View<'a> {
    pub fn new(base: Option<&'a Layer>, top: &'a Layer) -> Self {
        Self { base: base.or(top.shared.as_deref()), top }
    }

    /// From the top down.
    fn all_layers(self) -> impl Iterator<Item = &'a Layer> + use<'a> {
        [Some(self.top), self.base, self.shared()].into_iter().flatten()
    }

    /// The bottom layer, if the base is an overlay.
    fn shared(self) -> Option<&'a Layer> {
        self.base?.shared.as_deref()
    }

    pub(super) fn end(self) -> TermId {
        self.top.terms.end()
    }

    pub fn find(self, term: &HashedTerm) -> Option<TermId> {
        self.top.terms.find(term).or_else(|| self.base?.terms.find(term)).or_else(|| self.shared()?.terms.find(term))
    }

    /// `None` if it lacks one of the terms. It need not have the triple.
    pub fn find_terms(self, [subject, predicate, object]: [&HashedTerm; 3]) -> Option<Triple> {
        Some([self.find(subject)?, self.find(predicate)?, self.find(object)?])
    }

    fn get(self, id: TermId) -> Option<&'a HashedTerm> {
        self.top.terms.get(id).or_else(|| self.base?.terms.get(id)).or_else(|| self.shared()?.terms.get(id))
    }

    pub fn hashed(self, id: TermId) -> &'a HashedTerm {
        self.get(id).expect("an id comes from the graph that it is looked up in")
    }

    pub fn term(self, id: TermId) -> &'a Term {
        self.hashed(id).term()
    }

    /// Whether the base layer knows the term.
    pub fn is_in_base(self, id: TermId) -> bool {
        self.base.is_some_and(|base| id < base.terms.end())
    }

    /// The layers in `scope` that could answer. The base cannot hold a term that came after it.
    fn layers(self, query: Query, scope: Scope) -> impl Iterator<Item = &'a Layer> + use<'a> {
        let could_answer = |base: &&Layer| query.iter().flatten().all(|id| *id < base.terms.end());
        let base = self.base.filter(|_| scope != Scope::Top).filter(could_answer);
        let shared = base.and_then(|base| base.shared.as_deref()).filter(could_answer);
        [shared, base, (scope != Scope::Base).then_some(self.top)].into_iter().flatten()
    }

    pub fn matching(self, query: Query, scope: Scope) -> impl Iterator<Item = Triple> + use<'a> {
        self.layers(query, scope).flat_map(move |layer| layer.triples.matching(query))
    }

    /// An upper bound on what [`Self::matching`] gives, and exact if the predicate is given.
    pub fn count(self, query: Query, scope: Scope) -> usize {
        self.layers(query, scope).map(|layer| layer.triples.count(query)).sum()
    }

    pub fn contains(self, triple: Triple) -> bool {
        self.layers(triple.map(Some), Scope::Both).any(|layer| layer.triples.contains(triple))
    }

    pub(super) fn base_contains(self, triple: Triple) -> bool {
        self.layers(triple.map(Some), Scope::Base).any(|layer| layer.triples.contains(triple))
    }

    /// The same for all terms of one value.
    pub fn canonical(self, id: TermId) -> TermId {
        self.all_layers().find_map(|layer| layer.spellings.as_ref()?.canonical(id)).unwrap_or(id)
    }

    /// The query, whose object must be [canonical](Self::canonical), and the same with each other spelling of that.
    fn in_all_spellings(self, query: Query) -> impl Iterator<Item = Query> + use<'a> {
        let others = self.all_layers().filter_map(move |layer| Some(layer.spellings.as_ref()?.others(query[2]?)));
        let others = others.flatten().inspect(|_| budget::charge(1));
        std::iter::once(query).chain(others.map(move |object| [query[0], query[1], Some(*object)]))
    }

    /// As [`Self::matching`], but any object of the same value fits.
    pub fn matching_by_value(self, [s, p, o]: Query, scope: Scope) -> impl Iterator<Item = Triple> + use<'a> {
        let queries = self.in_all_spellings([s, p, o.map(|id| self.canonical(id))]);
        queries.flat_map(move |query| self.matching(query, scope))
    }

    /// As [`Self::count`], for [`Self::matching_by_value`].
    pub fn count_by_value(self, [s, p, o]: Query, scope: Scope) -> usize {
        self.in_all_spellings([s, p, o.map(|id| self.canonical(id))]).map(|query| self.count(query, scope)).sum()
    }

    /// How many triples were added before it.
    pub fn rank(self, triple: Triple) -> Option<usize> {
        let mut layers = self.all_layers();
        let row = layers.find_map(|layer| layer.triples.row_of(triple))?;
        Some(row + layers.map(Layer::len).sum::<usize>())
    }

    pub fn has_equality(self) -> bool {
        self.all_layers().any(|layer| layer.triples.has_equality)
    }

    pub fn top_predicates(self) -> impl Iterator<Item = TermId> + use<'a> {
        self.top.triples.predicates()
    }

    pub fn top_subjects(self) -> impl Iterator<Item = TermId> + use<'a> {
        self.top.triples.subjects()
    }

    /// The predicates of the base's triples that have `term` as subject, and of those that have it as object.
    /// The base must be no overlay.
    pub fn base_predicates_around(self, term: TermId) -> [&'a [TermId]; 2] {
        debug_assert!(self.shared().is_none());
        self.base.filter(|_| self.is_in_base(term)).map(|base| base.triples.predicates_around(term)).unwrap_or_default()
    }

    pub fn objects(self, subject: TermId, predicate: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        self.matching([Some(subject), Some(predicate), None], Scope::Both).map(|[_, _, object]| object)
    }

    /// The value that was added first, which is the stated one where others are entailed.
    pub fn object(self, subject: TermId, predicate: TermId) -> Option<TermId> {
        self.objects(subject, predicate).last()
    }

    pub fn instances(self, class: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        self.matching([None, Some(rdf::TYPE), Some(class)], Scope::Both).map(|[subject, _, _]| subject)
    }

    /// What a field's value stands for: itself or, for an object with text or a place, that.
    pub fn value_of(self, id: TermId) -> Option<&'a Term> {
        let term = self.term(id);
        if term.is_blank_node() { self.object(id, rdf::VALUE).map(|value| self.term(value)) } else { Some(term) }
    }

    pub fn is_a(self, subject: TermId, class: TermId) -> bool {
        self.contains([subject, rdf::TYPE, class])
    }

    /// The members of an RDF list; `None` if it is broken or circular.
    pub fn list(self, mut cell: TermId) -> Option<Vec<TermId>> {
        let mut members = Vec::new();
        let mut seen = HashSet::new();
        while cell != rdf::NIL {
            if !seen.insert(cell) {
                return None;
            }
            members.push(self.object(cell, rdf::FIRST)?);
            cell = self.object(cell, rdf::REST)?;
        }
        Some(members)
    }
}
