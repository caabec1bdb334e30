//! One line in the log for each request, and an id that ties other lines to it.
//!
//! Headers, query strings and bodies are never logged: they hold tokens, queries and payloads.

use std::time::Instant;

use axum::extract::Request;
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use tracing::{Instrument, field};

use crate::model::{Id, excerpt};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Shortens a path for a log, and hides a record's key in it, because the key is part of the record's content.
pub fn loggable_path(path: &str) -> String {
    let segments: Vec<_> = path.splitn(6, '/').collect();
    match segments[..] {
        ["", "v1", "data-sources", id, "records", _] => format!("/v1/data-sources/{}/records/…", excerpt(id, 200)),
        _ => excerpt(path, 300),
    }
}

/// Middleware that runs a request in a span with its id, and logs the outcome. It keeps the caller's `X-Request-Id` if
/// that is a valid id, and returns the id in the same header.
pub async fn log_request(request: Request, next: Next) -> Response {
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()?.parse().ok());
    let id: Id = given.unwrap_or_else(Id::generate);
    let method = request.method().clone();
    let path = loggable_path(request.uri().path());
    let span = tracing::error_span!("request", request_id = %id, caller = field::Empty);
    let started = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;
    let status = response.status().as_u16();
    let ms = started.elapsed().as_micros() as f64 / 1000.0;
    span.in_scope(|| match path.as_str() {
        "/healthz" | "/readyz" if status == 200 => tracing::debug!(%method, path, status, ms, "answered"),
        _ => tracing::info!(%method, path, status, ms, "answered"),
    });
    response.headers_mut().extend(HeaderValue::try_from(id.as_str()).ok().map(|id| (REQUEST_ID, id)));
    response
}
