//! Finding the subscriptions that an event matches.
//!
//! The indexes give the subscriptions whose queries match, or whose filters may. Each of those is then checked exactly
//! against its area, its filter and its XPath, on its owner's budget. A [`NotificationBuilder`] takes the ones that
//! pass.
//!
//! All of this reads the snapshot, and writes only to the caller's [`RoutedEvent`].

use std::cell::{Cell, LazyCell, OnceCell};

use super::notifications::NotificationBuilder;
use super::reasoning::{ReasonedContent, area_of};
use super::routed_event::RoutedEvent;
use super::views::{Deliveries, IndexMatch};
use crate::engine::access::Cleared;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::Availability;
use crate::engine::knowledge::LabelSet;
use crate::engine::matching::Eligibility;
use crate::engine::reasoning::Entailed;
use crate::engine::routing::entries::{ConsumerEntry, Member, SubscriptionEntry};
use crate::engine::routing::indexes::Subscriptions;
use crate::engine::routing::snapshot::Snapshot;
use crate::engine::scalar::Place;
use crate::engine::xpath::{Document, XPath};
use crate::model::{
    Audience, Entry, Event, EventKind, Key, Limits, Notification, Obstacle, Owner, Result, Status, Subscription,
    Timestamp, Topics,
};

/// The subscriptions and consumers on which an event is tried, and the time at which it is tried. Live routing tries
/// all of them. A replay, a catch-up or an explanation tries only some.
pub struct DispatchTargets<'a> {
    pub subscriptions: &'a Subscriptions,
    /// If set, only this owner's subscriptions are tried.
    pub owner: Option<&'a Owner>,
    /// Gives the consumers to try for a subscription.
    pub consumers: &'a dyn Fn(&SubscriptionEntry) -> Vec<&'a ConsumerEntry>,
    pub now: Timestamp,
    /// Whether the event is tried as a past event, as in a replay. Subscriptions that are replaying then take it, and
    /// the [carrier links](Snapshot::carrier_links) to mobile peers do not.
    pub is_past: bool,
    /// If set, knowledge with any other label is left out.
    pub knowledge_labels: Option<&'a LabelSet>,
}

/// An event under one view of the knowledge.
#[derive(Clone, Copy)]
struct Dispatched<'a> {
    event: &'a Event,
    ancestors: &'a [Event],
    reasoned: &'a ReasonedContent,
}

const UNREADABLE: &str = "the event can no longer be reasoned over, so it is not known whether it matches; the knowledge or a limit has changed since it came";

/// Whether a replay sends this event to the subscription. Keyed records are replayed only to patterns and windows. Any other
/// subscription is sent the source's current records instead.
pub fn is_replayed(event: &Event, subscription: &Member<Subscription>) -> bool {
    event.subject.is_none() || subscription.plan.reads_versions()
}

impl DispatchTargets<'_> {
    /// Whether the event is to be tried on the subscription.
    fn admits(&self, entry @ Entry { meta, spec }: &SubscriptionEntry, event: &Event) -> bool {
        let is_not_left_to_replay = self.is_past || !(spec.extras().is_replaying && is_replayed(event, spec));
        is_not_left_to_replay
            && self.owner.is_none_or(|owner| *owner == meta.owner)
            && obstacles_to(entry, event, self.now).next().is_none()
    }

    /// The subscriptions that the indexes find for the event, in no particular order and perhaps twice. `area` caches
    /// the event's area, and `candidates` counts the subscriptions that are looked at.
    pub(super) fn look_up(
        &self,
        event: &Event,
        entailed: Option<&Entailed>,
        area: &OnceCell<Option<Place>>,
        candidates: &mut usize,
        limits: &Limits,
    ) -> Vec<IndexMatch> {
        let subscriptions = self.subscriptions;
        let candidates = Cell::from_mut(candidates);
        let admit = |key: Key| {
            candidates.set(candidates.get() + 1);
            let entry = subscriptions.table.by_key(key)?;
            self.admits(entry, event).then_some(&entry.meta.owner)
        };
        let scopes = subscriptions.scopes_of(event, || area.get_or_init(|| area_of(event)).as_ref(), entailed);
        let eligibility = Eligibility { scopes: &scopes, admit: &admit };
        let found = entailed.map(|it| subscriptions.index.matches(it, self.now, limits, eligibility));
        let mut found: Vec<_> =
            found.unwrap_or_default().into_iter().map(|(key, outcome)| (key, Some(outcome))).collect();
        let unfiltered = subscriptions.unfiltered(&scopes).chain(subscriptions.by_attributes(event));
        let unfiltered = unfiltered.filter(|key| admit(*key).is_some());
        unfiltered.for_each(|key| found.push((key, Some(Ok(None)))));
        let eligibility = Eligibility { scopes: &scopes, admit: &admit };
        let against = subscriptions.counterevidence.find(event, entailed, self.now, limits, eligibility);
        found.extend(against.into_iter().map(|key| (key, None)));
        if self.is_past && event.subject.is_some() {
            let alerts = subscriptions.processed().map(|entry| entry.meta.key).filter(|key| admit(*key).is_some());
            found.extend(alerts.map(|key| (key, None)));
        }
        found
    }
}

/// The reasons why a subscription does not get an event. It checks only what does not depend on the event's content.
pub fn obstacles_to(
    Entry { meta, spec }: &SubscriptionEntry,
    event: &Event,
    now: Timestamp,
) -> impl Iterator<Item = Obstacle> {
    let is_on_topic = |wanted: &Topics| event.topic.as_ref().is_some_and(|topic| wanted.matches(topic));
    let is_of_its_sources =
        if event.lineage.is_some() { spec.sources.is_none() } else { spec.listens_to(&event.source) };
    // For a pattern or an alert, `max_age` limits the age of what it sends, and not that of the records behind it.
    let is_fresh = spec.too_old_at(event).is_none_or(|end| end > now) || spec.plan.is_processed();
    let checks = [
        (Obstacle::Subscription, spec.status(now) == Status::Active),
        (Obstacle::Address, !matches!(&event.audience, Audience::Owner(owner) if *owner != meta.owner)),
        (Obstacle::Source, is_of_its_sources),
        (Obstacle::Topic, spec.plan.topics.as_deref().is_none_or(is_on_topic)),
        (Obstacle::Time, is_fresh),
        (Obstacle::State, event.kind != EventKind::Repeat || spec.plan.reads_repeats()),
    ];
    checks.into_iter().filter(|(_, passes)| !passes).map(|(obstacle, _)| obstacle)
}

impl Snapshot {
    /// Finds all that an event leads to: notifications, inputs for stream processors, and the report of an
    /// inconsistency.
    pub fn route(&self, routed: &mut RoutedEvent, limits: &Limits) -> Result<()> {
        routed.index_matches.clear();
        self.route_among(routed, &self.subscriptions, limits)?;
        self.add_composition_inputs(routed, limits)?;
        routed.follow_ups.inconsistencies = self.inconsistencies_of(routed, limits);
        Ok(())
    }

    pub(super) fn route_among(
        &self,
        routed: &mut RoutedEvent,
        subscriptions: &Subscriptions,
        limits: &Limits,
    ) -> Result<()> {
        let consumers = &|entry: &SubscriptionEntry| self.consumers_of(entry);
        let now = routed.event.received;
        self.route_within(
            routed,
            &DispatchTargets { subscriptions, owner: None, consumers, now, is_past: false, knowledge_labels: None },
            limits,
        )
    }

    /// Makes the event's notifications and pattern inputs for the given targets.
    pub(in crate::engine::routing) fn route_within(
        &self,
        routed: &mut RoutedEvent,
        targets: &DispatchTargets<'_>,
        limits: &Limits,
    ) -> Result<()> {
        match routed.event.kind {
            EventKind::Match => routed.notifications = self.notifications_of_match(routed, limits),
            _ => self.dispatch(routed, targets, limits)?,
        }
        Ok(())
    }

    /// Like [`Self::dispatch`], for an event that is read back from the log. The current knowledge and labels apply.
    ///
    /// It returns whether the event can still be reasoned over. If not, the event becomes a dead letter for everyone
    /// who might have received it.
    pub(in crate::engine::routing) fn dispatch_stored(
        &self,
        routed: &mut RoutedEvent,
        targets: &DispatchTargets<'_>,
        limits: &Limits,
    ) -> bool {
        let outcome = self.parse_and_reason(&routed.event, None, limits).and_then(|reasoned| {
            routed.event.label = self.event_label(&routed.event, Some(&reasoned));
            routed.reasoned = Some(reasoned);
            self.dispatch(routed, targets, limits)
        });
        let Err(error) = outcome else { return true };
        tracing::warn!(event = %routed.event.id, kind = ?error.kind, "a stored event can no longer be reasoned over");
        routed.event.label = self.event_label(&routed.event, None);
        routed.notifications = self.dead_letters_of(&routed.event, &routed.ancestors, UNREADABLE, targets, limits);
        false
    }

    /// The dead letters for an event that cannot be read. They reveal only that the event exists. They go only where
    /// the producers' constraints hold without reading it.
    fn dead_letters_of(
        &self,
        event: &Event,
        ancestors: &[Event],
        reason: &str,
        targets: &DispatchTargets<'_>,
        limits: &Limits,
    ) -> Vec<Cleared<Notification>> {
        let common = self.knowledge.common();
        let mut budgets = OwnerBudgets::new(limits);
        let mut letters = Vec::new();
        let Some(origins) = self.origins(common, event, ancestors, limits) else { return letters };
        for subscription in targets.subscriptions.table.iter().filter(|entry| targets.admits(entry, event)) {
            for consumer in (targets.consumers)(subscription).into_iter().filter(|it| !it.meta.owner.is_peer()) {
                let candidate = |source| self.candidate_route(source, Some(subscription), consumer);
                if origins.iter().all(|origin| {
                    candidate(origin.source)
                        .failed_producer_constraint(common, None, targets.now, &mut budgets)
                        .is_none()
                }) && let Some(label) = candidate(origins[0].source).notification_label(&event.label)
                {
                    let failure = Some(reason.to_owned());
                    let letter =
                        Notification { label, failure, ..Notification::for_event(event, &subscription.meta.owner) };
                    letters.extend(candidate(origins[0].source).clear(letter));
                }
            }
        }
        letters
    }

    /// Looks the event up in the targets' indexes, and adds the subscriptions found to its `index_matches`. It then
    /// makes the notifications for every subscription in that list, including those from an earlier lookup.
    fn dispatch(&self, routed: &mut RoutedEvent, targets: &DispatchTargets<'_>, limits: &Limits) -> Result<()> {
        let RoutedEvent { event, notifications, follow_ups, ancestors, reasoned, index_matches, candidates, .. } =
            routed;
        notifications.clear();
        follow_ups.subscription_inputs.clear();
        follow_ups.recheck = None;
        let has_carriers = !(targets.is_past || self.carrier_links(event).is_empty());
        let has_subscriptions = !(index_matches.is_empty() && targets.subscriptions.table.is_empty());
        if !has_subscriptions && !has_carriers && !event.audience.is_direct() {
            return Ok(());
        }
        let recomputed = reasoned.is_none().then(|| self.parse_and_reason(event, None, limits)).transpose()?;
        let Some(common) = reasoned.as_ref().or(recomputed.as_ref()) else { return Ok(()) };
        let deliveries = self.dispatch_by_views(event, common, targets.knowledge_labels, limits, |reasoned| {
            let mut deliveries = Deliveries { index_matches: std::mem::take(index_matches), ..Deliveries::default() };
            match reasoned {
                Ok(reasoned) => {
                    let dispatched = Dispatched { event, ancestors, reasoned };
                    *candidates += self.dispatch_under(dispatched, targets, &mut deliveries, limits);
                    let next = self.next_recheck(event, reasoned, &deliveries.index_matches, targets, limits);
                    follow_ups.recheck = follow_ups.recheck.into_iter().chain(next).min();
                }
                Err(error) => {
                    deliveries.notifications = self.dead_letters_of(event, ancestors, &error.detail, targets, limits)
                }
            }
            deliveries
        });
        Deliveries {
            notifications: *notifications,
            inputs: follow_ups.subscription_inputs,
            index_matches: *index_matches,
            exclusions: follow_ups.exclusions,
        } = deliveries;
        Ok(())
    }

    /// Dispatches an event under the view that it was reasoned over with, as if every route had that view. It returns how
    /// many subscriptions it has looked at.
    fn dispatch_under(
        &self,
        Dispatched { event, ancestors, reasoned }: Dispatched<'_>,
        targets: &DispatchTargets<'_>,
        Deliveries { notifications, inputs, index_matches, .. }: &mut Deliveries,
        limits: &Limits,
    ) -> usize {
        let mut candidates = 0;
        let Some(origins) = self.origins(&reasoned.knowledge, event, ancestors, limits) else { return candidates };
        let mut builder = NotificationBuilder {
            snapshot: self,
            origins: &origins,
            event,
            reasoned,
            now: targets.now,
            is_filtered: true,
            is_match: true,
            links: Vec::new(),
            budgets: OwnerBudgets::new(limits),
            notifications,
            inputs,
        };
        if let Some(consumers) = self.addressees(event, reasoned, targets.now, limits) {
            builder.send(None, consumers, &Ok(None));
            return candidates;
        }

        let area = OnceCell::new();
        let xml = LazyCell::new(|| self.as_xml(event));
        let document = LazyCell::new(|| Document::parse(&xml).ok());
        let found = targets.look_up(event, reasoned.entailed.as_ref(), &area, &mut candidates, limits);
        if index_matches.is_empty() {
            *index_matches = found;
        } else {
            index_matches.extend(found);
        }
        index_matches.sort_by_key(|(key, outcome)| (*key, outcome.is_none()));
        index_matches.dedup_by_key(|(key, _)| *key);

        // The indexes only approximate areas and filters, and ignore XPath, so those are checked here. A filter's
        // conditions on a party that is not known yet are checked on each route.
        let mut context = self.eval_context_at_source(origins[0].source, reasoned, targets.now);
        if event.lineage.is_some() {
            context.parties = [Availability::Pending; 4];
        }
        for (key, outcome) in index_matches.iter() {
            let Some(subscription) = self.subscriptions.table.by_key(*key) else { continue };
            let plan = &subscription.spec.plan;
            let is_in_area =
                |wanted: &_| area.get().and_then(Option::as_ref).is_some_and(|area| area.intersects(wanted));
            let holds = |xpath: &XPath| document.as_ref().is_some_and(|document| xpath.matches(document));
            let is_wanted = || {
                outcome.is_some()
                    && plan.area.as_deref().is_none_or(is_in_area)
                    && plan.passes_filter(event, &context)
                    && plan.xpath.as_deref().is_none_or(holds)
            };
            // These are computed outside the budget, because an overrun would leave the lazy cells half initialized.
            if plan.xpath.is_some() {
                LazyCell::force(&document);
            }
            if plan.area.is_some() {
                area.get_or_init(|| area_of(event));
            }
            let consumers = || (targets.consumers)(subscription);
            match (builder.budgets.evaluate(&subscription.meta.owner, is_wanted), outcome) {
                (Ok(true), Some(outcome)) => builder.send(Some(subscription), consumers(), outcome),
                (Err(overrun), _) => builder.send(Some(subscription), consumers(), &Err(overrun)),
                _ if plan.alert.as_ref().is_some_and(|alert| alert.needs_failing(event, targets.is_past)) => {
                    builder.send_against(subscription, consumers());
                }
                _ => {}
            }
        }
        if !targets.is_past {
            builder.send(None, self.carrier_links(event), &Ok(None));
        }
        candidates
    }
}
