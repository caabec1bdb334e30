//! [NATS JetStream](https://docs.nats.io/nats-concepts/jetstream).
//!
//! A topic is a subject, and each stream that holds some of it is one partition. The gateway makes no streams. Servers
//! that a cluster advertises are not used, so only the connection's own are reached.

mod consumer;
mod input;

use std::error::Error as _;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::context::{ContextBuilder, PublishError, PublishErrorKind};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, Context, ErrorCode};
use async_nats::{ConnectErrorKind, ConnectOptions, Event, HeaderMap};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde::Deserialize;

use self::consumer::{partition_of, refusal};
use self::input::NatsInput;
use super::session::{Failure, connect_to_any};
use super::tls;
use crate::broker::connections::{Acknowledgement, Client, Connector, Input, ReadRequest, Shards};
use crate::broker::delivery::{BrokerRoute, Message, RetryCause, SendReport};
use crate::model::{Connection, Credentials, Error, Protocol, Result, Server};
use crate::runtime::outgoing::AddressGuard;

/// A server that leaves three pings unanswered counts as gone.
const PING_INTERVAL: Duration = Duration::from_secs(3);
/// How many messages may wait for their acknowledgements.
const MAX_IN_FLIGHT: usize = 16_384;

pub struct NatsConnector {
    guard: AddressGuard,
}

impl NatsConnector {
    pub fn new(guard: AddressGuard) -> Self {
        Self { guard }
    }
}

fn sign_in(connection: &Connection) -> Result<ConnectOptions> {
    Ok(match connection.credentials.clone().unwrap_or_default() {
        Credentials { username: Some(name), password: Some(password), .. } => {
            ConnectOptions::with_user_and_password(name, password)
        }
        Credentials { token: Some(token), .. } => ConnectOptions::with_token(token),
        Credentials { file: Some(text), .. } => ConnectOptions::with_credentials(tls::without_bom(&text))
            .map_err(|_| Error::invalid("`file` is not the text of a credentials file, with a user's JWT and seed"))?,
        _ => ConnectOptions::new(),
    })
}

async fn open(connection: &Connection, server: &Server, address: SocketAddr) -> Result<Arc<dyn Client>> {
    let failure = Failure::default();
    let of_events = failure.clone();
    let on_event = move |event| {
        if matches!(event, Event::Disconnected | Event::Closed) {
            of_events.set(Error::unavailable("the connection to the server has ended"));
        }
        ready(())
    };
    let mut options = sign_in(connection)?.name("infod").ignore_discovered_servers().max_reconnects(1);
    options = options.ping_interval(PING_INTERVAL).event_callback(on_event);
    if let Some(config) = tls::client_config(connection)? {
        options = options.require_tls(true).tls_client_config(config).tls_server_name(server.name());
    }
    let client = Box::pin(options.connect(format!("nats://{address}"))).await.map_err(|error| match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
            Error::unavailable("it does not accept the credentials")
        }
        _ => Error::unavailable(error),
    })?;
    if !client.server_info().jetstream && client.request("$JS.API.INFO", "".into()).await.is_err() {
        return Err(Error::unavailable("it has no JetStream; start it with --jetstream"));
    }
    let context = ContextBuilder::new().max_ack_inflight(MAX_IN_FLIGHT).backpressure_on_inflight(true).build(client);
    Ok(Arc::new(NatsClient { context, failure }))
}

impl Connector for NatsConnector {
    fn protocol(&self) -> Protocol {
        Protocol::Nats
    }

    fn validate(&self, connection: &Connection) -> Result<()> {
        sign_in(connection).and_then(|_| tls::client_config(connection)).map(drop)
    }

    fn connect<'a>(&'a self, connection: &'a Connection) -> BoxFuture<'a, Result<Arc<dyn Client>>> {
        Box::pin(connect_to_any(&connection.url, &self.guard, |server, address| open(connection, server, address)))
    }
}

struct NatsClient {
    context: Context,
    failure: Failure,
}

fn failure_report(error: PublishError) -> SendReport {
    let of_stream = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    let too_large = [ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM, ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM];
    match error.kind() {
        _ if of_stream.is_some_and(|it| too_large.contains(&it.error_code())) => {
            SendReport::refused("the message is larger than the stream takes")
        }
        PublishErrorKind::MaxPayloadExceeded => SendReport::refused("the message is larger than the server takes"),
        PublishErrorKind::StreamNotFound => {
            SendReport::retry(RetryCause::Unavailable, "no JetStream stream takes the subject")
        }
        PublishErrorKind::TimedOut => SendReport::retry(
            RetryCause::Overloaded,
            "JetStream did not answer; may the connection publish to the subject?",
        ),
        _ => SendReport::retry(RetryCause::Unavailable, error),
    }
}

impl NatsClient {
    async fn streams_of(&self, subject: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Names {
            streams: Option<Vec<String>>,
        }
        match self.context.request("STREAM.NAMES", &serde_json::json!({ "subject": subject })).await.map_err(refusal)? {
            Response::Ok(Names { streams }) => Ok(streams.unwrap_or_default()),
            Response::Err { error } => Err(refusal(error)),
        }
    }
}

impl Client for NatsClient {
    fn failed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.failure.wait())
    }

    #[expect(clippy::async_yields_async, reason = "the caller waits for the answer later")]
    fn publish<'a>(&'a self, route: &'a BrokerRoute, message: &'a Message) -> BoxFuture<'a, Acknowledgement> {
        Box::pin(async move {
            let mut headers = HeaderMap::new();
            message.headers.iter().for_each(|(name, value)| headers.append(name.as_str(), value.as_str()));
            match self.context.publish_with_headers(route.topic.clone(), headers, message.body.clone()).await {
                Ok(answer) => answer
                    .into_future()
                    .map(|answer| answer.map_or_else(failure_report, |_| SendReport::delivered()))
                    .boxed(),
                Err(error) => ready(failure_report(error)).boxed(),
            }
        })
    }

    fn shards<'a>(&'a self, topic: &'a str) -> BoxFuture<'a, Result<Shards>> {
        Box::pin(async move {
            match self.streams_of(topic).await? {
                streams if streams.is_empty() => {
                    Err(Error::unavailable(format!("no JetStream stream holds `{topic}`")))
                }
                streams => Ok(Shards::Exclusive(streams)),
            }
        })
    }

    fn end_offsets<'a>(&'a self, topic: &'a str) -> BoxFuture<'a, Result<Vec<(String, i64)>>> {
        Box::pin(async move {
            let mut offsets = Vec::new();
            for name in self.streams_of(topic).await? {
                let stream = self.context.get_stream(name).await.map_err(refusal)?;
                offsets.push((partition_of(&stream), stream.cached_info().state.last_sequence.cast_signed() + 1));
            }
            Ok(offsets)
        })
    }

    fn read(&self, request: ReadRequest) -> BoxFuture<'_, Result<Box<dyn Input>>> {
        Box::pin(async move { Ok(Box::new(NatsInput::open(&self.context, request).await?) as Box<dyn Input>) })
    }

    fn forget<'a>(&'a self, request: &'a ReadRequest) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            self.context.delete_consumer_from_stream(&request.reader, &request.shard).await.map(drop).map_err(refusal)
        })
    }
}
