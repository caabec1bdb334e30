//! Routes for operating a consumer's endpoint: queue status, delivery attempts, ping, secret rotation and dead letters.

use axum::Json;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::{EntryId, Paging, Preconditions};
use super::{App, Routes, reply};
use crate::api::http::UnreadBody;
use crate::api::http::json::EmptyBody;
use crate::broker::delivery::{CursorPage, QueueStatus};
use crate::broker::queues::DeadLetterSelection;
use crate::broker::registry::{Page, RotatedSecret, Target};
use crate::model::{self, Attempt, Error, Id, NotificationId, Period, Position, Result, Timestamp, parse_time};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(queue_status))
        .routes(routes!(enable))
        .routes(routes!(list_attempts))
        .routes(routes!(ping))
        .routes(routes!(rotate_secret))
        .routes(routes!(list_dead_letters))
        .routes(routes!(replay))
}

/// Read the queue's status
#[utoipa::path(get, path = "/v1/consumers/{id}/queue", tag = "Consumers", params(EntryId),
    responses((status = OK, description = "The queue's state, backlog and last error", body = QueueStatus)))]
async fn queue_status(app: App, caller: Caller, id: Id) -> Result<Json<QueueStatus>> {
    app.delivery.queue_status(&caller, &id).await.map(Json)
}

/// Retry the endpoint now
///
/// This ends the queue's backoff, and enables an endpoint that was disabled because it answered 410.
#[utoipa::path(post, path = "/v1/consumers/{id}/enable", tag = "Consumers", params(EntryId),
    responses((status = OK, description = "The queue's status after the change", body = QueueStatus)))]
async fn enable(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<QueueStatus>> {
    let EmptyBody {} = body.json().await?;
    app.delivery.enable(&caller, &id).await.map(Json)
}

/// List delivery attempts
///
/// An attempt is one request to the endpoint. At least the last 100 that failed and the last 100 that succeeded are
/// kept.
#[utoipa::path(get, path = "/v1/consumers/{id}/attempts", tag = "Consumers", params(EntryId, Paging),
    responses((status = OK, description = "One page, the newest first", body = Page<Attempt>)))]
async fn list_attempts(app: App, caller: Caller, id: Id, query: Query) -> Result<Json<Page<Attempt>>> {
    let CursorPage { items, next } = app.delivery.attempts(&caller, &id, query.cursor()?, query.limit()?).await?;
    Ok(Json(Page { items, next: next.map(|number| number.to_string()) }))
}

/// Send a test message to the endpoint
///
/// The message has the type `infod.ping`. It is signed like a notification, and bypasses the queue.
#[utoipa::path(post, path = "/v1/consumers/{id}/ping", tag = "Consumers", params(EntryId),
    responses((status = OK, description = "The attempt, whether it succeeded or failed", body = Attempt)))]
async fn ping(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<Attempt>> {
    let EmptyBody {} = body.json().await?;
    app.delivery.ping(&caller, &id).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rotation {
    /// The new secret. By default, one is generated.
    secret: Option<String>,
    /// How long requests are also signed with the old secret; by default a day.
    overlap: Option<Period>,
}

/// Rotate the signing secret
#[utoipa::path(post, path = "/v1/consumers/{id}/rotate-secret", tag = "Consumers", params(EntryId, Preconditions), request_body = Rotation,
    responses((status = OK, description = "The new secret", body = RotatedSecret)))]
async fn rotate_secret(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
    let Rotation { secret, overlap } = body.json().await?;
    app.registry.rotate_secret(&caller, &target, secret, overlap).await.map(reply::versioned)
}

/// A notification that the gateway has given up on.
#[derive(Serialize, ToSchema)]
struct DeadLetter {
    id: String,
    eventid: Id,
    subscription: Option<Id>,
    reason: String,
    #[schema(value_type = String, format = DateTime)]
    queued: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    failed: Timestamp,
    attempts: u32,
    /// False if the subscription could not be evaluated, so that it is not known whether the event matches.
    replayable: bool,
}

impl From<&model::DeadLetter> for DeadLetter {
    fn from(letter: &model::DeadLetter) -> Self {
        Self {
            id: letter.id.to_string(),
            eventid: letter.id.event.clone(),
            subscription: letter.attributes.subscription.as_ref().map(|(id, _)| id.clone()),
            reason: letter.reason.clone(),
            queued: letter.queued,
            failed: letter.failed,
            attempts: letter.attempts,
            replayable: letter.replayable,
        }
    }
}

/// List dead letters
#[utoipa::path(get, path = "/v1/consumers/{id}/dead-letters", tag = "Consumers", params(EntryId, Paging),
    responses((status = OK, description = "One page, in the order of publication", body = Page<DeadLetter>)))]
async fn list_dead_letters(app: App, caller: Caller, id: Id, query: Query) -> Result<Json<Page<DeadLetter>>> {
    let after = Position(query.cursor()?.unwrap_or(0));
    let CursorPage { items: letters, next } = app.delivery.dead_letters(&caller, &id, after, query.limit()?).await?;
    let items = letters.iter().map(|letter| (&**letter).into()).collect();
    Ok(Json(Page { items, next: next.map(|next| next.to_string()) }))
}

/// Selects the dead letters to queue again. Every condition that is given must hold, so `{}` selects them all.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Replay {
    #[schema(value_type = Option<Vec<String>>)]
    ids: Option<Vec<NotificationId>>,
    /// Only dead letters whose `queued` time is this or later.
    #[schema(format = DateTime)]
    since: Option<String>,
    /// Only dead letters whose `queued` time is this or earlier.
    #[schema(format = DateTime)]
    until: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Replayed {
    replayed: u64,
}

/// Queue dead letters again
///
/// If any are queued, this also ends the queue's backoff and enables a disabled endpoint.
#[utoipa::path(post, path = "/v1/consumers/{id}/replay", tag = "Consumers", params(EntryId), request_body = Replay,
    responses((status = OK,
        description = "How many were queued again. They keep their ids and their place in the order",
        body = Replayed)))]
async fn replay(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<Replayed>> {
    let Replay { ids, since, until } = body.json().await?;
    let time = |field, text: Option<String>| {
        text.as_deref().map(parse_time).transpose().map_err(|error| error.in_field(field))
    };
    let queued = time("since", since)?.unwrap_or(Timestamp::MIN)..=time("until", until)?.unwrap_or(Timestamp::MAX);
    if queued.is_empty() {
        return Err(Error::invalid("`since` is later than `until`"));
    }
    Ok(Json(Replayed {
        replayed: app.delivery.replay_dead_letters(&caller, &id, &DeadLetterSelection { ids, queued }).await?,
    }))
}
