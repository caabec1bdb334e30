//! The handover in memory: what has just been committed goes straight to its sender.
//!
//! A sender that has read its queue to the end has an open *mailbox*. Each commit of this gateway puts its notifications
//! for that queue in it, and the sender takes them from there without reading the database. If other gateways have
//! committed in between, that shows as a gap in the log's positions. One task then reads the *tail* of the log, and fills
//! all mailboxes from that.
//!
//! A mailbox is only right while it is all that the queue has gained, in the order of delivery. So it is closed, and the
//! sender reads its queue again, if:
//!
//! - the tail is long, or has a commit that may have done more than add notifications;
//! - a commit has edited the queue, or has added a notification that does not go with its event alone;
//! - a notification has a higher priority than one that waits;
//! - the registry has changed since a waiting notification was committed, or since one was withheld;
//! - the sender has fallen behind, by [`MAX_BYTES`] or [`MAX_AGE`].
//!
//! Closing loses nothing, as everything in a mailbox is in the database too.
//!
//! # Concurrency
//!
//! One mutex guards all mailboxes, and is never held across an `await`. A queue has one [`Mailbox`] at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};
use tokio::sync::Notify;

use crate::engine::access::Cleared;
use crate::engine::routing::{ExitCheck, Snapshot};
use crate::model::{Consumer, Event, Key, Originals, Payloads, Position, Priority, QueuedNotification};
use crate::storage::{Additions, DataForm, LogTail, QueueEntry};

/// How long a notification may be kept in memory before it is sent. After that it is read again, so that it follows
/// what other requests and other gateways have done to the queue.
pub const MAX_AGE: Duration = Duration::from_millis(200);
const MAX_BYTES: usize = 128 << 10;
/// Roughly what a notification takes in memory, beside its data.
const NOTIFICATION_BYTES: usize = 512;

/// What one commit has done to the queues.
pub struct Committed<'a> {
    /// The log's last position before the commit, and after it.
    pub after: Position,
    pub up_to: Position,
    /// The events of the commit's last page, and the entries that it added.
    pub events: &'a [(Position, Event)],
    pub added: &'a [QueueEntry],
    /// The queues that the commit has changed in any other way.
    pub edited: &'a [Key],
    /// The registry as of the commit.
    pub snapshot: &'a Snapshot,
}

/// The open mailboxes of a gateway.
#[derive(Default)]
pub struct Mailboxes {
    state: Mutex<State>,
    has_fallen_behind: Notify,
}

#[derive(Default)]
struct State {
    /// All that the log has up to this position has been handed over.
    position: Position,
    /// When the registry was last seen to be unchanged.
    last_commit: Option<Instant>,
    /// An open mailbox that is empty has `None`.
    open: HashMap<Key, Option<Waiting>>,
    /// The queues that have gained something after `position`, while their mailboxes were open.
    behind: HashSet<Key>,
}

/// The contents of a mailbox.
struct Waiting {
    notifications: Vec<QueuedNotification>,
    bytes: usize,
    /// When the first was committed, and the registry's position then.
    since: Instant,
    registry: Position,
    /// The priority of the last, which is the lowest.
    priority: Priority,
}

/// The form in which a consumer is given its data.
pub fn data_form(consumer: Option<&Consumer>, originals: Originals) -> DataForm {
    DataForm { originals, with_attachments: consumer.is_some_and(|it| it.options().payloads == Payloads::Inline) }
}

/// Adds an entry's notification to a mailbox. Returns `None` if the mailbox has to be closed instead.
fn post(mailbox: &mut Option<Waiting>, entry: &QueueEntry, event: Option<&Event>, snapshot: &Snapshot) -> Option<()> {
    let consumer = &snapshot.consumers.by_key(entry.consumer)?.spec;
    let form = data_form(Some(consumer), consumer.originals());
    let mut notification = entry.notification_from(event?, form)?;
    let waiting = mailbox.get_or_insert_with(|| Waiting {
        notifications: Vec::new(),
        bytes: 0,
        since: Instant::now(),
        registry: snapshot.position,
        priority: entry.priority,
    });
    waiting.bytes += NOTIFICATION_BYTES + notification.size;
    if waiting.bytes > MAX_BYTES || entry.priority > waiting.priority {
        return None;
    }
    // The event's bytes may be those of its request, which counts towards the gateway's load until they are dropped.
    let attached = notification.attachment.as_mut().and_then(|attachment| attachment.bytes.as_mut());
    for bytes in attached.into_iter().chain([&mut notification.data.bytes]) {
        *bytes = Bytes::copy_from_slice(bytes);
    }
    waiting.priority = entry.priority;
    waiting.notifications.push(notification);
    Some(())
}

impl State {
    /// Puts entries in their mailboxes, if those are open.
    fn post_all<'e>(
        &mut self,
        entries: &[QueueEntry],
        event_at: impl Fn(Position) -> Option<&'e Event>,
        snapshot: &Snapshot,
    ) {
        for entry in entries.iter().filter(|entry| !entry.is_dead() && entry.position() > self.position) {
            let mailbox = self.open.get_mut(&entry.consumer);
            if mailbox.is_some_and(|mailbox| post(mailbox, entry, event_at(entry.event), snapshot).is_none()) {
                self.open.remove(&entry.consumer);
            }
        }
    }
}

impl Mailboxes {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hands the notifications of a commit to the open mailboxes. Every commit of this gateway must be passed here.
    pub fn hand_over(&self, commit: &Committed<'_>) {
        let state = &mut *self.state();
        state.last_commit = Some(Instant::now());
        for consumer in commit.edited {
            state.open.remove(consumer);
        }
        if commit.after > state.position {
            return self.note_behind(state, commit.added.iter().map(|entry| entry.consumer));
        }
        let event_at = |wanted| {
            let index = commit.events.binary_search_by_key(&wanted, |(position, _)| *position).ok()?;
            Some(&commit.events[index].1)
        };
        state.post_all(commit.added, event_at, commit.snapshot);
        state.position = commit.up_to.max(state.position);
    }

    /// Notes that another gateway has added to a queue.
    pub fn note_growth(&self, consumer: Key) {
        self.note_behind(&mut self.state(), [consumer].into_iter());
    }

    fn note_behind(&self, State { open, behind, .. }: &mut State, consumers: impl Iterator<Item = Key>) {
        behind.extend(consumers.filter(|consumer| open.contains_key(consumer)));
        if !behind.is_empty() {
            self.has_fallen_behind.notify_one();
        }
    }

    /// Waits until some mailboxes lack what the log has after [`Self::position`], and returns their queues.
    pub async fn wait_until_behind(&self) -> HashSet<Key> {
        loop {
            self.has_fallen_behind.notified().await;
            let behind = std::mem::take(&mut self.state().behind);
            if !behind.is_empty() {
                return behind;
            }
        }
    }

    pub(super) fn is_open(&self, consumer: Key) -> bool {
        self.state().open.contains_key(&consumer)
    }

    /// Fills the open mailboxes from the log's tail, and returns the queues that it has entries for. Without a tail
    /// that was committed under `snapshot`, it closes them all.
    pub(super) fn hand_over_tail(&self, tail: Option<LogTail>, snapshot: &Snapshot) -> Vec<Key> {
        let state = &mut *self.state();
        let LogTail { up_to, additions } = tail.unwrap_or(LogTail { up_to: state.position, additions: None });
        let mut grown = Vec::new();
        match additions {
            Some(Additions { registry, entries, events }) if registry == snapshot.position => {
                state.last_commit = Some(Instant::now());
                state.post_all(&entries, |position| events.get(&position), snapshot);
                grown.extend(entries.iter().map(|entry| entry.consumer));
            }
            _ => state.open.clear(),
        }
        state.position = up_to.max(state.position);
        grown
    }

    /// All that the log has up to this position has been handed over.
    pub fn position(&self) -> Position {
        self.state().position
    }

    /// Makes a queue's sender read the database, as the queue may have gained something other than by a commit.
    pub fn close(&self, consumer: Key) {
        self.state().open.remove(&consumer);
    }

    /// The mailbox of a queue, which is closed until its first read.
    pub fn mailbox(&self, consumer: Key) -> Mailbox<'_> {
        Mailbox { mailboxes: self, consumer, read_up_to: Position::default(), withheld_at: None }
    }
}

/// When this gateway committed the first notification in a mailbox, and when it last committed anything.
#[derive(Clone, Copy)]
pub struct CommitTimes {
    pub first_waiting: Instant,
    pub latest: Instant,
}

/// A sender's handle on its mailbox. Dropping it closes the mailbox.
pub struct Mailbox<'a> {
    mailboxes: &'a Mailboxes,
    consumer: Key,
    /// The notifications up to this position have been read from the database.
    read_up_to: Position,
    /// If the queue has a withheld notification, the position of the registry that withholds it.
    withheld_at: Option<Position>,
}

impl Mailbox<'_> {
    /// Opens it, empty. Call this before the database is read, so that no commit falls between the two.
    pub(super) fn open(&self) {
        self.mailboxes.state().open.insert(self.consumer, None);
    }

    /// Notes that the database has been read to the end of the queue.
    pub(super) fn continue_after(&mut self, read_up_to: Position, withheld_at: Option<Position>) {
        self.read_up_to = read_up_to;
        self.withheld_at = withheld_at;
    }

    pub fn close(&self) {
        self.mailboxes.close(self.consumer);
    }

    pub fn has_withheld(&self) -> bool {
        self.withheld_at.is_some()
    }

    /// Returns `None` if no notification is waiting.
    pub fn commit_times(&self) -> Option<CommitTimes> {
        let state = self.mailboxes.state();
        Some(CommitTimes { first_waiting: state.open.get(&self.consumer)?.as_ref()?.since, latest: state.last_commit? })
    }

    /// Takes the waiting notifications that are not withheld. Returns `None` if the database has to be read instead.
    pub fn take(&mut self, check: ExitCheck<'_>) -> Option<Vec<Cleared<QueuedNotification>>> {
        let registry = check.snapshot.position;
        let waiting = self.mailboxes.state().open.get_mut(&self.consumer)?.take();
        let is_outdated = |waiting: &Waiting| waiting.registry != registry || waiting.since.elapsed() > MAX_AGE;
        if self.withheld_at.is_some_and(|then| then != registry) || waiting.as_ref().is_some_and(is_outdated) {
            self.close();
            return None;
        }
        let mut released = Vec::new();
        let notifications = waiting.into_iter().flat_map(|waiting| waiting.notifications);
        for notification in notifications.filter(|it| it.id.position > self.read_up_to) {
            match check.clear(notification) {
                Some(notification) => released.push(notification),
                None => self.withheld_at = Some(registry),
            }
        }
        Some(released)
    }
}

impl Drop for Mailbox<'_> {
    fn drop(&mut self) {
        self.close();
    }
}
