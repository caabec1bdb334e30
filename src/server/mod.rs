//! Wires a gateway together, serves it, and shuts it down.
//!
//! [`Gateway::open`] turns [`Options`] into the broker's services, from the database upwards. This is the one place
//! that knows which connectors exist. [`Gateway::serve`] then runs the listeners, the stream processors and the
//! [periodic chores](background) until it is told to stop.
//!
//! On stopping, the background work is dropped at once, as each of its steps is a transaction. Requests and deliveries
//! under way get some time to end, and leases are given up so that another gateway can take over.

mod background;
mod connections;
mod data_dir;
mod encryption;
mod identity;
mod options;
mod security;
mod tls;
mod toml_file;
mod values;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
pub use data_dir::DataDir;
pub use identity::Identity;
pub use options::Options;
pub use security::Levels;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
pub use toml_file::read_toml;
pub use values::base_url;

use self::data_dir::LeaseHolder;
use self::tls::Tls;
use crate::api::{self, Authenticator, DemandSubscriber, LoadLimiter, Services};
use crate::broker::commit::CommitLog;
use crate::broker::delivery::{Delivery, Settings, Sink};
use crate::broker::federation::Federation;
use crate::broker::ingest::{Ingest, Retention};
use crate::broker::query::QueryService;
use crate::broker::quotas::Quotas;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;
use crate::broker::streams::StreamRunner;
use crate::connectors::http::HttpTransport;
use crate::connectors::webhook::WebhookSink;
use crate::connectors::wsn::WsnSink;
use crate::model::{Error, Result};
use crate::runtime::metrics::Metrics;
use crate::runtime::outgoing::{AddressGuard, Outgoing};
use crate::runtime::workers::Workers;
use crate::storage::Database;

/// How long requests and deliveries under way may take to end. Nothing is lost if they do not.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// A gateway that has its database and its address, and is not serving yet.
pub struct Gateway {
    /// The address that the gateway listens on, as a URL with its scheme.
    pub address: String,
    pub public_url: String,
    listener: TcpListener,
    tls: Option<Tls>,
    metrics_listener: Option<TcpListener>,
    services: Arc<Services>,
    demands: Arc<DemandSubscriber>,
    retention: Retention,
    idle_timeout: Duration,
    holder: LeaseHolder,
    stopping: CancellationToken,
}

/// The protocols that notifications are pushed by. An endpoint gets the first sink that handles it.
fn sinks(outgoing: &Outgoing) -> Result<Vec<Arc<dyn Sink>>> {
    let http = HttpTransport::new(outgoing)?;
    Ok(vec![Arc::new(WebhookSink::new(http.clone())), Arc::new(WsnSink::new(http))])
}

impl Gateway {
    pub async fn open(options: &Options) -> Result<Self> {
        // Each sender and each caller has a socket, and the usual soft limit is 1,024.
        let _ = rlimit::increase_nofile_limit(1 << 16);
        let security = &options.security;
        let issuers = security.issuers()?;
        let policy = Arc::new(security.policy(&issuers)?);
        let tls = security.tls()?;
        let summary = security.summary(&policy, &issuers)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let outgoing = security.outgoing(AddressGuard::allowing(&options.allow_private))?;
        let (listener, address) = listen(&options.listen, "--listen").await?;
        let metrics_listener = match &options.metrics_listen {
            Some(address) => Some(listen(address, "--metrics-listen").await?.0),
            None => None,
        };
        let public_url = options.public_url.clone().unwrap_or_else(|| url_of(scheme, address));
        let data_dir = DataDir::at(&options.identity.data_dir);
        let authenticator =
            Authenticator::new(options.identity.tokens(true)?, issuers, Arc::clone(&policy), &outgoing)?;
        let keys = options.encryption.keyring(&options.identity)?;
        let database = match &options.database_url {
            Some(url) => Database::open_postgres(url, keys).await?,
            None => Database::open_sqlite(&data_dir.database()?, keys).await?,
        };
        if options.database_url.is_some() && options.encryption.is_generated(&options.identity) {
            tracing::warn!(
                "the database's credentials can be read only with signing.key in --data-dir, so keep that file"
            );
        }
        let generated = database.store.node_row().await?.generated_id;
        let replica = Replica::load(database, options.limits.into(), policy).await?;
        // With TLS, the command line must use the public URL, because the certificate is for that name.
        let holder = data_dir.holder(&if tls.is_some() { public_url.clone() } else { local_url(address) });
        let stopping = CancellationToken::new();
        let workers = Workers::default();
        let metrics = Arc::new(Metrics::default());
        let sinks = sinks(&outgoing)?;
        let settings = Settings {
            lease_holder: holder.name.clone(),
            node: options.node_id.clone().unwrap_or(generated),
            public_url: public_url.clone(),
            outgoing,
            retry_schedule: options.retry_schedule.clone(),
            max_senders: options.max_senders as usize,
            dead_letter_retention: options.dead_letter_retention,
            metrics: Arc::clone(&metrics),
        };
        let log = CommitLog::new(Arc::clone(&replica), Arc::clone(&metrics));
        let delivery = Delivery::start(Arc::clone(&replica), Arc::clone(&log), sinks, settings, stopping.clone())?;
        let quotas = Arc::new(Quotas::default());
        let registry = Arc::new(Registry::new(
            Arc::clone(&replica),
            Arc::clone(&log),
            Arc::clone(&delivery),
            workers.clone(),
            Arc::clone(&quotas),
        ));
        let ingest = Arc::new(Ingest::start(
            Arc::clone(&replica),
            Arc::clone(&log),
            Arc::clone(&metrics),
            workers.clone(),
            quotas,
        ));
        let services = Services {
            queries: QueryService::new(
                Arc::clone(&replica),
                Arc::clone(&delivery),
                workers.clone(),
                Arc::clone(&registry),
            ),
            authenticator,
            load: LoadLimiter::new(options.max_load_bytes, options.max_work_bytes, metrics),
            federation: Federation::new(
                Arc::clone(&replica),
                log,
                Arc::clone(&delivery),
                Arc::clone(&registry),
                Arc::clone(&ingest),
                workers,
                stopping.clone(),
            )?,
            registry,
            ingest,
            replica,
            delivery,
        };
        services.registry.record_policy(summary).await?;
        services.registry.start_claims_lifetimes().await?;
        Ok(Self {
            address: format!("{scheme}://{address}"),
            public_url,
            listener,
            tls,
            metrics_listener,
            demands: DemandSubscriber::new(Arc::clone(&services.replica), &services.delivery.settings)?,
            services: services.into(),
            retention: Retention {
                events: options.retention,
                audit: security.audit_retention,
                idempotency_keys: options.idempotency_retention,
            },
            idle_timeout: options.idle_timeout,
            holder,
            stopping,
        })
    }

    /// Serves until `stop` completes, and then finishes what is under way.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self {
            listener, tls, services, demands, retention, metrics_listener, idle_timeout, holder, stopping, ..
        } = self;
        let store = services.replica.store.clone();
        let delivery = Arc::clone(&services.delivery);
        let router = api::router(Arc::clone(&services));
        let serving = match tls {
            Some(tls) => tokio::spawn(connections::serve(tls.on(listener), router, idle_timeout, stopping.clone())),
            None => {
                let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
                tokio::spawn(connections::serve(listener, router, idle_timeout, stopping.clone()))
            }
        };
        if let Some(listener) = metrics_listener {
            let router = api::operators_router(Arc::clone(&services));
            tokio::spawn(connections::serve(listener, router, idle_timeout, stopping.clone()));
        }
        let streams = StreamRunner::new(&services.registry, &services.replica, &delivery);
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            () = streams.run() => {}
            () = retention.enforce(store.clone()) => {}
            () = background::run_chores(&services, &demands) => {}
        }
        stopping.cancel();
        let finished = tokio::time::timeout(SHUTDOWN_GRACE, async {
            let _ = serving.await;
            streams.stop().await;
            delivery.stopped().await;
            services.federation.stop().await;
            let _ = services.registry.flush_refusals().await;
            store.close().await;
        });
        if finished.await.is_err() {
            tracing::warn!("some requests did not end in time, and are cut off");
        }
        drop(holder);
    }
}

async fn listen(address: &str, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let cannot_listen =
        |error| Error::invalid(format!("cannot listen on {address}: {error}; choose another address with {flag}"));
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    listener.local_addr().map(|address| (listener, address)).map_err(cannot_listen)
}

/// The URL at which a program on this machine reaches this listener. It has an IP address, because `localhost` could
/// resolve to another listener.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

fn url_of(scheme: &str, address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("{scheme}://localhost:{}", address.port())
    } else {
        format!("{scheme}://{address}")
    }
}
