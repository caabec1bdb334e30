//! Reads one stream of JetStream, in order.
//!
//! It first fetches, one by one, what the consumer had sent to a reader that did not finish it. Then it pulls. A message
//! that the consumer sends again is only acknowledged. If a delivery goes missing, the input fails, and is opened again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_nats::jetstream::Context;
use async_nats::jetstream::stream::{LastRawMessageErrorKind, Stream};
use async_nats::{Client, HeaderMap, Message, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio::task::unconstrained;
use tokio_util::task::AbortOnDropHandle;

use super::consumer::{Cursor, partition_of, refusal};
use crate::broker::connections::{Input, MAX_BATCH_BYTES, MAX_BATCH_MESSAGES, ReadRequest, Received};
use crate::model::{InputMessage, MessagePosition, Protocol, Result};

/// How long the server keeps a pull that it cannot fill. A dead reader's pull lasts no longer.
const PULL_EXPIRY: Duration = Duration::from_secs(2);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(7);
const MIN_PULL_BYTES: usize = 4 * MAX_BATCH_BYTES;
const LAG_INTERVAL: Duration = Duration::from_secs(1);

pub struct NatsInput {
    client: Client,
    stream: Stream,
    request: ReadRequest,
    partition: Arc<str>,
    cursor: Cursor,
    inbox: String,
    subscription: Subscriber,
    /// How many pulls there have been. Each has a subject of its own for the status that ends it.
    pulls: u64,
    /// How many more messages the last pull may bring.
    pulled: usize,
    /// How many messages have been handed on, and are not durable yet.
    under_way: Arc<AtomicUsize>,
    _lag: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Batch {
    messages: Vec<InputMessage>,
    bytes: usize,
    /// The subjects to acknowledge to, each with its message's number in the stream.
    replies: Vec<(u64, Subject)>,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.messages.len().max(self.replies.len()) >= MAX_BATCH_MESSAGES || self.bytes >= MAX_BATCH_BYTES
    }
}

/// Reads a message's number in the stream and that of its delivery from the subject that acknowledges it. That is
/// `$JS.ACK.STREAM.CONSUMER.TIMES.NUMBER.DELIVERY.TIME.PENDING`, or has a domain and an account before the stream.
fn numbers_of(reply: &str) -> Option<(u64, u64)> {
    let is_short = reply.bytes().filter(|byte| *byte == b'.').count() == 8;
    let mut numbers = reply.split('.').skip(if is_short { 5 } else { 7 }).map(|token| token.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

async fn report_lag(stream: Stream, request: ReadRequest, under_way: Arc<AtomicUsize>) {
    loop {
        if let Ok(consumer) = stream.consumer_info(&request.reader).await {
            request.progress.set_lag(consumer.num_pending as usize + under_way.load(Ordering::Relaxed));
        }
        tokio::time::sleep(LAG_INTERVAL).await;
    }
}

impl NatsInput {
    pub async fn open(context: &Context, request: ReadRequest) -> Result<Self> {
        let client = context.client();
        let stream = context.get_stream(&request.shard).await.map_err(refusal)?;
        let cursor = Box::pin(Cursor::resume(&stream, &request)).await?;
        let inbox = client.new_inbox();
        let subscription = client.subscribe(format!("{inbox}.*")).await.map_err(refusal)?;
        let under_way = Arc::default();
        let _lag =
            AbortOnDropHandle::new(tokio::spawn(report_lag(stream.clone(), request.clone(), Arc::clone(&under_way))));
        let partition = partition_of(&stream).into();
        Ok(Self {
            client,
            stream,
            request,
            partition,
            cursor,
            inbox,
            subscription,
            pulls: 0,
            pulled: 0,
            under_way,
            _lag,
        })
    }

    fn add(&mut self, batch: &mut Batch, number: u64, subject: &str, headers: Option<HeaderMap>, payload: Bytes) {
        let headers = headers.iter().flat_map(HeaderMap::iter);
        let headers =
            headers.flat_map(|(name, values)| values.iter().map(move |it| (name.to_string(), it.to_string())));
        let is_rewound = std::mem::take(&mut self.cursor.is_rewound);
        self.cursor.next = number + 1;
        batch.bytes += payload.len();
        batch.messages.push(InputMessage {
            topic: subject.to_owned(),
            key: Protocol::Nats.wildcard_part(&self.request.input.topic, subject).map(Into::into),
            headers: headers.collect(),
            payload,
            position: Some(MessagePosition {
                partition: Arc::clone(&self.partition),
                offset: number.cast_signed(),
                is_rewound,
            }),
        });
    }

    /// Fetches messages that an earlier reader was sent.
    async fn recover(&mut self, batch: &mut Batch) -> Result<()> {
        while self.cursor.next <= self.cursor.delivered && !batch.is_full() {
            match self.stream.get_first_raw_message_by_subject(&self.request.input.topic, self.cursor.next).await {
                Ok(it) if it.sequence <= self.cursor.delivered => {
                    self.add(batch, it.sequence, &it.subject, Some(it.headers), it.payload)
                }
                Err(error) if error.kind() != LastRawMessageErrorKind::NoMessageFound => return Err(refusal(error)),
                _ => self.cursor.next = self.cursor.delivered + 1,
            }
        }
        Ok(())
    }

    /// Asks for more messages, unless the last pull may still bring some.
    async fn pull(&mut self) -> Result<()> {
        if self.pulled > 0 {
            return Ok(());
        }
        let ReadRequest { shard, reader, .. } = &self.request;
        (self.pulls, self.pulled) = (self.pulls + 1, MAX_BATCH_MESSAGES);
        let max_bytes = MIN_PULL_BYTES.max(2 * self.client.max_payload());
        let body =
            serde_json::json!({"batch": self.pulled, "max_bytes": max_bytes, "expires": PULL_EXPIRY.as_nanos() as u64});
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{shard}.{reader}");
        let reply = format!("{}.{}", self.inbox, self.pulls);
        self.client.publish_with_reply(subject, reply, body.to_string().into()).await.map_err(refusal)
    }

    /// Handles what has come for a pull: a message, or the status that ends it.
    fn accept(&mut self, batch: &mut Batch, message: Message) -> Result<()> {
        let Message { subject, reply, payload, headers, status, description, .. } = message;
        let Some(((number, delivery), reply)) = reply.and_then(|reply| Some((numbers_of(&reply)?, reply))) else {
            let description = description.unwrap_or_else(|| "the consumer is gone".to_owned());
            let is_filled = description.contains("MaxBytes") || description.contains("Batch Completed");
            if !is_filled && status != Some(StatusCode::TIMEOUT) {
                return Err(refusal(description));
            }
            if subject.ends_with(&format!(".{}", self.pulls)) {
                self.pulled = 0;
            }
            return Ok(());
        };
        if delivery != self.cursor.deliveries + 1 {
            return Err(refusal("a delivery went to another reader, or was lost"));
        }
        self.cursor.deliveries = delivery;
        self.pulled = self.pulled.saturating_sub(1);
        batch.replies.push((number, reply));
        if number >= self.cursor.next {
            self.add(batch, number, &subject, headers, payload);
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Received> {
        let mut batch = Batch::default();
        self.recover(&mut batch).await?;
        while batch.messages.is_empty() && batch.replies.is_empty() {
            self.pull().await?;
            let first = tokio::time::timeout(SILENCE_TIMEOUT, self.subscription.next()).await.ok().flatten();
            self.accept(&mut batch, first.ok_or_else(|| refusal("the consumer does not answer"))?)?;
            while !batch.is_full()
                && let Some(Some(message)) = unconstrained(self.subscription.next()).now_or_never()
            {
                self.accept(&mut batch, message)?;
            }
            // The next messages arrive while these are handled.
            self.pull().await?;
        }
        let Batch { messages, mut replies, .. } = batch;
        if self.cursor.is_cumulative {
            replies = Vec::from_iter(replies.into_iter().max_by_key(|(number, _)| *number));
        }
        let (client, under_way, count) = (self.client.clone(), Arc::clone(&self.under_way), messages.len());
        under_way.fetch_add(count, Ordering::Relaxed);
        let acknowledge = async move {
            under_way.fetch_sub(count, Ordering::Relaxed);
            for (_, reply) in replies {
                let _ = client.publish(reply, Bytes::new()).await;
            }
        };
        Ok(Received { messages, acknowledge: Box::pin(acknowledge) })
    }
}

impl Input for NatsInput {
    fn next(&mut self, _: usize) -> BoxFuture<'_, Result<Received>> {
        Box::pin(self.receive())
    }

    fn close(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let leave = async {
                let _ = self.subscription.unsubscribe().await;
                self.client.flush().await
            };
            let _ = tokio::time::timeout(PULL_EXPIRY, leave).await;
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_an_acknowledgements_subject_give_the_numbers() {
        assert_eq!(numbers_of("$JS.ACK.in.reader.1.70.5.1700000000000000000.3"), Some((70, 5)));
        assert_eq!(numbers_of("$JS.ACK.hub.ACCOUNT.in.reader.1.70.5.1700000000000000000.3.token"), Some((70, 5)));
        assert_eq!(numbers_of("_INBOX.a"), None);
    }
}
