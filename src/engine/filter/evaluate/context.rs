//! The data on which a filter is evaluated, and how one step of a path is followed in it.

use std::borrow::Cow;

use oxigraph::model::Term;
use smallvec::{SmallVec, smallvec};

use super::party::PartyRecord;
use crate::engine::budget;
use crate::engine::filter::check::Catalogue;
use crate::engine::filter::paths::{FieldPaths, PathRoot, Step};
use crate::engine::graph::vocabulary::{iri, rdf};
use crate::engine::graph::{Scope, TermId, View};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::scalar::Scalar;
use crate::model::{Aspect, Event, Timestamp};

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
    pub knowledge: &'a Knowledge,
    /// Tells which fields are declared to be strings. Without it, all text is untyped.
    pub catalogue: Option<&'a dyn Catalogue>,
    pub event: Availability<&'a Entailed>,
    /// The value of `now()`. `None` while there is no event.
    pub now: Option<Timestamp>,
    /// The publisher, the source, the subscriber and the consumer, in that order.
    pub parties: [Availability<&'a PartyRecord>; 4],
    /// In an expression of a row pattern, the value of each slot.
    pub slots: &'a [Option<Cow<'a, Scalar>>],
    /// For each slot, whether it comes from a field that is declared to be a string.
    pub string_slots: &'a [bool],
}

/// What a path points at: a term in the event's graph, or a node of a party's record.
#[derive(Clone, Copy)]
pub(in crate::engine::filter) enum Element<'a> {
    Term(TermId),
    Party(&'a PartyRecord),
}

pub(in crate::engine::filter) type Elements<'a> = SmallVec<[Availability<Element<'a>>; 2]>;

impl<'a> EvalContext<'a> {
    /// A context in which all the parties are absent.
    pub fn new(knowledge: &'a Knowledge, event: Availability<&'a Entailed>, now: Option<Timestamp>) -> Self {
        Self {
            knowledge,
            catalogue: None,
            event,
            now,
            parties: [Availability::Absent; 4],
            slots: &[],
            string_slots: &[],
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

    /// The event's subjects that are records of the filter's vocabulary. There may be none.
    pub(in crate::engine::filter) fn records(&self, paths: &FieldPaths) -> Elements<'a> {
        let event = match self.event {
            Availability::Known(event) => event,
            Availability::Absent => return Elements::new(),
            Availability::Pending => return smallvec![Availability::Pending],
        };
        let view = event.view();
        let Some(class) = view.find(&paths.class) else { return Elements::new() };
        let new = view.matching([None, Some(rdf::TYPE), Some(class)], Scope::Top).map(|[record, ..]| record);
        let known = event.subjects().iter().copied().take_while(|subject| view.is_in_base(*subject));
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
            let view = event.view();
            let mut stated = view
                .matching([None, Some(view.find(&iri(&aspect.iri()))?), None], Scope::Top)
                .inspect(|_| budget::charge(1));
            let is_the_event =
                |id| matches!(view.term(id), Term::NamedNode(iri) if iri.as_str().starts_with(Event::NAMESPACE));
            Scalar::of_term(view.term(stated.find(|[subject, ..]| is_the_event(*subject))?[2]))
        })
    }

    pub(in crate::engine::filter) fn party(&self, root: PathRoot) -> Availability<Element<'a>> {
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
            Availability::Known(Element::Party(node)) => {
                budget::charge(1 + node.fields.len() as u64 / 8);
                let named = node
                    .fields
                    .iter()
                    .filter(|(name, node)| *name == step.name && (accepts_objects || node.value.is_some()));
                found.extend(named.map(|(_, node)| Availability::Known(Element::Party(node))));
            }
            Availability::Known(Element::Term(subject)) => {
                let view = self.view();
                let objects = step
                    .predicate
                    .as_ref()
                    .and_then(|predicate| view.find(predicate))
                    .map(|predicate| view.objects(subject, predicate));
                let objects = objects.into_iter().flatten().inspect(|_| budget::charge(1));
                found.extend(
                    objects
                        .filter(|id| accepts_objects || view.value_of(*id).is_some())
                        .map(|id| Availability::Known(Element::Term(id))),
                );
                found.reverse();
            }
        }
        if found.is_empty() { smallvec![Availability::Absent] } else { found }
    }

    pub(in crate::engine::filter) fn value(&self, element: Element<'a>) -> Option<Cow<'a, Scalar>> {
        match element {
            Element::Term(id) => self.view().value_of(id).and_then(Scalar::of_term).map(Cow::Owned),
            Element::Party(node) => node.value.as_ref().map(Cow::Borrowed),
        }
    }
}
