//! Making the notifications for the consumers of a subscription that an event matches.

use super::derived::Origin;
use super::reasoning::ReasonedContent;
use super::shaping::{Shaped, Shaper};
use crate::engine::access::Cleared;
use crate::engine::budget::{OwnerBudgets, spend_allowance};
use crate::engine::filter::{Availability, EvalContext, RowOrder};
use crate::engine::matching::MatchOutcome;
use crate::engine::routing::entries::{ConsumerEntry, SubscriptionEntry};
use crate::engine::routing::routes::CandidateRoute;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{
    Entry, EntryMetadata, Event, Key, Notification, NotificationData, Payloads, RecordChange, StreamInput, Timestamp,
};

/// What checking one route takes from the allowance. It is not charged to any owner's budget.
const STEPS_PER_CONSUMER: u64 = 16;

/// Takes one event along its routes, and collects the notifications and pattern inputs that result.
pub struct NotificationBuilder<'a> {
    pub snapshot: &'a Snapshot,
    /// The sources that the event came through. There is at least one.
    pub origins: &'a [Origin<'a>],
    pub event: &'a Event,
    pub reasoned: &'a ReasonedContent,
    pub now: Timestamp,
    /// Whether the subscription's filter is checked on each route, if it reads a party.
    pub is_filtered: bool,
    /// Whether the event matches the subscription, as far as is known without a route.
    pub is_match: bool,
    /// For each link that the event is sent over so far, the index of its notification.
    pub links: Vec<(Key, usize)>,
    pub budgets: OwnerBudgets<'a>,
    pub notifications: &'a mut Vec<Cleared<Notification>>,
    /// A subscription with a pattern or an alert gets inputs instead of notifications.
    pub inputs: &'a mut Vec<StreamInput>,
}

impl NotificationBuilder<'_> {
    /// Whether all the constraints hold. A derived event must pass the route from each of its origins.
    fn allows(&mut self, candidate: &CandidateRoute<'_>, context: &EvalContext<'_>) -> Result<bool, String> {
        if self.event.lineage.is_none() {
            return candidate
                .first_failed_check(context, Some(context.event), &mut self.budgets)
                .map(|failed| failed.is_none());
        }
        let mut verdict = Ok(true);
        for origin in self.origins {
            let candidate = CandidateRoute {
                is_filtered: candidate.is_filtered,
                ..self.snapshot.candidate_route(origin.source, candidate.subscription, candidate.consumer)
            };
            let published = origin.published(self.event, context.event);
            match candidate.first_failed_check(
                &EvalContext {
                    joined: context.joined,
                    ..candidate.eval_context(context.knowledge, context.event, context.now)
                },
                published,
                &mut self.budgets,
            ) {
                Ok(None) => {}
                Ok(Some(_)) => return Ok(false),
                Err(overrun) => verdict = Err(overrun),
            }
        }
        verdict
    }

    /// The input that a subscription's pattern or alert gets, with the consumer not filled in. `None` if it has neither.
    fn input_for(&mut self, Entry { meta, spec }: &SubscriptionEntry) -> Option<StreamInput> {
        if spec.plan.alert.is_some() {
            // The versions of a keyed record stay in the order of the log, among its removals.
            let time = (self.event.subject.is_some() && !spec.plan.reads_versions()).then_some(Timestamp::MIN);
            return Some(StreamInput { processor: meta.key, version: meta.position, time, ..StreamInput::default() });
        }
        let automaton = spec.plan.pattern.as_ref()?;
        let entailed = self.reasoned.entailed.as_ref()?;
        let order =
            self.budgets.evaluate(&meta.owner, || automaton.definition.order_of(self.event, entailed, self.snapshot));
        let RowOrder { time, rank } = order.unwrap_or_default();
        Some(StreamInput { processor: meta.key, version: meta.position, time, rank, ..StreamInput::default() })
    }

    /// Gives an alert an event that does not match it, and so may end what has held.
    pub fn send_against(&mut self, subscription: &SubscriptionEntry, consumers: Vec<&ConsumerEntry>) {
        self.is_match = false;
        self.send(Some(subscription), consumers, &Ok(None));
        self.is_match = true;
    }

    /// Adds a notification, or an input for a pattern or an alert, for each consumer whose route lets the event through. An overrun
    /// of a budget makes a dead letter.
    pub fn send(
        &mut self,
        subscription: Option<&SubscriptionEntry>,
        consumers: Vec<&ConsumerEntry>,
        outcome: &MatchOutcome,
    ) {
        spend_allowance(STEPS_PER_CONSUMER * consumers.len() as u64);
        let input = subscription.and_then(|entry| self.input_for(entry));
        let has_alert = subscription.is_some_and(|entry| entry.spec.plan.alert.is_some());
        // An event without a key counts as added.
        let is_unwanted = |entry: &SubscriptionEntry| !entry.spec.extras().wants_change(RecordChange::Added);
        if !has_alert && self.event.subject.is_none() && subscription.is_some_and(is_unwanted) {
            return;
        }
        let shaping = subscription.filter(|entry| has_alert || entry.spec.plan.output.is_some());
        let is_shaped_for_each = shaping.is_some_and(|entry| {
            let mut paths = entry.spec.plan.shaping_paths().chain(entry.spec.plan.filter.iter().map(|it| &*it.paths));
            paths.any(|paths| paths.mentions_a_party())
        });
        let mut shaped = None;
        for consumer in consumers {
            let candidate = CandidateRoute {
                // An alert also needs to know where its filter fails.
                is_filtered: self.is_filtered && !has_alert,
                ..self.snapshot.candidate_route(self.origins[0].source, subscription, consumer)
            };
            let link = Some(&consumer.meta).filter(|it| it.owner.is_peer());
            let expires = subscription.map_or(self.event.expires, |entry| entry.spec.expiry_of(self.event));
            if link.is_some_and(|link| !self.should_forward(link, subscription.is_some(), expires)) {
                continue;
            }
            // Labels are checked before any expression runs, so that no budget is spent on an event that the recipients
            // may not see. Without expressions, it is enough that they are checked as the notification is cleared.
            let has_expressions = shaping.is_some() || self.event.lineage.is_some() || candidate.has_checks();
            let label = match has_expressions {
                true => candidate.notification_label(&self.event.label),
                false => candidate.unchecked_label(&self.event.label),
            };
            let Some(mut label) = label else { continue };
            let content = self.reasoned.entailed.as_ref().into();
            let now = Some(self.now);
            let knowledge = &self.reasoned.knowledge;
            let plain = || candidate.eval_context(knowledge, content, now);
            let joined = if has_expressions {
                candidate.joined_records(&plain(), &mut label, &mut self.budgets)
            } else {
                Ok(None)
            };
            let context = || match &joined {
                Ok(Some(joined)) => EvalContext { joined: Availability::Known(joined), ..plain() },
                _ => plain(),
            };
            let is_allowed = if has_expressions { self.allows(&candidate, &context()) } else { Ok(true) };
            let is_allowed = match (is_allowed, &joined) {
                (Ok(true), Err(reason)) => Err(reason.clone()),
                (is_allowed, _) => is_allowed,
            };
            let outcome = match (is_allowed, shaping, outcome) {
                (Ok(false), ..) => continue,
                (Err(overrun), ..) => Err(overrun),
                // The peer matches the event again, so it is sent even if matching it here failed.
                (Ok(true), ..) if link.is_some() => Ok(Shaped::Notification(None)),
                (Ok(true), Some(subscription), Ok(results)) => {
                    let mut restricted = context();
                    // A derived event has no single source or publisher.
                    if self.event.lineage.is_some() {
                        restricted.parties[..2].fill(Availability::Absent);
                    }
                    candidate.restrict_for_output(&mut restricted, &mut label);
                    let earlier = shaped.take().filter(|_| !is_shaped_for_each);
                    let Self { snapshot, event, reasoned, is_match, .. } = *self;
                    let mut shaper = Shaper { snapshot, event, reasoned, is_match, budgets: &mut self.budgets };
                    let shape = || shaper.shape(subscription, &candidate, [&context(), &restricted], results);
                    shaped.insert(earlier.unwrap_or_else(shape)).clone()
                }
                (Ok(true), ..) => {
                    outcome.clone().map(|results| Shaped::Notification(results.map(NotificationData::Made)))
                }
            };
            let inline =
                if consumer.spec.options().payloads == Payloads::Inline { self.event.attachment_size() } else { 0 };
            let whole = NotificationData::Event(self.event.size() + inline);
            let (data, alert_row, failure) = match outcome {
                Ok(Shaped::Nothing) => continue,
                Ok(Shaped::Notification(made)) => (made.unwrap_or(whole), None, None),
                Ok(Shaped::Row(row)) => (whole, Some(row), None),
                Err(reason) => (whole, None, Some(reason)),
            };
            let notification = Notification {
                consumer: consumer.meta.key,
                subscription: None,
                sending_owner: candidate.sending_owner().clone(),
                label,
                priority: self.event.priority,
                expires,
                change: None,
                data,
                failure,
            };
            match (candidate.clear(notification), &input) {
                (Some(cleared), Some(input)) if cleared.failure.is_none() => self.inputs.push(StreamInput {
                    consumer: cleared.consumer,
                    label: cleared.label.clone(),
                    alert_row,
                    ..input.clone()
                }),
                (Some(cleared), _) if link.is_some() => self.send_over_link(cleared),
                (cleared, _) => self.notifications.extend(cleared),
            }
        }
    }

    /// Whether to queue the event for a link. If it is already queued there, a subscription can only extend its
    /// lifetime.
    fn should_forward(&self, link: &EntryMetadata, is_wanted: bool, expires: Option<Timestamp>) -> bool {
        match self.links.iter().find(|(key, _)| *key == link.key) {
            Some((_, index)) => {
                is_wanted && self.notifications[*index].expires.is_some_and(|end| expires.is_none_or(|own| own > end))
            }
            None => self.snapshot.why_not_forwarded(&link.owner, self.event).is_none(),
        }
    }

    /// Adds the link's one notification of the event, or replaces it.
    fn send_over_link(&mut self, notification: Cleared<Notification>) {
        match self.links.iter().find(|(key, _)| *key == notification.consumer) {
            Some((_, index)) => self.notifications[*index] = notification.for_link(),
            None => {
                self.links.push((notification.consumer, self.notifications.len()));
                self.notifications.push(notification.for_link());
            }
        }
    }
}
