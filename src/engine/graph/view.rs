//! Reads a stack of layers as one graph.
//!
//! A look-up asks each layer in turn. A triple is in only one layer, so the answers need no deduplication. A lower
//! layer is skipped if the look-up has an id that was given out above it, which is why most look-ups about an event
//! never touch the knowledge.
//!
//! A view is two references: it is `Copy`, takes no lock, and changes nothing.

use hashbrown::HashSet;
use oxigraph::model::Term;
use smallvec::SmallVec;

use super::triples::Triples;
use super::vocabulary::{self, rdf};
use super::{HashedTerm, Layer, Query, TermId, Triple, reads};
use crate::engine::budget;
use crate::model::collections::hash;

/// Which layers a look-up reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The knowledge under an event, or the shared knowledge under an overlay.
    Base,
    /// What the event or the overlay adds. In a view of a single layer, this is that layer.
    Top,
    Both,
    /// Both, without the [shortcuts](Layer::is_shortcut). It is for look-ups that have a predicate.
    Edges,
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

    /// The id of a term, if any layer has the term. That does not mean that the view [uses](Self::uses) it.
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

    /// The layers in `scope` that could answer the query, from the bottom up. A layer cannot mention an id that was
    /// given out after its own.
    #[inline]
    fn layers(self, query: Query, scope: Scope) -> [Option<&'a Layer>; 3] {
        let highest = query[0].max(query[1]).max(query[2]);
        let could_answer = |base: &&Layer| highest < Some(base.terms.end());
        let base = self.base.filter(|_| scope != Scope::Top).filter(could_answer);
        let shared = base.and_then(|base| base.shared.as_deref()).filter(could_answer);
        [shared, base, (scope != Scope::Base).then_some(self.top)]
    }

    /// The triples that match a query. Literals match only in the same spelling.
    #[inline]
    pub fn matching(self, query: Query, scope: Scope) -> impl Iterator<Item = Triple> + use<'a> {
        if scope != Scope::Top {
            reads::note(query);
        }
        let mut layers = self.layers(query, scope);
        let edges_only = scope == Scope::Edges;
        let mut next_layer =
            move || Some(layers.iter_mut().find_map(Option::take)?.triples.matching(query, edges_only));
        let mut current = next_layer();
        std::iter::from_fn(move || {
            loop {
                if let Some(triple) = current.as_mut()?.next() {
                    return Some(triple);
                }
                current = next_layer();
            }
        })
    }

    /// An upper bound on the number of triples that [`Self::matching`] gives. It is exact if the predicate is given.
    #[inline]
    pub fn count(self, query: Query, scope: Scope) -> usize {
        let count = |layer: Option<&Layer>| layer.map_or(0, |layer| layer.triples.count(query, scope == Scope::Edges));
        let [shared, base, top] = self.layers(query, scope);
        let is_overlay = self.shared().is_some();
        let (of_bottom, of_overlay) = if is_overlay { (count(shared), count(base)) } else { (count(base), 0) };
        let of_top = count(top);
        // A count decides only the order of a search, unless it is zero.
        if scope != Scope::Top && of_bottom == 0 && (of_top == 0 || self.top.shared.is_some()) {
            reads::note(query);
        }
        of_bottom + of_overlay + of_top
    }

    /// Whether a triple has the term, or it is one that every graph knows.
    pub fn uses(self, id: TermId) -> bool {
        let queries = [[Some(id), None, None], [None, Some(id), None], [None, None, Some(id)]];
        vocabulary::is_fixed(id) || queries.into_iter().any(|query| self.count(query, Scope::Both) > 0)
    }

    pub fn contains(self, triple: Triple) -> bool {
        if self.top.shared.is_some() {
            reads::note(triple.map(Some));
        }
        self.top.triples.contains(triple) || self.base_contains(triple)
    }

    pub(super) fn base_contains(self, triple: Triple) -> bool {
        let has_it = |layer: Option<&Layer>| layer.is_some_and(|layer| layer.triples.contains(triple));
        let [shared, base, _] = self.layers(triple.map(Some), Scope::Base);
        reads::note(triple.map(Some));
        has_it(shared) || (!(self.top.repeats_overlay && self.shared().is_some()) && has_it(base))
    }

    /// The id of the canonical spelling of a literal, which is the same for all literals of one value. Any other term
    /// is its own canonical form.
    pub fn canonical(self, id: TermId) -> TermId {
        let canonical_in = |layer: &Layer| layer.spellings.as_ref()?.canonical(id);
        canonical_in(self.top)
            .or_else(|| canonical_in(self.base?))
            .or_else(|| canonical_in(self.shared()?))
            .unwrap_or(id)
    }

    /// The other spellings of a query's object, which must be [canonical](Self::canonical). Most have none.
    #[inline]
    fn other_spellings(self, object: Option<TermId>) -> [&'a [TermId]; 3] {
        let others = |layer: Option<&'a Layer>| Some(layer?.spellings.as_ref()?.others(object?));
        [Some(self.top), self.base, self.shared()].map(|layer| others(layer).unwrap_or_default())
    }

    /// Every spelling of a term's value that the graph knows.
    pub fn spellings(self, id: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        let canonical = self.canonical(id);
        self.other_spellings(Some(canonical)).into_iter().flatten().copied().chain([canonical])
    }

    /// The literals that may be a concept's name, and that are `name` in lower case.
    pub fn name_literals(self, name: &str) -> impl Iterator<Item = TermId> {
        let listed = self.all_layers().filter_map(move |layer| layer.names.get(&hash(name))).flatten().copied();
        listed.filter(move |id| matches!(self.term(*id), Term::Literal(it) if it.value().to_lowercase() == name))
    }

    /// As [`Self::matching`], but the object matches any literal of the same value.
    pub fn matching_by_value(self, [s, p, o]: Query, scope: Scope) -> impl Iterator<Item = Triple> + use<'a> {
        let o = o.map(|id| self.canonical(id));
        let mut others = self.other_spellings(o);
        let mut current = self.matching([s, p, o], scope);
        std::iter::from_fn(move || {
            loop {
                if let Some(triple) = current.next() {
                    return Some(triple);
                }
                let spelling = others.iter_mut().find_map(|spellings| spellings.split_off_first())?;
                budget::charge(1);
                current = self.matching([s, p, Some(*spelling)], scope);
            }
        })
    }

    /// As [`Self::count`], for [`Self::matching_by_value`].
    pub fn count_by_value(self, [s, p, o]: Query, scope: Scope) -> usize {
        let o = o.map(|id| self.canonical(id));
        let mut count = self.count([s, p, o], scope);
        for spellings in self.other_spellings(o) {
            for spelling in spellings {
                budget::charge(1);
                count += self.count([s, p, Some(*spelling)], scope);
            }
        }
        count
    }

    /// A number that is higher the later a triple was added. `None` if the graph lacks it.
    pub fn rank(self, triple: Triple) -> Option<usize> {
        let mut layers = self.all_layers();
        let row = layers.find_map(|layer| layer.triples.row_of(triple))?;
        Some(row + layers.map(Layer::end).sum::<usize>())
    }

    /// Whether any triple has `owl:sameAs` as its predicate.
    pub fn has_equality(self) -> bool {
        let has_it = |layer: Option<&Layer>| layer.is_some_and(|layer| layer.triples.has_equality);
        self.top.triples.has_equality
            || has_it(self.base)
            || has_it(self.shared())
            || reads::ask_whole(|whole| whole.triples.has_equality) == Some(true)
    }

    /// The distinct predicates of the top layer's triples.
    pub fn top_predicates(self) -> impl Iterator<Item = TermId> + use<'a> {
        self.top.triples.predicates()
    }

    /// The predicates of both layers' triples. One may come twice.
    pub fn predicates(self) -> impl Iterator<Item = TermId> + use<'a> {
        self.base.into_iter().flat_map(|base| base.triples.predicates()).chain(self.top_predicates())
    }

    /// The distinct subjects of the top layer's triples.
    pub fn top_subjects(self) -> impl Iterator<Item = TermId> + use<'a> {
        self.top.triples.subjects()
    }

    /// The predicates of the base's triples that have `subject` as their subject, and perhaps some more.
    pub fn base_predicates_of_subject(self, subject: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        self.base_predicates(subject, Triples::predicates_of_subject)
    }

    /// The predicates of the base's triples that have `object` as their object, and perhaps some more.
    pub fn base_predicates_of_object(self, object: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        self.base_predicates(object, Triples::predicates_of_object)
    }

    fn base_predicates(
        self,
        term: TermId,
        of: fn(&Triples, TermId) -> &[TermId],
    ) -> impl Iterator<Item = TermId> + use<'a> {
        let is_known = self.is_in_base(term);
        let own = [self.base, self.shared()].into_iter().flatten().filter(move |_| is_known);
        let of_whole = is_known.then(|| reads::ask_whole(|it| SmallVec::<[_; 8]>::from_slice(of(&it.triples, term))));
        own.flat_map(move |layer| of(&layer.triples, term)).copied().chain(of_whole.flatten().unwrap_or_default())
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
