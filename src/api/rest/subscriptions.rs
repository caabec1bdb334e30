//! Routes that renew, pause and resume a subscription.

use axum::response::Response;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::Caller;
use super::openapi::{EntryId, Preconditions};
use super::{App, Routes, reply};
use crate::api::http::UnreadBody;
use crate::api::http::json::EmptyBody;
use crate::broker::registry::Target;
use crate::model::forms::SubscriptionForm;
use crate::model::{Kind, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(renew)).routes(routes!(pause)).routes(routes!(resume))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Renewal {
    /// An RFC 3339 time, an ISO 8601 duration from now, or null for no end.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required, examples("PT1H"))]
    expires: Option<String>,
}

/// Renew a subscription
///
/// Sets a new expiry. A subscription that has expired becomes active again, but events that were published while it was
/// expired are not delivered.
#[utoipa::path(post, path = "/v1/subscriptions/{id}/renew", tag = "Subscriptions", params(EntryId, Preconditions), request_body = Renewal,
    responses((status = OK, description = "Renewed", body = SubscriptionForm)))]
async fn renew(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
    let Renewal { expires } = body.json().await?;
    Ok(reply::resource(&app, Kind::Subscription, app.registry.renew_subscription(&caller, &target, expires).await?))
}

/// Pause a subscription
///
/// Events that are published during the pause are not delivered. Notifications that are already queued still are.
#[utoipa::path(post, path = "/v1/subscriptions/{id}/pause", tag = "Subscriptions", params(EntryId, Preconditions),
    responses((status = OK, description = "Paused", body = SubscriptionForm)))]
async fn pause(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
    let EmptyBody {} = body.json().await?;
    Ok(reply::resource(&app, Kind::Subscription, app.registry.set_paused(&caller, &target, true).await?))
}

/// Resume a subscription
#[utoipa::path(post, path = "/v1/subscriptions/{id}/resume", tag = "Subscriptions", params(EntryId, Preconditions),
    responses((status = OK, description = "Resumed", body = SubscriptionForm)))]
async fn resume(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
    let EmptyBody {} = body.json().await?;
    Ok(reply::resource(&app, Kind::Subscription, app.registry.set_paused(&caller, &target, false).await?))
}
