//! What one commit writes beside entries, with the positions that it takes.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use indexmap::IndexMap;

use super::routed::Sequel;
use super::{CurrentRecord, EndedRecord, RoutedEvent, SentRecord, Tombstone};
use crate::engine::access::Cleared;
use crate::model::collections::hash;
use crate::model::{Event, Id, Key, Notification, Position, Priority, StreamInput, Timestamp, now};

const BYTES_PER_EVENT: usize = 1024;
/// With its holding.
const BYTES_PER_NOTIFICATION: usize = 512;

/// Rows to delete, and then rows to insert, each by its position.
pub struct Edits<T> {
    pub deleted: Vec<Position>,
    pub inserted: IndexMap<Position, T>,
}

impl<T> Edits<T> {
    fn new() -> Self {
        Self { deleted: Vec::new(), inserted: IndexMap::new() }
    }

    pub(super) fn delete(&mut self, position: Position) {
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

/// An input that a commit adds for a composition or a pattern.
pub struct JournalInput {
    /// The time by which the input is ordered.
    pub time: Timestamp,
    /// The position of its event.
    pub event: Position,
    pub input: StreamInput,
}

pub struct Journal {
    /// The last that is taken.
    pub position: Position,
    pub events: Vec<(Position, Event)>,
    pub notifications: Vec<JournalNotification>,
    pub records: Edits<CurrentRecord>,
    /// By source and key. Each takes the place of any that is stored.
    pub tombstones: BTreeMap<(Key, String), Tombstone>,
    pub sent_records: Edits<SentRecord>,
    /// By source, the time of its latest snapshot.
    pub snapshot_times: BTreeMap<Key, Timestamp>,
    /// By source, the keys whose queued notifications rise to a priority, so that no change overtakes an earlier one.
    pub priority_raises: BTreeMap<(Id, Priority), Vec<String>>,
    /// The notifications that later ones take the place of, unless they are delivered.
    pub superseded: Vec<Position>,
    pub inputs: Vec<JournalInput>,
    pub ended_records: Vec<EndedRecord>,
    /// The [origins](Self::origin_digest) of the earlier events that it sends again.
    earlier: HashMap<Position, u64>,
    bytes: usize,
}

impl Journal {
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
            earlier: HashMap::new(),
            bytes: 0,
        }
    }

    /// Roughly what its events and notifications take in memory, with the rows that go with them.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_position(&mut self) -> Position {
        self.position.0 += 1;
        self.position
    }

    pub fn append(&mut self, event: Event, notifications: impl IntoIterator<Item = Cleared<Notification>>) -> Position {
        let position = self.next_position();
        self.bytes += BYTES_PER_EVENT + event.size() + event.attachment_size();
        self.events.push((position, event));
        for notification in notifications {
            self.notify(position, notification);
        }
        position
    }

    pub(super) fn notify(&mut self, event: Position, notification: Cleared<Notification>) -> Position {
        let position = self.next_position();
        self.bytes += BYTES_PER_NOTIFICATION + notification.data.made().map_or(0, |made| made.bytes.len());
        self.notifications.push(JournalNotification { position, event, notification });
        position
    }

    pub fn append_routed(&mut self, RoutedEvent { event, notifications, follow_ups: sequel, .. }: RoutedEvent) {
        let time = event.time;
        let position = self.append(event, notifications);
        self.append_sequel(position, time, sequel);
    }

    pub(super) fn append_sequel(&mut self, event: Position, time: Timestamp, sequel: Sequel) {
        let inputs = sequel.for_patterns.into_iter().chain(sequel.for_compositions);
        self.inputs.extend(inputs.map(|input| JournalInput { time: input.time.unwrap_or(time), event, input }));
        if let Some(news) = sequel.inconsistency {
            self.append_routed(*news);
        }
    }

    /// Notes that the keyed record of an event is no longer current.
    pub(super) fn end_record(&mut self, event: Position) {
        self.records.delete(event);
        let last = self.events.last().map(|(position, last)| (last.time, *position));
        self.ended_records.push(EndedRecord { event, at: last.unwrap_or((Timestamp::MAX, self.position)) });
    }

    /// Queues an event that is in the log already.
    pub fn replay(
        &mut self,
        position: Position,
        RoutedEvent { event, notifications, follow_ups: mut sequel, .. }: RoutedEvent,
    ) {
        sequel.for_patterns.iter_mut().for_each(|input| input.is_past = true);
        if event.expires.is_none_or(|end| end > now()) {
            for notification in notifications {
                self.notify(position, notification);
            }
        }
        self.append_sequel(position, event.time, sequel);
        self.recall(position, &event);
    }

    /// Notes an earlier event that it may send again.
    pub(super) fn recall(&mut self, position: Position, event: &Event) {
        self.earlier.insert(position, origin_of(event));
    }

    /// A digest of the kind, the sources and the vocabularies of a notification's event, where it knows them.
    pub fn origin_digest(&self, event: Position) -> Option<u64> {
        match self.events.binary_search_by_key(&event, |(position, _)| *position) {
            Ok(index) => self.events.get(index).map(|(_, event)| origin_of(event)),
            Err(_) => self.earlier.get(&event).copied(),
        }
    }

    /// Those whose queues it adds to.
    pub fn consumers(&self) -> Vec<Key> {
        self.notifications.iter().map(|it| it.notification.consumer).collect()
    }
}

fn origin_of(event: &Event) -> u64 {
    let flows: Vec<_> = event.lineage.iter().flat_map(|lineage| lineage.sources_and_vocabularies()).collect();
    hash((event.kind, &event.source, &event.vocabulary, flows))
}
