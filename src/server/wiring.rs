//! Makes the broker's services, from the database upwards. This is the one place that knows which connectors exist.
//!
//! A gateway makes them when it starts, and again whenever it has been cut off from its database. Nothing that refers to
//! the database's positions or keys outlasts that, apart from a snapshot of the registry that the database still has.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::background;
use super::data_dir::DataDir;
use super::options::Options;
use crate::api::{Authenticator, DemandSubscriber, LoadLimiter, Services};
use crate::broker::commit::CommitLog;
use crate::broker::connections::{Connections, Connector};
use crate::broker::delivery::{Delivery, Settings, Sink};
use crate::broker::federation::{Federation, Receivers};
use crate::broker::ingest::{Ingest, Retention};
use crate::broker::inputs::Inputs;
use crate::broker::query::QueryService;
use crate::broker::quotas::Quotas;
use crate::broker::recall::Recalls;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;
use crate::broker::streams::StreamRunner;
use crate::connectors::feed::HttpFeeds;
use crate::connectors::http::HttpTransport;
use crate::connectors::mqtt::MqttConnector;
use crate::connectors::nats::NatsConnector;
use crate::connectors::topic::TopicSink;
use crate::connectors::webhook::WebhookSink;
use crate::connectors::wsn::WsnSink;
use crate::engine::access::Policy;
use crate::engine::routing::Snapshot;
use crate::model::{Error, Result};
use crate::runtime::metrics::Metrics;
use crate::runtime::outgoing::{AddressGuard, Outgoing};
use crate::runtime::workers::Workers;
use crate::storage::{Database, Opening};

/// The parts of a gateway that last as long as its process.
pub struct Foundation {
    pub options: Options,
    policy: Arc<Policy>,
    /// What the audit log says of the policy.
    policy_summary: String,
    outgoing: Outgoing,
    authenticator: Arc<Authenticator>,
    metrics: Arc<Metrics>,
    load: Arc<LoadLimiter>,
    quotas: Arc<Quotas>,
    workers: Workers,
}

/// The names by which others know a gateway.
#[derive(Clone)]
pub struct Names {
    pub public_url: String,
    pub lease_holder: String,
}

/// The services on one opening of the database. Dropping it stops their tasks.
pub struct Broker {
    pub services: Arc<Services>,
    demands: Arc<DemandSubscriber>,
    retention: Retention,
    stopping: CancellationToken,
}

/// The protocols that notifications are pushed by. An endpoint gets the first sink that handles it.
fn sinks(outgoing: &Outgoing, connections: &Arc<Connections>) -> Result<Vec<Arc<dyn Sink>>> {
    let http = HttpTransport::new(outgoing)?;
    let topics = TopicSink::new(Arc::clone(connections));
    Ok(vec![Arc::new(topics), Arc::new(WebhookSink::new(http.clone())), Arc::new(WsnSink::new(http))])
}

/// The kinds of message broker that this build can connect to.
fn connectors(guard: &AddressGuard) -> Vec<Arc<dyn Connector>> {
    vec![
        #[cfg(feature = "kafka")]
        Arc::new(crate::connectors::kafka::KafkaConnector::new(guard.clone())),
        Arc::new(NatsConnector::new(guard.clone())),
        Arc::new(MqttConnector::new(guard.clone())),
    ]
}

impl Foundation {
    pub fn new(options: Options) -> Result<Self> {
        let security = &options.security;
        let issuers = security.issuers()?;
        let policy = Arc::new(security.policy(&issuers)?);
        let policy_summary = security.summary(&policy, &issuers)?;
        let outgoing = security.outgoing(AddressGuard::allowing(&options.allow_private))?;
        let authenticator =
            Authenticator::new(options.identity.tokens(true)?, issuers, Arc::clone(&policy), &outgoing)?;
        let metrics = Arc::new(Metrics::default());
        Ok(Self {
            policy,
            policy_summary,
            outgoing,
            authenticator: authenticator.into(),
            load: LoadLimiter::new(options.max_load_bytes, options.max_work_bytes, Arc::clone(&metrics)),
            metrics,
            quotas: Arc::default(),
            workers: Workers::default(),
            options,
        })
    }

    /// Opens the database, and loads its registry. `known` is the registry as this gateway last had it.
    pub async fn load_replica(&self, known: Option<Arc<Snapshot>>) -> Result<Arc<Replica>> {
        let options = &self.options;
        let keys = options.encryption.keyring(&options.identity)?;
        let opening = if known.is_some() { Opening::Again } else { Opening::First };
        let database = match &options.database_url {
            Some(url) => Database::open_postgres(url, opening, keys).await?,
            None => Database::open_sqlite(&DataDir::at(&options.identity.data_dir).database()?, keys).await?,
        };
        Replica::load(database, options.limits.into(), Arc::clone(&self.policy), known).await
    }

    pub async fn start_broker(
        &self,
        replica: Arc<Replica>,
        Names { public_url, lease_holder }: Names,
    ) -> Result<Broker> {
        let Self { options, metrics, workers, quotas, .. } = self;
        let generated = replica.store.node_row().await?.generated_id;
        let settings = Settings {
            lease_holder,
            node: options.node_id.clone().unwrap_or(generated),
            public_url,
            outgoing: self.outgoing.clone(),
            retry_schedule: options.retry_schedule.clone(),
            max_senders: options.max_senders as usize,
            dead_letter_retention: options.dead_letter_retention,
            metrics: Arc::clone(metrics),
        };
        let stopping = CancellationToken::new();
        let stop_on_failure = stopping.clone().drop_guard();
        let log = CommitLog::new(Arc::clone(&replica), Arc::clone(metrics));
        let feeds = Arc::new(HttpFeeds::new(&self.outgoing)?);
        let connections = Arc::new(Connections::new(connectors(&self.outgoing.guard), feeds));
        let sinks = sinks(&self.outgoing, &connections)?;
        let delivery = Delivery::start(Arc::clone(&replica), Arc::clone(&log), sinks, settings, stopping.clone())?;
        let registry = Arc::new(Registry::new(
            Arc::clone(&replica),
            Arc::clone(&log),
            Arc::clone(&delivery),
            Arc::clone(&connections),
            workers.clone(),
            Arc::clone(quotas),
        ));
        let ingest = Arc::new(Ingest::start(
            Arc::clone(&replica),
            Arc::clone(&log),
            Arc::clone(metrics),
            workers.clone(),
            Arc::clone(quotas),
        ));
        let recalls = Recalls::new(Arc::clone(&replica), Arc::clone(&log), Arc::clone(&delivery));
        let services = Services {
            queries: QueryService::new(
                Arc::clone(&replica),
                Arc::clone(&delivery),
                workers.clone(),
                Arc::clone(&registry),
            ),
            authenticator: Arc::clone(&self.authenticator),
            load: Arc::clone(&self.load),
            inputs: Inputs::start(
                Arc::clone(&replica),
                Arc::clone(&ingest),
                Arc::clone(&delivery),
                connections,
                stopping.clone(),
            ),
            federation: Federation::new(
                Arc::clone(&replica),
                log,
                Arc::clone(&delivery),
                Receivers {
                    registry: Arc::clone(&registry),
                    ingest: Arc::clone(&ingest),
                    recalls: Arc::clone(&recalls),
                },
                workers.clone(),
                stopping,
            )?,
            recalls,
            registry,
            ingest,
            replica,
            delivery,
        };
        services.registry.record_policy(self.policy_summary.clone()).await?;
        services.registry.start_claims_lifetimes().await?;
        Ok(Broker {
            demands: DemandSubscriber::new(Arc::clone(&services.replica), &services.delivery.settings)?,
            services: services.into(),
            retention: Retention {
                events: options.retention,
                audit: options.security.audit_retention,
                idempotency_keys: options.idempotency_retention,
            },
            stopping: stop_on_failure.disarm(),
        })
    }
}

impl Broker {
    pub fn stream_runner(&self) -> StreamRunner<'_> {
        StreamRunner::new(&self.services.registry, &self.services.replica, &self.services.delivery)
    }

    /// Does the background work until the gateway is cut off from its database, and returns why it was. It may be dropped
    /// at any time, as each step of that work is a transaction.
    pub async fn run(&self, streams: &StreamRunner<'_>) -> Error {
        let store = &self.services.replica.store;
        let work = async {
            let chores = Box::pin(background::run_chores(&self.services, &self.demands));
            tokio::join!(streams.run(), self.retention.enforce(store.clone()), chores);
            Error::internal("the background work has ended")
        };
        tokio::select! {
            cause = store.cut_off() => cause,
            cause = work => cause,
        }
    }

    /// Ends long polls and streams, and lets no further delivery start.
    pub fn begin_stopping(&self) {
        self.stopping.cancel();
    }

    /// Waits for the deliveries under way, and gives up the leases so that another gateway can take over.
    pub async fn finish(&self, streams: &StreamRunner<'_>) {
        let Services { delivery, federation, inputs, registry, replica, .. } = &*self.services;
        inputs.stopped().await;
        streams.stop().await;
        delivery.stopped().await;
        federation.stop().await;
        let _ = registry.flush_refusals().await;
        replica.store.close().await;
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.begin_stopping();
    }
}
