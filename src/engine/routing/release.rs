//! The check as a notification leaves its queue, by the labels and claims as they are then.

use super::Snapshot;
use crate::engine::access::{Cleared, Principal, Reader, clear};
use crate::model::{AccessAttributes, EntryMetadata, EventKind, Label};

/// One consumer's queue, read by its sender or by a caller.
#[derive(Clone, Copy)]
pub struct ReleaseCheck<'a> {
    pub snapshot: &'a Snapshot,
    pub consumer: &'a EntryMetadata,
    pub caller: Option<&'a Principal>,
}

impl<'a> ReleaseCheck<'a> {
    fn reader(&self) -> Reader<'a> {
        let consumer = self.snapshot.access.entry_reader(self.consumer);
        self.caller.map_or(consumer, |caller| consumer.capped_by(caller.claims()))
    }

    /// For what is said about the queue.
    pub fn passes(&self, label: &Label) -> bool {
        self.reader().as_if_active().passes(label)
    }

    /// With its label brought up to date.
    pub fn clear<T: AsMut<AccessAttributes>>(&self, mut item: T) -> Option<Cleared<T>> {
        let access = &self.snapshot.access;
        let attributes = item.as_mut();
        if attributes.is_barred {
            return None;
        }
        let consumer = self.reader();
        let of_origin = self.snapshot.join_labels(&self.label_of_origin(attributes), &attributes.term_label);
        let mut label = self.snapshot.join_labels(&attributes.label, &of_origin);

        let shelf = &self.snapshot.subscriptions.table;
        let sender = match attributes.subscription.as_ref().map(|(_, key)| shelf.by_key(*key)) {
            Some(Some(subscription)) => {
                if !self.snapshot.is_wanted_at(subscription, &of_origin) {
                    return None;
                }
                label = self
                    .snapshot
                    .join_labels(&label, &self.snapshot.member_label(&subscription.meta, &subscription.spec));
                access.entry_reader(&subscription.meta)
            }
            // Its claims went with the subscription. All that is known is that they passed the label as it was.
            Some(None) if attributes.sender != self.consumer.owner => {
                let passes =
                    access.policy.covers(&attributes.label, &label) && access.still_passes(&attributes.sender, &label);
                passes.then_some(consumer)?
            }
            _ => consumer,
        };
        attributes.label = label.clone();
        clear(item, &label, &[consumer, sender])
    }

    /// The end of a route is told even where a higher label is what ended it.
    fn label_of_origin(&self, attributes: &AccessAttributes) -> Label {
        match (attributes.kind, &attributes.lineage) {
            (_, Some(lineage)) => self.snapshot.label_of_flows(lineage.sources_and_vocabularies()),
            (
                EventKind::Published
                | EventKind::RouteAdded
                | EventKind::RouteChanged
                | EventKind::DemandAdded
                | EventKind::DemandChanged,
                _,
            ) => self.snapshot.label_of_flows([(&attributes.source, &attributes.vocabulary)]),
            _ => Label::default(),
        }
    }
}
