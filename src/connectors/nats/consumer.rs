//! The durable consumer through which an input reads one stream, and where its reading goes on.
//!
//! The consumer outlasts its readers. Making it anew at the stored position would lose the messages of a stream that
//! keeps them only for its consumers, and the position of a source without history.

use std::fmt::Display;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::context::ConsumerInfoErrorKind;
use async_nats::jetstream::stream::{RetentionPolicy, Stream};

use crate::broker::connections::ReadRequest;
use crate::model::{Error, Result, ResumePosition};

const ACK_WAIT: Duration = Duration::from_secs(30);
const MAX_UNACKNOWLEDGED: i64 = 20_000;

pub fn refusal(error: impl Display) -> Error {
    Error::unavailable(format!("JetStream: {error}"))
}

/// A stream that is made again under its old name starts its numbers again, and so is another partition.
pub fn partition_of(stream: &Stream) -> String {
    let info = stream.cached_info();
    format!("{}/{}", info.config.name, info.created.unix_timestamp())
}

/// Where a reader stands. `next` and `delivered` are numbers in the stream.
pub struct Cursor {
    /// The first message that has not been handed on.
    pub next: u64,
    /// Whether the stream has lost its end since `next` was stored.
    pub is_rewound: bool,
    /// The consumer has sent the messages up to this one to earlier readers, and would send them again only late.
    pub delivered: u64,
    /// How many deliveries the consumer has made, with the repeats.
    pub deliveries: u64,
    /// Whether one acknowledgement counts for all earlier messages too.
    pub is_cumulative: bool,
}

impl Cursor {
    /// Makes the consumer, if need be.
    pub async fn resume(stream: &Stream, ReadRequest { reader, input, positions, .. }: &ReadRequest) -> Result<Self> {
        let stored = positions().await?.get(&partition_of(stream)).copied();
        let existing = match stream.consumer_info(reader).await {
            Err(error) if error.kind() == ConsumerInfoErrorKind::NotFound => None,
            found => Some(found.map_err(refusal)?),
        };
        // A consumer that has acknowledged nothing may give 0, which is before where it started.
        let acknowledged = existing.as_ref().map(|it| it.ack_floor.stream_sequence.cast_signed() + 1);
        let wanted = ResumePosition::resolve(stored, acknowledged).unwrap_or(1).cast_unsigned();
        let end = stream.get_info().await.map_err(refusal)?.state.last_sequence + 1;
        let next = wanted.min(end);
        let consumer = match existing {
            Some(consumer) if consumer.delivered.stream_sequence < end => consumer,
            existing => {
                if existing.is_some() {
                    stream.delete_consumer(reader).await.map_err(refusal)?;
                }
                // These are the only policies that a work queue allows.
                let (deliver_policy, ack_policy) = match stream.cached_info().config.retention {
                    RetentionPolicy::WorkQueue => (DeliverPolicy::All, AckPolicy::Explicit),
                    _ => (DeliverPolicy::ByStartSequence { start_sequence: next }, AckPolicy::All),
                };
                let config = pull::Config {
                    durable_name: Some(reader.clone()),
                    filter_subject: input.topic.clone(),
                    deliver_policy,
                    ack_policy,
                    ack_wait: ACK_WAIT,
                    max_ack_pending: MAX_UNACKNOWLEDGED,
                    ..pull::Config::default()
                };
                stream.create_consumer(config).await.map_err(refusal)?.cached_info().clone()
            }
        };
        Ok(Self {
            next,
            is_rewound: next < wanted,
            delivered: consumer.delivered.stream_sequence,
            deliveries: consumer.delivered.consumer_sequence,
            is_cumulative: consumer.config.ack_policy == AckPolicy::All,
        })
    }
}
