//! [MQTT 5](https://docs.oasis-open.org/mqtt/mqtt/v5.0/mqtt-v5.0.html), at QoS 1 in both directions.
//!
//! A connection's own session only publishes. Each input has a session of its own, which the broker keeps while no
//! gateway is connected to it. MQTT does not number its messages, so an input is read at least once.

mod input;
mod session;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use rumqttc::{
    PubAck, PubAckReason, Publish, PublishNoticeError, PublishOptions, PublishProperties, PublishResult, QoS,
};

use self::input::MqttInput;
use self::session::{Dialer, Session};
use super::tls;
use crate::broker::connections::{Acknowledgement, Client, Connector, Input, ReadRequest, Shards};
use crate::broker::delivery::{BrokerRoute, Message, RetryCause, SendReport};
use crate::model::{Connection, Error, Protocol, Result, random_text};
use crate::runtime::outgoing::AddressGuard;

pub struct MqttConnector {
    guard: AddressGuard,
}

impl MqttConnector {
    pub fn new(guard: AddressGuard) -> Self {
        Self { guard }
    }
}

impl Connector for MqttConnector {
    fn protocol(&self) -> Protocol {
        Protocol::Mqtt
    }

    fn validate(&self, connection: &Connection) -> Result<()> {
        tls::client_config(connection).map(drop)
    }

    fn connect<'a>(&'a self, connection: &'a Connection) -> BoxFuture<'a, Result<Arc<dyn Client>>> {
        Box::pin(async move {
            let dialer = Dialer::new(connection, &self.guard)?;
            let session = dialer.open_clean(&format!("infod-{}", &random_text()?[..16])).await?;
            Ok(Arc::new(MqttClient { dialer, session }) as Arc<dyn Client>)
        })
    }
}

struct MqttClient {
    dialer: Dialer,
    session: Session,
}

fn report(answer: Result<PublishResult, PublishNoticeError>) -> SendReport {
    let Ok(PublishResult::Qos1(PubAck { reason, .. })) = answer else {
        return SendReport::retry(RetryCause::Unavailable, "the connection ended before the broker answered");
    };
    match reason {
        PubAckReason::Success | PubAckReason::NoMatchingSubscribers => SendReport::delivered(),
        PubAckReason::PayloadFormatInvalid => SendReport::refused("the broker does not take the payload's format"),
        PubAckReason::QuotaExceeded => SendReport::retry(RetryCause::Overloaded, "the broker's quota is used up"),
        PubAckReason::NotAuthorized | PubAckReason::TopicNameInvalid => {
            SendReport::retry(RetryCause::Unavailable, "the broker does not let the connection publish to the topic")
        }
        other => SendReport::retry(
            RetryCause::ServerError,
            format!("the broker answered with the reason code {}", other as u8),
        ),
    }
}

impl Client for MqttClient {
    fn failed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.session.failure.wait())
    }

    #[expect(clippy::async_yields_async, reason = "the caller waits for the answer later")]
    fn publish<'a>(&'a self, route: &'a BrokerRoute, message: &'a Message) -> BoxFuture<'a, Acknowledgement> {
        Box::pin(async move {
            let mut user_properties = message.headers.clone();
            let content_type =
                user_properties.extract_if(.., |(name, _)| name == "content-type").next().map(|(_, it)| it);
            let properties = PublishProperties { content_type, user_properties, ..PublishProperties::default() };
            // Such a packet would end the session, and with it the others that are under way.
            let packet = Publish::new(&*route.topic, QoS::AtLeastOnce, message.body.clone(), Some(properties.clone()));
            let has_long_header = message.headers.iter().any(|(_, value)| value.len() > u16::MAX.into());
            if has_long_header || (Publish { pkid: 1, ..packet }).size() > self.session.max_packet_bytes {
                return ready(SendReport::refused("the message is larger than the broker takes")).boxed();
            }
            let options = PublishOptions::at_least_once().properties(properties);
            match self.session.client.publish_tracked(&*route.topic, message.body.clone(), options).await {
                Ok(notice) => notice.wait_async().map(report).boxed(),
                Err(_) => ready(report(Err(PublishNoticeError::Recv))).boxed(),
            }
        })
    }

    fn shards<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Shards>> {
        ready(Ok(Shards::Exclusive(vec!["session".to_owned()]))).boxed()
    }

    fn end_offsets<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Vec<(String, i64)>>> {
        ready(Ok(Vec::new())).boxed()
    }

    fn read(&self, request: ReadRequest) -> BoxFuture<'_, Result<Box<dyn Input>>> {
        Box::pin(async move { Ok(Box::new(MqttInput::open(&self.dialer, request).await?) as Box<dyn Input>) })
    }

    fn forget<'a>(&'a self, request: &'a ReadRequest) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.dialer.open_clean(&request.reader).await?.close().await;
            Ok(())
        })
    }
}
