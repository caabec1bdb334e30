//! Wires a gateway together, serves it, and shuts it down.
//!
//! [`Gateway::open`] binds the listeners, and turns [`Options`] into the broker's services ([`wiring`]).
//! [`Gateway::serve`] then runs the listeners, the stream processors and the [periodic chores](background) until it is
//! told to stop.
//!
//! If the database turns out to have been restarted, restored or failed over, the services are made anew. The listeners
//! stay, and answer with a 503 meanwhile.
//!
//! On stopping, the background work is dropped at once. Requests and deliveries under way get some time to end, and
//! leases are given up so that another gateway can take over.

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
mod wiring;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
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
use self::wiring::{Broker, Foundation, Names};
use crate::api;
use crate::model::{Error, Result};

/// How long requests and deliveries under way may take to end. Nothing is lost if they do not.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);
const REOPEN_GRACE: Duration = Duration::from_secs(5);
const REOPEN_DELAY: Duration = Duration::from_secs(1);

/// A gateway that has its database and its address, and is not serving yet.
pub struct Gateway {
    /// The address that the gateway listens on, as a URL with its scheme.
    pub address: String,
    pub public_url: String,
    listener: TcpListener,
    tls: Option<Tls>,
    metrics_listener: Option<TcpListener>,
    foundation: Foundation,
    broker: Broker,
    holder: LeaseHolder,
}

impl Gateway {
    pub async fn open(options: Options) -> Result<Self> {
        // Each sender and each caller has a socket, and the usual soft limit is 1,024.
        let _ = rlimit::increase_nofile_limit(1 << 16);
        let tls = options.security.tls()?;
        let foundation = Foundation::new(options)?;
        let options = &foundation.options;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let (listener, address) = listen(&options.listen, "--listen").await?;
        let metrics_listener = match &options.metrics_listen {
            Some(address) => Some(listen(address, "--metrics-listen").await?.0),
            None => None,
        };
        let public_url = options.public_url.clone().unwrap_or_else(|| url_of(scheme, address));
        let replica = foundation.load_replica(None).await?;
        if options.database_url.is_some() && options.encryption.is_generated(&options.identity) {
            tracing::warn!(
                "the database's credentials can be read only with signing.key in --data-dir, so keep that file"
            );
        }
        // With TLS, the command line must use the public URL, because the certificate is for that name.
        let own_url = if tls.is_some() { public_url.clone() } else { local_url(address) };
        let holder = DataDir::at(&options.identity.data_dir).holder(&own_url);
        let names = Names { public_url: public_url.clone(), lease_holder: holder.name.clone() };
        let broker = foundation.start_broker(replica, names).await?;
        let address = format!("{scheme}://{address}");
        Ok(Self { address, public_url, listener, tls, metrics_listener, foundation, broker, holder })
    }

    /// Serves until `stop` completes, and then finishes what is under way.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { public_url, listener, tls, metrics_listener, foundation, mut broker, holder, .. } = self;
        let names = Names { public_url, lease_holder: holder.name.clone() };
        let idle_timeout = foundation.options.idle_timeout;
        let closing = CancellationToken::new();
        let main_router = Arc::new(ArcSwap::from_pointee(api::router(Arc::clone(&broker.services))));
        let operators_router = Arc::new(ArcSwap::from_pointee(api::operators_router(Arc::clone(&broker.services))));
        let router = Arc::clone(&main_router);
        let serving = match tls {
            Some(tls) => tokio::spawn(connections::serve(tls.on(listener), router, idle_timeout, closing.clone())),
            None => {
                let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
                tokio::spawn(connections::serve(listener, router, idle_timeout, closing.clone()))
            }
        };
        if let Some(listener) = metrics_listener {
            tokio::spawn(connections::serve(listener, Arc::clone(&operators_router), idle_timeout, closing.clone()));
        }

        let mut stop = std::pin::pin!(stop);
        let streams = loop {
            let streams = broker.stream_runner();
            let reopening = async {
                let cause = broker.run(&streams).await;
                tracing::warn!(%cause, "requests are refused until the database has been opened again");
                reopen(&foundation, &broker, &names).await
            };
            let next = tokio::select! {
                () = &mut stop => None,
                next = reopening => Some(next),
            };
            let Some(next) = next else { break streams };
            broker = next;
            main_router.store(api::router(Arc::clone(&broker.services)).into());
            operators_router.store(api::operators_router(Arc::clone(&broker.services)).into());
            tracing::warn!("the database has been opened again");
        };
        tracing::info!("stopping");
        closing.cancel();
        broker.begin_stopping();
        let finished = tokio::time::timeout(SHUTDOWN_GRACE, async {
            let _ = serving.await;
            broker.finish(&streams).await;
        });
        if finished.await.is_err() {
            tracing::warn!("some requests did not end in time, and are cut off");
        }
        drop(holder);
    }
}

/// Makes new services in place of those that are cut off from the database. It tries until that succeeds.
async fn reopen(foundation: &Foundation, old: &Broker, names: &Names) -> Broker {
    old.begin_stopping();
    // The new senders have the same leases, and a request under way must not overtake theirs.
    let _ = tokio::time::timeout(REOPEN_GRACE, old.services.delivery.stopped()).await;
    loop {
        let open = async {
            let replica = foundation.load_replica(Some(old.services.replica.cached())).await?;
            foundation.start_broker(replica, names.clone()).await
        };
        match open.await {
            Ok(broker) => return broker,
            Err(error) => tracing::error!(%error, "the database cannot be opened again yet"),
        }
        tokio::time::sleep(REOPEN_DELAY).await;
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
