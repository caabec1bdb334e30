//! Wires a gateway together, serves it, and shuts it down.

mod data_dir;
mod options;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
pub use data_dir::DataDir;
pub use options::{Identity, Options};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::data_dir::Holder;
use crate::delivery::{AddressGuard, Delivery, Settings};
use crate::model::{Error, Result};
use crate::pipeline::{Pipeline, retain};
use crate::registry::Registry;
use crate::replica::Replica;
use crate::rest::{self, Services};
use crate::store::Store;
use crate::workers::Workers;

/// How long requests and deliveries under way may take to end. Nothing is lost if they do not.
const GRACE: Duration = Duration::from_secs(20);

const CHORE_INTERVAL: Duration = Duration::from_millis(300);

/// A gateway that has its database and its address, and is not serving yet.
pub struct Gateway {
    pub address: SocketAddr,
    pub public_url: String,
    listener: TcpListener,
    services: Arc<Services>,
    retention: Duration,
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
        let listener = TcpListener::bind(&options.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let public_url = options.public_url.clone().unwrap_or_else(|| url_of(address));
        let data_dir = DataDir::at(&options.identity.data_dir);
        let tokens = options.identity.tokens(true)?;
        let store = match &options.database_url {
            Some(url) => Store::open_postgres(url).await?,
            None => Store::open_sqlite(&data_dir.database()?).await?,
        };
        let replica = Replica::load(store, options.limits.into()).await?;
        let (holder, stopping, workers) = (data_dir.holder(), CancellationToken::new(), Workers::default());
        let settings = Settings {
            holder: holder.name.clone(),
            public_url: public_url.clone(),
            guard: AddressGuard::allowing(&options.allow_private),
            schedule: options.retry_schedule.clone(),
        };
        let delivery = Delivery::start(Arc::clone(&replica), settings, stopping.clone())?;
        let services = Services {
            tokens,
            registry: Registry::new(Arc::clone(&replica), Arc::clone(&delivery), workers.clone()),
            pipeline: Pipeline::start(Arc::clone(&replica), Arc::clone(&delivery), workers),
            replica,
            delivery,
        };
        Ok(Self {
            address,
            public_url,
            listener,
            services: services.into(),
            retention: options.retention,
            holder,
            stopping,
        })
    }

    /// Serves until `stop` completes, and then finishes what is under way.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { listener, services, retention, holder, stopping, .. } = self;
        let (store, delivery) = (services.replica.store.clone(), Arc::clone(&services.delivery));
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serving = axum::serve(listener, rest::router(Arc::clone(&services)))
            .with_graceful_shutdown(stopping.clone().cancelled_owned());
        let serving = tokio::spawn(serving.into_future());
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            () = retain(store.clone(), retention) => {}
            () = again_and_again(|| services.registry.lapse_subscriptions()) => {}
            () = again_and_again(|| services.registry.answer_standing_queries()) => {}
            () = again_and_again(|| services.pipeline.remove_expired_records()) => {}
        }
        stopping.cancel();
        let finished = tokio::time::timeout(GRACE, async {
            let _ = serving.await;
            delivery.stopped().await;
            store.close().await;
        });
        if finished.await.is_err() {
            tracing::warn!("some requests did not end in time, and are cut off");
        }
        drop(holder);
    }
}

/// For what follows from the passing of time, or from what another gateway has done.
async fn again_and_again<F: Future<Output = Result<()>>>(chore: impl Fn() -> F) {
    loop {
        if let Err(error) = chore().await {
            tracing::warn!(%error, "a chore failed, and is tried again");
        }
        tokio::time::sleep(CHORE_INTERVAL).await;
    }
}

fn url_of(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}
