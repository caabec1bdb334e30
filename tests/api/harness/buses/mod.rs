//! Message brokers on loopback. Each has the topics that [`Bus::INPUT`] reads, and the topic `out`.

#[cfg(feature = "kafka")]
mod kafka;
mod mosquitto;
mod nats;
mod server;

#[cfg(feature = "kafka")]
pub use kafka::Kafka;
pub use mosquitto::Mosquitto;
pub use nats::Nats;
pub use server::free_port;

use super::{Value, eventually};

#[derive(Clone, Debug, Default)]
pub struct Message {
    /// Where messages have no key, this is the last level of the topic.
    pub key: String,
    pub headers: Vec<(String, String)>,
    pub payload: Vec<u8>,
}

impl Message {
    pub fn new(key: &str, payload: impl ToString) -> Self {
        Self { key: key.to_owned(), headers: Vec::new(), payload: payload.to_string().into() }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.payload).unwrap()
    }
}

pub trait Bus {
    /// The `topic` of an input that reads all that is sent.
    const INPUT: &str;
    /// What the binding of CloudEvents puts before an attribute's name.
    const ATTRIBUTE_PREFIX: &str;
    /// The key of a message about the record whose key has the parts `a` and `1`.
    const KEY_OF_TWO_PARTS: &str;
    /// Whether it numbers its messages, so that each is read exactly once.
    const HAS_POSITIONS: bool;

    fn start() -> Self;

    /// The `url` of a connection to it.
    fn url(&self) -> String;

    /// The topic that a message with this key is sent to.
    fn topic(key: &str) -> String;

    /// Returns once the broker has acknowledged them all.
    fn send(&self, messages: &[Message]);

    /// All that has been written to `out` so far.
    fn output(&self) -> Vec<Message>;

    fn stop(&mut self);

    /// Starts it again, at the same address and with the same messages.
    fn resume(&mut self);

    #[track_caller]
    fn written(&self, count: usize) -> Vec<Message> {
        eventually("messages on `out`", || Some(self.output()).filter(|all| all.len() >= count))
    }
}
