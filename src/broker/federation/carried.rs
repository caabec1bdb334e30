//! An event as it travels between gateways.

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
    Ancestor, Attachment, Content, Error, Event, EventKind, Id, Limits, Lineage, Marking, Mode, Owner, PeerProvenance,
    Priority, Quality, QueuedNotification, RemoteSource, Result, Timestamp, Topic, is_default,
};
use crate::storage::CausingEvent;

/// What is usual is left out, for thin links.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Carried {
    id: String,
    /// Where it was published, unless that is the sender.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<Id>,
    source: String,
    /// Beside those two.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    via: BTreeSet<Id>,
    /// This and the next are in milliseconds.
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
    area: Option<String>,
    #[serde(skip_serializing_if = "Quality::is_empty")]
    quality: Quality,
    /// A keyed record's key and version. Without content, the versions before that are removed, or that very one is taken back.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<(String, i64)>,
    /// That version was published again, at `time`.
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
    /// What is no record, or else the XML that the record came as.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Blob>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<(Blob, Option<String>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    entailed: Option<String>,
}

/// Each with its media type first.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Blob {
    Text(String, String),
    Base64(String, String),
}

impl Blob {
    fn of(media_type: &str, bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
            Some(text) => Self::Text(media_type.to_owned(), text.to_owned()),
            None => Self::Base64(media_type.to_owned(), STANDARD.encode(bytes)),
        }
    }

    fn content(self) -> Result<Content> {
        let content = match self {
            Self::Text(media_type, text) => Content::new(media_type, text),
            Self::Base64(media_type, text) => Content::new(media_type, STANDARD.decode(text).map_err(Error::invalid)?),
        };
        Format::of(&content.media_type).map(|_| content)
    }
}

/// In N-Triples, which has no room for a literal as a subject.
fn entailments(event: &Event, snapshot: &Snapshot, limits: &Limits) -> Option<String> {
    let entailed = snapshot.parse_and_reason(event, None, limits).ok()?.entailed?;
    let triples = entailed.entailments().map(|triple| triple.map(|id| entailed.view().term(id)));
    let lines = triples
        .filter(|[s, p, _]| !s.is_literal() && matches!(p, Term::NamedNode(_)))
        .map(|[s, p, o]| format!("{s} {p} {o}.\n"));
    Some(lines.collect::<String>()).filter(|text| !text.is_empty())
}

impl Carried {
    pub fn of(
        queued: &QueuedNotification,
        CausingEvent { version, event, repeated, shown_key }: CausingEvent,
        with_entailments: bool,
        snapshot: &Snapshot,
        limits: &Limits,
    ) -> Result<Self> {
        let passage = event.provenance.as_deref();
        let source = match (passage, event.kind) {
            (Some(passage), _) => passage.whence.source.to_string(),
            (None, EventKind::Composite) => format!("composition.{}", event.source).chars().take(128).collect(),
            (None, _) => event.source.to_string(),
        };
        let node = passage.map(|it| it.whence.node.clone());
        let version = passage.and_then(|it| it.version).unwrap_or(version);
        let head = Self {
            id: event.id.to_string(),
            via: passage.iter().flat_map(|it| &it.via).filter(|it| Some(*it) != node.as_ref()).cloned().collect(),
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
            return Ok(Self { key: Some((key, version)), ..head });
        }
        let is_record = Format::of(&event.content.media_type)? == Format::Json;
        let bytes = &event.content.bytes;
        let other = event.as_published_xml();
        Ok(Self {
            expires: event.expires.map(Timestamp::as_millisecond),
            priority: Some(event.priority).filter(|it| *it != Priority::default()).map(Priority::get),
            mode: event.mode,
            topic: event.topic.as_ref().map(Topic::to_string),
            key: event.subject.clone().map(|key| (key, version)),
            depth: event.lineage.as_ref().map_or(0, |lineage| lineage.depth),
            allowance: event.lineage.as_ref().map_or(0, |lineage| lineage.allowance),
            record: is_record.then(|| serde_json::from_slice(bytes)).transpose().map_err(Error::internal)?,
            content: (!is_record || *other != event.content).then(|| Blob::of(&other.media_type, &other.bytes)),
            payload: queued
                .attachment
                .as_ref()
                .and_then(|it| Some((Blob::of(&it.media_type, it.bytes.as_ref()?), it.name.clone()))),
            entailed: with_entailments.then(|| entailments(&event, snapshot, limits)).flatten(),
            area: event.area,
            quality: event.quality,
            replaces: event.replaces,
            ..head
        })
    }

    /// The content and any original, checked as far as a publisher's are without a vocabulary.
    fn contents(&mut self, limits: &Limits) -> Result<(Content, Option<Content>)> {
        let content = self.content.take().map(Blob::content).transpose()?;
        let format = content.as_ref().map(|it| Format::of(&it.media_type)).transpose()?;
        match (self.record.take(), content, format) {
            (Some(record), original, None | Some(Format::Xml)) => {
                Row::from_json(json::parse(record.get(), limits.nesting)?)?;
                if let Some(original) = &original {
                    xml::parse(&xml::checked(text::decode(original)?.trim_start(), limits.nesting)?)?;
                }
                Ok((Content::new("application/json", record.get().to_owned()), original))
            }
            (None, Some(content), Some(Format::Rdf(_) | Format::Opaque))
                if self.key.is_none() && !content.bytes.is_empty() =>
            {
                Ok((content, None))
            }
            (None, None, _) if self.key.is_some() => Ok((Content::default(), None)),
            _ => Err(Error::invalid("it is no record, no RDF, no opaque payload and no removal")),
        }
    }

    /// As it comes from the gateway `sender`.
    pub fn into_event(mut self, sender: &Id, snapshot: &Snapshot, limits: &Limits) -> Result<Event> {
        let (content, original) = self.contents(limits)?;
        let label = snapshot.access.policy.parse_label_parts([&self.label]).map_err(|error| error.in_field("label"))?;
        if !snapshot.access.entry_reader(&snapshot.link_queue(sender)?.meta).passes(&label) {
            return Err(Error::forbidden(format!("its label is beyond the claims that the receiver gives `{sender}`")));
        }
        let whence = RemoteSource { node: self.node.unwrap_or_else(|| sender.clone()), source: self.source.parse()? };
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
            let Content { media_type, bytes } = blob.content()?;
            Ok::<_, Error>(Box::new(Attachment { media_type, name, size: bytes.len(), bytes: Some(bytes) }))
        };
        let (id, source): (Id, _) = (self.id.parse()?, whence.mirror_id());
        // So compositions that feed each other from two gateways come to an end too.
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
        self.via.extend([whence.node.clone(), sender.clone()]);
        Ok(Event {
            id,
            time: time(self.time)?,
            expires: self.expires.map(time).transpose()?,
            priority: self.priority.map(|it| it.to_string().parse()).transpose()?.unwrap_or_default(),
            label,
            mode: self.mode,
            vocabulary: self.vocabulary,
            topic: self.topic.map(|text| text.parse()).transpose()?,
            area: self.area,
            quality: self.quality,
            subject,
            replaces: self.replaces,
            lineage,
            attachment: self.payload.map(attachment).transpose()?,
            original,
            provenance: Some(Arc::new(PeerProvenance {
                whence,
                via: self.via,
                version,
                entailed: self.entailed,
                is_repeat: self.is_repeat,
            })),
            ..Event::new(EventKind::Published, &source, &Owner::of_peer(sender), content)
        })
    }
}
