//! The sink for [WS-BaseNotification](https://docs.oasis-open.org/wsn/wsn-ws_base_notification-1.3-spec-os.htm).
//!
//! Each request is a SOAP envelope whose body is a `wsnt:Notify`, with one `wsnt:NotificationMessage` for each
//! notification. For an endpoint that asks for `raw`, the body is the payload alone, and what is known about it goes
//! into the SOAP header. Requests are signed, posted and retried as JSON webhooks are.

mod message;

use futures_util::future::BoxFuture;

pub use self::message::notification_message;
use self::message::{delivery_metadata, label_element, payload};
use super::http::{HttpTransport, signed_message, validate_headers};
use crate::broker::delivery::{Contents, Draft, Message, MessageContext, SendReport, Sink};
use crate::engine::access::Cleared;
use crate::engine::formats::markup::element;
use crate::engine::formats::soap::{self, WSN_ACTION};
use crate::model::{DeliveryOptions, Endpoint, EndpointFormat, EndpointReference, Error, QueuedNotification, Result};

/// Serves the endpoints whose `format` is `wsn`.
pub struct WsnSink {
    http: HttpTransport,
}

impl WsnSink {
    pub fn new(http: HttpTransport) -> Self {
        Self { http }
    }
}

impl Sink for WsnSink {
    fn handles(&self, endpoint: &Endpoint) -> bool {
        matches!(endpoint.format, EndpointFormat::Wsn)
    }

    fn validate(&self, endpoint: &Endpoint, options: &DeliveryOptions) -> Result<()> {
        if options.original {
            let why = "the `format` `wsn` always delivers XML as it was published, and all else as XML";
            return Err(Error::invalid(why).in_field("delivery.original"));
        }
        if let Some(soap) = &endpoint.soap {
            if soap.raw && options.bundle.is_some() {
                return Err(Error::invalid("an envelope has room for one `raw` payload").in_field("delivery.bundle"));
            }
            soap::check_parameters(soap.reference_parameters.as_deref().unwrap_or_default())
                .map_err(|error| error.in_field("endpoint.soap.reference_parameters"))?;
        }
        validate_headers(endpoint)
    }

    fn encode_bundle_item(
        &self,
        context: MessageContext<'_>,
        notification: &Cleared<QueuedNotification>,
    ) -> Result<Vec<u8>> {
        Ok(notification_message(context, notification).into_bytes())
    }

    fn bundle_separator(&self) -> &'static [u8] {
        b""
    }

    fn prepare(&self, context: MessageContext<'_>, endpoint: &Endpoint, draft: Draft<'_>) -> Result<Message> {
        let options = endpoint.soap.clone().unwrap_or_default();
        let parameters = options.reference_parameters.unwrap_or_default();
        let to = EndpointReference { address: endpoint.address().to_owned(), parameters };
        let mut soap_headers = soap::addressing_headers(&to, &format!("urn:infod:message:{}", draft.id));
        let body = match draft.contents {
            Contents::Single(notification) if options.raw => {
                soap_headers += &delivery_metadata(context, notification);
                payload(context, notification)
            }
            Contents::Single(notification) => element("wsnt:Notify", &notification_message(context, notification)),
            Contents::Bundle(messages) => element("wsnt:Notify", &String::from_utf8_lossy(messages)),
            Contents::Ping if options.raw => element("infod:Ping", ""),
            Contents::Ping => {
                let message = element("wsnt:Message", &element("infod:Ping", ""));
                element("wsnt:Notify", &element("wsnt:NotificationMessage", &message))
            }
        };
        soap_headers += &label_element(context, draft.label);

        let action = format!("{WSN_ACTION}NotificationConsumer/Notify");
        let envelope = soap::envelope(options.version, &action, &soap_headers, &body);
        let mut http_headers = draft.trace_headers();
        http_headers.extend(soap::action_header(options.version, &action));
        signed_message(&context.consumer.spec, draft.id, http_headers, envelope)
    }

    fn send<'a>(&'a self, endpoint: &'a Endpoint, message: &'a Message) -> BoxFuture<'a, SendReport> {
        Box::pin(self.http.post(endpoint, message, soap::blames_the_message))
    }
}
