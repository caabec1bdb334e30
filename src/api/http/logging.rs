//! One line in the log for each request, and an id that ties other lines to it.
//!
//! Headers, query strings and bodies are never logged: they hold tokens, queries and payloads.

use std::time::Instant;

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::response::Response;
use tracing::{Span, field};

use crate::model::{Id, excerpt};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Shortens a path for a log, and hides a record's key in it, because the key is part of the record's content.
pub fn loggable_path(path: &str) -> String {
    match path.strip_prefix("/v1/data-sources/").and_then(|rest| rest.split_once('/')) {
        Some((id, rest)) if rest.starts_with("records/") => format!("/v1/data-sources/{}/records/…", excerpt(id, 200)),
        _ => excerpt(path, 300),
    }
}

/// A request that is under way, and is logged when it is answered.
pub struct RequestLog {
    id: Id,
    /// The request's work runs in this span, so that each line that it logs has the id.
    pub span: Span,
    started: Instant,
}

impl RequestLog {
    /// Keeps the caller's `X-Request-Id` if that is a valid id.
    pub fn start(headers: &HeaderMap) -> Self {
        let given = headers.get(REQUEST_ID).and_then(|id| id.to_str().ok()?.parse().ok());
        let id: Id = given.unwrap_or_else(Id::generate);
        let span = tracing::error_span!("request", request_id = id.as_str(), caller = field::Empty);
        Self { id, span, started: Instant::now() }
    }

    /// Logs the outcome, and returns the response with the request's id.
    pub fn finish(self, method: &Method, path: &str, mut response: Response) -> Response {
        let Self { id, span, started } = self;
        let method = method.as_str();
        let status = response.status().as_u16();
        let ms = started.elapsed().as_micros() as f64 / 1000.0;
        match path {
            "/healthz" | "/readyz" if status == 200 => {
                tracing::debug!(parent: &span, method, path, status, ms, "answered")
            }
            _ => tracing::info!(parent: &span, method, path = loggable_path(path), status, ms, "answered"),
        }
        response.headers_mut().extend(HeaderValue::try_from(id.as_str()).ok().map(|id| (REQUEST_ID, id)));
        response
    }
}
