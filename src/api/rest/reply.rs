//! Resources as responses, with their versions and addresses.

use axum::Json;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, LOCATION, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::Services;
use crate::broker::registry::Versioned;
use crate::model::{Content, Kind, Position};

fn etag(version: Position) -> [(HeaderName, String); 1] {
    [(ETAG, format!("\"{}\"", version.0))]
}

/// 201 if it is new, else 200.
pub fn versioned<T: Serialize>(Versioned { value, version, is_new, .. }: Versioned<T>) -> Response {
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    (status, etag(version), Json(value)).into_response()
}

/// As [`versioned`], with the address of an entry that is new.
pub fn resource<T: Serialize>(services: &Services, kind: Kind, resource: Versioned<T>) -> Response {
    let address = format!("{}{}/{}", services.delivery.settings.public_url, kind.path(), resource.id);
    (resource.is_new.then_some([(LOCATION, address)]), versioned(resource)).into_response()
}

impl IntoResponse for Versioned<Content> {
    fn into_response(self) -> Response {
        (etag(self.version), self.value).into_response()
    }
}

impl IntoResponse for Content {
    /// Users' text, which a browser must not run.
    fn into_response(self) -> Response {
        let headers = [
            (CONTENT_TYPE, self.media_type.as_str()),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CONTENT_SECURITY_POLICY, "sandbox"),
        ];
        (headers, self.bytes).into_response()
    }
}
