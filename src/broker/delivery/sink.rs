//! The interface between delivery and the protocols that notifications are sent by.
//!
//! A [`Sink`] knows one protocol. It turns notifications into a [`Message`], sends that once, and says what came of it.
//! Everything else is the broker's, and the same for all sinks: access checks, order, batching, leases, backoff, dead
//! letters, the attempt log and metrics. The implementations are in the module `connectors`.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};

use super::cloud_event::CloudEvent;
use crate::engine::access::Cleared;
use crate::engine::routing::{Member, Snapshot};
use crate::model::{
    Attributes, Connection, Consumer, DeliveryOptions, Endpoint, Entry, Error, Label, QueuedNotification, Result, hex,
};

/// The time within which [`Sink::send`] must return. A sender renews its lease early enough to outlast it.
pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);

/// A header of the messages that go to a broker. It lists the [`origin_mark`] of each input that has led to the message,
/// and those skip it if it comes round again.
pub const ORIGIN_HEADER: &str = "infod-origin";
const MAX_ORIGINS: usize = 32;

/// The header for a notification whose event `reader` has read from a message with these attributes.
pub fn origin_header(reader: &str, attributes: &Attributes) -> (String, String) {
    let is_mark = |word: &&str| word.len() == 16 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let earlier = attributes.get(ORIGIN_HEADER).unwrap_or_default().split(' ').filter(is_mark);
    let marks = earlier.take(MAX_ORIGINS - 1).fold(origin_mark(reader), |all, mark| all + " " + mark);
    (ORIGIN_HEADER.to_owned(), marks)
}

/// Stands for an input's reader, whose name would let others take its place at the broker.
pub fn origin_mark(reader: &str) -> String {
    hex(&Sha256::digest(reader)[..8])
}

/// A protocol by which notifications are pushed to endpoints.
///
/// One value serves all consumers, from many tasks at once.
/// Only the methods that return a future may do I/O. The other methods are called on async threads and on worker threads alike.
pub trait Sink: Send + Sync {
    /// Whether this is the sink for an endpoint.
    fn handles(&self, endpoint: &Endpoint) -> bool;

    /// Refuses an endpoint or an option that this protocol cannot serve. It is called when a consumer is written.
    fn validate(&self, endpoint: &Endpoint, options: &DeliveryOptions) -> Result<()>;

    /// Asks an endpoint with a `handshake` whether it wants this gateway's messages. It is called when a consumer is
    /// written.
    fn ask_consent<'a>(
        &'a self,
        _: &'a Endpoint,
        _: &'a DeliveryOptions,
        _public_url: &'a str,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(std::future::ready(Err(Error::invalid("it is for a `url` with the `format` `json` or `data`"))))
    }

    /// Encodes one notification as an item of a bundle. The broker joins items until the bundle is full.
    fn encode_bundle_item(&self, _: MessageContext<'_>, _: &Cleared<QueuedNotification>) -> Result<Vec<u8>> {
        Err(Error::invalid("this kind of endpoint takes no bundles"))
    }

    /// What the broker puts between two items of a bundle.
    fn bundle_separator(&self) -> &'static [u8] {
        b""
    }

    /// Makes the message for one attempt: encoded, signed and compressed. The broker may discard it unsent.
    fn prepare(&self, context: MessageContext<'_>, endpoint: &Endpoint, draft: Draft<'_>) -> Result<Message>;

    /// Sends a message once, within [`ATTEMPT_TIMEOUT`]. A sink never retries by itself.
    fn send<'a>(&'a self, endpoint: &'a Endpoint, message: &'a Message) -> BoxFuture<'a, SendReport>;
}

/// What encoding needs beside the notifications themselves.
#[derive(Clone, Copy)]
pub struct MessageContext<'a> {
    pub consumer: &'a Entry<Member<Consumer>>,
    /// The base of the URLs in a message.
    pub public_url: &'a str,
    /// The registry by which the notifications were cleared.
    pub snapshot: &'a Snapshot,
}

impl MessageContext<'_> {
    /// A notification as the structured CloudEvent that this consumer gets.
    pub fn cloud_event(&self, notification: &Cleared<QueuedNotification>) -> CloudEvent {
        let Entry { meta, spec } = self.consumer;
        let policy = &self.snapshot.access.policy;
        CloudEvent::new(notification, Some(&meta.id), spec.options().original, self.public_url, policy)
    }
}

/// What the broker wants sent in one message.
pub struct Draft<'a> {
    /// The message's id. It is the same on each retry of the same notifications, so a receiver can drop duplicates.
    pub id: &'a str,
    /// The join of the notifications' labels.
    pub label: &'a Label,
    pub contents: Contents<'a>,
}

impl Draft<'_> {
    /// The headers that pass a trace on. A bundle has none, as each of its notifications may have another.
    pub fn trace_headers(&self) -> Vec<(String, String)> {
        if let Contents::Single(notification) = self.contents {
            notification.trace_headers().collect()
        } else {
            Vec::new()
        }
    }
}

/// What a [`Draft`] carries.
pub enum Contents<'a> {
    Single(&'a Cleared<QueuedNotification>),
    /// One or more results of [`Sink::encode_bundle_item`], joined by [`Sink::bundle_separator`].
    Bundle(&'a [u8]),
    /// A test of the endpoint, with no notification.
    Ping,
}

/// A message that is ready to be sent. The broker reads only the length of its body, for rate limits and metrics.
pub struct Message {
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// Set if it goes to a message broker.
    pub route: Option<BrokerRoute>,
}

/// Where in a message broker a message goes.
pub struct BrokerRoute {
    /// The version of the connection by whose claims the message was cleared.
    pub connection: Arc<Entry<Connection>>,
    pub topic: String,
    pub key: Option<Bytes>,
    /// Whether it only says that the record with this key is gone.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "only Kafka has tombstones"))]
    pub is_tombstone: bool,
}

/// What came of sending a message. [`retry`](super::retry) decides what follows from each outcome.
///
/// A `retry_after` is how long the endpoint asks to be left alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    /// The endpoint has taken responsibility for the message.
    Delivered,
    /// The endpoint failed or did not answer, and may take the same message later.
    Retry { cause: RetryCause, retry_after: Option<Duration> },
    /// The endpoint will never take this message, but may take the next.
    Refused { retry_after: Option<Duration> },
    /// The endpoint wants no more messages.
    Gone,
}

/// Why a message has to be sent again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RetryCause {
    /// The endpoint has more work than it can do: it says so, or it took too long.
    Overloaded,
    /// The endpoint failed while it handled the message, so the message may be at fault.
    ServerError,
    /// The endpoint was not reached, or takes no messages at present.
    Unavailable,
}

/// An [`Outcome`], with the details that the attempt log shows to the consumer's owner and to administrators.
///
/// The texts are stored in clear, so a sink must keep them short and free of the endpoint's credentials.
pub struct SendReport {
    pub outcome: Outcome,
    /// The protocol's status code, if the endpoint answered with one.
    pub status: Option<u16>,
    /// Why the message was not delivered.
    pub error: Option<String>,
    /// The start of the endpoint's answer.
    pub response: String,
    /// Whether it is certain that nothing of the message has left the gateway.
    pub is_unsent: bool,
}

impl SendReport {
    /// The report on a message that got no answer, or one without a status.
    pub fn new(outcome: Outcome, error: Option<String>) -> Self {
        Self { outcome, status: None, error, response: String::new(), is_unsent: false }
    }

    pub fn delivered() -> Self {
        Self::new(Outcome::Delivered, None)
    }

    pub fn retry(cause: RetryCause, error: impl Display) -> Self {
        Self::new(Outcome::Retry { cause, retry_after: None }, Some(error.to_string()))
    }

    /// The report on a message that could not be sent at all, as there was no connection.
    pub fn unsent(error: impl Display) -> Self {
        Self { is_unsent: true, ..Self::retry(RetryCause::Unavailable, error) }
    }

    pub fn refused(error: impl Display) -> Self {
        Self::new(Outcome::Refused { retry_after: None }, Some(error.to_string()))
    }
}
