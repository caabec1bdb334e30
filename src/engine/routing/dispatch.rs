//! From an event to the subscriptions that it matches. What each is then sent is left to [`sending`](super::sending).

use std::cell::{Cell, LazyCell};

use super::history::is_replayed;
use super::sending::Dispatch;
use super::subscriptions::{SubscriptionEntry, Subscriptions};
use super::understanding::area_of;
use super::way::ConsumerEntry;
use super::{RoutedEvent, Snapshot};
use crate::engine::access::Cleared;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::Availability;
use crate::engine::matching::Eligibility;
use crate::engine::reasoning::Entailed;
use crate::engine::xpath::{Document, XPath};
use crate::model::{
    Audience, Entry, Event, EventKind, Key, Limits, Notification, Obstacle, Owner, Position, Result, Status, Timestamp,
    Topics,
};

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

const UNREADABLE: &str = "the event can no longer be reasoned over, so it is not known whether it matches; the knowledge or a limit has changed since it came";

impl Reach<'_> {
    /// Whether the event is to be tried on the subscription.
    fn admits(&self, entry @ Entry { meta, spec }: &SubscriptionEntry, event: &Event) -> bool {
        let is_its_turn = self.is_past || !(spec.extras().is_replaying && is_replayed(event, spec));
        is_its_turn
            && self.owner.is_none_or(|owner| *owner == meta.owner)
            && obstacles_to(entry, event, self.now).next().is_none()
    }
}

/// What keeps a subscription from hearing an event, whatever its content.
pub(super) fn obstacles_to(
    Entry { meta, spec }: &SubscriptionEntry,
    event: &Event,
    now: Timestamp,
) -> impl Iterator<Item = Obstacle> {
    let is_on_topic = |wanted: &Topics| event.topic.as_ref().is_some_and(|topic| wanted.matches(topic));
    let is_of_its_sources =
        if event.lineage.is_some() { spec.sources.is_none() } else { spec.listens_to(&event.source) };
    // A pattern's rows may be older than its matches.
    let is_fresh = spec.too_old_at(event).is_none_or(|end| end > now) || spec.plan.pattern.is_some();
    let checks = [
        (Obstacle::Subscription, spec.status(now) == Status::Active),
        (Obstacle::Address, !matches!(&event.audience, Audience::Owner(owner) if *owner != meta.owner)),
        (Obstacle::Source, is_of_its_sources),
        (Obstacle::Topic, spec.plan.topics.as_deref().is_none_or(is_on_topic)),
        (Obstacle::Time, is_fresh),
        (Obstacle::State, event.kind != EventKind::Repeat || spec.plan.pattern.is_some()),
    ];
    checks.into_iter().filter(|(_, passes)| !passes).map(|(obstacle, _)| obstacle)
}

impl Snapshot {
    /// Finds all that an event leads to: notifications, inputs, and the news of an inconsistency.
    pub fn route(&self, routed: &mut RoutedEvent, limits: &Limits) -> Result<()> {
        routed.found.clear();
        self.route_among(routed, &self.subscriptions, limits)?;
        self.feed_compositions(routed, limits)?;
        routed.follow_ups.inconsistency = self.inconsistency_of(routed, limits);
        Ok(())
    }

    /// Brings up to date what was routed at an earlier position, under the same knowledge and through the same
    /// source. Only the subscriptions that were written since then are looked for.
    pub fn reroute(&self, events: &mut [RoutedEvent], since: Position, limits: &Limits) -> Result<()> {
        let recent = self.subscriptions.since(since);
        let is_unchanged =
            |key: Key| self.subscriptions.table.by_key(key).is_some_and(|entry| entry.meta.position <= since);
        for routed in events {
            let mut next = Some(routed);
            while let Some(routed) = next {
                routed.found.retain(|(key, _)| is_unchanged(*key));
                self.route_among(routed, &recent, limits)?;
                if self.compositions.position.max(self.access.position) > since {
                    self.feed_compositions(routed, limits)?;
                }
                next = routed.follow_ups.inconsistency.as_deref_mut();
            }
        }
        Ok(())
    }

    fn route_among(&self, routed: &mut RoutedEvent, subscriptions: &Subscriptions, limits: &Limits) -> Result<()> {
        let consumers = &|entry: &SubscriptionEntry| self.consumers_of(entry);
        let now = routed.event.received;
        self.route_within(routed, &Reach { subscriptions, owner: None, consumers, now, is_past: false }, limits)
    }

    pub(super) fn route_within(&self, routed: &mut RoutedEvent, reach: &Reach<'_>, limits: &Limits) -> Result<()> {
        match routed.event.kind {
            EventKind::Match => routed.notifications = self.send_match(routed, limits),
            _ => self.dispatch(routed, reach, limits)?,
        }
        Ok(())
    }

    /// As [`Self::dispatch`], for an event that is read back from the log, under the knowledge and the labels of today.
    ///
    /// It says whether the event can still be reasoned over. One that cannot is a dead letter for all who might have got it.
    pub(super) fn dispatch_stored(&self, routed: &mut RoutedEvent, reach: &Reach<'_>, limits: &Limits) -> bool {
        let outcome = self.parse_and_reason(&routed.event, None, limits).and_then(|understood| {
            routed.event.label = self.event_label(&routed.event, Some(&understood));
            routed.reasoned = Some(understood);
            self.dispatch(routed, reach, limits)
        });
        let Err(error) = outcome else { return true };
        tracing::warn!(event = %routed.event.id, kind = ?error.kind, "a stored event can no longer be reasoned over");
        routed.event.label = self.event_label(&routed.event, None);
        routed.notifications = self.dead_letters_of(routed, reach, limits);
        false
    }

    /// They tell only that the event is there. The producers' constraints must let it out whatever it says.
    fn dead_letters_of(&self, routed: &RoutedEvent, reach: &Reach<'_>, limits: &Limits) -> Vec<Cleared<Notification>> {
        let event = &routed.event;
        let mut purse = OwnerBudgets::new(limits);
        let mut letters = Vec::new();
        let Some(origins) = self.origins(event, &routed.ancestors, limits) else { return letters };
        for subscription in reach.subscriptions.table.iter().filter(|entry| reach.admits(entry, event)) {
            for consumer in (reach.consumers)(subscription).into_iter().filter(|it| !it.meta.owner.is_peer()) {
                let way = |source| self.way(source, Some(subscription), consumer);
                if origins
                    .iter()
                    .all(|origin| way(origin.source).producers_objection(None, reach.now, &mut purse).is_none())
                    && let Some(label) = way(origins[0].source).carries(&event.label)
                {
                    let failure = Some(UNREADABLE.to_owned());
                    let letter =
                        Notification { label, failure, ..Notification::for_event(event, &subscription.meta.owner) };
                    letters.extend(way(origins[0].source).clear(letter));
                }
            }
        }
        letters
    }

    /// Adds what the index finds within reach, and makes the notifications of all that was found.
    fn dispatch(&self, routed: &mut RoutedEvent, reach: &Reach<'_>, limits: &Limits) -> Result<()> {
        let RoutedEvent {
            event,
            notifications,
            follow_ups: sequel,
            ancestors,
            reasoned: understood,
            found,
            candidates,
            ..
        } = routed;
        let evaluated = Cell::from_mut(candidates);
        notifications.clear();
        sequel.for_patterns.clear();
        let carriers = if reach.is_past { Vec::new() } else { self.carriers(event) };
        let has_subscriptions = !(found.is_empty() && reach.subscriptions.table.is_empty());
        if !has_subscriptions && carriers.is_empty() && !event.audience.is_direct() {
            return Ok(());
        }
        let again = understood.is_none().then(|| self.parse_and_reason(event, None, limits)).transpose()?;
        let Some(understood) = understood.as_ref().or(again.as_ref()) else { return Ok(()) };
        let Some(origins) = self.origins(event, ancestors, limits) else { return Ok(()) };

        let mut dispatch = Dispatch {
            snapshot: self,
            origins: &origins,
            event,
            understood,
            now: reach.now,
            is_filtered: true,
            links: Vec::new(),
            purse: OwnerBudgets::new(limits),
            notifications,
            inputs: &mut sequel.for_patterns,
        };
        if let Some(consumers) = self.addressees(event, understood.entailed.as_ref(), reach.now, limits) {
            dispatch.send(None, consumers, &Ok(None));
            return Ok(());
        }

        let area = LazyCell::new(|| area_of(event));
        let xml = LazyCell::new(|| self.as_xml(event));
        let document = LazyCell::new(|| Document::parse(&xml).ok());
        let admit = |key: Key| {
            evaluated.set(evaluated.get() + 1);
            let entry = reach.subscriptions.table.by_key(key)?;
            reach.admits(entry, event).then_some(&entry.meta.owner)
        };
        let scopes =
            reach.subscriptions.scopes_of(event, || area.as_ref(), understood.entailed.as_ref().map(Entailed::view));
        found.extend(reach.subscriptions.plain(&scopes).filter(|key| admit(*key).is_some()).map(|key| (key, Ok(None))));
        if let Some(entailed) = &understood.entailed {
            let audience = Eligibility { scopes: &scopes, admit: &admit };
            found.extend(reach.subscriptions.index.matches(entailed, reach.now, limits, audience));
        }
        found.sort_by_key(|(key, _)| *key);
        found.dedup_by_key(|(key, _)| *key);

        // The index only narrows by areas and filters, and knows no XPath. What a filter asks of a party that is not known
        // yet is left to each way.
        let mut situation = self.situation_at_source(origins[0].source, understood, reach.now);
        if event.lineage.is_some() {
            situation.parties = [Availability::Pending; 4];
        }
        for (key, outcome) in found.iter() {
            let Some(subscription) = self.subscriptions.table.by_key(*key) else { continue };
            let wants = &subscription.spec.plan;
            let is_in_area = |wanted: &_| area.as_ref().is_some_and(|area| area.intersects(wanted));
            let holds = |xpath: &XPath| document.as_ref().is_some_and(|document| xpath.matches(document));
            let is_wanted = || {
                wants.area.as_deref().is_none_or(is_in_area)
                    && wants.filter.as_ref().is_none_or(|filter| filter.matches(&situation))
                    && wants.xpath.as_deref().is_none_or(holds)
            };
            // Outside the budget, whose overrun would leave them half made.
            if wants.xpath.is_some() {
                LazyCell::force(&document);
            }
            if wants.area.is_some() {
                LazyCell::force(&area);
            }
            match dispatch.purse.evaluate(&subscription.meta.owner, is_wanted) {
                Ok(false) => {}
                Ok(true) => dispatch.send(Some(subscription), (reach.consumers)(subscription), outcome),
                Err(overrun) => dispatch.send(Some(subscription), (reach.consumers)(subscription), &Err(overrun)),
            }
        }
        dispatch.send(None, carriers, &Ok(None));
        Ok(())
    }
}
