//! What a load balancer or a supervisor asks.

use std::time::Duration;

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{App, Routes};
use crate::model::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(3);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness))
}

#[derive(Serialize, ToSchema)]
struct Health {
    #[schema(examples("ok"))]
    status: &'static str,
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "Operations", responses((status = OK, description = "Alive", body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether it can take requests
#[utoipa::path(get, path = "/readyz", tag = "Operations",
    responses((status = OK, description = "The database answers, and the registry is loaded", body = Health)))]
async fn readiness(app: App) -> Result<Json<Health>> {
    let late =
        |_| Error::new(ErrorKind::Unavailable, "the database does not answer, or the gateway is catching up with it");
    tokio::time::timeout(PATIENCE, app.replica.fresh()).await.map_err(late)??;
    Ok(health().await)
}
