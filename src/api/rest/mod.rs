//! The REST API. Each handler turns a request into one call of the broker, and the result into a response.
//!
//! A file holds the handlers for one subject, and has a `routes` function that lists them. A handler's
//! `#[utoipa::path]` annotation gives both its route and its part of the OpenAPI document. Its doc comment and its
//! function name are published there, as the summary and the `operationId`.
//!
//! The `guard` runs before every handler. It checks the token, and refuses any query parameter that the annotation does
//! not declare, so a handler cannot forget either.
//!
//! Handlers run concurrently, and keep no state of their own.

mod accountability;
mod audit;
mod changes;
mod discovery;
mod endpoints;
mod entries;
mod events;
mod explain;
mod extract;
mod guard;
mod health;
mod history;
mod inputs;
mod knowledge;
mod labels;
mod multipart;
mod openapi;
mod openapi_json;
mod peers;
mod principals;
mod properties;
mod queues;
mod reply;
mod routes;
mod sparql;
mod subscriptions;
mod vocabularies;

use std::sync::{Arc, LazyLock};

use axum::routing::get;
use axum::{Router, middleware};
pub use health::operators_router;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::api::http::Services;
use crate::model::Content;

/// The extractor through which a handler reaches the broker.
type App = axum::extract::State<Arc<Services>>;
type Routes = OpenApiRouter<Arc<Services>>;

/// Builds every REST route behind the guard, and the OpenAPI document with its page at `/docs`.
pub fn routes(services: &Arc<Services>) -> Router<Arc<Services>> {
    let (routes, document) = Routes::with_openapi(openapi::base_document())
        .merge(knowledge::routes())
        .merge(entries::routes())
        .merge(changes::routes())
        .merge(vocabularies::routes())
        .merge(discovery::routes())
        .merge(properties::routes())
        .merge(routes::routes())
        .merge(sparql::routes())
        .merge(events::routes())
        .merge(inputs::routes())
        .merge(subscriptions::routes())
        .merge(explain::routes())
        .merge(history::routes())
        .merge(accountability::routes())
        .merge(queues::routes())
        .merge(endpoints::routes())
        .merge(principals::routes())
        .merge(peers::routes())
        .merge(audit::routes())
        .merge(labels::routes())
        .merge(health::routes())
        .split_for_parts();
    let document = openapi::with_security_and_errors(document);
    let guard = Arc::new(guard::RequestGuard::new(&document, Arc::clone(services)));
    // The page's validator badge would be fetched from the internet.
    let docs = SwaggerUi::new("/docs").config(Config::from("/openapi.json").validator_url("none"));
    let json = Arc::new(LazyLock::new(move || openapi_json::for_generators(&document)));
    routes
        .route_layer(middleware::from_fn_with_state(guard, guard::check_request))
        .route("/openapi.json", get(async move || Content::clone(&json)))
        .merge(docs)
}
