//! Reads an MQTT topic through a session that the broker keeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rumqttc::{Publish, QoS, RetainForwardRule, SubscribeFilterInput, SubscribeReasonCode};
use tokio::task::unconstrained;

use super::session::{Dialer, Session};
use crate::broker::connections::{Input, MAX_BATCH_BYTES, MAX_BATCH_MESSAGES, ReadRequest, Received};
use crate::connectors::session::CONNECT_TIMEOUT;
use crate::model::{Error, InputMessage, Protocol, Result, Start};

pub struct MqttInput {
    session: Session,
    request: ReadRequest,
    /// How many messages have been handed on, and are not durable yet.
    under_way: Arc<AtomicUsize>,
}

impl MqttInput {
    pub async fn open(dialer: &Dialer, request: ReadRequest) -> Result<Self> {
        let session = dialer.open_lasting(&request.reader).await?;
        let retained = match request.input.start {
            Start::Earliest => RetainForwardRule::OnNewSubscribe,
            Start::Latest => RetainForwardRule::Never,
        };
        let filter = SubscribeFilterInput::new(&*request.input.topic, QoS::AtLeastOnce).retain_forward_rule(retained);
        let notice = session.client.subscribe_many_tracked([filter]).await.map_err(Error::unavailable)?;
        // The answer may come behind more of a resumed session's messages than there is room for. That session has the
        // subscription already.
        match tokio::time::timeout(CONNECT_TIMEOUT, notice.wait_async()).await {
            Ok(Ok(answer)) if answer.return_codes == [SubscribeReasonCode::Success(QoS::AtLeastOnce)] => {}
            Ok(Ok(_)) => {
                return Err(Error::unavailable(
                    "the broker does not let the connection subscribe to the topic at QoS 1",
                ));
            }
            Ok(Err(_)) => return Err(session.failure.wait().await),
            Err(_) if !session.received.is_empty() => {}
            Err(_) => return Err(Error::unavailable("the broker did not answer the subscription")),
        }
        request.progress.set_lag(session.received.len());
        Ok(Self { session, request, under_way: Arc::default() })
    }

    /// The next message that has arrived. Once the session has failed, those that the broker will send again are left
    /// out, as they could not be acknowledged.
    async fn receive(&mut self) -> Option<Publish> {
        loop {
            let (publish, _permit) = self.session.received.recv().await?;
            if publish.qos == QoS::AtMostOnce || !self.session.received.is_closed() {
                return Some(publish);
            }
        }
    }

    fn message(&self, Publish { topic, payload, properties, .. }: Publish) -> InputMessage {
        let topic = String::from_utf8_lossy(&topic).into_owned();
        let properties = properties.unwrap_or_default();
        let content_type = properties.content_type.map(|media_type| ("content-type".to_owned(), media_type));
        InputMessage {
            key: Protocol::Mqtt.wildcard_part(&self.request.input.topic, &topic).map(Into::into),
            topic,
            headers: content_type.into_iter().chain(properties.user_properties).collect(),
            payload,
            position: None,
        }
    }
}

impl Input for MqttInput {
    fn next(&mut self, max_messages: usize) -> BoxFuture<'_, Result<Received>> {
        Box::pin(async move {
            let Some(first) = self.receive().await else { return Err(self.session.failure.wait().await) };
            let mut next = Some(first);
            let mut messages = Vec::new();
            let mut acks = Vec::new();
            let mut bytes = 0;
            while let Some(publish) = next.take() {
                bytes += publish.payload.len();
                acks.extend(self.session.client.prepare_ack(&publish));
                messages.push(self.message(publish));
                if messages.len() < max_messages.min(MAX_BATCH_MESSAGES) && bytes < MAX_BATCH_BYTES {
                    next = unconstrained(self.receive()).now_or_never().flatten();
                }
            }
            let count = messages.len();
            let waiting = self.session.received.len();
            let (client, under_way, progress) =
                (self.session.client.clone(), Arc::clone(&self.under_way), Arc::clone(&self.request.progress));
            progress.set_lag(under_way.fetch_add(count, Ordering::Relaxed) + count + waiting);
            let acknowledge = async move {
                for ack in acks {
                    let _ = client.manual_ack(ack).await;
                }
                progress.set_lag(under_way.fetch_sub(count, Ordering::Relaxed) - count + waiting);
            };
            Ok(Received { messages, acknowledge: Box::pin(acknowledge) })
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(self.session.close())
    }
}
