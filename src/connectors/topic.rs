//! The sink for endpoints that name a connection: CloudEvents by the binding of that kind of broker.
//!
//! | Broker | An attribute in binary mode | Also |
//! |---|---|---|
//! | Kafka | The header `ce_NAME` | The record's key is the message's. In binary mode a removal is a tombstone |
//! | NATS | The header `ce-NAME`, percent-encoded | `Nats-Msg-Id` is the notification's id, so JetStream drops a repeat |
//! | MQTT | The user property `NAME` | |

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::binding::{Encoded, escaped_header, header_safe};
use crate::broker::connections::Connections;
use crate::broker::delivery::{
    ATTEMPT_TIMEOUT, BrokerRoute, Contents, Draft, Message, MessageContext, RetryCause, SendReport, Sink, origin_header,
};
use crate::model::{DeliveryOptions, Endpoint, EndpointFormat, Error, Protocol, RecordChange, Result, TopicUse};

pub struct TopicSink {
    connections: Arc<Connections>,
}

impl TopicSink {
    pub fn new(connections: Arc<Connections>) -> Self {
        Self { connections }
    }
}

/// Replaces the characters for which an MQTT broker closes the connection.
fn mqtt_text(text: &str) -> String {
    let is_noncharacter = |c: char| matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe;
    text.replace(|c: char| c.is_control() || is_noncharacter(c), "\u{fffd}")
}

impl Sink for TopicSink {
    fn handles(&self, endpoint: &Endpoint) -> bool {
        endpoint.connection.is_some()
    }

    fn validate(&self, endpoint: &Endpoint, options: &DeliveryOptions) -> Result<()> {
        let (field, problem) = match endpoint.format {
            EndpointFormat::Wsn => ("endpoint.format", "a connection takes `json` or `data`"),
            _ if endpoint.soap.is_some()
                || endpoint.headers.is_some()
                || endpoint.oauth2.is_some()
                || endpoint.handshake =>
            {
                ("endpoint", "`soap`, `headers`, `oauth2` and `handshake` are for a `url`")
            }
            _ if options.bundle.is_some() || options.gzip => ("delivery", "`bundle` and `gzip` are for a `url`"),
            _ if options.bypasses_queue() && (options.rate.is_some() || options.concurrency.is_some()) => {
                ("delivery", "`rate` and `concurrency` hold notifications back, and so need the `queue`")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem).in_field(field))
    }

    fn prepare(&self, context: MessageContext<'_>, endpoint: &Endpoint, draft: Draft<'_>) -> Result<Message> {
        let MessageContext { consumer, snapshot, .. } = context;
        let (id, topic) = endpoint.output_topic().ok_or_else(|| Error::internal("the endpoint has no topic"))?;
        let (connection, notification) = match draft.contents {
            Contents::Single(notification) => (snapshot.connections.require(id)?, Some(notification)),
            // A ping has not been through the access check, which sees to this for a notification.
            _ => (snapshot.usable_connection(id, &consumer.meta.owner, topic, TopicUse::Write)?, None),
        };
        let Encoded { content, attributes } = Encoded::new(context, endpoint, &draft)?;
        let is_binary = !attributes.is_empty();
        let media_type = header_safe(content.media_type);
        let mut headers = vec![("content-type".to_owned(), media_type.clone())];
        let attributes = attributes.into_iter();
        match connection.spec.url.protocol {
            Protocol::Kafka => headers.extend(attributes.map(|(name, value)| (format!("ce_{name}"), value))),
            Protocol::Mqtt => headers.extend(attributes.map(|(name, value)| (name, mqtt_text(&value)))),
            Protocol::Nats => {
                let of_data = is_binary.then(|| ("datacontenttype".to_owned(), media_type));
                headers.extend(attributes.chain(of_data).map(escaped_header));
                headers.push(("Nats-Msg-Id".to_owned(), draft.id.to_owned()));
            }
        }
        // In MQTT's binary mode, the attributes are these headers already.
        if !(is_binary && connection.spec.url.protocol == Protocol::Mqtt) {
            headers.extend(draft.trace_headers());
        }
        let input = notification.and_then(|it| snapshot.sources.get(&it.attributes.source)?.spec.input.as_ref());
        headers.extend(input.zip(notification).map(|(input, it)| origin_header(&input.reader, &it.message_attributes)));
        let route = BrokerRoute {
            connection: Arc::clone(connection),
            topic: topic.to_owned(),
            key: notification.and_then(|it| it.subject.clone()).map(Into::into),
            is_tombstone: is_binary && notification.is_some_and(|it| it.change == Some(RecordChange::Removed)),
        };
        Ok(Message { headers, body: content.bytes, route: Some(route) })
    }

    fn send<'a>(&'a self, _: &'a Endpoint, message: &'a Message) -> BoxFuture<'a, SendReport> {
        Box::pin(async {
            let answer = tokio::time::timeout(ATTEMPT_TIMEOUT, async { self.connections.publish(message).await.await });
            answer.await.unwrap_or_else(|_| {
                SendReport::retry(
                    RetryCause::Overloaded,
                    format!("the broker did not answer within {} s", ATTEMPT_TIMEOUT.as_secs()),
                )
            })
        })
    }
}
