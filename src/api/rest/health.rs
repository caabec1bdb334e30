//! Routes for load balancers, supervisors and monitors: liveness, readiness and metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::Caller;
use super::{App, Routes};
use crate::api::http::Services;
use crate::model::{Content, Error, ErrorKind, Result};

pub const METRICS_ROUTE: &str = "/metrics";
const READINESS_TIMEOUT: Duration = Duration::from_secs(3);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness)).routes(routes!(metrics))
}

/// Builds the router for `--metrics-listen`. It needs no token, and its metrics count all traffic, whatever its labels.
pub fn operators_router(services: Arc<Services>) -> Router {
    let all = async |app: App| app.delivery.metrics(None).await;
    Router::new()
        .route(METRICS_ROUTE, get(all))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .with_state(services)
}

/// Read the metrics
///
/// This needs the role `admin`. The metrics count only the traffic whose labels the caller passes.
#[utoipa::path(get, path = "/metrics", tag = "Operations", responses((status = OK, description = "In Prometheus's text format", content(("text/plain")))))]
async fn metrics(app: App, caller: Caller) -> Result<Content> {
    app.delivery.metrics(Some(&caller)).await
}

#[derive(Serialize, ToSchema)]
struct Health {
    #[schema(examples("ok"))]
    status: &'static str,
}

/// Check that the process is alive
#[utoipa::path(get, path = "/healthz", tag = "Operations", responses((status = OK, description = "Alive", body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Check that the gateway can take requests
#[utoipa::path(get, path = "/readyz", tag = "Operations",
    responses((status = OK, description = "The database takes writes, and the registry is loaded", body = Health)))]
async fn readiness(app: App) -> Result<Json<Health>> {
    let timed_out =
        |_| Error::new(ErrorKind::Unavailable, "the database does not answer, or the gateway is catching up with it");
    let check = async {
        app.replica.store.check_writable().await?;
        app.replica.store.check_key().await?;
        app.replica.fresh().await
    };
    tokio::time::timeout(READINESS_TIMEOUT, check).await.map_err(timed_out)??;
    Ok(health().await)
}
