//! Notifications: as they are made, as they are read from a queue, and as dead letters.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::Deserialize;

use super::{
    Attachment, Content, Error, Event, EventKind, Id, Key, Label, Lineage, Owner, Position, Priority, Quality,
    RecordChange, Timestamp, Topic, excerpt,
};

/// What one consumer is sent about an event.
#[derive(Debug, Clone)]
pub struct Notification {
    pub consumer: Key,
    /// `None` if it was sent straight to the consumer.
    pub subscription: Option<(Id, Key)>,
    /// Whose backlog it is charged to: the subscription's owner, or else whoever asked for it.
    pub sender: Owner,
    pub label: Label,
    pub priority: Priority,
    pub expires: Option<Timestamp>,
    pub change: Option<RecordChange>,
    pub data: NotificationData,
    /// Why the subscription could not be evaluated. Such a notification is born a dead letter.
    pub failure: Option<String>,
}

impl Notification {
    /// Of the whole event, and for no consumer yet.
    pub fn for_event(event: &Event, sender: &Owner) -> Self {
        Self {
            consumer: Key::default(),
            subscription: None,
            sender: sender.clone(),
            label: event.label.clone(),
            priority: event.priority,
            expires: event.expires,
            change: None,
            data: NotificationData::Event(event.size()),
            failure: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NotificationData {
    /// The content of the notification's event, with its length.
    Event(usize),
    /// The content of the event at this position, with its length.
    Earlier(Position, usize),
    /// What the subscription made of an event.
    Made(Content),
    /// What the subscription made of the event at this position.
    MadeEarlier(Position, Content),
}

impl NotificationData {
    pub fn made(&self) -> Option<&Content> {
        if let Self::Made(content) | Self::MadeEarlier(_, content) = self { Some(content) } else { None }
    }
}

/// The event's id and the notification's position: unique everywhere, and the same on each retry.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct NotificationId {
    pub event: Id,
    pub position: Position,
}

impl Display for NotificationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.event, self.position.0)
    }
}

impl TryFrom<String> for NotificationId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let parts = text.rsplit_once('_').and_then(|(event, position)| {
            Some(Self { event: event.parse().ok()?, position: Position(position.parse().ok()?) })
        });
        parts.ok_or_else(|| {
            Error::invalid(format!(
                "`{}` is not the `id` of a notification (its `eventid` will not do)",
                excerpt(&text, 80)
            ))
        })
    }
}

/// All of a queued notification that bears on who may see it.
#[derive(Debug, Clone)]
pub struct AccessAttributes {
    pub label: Label,
    /// That of its events' terms, if their labels have changed since it was queued.
    pub term_label: Label,
    /// A constraint that its source or its publisher has got since then objects to it.
    pub is_barred: bool,
    pub kind: EventKind,
    pub source: Id,
    pub vocabulary: Option<Id>,
    pub lineage: Option<Arc<Lineage>>,
    pub subscription: Option<(Id, Key)>,
    pub sender: Owner,
}

/// A notification as it is read from a queue, with what it needs of its event.
#[derive(Debug, Clone)]
pub struct QueuedNotification {
    pub id: NotificationId,
    pub attributes: AccessAttributes,
    pub subject: Option<String>,
    pub topic: Option<Topic>,
    pub quality: Quality,
    pub change: Option<RecordChange>,
    pub time: Timestamp,
    pub queued: Timestamp,
    pub expires: Option<Timestamp>,
    /// What its data counts for, in bytes.
    pub size: usize,
    pub data: Content,
    pub attachment: Option<Box<Attachment>>,
    /// How often it has been posted in vain.
    pub attempts: u32,
}

/// A notification that is set aside until its consumer's owner replays it.
#[derive(Debug, Clone)]
pub struct DeadLetter {
    pub id: NotificationId,
    pub attributes: AccessAttributes,
    pub reason: String,
    pub queued: Timestamp,
    pub failed: Timestamp,
    pub attempts: u32,
    /// False if its subscription was never evaluated to the end, so that no match is known.
    pub replayable: bool,
}

impl AsMut<AccessAttributes> for AccessAttributes {
    fn as_mut(&mut self) -> &mut AccessAttributes {
        self
    }
}

impl AsMut<AccessAttributes> for QueuedNotification {
    fn as_mut(&mut self) -> &mut AccessAttributes {
        &mut self.attributes
    }
}

impl AsMut<AccessAttributes> for DeadLetter {
    fn as_mut(&mut self) -> &mut AccessAttributes {
        &mut self.attributes
    }
}
