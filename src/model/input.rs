//! Where a source reads its events by itself, and the messages that it gets there.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Label, OAuth2, Period, Timestamp};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceInput {
    /// The name by which the broker knows the reader: a consumer group, a durable consumer or a client id. It changes
    /// with what is read, and the stored positions belong to it.
    pub reader: String,
    pub origin: InputOrigin,
    pub media_type: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InputOrigin {
    Topic(TopicInput),
    Feed(FeedInput),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicInput {
    pub connection: Id,
    pub topic: String,
    pub start: Start,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FeedInput {
    pub url: String,
    pub every: Period,
    pub snapshot: bool,
    pub headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
}

impl SourceInput {
    pub fn topic(&self) -> Option<&TopicInput> {
        if let InputOrigin::Topic(topic) = &self.origin { Some(topic) } else { None }
    }

    pub fn feed(&self) -> Option<&FeedInput> {
        if let InputOrigin::Feed(feed) = &self.origin { Some(feed) } else { None }
    }
}

/// Where a new input begins to read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// With the oldest message that the broker has. For MQTT, those are the retained ones.
    #[default]
    Earliest,
    /// With the first message that comes after the input is `up`.
    Latest,
}

/// A header of a message without a payload. `true` or `false` says whether that is a tombstone, where the broker can tell.
pub const TOMBSTONE_HEADER: &str = "infod-tombstone";

/// One message as a broker has delivered it.
#[derive(Debug, Clone, Default)]
pub struct InputMessage {
    pub topic: String,
    pub key: Option<Bytes>,
    pub headers: Vec<(String, String)>,
    pub payload: Bytes,
    /// `None` if the broker does not number its messages.
    pub position: Option<MessagePosition>,
}

/// A message's place in a broker's log.
#[derive(Debug, Clone)]
pub struct MessagePosition {
    pub partition: Arc<str>,
    pub offset: i64,
    /// Whether the partition has lost its end, so that this message is new although its offset was read before.
    pub is_rewound: bool,
}

/// Where the reading of a partition goes on.
#[derive(Debug, Clone, Copy)]
pub struct ResumePosition {
    /// The offset of the next message.
    pub next: i64,
    /// Whether later messages may have been handled too, which only the broker's acknowledgements tell.
    pub is_lower_bound: bool,
}

impl ResumePosition {
    /// The offset to read from, given the stored position and the offset up to which the broker has acknowledgements.
    /// `None` is the partition's beginning.
    pub fn resolve(stored: Option<Self>, acknowledged: Option<i64>) -> Option<i64> {
        match stored {
            Some(Self { next, is_lower_bound: false }) => Some(next),
            _ => stored.map(|stored| stored.next).max(acknowledged),
        }
    }
}

/// A message that could not be read, and is kept until its source's owner replays or deletes it.
#[derive(Debug, Clone)]
pub struct RejectedMessage {
    pub message: InputMessage,
    /// The length of the payload as it came. If that is more than `message` has, only its start is kept.
    pub size: usize,
    pub time: Timestamp,
    pub reason: String,
    pub label: Label,
}
