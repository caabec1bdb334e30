//! The access decision, and the proof that it was made.

use std::ops::Deref;

use crate::model::{Consumer, Content, Entry, Event, Label, Notification, Owner, Subscription};

/// A value that its reader may see.
#[derive(Debug, Clone)]
pub struct Cleared<T>(T);

impl<T> Deref for Cleared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// No reader holds a clearance in this version, so a label that asks for anything stops them all.
fn passes(_reader: &Owner, label: &Label) -> bool {
    label.is_public()
}

/// Whether `subscriber`'s subscriptions may deliver to the consumer.
pub fn is_open_to(consumer: &Entry<Consumer>, subscriber: &Owner) -> bool {
    consumer.spec.shared || consumer.stamp.owner == *subscriber
}

/// Decides whether an event may go from a subscription to a consumer, and makes the notification.
///
/// `outcome` is what the subscription made of the event, or why it could not be evaluated.
pub fn clear_route(
    event: &Event,
    subscription: &Entry<Subscription>,
    consumer: &Entry<Consumer>,
    outcome: &Result<Option<Content>, String>,
) -> Option<Cleared<Notification>> {
    let (subscriber, label) = (&subscription.stamp.owner, &event.label);
    let allowed = is_open_to(consumer, subscriber) && passes(subscriber, label) && passes(&consumer.stamp.owner, label);
    allowed.then(|| {
        Cleared(Notification {
            consumer: consumer.stamp.key,
            subscription: subscription.stamp.id.clone(),
            subscription_key: subscription.stamp.key,
            label: label.clone(),
            data: outcome.clone().ok().flatten(),
            failure: outcome.clone().err(),
        })
    })
}

/// Decides again, as something leaves a consumer's queue.
pub fn clear_for_consumer<T>(consumer: &Entry<Consumer>, item: T, label: fn(&T) -> &Label) -> Option<Cleared<T>> {
    passes(&consumer.stamp.owner, label(&item)).then_some(Cleared(item))
}
