//! [`Cleared`], the proof that the access decision was made, and the only functions that can make one.
//!
//! A notification is cleared twice: when it is queued, and again as it leaves the queue, by the labels and claims as
//! they are then.

use std::ops::Deref;

use super::{Authority, Reader};
use crate::model::{Consumer, Entry, EntryMetadata, Label, Notification, RecordChange};

/// A value that its reader may see.
#[derive(Debug, Clone)]
pub struct Cleared<T>(T);

impl<T> Deref for Cleared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Whether `sender`'s subscriptions and sources may deliver to the consumer.
///
/// A consumer's label also hides the fact that it is `shared`, so a shared consumer is open only to senders who pass
/// its label.
pub fn is_open_to(consumer: &Entry<impl Deref<Target = Consumer>>, sender: &Reader<'_>) -> bool {
    let label = &consumer.meta.label;
    consumer.meta.owner == *sender.name || (consumer.spec.shared && (label.is_empty() || sender.passes(label)))
}

/// Decides whether a notification may go to a consumer, and addresses it there.
pub fn clear_route(
    notification: Notification,
    subscription: Option<&EntryMetadata>,
    consumer: &EntryMetadata,
    authority: &Authority,
) -> Option<Cleared<Notification>> {
    let passes = |entry: &EntryMetadata| authority.entry_reader(entry).passes(&notification.label);
    (passes(consumer) && subscription.is_none_or(passes)).then(|| {
        let subscription = subscription.map(|entry| (entry.id.clone(), entry.key));
        Cleared(Notification { consumer: consumer.key, subscription, ..notification })
    })
}

/// Addresses a pattern's match to the consumer that each of its rows was cleared for when it was accepted.
///
/// If labels or claims have changed since then, the match is still queued. Like any queued notification, it is withheld
/// by the decision that is made as it leaves the queue. That decision cannot consult a deleted subscription, so if the
/// subscription and the consumer have different owners, the subscription's stored claims must pass the label here.
pub fn clear_match(
    notification: Notification,
    subscription: &EntryMetadata,
    consumer: &EntryMetadata,
    authority: &Authority,
) -> Option<Cleared<Notification>> {
    let stored = Reader { record: None, ..authority.entry_reader(subscription).as_if_active() };
    (subscription.owner == consumer.owner || stored.passes(&notification.label)).then(|| {
        let subscription = Some((subscription.id.clone(), subscription.key));
        Cleared(Notification { consumer: consumer.key, subscription, ..notification })
    })
}

/// Addresses the notice of a recall to a consumer that passes its label, or would if its owner were active. It is then
/// withheld until they are.
pub fn clear_notice(
    notification: Notification,
    consumer: &EntryMetadata,
    authority: &Authority,
) -> Option<Cleared<Notification>> {
    let passes = authority.entry_reader(consumer).as_if_active().passes(&notification.label);
    passes.then(|| Cleared(Notification { consumer: consumer.key, ..notification }))
}

/// Decides whether an item may leave a queue, which every one of `readers` must allow. Claims that have lapsed pass
/// nothing here.
pub fn clear<T>(item: T, label: &Label, readers: &[Reader<'_>]) -> Option<Cleared<T>> {
    (!readers.is_empty() && readers.iter().all(|reader| reader.may_receive(label))).then_some(Cleared(item))
}

impl Cleared<Notification> {
    /// Removes the subscription, as a link is sent an event once for all of its subscriptions that want it.
    pub fn for_link(self) -> Self {
        Self(Notification { subscription: None, ..self.0 })
    }

    pub fn with_change(self, change: RecordChange) -> Self {
        Self(Notification { change: Some(change), data: self.0.data.for_change(change), ..self.0 })
    }
}
