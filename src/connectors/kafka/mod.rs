//! Kafka, through [librdkafka](https://github.com/confluentinc/librdkafka).
//!
//! The gateways that read one input are a consumer group, so the broker divides the partitions among them. The library
//! blocks and has threads of its own. [`handle`] makes its clients, and keeps them under the address guard.

mod cluster;
mod handle;
mod input;
mod producer;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use tokio_util::task::AbortOnDropHandle;
use url::Host;

use self::cluster::Cluster;
use self::handle::Settings;
use self::input::KafkaInput;
use self::producer::KafkaProducer;
use super::session::Failure;
use super::tls;
use crate::broker::connections::{Acknowledgement, Client, Connector, Input, ReadRequest, Shards};
use crate::broker::delivery::{BrokerRoute, Message};
use crate::model::{Connection, Error, Protocol, Result};
use crate::runtime::outgoing::AddressGuard;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);

pub struct KafkaConnector {
    guard: AddressGuard,
}

impl KafkaConnector {
    pub fn new(guard: AddressGuard) -> Self {
        Self { guard }
    }
}

/// Runs a call of the library that blocks.
async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(Error::internal)?
}

/// Requires that the cluster answers. The guard would refuse each connection to a broker that is out of bounds, but this
/// gives the cause at once.
async fn probe(cluster: &Arc<Cluster>, guard: &AddressGuard) -> Result<()> {
    let cluster = Arc::clone(cluster);
    for name in blocking(move || cluster.brokers()).await? {
        if let Ok(host) = Host::parse(&name).or_else(|_| Host::parse(&format!("[{name}]"))) {
            guard.check_host(&host).await.map_err(|error| error.within(format!("the cluster advertises `{host}`")))?;
        }
    }
    Ok(())
}

impl Connector for KafkaConnector {
    fn protocol(&self) -> Protocol {
        Protocol::Kafka
    }

    fn validate(&self, connection: &Connection) -> Result<()> {
        tls::client_config(connection).map(drop)
    }

    fn connect<'a>(&'a self, connection: &'a Connection) -> BoxFuture<'a, Result<Arc<dyn Client>>> {
        Box::pin(async move {
            let settings = Settings::new(connection, &self.guard);
            let failure = Failure::default();
            let (own_settings, own_failure) = (settings.clone(), failure.clone());
            let create =
                move || Ok((Arc::new(Cluster::new(&own_settings)?), KafkaProducer::new(&own_settings, own_failure)?));
            let (cluster, producer) = blocking(create).await?;
            probe(&cluster, &self.guard).await?;
            let (probed, guard, of_probes) = (Arc::clone(&cluster), self.guard.clone(), failure.clone());
            let keep_probing = async move {
                loop {
                    tokio::time::sleep(PROBE_INTERVAL).await;
                    // One request may fail because one broker of many has gone.
                    if probe(&probed, &guard).await.is_err()
                        && let Err(error) = probe(&probed, &guard).await
                    {
                        return of_probes.set(error);
                    }
                }
            };
            let _probes = AbortOnDropHandle::new(tokio::spawn(keep_probing));
            Ok(Arc::new(KafkaClient { settings, cluster, producer, failure, _probes }) as Arc<dyn Client>)
        })
    }
}

struct KafkaClient {
    settings: Settings,
    cluster: Arc<Cluster>,
    producer: KafkaProducer,
    failure: Failure,
    _probes: AbortOnDropHandle<()>,
}

impl Client for KafkaClient {
    fn failed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.failure.wait())
    }

    fn publish<'a>(&'a self, route: &'a BrokerRoute, message: &'a Message) -> BoxFuture<'a, Acknowledgement> {
        ready(self.producer.send(route, message)).boxed()
    }

    fn shards<'a>(&'a self, topic: &'a str) -> BoxFuture<'a, Result<Shards>> {
        let (cluster, topic) = (Arc::clone(&self.cluster), topic.to_owned());
        Box::pin(blocking(move || match cluster.partitions(&topic)?.is_empty() {
            true => Err(Error::unavailable(format!("the cluster has no topic `{topic}`"))),
            false => Ok(Shards::ByBroker),
        }))
    }

    fn end_offsets<'a>(&'a self, topic: &'a str) -> BoxFuture<'a, Result<Vec<(String, i64)>>> {
        let (cluster, topic) = (Arc::clone(&self.cluster), topic.to_owned());
        Box::pin(blocking(move || cluster.end_offsets(&topic)))
    }

    fn read(&self, request: ReadRequest) -> BoxFuture<'_, Result<Box<dyn Input>>> {
        Box::pin(async move { Ok(Box::new(KafkaInput::open(self.settings.clone(), request).await?) as Box<dyn Input>) })
    }

    /// Kafka keeps no messages for a group, and drops the offsets of an empty one by itself.
    fn forget<'a>(&'a self, _: &'a ReadRequest) -> BoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed()
    }
}
