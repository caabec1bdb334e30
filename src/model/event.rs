//! Events, and the notifications that point to them.

use std::fmt::{self, Display};
use std::str::FromStr;

use bytes::Bytes;
use serde::Deserialize;

use super::{Error, Id, Key, Label, Owner, Position, Timestamp, excerpt};

/// Bytes with their media type.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Content {
    pub media_type: String,
    pub bytes: Bytes,
}

impl Content {
    pub fn new(media_type: impl Into<String>, bytes: impl Into<Bytes>) -> Self {
        Self { media_type: media_type.into(), bytes: bytes.into() }
    }
}

/// From 0 to 9; 9 is delivered first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority(u8);

impl Priority {
    pub fn get(self) -> u8 {
        self.0
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self(4)
    }
}

impl FromStr for Priority {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.parse() {
            Ok(value @ 0..=9) => Ok(Self(value)),
            _ => Err(Error::invalid(format!("`{}` is not a whole number from 0 to 9", excerpt(text, 20)))),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Event {
    pub id: Id,
    pub source: Id,
    pub publisher: Owner,
    /// When it happened, as its publisher says.
    pub time: Timestamp,
    pub received: Timestamp,
    /// It is never delivered after this.
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    pub label: Label,
    /// As published.
    pub content: Content,
}

/// What one subscription sends one consumer about an event.
#[derive(Debug, Clone)]
pub struct Notification {
    pub consumer: Key,
    pub subscription: Id,
    pub subscription_key: Key,
    pub label: Label,
    /// What the subscription made of the event, if not the event itself.
    pub data: Option<Content>,
    /// Why the subscription could not be evaluated. Such a notification is born a dead letter.
    pub failure: Option<String>,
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

/// A notification as it is read from a queue, with what it needs of its event.
#[derive(Debug, Clone)]
pub struct Queued {
    pub id: NotificationId,
    pub subscription: Id,
    pub source: Id,
    pub time: Timestamp,
    pub expires: Option<Timestamp>,
    pub label: Label,
    pub data: Content,
    /// How often it has been posted in vain.
    pub attempts: u32,
}

/// A notification that is set aside until its consumer's owner replays it.
#[derive(Debug, Clone)]
pub struct DeadLetter {
    pub id: NotificationId,
    pub subscription: Id,
    pub label: Label,
    pub reason: String,
    pub failed: Timestamp,
    pub attempts: u32,
    /// False if its subscription was never evaluated to the end, so that no match is known.
    pub replayable: bool,
}
