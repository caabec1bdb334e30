//! The access decision, and the proof that it was made.

use std::ops::Deref;

use crate::model::{Consumer, Entry, Label, Notification, Owner, RecordChange, Stamp};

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

/// Whether `sender`'s subscriptions and sources may deliver to the consumer.
pub fn is_open_to(consumer: &Entry<impl Deref<Target = Consumer>>, sender: &Owner) -> bool {
    consumer.spec.shared || consumer.stamp.owner == *sender
}

/// Decides whether a notification may go to a consumer, and addresses it there.
///
/// `sender` owns the subscription or, where there is none, what else sends it.
pub fn clear_route(
    notification: Notification,
    sender: &Owner,
    consumer: &Entry<impl Deref<Target = Consumer>>,
) -> Option<Cleared<Notification>> {
    let label = &notification.label;
    let allowed = is_open_to(consumer, sender) && passes(sender, label) && passes(&consumer.stamp.owner, label);
    allowed.then_some(Cleared(Notification { consumer: consumer.stamp.key, ..notification }))
}

/// Decides again, as something leaves a consumer's queue.
pub fn clear_for_consumer<T>(consumer: &Stamp, item: T, label: fn(&T) -> &Label) -> Option<Cleared<T>> {
    passes(&consumer.owner, label(&item)).then_some(Cleared(item))
}

impl Cleared<Notification> {
    pub fn with_change(self, change: RecordChange) -> Self {
        Self(Notification { change: Some(change), ..self.0 })
    }
}
