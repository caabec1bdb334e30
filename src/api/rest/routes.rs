//! The list of the registry's routes: which source's events would reach which consumer, through which subscription.

use axum::Json;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::{OwnerFilter, Paging};
use super::{App, Routes};
use crate::broker::registry::Page;
use crate::engine::routing::{Route, RouteQuery};
use crate::model::{Id, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_routes))
}

/// List routes
///
/// A caller sees the routes whose source, subscription or consumer they own, and `admin` sees all routes. Either must
/// pass the labels of all of a route's entries. A page may be short, or empty, and still have a `next`.
#[utoipa::path(get, path = "/v1/routes", tag = "Registry",
    params(Paging, OwnerFilter, ("subscription" = Option<Id>, Query), ("source" = Option<Id>, Query), ("consumer" = Option<Id>, Query)),
    responses((status = OK, description = "One page, by subscription, source and consumer", body = Page<Route>)))]
async fn list_routes(app: App, caller: Caller, query: Query) -> Result<Json<Page<Route>>> {
    let wanted = RouteQuery {
        subscription: query.get("subscription")?,
        source: query.get("source")?,
        consumer: query.get("consumer")?,
        owner: query.get("owner")?,
        after: query.cursor()?,
        includes_all_owners: false,
        limit: query.limit()?,
    };
    app.queries.routes(&caller, wanted).await.map(Json)
}
