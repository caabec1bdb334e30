//! An event's row: writing it, and decoding it.

use super::extras::EventExtras;
use crate::engine::routing::Journal;
use crate::model::{Event, Id, Position, Result, Topic};
use crate::storage::LogWriter;
use crate::storage::backend::{Row, execute_batched, values};

/// The columns of `events e` that [`decode_event`] reads. A statement must also select `expires`, which some take from
/// the event's record.
macro_rules! event_columns {
    () => {
        "e.position, e.id, e.kind, e.source, e.vocabulary, e.publisher, e.time, e.received, e.priority, e.label,
        e.subject, e.topic, e.area, e.extras, e.media_type, e.payload, e.original_type, e.original"
    };
}
pub(in crate::storage) use event_columns;

pub fn decode_event(row: &Row) -> Result<(Position, Event)> {
    let EventExtras { audience, lineage, attachment, quality, mode, replaces, provenance } =
        EventExtras::decode(row, "extras")?;
    let event = Event {
        id: row.parsed("id")?,
        kind: row.parsed("kind")?,
        source: row.parsed("source")?,
        vocabulary: row.optional_parsed("vocabulary")?,
        publisher: row.parsed("publisher")?,
        time: row.time("time")?,
        received: row.time("received")?,
        expires: row.optional_time("expires")?,
        priority: row.priority()?,
        label: row.label()?,
        subject: row.optional_string("subject")?,
        area: row.optional_string("area")?,
        content: row.content("media_type", "payload")?,
        original: row.optional_content("original_type", "original")?,
        topic: row.optional_parsed("topic")?,
        quality,
        audience,
        mode,
        replaces,
        provenance,
        lineage,
        attachment,
    };
    Ok((row.position("position")?, event))
}

impl LogWriter {
    pub(in crate::storage) async fn write_events(&mut self, journal: &Journal) -> Result<()> {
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
                EventExtras::encode(event).as_deref(),
                event.content.media_type.as_str(),
                &event.content.bytes[..],
                event.original.as_ref().map(|original| original.media_type.as_str()),
                event.original.as_ref().map(|original| &original.bytes[..]),
            ]
        });
        let sql =
            "INSERT INTO events (position, id, kind, source, vocabulary, publisher, time, received, expires, priority,
            label, subject, topic, area, extras, media_type, payload, original_type, original) VALUES";
        execute_batched(&mut self.transaction, sql, &[], events.collect()).await.map(drop)
    }
}
