//! The middleware that is around every request.
//!
//! It is one function, because each layer of middleware costs every request several allocations.

use std::panic::AssertUnwindSafe;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use tracing::Instrument;

use super::load::WorkReservation;
use super::logging::RequestLog;
use super::problem::explain_bare_error;
use crate::model::Error;

/// Runs a request in a span with its id, makes sure that a failure has a problem body, and logs the outcome.
pub async fn frame_request(mut request: Request, next: Next) -> Response {
    let log = RequestLog::start(request.headers());
    let method = request.method().clone();
    let uri = request.uri().clone();
    // The working memory is kept until the request is answered, because what is parsed from a body outlives the body.
    let reservation = WorkReservation::default();
    request.extensions_mut().insert(reservation.clone());

    let answer = AssertUnwindSafe(next.run(request)).catch_unwind().instrument(log.span.clone()).await;
    let response =
        answer.unwrap_or_else(|_| log.span.in_scope(|| Error::internal("a handler panicked").into_response()));
    log.finish(&method, uri.path(), explain_bare_error(&method, uri.path(), response))
}
