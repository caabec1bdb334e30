//! Reads a stack of layers as one graph.
//!
//! A look-up asks each layer in turn. A triple is in only one layer, so the answers need no deduplication. A lower
//! layer is skipped if the look-up has an id that was given out above it, which is why most look-ups about an event
//! never touch the knowledge.
//!
//! A view is two references: it is `Copy`, takes no lock, and changes nothing.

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
    /// What the event or the overlay adds. In a view of a single layer, this is that layer.
    Top,
    Both,
}

/// Up to three layers, read as one graph.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The layer under `top`. If this is an overlay, its bottom layer counts as part of the base too.
    base: Option<&'a Layer>,
    top: &'a Layer,
}

impl Layer {
    /// A view of a bottom layer on its own, or of an overlay on its bottom layer.
    pub fn view(&self) -> View<'_> {
        View::new(None, self)
    }
}

impl<'a> View<'a> {
    /// A view of `top` on `base`. An overlay knows its own base, so it needs none.
    pub fn new(base: Option<&'a Layer>, top: &'a Layer) -> Self {
        Self { base: base.or(top.shared.as_deref()), top }
    }

    /// The layers from the top down.
    fn all_layers(self) -> impl Iterator<Item = &'a Layer> + use<'a> {
        [Some(self.top), self.base, self.shared()].into_iter().flatten()
    }

    /// The bottom layer, if the base is an overlay.
    fn shared(self) -> Option<&'a Layer> {
        self.base?.shared.as_deref()
    }

    /// The first id that no layer uses.
    pub(super) fn end(self) -> TermId {
        self.top.terms.end()
    }

    /// The id of a term, if any layer has the term.
    pub fn find(self, term: &HashedTerm) -> Option<TermId> {
        self.top.terms.find(term).or_else(|| self.base?.terms.find(term)).or_else(|| self.shared()?.terms.find(term))
    }

    /// The ids of three terms, or `None` if the graph lacks one of them. The graph need not contain them as a triple.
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

    /// The layers in `scope` that could answer the query. A layer cannot mention an id that was given out after its
    /// own.
    fn layers(self, query: Query, scope: Scope) -> impl Iterator<Item = &'a Layer> + use<'a> {
        let could_answer = |base: &&Layer| query.iter().flatten().all(|id| *id < base.terms.end());
        let base = self.base.filter(|_| scope != Scope::Top).filter(could_answer);
        let shared = base.and_then(|base| base.shared.as_deref()).filter(could_answer);
        [shared, base, (scope != Scope::Base).then_some(self.top)].into_iter().flatten()
    }

    /// The triples that match a query. Literals match only in the same spelling.
    pub fn matching(self, query: Query, scope: Scope) -> impl Iterator<Item = Triple> + use<'a> {
        self.layers(query, scope).flat_map(move |layer| layer.triples.matching(query))
    }

    /// An upper bound on the number of triples that [`Self::matching`] gives. It is exact if the predicate is given.
    pub fn count(self, query: Query, scope: Scope) -> usize {
        self.layers(query, scope).map(|layer| layer.triples.count(query)).sum()
    }

    pub fn contains(self, triple: Triple) -> bool {
        self.layers(triple.map(Some), Scope::Both).any(|layer| layer.triples.contains(triple))
    }

    pub(super) fn base_contains(self, triple: Triple) -> bool {
        self.layers(triple.map(Some), Scope::Base).any(|layer| layer.triples.contains(triple))
    }

    /// The id of the canonical spelling of a literal, which is the same for all literals of one value. Any other term
    /// is its own canonical form.
    pub fn canonical(self, id: TermId) -> TermId {
        self.all_layers().find_map(|layer| layer.spellings.as_ref()?.canonical(id)).unwrap_or(id)
    }

    /// One copy of the query for each spelling of its object, which must be [canonical](Self::canonical).
    fn in_all_spellings(self, query: Query) -> impl Iterator<Item = Query> + use<'a> {
        let others = self.all_layers().filter_map(move |layer| Some(layer.spellings.as_ref()?.others(query[2]?)));
        let others = others.flatten().inspect(|_| budget::charge(1));
        std::iter::once(query).chain(others.map(move |object| [query[0], query[1], Some(*object)]))
    }

    /// As [`Self::matching`], but the object matches any literal of the same value.
    pub fn matching_by_value(self, [s, p, o]: Query, scope: Scope) -> impl Iterator<Item = Triple> + use<'a> {
        let queries = self.in_all_spellings([s, p, o.map(|id| self.canonical(id))]);
        queries.flat_map(move |query| self.matching(query, scope))
    }

    /// As [`Self::count`], for [`Self::matching_by_value`].
    pub fn count_by_value(self, [s, p, o]: Query, scope: Scope) -> usize {
        self.in_all_spellings([s, p, o.map(|id| self.canonical(id))]).map(|query| self.count(query, scope)).sum()
    }

    /// How many triples were added to the graph before this one. `None` if the graph lacks it.
    pub fn rank(self, triple: Triple) -> Option<usize> {
        let mut layers = self.all_layers();
        let row = layers.find_map(|layer| layer.triples.row_of(triple))?;
        Some(row + layers.map(Layer::len).sum::<usize>())
    }

    /// Whether any triple has `owl:sameAs` as its predicate.
    pub fn has_equality(self) -> bool {
        self.all_layers().any(|layer| layer.triples.has_equality)
    }

    /// The distinct predicates of the top layer's triples.
    pub fn top_predicates(self) -> impl Iterator<Item = TermId> + use<'a> {
        self.top.triples.predicates()
    }

    /// The distinct subjects of the top layer's triples.
    pub fn top_subjects(self) -> impl Iterator<Item = TermId> + use<'a> {
        self.top.triples.subjects()
    }

    /// The predicates of the base's triples that have `subject` as their subject. The base must not be an overlay.
    pub fn base_predicates_of_subject(self, subject: TermId) -> &'a [TermId] {
        self.base_with(subject).map(|base| base.triples.predicates_of_subject(subject)).unwrap_or_default()
    }

    /// The predicates of the base's triples that have `object` as their object. The base must not be an overlay.
    pub fn base_predicates_of_object(self, object: TermId) -> &'a [TermId] {
        self.base_with(object).map(|base| base.triples.predicates_of_object(object)).unwrap_or_default()
    }

    /// The base, if it knows the term.
    fn base_with(self, term: TermId) -> Option<&'a Layer> {
        debug_assert!(self.shared().is_none());
        self.base.filter(|_| self.is_in_base(term))
    }

    /// The objects of the triples with this subject and predicate.
    pub fn objects(self, subject: TermId, predicate: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        self.matching([Some(subject), Some(predicate), None], Scope::Both).map(|[_, _, object]| object)
    }

    /// The matching object that was added first to the topmost layer that has one. Within a layer, that is the stated
    /// value where others are entailed.
    pub fn object(self, subject: TermId, predicate: TermId) -> Option<TermId> {
        self.objects(subject, predicate).last()
    }

    pub fn instances(self, class: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        self.matching([None, Some(rdf::TYPE), Some(class)], Scope::Both).map(|[subject, _, _]| subject)
    }

    /// The term that a field's value stands for. A blank node, such as an object with text or a place, stands for its
    /// `rdf:value`. Any other term stands for itself.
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
