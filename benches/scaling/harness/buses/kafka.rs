//! librdkafka's mock cluster, in this process. It keeps its messages in memory, and only the last 5 MiB of a partition.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message};

use super::{BATCH, Bus};
use crate::Outcome;
use crate::harness::load::Round;

const PARTITIONS: i32 = 16;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct MockKafka {
    producer: BaseProducer,
    cluster: MockCluster<'static, DefaultProducerContext>,
}

fn config(servers: String, properties: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", servers).set("socket.nagle.disable", "true");
    config.extend(properties.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    config
}

impl MockKafka {
    pub fn start() -> Outcome<Self> {
        let cluster = MockCluster::new(1)?;
        cluster.create_topic("in", PARTITIONS, 1)?;
        cluster.create_topic("out", 1, 1)?;
        let producer =
            config(cluster.bootstrap_servers(), &[("enable.idempotence", "true"), ("linger.ms", "1")]).create()?;
        Ok(Self { producer, cluster })
    }

    /// Waits for all acknowledgements. The crate's `flush` would sleep for a tenth of a second.
    fn flush(&self) {
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::ZERO);
            std::thread::yield_now();
        }
    }
}

impl Bus for MockKafka {
    fn url(&self) -> String {
        format!("kafka://{}", self.cluster.bootstrap_servers())
    }

    fn fill(&self, messages: &mut dyn Iterator<Item = String>) -> Outcome {
        for (number, message) in messages.enumerate() {
            let partition = i32::try_from(number / BATCH)? % PARTITIONS;
            self.producer
                .send(BaseRecord::<(), _>::to("in").payload(&message).partition(partition))
                .map_err(|(error, _)| error)?;
            if (number + 1) % BATCH == 0 {
                self.flush();
            }
        }
        self.flush();
        Ok(())
    }

    fn written(&self) -> Outcome<usize> {
        Ok(self.producer.client().fetch_watermarks("out", 0, TIMEOUT)?.1.try_into()?)
    }

    fn bare_loop(&self, count: usize, every: usize) -> Outcome<Round> {
        let group = format!("bare-{}", fastrand::u64(..));
        let properties = [
            ("group.id", &*group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.offset.store", "false"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let consumer: BaseConsumer = config(self.cluster.bootstrap_servers(), &properties).create()?;
        consumer.subscribe(&["in"])?;
        let mut started = None;
        let deadline = Instant::now() + TIMEOUT;
        for number in 1..=count {
            let polled = std::iter::repeat_with(|| consumer.poll(Duration::from_secs(1)));
            let message = polled
                .take_while(|it| it.is_some() || Instant::now() < deadline)
                .flatten()
                .next()
                .ok_or("no message came")??;
            started.get_or_insert_with(Instant::now);
            if number % every == 0 {
                let record = BaseRecord::<(), _>::to("out").payload(message.payload().unwrap_or_default());
                self.producer.send(record).map_err(|(error, _)| error)?;
            }
            if number % BATCH == 0 || number == count {
                self.flush();
                consumer.store_offset_from_message(&message)?;
            }
        }
        Ok(Round { events: count, elapsed: started.ok_or("there was no message")?.elapsed() })
    }
}
