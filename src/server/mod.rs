//! Wires a gateway together, serves it, and shuts it down.

mod connections;
mod data_dir;
mod encryption;
mod options;
mod security;
mod tls;
mod toml_file;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::serve::ListenerExt;
pub use data_dir::DataDir;
pub use options::{Identity, Options, base_url};
pub use security::Levels;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
pub use toml_file::read_toml;

use self::data_dir::Holder;
use self::tls::Tls;
use crate::api::auth::Authenticator;
use crate::api::console;
use crate::api::rest::{self, LoadLimiter, Services};
use crate::api::soap::{self, DemandSubscriber};
use crate::broker::commit::CommitLog;
use crate::broker::delivery::{Delivery, Settings};
use crate::broker::federation::Federation;
use crate::broker::ingest::{Ingest, Retention};
use crate::broker::query::QueryService;
use crate::broker::quotas::Quotas;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;
use crate::broker::streams::StreamRunner;
use crate::model::{Error, Result};
use crate::runtime::metrics::Metrics;
use crate::runtime::outgoing::AddressGuard;
use crate::runtime::workers::Workers;
use crate::storage::Store;

/// How long requests and deliveries under way may take to end. Nothing is lost if they do not.
const GRACE: Duration = Duration::from_secs(20);

const CHORE_INTERVAL: Duration = Duration::from_millis(300);
/// Equal refusals within this time are counted, and not written one by one.
const REFUSAL_WINDOW: Duration = Duration::from_secs(5);

/// A gateway that has its database and its address, and is not serving yet.
pub struct Gateway {
    /// With its scheme.
    pub address: String,
    pub public_url: String,
    listener: TcpListener,
    tls: Option<Tls>,
    metrics_listener: Option<TcpListener>,
    services: Arc<Services>,
    demands: Arc<DemandSubscriber>,
    retention: Retention,
    idle_timeout: Duration,
    holder: Holder,
    stopping: CancellationToken,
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
        let identities = Authenticator::new(options.identity.tokens(true)?, issuers, Arc::clone(&policy), &outgoing)?;
        let keys = options.encryption.keyring(&options.identity)?;
        let store = match &options.database_url {
            Some(url) => Store::open_postgres(url, keys).await?,
            None => Store::open_sqlite(&data_dir.database()?, keys).await?,
        };
        if options.database_url.is_some() && options.encryption.is_generated(&options.identity) {
            tracing::warn!(
                "the database's credentials can be read only with signing.key in --data-dir, so keep that file"
            );
        }
        let (generated, _) = store.node().await?;
        let replica = Replica::load(store, options.limits.into(), policy).await?;
        // A certificate is for the public name.
        let holder = data_dir.holder(&if tls.is_some() { public_url.clone() } else { local_url(address) });
        let stopping = CancellationToken::new();
        let workers = Workers::default();
        let metrics = Arc::new(Metrics::default());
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
        let delivery = Delivery::start(Arc::clone(&replica), Arc::clone(&log), settings, stopping.clone())?;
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
            identities,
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
        let router = rest::router(Arc::clone(&services), soap::routes().merge(console::routes()));
        let serving = match tls {
            Some(tls) => tokio::spawn(connections::serve(tls.on(listener), router, idle_timeout, stopping.clone())),
            None => {
                let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
                tokio::spawn(connections::serve(listener, router, idle_timeout, stopping.clone()))
            }
        };
        if let Some(listener) = metrics_listener {
            let router = rest::operators_router(Arc::clone(&services));
            tokio::spawn(connections::serve(listener, router, idle_timeout, stopping.clone()));
        }
        let between_clearings = delivery.settings.dead_letter_retention.clamp(CHORE_INTERVAL, Duration::from_secs(60));
        let readers = StreamRunner::new(&services.registry, &services.replica, &delivery);
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            () = readers.run() => {}
            () = retention.enforce(store.clone()) => {}
            () = run_periodically(CHORE_INTERVAL, || delivery.enforce_backlog_bounds()) => {}
            () = run_periodically(between_clearings, || delivery.drop_old_dead_letters()) => {}
            () = run_periodically(CHORE_INTERVAL, || services.registry.expire_subscriptions()) => {}
            () = run_periodically(CHORE_INTERVAL, || services.registry.refresh_standing_queries()) => {}
            () = run_periodically(CHORE_INTERVAL, || services.ingest.remove_expired_records()) => {}
            () = run_periodically(CHORE_INTERVAL, || services.registry.lapse_claims()) => {}
            () = run_periodically(CHORE_INTERVAL, || services.registry.enforce_backlog_quotas()) => {}
            () = run_periodically(CHORE_INTERVAL / 2, || services.federation.update_dialers()) => {}
            () = run_periodically(3 * CHORE_INTERVAL, || services.registry.expire_interests()) => {}
            () = run_periodically(CHORE_INTERVAL, || demands.run_due_steps()) => {}
            () = run_periodically(3 * CHORE_INTERVAL, || services.registry.delete_transient_entries()) => {}
            () = run_periodically(REFUSAL_WINDOW, || services.registry.flush_refusals()) => {}
        }
        stopping.cancel();
        let finished = tokio::time::timeout(GRACE, async {
            let _ = serving.await;
            readers.stop().await;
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

/// For what follows from the passing of time, or from what another gateway has done.
async fn run_periodically<F: Future<Output = Result<()>>>(interval: Duration, chore: impl Fn() -> F) {
    loop {
        let started = Instant::now();
        if let Err(error) = chore().await {
            tracing::warn!(%error, "a chore failed, and is tried again");
        }
        // A slow one takes no more than a third of the time.
        tokio::time::sleep(interval.max((2 * started.elapsed()).min(GRACE))).await;
    }
}

/// Where a program on this machine reaches the listener, and no other.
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
