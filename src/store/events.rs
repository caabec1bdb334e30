//! Writing events with their notifications, and deleting them once they are of no more use.

use super::extras::Extras;
use super::sql::{Value, for_rows, listed, query, values};
use super::withheld::class_of;
use super::{LogWriter, Store};
use crate::model::{Data, Id, Notification, Position, RecordChange, Result, Timestamp, Topic, now};
use crate::routing::Journal;

/// Bounds the copies that a wide fan-out makes.
const ROWS_AT_ONCE: usize = 1024;
const BYTES_AT_ONCE: usize = 8 << 20;

/// Keeps each of retention's transactions short.
const MOST_DELETED: usize = 2000;

impl LogWriter {
    /// It takes positions from the log's, so nothing else may until it is written.
    pub fn journal(&self) -> Journal {
        Journal::after(self.position)
    }

    pub async fn write(&mut self, journal: &Journal) -> Result<()> {
        self.position = journal.position;
        let events = journal.events.iter().map(|(position, event)| {
            values![
                *position,
                event.id.as_str(),
                event.kind.name(),
                event.source.as_str(),
                event.vocabulary.as_ref().map(Id::as_str),
                event.publisher.as_str(),
                event.time,
                event.received,
                event.expires,
                event.priority,
                &event.label,
                event.subject.as_deref(),
                event.topic.as_ref().map(Topic::as_str),
                event.area.as_deref(),
                Extras::written(event).as_deref(),
                event.content.media_type.as_str(),
                &event.content.bytes[..],
                event.original.as_ref().map(|original| original.media_type.as_str()),
                event.original.as_ref().map(|original| &original.bytes[..]),
            ]
        });
        let into_events =
            "INSERT INTO events (position, id, kind, source, vocabulary, publisher, time, received, expires, priority,
            label, subject, topic, area, extras, media_type, payload, original_type, original) VALUES";
        for_rows(&mut self.transaction, into_events, &[], events.collect()).await?;
        let attached = journal
            .events
            .iter()
            .filter_map(|(position, event)| Some(values![*position, &event.attachment.as_ref()?.bytes.as_ref()?[..]]));
        for_rows(&mut self.transaction, "INSERT INTO attachments (event, bytes) VALUES", &[], attached.collect())
            .await?;
        self.write_inputs(journal).await?;

        let into_notifications = "INSERT INTO notifications (position, consumer, event, subscription, subscription_key,
                                  sender, class, change, shown, priority, label, expires, size, queued, failed, reason, replayable, media_type, data) VALUES";
        let queued = now();
        let largest =
            journal.notifications.iter().filter_map(|(.., it)| it.data.made()).map(|made| made.bytes.len()).max();
        for part in journal.notifications.chunks((BYTES_AT_ONCE / largest.unwrap_or(0).max(1)).clamp(1, ROWS_AT_ONCE)) {
            let rows = part.iter().map(|(position, event, notification)| {
                let class = class_of(notification, *event, journal);
                row(*position, *event, class, queued, notification)
            });
            for_rows(&mut self.transaction, into_notifications, &[], rows.collect()).await?;
        }
        let superseded = "DELETE FROM notifications WHERE position IN";
        for_rows(&mut self.transaction, superseded, &[], listed(journal.superseded.iter().copied())).await?;
        self.write_activity(journal, queued).await?;
        self.write_topics(journal).await?;
        self.hint(journal.consumers()).await?;
        self.write_state(journal).await
    }
}

fn row(position: Position, event: Position, class: i64, queued: Timestamp, notification: &Notification) -> [Value; 19] {
    let (subscription, made) = (notification.subscription.as_ref(), notification.data.made());
    let (shown, size) = match &notification.data {
        Data::Event(size) => (None, *size),
        Data::Earlier(shown, size) => (Some(*shown), *size),
        Data::Made(content) => (None, content.bytes.len()),
    };
    values![
        position,
        notification.consumer,
        event,
        subscription.map(|(id, _)| id.as_str()),
        subscription.map(|(_, key)| *key),
        notification.sender.as_str(),
        class,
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

impl Store {
    /// Deletes some notifications that are past their lifetime, and some events that arrived before
    /// `cutoff` and are neither current, nor in a queue or a window, nor ahead of a replay that is moving. Says whether there may be more.
    pub async fn delete_outdated(&self, now: Timestamp, cutoff: Timestamp) -> Result<bool> {
        let expired = "DELETE FROM notifications WHERE position IN (SELECT position FROM notifications WHERE expires <= $1 LIMIT $2)";
        let old = "DELETE FROM events WHERE position IN (SELECT position FROM events e
            WHERE received < $1 AND NOT EXISTS (SELECT 1 FROM notifications n WHERE n.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM notifications n WHERE n.shown = e.position)
            AND NOT EXISTS (SELECT 1 FROM records r WHERE r.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM holdings h WHERE h.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM inputs i WHERE i.event = e.position)
            AND NOT EXISTS (SELECT 1 FROM replays r
                WHERE (r.time IS NOT NULL OR r.position < e.position) AND r.since <= e.time
                AND r.moved > (SELECT ms FROM clock) - 600000) LIMIT $2)";
        let mut has_more = false;
        for (sql, time) in [(expired, now), (old, cutoff)] {
            let deleted = query(sql, values![time, MOST_DELETED]).execute(&self.writers).await?.rows_affected();
            has_more |= deleted == MOST_DELETED as u64;
        }
        if !has_more {
            let sql = "DELETE FROM topics WHERE NOT EXISTS (SELECT 1 FROM events e WHERE e.position = topics.event)";
            query(sql, []).execute(&self.writers).await?;
            self.delete_nonces(now).await?;
        }
        Ok(has_more)
    }
}
