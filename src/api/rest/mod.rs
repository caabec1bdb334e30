//! The REST API: each handler turns a request into one call, and its result into a reply.
//!
//! Routes and the OpenAPI document come from the same annotations, and [`gate`] enforces what the
//! document says of tokens and query parameters, so a handler cannot forget either.

mod audit;
mod body;
mod discovery;
mod endpoints;
mod entries;
mod events;
mod explain;
mod extract;
mod gate;
mod health;
mod history;
mod knowledge;
mod labels;
mod load;
mod logging;
mod openapi;
mod peers;
mod principals;
mod problem;
mod properties;
mod queues;
mod reply;
mod routes;
mod sparql;
mod subscriptions;
mod vocabularies;

use std::sync::Arc;

use axum::{Router, middleware};
pub use body::{SMALL, Unread};
pub use events::cloud_event;
pub use extract::authorization;
pub use gate::audited;
pub use health::operators_router;
pub use load::{LoadLimiter, Reservation};
pub use problem::{status_of, told};
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::api::auth::Authenticator;
use crate::broker::delivery::Delivery;
use crate::broker::federation::Federation;
use crate::broker::ingest::Ingest;
use crate::broker::query::QueryService;
use crate::broker::registry::Registry;
use crate::broker::replica::Replica;

/// What handlers call.
pub struct Services {
    pub identities: Authenticator,
    pub replica: Arc<Replica>,
    pub registry: Arc<Registry>,
    pub queries: QueryService,
    pub ingest: Arc<Ingest>,
    pub federation: Arc<Federation>,
    pub delivery: Arc<Delivery>,
    pub load: Arc<LoadLimiter>,
}

type App = axum::extract::State<Arc<Services>>;
type Routes = OpenApiRouter<Arc<Services>>;

/// `beside` are routes that check their callers themselves.
pub fn router(services: Arc<Services>, beside: Router<Arc<Services>>) -> Router {
    let (routes, document) = Routes::with_openapi(openapi::outline())
        .merge(knowledge::routes())
        .merge(entries::routes())
        .merge(vocabularies::routes())
        .merge(discovery::routes())
        .merge(properties::routes())
        .merge(routes::routes())
        .merge(sparql::routes())
        .merge(events::routes())
        .merge(subscriptions::routes())
        .merge(explain::routes())
        .merge(history::routes())
        .merge(queues::routes())
        .merge(endpoints::routes())
        .merge(principals::routes())
        .merge(peers::routes())
        .merge(audit::routes())
        .merge(labels::routes())
        .merge(health::routes())
        .split_for_parts();
    let document = openapi::completed(document);
    let gate = Arc::new(gate::Gate::new(&document, Arc::clone(&services)));
    // The page's validator badge would be fetched from the internet.
    let docs = SwaggerUi::new("/docs").url("/openapi.json", document).config(Config::default().validator_url("none"));
    routes
        .route_layer(middleware::from_fn_with_state(gate, gate::check))
        .merge(beside)
        .with_state(services)
        .merge(docs)
        .layer(middleware::from_fn(load::keep_reservation))
        .layer(CatchPanicLayer::custom(problem::of_panic))
        .layer(middleware::from_fn(problem::explain_bare_errors))
        .layer(middleware::from_fn(logging::log_request))
}
