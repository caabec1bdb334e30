//! Publishing.

use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::body::Unread;
use super::extract::{Caller, Query};
use super::openapi::EntryId;
use super::{App, Routes};
use crate::model::{Error, Id, Result, parse_time};
use crate::pipeline::Publication;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(publish))
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    /// Each comes to consumers as `eventid`.
    ids: Vec<Id>,
}

/// Publish an event
///
/// One RDF document is one event. A body of another type is an opaque payload, which only subscriptions without a
/// query get. Records (JSON, XML, CSV) are refused by this version.
#[utoipa::path(post, path = "/v1/data-sources/{id}/events", tag = "Data sources",
    params(
        EntryId,
        ("time" = Option<String>, Query, format = DateTime, description = "When it happened; by default, now"),
        ("priority" = Option<u8>, Query, minimum = 0, maximum = 9, description = "9 is delivered first; by default 4"),
        ("lifetime" = Option<String>, Query, format = Duration, description = "It is never delivered later than this after `time`"),
    ),
    request_body(content(
        (String = "text/turtle", example = "<urn:example:convoy1> a <http://example.org/Convoy> ."),
        (String = "application/n-triples"), (String = "application/rdf+xml"), (Object = "application/ld+json"),
        ("application/octet-stream"),
    )),
    responses((status = ACCEPTED, description = "The event and all its notifications are durably committed", body = Accepted)))]
async fn publish(
    app: App,
    Extension(caller): Caller,
    id: Id,
    query: Query,
    headers: HeaderMap,
    body: Unread,
) -> Result<(StatusCode, Json<Accepted>)> {
    let admitted = app.pipeline.admit(caller, id).await?;
    // Ignoring these would lose what the publisher meant by them.
    if let Some(name) = ["idempotency-key", "ce-specversion"].into_iter().find(|name| headers.contains_key(*name)) {
        return Err(Error::invalid(format!("the header `{name}` is not supported by this version")));
    }
    let publication = Publication {
        time: query.read("time", parse_time)?,
        priority: query.get("priority")?.unwrap_or_default(),
        lifetime: query.get("lifetime")?,
        content: body.content().await?,
    };
    Ok((StatusCode::ACCEPTED, Json(Accepted { ids: app.pipeline.publish(admitted, publication).await? })))
}
