//! Reading one queue: its head, its dead letters, and its length.
//!
//! Each read takes a function that says which entries count. It passes over the others as if they were not there.

use bytes::Bytes;
use hashbrown::HashMap;

use super::chunks::{Chunk, Lanes};
use super::classes::{Group, visit_groups};
use super::entry::{DataForm, Made, QueueEntry};
use super::intake::QueueView;
use super::raw::{QueueReader, RawQueues};
use super::scan::Scan;
use crate::model::{Content, DeadLetter, Event, Key, Position, QueuedNotification, Result, Timestamp, now};
use crate::storage::backend::{Connection, Durability, Row, fetch_batched, in_list, query, values};
use crate::storage::events::{Parts, load_events};

/// Says whether the reader may see an entry. The answer may depend only on the entry's access attributes.
pub type EntryFilter<'a> = &'a (dyn Fn(&QueueEntry) -> bool + Sync);

/// How much of a queue's head to read.
#[derive(Clone, Copy)]
pub struct HeadLimits {
    pub max_count: usize,
    pub max_bytes: usize,
    /// Whether what is still in the intake may be left out, which spares waiting for its lock. The head is then never
    /// complete.
    pub may_lag: bool,
}

/// The first entries of a queue that are neither leased nor expired, in the order of delivery.
pub struct StoredHead {
    pub entries: Vec<QueueEntry>,
    /// The size of the next entry, if the limit on bytes is what kept it out.
    pub next_size: Option<usize>,
    /// Set if no limit kept an entry out. The queue then has no other entry that is due, up to this position.
    pub complete_up_to: Option<Position>,
}

/// The size of a queue, as one reader may know it.
#[derive(Default)]
pub struct QueueCounts {
    pub backlog: u64,
    /// When the oldest notification of the backlog was queued.
    pub oldest: Option<Timestamp>,
    pub dead_letters: u64,
}

/// Collects a queue's head from its entries, which it is offered in the order of delivery.
pub(super) struct HeadBuilder<'a> {
    view: QueueView,
    time: Timestamp,
    limits: HeadLimits,
    is_visible: EntryFilter<'a>,
    scan: Scan,
    bytes: usize,
    pub head: StoredHead,
}

impl<'a> HeadBuilder<'a> {
    pub fn new(consumer: Key, view: QueueView, limits: HeadLimits, is_visible: EntryFilter<'a>) -> Self {
        let head = StoredHead { entries: Vec::new(), next_size: None, complete_up_to: Some(view.distributed) };
        let scan = Scan::new(consumer, Lanes::BACKLOG).skipping_leased(view.clock);
        Self { view, time: now(), limits, is_visible, scan, bytes: 0, head }
    }

    /// The next chunk that may have entries for it, or `None` once it is full.
    pub async fn next_chunk(&mut self, connection: &mut Connection) -> Result<Option<Chunk>> {
        while !self.is_full()
            && let Some(chunk) = self.scan.next(connection).await?
        {
            if chunk.entries.iter().any(self.is_visible) {
                return Ok(Some(chunk));
            }
            self.scan.withhold_last();
        }
        Ok(None)
    }

    fn is_full(&self) -> bool {
        self.head.complete_up_to.is_none()
    }

    /// Adds a copy of an entry if it belongs to the head and `skip` does not accept it, and returns whether it did.
    pub fn offer(&mut self, entry: &QueueEntry, skip: impl FnOnce(&QueueEntry) -> bool) -> bool {
        // A scan takes several statements. Of what is distributed meanwhile, it could see a later entry and miss an
        // earlier one in a lane that it has passed. So all that came after the view is left to the next read.
        let is_due = entry.position() <= self.view.distributed
            && entry.progress.leased_until <= self.view.clock
            && !entry.has_expired(self.time);
        if self.is_full() || !is_due || !(self.is_visible)(entry) || skip(entry) {
            return false;
        }
        self.bytes += entry.size;
        let has_room = self.head.entries.len() < self.limits.max_count;
        if has_room && self.bytes <= self.limits.max_bytes {
            self.head.entries.push(entry.clone());
        } else {
            self.head.next_size = has_room.then_some(entry.size);
            self.head.complete_up_to = None;
        }
        !self.is_full()
    }
}

impl QueueReader {
    pub async fn head(
        &mut self,
        limits: HeadLimits,
        is_visible: EntryFilter<'_>,
        mut skip: impl FnMut(&QueueEntry) -> bool,
    ) -> Result<StoredHead> {
        let mut builder = HeadBuilder::new(self.consumer, self.view, limits, is_visible);
        while let Some(chunk) = builder.next_chunk(&mut self.connection).await? {
            chunk.entries.iter().for_each(|entry| _ = builder.offer(entry, &mut skip));
        }
        Ok(builder.head)
    }

    /// The dead letters after a position that have not expired, in the order of their positions.
    pub async fn dead_letters(
        &mut self,
        after: Position,
        limit: usize,
        is_visible: EntryFilter<'_>,
    ) -> Result<Vec<DeadLetter>> {
        let sql = "SELECT position FROM chunks WHERE consumer = $1 AND lane = $2 AND position <= $3 ORDER BY position DESC LIMIT 1";
        let select = query(sql, values![self.consumer, Lanes::DEAD_LETTERS.first, after]);
        let first_chunk = select.fetch_optional(&mut self.connection).await?;
        let first_chunk = first_chunk.map_or(Ok(0), |row| row.integer("position"))?;
        let mut scan = Scan::new(self.consumer, Lanes::DEAD_LETTERS).starting_after(Position(first_chunk - 1));
        let time = now();
        let mut letters = Vec::new();
        while letters.len() < limit
            && let Some(chunk) = scan.next(&mut self.connection).await?
        {
            if !chunk.entries.iter().any(is_visible) {
                scan.withhold_last();
            }
            letters.extend(
                chunk.entries.into_iter().filter(|it| it.position() > after && !it.has_expired(time) && is_visible(it)),
            );
        }
        letters.into_iter().take(limit).map(QueueEntry::into_dead_letter).collect()
    }

    /// Whether `number` is the queue's latest stream.
    pub async fn is_latest_stream(&mut self, number: i64) -> Result<bool> {
        let sql = "SELECT stream FROM queues WHERE consumer = $1 AND stream = $2";
        Ok(query(sql, values![self.consumer, number]).fetch_optional(&mut self.connection).await?.is_some())
    }
}

/// All that some entries need to become notifications.
struct EntryContents {
    events: HashMap<Position, Event>,
    /// The data that is stored apart, by the positions of the entries.
    made: HashMap<Position, Content>,
}

impl EntryContents {
    async fn load(connection: &mut Connection, entries: &[QueueEntry], form: DataForm) -> Result<Self> {
        let with_content = entries.iter().filter(|entry| entry.made.is_none());
        let with_content: Vec<_> = with_content.map(|entry| entry.shown.unwrap_or(entry.event)).collect();
        let mut events = load_events(connection, &with_content, Parts::Whole).await?;
        let others: Vec<_> =
            entries.iter().flat_map(QueueEntry::events).filter(|it| !events.contains_key(it)).collect();
        events.extend(load_events(connection, &others, Parts::Header).await?);

        let wanted = entries.iter().filter(|entry| entry.wants_attachment(form)).map(|entry| entry.event);
        let wanted = in_list(wanted.filter(|event| events.get(event).is_some_and(|it| it.attachment.is_some())));
        let sql = "SELECT event, bytes FROM attachments WHERE event IN";
        let decode = |row: &Row| Ok((row.position("event")?, Bytes::copy_from_slice(row.bytes("bytes")?)));
        for (position, bytes) in fetch_batched(connection, sql, &[], wanted, decode).await? {
            if let Some(attachment) = events.get_mut(&position).and_then(|event| event.attachment.as_mut()) {
                attachment.bytes = Some(bytes);
            }
        }

        let apart = in_list(entries.iter().filter(|it| matches!(it.made, Some(Made::Apart))).map(QueueEntry::position));
        let sql = "SELECT position, media_type, data FROM notification_data WHERE position IN";
        let decode = |row: &Row| Ok((row.position("position")?, row.content("media_type", "data")?));
        let made = fetch_batched(connection, sql, &[], apart, decode).await?.into_iter().collect();
        Ok(Self { events, made })
    }

    fn notification(&mut self, entry: QueueEntry, form: DataForm) -> Option<QueuedNotification> {
        let made = match &entry.made {
            Some(Made::Apart) => Some(self.made.remove(&entry.position())?),
            Some(Made::Inline(content)) => Some(content.clone()),
            None => None,
        };
        let event = self.events.get(&entry.event)?;
        let shown = entry.shown.map_or(Some(event), |shown| self.events.get(&shown))?;
        // The event has been recalled since the entry was read.
        let is_recalled = if entry.is_removal() { shown.is_blank() && made.is_none() } else { event.is_blank() };
        (!is_recalled).then(|| entry.into_notification(event, shown, made, form))
    }
}

impl RawQueues {
    /// Reads a queue's head without locking the queue. It sees the queue at one moment, as an entry that moves to
    /// another lane during the read could otherwise be missed, and be sent after a later one about its record.
    pub async fn head(
        &self,
        consumer: Key,
        limits: HeadLimits,
        is_visible: EntryFilter<'_>,
        skip: impl FnMut(&QueueEntry) -> bool,
    ) -> Result<StoredHead> {
        let view = if limits.may_lag { self.store.distributed().await? } else { self.store.distribute().await? };
        let mut reader = QueueReader { connection: self.store.readers.begin_snapshot().await?, consumer, view };
        let mut head = reader.head(limits, is_visible, skip).await?;
        head.complete_up_to.take_if(|_| limits.may_lag);
        reader.connection.rollback().await.map(|()| head)
    }

    /// Counts the visible notifications of a queue that have not expired.
    pub async fn count(&self, consumer: Key, is_visible: EntryFilter<'_>) -> Result<QueueCounts> {
        self.store.distribute().await?;
        let mut counts = QueueCounts::default();
        let add = |Group { sample, count, oldest }: Group<'_>| match (is_visible(sample), sample.is_dead()) {
            (false, _) => {}
            (true, true) => counts.dead_letters += count,
            (true, false) => {
                counts.backlog += count;
                counts.oldest = Some(counts.oldest.map_or(oldest, |so_far| so_far.min(oldest)));
            }
        };
        visit_groups(&mut self.store.readers.begin_snapshot().await?, Some(consumer), now(), is_visible, add).await?;
        Ok(counts)
    }

    /// Reads the events of one queue's entries, and makes the notifications.
    ///
    /// An entry is left out if its event or its data is gone. As a rule, it has then been acknowledged since it was
    /// read. If not, it is deleted, so that it cannot block the queue.
    pub async fn notifications(&self, entries: Vec<QueueEntry>, form: DataForm) -> Result<Vec<QueuedNotification>> {
        let Some(consumer) = entries.first().map(|entry| entry.consumer) else { return Ok(Vec::new()) };
        let mut contents = EntryContents::load(&mut self.store.readers.acquire().await?, &entries, form).await?;
        let mut notifications = Vec::with_capacity(entries.len());
        let mut orphans = Vec::new();
        for entry in entries {
            let id = entry.id.clone();
            match contents.notification(entry, form) {
                Some(notification) => notifications.push(notification),
                None => orphans.push(id),
            }
        }
        if !orphans.is_empty() {
            let mut transaction = self.begin(consumer, Durability::Deferred).await?;
            // A removal that a recall has just changed is read again.
            transaction.delete(&orphans, &|entry| !entry.shows_nothing()).await?;
            transaction.commit().await?;
        }
        Ok(notifications)
    }
}
