//! The stored state of keyed sources. The rules that change it are in [`keyed`](crate::engine::routing::keyed).

use std::collections::BTreeSet;

use crate::engine::routing::routes::RouteKey;
use crate::model::{Content, Key, Label, Position, Priority, Timestamp};

/// The record that a keyed source currently holds under one key.
#[derive(Debug, Clone)]
pub struct CurrentRecord {
    /// The position of the event that brought the record.
    pub event: Position,
    pub source: Key,
    pub key: String,
    pub digest: String,
    /// The time of that event. `time` starts as the same, and a repeat of the record may move it.
    pub event_time: Timestamp,
    pub time: Timestamp,
    pub is_time_stated: bool,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
}

/// The version of a keyed record that was last sent on one route. It is a row of the table `holdings`.
#[derive(Debug, Clone)]
pub struct SentRecord {
    /// The position of the notification.
    pub position: Position,
    pub route: RouteKey,
    pub key: String,
    /// The position of the event that was sent.
    pub event: Position,
    /// The length of the event's content.
    pub size: usize,
    /// What the subscription's query or `select` made of the event, if the event was not sent whole.
    pub made: Option<Content>,
    /// The label under which it was sent.
    pub label: Label,
    pub priority: Priority,
}

impl SentRecord {
    /// Roughly the memory that one takes, without its key and its `made` content.
    pub const BYTES: usize = 256;

    pub fn bytes(&self) -> usize {
        Self::BYTES + self.key.len() + self.made.as_ref().map_or(0, |made| made.bytes.len())
    }
}

/// Marks a record that a source no longer holds. A polled feed may still list the record, and that must not bring it
/// back.
#[derive(Clone)]
pub struct Tombstone {
    pub source: Key,
    pub key: String,
    /// The digest of the record. `None` if its successor arrived first, and the record itself has not arrived yet.
    pub digest: Option<String>,
    pub cause: TombstoneCause,
    /// Roughly when the record was last published or removed.
    pub last_seen: Timestamp,
}

/// Why a source no longer holds a record.
#[derive(Clone)]
pub enum TombstoneCause {
    /// The record has passed its lifetime, or the peer that it came from has withdrawn it.
    Expired,
    /// A request or a snapshot removed the record. Only a publication dated after this time brings it back.
    Removed(Timestamp),
    /// A record with another key named it in `replaces`.
    Superseded(Supersession),
}

/// How a record was replaced by a successor with another key.
#[derive(Clone)]
pub struct Supersession {
    /// The time of the successor, if that was stated.
    pub time: Option<Timestamp>,
    /// The routes that were sent the record and then its successor. They are also sent any other record that replaces
    /// it.
    pub notified_routes: BTreeSet<RouteKey>,
}
