//! What one commit writes to the log, apart from registry entries.
//!
//! A [`Journal`] starts at the last position of the log, and gives the next position to each event and notification
//! that is added. It also collects the inputs of stream processors and the changes to keyed state. Storage then writes
//! it in one transaction.
//!
//! A journal is plain data with one owner. Its positions are valid only while that owner holds the log's lock. One that
//! is to be appended without the lock starts at zero, and storage moves it to the end of the log.

mod input_order;
mod keyed_rows;

use std::collections::BTreeMap;

use indexmap::IndexMap;

pub use self::input_order::InputStep;
pub use self::keyed_rows::{CurrentRecord, SentRecord, Supersession, Tombstone, TombstoneCause};
use crate::engine::access::Cleared;
use crate::engine::routing::dispatch::{FollowUps, RoutedEvent};
use crate::model::{Event, Id, Key, Notification, Position, Priority, StreamInput, Timestamp, now};

const BYTES_PER_EVENT: usize = 1024;
/// Roughly the memory that one notification takes, including its [`SentRecord`].
const BYTES_PER_NOTIFICATION: usize = 512;

/// The changes to one table, whose rows are identified by position. Deletions are applied before insertions.
pub struct Edits<T> {
    pub deleted: Vec<Position>,
    pub inserted: IndexMap<Position, T>,
}

impl<T> Edits<T> {
    fn new() -> Self {
        Self { deleted: Vec::new(), inserted: IndexMap::new() }
    }

    pub(in crate::engine::routing) fn is_empty(&self) -> bool {
        self.deleted.is_empty() && self.inserted.is_empty()
    }

    /// Deletes a row, or cancels its insertion if this commit has added it.
    pub(in crate::engine::routing) fn delete(&mut self, position: Position) {
        if self.inserted.swap_remove(&position).is_none() {
            self.deleted.push(position);
        }
    }
}

/// A notification that a commit adds to a queue.
pub struct JournalNotification {
    pub position: Position,
    /// The position of its event.
    pub event: Position,
    pub notification: Cleared<Notification>,
}

/// An input that a commit adds for a composition, a pattern or an alert.
pub struct JournalInput {
    /// The time by which the input is ordered.
    pub time: Timestamp,
    /// The position of its event.
    pub event: Position,
    pub input: StreamInput,
}

/// A keyed record that has stopped being current, and so leaves all windows.
pub struct EndedRecord {
    /// The position of the record's event.
    pub event: Position,
    /// The time of `last_event`.
    time: Timestamp,
    /// The position of the last event before the record ended. That is the record's successor, if it has one.
    last_event: Position,
}

/// The rows that one commit writes.
pub struct Journal {
    /// The last position that has been given out.
    pub position: Position,
    pub events: Vec<(Position, Event)>,
    pub notifications: Vec<JournalNotification>,
    pub records: Edits<CurrentRecord>,
    /// The new tombstones, by source and record key. Each replaces the stored tombstone of that key.
    pub tombstones: BTreeMap<(Key, String), Tombstone>,
    pub sent_records: Edits<SentRecord>,
    /// For each keyed source, the time of its latest batch with `snapshot=true`.
    pub snapshot_times: BTreeMap<Key, Timestamp>,
    /// For each source and priority, the record keys whose queued notifications are raised to that priority. This keeps
    /// a change from overtaking an earlier change to the same record.
    pub priority_raises: BTreeMap<(Id, Priority), Vec<String>>,
    /// The notifications that later ones replace, each with its consumer. Those that are still queued are deleted.
    pub superseded: Vec<(Key, Position)>,
    pub inputs: Vec<JournalInput>,
    pub ended_records: Vec<EndedRecord>,
    /// The source, the key and the event of each record that has stopped being current.
    pub ended_keys: Vec<(Key, String, Position)>,
    /// The position of each repeat, after that of the record which it repeats.
    pub repeats: Vec<(Position, Position)>,
    /// For each source and key, when its record must be matched again, as time alone may have changed the outcome.
    pub rechecks: BTreeMap<(Key, String), Timestamp>,
    bytes: usize,
}

impl Journal {
    /// An empty journal that continues the log after `position`.
    pub fn after(position: Position) -> Self {
        Self {
            position,
            events: Vec::new(),
            notifications: Vec::new(),
            records: Edits::new(),
            tombstones: BTreeMap::new(),
            sent_records: Edits::new(),
            snapshot_times: BTreeMap::new(),
            priority_raises: BTreeMap::new(),
            superseded: Vec::new(),
            inputs: Vec::new(),
            ended_records: Vec::new(),
            ended_keys: Vec::new(),
            repeats: Vec::new(),
            rechecks: BTreeMap::new(),
            bytes: 0,
        }
    }

    /// Roughly how much memory the events and notifications take, with the rows that go with them.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_position(&mut self) -> Position {
        self.position.0 += 1;
        self.position
    }

    /// Adds an event with its notifications, and returns the event's position.
    pub fn append(&mut self, event: Event, notifications: impl IntoIterator<Item = Cleared<Notification>>) -> Position {
        let position = self.next_position();
        self.bytes += BYTES_PER_EVENT + event.size() + event.attachment_size();
        self.events.push((position, event));
        for notification in notifications {
            self.notify(position, notification);
        }
        position
    }

    /// Adds a notification of the event at a position, and returns the notification's own position.
    pub(in crate::engine::routing) fn notify(
        &mut self,
        event: Position,
        notification: Cleared<Notification>,
    ) -> Position {
        let position = self.next_position();
        self.bytes += BYTES_PER_NOTIFICATION + notification.data.made().map_or(0, |made| made.bytes.len());
        self.notifications.push(JournalNotification { position, event, notification });
        position
    }

    /// Adds an event with all that routing it has produced.
    pub fn append_routed(&mut self, RoutedEvent { event, notifications, follow_ups, .. }: RoutedEvent) {
        let time = event.time;
        let position = self.append(event, notifications);
        self.append_follow_ups(position, time, follow_ups);
    }

    pub(in crate::engine::routing) fn append_follow_ups(
        &mut self,
        event: Position,
        time: Timestamp,
        follow_ups: FollowUps,
    ) {
        let inputs = follow_ups.subscription_inputs.into_iter().chain(follow_ups.composition_inputs);
        self.inputs.extend(inputs.map(|input| JournalInput { time: input.time.unwrap_or(time), event, input }));
        follow_ups.inconsistencies.into_iter().for_each(|report| self.append_routed(report));
    }

    /// Has a keyed record matched again at a time, if one is given. An earlier time stays.
    pub(in crate::engine::routing) fn recheck_at(&mut self, source: Key, key: &str, time: Option<Timestamp>) {
        if let Some(time) = time {
            self.rechecks.entry((source, key.to_owned())).and_modify(|due| *due = time.min(*due)).or_insert(time);
        }
    }

    /// Notes that a keyed record is no longer current.
    pub(in crate::engine::routing) fn end_record(&mut self, record: &CurrentRecord) {
        let event = record.event;
        self.ended_keys.push((record.source, record.key.clone(), event));
        self.records.delete(event);
        let last = self.events.last().map(|(position, last)| (last.time, *position));
        let (time, last_event) = last.unwrap_or((Timestamp::MAX, self.position));
        self.ended_records.push(EndedRecord { event, time, last_event });
    }

    /// Adds the notifications and inputs of an event that is already in the log, at `position`.
    pub fn replay(
        &mut self,
        position: Position,
        RoutedEvent { event, notifications, mut follow_ups, .. }: RoutedEvent,
    ) {
        follow_ups.subscription_inputs.iter_mut().for_each(|input| input.is_past = true);
        if event.expires.is_none_or(|end| end > now()) {
            for notification in notifications {
                self.notify(position, notification);
            }
        }
        self.append_follow_ups(position, event.time, follow_ups);
    }

    /// The event at a position, if this journal has added it.
    pub fn event_at(&self, position: Position) -> Option<&Event> {
        let index = self.events.binary_search_by_key(&position, |(position, _)| *position).ok()?;
        Some(&self.events[index].1)
    }
}
