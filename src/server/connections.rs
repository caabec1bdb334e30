//! Serves HTTP on a listener, and ends the connections that have gone quiet.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1::Builder;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Serves each request on `listener` with the router of that moment. A client has `idle_timeout` to send the whole head of its next request, and to read
/// each part of a response. Once `stopping` is cancelled, this returns when the requests under way have ended.
pub async fn serve(
    mut listener: impl Listener,
    router: Arc<ArcSwap<Router>>,
    idle_timeout: Duration,
    stopping: CancellationToken,
) {
    let connections = TaskTracker::new();
    let mut http = Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle_timeout);
    while let Some((stream, _)) = stopping.run_until_cancelled(listener.accept()).await {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(idle_timeout));
        let router = Arc::clone(&router);
        let service = service_fn(move |request| TowerToHyperService::new(Router::clone(&router.load())).call(request));
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), service);
        let stopping = stopping.clone();
        connections.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
