//! The sink for JSON webhooks: [CloudEvents](https://cloudevents.io/) over HTTP.
//!
//! The consumer's options choose among the three modes of CloudEvents' HTTP binding:
//!
//! | Option | Mode | Body |
//! |---|---|---|
//! | None | Structured | One CloudEvent in JSON |
//! | `bundle` | Batched | A JSON array of them |
//! | `original`, without `bundle` | Binary | The bytes that were published, with the attributes as `ce-` headers |

use futures_util::future::BoxFuture;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::http::{HttpTransport, signed_message, validate_headers};
use crate::broker::delivery::{CloudEvent, Contents, Draft, Message, MessageContext, SendReport, Sink};
use crate::engine::access::Cleared;
use crate::model::{Content, DeliveryOptions, Endpoint, EndpointFormat, Error, QueuedNotification, Result};

const STRUCTURED_MEDIA_TYPE: &str = "application/cloudevents+json";
const BATCH_MEDIA_TYPE: &str = "application/cloudevents-batch+json";

/// Serves the endpoints whose `format` is `json`.
pub struct WebhookSink {
    http: HttpTransport,
}

impl WebhookSink {
    pub fn new(http: HttpTransport) -> Self {
        Self { http }
    }
}

impl Sink for WebhookSink {
    fn handles(&self, endpoint: &Endpoint) -> bool {
        matches!(endpoint.format, EndpointFormat::Json)
    }

    fn validate(&self, endpoint: &Endpoint, _: &DeliveryOptions) -> Result<()> {
        if endpoint.soap.is_some() {
            return Err(Error::invalid("`endpoint.soap` needs the `format` `wsn`"));
        }
        validate_headers(endpoint)
    }

    fn encode_bundle_item(
        &self,
        context: MessageContext<'_>,
        notification: &Cleared<QueuedNotification>,
    ) -> Result<Vec<u8>> {
        to_json(&context.cloud_event(notification))
    }

    fn bundle_separator(&self) -> &'static [u8] {
        b","
    }

    fn prepare(&self, context: MessageContext<'_>, _: &Endpoint, draft: Draft<'_>) -> Result<Message> {
        let MessageContext { consumer, public_url, snapshot } = context;
        let options = consumer.spec.options();
        let policy = &snapshot.access.policy;
        let mut headers = Vec::new();
        let content = match draft.contents {
            Contents::Single(notification) if options.original => {
                let attributes = CloudEvent::attributes(notification, Some(&consumer.meta.id), public_url, policy);
                headers = binary_mode_headers(&attributes);
                notification.data.clone()
            }
            Contents::Single(notification) => {
                Content::new(STRUCTURED_MEDIA_TYPE, to_json(&context.cloud_event(notification))?)
            }
            Contents::Bundle(items) => json_array(items),
            Contents::Ping => {
                let ping = to_json(&CloudEvent::ping(draft.id, &consumer.meta.id, public_url, policy))?;
                if options.bundle.is_some() { json_array(&ping) } else { Content::new(STRUCTURED_MEDIA_TYPE, ping) }
            }
        };
        signed_message(&consumer.spec, draft.id, headers, content)
    }

    fn send<'a>(&'a self, endpoint: &'a Endpoint, message: &'a Message) -> BoxFuture<'a, SendReport> {
        Box::pin(self.http.post(endpoint, message))
    }
}

fn to_json(event: &CloudEvent) -> Result<Vec<u8>> {
    serde_json::to_vec(event).map_err(Error::internal)
}

fn json_array(items: &[u8]) -> Content {
    Content::new(BATCH_MEDIA_TYPE, [&b"["[..], items, b"]"].concat())
}

/// A CloudEvent's attributes as `ce-` headers. Its `datacontenttype` is left out, as that goes as `Content-Type`.
fn binary_mode_headers(event: &CloudEvent) -> Vec<(String, String)> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');
    let fields = serde_json::json!(event);
    let attributes = fields.as_object().into_iter().flatten().filter(|(name, _)| *name != "datacontenttype");
    attributes
        .filter_map(|(name, value)| {
            let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_number()?.to_string()))?;
            Some((format!("ce-{name}"), utf8_percent_encode(&text, ESCAPED).to_string()))
        })
        .collect()
}
