//! Conversions between HTTP messages and the content that the broker works with.

use axum::http::HeaderMap;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};

use crate::engine::formats::records::{Record, cloud_events};
use crate::model::{Content, Result};

/// Reads the `ce-` headers of a CloudEvent in binary mode. Returns `None` if the request has none.
pub fn cloud_event_attributes(headers: &HeaderMap) -> Result<Option<Record>> {
    cloud_events::in_headers(headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())))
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
