//! Routes for querying and reading past events.

use axum::Json;
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION};
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::{EntryId, Paging};
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::broker::delivery::CloudEvent;
use crate::broker::query::{EventPage, EventQuery};
use crate::model::{Attachment, Content, Id, Kind, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(query_events)).routes(routes!(get_event)).routes(routes!(get_payload))
}

/// Query past events, or current records
///
/// Access is decided by the current labels, claims and constraints. A page may be short, or empty, and still have a
/// `next`.
#[utoipa::path(post, path = "/v1/query", tag = "History", params(Paging), request_body = EventQuery,
    responses((status = OK, description = "One page, in the order of the events' times", body = EventPage)))]
async fn query_events(app: App, caller: Caller, query: Query, body: UnreadBody) -> Result<Json<EventPage>> {
    caller.require_role_for(Kind::Subscription)?;
    let mut inquiry: EventQuery = body.json().await?;
    inquiry.cursor = query.cursor()?.or(inquiry.cursor);
    let limit = query.limit_or(inquiry.limit)?;
    app.queries.find_events(&caller, inquiry, limit).await.map(Json)
}

/// Read one event
///
/// The event's publisher may also read it, without the role `subscriber`.
#[utoipa::path(get, path = "/v1/events/{id}", tag = "History",
    params(EntryId, ("consumer" = Option<Id>, Query,
        description = "One of the caller's consumers, against which constraints are checked")),
    responses((status = OK, description = "The event, in the form of a notification", body = CloudEvent)))]
async fn get_event(app: App, caller: Caller, id: Id, query: Query) -> Result<Json<CloudEvent>> {
    app.queries.fetch_event(&caller, &id, query.get("consumer")?.as_ref()).await.map(Json)
}

/// Fetch an information object's payload
///
/// A notification's `payloadurl` points here. If `consumer` names a consumer that was sent the event, the role
/// `consumer` is enough.
#[utoipa::path(get, path = "/v1/events/{id}/payload", tag = "History",
    params(EntryId, ("consumer" = Option<Id>, Query,
        description = "One of the caller's consumers, against which constraints are checked")),
    responses((status = OK,
        description = "The payload, with the media type that it was published with",
        content_type = "application/octet-stream")))]
async fn get_payload(app: App, caller: Caller, id: Id, query: Query) -> Result<Response> {
    let Attachment { media_type, name, bytes, .. } =
        app.queries.fetch_payload(&caller, &id, query.get("consumer")?.as_ref()).await?;
    let named = name.map(|name| format!("; filename*=UTF-8''{}", utf8_percent_encode(&name, NON_ALPHANUMERIC)));
    let headers = [
        (CONTENT_DISPOSITION, format!("attachment{}", named.unwrap_or_default())),
        (CACHE_CONTROL, "no-store".to_owned()),
    ];
    Ok((headers, Content::new(media_type, bytes.unwrap_or_default())).into_response())
}
