//! From a subscription that an event matches to what each of its consumers is sent.

use super::Snapshot;
use super::derived::Origin;
use super::subscriptions::SubscriptionEntry;
use super::understanding::Understood;
use super::way::{ConsumerEntry, Way};
use crate::engine::access::Cleared;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, EvalContext, RowOrder, Selection};
use crate::engine::matching::MatchOutcome;
use crate::model::{
    Content, Entry, EntryMetadata, Event, Key, Notification, NotificationData, Payloads, StreamInput, Timestamp,
};

/// One event on its ways.
pub(super) struct Dispatch<'a> {
    pub snapshot: &'a Snapshot,
    /// At least one.
    pub origins: &'a [Origin<'a>],
    pub event: &'a Event,
    pub understood: &'a Understood,
    pub now: Timestamp,
    /// Whether what the subscription's filter asks of the parties counts.
    pub is_filtered: bool,
    /// The links that it is sent over so far, each with its place among the notifications.
    pub links: Vec<(Key, usize)>,
    pub purse: OwnerBudgets<'a>,
    pub notifications: &'a mut Vec<Cleared<Notification>>,
    /// What a subscription with a pattern gets in place of those.
    pub inputs: &'a mut Vec<StreamInput>,
}

impl Dispatch<'_> {
    /// A derived event takes the way from each of its origins.
    fn allows(&mut self, way: &Way<'_>, situation: &EvalContext<'_>) -> Result<bool, String> {
        if self.event.lineage.is_none() {
            return way
                .objection(situation, Some(situation.event), &mut self.purse)
                .map(|objection| objection.is_none());
        }
        let mut verdict = Ok(true);
        for origin in self.origins {
            let way = self.snapshot.way(origin.source, way.subscription, way.consumer);
            let published = origin.published(self.event, situation.event);
            match way.objection(&way.situation(situation.event, situation.now), published, &mut self.purse) {
                Ok(None) => {}
                Ok(Some(_)) => return Ok(false),
                Err(overrun) => verdict = Err(overrun),
            }
        }
        verdict
    }

    /// For no consumer yet, if the subscription has a pattern.
    fn input_for(&mut self, Entry { meta, spec }: &SubscriptionEntry) -> Option<StreamInput> {
        let automaton = spec.plan.pattern.as_ref()?;
        let entailed = self.understood.entailed.as_ref()?;
        let order =
            self.purse.evaluate(&meta.owner, || automaton.definition.order_of(self.event, entailed, self.snapshot));
        let RowOrder { time, rank } = order.unwrap_or_default();
        Some(StreamInput { processor: meta.key, version: meta.position, time, rank, ..StreamInput::default() })
    }

    /// Adds a notification, or a pattern's input, for each consumer whose way lets the event through. An overrun makes a dead letter.
    pub fn send(
        &mut self,
        subscription: Option<&SubscriptionEntry>,
        consumers: Vec<&ConsumerEntry>,
        outcome: &MatchOutcome,
    ) {
        let pattern = subscription.and_then(|entry| self.input_for(entry));
        let selection = subscription.and_then(|entry| entry.spec.plan.selection.as_ref());
        let is_selected_for_each = selection.is_some_and(|selection| selection.mentions_a_party());
        let mut selected = None;
        for consumer in consumers {
            let way = Way {
                is_filtered: self.is_filtered,
                ..self.snapshot.way(self.origins[0].source, subscription, consumer)
            };
            let link = Some(&consumer.meta).filter(|it| it.owner.is_peer());
            let expires = subscription.map_or(self.event.expires, |entry| entry.spec.expiry_of(self.event));
            if link.is_some_and(|link| !self.is_owed(link, subscription.is_some(), expires)) {
                continue;
            }
            // Before any expression runs, so that none spends a budget on what its readers may not see.
            let Some(mut label) = way.carries(&self.event.label) else { continue };
            let mut situation = way.situation(self.understood.entailed.as_ref().into(), Some(self.now));
            let selecting = subscription.zip(selection).filter(|_| outcome.is_ok());
            let outcome = match (self.allows(&way, &situation), selecting) {
                (Ok(false), _) => continue,
                (Err(overrun), _) => Err(overrun),
                // The peer matches it again, so in doubt it is sent.
                (Ok(true), _) if link.is_some() => Ok(None),
                (Ok(true), None) => outcome.clone(),
                (Ok(true), Some((subscription, selection))) => {
                    // A derived event has no one source or publisher.
                    if self.event.lineage.is_some() {
                        situation.parties[..2].fill(Availability::Absent);
                    }
                    way.for_selection(selection, &mut situation, &mut label);
                    let earlier = selected.take().filter(|_| !is_selected_for_each);
                    selected.insert(earlier.unwrap_or_else(|| self.select(subscription, selection, &situation))).clone()
                }
            };
            let inline =
                if consumer.spec.options().payloads == Payloads::Inline { self.event.attachment_size() } else { 0 };
            let whole = Notification {
                label,
                expires,
                data: NotificationData::Event(self.event.size() + inline),
                ..Notification::for_event(self.event, way.sender())
            };
            let notification = match outcome {
                Ok(made) => Notification { data: made.map_or(whole.data.clone(), NotificationData::Made), ..whole },
                Err(reason) => Notification { failure: Some(reason), ..whole },
            };
            match (way.clear(notification), &pattern) {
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

    /// Whether the event may cross a link, and is not queued there yet for as long.
    fn is_owed(&self, link: &EntryMetadata, is_wanted: bool, expires: Option<Timestamp>) -> bool {
        match self.links.iter().find(|(key, _)| *key == link.key) {
            Some((_, index)) => {
                is_wanted && self.notifications[*index].expires.is_some_and(|end| expires.is_none_or(|own| own > end))
            }
            None => self.snapshot.why_barred(&link.owner, self.event).is_none(),
        }
    }

    fn send_over_link(&mut self, notification: Cleared<Notification>) {
        match self.links.iter().find(|(key, _)| *key == notification.consumer) {
            Some((_, index)) => self.notifications[*index] = notification.for_link(),
            None => {
                self.links.push((notification.consumer, self.notifications.len()));
                self.notifications.push(notification.for_link());
            }
        }
    }

    fn select(
        &mut self,
        Entry { meta, spec }: &SubscriptionEntry,
        selection: &Selection,
        situation: &EvalContext<'_>,
    ) -> MatchOutcome {
        let has_same_names = spec.vocabulary.is_none() || spec.vocabulary == self.event.vocabulary;
        let published = self.understood.record.as_ref().filter(|_| has_same_names);
        let outline =
            spec.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id)).map(|vocabulary| &vocabulary.outline);
        let selected = self.purse.evaluate(&meta.owner, || selection.apply(situation, published, outline))?;
        Ok(Some(Content::json(&selected.into())))
    }
}
