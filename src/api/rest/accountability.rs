//! Routes that say who has had an event, and that take events back.

use axum::Json;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::{EntryId, Paging};
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::broker::query::{DeliveryLine, DeliveryQuery, EventDeliveries};
use crate::broker::recall::{RecallOutcome, SourceRecall};
use crate::broker::registry::Page;
use crate::model::{Error, Id, Kind, RecallRequest, Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(event_deliveries))
        .routes(routes!(principal_deliveries))
        .routes(routes!(recall_event))
        .routes(routes!(recall_from_source))
}

/// List who has had an event
///
/// It needs the role `auditor` or `admin`, and shows what the caller's claims pass. It includes the composites, matches and
/// copies that were made from the event, and is kept for `--audit-retention`.
#[utoipa::path(get, path = "/v1/events/{id}/deliveries", tag = "History", params(EntryId, Paging),
    responses((status = OK, description = "One page", body = EventDeliveries)))]
async fn event_deliveries(app: App, caller: Caller, id: Id, query: Query) -> Result<Json<EventDeliveries>> {
    app.queries.event_deliveries(&caller, &id, query.cursor()?.unwrap_or_default(), query.limit()?).await.map(Json)
}

/// List what a principal has had
///
/// It needs the role `auditor` or `admin`, and shows what the caller's claims pass. A page may be short, or empty, and still
/// have a `next`. An event that was sent on one page and acknowledged on the next is on both.
#[utoipa::path(get, path = "/v1/deliveries", tag = "History",
    params(
        ("owner" = String, Query, description = "The principal's name"),
        ("since" = Option<String>, Query, description = "An RFC 3339 time, or an ISO 8601 duration before the present"),
        ("until" = Option<String>, Query, description = "It takes the same forms as `since`"),
        Paging,
    ),
    responses((status = OK, description = "One page, the oldest first", body = Page<DeliveryLine>)))]
async fn principal_deliveries(app: App, caller: Caller, query: Query) -> Result<Json<Page<DeliveryLine>>> {
    caller.require_auditor()?;
    let owner = query.get("owner")?.ok_or_else(|| Error::invalid("give the principal's name as ?owner="))?;
    let [since, until, cursor] = ["since", "until", "cursor"].map(|name| query.text(name).map(str::to_owned));
    let wanted = DeliveryQuery { owner, since, until, cursor, limit: query.limit()? };
    app.queries.principal_deliveries(&caller, wanted).await.map(Json)
}

/// Recall an event
///
/// The event, and all that was made from it, leaves the queues, the windows, the history and the current state. Those who
/// may have had it get an `infod.event.recalled`. It is for the event's publisher, or an administrator who passes its label.
/// A second recall notifies nobody twice, unless it adds `erase`.
#[utoipa::path(post, path = "/v1/events/{id}/recall", tag = "History", params(EntryId), request_body = RecallRequest,
    responses((status = OK, description = "Recalled", body = RecallOutcome)))]
async fn recall_event(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<RecallOutcome>> {
    app.recalls.recall_event(&caller, &id, body.json().await?).await.map(Json)
}

/// Recall many events of a source
///
/// Each stored event that meets the conditions is recalled as if by its id.
#[utoipa::path(post, path = "/v1/data-sources/{id}/recall", tag = "History", params(EntryId), request_body = SourceRecall,
    responses((status = OK, description = "Recalled or, in a dry run, counted", body = RecallOutcome)))]
async fn recall_from_source(app: App, caller: Caller, id: Id, body: UnreadBody) -> Result<Json<RecallOutcome>> {
    caller.require_role_for(Kind::Source)?;
    app.recalls.recall_from_source(&caller, &id, body.json().await?).await.map(Json)
}
