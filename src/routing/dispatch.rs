//! From an event to its notifications.

use std::cell::{Cell, LazyCell};
use std::sync::Arc;

use serde_json::Value;

use super::Snapshot;
use super::history::is_replayed;
use super::sending::Dispatch;
use super::subscriptions::{SubscriptionEntry, Subscriptions};
use super::way::{ConsumerEntry, SourceEntry};
use crate::access::Cleared;
use crate::budget::Purse;
use crate::filter::{Given, Situation};
use crate::formats::records::Record;
use crate::formats::{Context, Format, Origin, read_entailments, read_rdf};
use crate::graph::vocabulary::iri;
use crate::graph::{Hashed, Statements};
use crate::matching::{Audience, Outcome};
use crate::model::{
    Entry, Error, Event, EventKind, Input, Key, Label, Limits, Notification, Obstacle, Owner, Position, Readership,
    Result, Status, Timestamp, Topics,
};
use crate::reasoning::{Entailed, Knowledge};
use crate::scalar::{Place, Scalar};
use crate::vocabulary::{lift, xml_form};
use crate::xpath::Document;

/// An event's content, read and reasoned over. An opaque payload has neither part, unless it states its quality.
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
    pub sequel: Sequel,
    /// Those of a derived event's ancestors that a constraint reads.
    pub ancestors: Vec<Event>,
    /// It is found again if it is needed after it was let go.
    pub understood: Option<Understood>,
    /// How many subscriptions the index could not rule out.
    pub candidates: usize,
    /// What the index found, by subscription.
    found: Vec<(Key, Outcome)>,
}

/// What an event leads to, beside its notifications.
#[derive(Default)]
pub struct Sequel {
    pub(super) for_patterns: Vec<Input>,
    pub(super) for_compositions: Vec<Input>,
    /// The news that it contradicts the knowledge.
    pub(super) inconsistency: Option<Box<Routed>>,
}

impl Routed {
    /// How many events of one commit keep their graphs until then, in case the registry changes before it.
    pub const MOST_GRAPHS_KEPT: usize = 64;

    /// Forgets whom it was found to be for.
    pub(super) fn start_again(&mut self) {
        (self.notifications, self.sequel, self.found) = Default::default();
    }

    /// Whether the index found that a subscription's query matches, or that its filter may.
    pub(super) fn was_found(&self, subscription: Key) -> bool {
        self.found.iter().any(|(key, _)| *key == subscription)
    }

    /// Frees its graphs.
    pub fn let_go(&mut self) {
        self.understood = None;
        self.sequel.inconsistency.iter_mut().for_each(|news| news.let_go());
    }

    pub fn new(event: Event, understood: Option<Understood>) -> Self {
        Self {
            event,
            notifications: Vec::new(),
            is_time_stated: false,
            digest: String::new(),
            sequel: Sequel::default(),
            ancestors: Vec::new(),
            understood,
            candidates: 0,
            found: Vec::new(),
        }
    }
}

/// Which subscriptions and consumers an event is tried on, and when.
pub(super) struct Reach<'a> {
    pub subscriptions: &'a Subscriptions,
    /// Only those of this owner.
    pub owner: Option<&'a Owner>,
    pub consumers: &'a dyn Fn(&SubscriptionEntry) -> Vec<&'a ConsumerEntry>,
    pub now: Timestamp,
    /// The event is read back from the log.
    pub is_past: bool,
}

/// What keeps a subscription from hearing an event, whatever its content.
pub(super) fn deafness(
    Entry { stamp, spec }: &SubscriptionEntry,
    event: &Event,
    now: Timestamp,
) -> impl Iterator<Item = Obstacle> {
    let is_on_topic = |wanted: &Topics| event.topic.as_ref().is_some_and(|topic| wanted.matches(topic));
    let is_of_its_sources =
        if event.lineage.is_some() { spec.sources.is_none() } else { spec.listens_to(&event.source) };
    let checks = [
        (Obstacle::Subscription, spec.status(now) == Status::Active),
        (Obstacle::Address, !matches!(&event.readership, Readership::Owner(owner) if *owner != stamp.owner)),
        (Obstacle::Source, is_of_its_sources),
        (Obstacle::Topic, spec.plan.topics.as_deref().is_none_or(is_on_topic)),
        (
            Obstacle::Time,
            spec.extras()
                .max_age
                .and_then(|age| age.after(event.time).ok())
                .is_none_or(|end| end > now || spec.plan.pattern.is_some()),
        ),
    ];
    checks.into_iter().filter(|(_, passes)| !passes).map(|(obstacle, _)| obstacle)
}

impl Snapshot {
    /// The JSON-LD contexts among the knowledge.
    pub fn contexts(&self) -> impl Iterator<Item = &Context> {
        self.documents.after(None).filter_map(|it| it.spec.context.as_ref())
    }

    /// `record` is the event's content, if that is parsed already.
    pub fn understand(&self, event: &Event, record: Option<Record>, limits: &Limits) -> Result<Understood> {
        self.understand_under(&self.knowledge, event, record, limits)
    }

    pub(super) fn understand_under(
        &self,
        knowledge: &Arc<Knowledge>,
        event: &Event,
        record: Option<Record>,
        limits: &Limits,
    ) -> Result<Understood> {
        let entail = |mut graph: Statements| {
            for (aspect, value) in &event.quality {
                let value = Scalar::text(value.as_str()).interpreted().to_literal();
                graph.push([iri(&Event::iri(&event.id)), iri(&aspect.iri()), Hashed::new(value)]);
            }
            let own = graph.len();
            let brought = event.passage.as_ref().and_then(|passage| passage.entailed.as_deref());
            brought.map(|text| read_entailments(text, &mut graph, limits.event_triples)).transpose()?;
            knowledge.entail_after(&graph, own, event.received, limits).map_err(|error| error.within("the event"))
        };
        let record = match (record, Format::of(&event.content.media_type)?) {
            (Some(record), _) => record,
            (None, Format::Json) => serde_json::from_slice(&event.content.bytes).map_err(Error::internal)?,
            (None, Format::Rdf(syntax)) => {
                let base = Event::iri(&event.id);
                let origin = Origin {
                    base: &base,
                    blank_prefix: "e",
                    nesting: limits.nesting,
                    most_triples: limits.event_triples,
                    flag: "--max-event-triples",
                    may_be_a_context: false,
                };
                let entailed = entail(read_rdf(&event.content, syntax, &origin)?)?;
                return Ok(Understood { entailed: Some(entailed), record: None });
            }
            (None, _) => {
                let entailed = (!event.quality.is_empty()).then(|| entail(Statements::small())).transpose()?;
                return Ok(Understood { entailed, record: None });
            }
        };
        let vocabulary = event.vocabulary.as_ref().and_then(|id| self.vocabulary(id));
        let entailed = entail(lift(&record, vocabulary, limits.event_triples)?)?;
        Ok(Understood { entailed: Some(entailed), record: Some(record.into()) })
    }

    /// An event's own label, joined with those that its sources, their vocabularies and its terms have now.
    pub fn label_event(&self, event: &Event, understood: Option<&Understood>) -> Label {
        let of_flow = |so_far: Label, (source, vocabulary)| {
            let label = self.join(&self.label_of_flows([(source, vocabulary)]), &so_far);
            self.with_vocabularies(&label, self.sources.get(source).and_then(|source| source.spec.vocabulary.as_ref()))
        };
        let label = match &event.lineage {
            Some(lineage) => lineage.flows().fold(event.label.clone(), of_flow),
            None => of_flow(event.label.clone(), (&event.source, &event.vocabulary)),
        };
        match understood.and_then(|understood| understood.entailed.as_ref()) {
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
        Situation { parties, ..Situation::of(&self.knowledge, understood.entailed.as_ref().into(), Some(now)) }
    }

    pub fn route(&self, routed: &mut Routed, limits: &Limits) -> Result<()> {
        routed.found.clear();
        self.route_among(routed, &self.subscriptions, limits)?;
        self.feed_compositions(routed, limits)?;
        routed.sequel.inconsistency = self.inconsistency_of(routed, limits);
        Ok(())
    }

    /// Brings up to date what was routed at an earlier position, under the same knowledge and through the same
    /// source. Only the subscriptions that were written since then are looked for.
    pub fn reroute(&self, events: &mut [Routed], since: Position, limits: &Limits) -> Result<()> {
        let recent = self.subscriptions.since(since);
        let is_unchanged =
            |key: Key| self.subscriptions.shelf.by_key(key).is_some_and(|entry| entry.stamp.position <= since);
        for routed in events {
            let mut next = Some(routed);
            while let Some(routed) = next {
                routed.found.retain(|(key, _)| is_unchanged(*key));
                self.route_among(routed, &recent, limits)?;
                if self.compositions.position.max(self.access.position) > since {
                    self.feed_compositions(routed, limits)?;
                }
                next = routed.sequel.inconsistency.as_deref_mut();
            }
        }
        Ok(())
    }

    fn route_among(&self, routed: &mut Routed, subscriptions: &Subscriptions, limits: &Limits) -> Result<()> {
        let (consumers, now) = (&|entry: &SubscriptionEntry| self.consumers_of(entry), routed.event.received);
        self.route_within(routed, &Reach { subscriptions, owner: None, consumers, now, is_past: false }, limits)
    }

    pub(super) fn route_within(&self, routed: &mut Routed, reach: &Reach<'_>, limits: &Limits) -> Result<()> {
        if routed.event.kind == EventKind::Match {
            routed.notifications = self.send_match(routed, limits);
            return Ok(());
        }
        self.complete(routed, reach, limits)
    }

    pub(super) fn as_xml(&self, event: &Event) -> String {
        xml_form(event.as_published_xml(), &event.id, event.vocabulary.as_ref().and_then(|id| self.vocabulary(id)))
    }

    /// As [`Self::complete`], for an event that is read back from the log, under the knowledge and the labels of today.
    pub(super) fn complete_stored(&self, routed: &mut Routed, reach: &Reach<'_>, limits: &Limits) {
        let completed = self.understand(&routed.event, None, limits).and_then(|understood| {
            routed.event.label = self.label_event(&routed.event, Some(&understood));
            routed.understood = Some(understood);
            self.complete(routed, reach, limits)
        });
        if let Err(error) = completed {
            tracing::warn!(event = %routed.event.id, kind = ?error.kind, "a stored event can no longer be reasoned over");
        }
    }

    /// Adds what the index finds within reach, and makes the notifications of all that was found.
    fn complete(&self, routed: &mut Routed, reach: &Reach<'_>, limits: &Limits) -> Result<()> {
        let Routed { event, notifications, sequel, ancestors, understood, found, candidates, .. } = routed;
        let evaluated = Cell::from_mut(candidates);
        notifications.clear();
        sequel.for_patterns.clear();
        let carriers = if reach.is_past { Vec::new() } else { self.carriers(event) };
        if !event.readership.is_direct()
            && carriers.is_empty()
            && found.is_empty()
            && reach.subscriptions.shelf.is_empty()
        {
            return Ok(());
        }
        let again = understood.is_none().then(|| self.understand(event, None, limits)).transpose()?;
        let Some(understood) = understood.as_ref().or(again.as_ref()) else { return Ok(()) };
        let Some(origins) = self.origins(event, ancestors, limits) else { return Ok(()) };
        let (purse, inputs) = (Purse::new(limits), &mut sequel.for_patterns);
        let mut dispatch = Dispatch {
            snapshot: self,
            origins: &origins,
            event,
            understood,
            now: reach.now,
            is_filtered: true,
            links: Vec::new(),
            purse,
            notifications,
            inputs,
        };
        if let Some(consumers) = self.addressees(event, understood.entailed.as_ref(), reach.now, limits) {
            dispatch.send(None, consumers, &Ok(None));
            return Ok(());
        }

        let area = LazyCell::new(|| event.area.as_deref().and_then(|text| text.parse::<Place>().ok()));
        let xml = LazyCell::new(|| self.as_xml(event));
        let document = LazyCell::new(|| Document::parse(&xml).ok());
        let admit = |key: Key| {
            evaluated.set(evaluated.get() + 1);
            let entry @ Entry { stamp, spec } = &**reach.subscriptions.shelf.by_key(key)?;
            let is_its_turn = reach.is_past || !(spec.extras().is_replaying && is_replayed(event, spec));
            let is_in_reach = is_its_turn && reach.owner.is_none_or(|owner| *owner == stamp.owner);
            (is_in_reach && deafness(entry, event, reach.now).next().is_none()).then_some(&stamp.owner)
        };
        let scopes =
            reach.subscriptions.scopes_of(event, || area.as_ref(), understood.entailed.as_ref().map(Entailed::view));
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
        let mut situation = self.at_source(origins[0].source, understood, reach.now);
        if event.lineage.is_some() {
            situation.parties = [Given::Pending; 4];
        }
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
        dispatch.send(None, carriers, &Ok(None));
        Ok(())
    }
}
