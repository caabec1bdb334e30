//! The check as a notification leaves its queue, by the labels and claims as they are then.

use super::Snapshot;
use crate::engine::access::{Cleared, Principal, Reader, clear};
use crate::model::{Bearing, EventKind, Label, Stamp};

/// One consumer's queue, read by its sender or by a caller.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub snapshot: &'a Snapshot,
    pub consumer: &'a Stamp,
    pub caller: Option<&'a Principal>,
}

impl<'a> Release<'a> {
    fn reader(&self) -> Reader<'a> {
        let consumer = self.snapshot.access.behind(self.consumer);
        self.caller.map_or(consumer, |caller| consumer.within(caller.claims()))
    }

    /// For what is said about the queue.
    pub fn passes(&self, label: &Label) -> bool {
        self.reader().as_if_active().passes(label)
    }

    /// With its label brought up to date.
    pub fn clear<T: AsMut<Bearing>>(&self, mut item: T) -> Option<Cleared<T>> {
        let access = &self.snapshot.access;
        let bearing = item.as_mut();
        if bearing.is_barred {
            return None;
        }
        let consumer = self.reader();
        let of_origin = self.snapshot.join(&self.label_of_origin(bearing), &bearing.term_label);
        let mut label = self.snapshot.join(&bearing.label, &of_origin);

        let shelf = &self.snapshot.subscriptions.shelf;
        let sender = match bearing.subscription.as_ref().map(|(_, key)| shelf.by_key(*key)) {
            Some(Some(subscription)) => {
                if !self.snapshot.is_wanted_at(subscription, &of_origin) {
                    return None;
                }
                label =
                    self.snapshot.join(&label, &self.snapshot.member_label(&subscription.stamp, &subscription.spec));
                access.behind(&subscription.stamp)
            }
            // Its claims went with the subscription. All that is known is that they passed the label as it was.
            Some(None) if bearing.sender != self.consumer.owner => {
                let passes =
                    access.policy.covers(&bearing.label, &label) && access.still_passes(&bearing.sender, &label);
                passes.then_some(consumer)?
            }
            _ => consumer,
        };
        bearing.label = label.clone();
        clear(item, &label, &[consumer, sender])
    }

    /// The end of a route is told even where a higher label is what ended it.
    fn label_of_origin(&self, bearing: &Bearing) -> Label {
        match (bearing.kind, &bearing.lineage) {
            (_, Some(lineage)) => self.snapshot.label_of_flows(lineage.flows()),
            (
                EventKind::Published
                | EventKind::RouteAdded
                | EventKind::RouteChanged
                | EventKind::DemandAdded
                | EventKind::DemandChanged,
                _,
            ) => self.snapshot.label_of_flows([(&bearing.source, &bearing.vocabulary)]),
            _ => Label::default(),
        }
    }
}
