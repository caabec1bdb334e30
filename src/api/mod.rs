//! The gateway's HTTP interface. It turns requests into calls of the broker, and results into responses.
//!
//! | Module | What it holds |
//! |---|---|
//! | [`rest`] | The REST routes and their OpenAPI document |
//! | [`soap`] | WS-Notification and the INFOD operations, and their WSDL |
//! | [`console`] | The static files of the web console |
//! | [`http`] | What those share: state, body reading, load shedding, logging, errors as responses |
//! | [`auth`] | Finding out who is calling, from a token, a password or a key |
//!
//! `rest`, `soap` and `console` do not import each other. This layer establishes who the caller is; the broker decides
//! what they may see and do.
//!
//! Handlers run concurrently on the async runtime, and share one [`Services`] behind an `Arc`.

mod auth;
mod console;
mod http;
mod loopback;
mod rest;
mod soap;

use std::sync::Arc;

use axum::{Router, middleware};

pub use self::auth::Authenticator;
pub use self::http::{LoadLimiter, Services};
pub use self::rest::operators_router;
pub use self::soap::DemandSubscriber;

/// Builds the router for the gateway's main listener: REST, SOAP and the console, inside the middleware that they
/// share.
pub fn router(services: Arc<Services>) -> Router {
    rest::routes(&services)
        .merge(soap::routes())
        .merge(console::routes())
        .with_state(services)
        .layer(middleware::from_fn(http::frame_request))
}
