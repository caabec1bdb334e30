//! Reading what any gateway has lately appended to the log, for all queues at once.

use hashbrown::HashMap;

use super::chunks::decode_chunk;
use super::entry::QueueEntry;
use super::raw::RawQueues;
use crate::model::{Event, Key, Position, Result};
use crate::storage::backend::{query, values};
use crate::storage::events::{Parts, load_events};

/// A longer stretch of the log is cheaper to read queue by queue.
const MAX_POSITIONS: i64 = 8192;
/// The event of a larger notification is not read.
const MAX_NOTIFICATION_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 4 << 20;

/// The log after some position.
pub struct LogTail {
    /// Nothing up to this position is still in flight.
    pub up_to: Position,
    /// `None` if more has happened than entries being added, or if there are too many.
    pub additions: Option<Additions>,
}

/// The entries that a stretch of the log has added to some queues.
pub struct Additions {
    /// The position of the registry under which all were committed.
    pub registry: Position,
    /// In the order of their positions.
    pub entries: Vec<QueueEntry>,
    /// Their events, but for those that are large or have an attachment.
    pub events: HashMap<Position, Event>,
}

impl RawQueues {
    /// Reads what has been added after a position to the queues that `is_wanted` accepts. That is called only once all
    /// entries of the tail can be read from their queues too.
    pub async fn tail_after(&self, after: Position, is_wanted: impl Fn(Key) -> bool) -> Result<LogTail> {
        let connection = &mut self.store.readers.acquire().await?;
        let sql = "SELECT w.position AS watermark, registry_position FROM log_watermark w, log_head h";
        let head = query(sql, []).fetch_one(&mut *connection).await?;
        let up_to = head.position("watermark")?;
        let unreadable = LogTail { up_to, additions: None };
        if up_to.0 - after.0 > MAX_POSITIONS {
            return Ok(unreadable);
        }
        // A commit that has left its position in `log_head` may have edited queues, or changed the registry.
        let sql = "SELECT position, entries FROM intake WHERE position > $1 AND position <= $2 AND entries IS NOT NULL
            UNION ALL SELECT deleted, NULL FROM intake_head WHERE deleted > $1
            UNION ALL SELECT position, NULL FROM log_head WHERE position > $1";
        let mut entries = Vec::new();
        for row in query(sql, values![after, up_to]).fetch_all(&mut *connection).await? {
            if row.optional_bytes("entries")?.is_none() {
                return Ok(unreadable);
            }
            entries.extend(decode_chunk(&row)?.entries.into_iter().filter(|entry| is_wanted(entry.consumer)));
        }
        entries.sort_by_key(QueueEntry::position);

        let mut bytes = 0;
        let small = entries.iter().filter(|entry| entry.size <= MAX_NOTIFICATION_BYTES).take_while(|entry| {
            bytes += entry.size;
            bytes <= MAX_BYTES
        });
        let (own_data, event_data): (Vec<_>, Vec<_>) = small.partition(|entry| entry.made.is_some());
        let positions = |entries: Vec<&QueueEntry>| Vec::from_iter(entries.iter().map(|entry| entry.event));
        let (headers, whole) = (positions(own_data), positions(event_data));
        let mut events = load_events(connection, &headers, Parts::Header).await?;
        // A notification that needs its event's content must not get one that was read without it.
        entries.iter().filter(|entry| entry.made.is_none()).for_each(|entry| _ = events.remove(&entry.event));
        events.extend(load_events(connection, &whole, Parts::Whole).await?);
        events.retain(|_, event| event.attachment.is_none());
        let registry = head.position("registry_position")?;
        Ok(LogTail { up_to, additions: Some(Additions { registry, entries, events }) })
    }
}
