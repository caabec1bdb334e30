//! A notification as a structured [CloudEvent](https://cloudevents.io/).

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::access::{Cleared, Policy};
use crate::formats::{Format, RdfSyntax, text};
use crate::model::{Bearing, Content, EventKind, Id, Kind, Queued, RecordChange};

/// What a consumer gets: a CloudEvent in JSON.
#[derive(Serialize, ToSchema)]
#[schema(as = Notification)]
pub struct Envelope {
    #[schema(examples("1.0"))]
    specversion: &'static str,
    /// The same on each retry. Acknowledge with it, and use it to drop duplicates.
    pub id: String,
    /// `infod.event`, `infod.route.added`, `infod.route.changed`, `infod.route.removed` or `infod.registry.changed`.
    #[schema(examples("infod.event"))]
    r#type: &'static str,
    /// The URL of the data source, or of the standing query.
    source: String,
    /// When it happened, as its publisher says.
    #[schema(format = DateTime)]
    time: String,
    /// Absent where no subscription sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    subscription: Option<Id>,
    /// Whom it is for, as one endpoint may serve many.
    consumer: Id,
    /// A keyed record's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    /// For a keyed record: `added`, `changed` or `removed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'static str>,
    /// The id that the publisher was given.
    eventid: Id,
    classification: String,
    /// The whole label, as JSON text.
    label: String,
    datacontenttype: String,
    /// A record as an object, RDF as it was published, SPARQL JSON results from a SELECT, or Turtle from a CONSTRUCT.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    data: Option<Box<RawValue>>,
    /// In place of `data`, for a payload that is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
}

impl Envelope {
    pub const MEDIA_TYPE: &str = "application/cloudevents+json";

    pub fn new(queued: &Cleared<Queued>, consumer: &Id, public_url: &str, policy: &Policy) -> Self {
        let Bearing { label, kind, source, subscription, .. } = &queued.bearing;
        let origin = if *kind == EventKind::ResultChanged { Kind::Query } else { Kind::Source };
        let (content, data) = (&queued.data, as_json(&queued.data));
        Self {
            specversion: "1.0",
            id: queued.id.to_string(),
            r#type: kind.name(),
            source: format!("{public_url}{}/{source}", origin.path()),
            time: queued.time.to_string(),
            subscription: subscription.as_ref().map(|(id, _)| id.clone()),
            consumer: consumer.clone(),
            subject: queued.subject.clone(),
            change: queued.change.map(RecordChange::name),
            eventid: queued.id.event.clone(),
            classification: policy.classification(label).to_owned(),
            label: label.json().to_owned(),
            datacontenttype: if data.is_some() {
                text::without_charset(&content.media_type)
            } else {
                content.media_type.clone()
            },
            data_base64: data.is_none().then(|| STANDARD.encode(&content.bytes)),
            data,
        }
    }
}

/// JSON as itself, and other text as a string. An opaque payload is text only if that changes no byte of it.
fn as_json(content: &Content) -> Option<Box<RawValue>> {
    let format = Format::of(&content.media_type).ok()?;
    let text = text::decode(content).ok()?;
    match format {
        Format::Json | Format::Rdf(RdfSyntax::JsonLd) => RawValue::from_string(text.into_owned()).ok(),
        Format::Opaque
            if !text::essence(&content.media_type).starts_with("text/") || text.as_bytes() != content.bytes =>
        {
            None
        }
        _ => to_raw_value(&text).ok(),
    }
}
