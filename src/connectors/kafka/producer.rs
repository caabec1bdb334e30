//! Writes messages to Kafka. One counts as delivered when all replicas in sync have it.

use futures_util::FutureExt;
use futures_util::future::ready;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use tokio::sync::oneshot;

use super::handle::{Detached, Network, Settings, describe};
use crate::broker::connections::Acknowledgement;
use crate::broker::delivery::{BrokerRoute, Message, RetryCause, SendReport};
use crate::connectors::session::Failure;
use crate::model::{Error, Result};

const PROPERTIES: [(&str, &str); 6] = [
    // The library's own retries then neither repeat nor reorder a message.
    ("enable.idempotence", "true"),
    // The library must have given up before the gateway tries again.
    ("message.timeout.ms", "12000"),
    ("topic.metadata.propagation.max.ms", "5000"),
    ("linger.ms", "1"),
    // A key goes to the partition that the Java client gives it.
    ("partitioner", "murmur2_random"),
    // The broker's limit decides.
    ("message.max.bytes", "100000000"),
];

struct Context {
    network: Network,
    failure: Failure,
}

impl AsRef<Network> for Context {
    fn as_ref(&self) -> &Network {
        &self.network
    }
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::Fatal) {
            self.failure.set(Error::unavailable(reason));
        }
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Box<oneshot::Sender<SendReport>>;

    fn delivery(&self, result: &DeliveryResult<'_>, answer: Self::DeliveryOpaque) {
        let _ = answer.send(result.as_ref().map_or_else(|(error, _)| self.report(error), |_| SendReport::delivered()));
    }
}

impl Context {
    fn report(&self, error: &KafkaError) -> SendReport {
        use RDKafkaErrorCode as Code;
        match error.rdkafka_error_code() {
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord) => {
                SendReport::refused(describe(error))
            }
            Some(Code::QueueFull | Code::MessageTimedOut) => SendReport::retry(RetryCause::Overloaded, describe(error)),
            code => {
                if code == Some(Code::Fatal) {
                    self.failure.set(Error::unavailable(describe(error)));
                }
                SendReport::retry(RetryCause::Unavailable, describe(error))
            }
        }
    }
}

pub struct KafkaProducer(Detached<ThreadedProducer<Context>>);

impl KafkaProducer {
    /// `failure` is set if the producer can send no more.
    pub fn new(settings: &Settings, failure: Failure) -> Result<Self> {
        let context = Context { network: settings.network(), failure };
        settings.create(&PROPERTIES, context, ThreadedProducer::client).map(Detached::new).map(Self)
    }

    pub fn send(&self, route: &BrokerRoute, message: &Message) -> Acknowledgement {
        let add =
            |headers: OwnedHeaders, (key, value): &(String, String)| headers.insert(Header { key, value: Some(value) });
        let (answer, answered) = oneshot::channel();
        let record = BaseRecord {
            topic: &route.topic,
            partition: None,
            payload: (!route.is_tombstone).then_some(&message.body[..]),
            key: route.key.as_deref(),
            timestamp: None,
            headers: Some(message.headers.iter().fold(OwnedHeaders::new_with_capacity(message.headers.len()), add)),
            delivery_opaque: Box::new(answer),
        };
        let unanswered =
            |_| SendReport::retry(RetryCause::Unavailable, "the connection ended before the broker answered");
        match self.0.send(record) {
            Ok(()) => answered.map(move |answer| answer.unwrap_or_else(unanswered)).boxed(),
            Err((error, _)) => ready(self.0.context().report(&error)).boxed(),
        }
    }
}
