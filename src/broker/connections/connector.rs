//! The interface between the gateway and the message brokers and feeds that it connects to.
//!
//! A [`Connector`] knows one protocol. It makes a [`Client`], which publishes messages and opens [`Input`]s. Everything
//! else is the same for all protocols, and is not the connector's: reconnecting, sharing the work among gateways,
//! committing, setting bad messages aside, retries and access. The implementations are in the module `connectors`.
//!
//! An error's text is shown to a connection's users and stored in clear, so it must be free of credentials.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::broker::delivery::{BrokerRoute, Message, SendReport};
use crate::model::{Connection, Content, Error, FeedInput, InputMessage, Protocol, Result, ResumePosition, TopicInput};
use crate::storage::ReaderReport;

/// A batch ends with the message that takes it to either bound.
pub const MAX_BATCH_MESSAGES: usize = 1000;
pub const MAX_BATCH_BYTES: usize = 1 << 20;

/// One kind of message broker.
pub trait Connector: Send + Sync {
    fn protocol(&self) -> Protocol;

    /// Refuses credentials that cannot be read. It is called when a connection is written, and uses no network.
    fn validate(&self, connection: &Connection) -> Result<()>;

    /// Signs in to one of the connection's servers, under the address guard.
    fn connect<'a>(&'a self, connection: &'a Connection) -> BoxFuture<'a, Result<Arc<dyn Client>>>;
}

/// The broker's answer to a message that is on its way.
pub type Acknowledgement = BoxFuture<'static, SendReport>;

/// A session with a broker. Once it has failed it is dropped, and another is made.
pub trait Client: Send + Sync {
    /// Waits until the session has failed, and says why. Any number of tasks may wait.
    fn failed(&self) -> BoxFuture<'_, Error>;

    /// Returns once the message has its place in the order of sending, and so before the broker has answered.
    fn publish<'a>(&'a self, route: &'a BrokerRoute, message: &'a Message) -> BoxFuture<'a, Acknowledgement>;

    /// How the reading of a topic is divided among gateways. It fails if the broker has no such topic.
    fn shards<'a>(&'a self, topic: &'a str) -> BoxFuture<'a, Result<Shards>>;

    /// Each partition of a topic, with the offset that its next message will have.
    fn end_offsets<'a>(&'a self, topic: &'a str) -> BoxFuture<'a, Result<Vec<(String, i64)>>>;

    /// Returns once the broker is keeping messages for this reader.
    fn read(&self, request: ReadRequest) -> BoxFuture<'_, Result<Box<dyn Input>>>;

    /// Has the broker drop what it keeps for a reader that will not come back.
    fn forget<'a>(&'a self, request: &'a ReadRequest) -> BoxFuture<'a, Result<()>>;
}

#[derive(Clone)]
pub enum Shards {
    /// Every gateway reads, and the broker divides the partitions among them.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "only Kafka does"))]
    ByBroker,
    /// Each of these is read by one gateway at a time.
    Exclusive(Vec<String>),
}

/// Reads the stored positions of an input, by partition.
pub type LoadPositions = Arc<dyn Fn() -> BoxFuture<'static, Result<BTreeMap<String, ResumePosition>>> + Send + Sync>;

#[derive(Clone)]
pub struct ReadRequest {
    /// The name under which the broker remembers how far the input has read.
    pub reader: String,
    pub input: TopicInput,
    pub shard: String,
    pub positions: LoadPositions,
    pub progress: Arc<Progress>,
}

/// Messages that arrive from a broker.
pub trait Input: Send {
    /// Waits for the next messages. Those of one partition come in the order of their offsets, and none is left out.
    /// After an error, or if the future is dropped, the input is only closed.
    ///
    /// More than `max_messages` are committed in parts, and acknowledged after the last. So an input without positions
    /// keeps to that bound, or a stop would repeat the earlier parts.
    fn next(&mut self, max_messages: usize) -> BoxFuture<'_, Result<Received>>;

    /// Sends the last acknowledgements, and leaves.
    fn close(self: Box<Self>) -> BoxFuture<'static, ()>;
}

pub struct Received {
    pub messages: Vec<InputMessage>,
    /// It is run once these messages and all before them are durable. If it fails, the broker sends them again.
    pub acknowledge: BoxFuture<'static, ()>,
}

/// How a reader is doing. The reader and its connector write it, and it is stored with the reader's lease.
#[derive(Default)]
pub struct Progress(Mutex<ReaderReport>);

impl Progress {
    fn lock(&self) -> MutexGuard<'_, ReaderReport> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn report(&self) -> ReaderReport {
        self.lock().clone()
    }

    pub fn set_lag(&self, messages: usize) {
        self.lock().lag = messages.try_into().ok();
    }

    pub fn set_up(&self) {
        let mut report = self.lock();
        *report = ReaderReport { is_up: true, lag: report.lag, ..ReaderReport::default() };
    }

    /// Returns whether the error is news.
    pub fn set_down(&self, error: &Error) -> bool {
        let mut report = self.lock();
        let detail = Some(error.detail_for_caller().to_owned());
        let is_news = report.error != detail;
        *report = ReaderReport { is_up: false, lag: report.lag, error: detail, label: error.label.clone() };
        is_news
    }
}

/// Fetches feeds.
pub trait FeedClient: Send + Sync {
    /// Refuses headers that cannot be sent.
    fn validate(&self, feed: &FeedInput) -> Result<()>;

    fn fetch<'a>(&'a self, feed: &'a FeedInput, known: &'a Validators, max_bytes: usize) -> BoxFuture<'a, Fetched>;
}

/// What identifies an answer in a conditional request.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

pub enum Fetched {
    Document(Content, Validators),
    Unchanged,
    Failed { error: Error, retry_after: Option<Duration> },
}
