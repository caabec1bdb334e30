//! Making the notifications for the consumers of a subscription that an event matches.

use super::derived::Origin;
use super::reasoning::ReasonedContent;
use crate::engine::access::Cleared;
use crate::engine::budget::{OwnerBudgets, spend_allowance};
use crate::engine::filter::{Availability, EvalContext, RowOrder, Selection};
use crate::engine::matching::MatchOutcome;
use crate::engine::routing::entries::{ConsumerEntry, SubscriptionEntry};
use crate::engine::routing::routes::CandidateRoute;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{
    Content, Entry, EntryMetadata, Event, Key, Notification, NotificationData, Payloads, StreamInput, Timestamp,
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
    /// For each link that the event is sent over so far, the index of its notification.
    pub links: Vec<(Key, usize)>,
    pub budgets: OwnerBudgets<'a>,
    pub notifications: &'a mut Vec<Cleared<Notification>>,
    /// A subscription with a pattern gets inputs instead of notifications.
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
            let candidate = self.snapshot.candidate_route(origin.source, candidate.subscription, candidate.consumer);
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

    /// The input that a subscription's pattern gets, with the consumer not filled in. `None` if it has no pattern.
    fn input_for(&mut self, Entry { meta, spec }: &SubscriptionEntry) -> Option<StreamInput> {
        let automaton = spec.plan.pattern.as_ref()?;
        let entailed = self.reasoned.entailed.as_ref()?;
        let order =
            self.budgets.evaluate(&meta.owner, || automaton.definition.order_of(self.event, entailed, self.snapshot));
        let RowOrder { time, rank } = order.unwrap_or_default();
        Some(StreamInput { processor: meta.key, version: meta.position, time, rank, ..StreamInput::default() })
    }

    /// Adds a notification, or an input for a pattern, for each consumer whose route lets the event through. An overrun
    /// of a budget makes a dead letter.
    pub fn send(
        &mut self,
        subscription: Option<&SubscriptionEntry>,
        consumers: Vec<&ConsumerEntry>,
        outcome: &MatchOutcome,
    ) {
        spend_allowance(STEPS_PER_CONSUMER * consumers.len() as u64);
        let pattern = subscription.and_then(|entry| self.input_for(entry));
        let selection = subscription.and_then(|entry| entry.spec.plan.selection.as_ref());
        let is_selected_for_each = selection.is_some_and(|selection| selection.mentions_a_party());
        let mut selected = None;
        for consumer in consumers {
            let candidate = CandidateRoute {
                is_filtered: self.is_filtered,
                ..self.snapshot.candidate_route(self.origins[0].source, subscription, consumer)
            };
            let link = Some(&consumer.meta).filter(|it| it.owner.is_peer());
            let expires = subscription.map_or(self.event.expires, |entry| entry.spec.expiry_of(self.event));
            if link.is_some_and(|link| !self.should_forward(link, subscription.is_some(), expires)) {
                continue;
            }
            // Labels are checked before any expression runs, so that no budget is spent on an event that the recipients
            // may not see. Without expressions, it is enough that they are checked as the notification is cleared.
            let has_expressions = selection.is_some() || self.event.lineage.is_some() || candidate.has_checks();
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
            let selecting = subscription.zip(selection).filter(|_| outcome.is_ok());
            let outcome = match (is_allowed, selecting) {
                (Ok(false), _) => continue,
                (Err(overrun), _) => Err(overrun),
                // The peer matches the event again, so it is sent even if matching it here failed.
                (Ok(true), _) if link.is_some() => Ok(None),
                (Ok(true), None) => outcome.clone(),
                (Ok(true), Some((subscription, selection))) => {
                    let mut context = context();
                    // A derived event has no single source or publisher.
                    if self.event.lineage.is_some() {
                        context.parties[..2].fill(Availability::Absent);
                    }
                    candidate.restrict_for_selection(selection, &mut context, &mut label);
                    let earlier = selected.take().filter(|_| !is_selected_for_each);
                    selected.insert(earlier.unwrap_or_else(|| self.select(subscription, selection, &context))).clone()
                }
            };
            let inline =
                if consumer.spec.options().payloads == Payloads::Inline { self.event.attachment_size() } else { 0 };
            let whole = NotificationData::Event(self.event.size() + inline);
            let (data, failure) = match outcome {
                Ok(made) => (made.map_or(whole, NotificationData::Made), None),
                Err(reason) => (whole, Some(reason)),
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
            match (candidate.clear(notification), &pattern) {
                (Some(cleared), Some(input)) if cleared.failure.is_none() => self.inputs.push(StreamInput {
                    consumer: cleared.consumer,
                    label: cleared.label.clone(),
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

    /// Applies a subscription's `select` to the event.
    fn select(
        &mut self,
        Entry { meta, spec }: &SubscriptionEntry,
        selection: &Selection,
        context: &EvalContext<'_>,
    ) -> MatchOutcome {
        let has_same_names = spec.vocabulary.is_none() || spec.vocabulary == self.event.vocabulary;
        let published = has_same_names.then(|| self.reasoned.record()).flatten();
        let outline =
            spec.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id)).map(|vocabulary| &vocabulary.outline);
        let selected = self.budgets.evaluate(&meta.owner, || selection.apply(context, published, outline))?;
        Ok(Some(Content::json(&selected.into())))
    }
}
