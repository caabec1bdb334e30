//! Message brokers with the topics `in` and `out`, and a bare loop between those on the client library that infod uses.

mod jetstream;
#[cfg(feature = "kafka")]
mod kafka;

pub use self::jetstream::JetStream;
#[cfg(feature = "kafka")]
pub use self::kafka::MockKafka;
use super::load::Round;
use crate::Outcome;

/// How many messages a bare loop reads before it waits for its outputs and acknowledges. The gateway has the same bound.
const BATCH: usize = 1000;

pub trait Bus {
    /// The `url` of a connection to it.
    fn url(&self) -> String;

    /// Adds messages to `in`.
    fn fill(&self, messages: &mut dyn Iterator<Item = String>) -> Outcome;

    /// How many messages have been written to `out`.
    fn written(&self) -> Outcome<usize>;

    /// Reads the first `count` messages of `in` without looking at them, and writes one in `every` to `out`. It
    /// acknowledges a batch when the broker has acknowledged its outputs. The time starts with the first message.
    fn bare_loop(&self, count: usize, every: usize) -> Outcome<Round>;
}
