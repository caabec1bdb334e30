//! A segment: consecutive events in one row.
//!
//! The column `headers` has all that is known about the events, and `payloads` has their bytes, one after the other.
//! Much can thus be read without the payloads, which may be large.
//!
//! An event usually needs no index entry of its own. Its id is a UUID that starts with the time of its arrival, and its
//! `time` is that time too. So the one index on the segments' times leads to it. Any other event also gets a row in
//! `event_index`. So does each keyed record, as those are listed apart.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::extras::EventExtras;
use crate::model::{Content, Error, Event, EventKind, Position, Result, Timestamp, Topic};
use crate::storage::backend::{Connection, Inserts, Row, query, values};
use crate::storage::packing::{
    MAX_ROW_BYTES, PackedId, TextId, TextReader, TextWriter, pack, priority, timestamp, unpack,
};

/// A segment's `latest` is at most this much after its `earliest`, which bounds how far back a search must look. It is
/// part of the stored format.
pub const MAX_SPAN_MILLIS: i64 = 250;
/// An id leads to its segment if the time in it is this close to the event's arrival.
const MAX_ID_SKEW_MILLIS: i64 = 100;
/// Roughly what a header takes, apart from its texts.
const HEADER_BYTES: usize = 40;

/// The packed form of an event, without its payloads.
#[derive(Serialize, Deserialize)]
struct Header<'a> {
    offset: i64,
    #[serde(borrow)]
    id: PackedId<'a>,
    kind: TextId,
    source: TextId,
    vocabulary: Option<TextId>,
    publisher: TextId,
    label: TextId,
    topic: Option<TextId>,
    priority: u8,
    received: i64,
    /// The event's time, minus `received`.
    time_offset: i64,
    expires: Option<i64>,
    subject: Option<&'a str>,
    area: Option<&'a str>,
    #[serde(borrow)]
    extras: Option<Cow<'a, str>>,
    content: Payload,
    original: Option<Payload>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Payload {
    media_type: TextId,
    length: usize,
}

/// What a search needs to know of one event.
pub struct Summary<'a> {
    pub position: Position,
    pub id: PackedId<'a>,
    /// In milliseconds since 1970.
    pub time: i64,
    /// Whether queries and replays see it.
    pub is_past_event: bool,
    /// Whether a search by time finds it through its segment, and not through `event_index`.
    pub is_listed: bool,
}

/// Queries and replays see all events but notices, the removals of records, and those that have been recalled.
pub fn is_past_event(kind: EventKind, media_type: &str) -> bool {
    !kind.is_notice() && !media_type.is_empty()
}

impl Header<'_> {
    fn is_found_by_arrival(&self) -> bool {
        self.time_offset == 0 && self.subject.is_none()
    }
}

/// A segment that is being filled.
struct SegmentWriter<'a> {
    position: Position,
    texts: TextWriter<'a>,
    headers: Vec<Header<'a>>,
    payloads: Vec<u8>,
    header_bytes: usize,
    listed: usize,
    earliest: i64,
    latest: i64,
}

impl<'a> SegmentWriter<'a> {
    fn new(position: Position) -> Self {
        Self {
            position,
            texts: TextWriter::default(),
            headers: Vec::new(),
            payloads: Vec::new(),
            header_bytes: 0,
            listed: 0,
            earliest: i64::MAX,
            latest: i64::MIN,
        }
    }

    fn has_room(&self, bytes: usize, earliest: i64, latest: i64) -> bool {
        self.texts.bytes() + self.header_bytes + self.payloads.len() + bytes <= MAX_ROW_BYTES
            && self.latest.max(latest) - self.earliest.min(earliest) <= MAX_SPAN_MILLIS
    }

    fn add_payload(&mut self, content: &'a Content) -> Payload {
        self.payloads.extend_from_slice(&content.bytes);
        Payload { media_type: self.texts.add(content.media_type.as_str()), length: content.bytes.len() }
    }

    fn add(&mut self, position: Position, id: PackedId<'a>, event: &'a Event) -> &Header<'a> {
        let received = event.received.as_millisecond();
        let header = Header {
            offset: position.0 - self.position.0,
            id,
            kind: self.texts.add(event.kind.name()),
            source: self.texts.add(event.source.as_str()),
            vocabulary: event.vocabulary.as_ref().map(|id| self.texts.add(id.as_str())),
            publisher: self.texts.add(event.publisher.as_str()),
            label: self.texts.add(event.label.json()),
            topic: event.topic.as_ref().map(|topic| self.texts.add(topic.as_str())),
            priority: event.priority.get(),
            received,
            time_offset: event.time.as_millisecond() - received,
            expires: event.expires.map(Timestamp::as_millisecond),
            subject: event.subject.as_deref(),
            area: event.area.as_deref(),
            extras: EventExtras::encode(event).map(Cow::Owned),
            content: self.add_payload(&event.content),
            original: event.original.as_ref().map(|original| self.add_payload(original)),
        };
        let own_texts = [header.subject, header.area, header.extras.as_deref()];
        self.header_bytes += HEADER_BYTES + own_texts.into_iter().flatten().map(str::len).sum::<usize>();
        self.headers.push(header);
        &self.headers[self.headers.len() - 1]
    }
}

/// Makes the rows for events, which are in the order of their positions.
pub fn pack_events(events: &[(Position, Event)], inserts: &mut Inserts) -> Result<()> {
    let mut segments = Vec::<SegmentWriter<'_>>::new();
    let mut index_rows = Vec::new();
    for (position, event) in events {
        let id = PackedId::of(&event.id);
        let received = event.received.as_millisecond();
        let id_time = id.time().filter(|time| (time - received).abs() <= MAX_ID_SKEW_MILLIS);
        let earliest = id_time.map_or(received, |time| time.min(received));
        let latest = id_time.map_or(received, |time| time.max(received));
        let size = event.content.bytes.len() + event.original.as_ref().map_or(0, |original| original.bytes.len());
        let mut segment = segments
            .pop_if(|last| last.has_room(HEADER_BYTES + size, earliest, latest))
            .unwrap_or_else(|| SegmentWriter::new(*position));
        segment.earliest = segment.earliest.min(earliest);
        segment.latest = segment.latest.max(latest);

        let is_found_by_arrival = segment.add(*position, id, event).is_found_by_arrival();
        let is_past = is_past_event(event.kind, &event.content.media_type);
        segment.listed += usize::from(is_past && is_found_by_arrival);
        let indexed_id = id_time.is_none().then(|| event.id.as_str());
        let indexed_time = (is_past && !is_found_by_arrival).then_some(event.time);
        if indexed_id.is_some() || indexed_time.is_some() {
            index_rows.push(values![*position, indexed_id, indexed_time, size]);
        }
        segments.push(segment);
    }
    let rows = segments.into_iter().map(|segment| {
        let SegmentWriter { position, texts, headers, payloads, listed, earliest, latest, .. } = segment;
        let last = position.0 + headers.last().map_or(0, |header| header.offset);
        Ok(values![position, last, headers.len(), listed, earliest, latest, pack(&texts, &headers)?, payloads])
    });
    let rows = rows.collect::<Result<_>>()?;
    inserts.add("INSERT INTO segments (position, last, count, listed, earliest, latest, headers, payloads)", 2, rows);
    inserts.add("INSERT INTO event_index (position, id, time, size)", 1, index_rows);
    Ok(())
}

/// Writes a segment again, with what `edit` makes of each event. The segment's bounds stay, as a reader may have looked
/// them up already. The caller holds the intake's lock, so that no other gateway does the same meanwhile.
pub async fn rewrite_segment(
    connection: &mut Connection,
    segment: Position,
    edit: impl Fn(Position, Event) -> Option<Event>,
) -> Result<()> {
    let select = query("SELECT position, count, headers, payloads FROM segments WHERE position = $1", values![segment]);
    let Some(row) = select.fetch_optional(&mut *connection).await? else { return Ok(()) };
    let events = decode_events(&row, |_| true)?.into_iter();
    let kept: Vec<_> = events.filter_map(|(position, event)| Some((position, edit(position, event)?))).collect();
    let mut writer = SegmentWriter::new(segment);
    for (position, event) in &kept {
        writer.add(*position, PackedId::of(&event.id), event);
    }
    let headers = pack(&writer.texts, &writer.headers)?;
    let sql = "UPDATE segments SET count = $3, headers = $4, payloads = $5 WHERE position = $1 AND count = $2";
    query(sql, values![segment, row.integer("count")?, kept.len(), headers, writer.payloads])
        .execute(connection)
        .await?;
    Ok(())
}

/// Summarises the events of a row that has a segment's `position` and `headers`.
pub fn summaries(row: &Row) -> Result<Vec<Summary<'_>>> {
    let first = row.position("position")?;
    let (texts, headers) = unpack::<Vec<Header<'_>>>(row.bytes("headers")?)?;
    let summary = |header| {
        let Header { offset, id, kind, received, time_offset, content, .. } = header;
        let is_past_event = is_past_event(texts.parsed(kind)?, texts.text(content.media_type)?);
        Ok(Summary {
            position: Position(first.0 + offset),
            id,
            time: received + time_offset,
            is_past_event,
            is_listed: is_past_event && header.is_found_by_arrival(),
        })
    };
    headers.into_iter().map(summary).collect()
}

/// Decodes the wanted events of a row that has a segment's `position`, `headers` and `payloads`. If `payloads` is NULL,
/// their contents have no bytes.
pub fn decode_events(row: &Row, is_wanted: impl Fn(Position) -> bool) -> Result<Vec<(Position, Event)>> {
    let first = row.position("position")?;
    let (mut texts, headers) = unpack::<Vec<Header<'_>>>(row.bytes("headers")?)?;
    let mut payloads = row.optional_bytes("payloads")?;
    let mut next_bytes = |payload: Option<Payload>| match payloads.as_mut().zip(payload) {
        Some((rest, payload)) => {
            rest.split_off(..payload.length).ok_or_else(|| Error::internal("a segment's payloads are cut short"))
        }
        None => Ok(&[][..]),
    };
    let mut events = Vec::new();
    for header in &headers {
        let position = Position(first.0 + header.offset);
        let content = next_bytes(Some(header.content))?;
        let original = next_bytes(header.original)?;
        if is_wanted(position) {
            events.push((position, decode_event(header, &mut texts, content, original)?));
        }
    }
    Ok(events)
}

fn decode_event(header: &Header<'_>, texts: &mut TextReader<'_>, content: &[u8], original: &[u8]) -> Result<Event> {
    let EventExtras {
        audience,
        lineage,
        attributes,
        attachment,
        quality,
        mode,
        replaces,
        provenance,
        topic_spelling,
        suppressed,
    } = EventExtras::decode(header.extras.as_deref())?;
    let content_of = |payload: Payload, bytes: &[u8]| -> Result<Content> {
        Ok(Content::new(texts.text(payload.media_type)?, Bytes::copy_from_slice(bytes)))
    };
    let content = content_of(header.content, content)?;
    let original = header.original.map(|payload| content_of(payload, original)).transpose()?;
    Ok(Event {
        id: header.id.to_id()?,
        kind: texts.parsed(header.kind)?,
        source: texts.id(header.source)?,
        vocabulary: header.vocabulary.map(|id| texts.id(id)).transpose()?,
        publisher: texts.owner(header.publisher)?,
        time: timestamp(header.received + header.time_offset)?,
        received: timestamp(header.received)?,
        expires: header.expires.map(timestamp).transpose()?,
        priority: priority(header.priority)?,
        label: texts.label(header.label)?,
        subject: header.subject.map(str::to_owned),
        area: header.area.map(str::to_owned),
        topic: header.topic.map(|id| texts.parsed::<Topic>(id)).transpose()?.map(|topic| topic.spelt(topic_spelling)),
        content,
        original,
        quality,
        attributes,
        audience,
        mode,
        replaces,
        provenance,
        lineage,
        attachment,
        suppressed,
    })
}
