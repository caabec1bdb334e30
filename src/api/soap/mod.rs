//! The SOAP API: WS-BaseNotification, WS-BrokeredNotification and the INFOD operations, in SOAP 1.1 and 1.2.
//!
//! `dispatch` opens the envelope, authenticates the caller, and looks the Body's element up in the table in
//! `operations`. The element chooses the operation, because clients send actions that are standard, wrong or empty. The
//! operation gets a `Call`, makes the same call of the broker as REST would, and returns XML or a `Fault`. The WSDL is
//! written from the same table, so neither can have an operation that the other lacks.
//!
//! Requests run concurrently, and keep no state here. The [`DemandSubscriber`] is the one part that runs in the
//! background: it sends requests to publishers.

mod address;
mod blocking;
mod call;
mod demand;
mod dispatch;
mod element;
mod entries;
mod envelope;
mod fault;
mod fault_names;
mod filters;
mod instances;
mod metadata;
mod names;
mod notify;
mod operations;
mod properties;
mod pull_points;
mod registrations;
mod reply;
mod security;
mod subscriptions;
mod topics;
mod vocabularies;
mod wsdl;

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
pub use demand::DemandSubscriber;

use self::dispatch::serve;
use crate::api::http::Services;

/// The routes at and below `/soap`. They authenticate their callers themselves, as credentials may be in the envelope.
pub fn routes() -> Router<Arc<Services>> {
    Router::new()
        .route("/soap", post(serve).get(wsdl::describe))
        .route("/soap/", post(serve))
        .route("/soap/{*entry}", post(serve))
}
