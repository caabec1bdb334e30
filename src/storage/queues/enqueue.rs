//! Adding a commit's notifications to the intake.

use hashbrown::HashMap;

use super::entry::{Made, Progress, QueueEntry, RecordHash, pack_entries, split_into_rows};
use super::rewrite::{Edit, edit_at};
use crate::engine::routing::Journal;
use crate::model::{
    AccessAttributes, Content, Event, Key, Label, Notification, NotificationData, NotificationId, Position,
    RecordChange, Result, Timestamp,
};
use crate::storage::LogWriter;
use crate::storage::backend::{Connection, Inserts, execute_batched, values};
use crate::storage::events::{Parts, load_events};

/// Larger data is stored apart from its entry.
pub const MAX_INLINE_DATA_BYTES: usize = 4096;
/// Bounds the copies of that data which are made while it is written.
const BATCH_BYTES: usize = 8 << 20;

/// Moves the data of entries to `notification_data`, where it is too large to stay inline.
pub async fn store_apart(connection: &mut Connection, entries: &mut [QueueEntry]) -> Result<()> {
    let sql = "INSERT INTO notification_data (position, consumer, media_type, data) VALUES";
    let mut rows = Vec::new();
    let mut batch_bytes = 0;
    for entry in entries {
        let Some(Made::Inline(Content { media_type, bytes })) = &entry.made else { continue };
        if bytes.len() > MAX_INLINE_DATA_BYTES {
            rows.push(values![entry.position(), entry.consumer, media_type.as_str(), &bytes[..]]);
            batch_bytes += bytes.len();
            entry.made = Some(Made::Apart);
        }
        if batch_bytes > BATCH_BYTES {
            execute_batched(connection, sql, &[], std::mem::take(&mut rows)).await?;
            batch_bytes = 0;
        }
    }
    execute_batched(connection, sql, &[], rows).await.map(drop)
}

fn shown_by(notification: &Notification) -> Option<Position> {
    match notification.data {
        NotificationData::Earlier(shown, _) | NotificationData::MadeEarlier(shown, _) => Some(shown),
        NotificationData::Event(_) | NotificationData::Made(_) | NotificationData::MadeByChange(_) => None,
    }
}

impl QueueEntry {
    /// The entry of a notification at `position`, as far as that and its event give it. A notification that has failed
    /// already, in routing, becomes a dead letter that cannot be replayed.
    pub fn new(notification: &Notification, position: Position, event: &Event, queued: Timestamp) -> Self {
        let mut entry = Self {
            id: NotificationId { event: event.id.clone(), position },
            consumer: notification.consumer,
            attributes: AccessAttributes {
                label: notification.label.clone(),
                term_label: Label::default(),
                is_barred: false,
                kind: event.kind,
                source: event.source.clone(),
                vocabulary: event.vocabulary.clone(),
                origins: event.lineage.as_ref().map(|lineage| lineage.origins()),
                subscription: notification.subscription.clone(),
                sending_owner: notification.sending_owner.clone(),
            },
            priority: notification.priority,
            event: Position::default(),
            shown: shown_by(notification),
            change: notification.change,
            expires: notification.expires,
            size: match &notification.data {
                NotificationData::Event(size) | NotificationData::Earlier(_, size) => *size,
                made => made.made().map_or(0, |made| made.bytes.len()),
            },
            queued,
            made: notification.data.made().cloned().map(Made::Inline),
            record: event.subject.as_deref().map(RecordHash::of),
            shown_record: None,
            progress: Progress { is_unmatched: notification.failure.is_some(), ..Progress::default() },
        };
        if let Some(reason) = &notification.failure {
            entry.fail(queued, reason);
        }
        entry
    }
}

/// Makes the entries of a journal's notifications. `earlier` has the events from earlier commits that they refer to.
pub fn new_entries(journal: &Journal, earlier: &HashMap<Position, Event>, queued: Timestamp) -> Vec<QueueEntry> {
    let event_at = |position: Position| journal.event_at(position).or_else(|| earlier.get(&position));
    let mut entries = Vec::with_capacity(journal.notifications.len());
    // A replay may have read an event just before retention deleted it, or before it was recalled.
    entries.extend(journal.notifications.iter().filter_map(|added| {
        let is_removal = added.notification.change == Some(RecordChange::Removed);
        let event = event_at(added.event).filter(|event| is_removal || !event.is_blank())?;
        let entry = QueueEntry::new(&added.notification, added.position, event, queued);
        let shown_record =
            entry.shown.and_then(event_at).and_then(|shown| shown.subject.as_deref()).map(RecordHash::of);
        Some(QueueEntry { event: added.event, shown_record, ..entry })
    }));
    entries
}

/// Makes the intake's rows for entries and their tally. `last` is the position of the last event or entry among them.
pub fn pack_intake(
    entries: &[QueueEntry],
    mut tally: Option<Vec<u8>>,
    last: Position,
    inserts: &mut Inserts,
) -> Result<()> {
    let mut runs = split_into_rows(entries).peekable();
    let mut rows = Vec::new();
    while let Some(run) = runs.next() {
        let is_last = runs.peek().is_none();
        let position = if is_last { last } else { run[run.len() - 1].position() };
        rows.push(values![position, pack_entries(run, position)?, tally.take_if(|_| is_last)]);
    }
    rows.extend(tally.map(|tally| values![last, None::<Vec<u8>>, tally]));
    inserts.add("INSERT INTO intake (position, entries, tally)", 1, rows);
    Ok(())
}

impl LogWriter {
    /// Makes the entries of a journal's notifications, and writes what is stored beside them: their large data, and the
    /// recipients of earlier information objects.
    pub(in crate::storage) async fn make_entries(
        &mut self,
        journal: &Journal,
        queued: Timestamp,
    ) -> Result<Vec<QueueEntry>> {
        let referred = journal
            .notifications
            .iter()
            .flat_map(|added| [added.event].into_iter().chain(shown_by(&added.notification)));
        let earlier: Vec<_> = referred.filter(|event| journal.event_at(*event).is_none()).collect();
        let earlier = load_events(&mut self.transaction, &earlier, Parts::Header).await?;
        let mut entries = new_entries(journal, &earlier, queued);

        let is_object = |event| earlier.get(&event).is_some_and(|it| it.attachment.is_some());
        let sent = entries.iter().filter(|entry| !entry.is_dead() && is_object(entry.event));
        self.write_recipients(sent.map(|entry| (entry.event, entry.consumer)).collect()).await?;
        store_apart(&mut self.transaction, &mut entries).await?;
        Ok(entries)
    }

    /// Deletes the undelivered notifications that newer ones replace, and returns their queues.
    pub(in crate::storage) async fn delete_superseded(&mut self, superseded: &[(Key, Position)]) -> Result<Vec<Key>> {
        let consumers: Vec<_> = superseded.iter().map(|(consumer, _)| *consumer).collect();
        if !consumers.is_empty() {
            self.lock_queues(consumers.clone()).await?;
            edit_at(&mut self.transaction, superseded.to_vec(), |_| Edit::Removed).await?;
        }
        Ok(consumers)
    }
}
