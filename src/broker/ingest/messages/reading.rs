//! What a broker's message stands for: a publication or the removal of a record.
//!
//! Headers follow the CloudEvents bindings of all three brokers, whichever the message has come from. An attribute is
//! `ce_NAME` in Kafka, `ce-NAME` and percent-encoded in NATS, and plain `NAME` in MQTT.

use serde_json::Value;

use crate::broker::ingest::embedded_labels::embedded_labels;
use crate::broker::ingest::parameters::Parameters;
use crate::broker::ingest::publication::Publication;
use crate::broker::ingest::record_keys::{join_key, key_of};
use crate::engine::formats::records::{Record, cloud_events};
use crate::engine::formats::{Format, text};
use crate::engine::json;
use crate::engine::routing::{Member, Snapshot};
use crate::model::{
    Attributes, Content, Entry, Error, InputMessage, Label, Limits, Marking, Result, Source, TOMBSTONE_HEADER,
};

const CONTENT_TYPE_HEADERS: [&str; 3] = ["content-type", "ce-datacontenttype", "ce_datacontenttype"];
/// Producers give these to any payload, so the input's `media_type` counts for more.
const VAGUE_TYPES: [&str; 2] = ["application/octet-stream", "text/plain"];
/// These label a message that is no CloudEvent too.
const LABEL_HEADERS: [&str; 5] = ["classification", "releasable_to", "releasable-to", "releasableto", "compartments"];
/// A message that has none of these words, in any letter case, states no label.
const LABEL_WORDS: [&str; 6] =
    ["classification", "releasable", "compartments", "onfidentiality", "4774", "specversion"];

/// Reads the messages of one source.
pub(super) struct MessageReader<'a> {
    pub source: &'a Entry<Member<Source>>,
    pub snapshot: &'a Snapshot,
    pub limits: &'a Limits,
}

pub(super) fn header<'a>(message: &'a InputMessage, name: &str) -> Option<&'a str> {
    message.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}

/// What filters read with `attribute`.
pub(super) fn attributes_of(message: &InputMessage) -> Attributes {
    let topic = ("topic".to_owned(), message.topic.clone());
    let key = message.key.iter().map(|key| ("key".to_owned(), String::from_utf8_lossy(key).into_owned()));
    let headers = message.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
    [topic].into_iter().chain(key).chain(headers).collect()
}

/// The attributes of a CloudEvent in binary mode, and the labels of a message that is none.
fn read_headers(message: &InputMessage) -> Result<(Option<Record>, Vec<Marking>)> {
    let is_unprefixed = header(message, "specversion").is_some();
    let mut attributes = Vec::new();
    let mut labels = Vec::new();
    for (name, value) in &message.headers {
        let name = name.to_ascii_lowercase();
        match name.strip_prefix("ce_") {
            Some(name) => attributes.push((name.to_owned(), value.as_str().into())),
            None if name.starts_with("ce-") => {
                attributes.extend(cloud_events::in_headers([(name.as_str(), value.as_bytes())])?.unwrap_or_default())
            }
            None if is_unprefixed => attributes.push((name, value.as_str().into())),
            None if LABEL_HEADERS.contains(&name.as_str()) => {
                labels.extend(cloud_events::labels(&Record::from_iter([(name, value.as_str().into())]))?)
            }
            None => {}
        }
    }
    let attributes = (!attributes.is_empty()).then(|| cloud_events::attributes(attributes)).transpose()?;
    Ok((attributes, labels))
}

impl MessageReader<'_> {
    fn content(&self, message: &InputMessage) -> Content {
        let stated = CONTENT_TYPE_HEADERS.iter().find_map(|name| header(message, name));
        let specific = stated.filter(|stated| !VAGUE_TYPES.contains(&text::essence(stated).as_str()));
        let of_input = || self.source.spec.input.as_ref()?.media_type.as_deref();
        let of_vocabulary =
            || self.snapshot.vocabulary(self.source.spec.vocabulary.as_ref()?)?.spec.language.binary_media_type();
        let media_type = specific.or_else(of_input).or_else(of_vocabulary).or(stated).unwrap_or("application/json");
        Content::new(media_type, message.payload.clone())
    }

    /// Whether the message removes a record. Protobuf also writes nothing for a message of only defaults.
    pub fn is_tombstone(&self, message: &InputMessage) -> bool {
        let is_so = || self.source.spec.key.is_some() || !self.content(message).media_type.contains("protobuf");
        message.payload.is_empty() && header(message, TOMBSTONE_HEADER).map_or_else(is_so, |stated| stated == "true")
    }

    /// The key of the record that a tombstone removes. A message's key is that key, a JSON object with its fields, or
    /// one level of a topic for each of them.
    pub fn removed_key(&self, message: &InputMessage) -> Result<String> {
        let Some(fields) = &self.source.spec.plan.key else {
            return Err(Error::invalid("it is empty, and the source has no `key` by which it could remove a record"));
        };
        let key =
            message.key.as_ref().ok_or_else(|| Error::invalid("it is empty, and has no key of a record to remove"))?;
        let text = std::str::from_utf8(key).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| Error::invalid("it is empty, and its key is not text"))?;
        match json::parse(text, self.limits.nesting) {
            Ok(object @ Value::Object(_)) => {
                // Kafka Connect may wrap a key with its schema, and a record's fields may lie deeper than a key's.
                let object = object.get("schema").and(object.get("payload")).unwrap_or(&object);
                let last_names: Vec<_> = fields.iter().map(|path| path[path.len() - 1..].to_vec()).collect();
                key_of(object, fields).or_else(|_| key_of(object, &last_names))
            }
            Ok(Value::String(text)) => Ok(text),
            _ if fields.len() == 1 => Ok(text.to_owned()),
            _ => match self.levels(text) {
                levels if levels.len() == fields.len() => Ok(join_key(&levels, fields)),
                _ if text.contains(',') => Ok(text.to_owned()),
                _ => Err(Error::invalid(format!(
                    "it is empty, and its key lacks the {} parts of the source's",
                    fields.len()
                ))),
            },
        }
    }

    fn levels(&self, key: &str) -> Vec<String> {
        let connection = self.source.spec.input_topic().and_then(|it| self.snapshot.connections.get(&it.connection));
        let separator = connection.and_then(|it| it.spec.url.protocol.separator());
        key.split(|c| Some(c) == separator).map(str::to_owned).collect()
    }

    pub fn publication(&self, message: &InputMessage, attributes: Attributes) -> Result<Publication> {
        if message.payload.len() > self.limits.request_bytes {
            let max = self.limits.request_bytes;
            return Err(Error::over_limit(format!("it has more than {max} bytes (--max-request-bytes)")));
        }
        let (cloud_event, labels) = read_headers(message)?;
        Ok(Publication {
            content: self.content(message),
            cloud_event,
            parameters: Parameters { labels, ..Parameters::default() },
            attributes,
            ..Publication::default()
        })
    }

    /// The labels that a message states, if they can all be read.
    fn stated_label(&self, message: &InputMessage) -> Result<Label> {
        let (cloud_event, mut labels) = read_headers(message)?;
        labels.extend(cloud_event.as_ref().map(cloud_events::labels).transpose()?.unwrap_or_default());
        let content = self.content(message);
        let text = String::from_utf8_lossy(&content.bytes).replace('\0', "").to_lowercase();
        if LABEL_WORDS.iter().any(|word| text.contains(word)) {
            let format = Format::of(&content.media_type)?;
            let embedded = embedded_labels(&content, format, self.limits)?;
            let is_json = matches!(format, Format::Json | Format::CloudEvents);
            // JSON that does not parse gives no labels, and no error either.
            if embedded.is_empty() && (!is_json || json::parse(&text::decode(&content)?, self.limits.nesting).is_err())
            {
                return Err(Error::invalid("it may state a label"));
            }
            labels.extend(embedded);
        }
        self.snapshot.access.policy.parse_label_parts(&labels)
    }

    /// The label of a message that could not be read. Where it is not known which label its event would have had, this
    /// assumes the highest.
    pub fn label_of_unread(&self, message: &InputMessage) -> Label {
        let policy = &self.snapshot.access.policy;
        let stated = self.stated_label(message).ok();
        let is_unknown = stated.is_none() || self.source.spec.label_expressions().is_some();
        let assumed = if is_unknown { policy.highest().into() } else { Label::default() };
        let parts = [stated.unwrap_or_default(), assumed, self.snapshot.term_labels.highest(policy)];
        parts.iter().fold(self.snapshot.source_event_label(self.source), |so_far, part| policy.join(&so_far, part))
    }
}
