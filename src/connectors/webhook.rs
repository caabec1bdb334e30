//! The sink for JSON webhooks: [CloudEvents](https://cloudevents.io/) over HTTP.
//!
//! The consumer's options choose among the three modes of CloudEvents' HTTP binding:
//!
//! | Option | Mode | Body |
//! |---|---|---|
//! | None | Structured | One CloudEvent in JSON |
//! | `bundle` | Batched | A JSON array of them |
//! | The `format` `data` | Binary | The data alone, with the attributes as `ce-` headers |
//! | `original`, without `bundle` | Binary | The same, with the bytes that were published as the data |

use futures_util::future::BoxFuture;

use super::binding::{Encoded, escaped_header, ping, to_json};
use super::http::{HttpTransport, sender_header, signed_message, validate_headers};
use crate::broker::delivery::{Contents, Draft, Message, MessageContext, SendReport, Sink};
use crate::engine::access::Cleared;
use crate::model::{Content, DeliveryOptions, Endpoint, EndpointFormat, Error, QueuedNotification, Result};

const BATCH_MEDIA_TYPE: &str = "application/cloudevents-batch+json";

/// Serves the endpoints whose `format` is `json` or `data`.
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
        matches!(endpoint.format, EndpointFormat::Json | EndpointFormat::Data)
    }

    fn validate(&self, endpoint: &Endpoint, options: &DeliveryOptions) -> Result<()> {
        if endpoint.format == EndpointFormat::Data && options.bundle.is_some() {
            return Err(Error::invalid("with the `format` `data`, a request has room for one notification")
                .in_field("delivery.bundle"));
        }
        if endpoint.soap.is_some() {
            return Err(Error::invalid("`endpoint.soap` needs the `format` `wsn`"));
        }
        validate_headers(endpoint)
    }

    fn ask_consent<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        options: &'a DeliveryOptions,
        public_url: &'a str,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.http.shake_hands(endpoint, options, public_url))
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

    fn prepare(&self, context: MessageContext<'_>, endpoint: &Endpoint, draft: Draft<'_>) -> Result<Message> {
        let consumer = &context.consumer.spec;
        let Encoded { content, attributes } = match draft.contents {
            Contents::Bundle(items) => batch(items),
            Contents::Ping if consumer.options().bundle.is_some() => batch(&to_json(&ping(context, draft.id))?),
            _ => Encoded::new(context, endpoint, &draft)?,
        };
        let mut headers = draft.trace_headers();
        headers.extend(attributes.into_iter().map(escaped_header).chain(sender_header(endpoint, context.public_url)));
        signed_message(consumer, draft.id, headers, content)
    }

    fn send<'a>(&'a self, endpoint: &'a Endpoint, message: &'a Message) -> BoxFuture<'a, SendReport> {
        Box::pin(self.http.post(endpoint, message, |_| false))
    }
}

fn batch(items: &[u8]) -> Encoded {
    Encoded { content: Content::new(BATCH_MEDIA_TYPE, [&b"["[..], items, b"]"].concat()), attributes: Vec::new() }
}
