//! A notification as a structured [CloudEvent](https://cloudevents.io/).

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::access::Cleared;
use crate::formats::{Format, RdfSyntax, text};
use crate::model::{Content, Id, Kind, Queued};

/// What a consumer gets: a CloudEvent in JSON.
#[derive(Serialize, ToSchema)]
#[schema(as = Notification)]
pub struct Envelope {
    #[schema(examples("1.0"))]
    specversion: &'static str,
    /// The same on each retry. Acknowledge with it, and use it to drop duplicates.
    pub id: String,
    #[schema(examples("infod.event"))]
    r#type: &'static str,
    /// The URL of the data source.
    source: String,
    /// When it happened, as its publisher says.
    #[schema(format = DateTime)]
    time: String,
    subscription: Id,
    /// The id that the publisher was given.
    eventid: Id,
    classification: String,
    /// The whole label, as JSON text.
    label: String,
    datacontenttype: String,
    /// The event as it was published, SPARQL JSON results from a SELECT, or Turtle from a CONSTRUCT.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    data: Option<Box<RawValue>>,
    /// In place of `data`, for a payload that is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
}

impl Envelope {
    pub const MEDIA_TYPE: &str = "application/cloudevents+json";

    pub fn new(queued: &Cleared<Queued>, public_url: &str) -> Self {
        let (content, data) = (&queued.data, as_json(&queued.data));
        Self {
            specversion: "1.0",
            id: queued.id.to_string(),
            r#type: "infod.event",
            source: format!("{public_url}{}/{}", Kind::Source.path(), queued.source),
            time: queued.time.to_string(),
            subscription: queued.subscription.clone(),
            eventid: queued.id.event.clone(),
            classification: queued.label.classification().to_owned(),
            label: queued.label.to_json(),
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
