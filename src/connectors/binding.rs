//! What the [protocol bindings](https://github.com/cloudevents/spec/tree/main/cloudevents/bindings) of CloudEvents have in
//! common: a notification is either one structured CloudEvent, or its data with the attributes beside it.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use crate::broker::delivery::{CloudEvent, Contents, Draft, MessageContext};
use crate::engine::formats::text;
use crate::model::{Content, Endpoint, EndpointFormat, Error, Result};

const STRUCTURED_MEDIA_TYPE: &str = "application/cloudevents+json";

/// One notification in the mode that its consumer asks for.
pub struct Encoded {
    pub content: Content,
    /// In binary mode, all attributes but `datacontenttype`. Their names have no prefix, and their values no escapes.
    pub attributes: Vec<(String, String)>,
}

pub fn to_json(event: &CloudEvent) -> Result<Vec<u8>> {
    serde_json::to_vec(event).map_err(Error::internal)
}

pub fn ping(MessageContext { consumer, public_url, snapshot }: MessageContext<'_>, id: &str) -> CloudEvent {
    CloudEvent::ping(id, &consumer.meta.id, public_url, &snapshot.access.policy)
}

impl Encoded {
    /// Encodes a single notification or a ping.
    pub fn new(context: MessageContext<'_>, endpoint: &Endpoint, draft: &Draft<'_>) -> Result<Self> {
        let MessageContext { consumer, public_url, snapshot } = context;
        let is_data = endpoint.format == EndpointFormat::Data;
        match draft.contents {
            Contents::Single(notification) if is_data || consumer.spec.options().original => {
                let event =
                    CloudEvent::attributes(notification, Some(&consumer.meta.id), public_url, &snapshot.access.policy);
                Ok(Self::binary(&event, notification.data.clone()))
            }
            Contents::Single(notification) => Self::structured(&context.cloud_event(notification)),
            Contents::Ping if is_data => {
                Ok(Self::binary(&ping(context, draft.id), Content::new("application/json", "{}")))
            }
            Contents::Ping => Self::structured(&ping(context, draft.id)),
            Contents::Bundle(_) => Err(Error::internal("a bundle is not one CloudEvent")),
        }
    }

    fn structured(event: &CloudEvent) -> Result<Self> {
        Ok(Self { content: Content::new(STRUCTURED_MEDIA_TYPE, to_json(event)?), attributes: Vec::new() })
    }

    fn binary(event: &CloudEvent, content: Content) -> Self {
        let Value::Object(fields) = serde_json::json!(event) else { unreachable!("a struct is an object") };
        let attributes = fields.into_iter().filter_map(|(name, value)| match value {
            _ if name == "datacontenttype" => None,
            Value::String(text) => Some((name, text)),
            Value::Number(number) => Some((name, number.to_string())),
            _ => None,
        });
        Self { content, attributes: attributes.collect() }
    }
}

/// An attribute as a header of HTTP or NATS.
pub fn escaped_header((name, value): (String, String)) -> (String, String) {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');
    (format!("ce-{name}"), utf8_percent_encode(&value, ESCAPED).to_string())
}

/// Drops a media type's parameters if they hold characters that a header cannot, as a publisher's may.
pub fn header_safe(media_type: String) -> String {
    if media_type.bytes().all(|byte| matches!(byte, b' '..=b'~')) { media_type } else { text::essence(&media_type) }
}
