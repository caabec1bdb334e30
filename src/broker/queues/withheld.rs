//! Reading a queue while skipping the notifications that are withheld from its reader.
//!
//! Nothing in the database marks a notification as withheld, because the answer depends on the reader's token and
//! changes with the registry. But each row has a class, and the rows of a class are all withheld or all released. So a
//! read goes like this:
//!
//! 1. Read the rows, and check each. If all pass, which is the usual case, that one statement was all.
//! 2. Otherwise read one row of each class in the queue, and check those.
//! 3. Read again, and have the database skip the classes that failed.
//!
//! A queue with a million withheld notifications in three classes thus costs a few checks, not a million. Every row
//! that is returned has passed the check itself, so a class can only cause rows to be skipped, never released.
//!
//! A filter lives for one call, and shares nothing.

use hashbrown::HashSet;

use crate::engine::access::Cleared;
use crate::engine::routing::ReleaseCheck;
use crate::model::{
    AccessAttributes, DeadLetter, NotificationId, Originals, Payloads, Position, QueuedNotification, Result,
};
use crate::storage::{ClassSet, Classified, HeadLimits, QueuePart, QueueReader};

/// The first notifications of a queue that are due and not withheld, in the order of delivery.
pub struct QueueHead {
    pub items: Vec<Cleared<QueuedNotification>>,
    /// The size of the next notification, if the limit on bytes is what kept it out.
    pub next_size: Option<usize>,
}

/// Reads one part of a queue for one reader, and remembers the classes that it has found to be withheld.
pub(super) struct WithheldFilter<'a> {
    release: ReleaseCheck<'a>,
    part: QueuePart,
    withheld: ClassSet,
}

impl<'a> WithheldFilter<'a> {
    pub fn new(release: ReleaseCheck<'a>, part: QueuePart) -> Self {
        Self { release, part, withheld: ClassSet::new() }
    }

    /// Checks one row of each class, and returns all the classes that are withheld.
    pub async fn find_withheld(&mut self, reader: &mut QueueReader) -> Result<&ClassSet> {
        for Classified { class, item } in reader.classes(self.part).await? {
            if self.release.clear(item).is_none() {
                self.withheld.insert(class);
            }
        }
        Ok(&self.withheld)
    }

    /// Checks rows. Returns `None` if that finds a new withheld class, as the read then has to be repeated without it.
    fn clear_all<T: AsMut<AccessAttributes>>(&mut self, rows: Vec<Classified<T>>) -> Option<Vec<Cleared<T>>> {
        let known = self.withheld.len();
        let mut released = Vec::with_capacity(rows.len());
        for Classified { class, item } in rows {
            match self.release.clear(item) {
                Some(item) => released.push(item),
                None => _ = self.withheld.insert(class),
            }
        }
        (self.withheld.len() == known).then_some(released)
    }

    /// The head that the queue would have if it held only what may be released.
    pub async fn head(
        &mut self,
        reader: &mut QueueReader,
        max_count: usize,
        max_bytes: usize,
        originals: Originals,
    ) -> Result<QueueHead> {
        let consumer = self.release.snapshot.consumers.by_key(self.release.consumer.key);
        let with_attachments = consumer.is_some_and(|entry| entry.spec.options().payloads == Payloads::Inline);
        let limits = HeadLimits { max_count, max_bytes, originals, with_attachments };
        let mut items = loop {
            let rows = reader.head(limits, &self.withheld).await?;
            if let Some(items) = self.clear_all(rows) {
                break items;
            }
            self.find_withheld(reader).await?;
        };
        // Storage adds the first notification that does not fit, without its data.
        let is_over_limit = items.iter().map(|queued| queued.size).sum::<usize>() > max_bytes;
        let next_size = items.pop_if(|_| is_over_limit).map(|queued| queued.size);
        Ok(QueueHead { items, next_size })
    }

    /// A page of the dead letters that may be released.
    pub async fn dead_letters(
        &mut self,
        reader: &mut QueueReader,
        after: Position,
        limit: usize,
    ) -> Result<Vec<Cleared<DeadLetter>>> {
        loop {
            let rows = reader.dead_letters(after, limit, &self.withheld).await?;
            if let Some(letters) = self.clear_all(rows) {
                return Ok(letters);
            }
            self.find_withheld(reader).await?;
        }
    }
}

/// The positions of those of `ids` that are in the reader's queue, in either part, and may be released.
pub(super) async fn released_positions(
    release: ReleaseCheck<'_>,
    reader: &mut QueueReader,
    ids: &[NotificationId],
) -> Result<Vec<Position>> {
    let found = reader.attributes_at(ids).await?;
    // An id counts only if its event is right too, so guessing a position is not enough.
    let named: HashSet<_> = ids.iter().map(|id| (id.position, &id.event)).collect();
    let released = found.into_iter().filter_map(|(id, attributes)| release.clear(attributes).map(|_| id));
    Ok(released.filter(|id| named.contains(&(id.position, &id.event))).map(|id| id.position).collect())
}
