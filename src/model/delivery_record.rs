//! The delivery record: who has had which event, and what was made from it. It holds no content.
//!
//! A [`DeliveryRecord`] is one fact, and is never changed. The facts about one event and one recipient add up to a
//! [`DeliverySummary`]. [`Via`] and [`DeliveryStep`] are stored by their order, so add new variants at the end.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AccessAttributes, EventKind, Id, Label, Owner, QueuedNotification, Timestamp};

/// The way by which an event leaves the gateway.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Webhook,
    Pull,
    Stream,
    Fetch,
    Query,
    Peer,
    Connection,
}

/// Whom an event goes to, and how.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Recipient {
    pub owner: Owner,
    /// `None` for a caller who reads an event without a consumer.
    pub consumer: Option<Id>,
    pub via: Via,
}

/// One thing that has happened between an event and a recipient.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeliveryStep {
    Sent,
    /// A request that was recorded as sent has not reached its endpoint after all.
    Unreached,
    Delivered,
    /// It was near the head of its queue when its sender died, which may have sent it just before.
    InDoubt,
    /// A recall has taken it out of the queue.
    Recalled,
    /// The notice of a recall has been queued.
    Notified,
    NotifiedOfErasure,
    /// This and `DeadLetter` are read from the queues, and are not stored.
    Queued,
    DeadLetter,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum DeliveryFact {
    Delivery {
        recipient: Recipient,
        subscription: Option<Id>,
        step: DeliveryStep,
    },
    /// The event with this id was made from it.
    Derivation(Id),
}

#[derive(Debug, Clone)]
pub struct DeliveryRecord {
    pub event: Id,
    /// For a derivation, this and `source` are those of the event that was made.
    pub kind: EventKind,
    pub source: Id,
    /// The label that whoever reads the record must pass.
    pub label: Label,
    pub time: Timestamp,
    pub fact: DeliveryFact,
}

impl DeliveryRecord {
    /// The record of a step that a notification of `event` has taken.
    pub fn new(event: &Id, of: &AccessAttributes, recipient: &Recipient, step: DeliveryStep, time: Timestamp) -> Self {
        let subscription = of.subscription.as_ref().map(|(id, _)| id.clone());
        let fact = DeliveryFact::Delivery { recipient: recipient.clone(), subscription, step };
        Self { event: event.clone(), kind: of.kind, source: of.source.clone(), label: of.label.clone(), time, fact }
    }

    /// The records of a step that some notifications have just taken.
    pub fn of_notifications<'a>(
        notifications: impl IntoIterator<Item = &'a QueuedNotification>,
        recipient: &Recipient,
        step: DeliveryStep,
    ) -> Vec<Self> {
        let time = super::now();
        let of_one = |queued: &'a QueuedNotification| {
            queued.disclosed.iter().map(move |event| Self::new(event, &queued.attributes, recipient, step, time))
        };
        notifications.into_iter().flat_map(of_one).collect()
    }

    /// The record of a later step of the same delivery.
    pub fn with_step(mut self, next: DeliveryStep, time: Timestamp) -> Self {
        if let DeliveryFact::Delivery { step, .. } = &mut self.fact {
            *step = next;
        }
        Self { time, ..self }
    }
}

/// How far an event has got towards a recipient. Where several apply, it is the first in this list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    Delivered,
    DeadLetter,
    Sent,
    InDoubt,
    Queued,
    Recalled,
}

/// All that is known of one event, one recipient and one subscription.
#[derive(Debug, Clone)]
pub struct DeliverySummary {
    /// The first of its records.
    pub first: DeliveryRecord,
    pub recipient: Recipient,
    pub subscription: Option<Id>,
    steps: Vec<(DeliveryStep, Timestamp)>,
}

impl DeliverySummary {
    /// Adds up records, which are in the order of their times. Derivations are left out.
    pub fn of(records: impl IntoIterator<Item = DeliveryRecord>) -> Vec<Self> {
        let mut summaries = IndexMap::<_, Self>::new();
        for record in records {
            let DeliveryFact::Delivery { recipient, subscription, step } = record.fact.clone() else { continue };
            let key = (record.event.clone(), recipient.clone(), subscription.clone(), record.label.json().to_owned());
            let time = record.time;
            let new = || Self { first: record, recipient, subscription, steps: Vec::new() };
            summaries.entry(key).or_insert_with(new).steps.push((step, time));
        }
        summaries.into_values().collect()
    }

    /// When a step was first taken.
    pub fn time_of(&self, wanted: DeliveryStep) -> Option<Timestamp> {
        let count = |wanted| self.steps.iter().filter(|(step, _)| *step == wanted).count();
        let is_undone = wanted == DeliveryStep::Sent && count(DeliveryStep::Unreached) >= count(wanted);
        self.steps.iter().find(|(step, _)| *step == wanted && !is_undone).map(|(_, time)| *time)
    }

    /// Its state, and since when. `None` if it has neither left nor is waiting to.
    pub fn state(&self) -> Option<(DeliveryState, Timestamp)> {
        let states = [
            (DeliveryState::Delivered, DeliveryStep::Delivered),
            (DeliveryState::DeadLetter, DeliveryStep::DeadLetter),
            (DeliveryState::Sent, DeliveryStep::Sent),
            (DeliveryState::InDoubt, DeliveryStep::InDoubt),
            (DeliveryState::Queued, DeliveryStep::Queued),
            (DeliveryState::Recalled, DeliveryStep::Recalled),
        ];
        states.into_iter().find_map(|(state, step)| Some((state, self.time_of(step)?)))
    }

    /// Whether the recipient may have had the event.
    pub fn is_exposed(&self) -> bool {
        [DeliveryStep::Delivered, DeliveryStep::Sent, DeliveryStep::InDoubt]
            .into_iter()
            .any(|it| self.time_of(it).is_some())
    }

    /// When the recipient's notice of a recall was queued.
    pub fn notified(&self) -> Option<Timestamp> {
        self.time_of(DeliveryStep::Notified).or(self.time_of(DeliveryStep::NotifiedOfErasure))
    }
}
