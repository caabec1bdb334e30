//! Routes for federation: those with which an administrator manages this node, and those that peer gateways call.

use axum::Json;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::EntryId;
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::broker::federation::{Import, Imported, Node, Parcel, PeerMessage, Pull, Receipt};
use crate::model::{Content, Error, Id, Result};

pub fn routes() -> Routes {
    [routes!(get_node, put_node), routes!(import), routes!(take_parcel), routes!(pull_parcel), routes!(get_document)]
        .into_iter()
        .fold(Routes::new(), Routes::routes)
}

impl IntoResponse for PeerMessage {
    fn into_response(self) -> Response {
        (self.is_gzipped.then_some([(CONTENT_ENCODING, "gzip")]), [(CONTENT_TYPE, "application/json")], self.body)
            .into_response()
    }
}

/// Read this gateway's node id, location and status among its peers
#[utoipa::path(get, path = "/v1/admin/node", tag = "Peers", responses((status = OK, description = "This gateway", body = Node)))]
async fn get_node(app: App, caller: Caller) -> Result<Json<Node>> {
    app.federation.node(&caller).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NodeChange {
    /// The node id. Only the `--node-id` option changes it.
    #[schema(read_only)]
    id: Option<Id>,
    /// Where the gateway is, as a place. If it is left out, the gateway has no location.
    location: Option<Value>,
    #[serde(default, rename = "peers_behind")]
    #[schema(read_only)]
    _peers_behind: Vec<Id>,
}

/// Set this gateway's location
#[utoipa::path(put, path = "/v1/admin/node", tag = "Peers", request_body = NodeChange,
    responses((status = OK, description = "This gateway", body = Node)))]
async fn put_node(app: App, caller: Caller, body: UnreadBody) -> Result<Json<Node>> {
    let NodeChange { id, location, .. } = body.json().await?;
    if id.is_some_and(|id| id != app.delivery.settings.node) {
        return Err(Error::invalid("`id` is read-only; start the gateway with --node-id"));
    }
    app.federation.set_location(&caller, location.as_ref()).await.map(Json)
}

/// Import a peer's knowledge document or vocabulary
///
/// The imported document or vocabulary replaces any local one with the same id.
#[utoipa::path(post, path = "/v1/admin/peers/{id}/import", tag = "Peers", params(EntryId), request_body = Import,
    responses((status = OK,
        description = "The same response as to a `PUT` of the document or vocabulary", body = Object)))]
async fn import(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<Imported>> {
    let fields: Map<String, Value> = body.json().await?;
    let wanted = serde_json::from_value(fields.into()).map_err(|_| needs_one_document())?;
    app.federation.import(&caller, &id, wanted).await.map(Json)
}

fn needs_one_document() -> Error {
    Error::invalid("give either `knowledge` or `vocabulary`, with an id")
}

/// Send a parcel to this gateway
///
/// A parcel is one message between peers. The caller is a gateway with the role `peer`, and `id` is this gateway's node
/// id.
#[utoipa::path(post, path = "/v1/peers/{id}/parcels", tag = "Peers", params(EntryId), request_body = Parcel,
    responses((status = OK,
        description = "The receipt. Everything that was accepted is durably committed", body = Receipt)))]
async fn take_parcel(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<PeerMessage> {
    let link = app.federation.admit(&caller, &id).await?;
    let body = body.peer_message().await?;
    app.federation.answer_parcel(&link, PeerMessage::decode(&body.bytes)?).await
}

/// Wait for a parcel
///
/// A peer that this gateway cannot dial fetches its parcels here. The caller needs the role `peer`.
#[utoipa::path(post, path = "/v1/peers/{id}/pull", tag = "Peers", params(EntryId), request_body = Pull,
    responses((status = OK,
        description = "The next parcel. It is empty if there was nothing to send for a minute", body = Parcel)))]
async fn pull_parcel(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<PeerMessage> {
    let link = app.federation.admit(&caller, &id).await?;
    let pull = PeerMessage::decode(&body.peer_message().await?.bytes)?;
    app.federation.answer_pull(&link, &caller, pull).await
}

/// Fetch a knowledge document or a vocabulary
///
/// A gateway with the role `peer` calls this when its administrator imports the document or vocabulary.
#[utoipa::path(get, path = "/v1/peers/{id}/documents", tag = "Peers",
    params(EntryId, ("knowledge" = Option<Id>, Query), ("vocabulary" = Option<Id>, Query)),
    responses((status = OK, description = "The document or vocabulary, as it was written", content(("*/*")))))]
async fn get_document(app: App, caller: Caller, id: Id, query: Query) -> Result<Content> {
    let link = app.federation.admit(&caller, &id).await?;
    let wanted = match (query.get("knowledge")?, query.get("vocabulary")?) {
        (Some(id), None) => Import::Knowledge(id),
        (None, Some(id)) => Import::Vocabulary(id),
        _ => return Err(needs_one_document()),
    };
    app.federation.export_document(&link, &caller, wanted).await
}
