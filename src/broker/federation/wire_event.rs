//! An event as it travels between gateways, and its conversion from and to an [`Event`].
//!
//! What a peer sends is checked like any other input. The conversions have no I/O, and run on worker threads.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oxigraph::model::Term;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::engine::formats::records::Row;
use crate::engine::formats::{Format, text, xml};
use crate::engine::json;
use crate::engine::routing::Snapshot;
use crate::engine::scalar::{Number, Place};
use crate::model::{
    Ancestor, Attachment, Attributes, Content, Error, Event, EventKind, Id, Label, Limits, Lineage, Marking, Mode,
    Owner, PeerProvenance, Priority, Quality, QueuedNotification, RecallNotice, RecallRequest, RemoteSource, Result,
    Timestamp, Topic, TopicSpelling, is_default,
};
use crate::storage::CausingEvent;

/// The names of the fields are the wire format. A field with its default value is left out, for thin links.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WireEvent {
    id: String,
    /// The gateway where it was published, unless that is the sender.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<Id>,
    source: String,
    /// The gateways that it has been at, beside `node` and the sender.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    via: BTreeSet<Id>,
    /// This and `expires` are milliseconds since the Unix epoch.
    time: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    label: Marking,
    #[serde(skip_serializing_if = "Mode::is_mixed")]
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    vocabulary: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic_spelling: Option<TopicSpelling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    area: Option<String>,
    #[serde(skip_serializing_if = "Quality::is_empty")]
    quality: Quality,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    attributes: Attributes,
    /// A keyed record's key and version. With no `record` it is a removal: of the versions before this one, or of this
    /// very version if that is being withdrawn.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<(String, i64)>,
    /// Whether that version of the record was published again unchanged, at `time`.
    #[serde(skip_serializing_if = "is_default")]
    is_repeat: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replaces: Vec<String>,
    /// How many compositions lie behind it.
    #[serde(skip_serializing_if = "is_default")]
    depth: u8,
    /// How many more composites it may lead to.
    #[serde(skip_serializing_if = "is_default")]
    allowance: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<Box<RawValue>>,
    /// The content of an event that is not a record, or the XML that a record was published as.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Blob>,
    /// An information object's payload, and its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<(Blob, Option<String>)>,
    /// What it entails at the sender, in N-Triples, on a link with `entailments`.
    #[serde(skip_serializing_if = "Option::is_none")]
    entailed: Option<String>,
    /// If set, this is no event, but the recall of the one with that `id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    recall: Option<RecallRequest>,
}

/// A media type, and then the bytes as text or in base64.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Blob {
    Text(String, String),
    Base64(String, String),
}

struct CheckedContent {
    /// It is empty for a removal.
    content: Content,
    /// The XML that a record was published as.
    original: Option<Content>,
}

impl Blob {
    fn new(media_type: &str, bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
            Some(text) => Self::Text(media_type.to_owned(), text.to_owned()),
            None => Self::Base64(media_type.to_owned(), STANDARD.encode(bytes)),
        }
    }

    fn into_content(self) -> Result<Content> {
        let content = match self {
            Self::Text(media_type, text) => Content::new(media_type, text),
            Self::Base64(media_type, text) => Content::new(media_type, STANDARD.decode(text).map_err(Error::invalid)?),
        };
        Format::of(&content.media_type).map(|_| content)
    }
}

/// What an event entails here by the knowledge that all readers of `label` may know, in N-Triples. Triples that N-Triples
/// cannot express, such as those with a literal as their subject, are left out.
fn entailments(event: &Event, label: &Label, snapshot: &Snapshot, limits: &Limits) -> Option<String> {
    let view = snapshot.knowledge.view(&snapshot.knowledge.labels_covered_by(label));
    let entailed = snapshot.reason_under(&view, event, limits).ok()?.entailed?;
    let triples = entailed.entailments().map(|triple| triple.map(|id| entailed.view().term(id)));
    let lines = triples
        .filter(|[s, p, _]| !s.is_literal() && matches!(p, Term::NamedNode(_)))
        .map(|[s, p, o]| format!("{s} {p} {o}.\n"));
    Some(lines.collect::<String>()).filter(|text| !text.is_empty())
}

impl WireEvent {
    /// The event behind a notification in a link's queue.
    pub fn new(
        queued: &QueuedNotification,
        CausingEvent { version, event, repeated, shown_key }: CausingEvent,
        with_entailments: bool,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<Self> {
        if event.kind == EventKind::Recalled {
            let RecallNotice { eventid, reason, erase } =
                serde_json::from_slice(&event.content.bytes).map_err(Error::internal)?;
            return Ok(Self {
                id: eventid.to_string(),
                recall: Some(RecallRequest { reason, erase }),
                ..Self::default()
            });
        }
        let provenance = event.provenance.as_deref();
        let source = match (provenance, event.kind) {
            (Some(provenance), _) => provenance.origin.source.to_string(),
            (None, EventKind::Composite) => format!("composition.{}", event.source).chars().take(128).collect(),
            (None, _) => event.source.to_string(),
        };
        let node = provenance.map(|it| it.origin.node.clone());
        let version = provenance.and_then(|it| it.version).unwrap_or(version);
        let common = Self {
            id: event.id.to_string(),
            via: provenance.iter().flat_map(|it| &it.via).filter(|it| Some(*it) != node.as_ref()).cloned().collect(),
            node,
            source,
            time: repeated.unwrap_or(event.time).as_millisecond(),
            is_repeat: repeated.is_some(),
            label: Marking::clone(
                &snapshot.join_labels(&snapshot.stored_event_label(&event, limits), &queued.attributes.term_label),
            ),
            vocabulary: event.vocabulary.clone(),
            ..Self::default()
        };
        if let Some(key) = shown_key {
            return Ok(Self { key: Some((key, version)), ..common });
        }
        let is_record = Format::of(&event.content.media_type)? == Format::Json;
        let bytes = &event.content.bytes;
        let published = event.as_published_xml();
        Ok(Self {
            expires: event.expires.map(Timestamp::as_millisecond),
            priority: Some(event.priority).filter(|it| *it != Priority::default()).map(Priority::get),
            mode: event.mode,
            topic: event.topic.as_ref().map(Topic::to_string),
            topic_spelling: event.topic.as_ref().and_then(Topic::spelling).cloned(),
            key: event.subject.clone().map(|key| (key, version)),
            depth: event.lineage.as_ref().map_or(0, |lineage| lineage.depth),
            allowance: event.lineage.as_ref().map_or(0, |lineage| lineage.allowance),
            record: is_record.then(|| serde_json::from_slice(bytes)).transpose().map_err(Error::internal)?,
            content: (!is_record || *published != event.content)
                .then(|| Blob::new(&published.media_type, &published.bytes)),
            payload: queued
                .attachment
                .as_ref()
                .and_then(|it| Some((Blob::new(&it.media_type, it.bytes.as_ref()?), it.name.clone()))),
            entailed: with_entailments
                .then(|| entailments(&event, &queued.attributes.label, snapshot, limits))
                .flatten(),
            area: event.area,
            quality: event.quality,
            attributes: event.attributes,
            replaces: event.replaces,
            ..common
        })
    }

    /// The recall that it stands for, if it is one.
    pub fn take_recall(&mut self) -> Result<Option<RecallNotice>> {
        let Some(request) = self.recall.take() else { return Ok(None) };
        request.validate()?;
        Ok(Some(RecallNotice { eventid: self.id.parse()?, reason: request.reason, erase: request.erase }))
    }

    /// Takes out the content, and checks it as far as a publisher's is checked without a vocabulary.
    fn take_content(&mut self, limits: &Limits) -> Result<CheckedContent> {
        let content = self.content.take().map(Blob::into_content).transpose()?;
        let format = content.as_ref().map(|it| Format::of(&it.media_type)).transpose()?;
        match (self.record.take(), content, format) {
            (Some(record), original, None | Some(Format::Xml)) => {
                Row::from_json(json::parse(record.get(), limits.nesting)?)?;
                if let Some(original) = &original {
                    xml::parse(&xml::checked(text::decode(original)?.trim_start(), limits.nesting)?)?;
                }
                Ok(CheckedContent { content: Content::new("application/json", record.get().to_owned()), original })
            }
            (None, Some(content), Some(Format::Rdf(_) | Format::Opaque))
                if self.key.is_none() && !content.bytes.is_empty() =>
            {
                Ok(CheckedContent { content, original: None })
            }
            (None, None, _) if self.key.is_some() => Ok(CheckedContent { content: Content::default(), original: None }),
            _ => Err(Error::invalid("it is no record, no RDF, no opaque payload and no removal")),
        }
    }

    /// Checks an event that has come from the peer `sender`, and makes it an event of its source's mirror here.
    pub fn into_event(mut self, sender: &Id, snapshot: &Snapshot, limits: &Limits) -> Result<Event> {
        let CheckedContent { content, original } = self.take_content(limits)?;
        let label = snapshot.access.policy.parse_label_parts([&self.label]).map_err(|error| error.in_field("label"))?;
        if !snapshot.access.entry_reader(&snapshot.link_queue(sender)?.meta).passes(&label) {
            return Err(Error::forbidden(format!("its label is beyond the claims that the receiver gives `{sender}`")));
        }
        let origin = RemoteSource { node: self.node.unwrap_or_else(|| sender.clone()), source: self.source.parse()? };
        let (subject, version) = self.key.unzip();
        let is_key = |text: &String| (1..=1024).contains(&text.len()) && !text.contains(char::is_control);
        if !subject.iter().chain(&self.replaces).all(is_key)
            || self.replaces.len() > 1000
            || self.quality.values().any(|it| Number::parse(it).is_none())
        {
            return Err(Error::invalid("its keys or its quality are not valid"));
        }
        self.area.as_deref().map(str::parse::<Place>).transpose()?;
        let time = |milliseconds| Timestamp::from_millisecond(milliseconds).map_err(Error::invalid);
        let attachment = |(blob, name): (Blob, Option<String>)| {
            let Content { media_type, bytes } = blob.into_content()?;
            Ok::<_, Error>(Box::new(Attachment { media_type, name, size: bytes.len(), bytes: Some(bytes) }))
        };
        let id: Id = self.id.parse()?;
        let source = origin.mirror_id();
        // The depth and the allowance cross too, so that compositions that feed each other from two gateways end.
        let ancestors = vec![Ancestor { source: source.clone(), vocabulary: None, event: id.clone() }];
        let lineage = (self.depth > 0 && subject.is_none()).then(|| {
            Lineage {
                ancestors,
                depth: self.depth,
                allowance: self.allowance.min(limits.batch_events),
                others: Vec::new(),
            }
            .into()
        });
        self.via.extend([origin.node.clone(), sender.clone()]);
        Ok(Event {
            id,
            time: time(self.time)?,
            expires: self.expires.map(time).transpose()?,
            priority: self.priority.map(|it| it.to_string().parse()).transpose()?.unwrap_or_default(),
            label,
            mode: self.mode,
            vocabulary: self.vocabulary,
            topic: self
                .topic
                .map(|text| text.parse::<Topic>())
                .transpose()?
                .map(|topic| topic.spelt(self.topic_spelling)),
            area: self.area,
            quality: self.quality,
            attributes: self.attributes,
            subject,
            replaces: self.replaces,
            lineage,
            attachment: self.payload.map(attachment).transpose()?,
            original,
            provenance: Some(Arc::new(PeerProvenance {
                origin,
                via: self.via,
                version,
                entailed: self.entailed,
                is_repeat: self.is_repeat,
            })),
            ..Event::new(EventKind::Published, &source, &Owner::of_peer(sender), content)
        })
    }
}
