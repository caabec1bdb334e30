//! Wires a gateway together, serves it, and shuts it down.

mod data_dir;
mod options;
mod security;
mod tls;
mod toml_file;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::serve::ListenerExt;
pub use data_dir::DataDir;
pub use options::{Identity, Options};
pub use security::Levels;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
pub use toml_file::read_toml;

use self::data_dir::Holder;
use self::tls::Tls;
use crate::delivery::{Delivery, Settings};
use crate::identity::Identities;
use crate::model::{Error, Result};
use crate::outgoing::AddressGuard;
use crate::pipeline::{Pipeline, retain};
use crate::quotas::Quotas;
use crate::registry::Registry;
use crate::replica::Replica;
use crate::rest::{self, Services};
use crate::store::Store;
use crate::workers::Workers;

/// How long requests and deliveries under way may take to end. Nothing is lost if they do not.
const GRACE: Duration = Duration::from_secs(20);

const CHORE_INTERVAL: Duration = Duration::from_millis(300);
/// Like refusals within this time are counted, and not written one by one.
const REFUSAL_WINDOW: Duration = Duration::from_secs(5);

/// A gateway that has its database and its address, and is not serving yet.
pub struct Gateway {
    /// With its scheme.
    pub address: String,
    pub public_url: String,
    listener: TcpListener,
    tls: Option<Tls>,
    services: Arc<Services>,
    retention: Duration,
    audit_retention: Duration,
    holder: Holder,
    stopping: CancellationToken,
}

impl Gateway {
    pub async fn open(options: &Options) -> Result<Self> {
        let cannot_listen = |error| {
            Error::invalid(format!(
                "cannot listen on {}: {error}; choose another address with --listen",
                options.listen
            ))
        };
        let security = &options.security;
        let (policy, issuers, tls) = (Arc::new(security.policy()?), security.issuers()?, security.tls()?);
        let (summary, scheme) = (security.summary(&policy, &issuers)?, if tls.is_some() { "https" } else { "http" });
        let outgoing = security.outgoing(AddressGuard::allowing(&options.allow_private))?;
        let listener = TcpListener::bind(&options.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let public_url = options.public_url.clone().unwrap_or_else(|| url_of(scheme, address));
        let data_dir = DataDir::at(&options.identity.data_dir);
        let identities = Identities::new(options.identity.tokens(true)?, issuers, Arc::clone(&policy), &outgoing)?;
        let store = match &options.database_url {
            Some(url) => Store::open_postgres(url).await?,
            None => Store::open_sqlite(&data_dir.database()?).await?,
        };
        let replica = Replica::load(store, options.limits.into(), policy).await?;
        let (holder, stopping, workers) = (data_dir.holder(), CancellationToken::new(), Workers::default());
        let settings = Settings {
            holder: holder.name.clone(),
            public_url: public_url.clone(),
            outgoing,
            schedule: options.retry_schedule.clone(),
        };
        let delivery = Delivery::start(Arc::clone(&replica), settings, stopping.clone())?;
        let quotas = Arc::new(Quotas::default());
        let services = Services {
            identities,
            registry: Registry::new(Arc::clone(&replica), Arc::clone(&delivery), workers.clone(), Arc::clone(&quotas)),
            pipeline: Pipeline::start(Arc::clone(&replica), Arc::clone(&delivery), workers, quotas),
            replica,
            delivery,
        };
        services.registry.record_policy(summary).await?;
        Ok(Self {
            address: format!("{scheme}://{address}"),
            public_url,
            listener,
            tls,
            audit_retention: security.audit_retention,
            services: services.into(),
            retention: options.retention,
            holder,
            stopping,
        })
    }

    /// Serves until `stop` completes, and then finishes what is under way.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { listener, tls, services, retention, audit_retention, holder, stopping, .. } = self;
        let (store, delivery) = (services.replica.store.clone(), Arc::clone(&services.delivery));
        let (router, stopped) = (rest::router(Arc::clone(&services)), stopping.clone().cancelled_owned());
        let serving = match tls {
            Some(tls) => {
                tokio::spawn(axum::serve(tls.on(listener), router).with_graceful_shutdown(stopped).into_future())
            }
            None => {
                let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
                tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(stopped).into_future())
            }
        };
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            () = retain(store.clone(), retention, audit_retention) => {}
            () = again_and_again(CHORE_INTERVAL, || services.registry.lapse_subscriptions()) => {}
            () = again_and_again(CHORE_INTERVAL, || services.registry.answer_standing_queries()) => {}
            () = again_and_again(CHORE_INTERVAL, || services.pipeline.remove_expired_records()) => {}
            () = again_and_again(CHORE_INTERVAL, || services.registry.lapse_claims()) => {}
            () = again_and_again(CHORE_INTERVAL, || services.registry.enforce_backlogs()) => {}
            () = again_and_again(REFUSAL_WINDOW, || services.registry.flush_refusals()) => {}
        }
        stopping.cancel();
        let finished = tokio::time::timeout(GRACE, async {
            let _ = serving.await;
            delivery.stopped().await;
            let _ = services.registry.flush_refusals().await;
            store.close().await;
        });
        if finished.await.is_err() {
            tracing::warn!("some requests did not end in time, and are cut off");
        }
        drop(holder);
    }
}

/// For what follows from the passing of time, or from what another gateway has done.
async fn again_and_again<F: Future<Output = Result<()>>>(interval: Duration, chore: impl Fn() -> F) {
    loop {
        let started = Instant::now();
        if let Err(error) = chore().await {
            tracing::warn!(%error, "a chore failed, and is tried again");
        }
        // A slow one takes no more than a third of the time.
        tokio::time::sleep(interval.max((2 * started.elapsed()).min(GRACE))).await;
    }
}

fn url_of(scheme: &str, address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("{scheme}://localhost:{}", address.port())
    } else {
        format!("{scheme}://{address}")
    }
}
