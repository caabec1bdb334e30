//! From an event to its notifications.

use std::cell::{Cell, LazyCell};
use std::sync::Arc;

use serde_json::Value;

use super::Snapshot;
use super::subscriptions::{SubscriptionEntry, Subscriptions};
use super::way::{ConsumerEntry, SourceEntry};
use crate::access::Cleared;
use crate::budget::Purse;
use crate::filter::{Given, Situation};
use crate::formats::records::Record;
use crate::formats::{Format, Origin, read_rdf};
use crate::matching::{Audience, Outcome};
use crate::model::{
    Content, Data, Entry, Error, Event, Id, Key, Label, Limits, Notification, Position, Result, Status, Timestamp,
    Topics,
};
use crate::reasoning::Entailed;
use crate::scalar::Place;
use crate::vocabulary::{lift, xml_form};
use crate::xpath::Document;

/// An event's content, read and reasoned over. An opaque payload has neither part.
pub struct Understood {
    pub entailed: Option<Entailed>,
    pub record: Option<Value>,
}

/// An event with all that one snapshot makes of it.
pub struct Routed {
    pub event: Event,
    pub notifications: Vec<Cleared<Notification>>,
    /// Whether the publisher or the record says when it happened.
    pub is_time_stated: bool,
    /// The same for equal records. Only a keyed source's have one.
    pub digest: String,
    /// The consumers that the publisher names, in place of subscriptions.
    to: Option<Arc<[Id]>>,
    /// It is found again if it is needed after it was let go.
    pub understood: Option<Understood>,
    /// How many subscriptions the index could not rule out.
    pub candidates: usize,
    /// What the index found, by subscription.
    found: Vec<(Key, Outcome)>,
}

impl Routed {
    pub fn new(event: Event, understood: Option<Understood>, to: Option<Arc<[Id]>>) -> Self {
        Self {
            event,
            notifications: Vec::new(),
            is_time_stated: false,
            digest: String::new(),
            to,
            understood,
            candidates: 0,
            found: Vec::new(),
        }
    }
}

/// Which subscriptions and consumers an event is tried on, and when.
pub(super) struct Reach<'a> {
    pub subscriptions: &'a Subscriptions,
    pub consumers: &'a dyn Fn(&SubscriptionEntry) -> Vec<&'a ConsumerEntry>,
    pub now: Timestamp,
}

impl Snapshot {
    /// `record` is the event's content, if that is parsed already.
    pub fn understand(&self, event: &Event, record: Option<Record>, limits: &Limits) -> Result<Understood> {
        let record = match (record, Format::of(&event.content.media_type)?) {
            (Some(record), _) => record,
            (None, Format::Json) => serde_json::from_slice(&event.content.bytes).map_err(Error::internal)?,
            (None, Format::Rdf(syntax)) => {
                let base = format!("urn:infod:event:{}", event.id);
                let origin = Origin {
                    base: &base,
                    blank_prefix: "e",
                    nesting: limits.nesting,
                    most_triples: limits.event_triples,
                    flag: "--max-event-triples",
                };
                let entailed = self.entail(event, &read_rdf(&event.content, syntax, &origin)?, limits)?;
                return Ok(Understood { entailed: Some(entailed), record: None });
            }
            (None, _) => return Ok(Understood { entailed: None, record: None }),
        };
        let vocabulary = event.vocabulary.as_ref().and_then(|id| self.vocabulary(id));
        let entailed = self.entail(event, &lift(&record, vocabulary, limits.event_triples)?, limits)?;
        Ok(Understood { entailed: Some(entailed), record: Some(record.into()) })
    }

    fn entail(&self, event: &Event, graph: &crate::graph::Statements, limits: &Limits) -> Result<Entailed> {
        self.knowledge.entail(graph, event.received, limits).map_err(|error| error.within("the event"))
    }

    /// An event's own label, joined with those that its source, its vocabulary and its terms have now.
    pub fn label_event(&self, own: &Label, source: &SourceEntry, understood: &Understood) -> Label {
        let label = self.join(&self.flow_label(source), own);
        match &understood.entailed {
            Some(entailed) => self.term_labels.raise(label, entailed, &self.access.policy),
            None => label,
        }
    }

    /// What a source's own expressions see of an event.
    pub fn at_source<'a>(
        &'a self,
        source: &'a SourceEntry,
        understood: &'a Understood,
        now: Timestamp,
    ) -> Situation<'a> {
        let publisher =
            source.spec.publisher.as_ref().and_then(|id| self.publishers.get(id)).map(|entry| &entry.spec.party.facts);
        let parties = [publisher.into(), Given::Known(&source.spec.party.facts), Given::Pending, Given::Pending];
        Situation { knowledge: &self.knowledge, event: understood.entailed.as_ref().into(), now: Some(now), parties }
    }

    pub fn route(&self, routed: &mut Routed, limits: &Limits) -> Result<()> {
        routed.found.clear();
        self.route_among(routed, &self.subscriptions, limits)
    }

    /// Brings up to date what was routed at an earlier position, under the same knowledge and through the same
    /// source. Only the subscriptions that were written since then are looked for.
    pub fn reroute(&self, events: &mut [Routed], since: Position, limits: &Limits) -> Result<()> {
        let recent = self.subscriptions.since(since);
        let is_unchanged =
            |key: Key| self.subscriptions.shelf.by_key(key).is_some_and(|entry| entry.stamp.position <= since);
        events.iter_mut().try_for_each(|routed| {
            routed.found.retain(|(key, _)| is_unchanged(*key));
            self.route_among(routed, &recent, limits)
        })
    }

    fn route_among(&self, routed: &mut Routed, subscriptions: &Subscriptions, limits: &Limits) -> Result<()> {
        self.complete(
            routed,
            &Reach { subscriptions, consumers: &|entry| self.consumers_of(entry), now: routed.event.received },
            limits,
        )
    }

    /// Adds what the index finds within reach, and makes the notifications of all that was found.
    pub(super) fn complete(&self, routed: &mut Routed, reach: &Reach<'_>, limits: &Limits) -> Result<()> {
        let Routed { event, notifications, to, understood, found, candidates, .. } = routed;
        let evaluated = Cell::from_mut(candidates);
        notifications.clear();
        if to.is_none() && found.is_empty() && reach.subscriptions.shelf.is_empty() {
            return Ok(());
        }
        let again = understood.is_none().then(|| self.understand(event, None, limits)).transpose()?;
        let Some(understood) = understood.as_ref().or(again.as_ref()) else { return Ok(()) };
        let source = self.sources.require(&event.source)?;
        let mut dispatch = Dispatch {
            snapshot: self,
            source,
            event,
            understood,
            now: reach.now,
            purse: Purse::new(limits),
            notifications,
        };
        if let Some(ids) = to {
            dispatch.send(
                None,
                ids.iter().filter_map(|id| self.consumers.get(id)).map(|entry| &**entry).collect(),
                &Ok(None),
            );
            return Ok(());
        }

        let area = LazyCell::new(|| event.area.as_deref().and_then(|text| text.parse::<Place>().ok()));
        let xml = LazyCell::new(|| {
            xml_form(event.as_published_xml(), &event.id, event.vocabulary.as_ref().and_then(|id| self.vocabulary(id)))
        });
        let document = LazyCell::new(|| Document::parse(&xml).ok());
        let admit = |key: Key| {
            evaluated.set(evaluated.get() + 1);
            let Entry { stamp, spec } = &**reach.subscriptions.shelf.by_key(key)?;
            let is_on_topic = |wanted: &Topics| event.topic.as_ref().is_some_and(|topic| wanted.matches(topic));
            let listens = spec.status(reach.now) == Status::Active && spec.listens_to(&event.source);
            (listens && spec.plan.topics.as_deref().is_none_or(is_on_topic)).then_some(&stamp.owner)
        };
        let scopes = reach.subscriptions.scopes_of(event);
        found.extend(reach.subscriptions.plain(&scopes).filter(|key| admit(*key).is_some()).map(|key| (key, Ok(None))));
        if let Some(entailed) = &understood.entailed {
            found.extend(reach.subscriptions.index.matches(
                entailed,
                reach.now,
                limits,
                Audience { scopes: &scopes, admit: &admit },
            ));
        }
        found.sort_by_key(|(key, _)| *key);
        found.dedup_by_key(|(key, _)| *key);
        let situation = self.at_source(source, understood, reach.now);
        for (subscription, outcome) in
            found.iter().filter_map(|(key, outcome)| Some((self.subscriptions.shelf.by_key(*key)?, outcome)))
        {
            let wants = &subscription.spec.plan;
            let is_wanted = || {
                wants.area.as_ref().is_none_or(|wanted| area.as_ref().is_some_and(|area| area.intersects(wanted)))
                    && wants.filter.as_ref().is_none_or(|filter| filter.matches(&situation))
                    && wants
                        .xpath
                        .as_ref()
                        .is_none_or(|xpath| document.as_ref().is_some_and(|document| xpath.holds(document)))
            };
            // Outside the budget, whose overrun would leave them half made.
            if wants.xpath.is_some() {
                LazyCell::force(&document);
            }
            if wants.area.is_some() {
                LazyCell::force(&area);
            }
            match dispatch.purse.evaluate(&subscription.stamp.owner, is_wanted) {
                Ok(false) => {}
                Ok(true) => dispatch.send(Some(subscription), (reach.consumers)(subscription), outcome),
                Err(overrun) => dispatch.send(Some(subscription), (reach.consumers)(subscription), &Err(overrun)),
            }
        }
        Ok(())
    }
}

/// One event on its ways.
struct Dispatch<'a> {
    snapshot: &'a Snapshot,
    source: &'a SourceEntry,
    event: &'a Event,
    understood: &'a Understood,
    now: Timestamp,
    purse: Purse<'a>,
    notifications: &'a mut Vec<Cleared<Notification>>,
}

impl Dispatch<'_> {
    fn send(&mut self, subscription: Option<&SubscriptionEntry>, consumers: Vec<&ConsumerEntry>, outcome: &Outcome) {
        let selection = subscription.and_then(|entry| entry.spec.plan.selection.as_ref());
        let mut selected = None;
        for consumer in consumers {
            let way = self.snapshot.way(self.source, subscription, consumer);
            // Before any expression runs, so that none spends a budget on what its readers may not see.
            let Some(mut label) = way.carries(&self.event.label) else { continue };
            let mut situation = way.situation(self.understood.entailed.as_ref().into(), Some(self.now));
            let outcome = match (
                way.allows(&situation, &mut self.purse),
                subscription.filter(|_| selection.is_some() && outcome.is_ok()),
            ) {
                (Ok(false), _) => continue,
                (Err(overrun), _) => Err(overrun),
                (Ok(true), None) => outcome.clone(),
                (Ok(true), Some(subscription)) => {
                    selection.inspect(|selection| way.for_selection(selection, &mut situation, &mut label));
                    let earlier =
                        selected.take().filter(|_| !selection.is_some_and(|selection| selection.mentions_a_party()));
                    selected.insert(earlier.unwrap_or_else(|| self.select(subscription, &situation))).clone()
                }
            };
            let whole = Notification { label, ..Notification::of(self.event, way.sender()) };
            let notification = match outcome {
                Ok(made) => Notification { data: made.map_or(whole.data.clone(), Data::Made), ..whole },
                Err(reason) => Notification { failure: Some(reason), ..whole },
            };
            self.notifications.extend(way.clear(notification));
        }
    }

    fn select(&mut self, Entry { stamp, spec }: &SubscriptionEntry, situation: &Situation<'_>) -> Outcome {
        let Some(selection) = &spec.plan.selection else { return Ok(None) };
        let has_same_names = spec.vocabulary.is_none() || spec.vocabulary == self.event.vocabulary;
        let published = self.understood.record.as_ref().filter(|_| has_same_names);
        let outline =
            spec.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id)).map(|vocabulary| &vocabulary.outline);
        let selected = self.purse.evaluate(&stamp.owner, || selection.apply(situation, published, outline))?;
        Ok(Some(Content::json(&selected.into())))
    }
}
