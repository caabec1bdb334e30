//! Making and queuing the notices about routes and demand.

use serde::Serialize;

use crate::engine::access::clear_route;
use crate::engine::routing::entries::{ConsumerEntry, SourceEntry};
use crate::engine::routing::journal::Journal;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Content, Event, EventKind, Label, Notification};

/// An event that reports on a route from a source, or on a demand for its events.
pub(super) fn notice_event(kind: EventKind, source: &SourceEntry, data: &impl Serialize, label: &Label) -> Event {
    let event = Event::new(kind, &source.meta.id, &source.meta.owner, Content::json(&serde_json::json!(data)));
    Event { label: label.clone(), vocabulary: source.spec.vocabulary.clone(), ..event }
}

impl Snapshot {
    /// Logs a notice, and queues it for the listener if the listener may receive it.
    pub(super) fn send_notice(&self, notice: Event, listener: &ConsumerEntry, journal: &mut Journal) {
        let notification = Notification::for_event(&notice, &listener.meta.owner);
        journal.append(notice, clear_route(notification, None, &listener.meta, &self.access));
    }
}
