//! Conversions between HTTP messages and the content that the broker works with.

use axum::http::HeaderMap;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};

use crate::engine::formats::records::{Record, cloud_events};
use crate::model::{Attributes, Content, Result};

/// Reads the `ce-` headers of a CloudEvent in binary mode. Returns `None` if the request has none.
pub fn cloud_event_attributes(headers: &HeaderMap) -> Result<Option<Record>> {
    cloud_events::in_headers(headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())))
}

/// Reads the headers of W3C Trace Context, if they are valid.
pub fn trace_context(headers: &HeaderMap) -> Attributes {
    let Some(parent) = headers.get("traceparent").and_then(|value| value.to_str().ok()) else {
        return Attributes::default();
    };
    let state: Vec<_> = headers.get_all("tracestate").iter().filter_map(|value| value.to_str().ok()).collect();
    let stated = [("traceparent", parent.to_owned()), ("tracestate", state.join(","))];
    let stated =
        stated.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.to_owned(), value));
    stated.collect::<Attributes>().trace_context().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl IntoResponse for Content {
    /// The content may be a user's, so the headers forbid a browser to run it or to guess its type.
    fn into_response(self) -> Response {
        let headers = [
            (CONTENT_TYPE, self.media_type.as_str()),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CONTENT_SECURITY_POLICY, "sandbox"),
        ];
        (headers, self.bytes).into_response()
    }
}
