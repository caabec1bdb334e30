//! Asks a cluster about its brokers and topics. All calls block.

use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use regex::Regex;

use super::handle::{Detached, Network, Settings, describe};
use crate::connectors::session::CONNECT_TIMEOUT;
use crate::model::{Error, Result};

/// The name under which a partition's position is stored.
pub fn partition_name(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
}

struct Context(Network);

impl AsRef<Network> for Context {
    fn as_ref(&self) -> &Network {
        &self.0
    }
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.note(&error, reason);
    }
}

impl ConsumerContext for Context {}

/// It is a consumer in no group. A producer's questions would have the cluster create the topics that they name.
pub struct Cluster(Detached<BaseConsumer<Context>>);

impl Cluster {
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.create(&[], Context(settings.network()), BaseConsumer::client).map(Detached::new).map(Self)
    }

    /// Has the context note the failures so far, and explains `outcome` by the last of them.
    fn explained<T>(&self, outcome: Result<T, KafkaError>) -> Result<T> {
        let started = Instant::now();
        while self.0.poll(Duration::from_millis(1)).is_some() && started.elapsed() < CONNECT_TIMEOUT {}
        outcome.map_err(|error| self.0.context().0.explain(error))
    }

    fn metadata(&self, topic: Option<&str>) -> Result<Metadata> {
        self.explained(self.0.fetch_metadata(topic, CONNECT_TIMEOUT))
    }

    /// The hosts that the cluster advertises.
    pub fn brokers(&self) -> Result<Vec<String>> {
        // Asking about one topic, which need not be there, saves listing them all.
        let metadata = self.metadata(Some("__consumer_offsets"))?;
        Ok(metadata.brokers().iter().map(|broker| broker.host().to_owned()).collect())
    }

    /// The partitions of a topic, or of all topics that a pattern matches.
    pub fn partitions(&self, topic: &str) -> Result<Vec<(String, i32)>> {
        let pattern = topic.starts_with('^').then(|| Regex::new(topic)).transpose().map_err(Error::invalid)?;
        let metadata = self.metadata(pattern.is_none().then_some(topic))?;
        let mut partitions = Vec::new();
        for found in
            metadata.topics().iter().filter(|it| pattern.as_ref().is_none_or(|pattern| pattern.is_match(it.name())))
        {
            match found.error().map(RDKafkaErrorCode::from) {
                None => partitions.extend(found.partitions().iter().map(|it| (found.name().to_owned(), it.id()))),
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) => {}
                Some(code) => return Err(Error::unavailable(describe(&KafkaError::MetadataFetch(code)))),
            }
        }
        Ok(partitions)
    }

    pub fn end_offsets(&self, topic: &str) -> Result<Vec<(String, i64)>> {
        let end_offset = |(topic, partition): (String, i32)| {
            let (_, end) = self.explained(self.0.fetch_watermarks(&topic, partition, CONNECT_TIMEOUT))?;
            Ok((partition_name(&topic, partition), end))
        };
        self.partitions(topic)?.into_iter().map(end_offset).collect()
    }
}
