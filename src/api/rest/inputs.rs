//! Routes for operating connections and inputs: testing a connection, an input's status, and its rejected messages.

use std::collections::BTreeSet;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::{EntryId, Paging};
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::api::http::json::EmptyBody;
use crate::broker::connections::ConnectionTest;
use crate::broker::delivery::CursorPage;
use crate::broker::inputs::{InputStatus, Rejection, ReplayedMessages};
use crate::broker::registry::Page;
use crate::model::{Id, Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(test_connection))
        .routes(routes!(input_status))
        .routes(routes!(list_rejected))
        .routes(routes!(replay_rejected))
        .routes(routes!(discard_rejected))
}

/// Test a connection
///
/// The gateway connects to the broker and signs in. It sends no message.
#[utoipa::path(post, path = "/v1/admin/connections/{id}/test", tag = "Connections", params(EntryId),
    responses((status = OK, description = "The outcome, whether it succeeded or failed", body = ConnectionTest)))]
async fn test_connection(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<ConnectionTest>> {
    let EmptyBody {} = body.json().await?;
    app.registry.test_connection(&caller, &id).await.map(Json)
}

/// Read the input's status
#[utoipa::path(get, path = "/v1/data-sources/{id}/input", tag = "Data sources", params(EntryId),
    responses((status = OK, description = "The input's state, lag and last error", body = InputStatus)))]
async fn input_status(app: App, caller: Caller, id: Id) -> Result<Json<InputStatus>> {
    app.inputs.status(&caller, &id).await.map(Json)
}

/// List rejected messages
///
/// These are the messages of the source's input that could not be read. The last 10,000 are kept, up to 64 MiB.
#[utoipa::path(get, path = "/v1/data-sources/{id}/rejected", tag = "Data sources", params(EntryId, Paging),
    responses((status = OK, description = "One page, the oldest first", body = Page<Rejection>)))]
async fn list_rejected(app: App, caller: Caller, id: Id, query: Query) -> Result<Json<Page<Rejection>>> {
    let CursorPage { items, next } =
        app.inputs.rejected(&caller, &id, query.cursor()?.unwrap_or(0), query.limit()?).await?;
    Ok(Json(Page { items, next: next.map(|next| next.to_string()) }))
}

/// Selects rejected messages. `{}` selects them all.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RejectedSelection {
    ids: Option<BTreeSet<i64>>,
}

/// Replay rejected messages
///
/// They are read again by the source as it is now, in their order.
#[utoipa::path(post, path = "/v1/data-sources/{id}/rejected/replay", tag = "Data sources", params(EntryId), request_body = RejectedSelection,
    responses((status = OK, description = "How many were published, and how many were not", body = ReplayedMessages)))]
async fn replay_rejected(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<ReplayedMessages>> {
    let RejectedSelection { ids } = body.json().await?;
    app.inputs.replay_rejected(&caller, &id, ids).await.map(Json)
}

#[derive(Serialize, ToSchema)]
struct Discarded {
    discarded: usize,
}

/// Discard rejected messages
#[utoipa::path(post, path = "/v1/data-sources/{id}/rejected/discard", tag = "Data sources", params(EntryId), request_body = RejectedSelection,
    responses((status = OK, description = "How many were taken off the list", body = Discarded)))]
async fn discard_rejected(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<Discarded>> {
    let RejectedSelection { ids } = body.json().await?;
    Ok(Json(Discarded { discarded: app.inputs.delete_rejected(&caller, &id, ids).await? }))
}
