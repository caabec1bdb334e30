//! The data on which a filter is evaluated, and how one step of a path is followed in it.
//!
//! An event's fields are read from its record [in place](Entailed::record_in_place) where that is possible, and
//! otherwise from its graph. Only this file knows the difference. An object's own value, such as a place, is always
//! read from the graph.

use std::borrow::Cow;
use std::sync::Arc;

use oxigraph::model::Term;
use smallvec::{SmallVec, smallvec};

use super::party::{JoinedRecords, PartyRecord};
use crate::engine::budget;
use crate::engine::filter::check::Catalogue;
use crate::engine::filter::paths::{FieldPaths, PathRoot, Step};
use crate::engine::formats::records::{JsonKind, ScannedRecord, ValueIndex};
use crate::engine::graph::vocabulary::{iri, rdf};
use crate::engine::graph::{HashedTerm, Scope, TermId, View};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::scalar::Scalar;
use crate::engine::schema::TypedRecord;
use crate::model::{Aspect, Event, Id, Timestamp};

/// Whether an event, a party or a value is available to an evaluation.
#[derive(Debug, Clone, Copy)]
pub enum Availability<T> {
    Known(T),
    /// It does not exist, so its fields are NULL and comparisons with them are unknown.
    Absent,
    /// It is not known yet, so a comparison with it may still turn out either way.
    Pending,
}

impl<T> Availability<T> {
    pub(in crate::engine::filter) fn known(self) -> Option<T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    pub(in crate::engine::filter) fn and_then<U>(self, next: impl FnOnce(T) -> Option<U>) -> Availability<U> {
        match self {
            Self::Known(value) => next(value).into(),
            Self::Absent => Availability::Absent,
            Self::Pending => Availability::Pending,
        }
    }
}

impl<T> From<Option<T>> for Availability<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Known)
    }
}

/// Everything that an evaluation reads, apart from the filter itself. It only borrows, and is cheap to copy.
#[derive(Clone, Copy)]
pub struct EvalContext<'a> {
    /// The view of the knowledge that the reader has. The event, if there is one, lies on it.
    pub knowledge: &'a Arc<Knowledge>,
    /// Tells which fields are declared to be strings. Without it, all text is untyped.
    pub catalogue: Option<&'a dyn Catalogue>,
    pub event: Availability<&'a Entailed>,
    /// The value of `now()`. `None` while there is no event.
    pub now: Option<Timestamp>,
    /// The publisher, the source, the subscriber and the consumer, in that order.
    pub parties: [Availability<&'a PartyRecord>; 4],
    /// The records that the subscription joins to the event.
    pub joined: Availability<&'a JoinedRecords>,
    /// In an expression of a row pattern, the value of each slot.
    pub slots: &'a [Option<Cow<'a, Scalar>>],
    /// For each slot, whether it comes from a field that is declared to be a string.
    pub string_slots: &'a [bool],
    /// Whether the event's fields are read from its graph even if they could be read in place.
    pub reads_graph: bool,
}

/// What a path points at: a term in the event's graph, a value in the event's record, or a node of a party's record.
#[derive(Clone, Copy)]
pub(in crate::engine::filter) enum Element<'a> {
    Term(TermId),
    InPlace(&'a ScannedRecord, ValueIndex),
    Party(&'a PartyRecord),
}

pub(in crate::engine::filter) type Elements<'a> = SmallVec<[Availability<Element<'a>>; 2]>;

impl<'a> EvalContext<'a> {
    /// A context in which all the parties are absent, and no joined record is known yet.
    pub fn new(knowledge: &'a Arc<Knowledge>, event: Availability<&'a Entailed>, now: Option<Timestamp>) -> Self {
        Self {
            knowledge,
            catalogue: None,
            event,
            now,
            parties: [Availability::Absent; 4],
            joined: Availability::Pending,
            slots: &[],
            string_slots: &[],
            reads_graph: false,
        }
    }

    /// Replaces each party that is marked in `hidden` with `instead`.
    pub fn with_hidden_parties_as(mut self, hidden: [bool; 4], instead: Availability<&'a PartyRecord>) -> Self {
        self.parties.iter_mut().zip(hidden).filter(|(_, is_hidden)| *is_hidden).for_each(|(party, _)| *party = instead);
        self
    }

    pub(in crate::engine::filter) fn view(&self) -> View<'a> {
        if let Availability::Known(event) = self.event { event.view() } else { self.knowledge.view() }
    }

    /// The same context, in which every element of the event is an [`Element::Term`].
    pub(in crate::engine::filter) fn on_graph(&self) -> Self {
        Self { reads_graph: true, ..*self }
    }

    /// The graph in which concepts are looked up. A record without a graph says nothing of any named concept, so the
    /// knowledge serves as well.
    pub(in crate::engine::filter) fn view_of_concepts(&self) -> View<'a> {
        match self.event {
            Availability::Known(event) if !event.has_graph() => event.knowledge().view(),
            _ => self.view(),
        }
    }

    /// The event's subjects that are records of the filter's vocabulary. There may be none.
    pub(in crate::engine::filter) fn records(&self, paths: &FieldPaths) -> Elements<'a> {
        self.records_of(paths.vocabulary.as_ref(), &paths.class)
    }

    /// The event's subjects that are records of a vocabulary, whose class is `class`.
    pub(super) fn records_of(&self, vocabulary: Option<&Id>, class: &HashedTerm) -> Elements<'a> {
        let event = match self.event {
            Availability::Known(event) => event,
            Availability::Absent => return Elements::new(),
            Availability::Pending => return smallvec![Availability::Pending],
        };
        if let Some(record) = event.record_in_place().filter(|_| !self.reads_graph) {
            let mut records = Elements::new();
            if vocabulary.is_none() || vocabulary == record.vocabulary() {
                budget::charge(1);
                records.push(Availability::Known(Element::InPlace(&record.values, ScannedRecord::ROOT)));
            }
            return records;
        }
        let view = event.view();
        let Some(class) = view.find(class) else { return Elements::new() };
        let new = view.matching([None, Some(rdf::TYPE), Some(class)], Scope::Top).map(|[record, ..]| record);
        let known = event.subjects().filter(|subject| view.is_in_base(*subject));
        let known = known.filter(|subject| view.count([*subject, rdf::TYPE, class].map(Some), Scope::Base) > 0);
        let mut records: Elements<'a> = new
            .filter(|record| event.is_subject(*record))
            .chain(known)
            .map(|id| Availability::Known(Element::Term(id)))
            .collect();
        budget::charge(records.len() as u64);
        records.reverse();
        records
    }

    /// An aspect of the event's quality, read from the triples that the event states about itself.
    pub(in crate::engine::filter) fn quality(&self, aspect: Aspect) -> Availability<Scalar> {
        self.event.and_then(|event| {
            // An event that states its quality is not read in place.
            let view = event.record_in_place().is_none().then(|| event.view())?;
            let mut stated = view
                .matching([None, Some(view.find(&iri(&aspect.iri()))?), None], Scope::Top)
                .inspect(|_| budget::charge(1));
            let is_the_event =
                |id| matches!(view.term(id), Term::NamedNode(iri) if iri.as_str().starts_with(Event::NAMESPACE));
            Scalar::of_term(view.term(stated.find(|[subject, ..]| is_the_event(*subject))?[2]))
        })
    }

    pub(in crate::engine::filter) fn attribute(&self, name: &str) -> Availability<Scalar> {
        self.event.and_then(|event| event.attributes.get(name).map(Scalar::text))
    }

    pub(in crate::engine::filter) fn party(&self, root: PathRoot) -> Availability<Element<'a>> {
        if root == PathRoot::Joined {
            return self.joined.and_then(|joined| Some(Element::Party(&joined.facts)));
        }
        match self.parties.get(root as usize) {
            Some(Availability::Known(node)) => Availability::Known(Element::Party(node)),
            Some(Availability::Pending) => Availability::Pending,
            _ => Availability::Absent,
        }
    }

    /// The elements that a step leads to, in the record's order. If there are none, the list holds one absent element.
    /// Objects that have no value are left out unless `accepts_objects` is set.
    pub(in crate::engine::filter) fn step(
        &self,
        from: Availability<Element<'a>>,
        step: &Step,
        accepts_objects: bool,
    ) -> Elements<'a> {
        let mut found = Elements::new();
        match from {
            Availability::Absent => {}
            Availability::Pending => found.push(Availability::Pending),
            Availability::Known(element) => self.for_each_child(element, step, |child| {
                if accepts_objects || self.has_value(child) {
                    found.push(Availability::Known(child));
                }
            }),
        }
        if found.is_empty() {
            found.push(Availability::Absent);
        }
        found
    }

    /// Calls `each` with the elements that a step leads to, in the record's order.
    #[inline]
    pub(super) fn for_each_child(&self, from: Element<'a>, step: &Step, mut each: impl FnMut(Element<'a>)) {
        match from {
            Element::Party(node) => {
                budget::charge(1 + node.fields.len() as u64 / 8);
                let named = node.fields.iter().filter(|(name, _)| *name == step.name);
                named.for_each(|(_, node)| each(Element::Party(node)));
            }
            Element::InPlace(record, object) => {
                for (index, value) in record.fields_of(object) {
                    if record.is_named(value, &step.name, step.name_digest) {
                        budget::charge(1);
                        each(Element::InPlace(record, index));
                    }
                }
            }
            Element::Term(subject) => {
                let view = self.view();
                let Some(predicate) = step.predicate.as_ref().and_then(|predicate| view.find(predicate)) else {
                    return;
                };
                let newest_first: SmallVec<[TermId; 8]> =
                    view.objects(subject, predicate).inspect(|_| budget::charge(1)).collect();
                newest_first.iter().rev().for_each(|id| each(Element::Term(*id)));
            }
        }
    }

    /// The blank node of the event's graph that an element stands for, if it is an object.
    pub(super) fn blank_node(&self, element: Element<'a>) -> Option<TermId> {
        match element {
            Element::Term(id) => self.view().term(id).is_blank_node().then_some(id),
            Element::InPlace(record, index) => match record.get(index).kind {
                JsonKind::Object(number) => self.view().find(&TypedRecord::node(number)),
                _ => None,
            },
            Element::Party(_) => None,
        }
    }

    #[inline]
    fn has_value(&self, element: Element<'a>) -> bool {
        match element {
            Element::Term(id) => self.view().value_of(id).is_some(),
            Element::InPlace(record, index) if !matches!(record.get(index).kind, JsonKind::Object(_)) => true,
            Element::InPlace(..) => self.blank_node(element).is_some_and(|id| self.view().value_of(id).is_some()),
            Element::Party(node) => node.value.is_some(),
        }
    }

    pub(in crate::engine::filter) fn value(&self, element: Element<'a>) -> Option<Cow<'a, Scalar>> {
        match element {
            Element::Term(id) => self.view().value_of(id).and_then(Scalar::of_term).map(Cow::Owned),
            Element::InPlace(record, index) => match record.get(index) {
                value if matches!(value.kind, JsonKind::Object(_)) => {
                    self.value(Element::Term(self.blank_node(element)?))
                }
                value => Some(Cow::Owned(record.scalar(value))),
            },
            Element::Party(node) => node.value.as_ref().map(Cow::Borrowed),
        }
    }
}
