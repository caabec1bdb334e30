//! Writing events with their notifications, and reading an event's row.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::LogWriter;
use super::extras::EventExtras;
use super::sql::{Columns, Value, for_rows, listed, query, values};
use super::withheld::class_of;
use crate::engine::routing::{Journal, JournalNotification};
use crate::model::{
    Content, Event, Id, Notification, NotificationData, Position, RecordChange, Result, Timestamp, Topic, now,
};

/// Bounds the copies that a wide fan-out makes.
const ROWS_AT_ONCE: usize = 1024;
const BYTES_AT_ONCE: usize = 8 << 20;

/// The columns that [`event`] needs of `e`, beside `expires`.
macro_rules! event_columns {
    () => {
        "e.position, e.id, e.kind, e.source, e.vocabulary, e.publisher, e.time, e.received, e.priority, e.label,
        e.subject, e.topic, e.area, e.extras, e.media_type, e.payload, e.original_type, e.original"
    };
}
pub(super) use event_columns;

pub(super) fn event(row: &AnyRow) -> Result<(Position, Event)> {
    let (original_type, original): (Option<String>, Option<Vec<u8>>) =
        (row.try_get("original_type")?, row.try_get("original")?);
    let EventExtras { readership, lineage, attachment, quality, mode, replaces, passage } = EventExtras::read(row)?;
    let event = Event {
        id: row.parsed("id")?,
        kind: row.parsed("kind")?,
        source: row.parsed("source")?,
        vocabulary: row.parsed_if_any("vocabulary")?,
        publisher: row.parsed("publisher")?,
        time: row.time("time")?,
        received: row.time("received")?,
        expires: row.time_if_any("expires")?,
        priority: row.priority()?,
        label: row.label()?,
        subject: row.try_get("subject")?,
        area: row.try_get("area")?,
        content: Content::new(row.try_get::<String, _>("media_type")?, row.try_get::<Vec<u8>, _>("payload")?),
        original: original_type.zip(original).map(|(media_type, bytes)| Content::new(media_type, bytes)),
        topic: row.parsed_if_any("topic")?,
        quality,
        audience: readership,
        mode,
        replaces,
        provenance: passage,
        lineage,
        attachment,
    };
    Ok((row.position("position")?, event))
}

impl LogWriter {
    /// It takes positions from the log's, so nothing else may until it is written.
    pub fn journal(&self) -> Journal {
        Journal::after(self.position)
    }

    /// Shows Postgres that a transaction which has long been computing is not abandoned.
    pub async fn keep_alive(&mut self) -> Result<()> {
        query("SELECT position FROM log_head", []).fetch_one(&mut *self.transaction).await?;
        Ok(())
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
                EventExtras::written(event).as_deref(),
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
        let largest = journal
            .notifications
            .iter()
            .filter_map(|it| it.notification.data.made())
            .map(|made| made.bytes.len())
            .max();
        for part in journal.notifications.chunks((BYTES_AT_ONCE / largest.unwrap_or(0).max(1)).clamp(1, ROWS_AT_ONCE)) {
            let rows = part.iter().map(|JournalNotification { position, event, notification }| {
                let class = class_of(notification, *event, journal);
                row(*position, *event, class, queued, notification)
            });
            for_rows(&mut self.transaction, into_notifications, &[], rows.collect()).await?;
        }
        self.write_recipients(journal).await?;
        let superseded = "DELETE FROM notifications WHERE position IN";
        for_rows(&mut self.transaction, superseded, &[], listed(journal.superseded.iter().copied())).await?;
        self.write_activity(journal, queued).await?;
        self.write_topics(journal).await?;
        self.hint(journal.consumers()).await?;
        self.write_state(journal).await
    }
}

fn row(position: Position, event: Position, class: i64, queued: Timestamp, notification: &Notification) -> [Value; 19] {
    let subscription = notification.subscription.as_ref();
    let made = notification.data.made();
    let (shown, size) = match &notification.data {
        NotificationData::Event(size) => (None, *size),
        NotificationData::Earlier(shown, size) => (Some(*shown), *size),
        NotificationData::Made(content) => (None, content.bytes.len()),
        NotificationData::MadeEarlier(shown, content) => (Some(*shown), content.bytes.len()),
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
