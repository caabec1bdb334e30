use std::cell::RefCell;
use std::ffi::CString;
use std::time::Duration;

use rdkafka::bindings::{rd_kafka_handle_mock_cluster, rd_kafka_mock_broker_set_host_port};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use super::{Bus, Message};
use crate::harness::Line;

const PARTITIONS: i32 = 4;

/// librdkafka's mock cluster, in this process.
pub struct Kafka {
    consumer: BaseConsumer,
    /// The cluster belongs to it.
    producer: BaseProducer,
    /// All clients come through it. The mock cannot close its own port, which the gateways' processes inherit.
    line: Line,
    output: RefCell<Vec<Message>>,
}

impl Kafka {
    pub fn cluster(&self) -> MockCluster<'_, DefaultProducerContext> {
        self.producer.client().mock_cluster().unwrap()
    }

    /// Has the cluster tell its clients that its broker is at another address.
    pub fn advertise(&self, address: std::net::SocketAddr) {
        let host = CString::new(address.ip().to_string()).unwrap();
        // SAFETY: the producer is alive and has a cluster, which copies the host.
        unsafe {
            let cluster = rd_kafka_handle_mock_cluster(self.producer.client().native_ptr());
            rd_kafka_mock_broker_set_host_port(cluster, 1, host.as_ptr(), address.port().into());
        }
    }
}

impl Bus for Kafka {
    const INPUT: &str = "in";
    const ATTRIBUTE_PREFIX: &str = "ce_";
    const KEY_OF_TWO_PARTS: &str = r#"{"room": 1, "site": "a"}"#;
    const HAS_POSITIONS: bool = true;

    fn start() -> Self {
        let mut config = ClientConfig::new();
        config.set("reconnect.backoff.max.ms", "200");
        let producer: BaseProducer =
            config.clone().set("test.mock.num.brokers", "1").set("enable.idempotence", "true").create().unwrap();
        let cluster = producer.client().mock_cluster().unwrap();
        ["in", "out"].iter().for_each(|topic| cluster.create_topic(topic, PARTITIONS, 1).unwrap());
        let line = Line::to(&cluster.bootstrap_servers());
        config.set("bootstrap.servers", cluster.bootstrap_servers()).set("group.id", "test");
        let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range("out", 0, PARTITIONS - 1);
        partitions.set_all_offsets(Offset::Beginning).and_then(|()| consumer.assign(&partitions)).unwrap();
        drop(cluster);
        let kafka = Self { consumer, producer, line, output: RefCell::default() };
        kafka.advertise(kafka.url().replace("kafka://", "").parse().unwrap());
        kafka
    }

    fn url(&self) -> String {
        self.line.url.replace("http", "kafka")
    }

    fn topic(_: &str) -> String {
        "in".to_owned()
    }

    fn send(&self, messages: &[Message]) {
        for Message { key, headers, payload } in messages {
            let add =
                |all: OwnedHeaders, (key, value): &(String, String)| all.insert(Header { key, value: Some(value) });
            let mut record = BaseRecord::to("in").key(key).headers(headers.iter().fold(OwnedHeaders::new(), add));
            // An empty payload is null, unless the message has a header.
            record.payload = Some(payload).filter(|payload| !payload.is_empty() || !headers.is_empty());
            self.producer.send(record).map_err(|(error, _)| error).unwrap();
        }
        self.producer.flush(Duration::from_secs(60)).unwrap();
    }

    fn output(&self) -> Vec<Message> {
        let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap_or_default().to_vec()).unwrap();
        let mut output = self.output.borrow_mut();
        for message in std::iter::from_fn(|| self.consumer.poll(Duration::from_millis(10))).flatten() {
            let headers = message.headers().into_iter().flat_map(Headers::iter);
            output.push(Message {
                key: text(message.key()),
                headers: headers.map(|header| (header.key.to_owned(), text(header.value))).collect(),
                payload: message.payload().unwrap_or_default().to_vec(),
            });
        }
        output.clone()
    }

    fn stop(&mut self) {
        self.line.cut(true);
    }

    fn resume(&mut self) {
        self.line.cut(false);
    }
}
