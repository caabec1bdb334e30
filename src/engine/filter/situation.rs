//! What a filter is evaluated on, and the elements that its paths lead to.

use std::borrow::Cow;

use oxigraph::model::Term;
use smallvec::{SmallVec, smallvec};

use super::tree::{Paths, Root, Step};
use super::{Catalogue, Facts};
use crate::engine::budget;
use crate::engine::graph::vocabulary::{iri, rdf};
use crate::engine::graph::{Scope, TermId, View};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::scalar::Scalar;
use crate::model::{Aspect, Event, Timestamp};

#[derive(Debug, Clone, Copy)]
pub enum Given<T> {
    Known(T),
    /// There is none, so all that is asked of it is unknown.
    Absent,
    /// It is not known yet, so it may be anything.
    Pending,
}

impl<T> Given<T> {
    pub(super) fn known(self) -> Option<T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    pub(super) fn and_then<U>(self, next: impl FnOnce(T) -> Option<U>) -> Given<U> {
        match self {
            Self::Known(value) => next(value).into(),
            Self::Absent => Given::Absent,
            Self::Pending => Given::Pending,
        }
    }
}

impl<T> From<Option<T>> for Given<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Known)
    }
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub knowledge: &'a Knowledge,
    /// It tells which fields are strings. Without it, all text is untyped.
    pub catalogue: Option<&'a dyn Catalogue>,
    pub event: Given<&'a Entailed>,
    /// `None` while there is no event.
    pub now: Option<Timestamp>,
    /// The publisher, the source, the subscriber and the consumer.
    pub parties: [Given<&'a Facts>; 4],
    /// The values that an expression of a row pattern reads.
    pub slots: &'a [Option<Cow<'a, Scalar>>],
    /// Which of those come from fields that are strings.
    pub string_slots: &'a [bool],
}

/// Where a path has got to.
#[derive(Clone, Copy)]
pub(super) enum Element<'a> {
    Term(TermId),
    Fact(&'a Facts),
}

pub(super) type Elements<'a> = SmallVec<[Given<Element<'a>>; 2]>;

impl<'a> Situation<'a> {
    /// With no party.
    pub fn of(knowledge: &'a Knowledge, event: Given<&'a Entailed>, now: Option<Timestamp>) -> Self {
        Self { knowledge, catalogue: None, event, now, parties: [Given::Absent; 4], slots: &[], string_slots: &[] }
    }

    /// With something else in place of some parties.
    pub fn without(mut self, hidden: [bool; 4], instead: Given<&'a Facts>) -> Self {
        self.parties.iter_mut().zip(hidden).filter(|(_, is_hidden)| *is_hidden).for_each(|(party, _)| *party = instead);
        self
    }

    pub(super) fn view(&self) -> View<'a> {
        if let Given::Known(event) = self.event { event.view() } else { self.knowledge.view() }
    }

    /// The event's subjects that are records of the filter's vocabulary. There may be none.
    pub(super) fn records(&self, paths: &Paths) -> Elements<'a> {
        let event = match self.event {
            Given::Known(event) => event,
            Given::Absent => return Elements::new(),
            Given::Pending => return smallvec![Given::Pending],
        };
        let view = event.view();
        let Some(class) = view.find(&paths.class) else { return Elements::new() };
        let new = view.matching([None, Some(rdf::TYPE), Some(class)], Scope::Top).map(|[record, ..]| record);
        let known = event.subjects().iter().copied().take_while(|subject| view.is_in_base(*subject));
        let known = known.filter(|subject| view.count([*subject, rdf::TYPE, class].map(Some), Scope::Base) > 0);
        let mut records: Elements<'a> = new
            .filter(|record| event.is_subject(*record))
            .chain(known)
            .map(|id| Given::Known(Element::Term(id)))
            .collect();
        budget::charge(records.len() as u64);
        records.reverse();
        records
    }

    /// An aspect of the event's quality, which the event states of itself.
    pub(super) fn quality(&self, aspect: Aspect) -> Given<Scalar> {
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

    pub(super) fn party(&self, root: Root) -> Given<Element<'a>> {
        match self.parties.get(root as usize) {
            Some(Given::Known(facts)) => Given::Known(Element::Fact(facts)),
            Some(Given::Pending) => Given::Pending,
            _ => Given::Absent,
        }
    }

    /// What a step leads to, in the record's order, or else the one absent element.
    pub(super) fn step(&self, from: Given<Element<'a>>, step: &Step, takes_objects: bool) -> Elements<'a> {
        let mut found = Elements::new();
        match from {
            Given::Absent => {}
            Given::Pending => found.push(Given::Pending),
            Given::Known(Element::Fact(facts)) => {
                budget::charge(1 + facts.fields.len() as u64 / 8);
                let named = facts
                    .fields
                    .iter()
                    .filter(|(name, facts)| *name == step.name && (takes_objects || facts.value.is_some()));
                found.extend(named.map(|(_, facts)| Given::Known(Element::Fact(facts))));
            }
            Given::Known(Element::Term(subject)) => {
                let view = self.view();
                let objects = step
                    .predicate
                    .as_ref()
                    .and_then(|predicate| view.find(predicate))
                    .map(|predicate| view.objects(subject, predicate));
                let objects = objects.into_iter().flatten().inspect(|_| budget::charge(1));
                found.extend(
                    objects
                        .filter(|id| takes_objects || view.value_of(*id).is_some())
                        .map(|id| Given::Known(Element::Term(id))),
                );
                found.reverse();
            }
        }
        if found.is_empty() { smallvec![Given::Absent] } else { found }
    }

    pub(super) fn value(&self, element: Element<'a>) -> Option<Cow<'a, Scalar>> {
        match element {
            Element::Term(id) => self.view().value_of(id).and_then(Scalar::of_term).map(Cow::Owned),
            Element::Fact(facts) => facts.value.as_ref().map(Cow::Borrowed),
        }
    }
}
