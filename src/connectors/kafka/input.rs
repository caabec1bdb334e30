//! Reads the partitions that the consumer group gives this gateway, on a thread of its own.
//!
//! Each partition is read from its stored position. The group's offsets are stored once a batch is durable. They show the
//! lag to Kafka's own tools, and are the only positions that a source without history has.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hashbrown::HashMap;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::statistics::Partition;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, Statistics, TopicPartitionList};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::cluster::partition_name;
use super::handle::{Network, Settings, describe};
use crate::broker::connections::{Input, MAX_BATCH_BYTES, MAX_BATCH_MESSAGES, ReadRequest, Received};
use crate::connectors::session::CONNECT_TIMEOUT;
use crate::model::{Error, InputMessage, MessagePosition, Result, ResumePosition, TOMBSTONE_HEADER};

const PROPERTIES: [(&str, &str); 13] = [
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "500"),
    ("auto.offset.reset", "earliest"),
    // Each rebalance takes all partitions away, which `rebalance` relies on.
    ("partition.assignment.strategy", "roundrobin"),
    // How soon a dead gateway's partitions go to the others, and those of one that cannot commit.
    ("session.timeout.ms", "10000"),
    ("max.poll.interval.ms", "60000"),
    ("heartbeat.interval.ms", "1000"),
    // How much is fetched ahead, and how soon more is fetched once there is room.
    ("queued.max.messages.kbytes", "16384"),
    ("queued.min.messages", "20000"),
    ("fetch.queue.backoff.ms", "10"),
    ("topic.metadata.refresh.interval.ms", "10000"),
    ("topic.blacklist", "^__"),
    ("statistics.interval.ms", "1000"),
];
/// How soon the thread notices that its input has been closed.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);
/// How long a rebalance waits for the batches under way, so that the next reader need not read them again.
const MAX_HANDOVER_WAIT: Duration = Duration::from_secs(3);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct KafkaInput {
    batches: mpsc::Receiver<Result<Received>>,
    /// It is closed when the thread has left the group.
    ended: oneshot::Receiver<()>,
}

/// A partition that this gateway reads.
struct Assigned {
    name: Arc<str>,
    /// The offset of its next message. Any is expected at its beginning.
    next: i64,
}

/// What the thread has read since it last handed a batch on.
#[derive(Default)]
struct Reading {
    partitions: HashMap<String, HashMap<i32, Assigned>>,
    messages: Vec<InputMessage>,
    bytes: usize,
    /// The offset after the last of the messages, by topic and partition.
    ends: Vec<(String, i32, i64)>,
    /// The outcome of a rebalance, until it is passed on.
    assignment: Option<Result<()>>,
}

struct Context {
    network: Network,
    request: ReadRequest,
    runtime: Handle,
    /// Only the input's thread locks it.
    reading: Mutex<Reading>,
    /// Each batch holds a clone until it is durable.
    under_way: Arc<()>,
}

impl AsRef<Network> for Context {
    fn as_ref(&self) -> &Network {
        &self.network
    }
}

impl ClientContext for Context {
    /// The errors that matter come from `poll` too.
    fn error(&self, _: KafkaError, _: &str) {}

    fn stats(&self, statistics: Statistics) {
        let lag = |it: &Partition| {
            if it.stored_offset >= 0 { it.consumer_lag_stored } else { it.ls_offset - it.lo_offset.max(0) }
        };
        let partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
        self.request.progress.set_lag(partitions.filter(|it| it.desired).map(|it| lag(it).max(0) as usize).sum());
    }
}

impl ConsumerContext for Context {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        *self.reading() = Reading::default();
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let outcome = self.assign(consumer, partitions);
            if outcome.is_err() {
                let _ = consumer.assign(&TopicPartitionList::new());
            }
            self.reading().assignment = Some(outcome);
            return;
        }
        let started = Instant::now();
        while Arc::strong_count(&self.under_way) > 1 && started.elapsed() < MAX_HANDOVER_WAIT {
            std::thread::sleep(Duration::from_millis(10));
        }
        // This commits the offsets that have been stored.
        let _ = consumer.unassign();
    }
}

fn failure(error: KafkaError) -> Error {
    Error::unavailable(describe(&error))
}

/// Whether the library gets over an error by itself, and leaves out no message.
fn is_transient(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure, OperationTimedOut, PollExceeded, Resolve};
    matches!(
        error.rdkafka_error_code(),
        Some(AllBrokersDown | BrokerTransportFailure | OperationTimedOut | PollExceeded | Resolve)
    )
}

impl Context {
    fn reading(&self) -> MutexGuard<'_, Reading> {
        self.reading.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts each partition where it has been handled up to.
    fn assign(&self, consumer: &BaseConsumer<Self>, partitions: &TopicPartitionList) -> Result<()> {
        let mut starts = TopicPartitionList::new();
        if partitions.count() > 0 {
            // The runtime may be shutting down, so this thread only waits for the outcome.
            let stored = self.runtime.spawn((self.request.positions)());
            let stored = self.runtime.block_on(stored).map_err(Error::unavailable)??;
            for committed in
                consumer.committed_offsets(partitions.clone(), CONNECT_TIMEOUT).map_err(failure)?.elements()
            {
                committed.error().map_err(failure)?;
                let (topic, partition) = (committed.topic(), committed.partition());
                let name = partition_name(topic, partition);
                let acknowledged = if let Offset::Offset(offset) = committed.offset() { Some(offset) } else { None };
                let next = ResumePosition::resolve(stored.get(&name).copied(), acknowledged);
                starts
                    .add_partition_offset(topic, partition, next.map_or(Offset::Beginning, Offset::Offset))
                    .map_err(failure)?;
                let assigned = Assigned { name: name.into(), next: next.unwrap_or(0) };
                self.reading().partitions.entry_ref(topic).or_default().insert(partition, assigned);
            }
        }
        consumer.assign(&starts).map_err(failure)?;
        for start in starts.elements() {
            if let Offset::Offset(next) = start.offset() {
                store_offset(consumer, start.topic(), start.partition(), next);
            }
        }
        Ok(())
    }
}

/// If the partition has become another gateway's, this fails, and that one goes on from an earlier offset.
fn store_offset(consumer: &BaseConsumer<Context>, topic: &str, partition: i32, next: i64) {
    let mut offsets = TopicPartitionList::new();
    let _ = offsets
        .add_partition_offset(topic, partition, Offset::Offset(next))
        .and_then(|()| consumer.store_offsets(&offsets));
}

impl Reading {
    fn add(&mut self, message: &BorrowedMessage<'_>) {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let Some(assigned) = self.partitions.get_mut(topic).and_then(|partitions| partitions.get_mut(&partition))
        else {
            return;
        };
        let is_rewound = offset < std::mem::replace(&mut assigned.next, offset + 1);
        match self.ends.last_mut() {
            Some(last) if (&*last.0, last.1) == (topic, partition) => last.2 = offset + 1,
            _ => self.ends.push((topic.to_owned(), partition, offset + 1)),
        }
        let headers = message
            .headers()
            .into_iter()
            .flat_map(|headers| (0..headers.count()).filter_map(|index| headers.try_get(index)));
        let text = |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap_or_default()).into_owned();
        let is_null = message.payload().is_none();
        let tombstone = (message.payload_len() == 0).then(|| (TOMBSTONE_HEADER.to_owned(), is_null.to_string()));
        self.bytes += message.payload_len();
        self.messages.push(InputMessage {
            topic: topic.to_owned(),
            key: message.key().map(Bytes::copy_from_slice),
            headers: headers.map(|header| (header.key.to_owned(), text(header.value))).chain(tombstone).collect(),
            payload: Bytes::copy_from_slice(message.payload().unwrap_or_default()),
            position: Some(MessagePosition { partition: Arc::clone(&assigned.name), offset, is_rewound }),
        });
    }

    fn take_batch(&mut self, consumer: &Arc<BaseConsumer<Context>>) -> Received {
        let ends = std::mem::take(&mut self.ends);
        let under_way = Arc::clone(&consumer.context().under_way);
        let consumer = Arc::downgrade(consumer);
        let acknowledge = async move {
            if let Some(consumer) = consumer.upgrade() {
                ends.iter().for_each(|(topic, partition, next)| store_offset(&consumer, topic, *partition, *next));
            }
            drop(under_way);
        };
        self.bytes = 0;
        Received { messages: std::mem::take(&mut self.messages), acknowledge: Box::pin(acknowledge) }
    }
}

/// Polls until the input is closed. Each assignment is followed by an empty batch.
fn poll(consumer: &Arc<BaseConsumer<Context>>, batches: &mpsc::Sender<Result<Received>>) -> Result<()> {
    let context = consumer.context();
    consumer.subscribe(&[&context.request.input.topic]).map_err(failure)?;
    let mut timeout = POLL_TIMEOUT;
    while !batches.is_closed() {
        let polled = consumer.poll(timeout);
        let mut reading = context.reading();
        if reading.assignment.take().transpose()?.is_some() {
            let _ = batches.blocking_send(Ok(reading.take_batch(consumer)));
        }
        match &polled {
            Some(Ok(message)) => reading.add(message),
            Some(Err(error)) if !is_transient(error) => return Err(failure(error.clone())),
            _ => {}
        }
        let is_full = reading.messages.len() >= MAX_BATCH_MESSAGES || reading.bytes >= MAX_BATCH_BYTES;
        if is_full || (polled.is_none() && !reading.messages.is_empty()) {
            let _ = batches.blocking_send(Ok(reading.take_batch(consumer)));
        }
        timeout = if reading.messages.is_empty() { POLL_TIMEOUT } else { Duration::ZERO };
    }
    Ok(())
}

impl KafkaInput {
    /// Returns once this gateway has joined the group.
    pub async fn open(settings: Settings, request: ReadRequest) -> Result<Self> {
        let (sender, batches) = mpsc::channel(1);
        let (has_ended, ended) = oneshot::channel();
        let group = request.reader.clone();
        let context = Context {
            network: settings.network(),
            request,
            runtime: Handle::current(),
            reading: Mutex::default(),
            under_way: Arc::default(),
        };
        let read = move || {
            let properties = [&PROPERTIES[..], &[("group.id", &*group)]].concat();
            let consumer = settings.create(&properties, context, BaseConsumer::client).map(Arc::new);
            if let Err(error) = consumer.as_ref().map_err(Error::clone).and_then(|consumer| poll(consumer, &sender)) {
                let _ = sender.blocking_send(Err(error));
            }
            drop((consumer, has_ended));
        };
        std::thread::Builder::new().name("kafka-input".to_owned()).spawn(read).map_err(Error::unavailable)?;
        let mut input = Self { batches, ended };
        input.next(MAX_BATCH_MESSAGES).await.map(|_empty| input)
    }
}

impl Input for KafkaInput {
    fn next(&mut self, _: usize) -> BoxFuture<'_, Result<Received>> {
        Box::pin(async {
            self.batches.recv().await.unwrap_or_else(|| Err(Error::internal("the thread that reads Kafka has ended")))
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        let Self { batches, ended } = *self;
        drop(batches);
        Box::pin(async { _ = tokio::time::timeout(CLOSE_TIMEOUT, ended).await })
    }
}
