//! An entry: one notification as it is stored, and how several are packed into one value.
//!
//! An entry has all that decides who may see it and when it is due. Its event is read only to send it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{
    AccessAttributes, Attachment, Content, DeadLetter, Error, Event, EventKind, Fingerprint, Key, NotificationId,
    Originals, Position, Priority, QueuedNotification, RecordChange, Result, Timestamp,
};
use crate::storage::packing::{
    MAX_ROW_BYTES, PackedId, TextId, TextReader, TextWriter, pack, priority, timestamp, unpack,
};

/// Roughly what a packed entry takes, apart from its texts and its data.
const ENTRY_BYTES: usize = 50;

/// One notification in a queue.
#[derive(Clone)]
pub struct QueueEntry {
    pub id: NotificationId,
    pub consumer: Key,
    pub attributes: AccessAttributes,
    pub priority: Priority,
    /// The position of its event.
    pub event: Position,
    /// The event whose content it shows, if that is not its own.
    pub(in crate::storage) shown: Option<Position>,
    pub(in crate::storage) change: Option<RecordChange>,
    pub(in crate::storage) expires: Option<Timestamp>,
    pub(in crate::storage) size: usize,
    pub(in crate::storage) queued: Timestamp,
    pub(in crate::storage) made: Option<Made>,
    /// Set if its event has a key.
    pub(in crate::storage) record: Option<RecordHash>,
    /// Set if the event that it shows has a key.
    pub(in crate::storage) shown_record: Option<RecordHash>,
    pub(in crate::storage) progress: Progress,
}

/// The data that a subscription made of the event, by `select` or CONSTRUCT.
#[derive(Clone)]
pub enum Made {
    Inline(Content),
    /// It is in the table `notification_data`, so that chunks stay small.
    Apart,
}

/// A digest of a record's key, by which its entries are looked up.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordHash(pub i64);

impl RecordHash {
    pub fn of(key: &str) -> Self {
        Self(Fingerprint::of(key).0.cast_signed())
    }
}

/// What has happened to an entry since it was queued. It is packed as it is. Times are milliseconds since 1970.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// How many attempts have failed.
    pub attempts: u32,
    /// How many of those the endpoint answered with an error of its own.
    pub server_errors: u32,
    /// Until this time, by the database's clock, a pull hides it.
    pub leased_until: i64,
    /// How many notifications the latest stream had sent before the batch that had this one.
    pub streamed: Option<usize>,
    /// When it became a dead letter.
    pub failed: Option<i64>,
    /// Why its last attempt failed, or why it is a dead letter.
    pub reason: Option<String>,
    /// Whether its subscription was never evaluated to the end. Such a dead letter cannot be replayed.
    pub is_unmatched: bool,
    pub is_replayed: bool,
    /// The registry's position at its last review.
    pub reviewed: i64,
}

/// The form in which a consumer wants its notifications' data.
#[derive(Clone, Copy)]
pub struct DataForm {
    /// The events whose original bytes are given in place of their JSON.
    pub originals: Originals,
    /// Whether to give the payloads of information objects too.
    pub with_attachments: bool,
}

impl QueueEntry {
    pub fn position(&self) -> Position {
        self.id.position
    }

    pub fn is_dead(&self) -> bool {
        self.progress.failed.is_some()
    }

    pub fn server_errors(&self) -> u32 {
        self.progress.server_errors
    }

    pub(super) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|end| end <= now)
    }

    /// The events that it refers to.
    pub(in crate::storage) fn events(&self) -> impl Iterator<Item = Position> + use<> {
        [self.event].into_iter().chain(self.shown)
    }

    /// Whether it is about a keyed record. Later changes to that record must be able to find it.
    pub(super) fn is_keyed(&self) -> bool {
        self.record.is_some() || self.shown.is_some()
    }

    pub(super) fn is_removal(&self) -> bool {
        self.change == Some(RecordChange::Removed)
    }

    /// The position of the event whose content it shows. A removal shows the record as it last was.
    pub(super) fn disclosed_position(&self) -> Position {
        self.shown.filter(|_| self.is_removal()).unwrap_or(self.event)
    }

    /// Whether it is a removal whose record has been recalled.
    pub(super) fn shows_nothing(&self) -> bool {
        self.is_removal() && matches!(&self.made, Some(Made::Inline(content)) if *content == Content::empty_record())
    }

    /// Makes it a dead letter.
    pub(in crate::storage) fn fail(&mut self, time: Timestamp, reason: &str) {
        self.progress.failed = Some(time.as_millisecond());
        self.progress.reason = Some(reason.to_owned());
    }

    /// The notification, if the entry and its own event hold all of it.
    pub fn notification_from(&self, event: &Event, form: DataForm) -> Option<QueuedNotification> {
        let made = match &self.made {
            Some(Made::Apart) => return None,
            Some(Made::Inline(content)) => Some(content.clone()),
            None => None,
        };
        self.shown.is_none().then(|| self.clone().into_notification(event, event, made, form))
    }

    /// Joins it with its event, the event that it shows, and its own data.
    pub(super) fn into_notification(
        self,
        event: &Event,
        shown: &Event,
        made: Option<Content>,
        form: DataForm,
    ) -> QueuedNotification {
        // A removal's event is the one that caused the removal. The consumer was not sent that event, so it gets
        // neither its quality nor its attachment.
        let sent = Some(event).filter(|_| self.change != Some(RecordChange::Removed));
        let with_bytes = self.wants_attachment(form);
        let attachment = sent.and_then(|event| event.attachment.as_deref());
        let attachment =
            attachment.map(|it| Attachment { bytes: it.bytes.clone().filter(|_| with_bytes), ..it.clone() });
        let as_published = match form.originals {
            Originals::None => &shown.content,
            Originals::OfXml => shown.as_published_xml(),
            Originals::All => shown.original.as_ref().unwrap_or(&shown.content),
        };
        let disclosed = Some(sent.unwrap_or(shown)).filter(|it| !it.is_blank() && !it.kind.is_notice());
        let is_made = made.is_some() || event.kind == EventKind::Match;
        let mut data = made.unwrap_or_else(|| as_published.clone());
        QueuedNotification {
            data_schema: is_made.then(|| data.take_vocabulary()).flatten(),
            suppressed: event.suppressed,
            disclosed: disclosed.map(|event| event.id.clone()).into_iter().collect(),
            id: self.id,
            attributes: self.attributes,
            event: self.event,
            shown: self.shown,
            subject: event.subject.clone(),
            topic: shown.topic.clone(),
            quality: sent.map(|event| event.quality.clone()).unwrap_or_default(),
            message_attributes: event.attributes.clone(),
            change: self.change,
            time: event.time,
            queued: self.queued,
            expires: self.expires,
            size: self.size,
            data,
            attachment: attachment.map(Box::new),
            attempts: self.progress.attempts,
            server_errors: self.progress.server_errors,
        }
    }

    /// Whether its notification carries the payload of its event's attachment, if there is one.
    pub(super) fn wants_attachment(&self, form: DataForm) -> bool {
        form.with_attachments && self.made.is_none() && self.shown.is_none()
    }

    pub(super) fn into_dead_letter(self) -> Result<DeadLetter> {
        let Progress { attempts, failed, reason, is_unmatched, .. } = self.progress;
        Ok(DeadLetter {
            id: self.id,
            attributes: self.attributes,
            reason: reason.unwrap_or_default(),
            queued: self.queued,
            failed: timestamp(failed.ok_or_else(|| Error::internal("a dead letter has no time"))?)?,
            attempts,
            replayable: !is_unmatched,
        })
    }

    /// Roughly what it adds to a packed value in which it follows `previous`.
    fn packed_bytes(&self, previous: Option<&Self>) -> usize {
        fn texts(entry: &QueueEntry) -> [&str; 5] {
            let AccessAttributes { label, source, subscription, sending_owner, .. } = &entry.attributes;
            let subscription = subscription.as_ref().map_or("", |(id, _)| id.as_str());
            let reason = entry.progress.reason.as_deref().unwrap_or_default();
            [label.json(), source.as_str(), subscription, sending_owner.as_str(), reason]
        }
        let repeated = previous.map(texts).unwrap_or_default();
        let new_texts = texts(self).into_iter().zip(repeated).filter(|(own, other)| own != other);
        let data = if let Some(Made::Inline(content)) = &self.made { content.bytes.len() } else { 0 };
        ENTRY_BYTES + new_texts.map(|(own, _)| own.len()).sum::<usize>() + data
    }
}

/// Splits entries into the runs that each fit in a row.
pub fn split_into_rows(mut entries: &[QueueEntry]) -> impl Iterator<Item = &[QueueEntry]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let mut previous = None;
        let fitting = entries.iter().take_while(|entry| {
            bytes += entry.packed_bytes(previous.replace(*entry));
            bytes <= MAX_ROW_BYTES
        });
        entries.split_off(..fitting.count().max(1))
    })
}

/// The packed form of an entry. Its positions are offsets from that of its row.
#[derive(Serialize, Deserialize)]
struct PackedEntry<'a> {
    position: i64,
    consumer: i64,
    event: i64,
    #[serde(borrow)]
    event_id: PackedId<'a>,
    kind: TextId,
    source: TextId,
    vocabulary: Option<TextId>,
    /// As JSON.
    origins: Option<TextId>,
    subscription: Option<(TextId, i64)>,
    sending_owner: TextId,
    label: TextId,
    term_label: Option<TextId>,
    is_barred: bool,
    priority: u8,
    size: usize,
    queued: i64,
    expires: Option<i64>,
    change: Option<TextId>,
    shown: Option<i64>,
    record: Option<RecordHash>,
    shown_record: Option<RecordHash>,
    made: Option<PackedMade<'a>>,
    progress: Option<PackedProgress>,
}

#[derive(Serialize, Deserialize)]
enum PackedMade<'a> {
    Inline { media_type: TextId, bytes: &'a [u8] },
    Apart,
}

/// The reason is taken out of `rest`, as many entries have the same.
#[derive(Serialize, Deserialize)]
struct PackedProgress {
    reason: Option<TextId>,
    rest: Progress,
}

/// Packs entries for the row at `base`.
pub fn pack_entries(entries: &[QueueEntry], base: Position) -> Result<Vec<u8>> {
    let mut texts = TextWriter::default();
    let packed: Vec<_> = entries.iter().map(|entry| pack_entry(entry, base, &mut texts)).collect();
    pack(&texts, &packed)
}

fn pack_entry<'a>(entry: &'a QueueEntry, base: Position, texts: &mut TextWriter<'a>) -> PackedEntry<'a> {
    let AccessAttributes {
        label,
        term_label,
        is_barred,
        kind,
        source,
        vocabulary,
        origins,
        subscription,
        sending_owner,
    } = &entry.attributes;
    PackedEntry {
        position: entry.position().0 - base.0,
        consumer: entry.consumer.0,
        event: entry.event.0 - base.0,
        event_id: PackedId::of(&entry.id.event),
        kind: texts.add(kind.name()),
        source: texts.add(source.as_str()),
        vocabulary: vocabulary.as_ref().map(|id| texts.add(id.as_str())),
        origins: origins.as_ref().map(|origins| texts.add(serde_json::json!(origins).to_string())),
        subscription: subscription.as_ref().map(|(id, key)| (texts.add(id.as_str()), key.0)),
        sending_owner: texts.add(sending_owner.as_str()),
        label: texts.add(label.json()),
        term_label: (!term_label.is_empty()).then(|| texts.add(term_label.json())),
        is_barred: *is_barred,
        priority: entry.priority.get(),
        size: entry.size,
        queued: entry.queued.as_millisecond(),
        expires: entry.expires.map(Timestamp::as_millisecond),
        change: entry.change.map(|change| texts.add(change.name())),
        shown: entry.shown.map(|shown| shown.0 - base.0),
        record: entry.record,
        shown_record: entry.shown_record,
        made: entry.made.as_ref().map(|made| match made {
            Made::Inline(it) => PackedMade::Inline { media_type: texts.add(it.media_type.as_str()), bytes: &it.bytes },
            Made::Apart => PackedMade::Apart,
        }),
        progress: (entry.progress != Progress::default()).then(|| PackedProgress {
            reason: entry.progress.reason.as_deref().map(|reason| texts.add(reason)),
            rest: Progress { reason: None, ..entry.progress },
        }),
    }
}

/// Unpacks the entries of the row at `base`.
pub fn unpack_entries(bytes: &[u8], base: Position) -> Result<Vec<QueueEntry>> {
    let (mut texts, packed) = unpack::<Vec<PackedEntry<'_>>>(bytes)?;
    let mut entries = Vec::with_capacity(packed.len());
    for entry in packed {
        entries.push(unpack_entry(entry, base, &mut texts)?);
    }
    Ok(entries)
}

fn unpack_entry(packed: PackedEntry<'_>, base: Position, texts: &mut TextReader<'_>) -> Result<QueueEntry> {
    let at = |offset: i64| Position(base.0 + offset);
    let origins = |id| serde_json::from_str::<Arc<[_]>>(texts.text(id)?).map_err(Error::internal);
    let origins = packed.origins.map(origins).transpose()?;
    let subscription = match packed.subscription {
        Some((id, key)) => Some((texts.id(id)?, Key(key))),
        None => None,
    };
    let made = match packed.made {
        Some(PackedMade::Inline { media_type, bytes }) => {
            Some(Made::Inline(Content::new(texts.text(media_type)?, bytes.to_vec())))
        }
        Some(PackedMade::Apart) => Some(Made::Apart),
        None => None,
    };
    let progress = match packed.progress {
        Some(PackedProgress { reason, rest }) => {
            Progress { reason: reason.map(|id| texts.text(id)).transpose()?.map(str::to_owned), ..rest }
        }
        None => Progress::default(),
    };
    Ok(QueueEntry {
        id: NotificationId { event: packed.event_id.to_id()?, position: at(packed.position) },
        consumer: Key(packed.consumer),
        attributes: AccessAttributes {
            label: texts.label(packed.label)?,
            term_label: packed.term_label.map(|id| texts.label(id)).transpose()?.unwrap_or_default(),
            is_barred: packed.is_barred,
            kind: texts.parsed(packed.kind)?,
            source: texts.id(packed.source)?,
            vocabulary: packed.vocabulary.map(|id| texts.id(id)).transpose()?,
            origins,
            subscription,
            sending_owner: texts.owner(packed.sending_owner)?,
        },
        priority: priority(packed.priority)?,
        event: at(packed.event),
        shown: packed.shown.map(at),
        change: packed.change.map(|id| texts.parsed(id)).transpose()?,
        expires: packed.expires.map(timestamp).transpose()?,
        size: packed.size,
        queued: timestamp(packed.queued)?,
        made,
        record: packed.record,
        shown_record: packed.shown_record,
        progress,
    })
}
