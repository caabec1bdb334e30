//! Notifications: as they are made, as they are read from a queue, and as dead letters.

use std::fmt::{self, Display};

use serde::Deserialize;
use smallvec::SmallVec;

use super::{
    Attachment, Attributes, Content, Error, Event, EventKind, Id, Key, Label, Origins, Owner, Position, Priority,
    Quality, RecordChange, Timestamp, Topic, excerpt,
};

/// What one consumer is sent about an event.
#[derive(Debug, Clone)]
pub struct Notification {
    pub consumer: Key,
    /// `None` if it was sent straight to the consumer.
    pub subscription: Option<(Id, Key)>,
    /// Whose backlog quota it is charged to: the subscription's owner, or else whoever asked for it.
    pub sending_owner: Owner,
    pub label: Label,
    pub priority: Priority,
    pub expires: Option<Timestamp>,
    pub change: Option<RecordChange>,
    pub data: NotificationData,
    /// Why the subscription could not be evaluated. Such a notification goes straight to the dead letters.
    pub failure: Option<String>,
}

impl Notification {
    /// A notification of the whole event, which is not addressed to a consumer yet.
    pub fn for_event(event: &Event, sending_owner: &Owner) -> Self {
        Self {
            consumer: Key::default(),
            subscription: None,
            sending_owner: sending_owner.clone(),
            label: event.label.clone(),
            priority: event.priority,
            expires: event.expires,
            change: None,
            data: NotificationData::Event(event.size()),
            failure: None,
        }
    }
}

/// What a notification carries. A keyed record's removal shows the record as it last was, which is an earlier event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NotificationData {
    /// The content of the notification's event, with its length.
    Event(usize),
    /// The content of the event at this position, with its length.
    Earlier(Position, usize),
    /// What the subscription made of the event, by `select` or CONSTRUCT.
    Made(Content),
    /// What the subscription made of the event at this position.
    MadeEarlier(Position, Content),
    /// What the subscription made of the event for each of [`RecordChange::ALL`], as that reads `change()`. It is not
    /// known yet which change the event is.
    MadeByChange(Box<[Content; 3]>),
}

impl NotificationData {
    /// What was made of the event or, if that depends on the change, for an `added`.
    pub fn made(&self) -> Option<&Content> {
        self.made_for(RecordChange::Added)
    }

    pub fn made_for(&self, change: RecordChange) -> Option<&Content> {
        match self {
            Self::Made(content) | Self::MadeEarlier(_, content) => Some(content),
            Self::MadeByChange(all) => Some(&all[change as usize]),
            Self::Event(_) | Self::Earlier(..) => None,
        }
    }

    /// The data of a notification that has turned out to be this change.
    pub fn for_change(self, change: RecordChange) -> Self {
        if let Self::MadeByChange(all) = self { Self::Made(all[change as usize].clone()) } else { self }
    }
}

/// The event's id and the notification's position: unique everywhere, and the same on each retry.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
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

/// The parts of a queued notification that decide who may see it. They are checked again each time that it is read.
#[derive(Debug, Clone, PartialEq)]
pub struct AccessAttributes {
    pub label: Label,
    /// The label of the terms in its events, if the knowledge has relabelled them since it was queued.
    pub term_label: Label,
    /// Whether a constraint that the source or the publisher has gained since the notification was queued refuses this
    /// consumer.
    pub is_barred: bool,
    pub kind: EventKind,
    pub source: Id,
    pub vocabulary: Option<Id>,
    /// For a derived event, the sources and vocabularies of its ancestors.
    pub origins: Option<Origins>,
    pub subscription: Option<(Id, Key)>,
    pub sending_owner: Owner,
}

/// A notification as it is read from a queue, with what it needs of its event.
#[derive(Debug, Clone)]
pub struct QueuedNotification {
    pub id: NotificationId,
    pub attributes: AccessAttributes,
    /// The position of its event, and of the event whose content it shows if that is another.
    pub event: Position,
    pub shown: Option<Position>,
    /// The ids of the events whose content it shows, for the delivery record. A notice has none.
    pub disclosed: SmallVec<[Id; 1]>,
    pub subject: Option<String>,
    pub topic: Option<Topic>,
    pub quality: Quality,
    /// Those of its event.
    pub message_attributes: Attributes,
    pub change: Option<RecordChange>,
    /// How many notifications a `throttle` has held back before it.
    pub suppressed: u64,
    /// The vocabulary of its data, if its subscription has `deliver_as`.
    pub data_schema: Option<Id>,
    pub time: Timestamp,
    pub queued: Timestamp,
    pub expires: Option<Timestamp>,
    /// The size of its data in bytes, as bundles and pulls count it.
    pub size: usize,
    pub data: Content,
    pub attachment: Option<Box<Attachment>>,
    /// How many attempts to send it have failed, and how many of those by a server error.
    pub attempts: u32,
    pub server_errors: u32,
}

impl QueuedNotification {
    /// The attributes that the consumer is told of. A removal has none, as the consumer is not sent the event behind it.
    pub fn shown_attributes(&self) -> Option<&Attributes> {
        Some(&self.message_attributes).filter(|_| self.change != Some(RecordChange::Removed))
    }

    /// The headers that pass its event's trace on.
    pub fn trace_headers(&self) -> impl Iterator<Item = (String, String)> {
        let context = self.shown_attributes().into_iter().flat_map(Attributes::trace_context);
        context.map(|(name, value)| (name.to_owned(), value.to_owned()))
    }

    /// What its CloudEvent says of where its event came from: the origin, and the trace context.
    pub fn inherited_attributes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.shown_attributes().into_iter().flat_map(|all| all.origin().chain(all.trace_context()))
    }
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
