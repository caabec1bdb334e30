//! Adding a commit's notifications to their queues.

use super::class::ClassId;
use crate::engine::routing::{Journal, JournalNotification};
use crate::model::{NotificationData, RecordChange, Result, Timestamp};
use crate::storage::LogWriter;
use crate::storage::backend::{Value, execute_batched, in_list, values};

/// These two bound the copies that a wide fan-out makes while it is written.
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 8 << 20;

impl LogWriter {
    pub(in crate::storage) async fn write_notifications(&mut self, journal: &Journal, queued: Timestamp) -> Result<()> {
        let sql = "INSERT INTO notifications (position, consumer, event, subscription, subscription_key,
            sender, class, change, shown, priority, label, expires, size, queued, failed, reason, replayable, media_type, data) VALUES";
        let own_data = journal.notifications.iter().filter_map(|added| added.notification.data.made());
        let max_row_bytes = own_data.map(|data| data.bytes.len()).max().unwrap_or(0).max(1);
        for batch in journal.notifications.chunks((BATCH_BYTES / max_row_bytes).clamp(1, BATCH_ROWS)) {
            let rows = batch.iter().map(|added| encode_row(added, journal, queued));
            execute_batched(&mut self.transaction, sql, &[], rows.collect()).await?;
        }
        Ok(())
    }

    /// Deletes the undelivered notifications that newer ones in the journal replace, for the option `latest_only`.
    pub(in crate::storage) async fn delete_superseded(&mut self, journal: &Journal) -> Result<()> {
        let sql = "DELETE FROM notifications WHERE position IN";
        execute_batched(&mut self.transaction, sql, &[], in_list(journal.superseded.iter().copied())).await.map(drop)
    }
}

/// A notification that has failed already, in routing, is stored as a dead letter that cannot be replayed.
fn encode_row(added: &JournalNotification, journal: &Journal, queued: Timestamp) -> [Value; 19] {
    let notification = &added.notification;
    let subscription = notification.subscription.as_ref();
    let made = notification.data.made();
    let (shown, size) = match &notification.data {
        NotificationData::Event(size) => (None, *size),
        NotificationData::Earlier(shown, size) => (Some(*shown), *size),
        NotificationData::Made(content) => (None, content.bytes.len()),
        NotificationData::MadeEarlier(shown, content) => (Some(*shown), content.bytes.len()),
    };
    values![
        added.position,
        notification.consumer,
        added.event,
        subscription.map(|(id, _)| id.as_str()),
        subscription.map(|(_, key)| *key),
        notification.sending_owner.as_str(),
        ClassId::of(notification, added.event, journal).0,
        notification.change.map(RecordChange::name),
        shown,
        notification.priority,
        &notification.label,
        notification.expires,
        size,
        queued,
        notification.failure.as_ref().map(|_| queued),
        notification.failure.as_deref(),
        notification.failure.is_none(),
        made.map(|made| made.media_type.as_str()),
        made.map(|made| &made.bytes[..]),
    ]
}
