//! Writing events with their notifications, and deleting them once they are of no more use.

use super::sql::{for_rows, query, values};
use super::{LogWriter, Store};
use crate::model::{Result, Timestamp};
use crate::routing::Routed;

/// Keeps each of retention's transactions short.
const MOST_DELETED: usize = 2000;

impl LogWriter {
    pub async fn write_events(&mut self, all: &[&Routed]) -> Result<()> {
        let (mut events, mut notifications) = (Vec::new(), Vec::new());
        for Routed { event, notifications: cleared, .. } in all {
            let (position, priority) = (self.next_position(), event.priority.get());
            events.push(values![
                position,
                event.id.as_str(),
                event.source.as_str(),
                event.publisher.as_str(),
                event.time,
                event.received,
                event.expires,
                priority,
                &event.label,
                event.content.media_type.as_str(),
                &event.content.bytes[..],
            ]);
            for notification in cleared {
                let data = notification.data.as_ref();
                notifications.push(values![
                    self.next_position(),
                    notification.consumer,
                    position,
                    notification.subscription.as_str(),
                    notification.subscription_key,
                    priority,
                    &notification.label,
                    event.expires,
                    data.unwrap_or(&event.content).bytes.len(),
                    notification.failure.is_some().then_some(event.received),
                    notification.failure.as_deref(),
                    notification.failure.is_none(),
                    data.map(|data| data.media_type.as_str()),
                    data.map(|data| &data.bytes[..]),
                ]);
            }
        }
        let into_events = "INSERT INTO events
            (position, id, source, publisher, time, received, expires, priority, label, media_type, payload) VALUES";
        let into_notifications = "INSERT INTO notifications (position, consumer, event, subscription, subscription_key,
            priority, label, expires, size, failed, reason, replayable, media_type, data) VALUES";
        for_rows(&mut self.transaction, into_events, &[], events).await?;
        for_rows(&mut self.transaction, into_notifications, &[], notifications).await.map(drop)
    }
}

impl Store {
    /// Deletes some notifications that are past their lifetime, and some events that arrived before
    /// `cutoff` and are in no queue. Says whether there may be more.
    pub async fn delete_outdated(&self, now: Timestamp, cutoff: Timestamp) -> Result<bool> {
        let expired = "DELETE FROM notifications WHERE position IN (SELECT position FROM notifications WHERE expires <= $1 LIMIT $2)";
        let old = "DELETE FROM events WHERE position IN (SELECT position FROM events e
            WHERE received < $1 AND NOT EXISTS (SELECT 1 FROM notifications n WHERE n.event = e.position) LIMIT $2)";
        let mut has_more = false;
        for (sql, time) in [(expired, now), (old, cutoff)] {
            let deleted = query(sql, values![time, MOST_DELETED]).execute(&self.writers).await?.rows_affected();
            has_more |= deleted == MOST_DELETED as u64;
        }
        Ok(has_more)
    }
}
