//! Routes with which a consumer takes notifications from its queue: pull, stream and acknowledge.

use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tower_http::compression::CompressionLayer;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, MAX_PAGE_SIZE};
use super::openapi::EntryId;
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::broker::delivery::{CloudEvent, PullParameters};
use crate::model::{Error, Id, NotificationId, Period, Result};

/// How long a client of server-sent events is told to wait before it reconnects.
const RECONNECT_DELAY: Duration = Duration::from_millis(200);
const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const MAX_LEASE: Duration = Duration::from_secs(24 * 3600);
const MAX_WAIT: Duration = Duration::from_secs(300);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(pull))
        .layer(CompressionLayer::new())
        .routes(routes!(acknowledge))
        .routes(routes!(stream))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PullRequest {
    /// The maximum number of notifications to take; by default 100. Fewer are returned if they are large.
    #[schema(minimum = 1, maximum = 1000)]
    max: Option<i64>,
    /// How long to wait while the queue is empty, up to five minutes; by default not at all.
    wait: Option<Period>,
    /// How long the notifications are hidden from other pulls, up to a day; by default 30 seconds.
    lease: Option<Period>,
}

#[derive(Serialize, ToSchema)]
struct Pulled {
    items: Vec<CloudEvent>,
}

/// Converts an optional period, and refuses one that is longer than `max_length`.
fn bounded_duration(field: &str, period: Option<Period>, max_length: Duration) -> Result<Option<Duration>> {
    match period.map(Period::length).transpose().map_err(|error| error.in_field(field))? {
        Some(length) if length > max_length => {
            Err(Error::invalid(format!("`{field}` may be at most PT{}S", max_length.as_secs())))
        }
        length => Ok(length),
    }
}

/// Take notifications from the queue
///
/// A notification that is not acknowledged within its lease is delivered again.
#[utoipa::path(post, path = "/v1/consumers/{id}/pull", tag = "Consumers", params(EntryId), request_body = PullRequest,
    responses((status = OK,
        description = "The notifications, by priority and then in the order of publication", body = Pulled)))]
async fn pull(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<Pulled>> {
    let PullRequest { max, wait, lease } = body.json().await?;
    let count = usize::try_from(max.unwrap_or(100)).ok().filter(|count| (1..=MAX_PAGE_SIZE).contains(count));
    let pull = PullParameters {
        max_count: count.ok_or_else(|| Error::invalid(format!("`max` must be from 1 to {MAX_PAGE_SIZE}")))?,
        wait: bounded_duration("wait", wait, MAX_WAIT)?.unwrap_or_default(),
        lease: bounded_duration("lease", lease, MAX_LEASE)?.unwrap_or(DEFAULT_LEASE),
    };
    Ok(Json(Pulled { items: app.delivery.pull(&caller, &id, pull).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acknowledgement {
    /// The `id` of each notification.
    #[schema(value_type = Vec<String>)]
    ids: Vec<NotificationId>,
}

#[derive(Serialize, ToSchema)]
struct Acknowledged {
    /// How many of the notifications were still in the queue.
    acknowledged: u64,
}

/// Acknowledge notifications
///
/// Acknowledged notifications leave the queue for good. Acknowledging a dead letter discards it.
#[utoipa::path(post, path = "/v1/consumers/{id}/ack", tag = "Consumers", params(EntryId), request_body = Acknowledgement,
    responses((status = OK, description = "Acknowledged. Acknowledging twice is not an error", body = Acknowledged)))]
async fn acknowledge(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<Acknowledged>> {
    let Acknowledgement { ids } = body.json().await?;
    Ok(Json(Acknowledged { acknowledged: app.delivery.acknowledge(&caller, &id, &ids).await? }))
}

/// Take notifications as server-sent events
///
/// Each event has a notification as its `data`, and the notification's `id`. A stream ends after a minute or 10,000
/// notifications. Reconnecting with `Last-Event-ID` acknowledges that notification and all that the stream sent before
/// it.
#[utoipa::path(get, path = "/v1/consumers/{id}/stream", tag = "Consumers",
    params(EntryId, ("Last-Event-ID" = Option<String>, Header, description = "The `id` of the last notification that was received")),
    responses((status = OK,
        description = "The queued notifications, in order. This stream replaces any earlier one",
        content(("text/event-stream")))))]
async fn stream(app: App, caller: Caller, id: Id, headers: HeaderMap) -> Result<Response> {
    let last = headers.get("last-event-id").map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned());
    let last = last
        .filter(|id| !id.is_empty())
        .map(NotificationId::try_from)
        .transpose()
        .map_err(|error| error.in_field("Last-Event-ID"))?;
    let batches = stream::unfold(app.delivery.stream(&caller, &id, last.as_ref()).await?, async |mut queue| {
        Some((queue.next().await?, queue))
    });
    // In JSON, a line break can only be white space between tokens, so it is safe to replace it.
    let event = |envelope: CloudEvent| {
        serde_json::to_string(&envelope)
            .map(|json| Event::default().id(envelope.id).data(json.replace(['\r', '\n'], " ")))
    };
    let events =
        stream::iter([Ok(Event::default().retry(RECONNECT_DELAY))]).chain(batches.flat_map(stream::iter).map(event));
    // Nginx would otherwise hold the events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}
