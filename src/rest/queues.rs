//! A consumer's queue: pulling, acknowledging, and dead letters.

use std::time::Duration;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::body::Unread;
use super::extract::{Caller, LARGEST_PAGE, Query};
use super::openapi::{EntryId, Paging};
use super::{App, Routes};
use crate::delivery::{Envelope, Pull};
use crate::model::{self, Error, Id, NotificationId, Period, Position, Result};
use crate::registry::Page;

const USUAL_LEASE: Duration = Duration::from_secs(30);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 3600);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(pull))
        .routes(routes!(acknowledge))
        .routes(routes!(list_dead_letters))
        .routes(routes!(replay))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PullRequest {
    /// The most notifications to take; by default 100. Fewer come if they are large.
    #[schema(minimum = 1, maximum = 1000)]
    max: Option<i64>,
    /// How long to wait while the queue is empty, up to five minutes; by default not at all.
    wait: Option<Period>,
    /// How long they are kept from other pulls, up to a day; by default 30 seconds.
    lease: Option<Period>,
}

#[derive(Serialize, ToSchema)]
struct Pulled {
    items: Vec<Envelope>,
}

fn duration(field: &str, period: Option<Period>, longest: Duration) -> Result<Option<Duration>> {
    match period.map(Period::length).transpose().map_err(|error| error.in_field(field))? {
        Some(length) if length > longest => {
            Err(Error::invalid(format!("`{field}` may be at most PT{}S", longest.as_secs())))
        }
        length => Ok(length),
    }
}

/// Take notifications from the queue
///
/// What is not acknowledged within its lease comes again.
#[utoipa::path(post, path = "/v1/consumers/{id}/pull", tag = "Consumers", params(EntryId), request_body = PullRequest,
    responses((status = OK, description = "By priority, and then in the order of publication", body = Pulled)))]
async fn pull(app: App, caller: Caller, id: Id, body: Unread) -> Result<Json<Pulled>> {
    let PullRequest { max, wait, lease } = body.json(&[]).await?;
    let most = usize::try_from(max.unwrap_or(100)).ok().filter(|most| (1..=LARGEST_PAGE).contains(most));
    let pull = Pull {
        most: most.ok_or_else(|| Error::invalid(format!("`max` must be from 1 to {LARGEST_PAGE}")))?,
        wait: duration("wait", wait, LONGEST_WAIT)?.unwrap_or_default(),
        lease: duration("lease", lease, LONGEST_LEASE)?.unwrap_or(USUAL_LEASE),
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
    /// How many of them were still in the queue.
    acknowledged: u64,
}

/// Acknowledge notifications
///
/// They leave the queue for good. This also discards dead letters.
#[utoipa::path(post, path = "/v1/consumers/{id}/ack", tag = "Consumers", params(EntryId), request_body = Acknowledgement,
    responses((status = OK, description = "Acknowledged; doing it twice is no error", body = Acknowledged)))]
async fn acknowledge(app: App, caller: Caller, id: Id, body: Unread) -> Result<Json<Acknowledged>> {
    let Acknowledgement { ids } = body.json(&[]).await?;
    Ok(Json(Acknowledged { acknowledged: app.delivery.acknowledge(&caller, &id, &ids).await? }))
}

/// A notification that is set aside.
#[derive(Serialize, ToSchema)]
struct DeadLetter {
    id: String,
    eventid: Id,
    subscription: Option<Id>,
    reason: String,
    #[schema(format = DateTime)]
    failed: String,
    attempts: u32,
    /// False if the subscription could not be evaluated, so that it is not known whether the event matches.
    replayable: bool,
}

impl From<&model::DeadLetter> for DeadLetter {
    fn from(letter: &model::DeadLetter) -> Self {
        Self {
            id: letter.id.to_string(),
            eventid: letter.id.event.clone(),
            subscription: letter.bearing.subscription.as_ref().map(|(id, _)| id.clone()),
            reason: letter.reason.clone(),
            failed: letter.failed.to_string(),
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
    let (letters, next) = app.delivery.dead_letters(&caller, &id, after, query.limit()?).await?;
    Ok(Json(Page {
        items: letters.iter().map(|letter| (&**letter).into()).collect(),
        next: next.map(|next| next.0.to_string()),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Replay {
    /// By default all.
    #[schema(value_type = Option<Vec<String>>)]
    ids: Option<Vec<NotificationId>>,
}

#[derive(Serialize, ToSchema)]
struct Replayed {
    replayed: u64,
}

/// Queue dead letters again
#[utoipa::path(post, path = "/v1/consumers/{id}/replay", tag = "Consumers", params(EntryId), request_body = Replay,
    responses((status = OK, description = "They keep their ids, and their place in the order", body = Replayed)))]
async fn replay(app: App, caller: Caller, id: Id, body: Unread) -> Result<Json<Replayed>> {
    let Replay { ids } = body.json(&[]).await?;
    Ok(Json(Replayed { replayed: app.delivery.replay(&caller, &id, ids.as_deref()).await? }))
}
