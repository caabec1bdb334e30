//! Routes for finding things out: similar vocabularies, fuzzy terms for a field, and the demand on a data source.

use axum::Json;
use utoipa_axum::routes;

use super::extract::{Caller, LastPathParameter, Query};
use super::openapi::{EntryId, Paging};
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::broker::query::{LookupRequest, LookupResult, MinedTerms, MiningRequest};
use crate::broker::registry::Page;
use crate::engine::routing::Demand;
use crate::model::{Id, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(look_up)).routes(routes!(mine_terms)).routes(routes!(list_demand))
}

/// Find similar vocabularies
///
/// Any token may call this. A standing lookup needs the role `consumer`.
#[utoipa::path(post, path = "/v1/lookup", tag = "Vocabularies", request_body = LookupRequest,
    responses((status = OK,
        description = "The data vocabularies that resemble the one described", body = LookupResult)))]
async fn look_up(app: App, caller: Caller, body: UnreadBody) -> Result<Json<LookupResult>> {
    app.queries.look_up_vocabularies(&caller, body.json().await?).await.map(Json)
}

/// Propose a field's fuzzy terms
///
/// The terms are derived from the past events and the subscriptions that the caller may see. Nothing is stored.
#[utoipa::path(post, path = "/v1/admin/vocabularies/{id}/terms/{field}/mine", tag = "Vocabularies",
    params(EntryId, ("field" = String, Path, description = "The path of a numeric field")), request_body = MiningRequest,
    responses((status = OK, description = "One trapezoid for each cluster", body = MinedTerms)))]
async fn mine_terms(
    app: App,
    caller: Caller,
    id: Id,
    LastPathParameter(field): LastPathParameter,
    body: UnreadBody,
) -> Result<Json<MinedTerms>> {
    app.queries.mine_terms(&caller, &id, field, body.json().await?).await.map(Json)
}

/// List the demand on a data source
///
/// Lists what subscriptions want from the source. Its owner and `admin` may call this, and it covers only the routes
/// that they may see. A page may be short, or empty, and still have a `next`.
#[utoipa::path(get, path = "/v1/data-sources/{id}/demand", tag = "Data sources", params(EntryId, Paging),
    responses((status = OK, description = "One page, by subscription", body = Page<Demand>)))]
async fn list_demand(app: App, caller: Caller, id: Id, query: Query) -> Result<Json<Page<Demand>>> {
    app.queries.demand(&caller, id, query.cursor()?, query.limit()?).await.map(Json)
}
