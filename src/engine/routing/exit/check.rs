//! Checking a queued notification against the current labels and claims.

use crate::engine::access::{Cleared, Principal, Reader, clear};
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{AccessAttributes, EntryMetadata, EventKind, Kind, Label, Recipient, Result};

/// Decides what may be read from one consumer's queue.
#[derive(Clone, Copy)]
pub struct ExitCheck<'a> {
    pub snapshot: &'a Snapshot,
    pub consumer: &'a EntryMetadata,
    /// The caller who reads the queue, whose claims must pass too. `None` if the gateway pushes the notifications.
    pub caller: Option<&'a Principal>,
}

impl<'a> ExitCheck<'a> {
    fn reader(&self) -> Reader<'a> {
        let consumer = self.snapshot.access.entry_reader(self.consumer);
        self.caller.map_or(consumer, |caller| consumer.capped_by(caller.claims()))
    }

    /// How the delivery record names the consumer.
    pub fn recipient(&self) -> Result<Recipient> {
        self.snapshot.recipient(self.consumer.key).ok_or_else(|| Kind::Consumer.not_found(&self.consumer.id))
    }

    /// Whether the reader may be told about notifications with this label, such as how many there are.
    pub fn passes(&self, label: &Label) -> bool {
        self.reader().as_if_active().passes(label)
    }

    /// Brings a notification's label up to date, and lets it out if the consumer and the sender both pass that label.
    pub fn clear<T: AsMut<AccessAttributes>>(&self, mut item: T) -> Option<Cleared<T>> {
        let access = &self.snapshot.access;
        let attributes = item.as_mut();
        if attributes.is_barred {
            return None;
        }
        let consumer = self.reader();
        let of_origin = self.snapshot.join_labels(&self.label_of_origin(attributes), &attributes.term_label);
        let mut label = self.snapshot.join_labels(&attributes.label, &of_origin);

        let table = &self.snapshot.subscriptions.table;
        let sending_owner = match attributes.subscription.as_ref().map(|(_, key)| table.by_key(*key)) {
            Some(Some(subscription)) => {
                if !self.snapshot.is_within_up_to(subscription, &of_origin) {
                    return None;
                }
                label = self
                    .snapshot
                    .join_labels(&label, &self.snapshot.member_label(&subscription.meta, &subscription.spec));
                access.entry_reader(&subscription.meta)
            }
            // The sender's claims were deleted with the subscription. All that is known is that they passed the label
            // as it was then.
            Some(None) if attributes.sending_owner != self.consumer.owner => {
                let passes = access.policy.covers(&attributes.label, &label)
                    && access.still_passes(&attributes.sending_owner, &label);
                passes.then_some(consumer)?
            }
            _ => consumer,
        };
        attributes.label = label.clone();
        clear(item, &label, &[consumer, sending_owner])
    }

    /// The current label of the sources and vocabularies that a notification's event came through. A notice that a
    /// route or a demand was removed gets the empty label, so that the end of a route is reported even if a higher
    /// label caused it.
    fn label_of_origin(&self, attributes: &AccessAttributes) -> Label {
        match (attributes.kind, &attributes.origins) {
            (_, Some(origins)) => {
                self.snapshot.label_of_sources(origins.iter().map(|(source, vocabulary)| (source, vocabulary)))
            }
            (
                EventKind::Published
                | EventKind::RouteAdded
                | EventKind::RouteChanged
                | EventKind::DemandAdded
                | EventKind::DemandChanged,
                _,
            ) => self.snapshot.label_of_sources([(&attributes.source, &attributes.vocabulary)]),
            _ => Label::default(),
        }
    }
}
