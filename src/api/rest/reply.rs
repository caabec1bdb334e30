//! Building the response for a resource: its status, its `ETag`, and its `Location` if it is new.

use axum::Json;
use axum::http::header::{ETAG, LOCATION};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::api::http::Services;
use crate::broker::registry::Versioned;
use crate::model::{Content, Kind, Position};

fn etag(version: Position) -> [(HeaderName, String); 1] {
    [(ETAG, format!("\"{}\"", version.0))]
}

/// Answers with JSON and an `ETag`. The status is 201 if the resource is new, and otherwise 200.
pub fn versioned<T: Serialize>(Versioned { value, version, is_new, .. }: Versioned<T>) -> Response {
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    (status, etag(version), Json(value)).into_response()
}

/// Answers like [`versioned`], and adds a `Location` if the entry is new.
pub fn resource<T: Serialize>(services: &Services, kind: Kind, resource: Versioned<T>) -> Response {
    let address = format!("{}{}/{}", services.delivery.settings.public_url, kind.path(), resource.id);
    (resource.is_new.then_some([(LOCATION, address)]), versioned(resource)).into_response()
}

impl IntoResponse for Versioned<Content> {
    fn into_response(self) -> Response {
        (etag(self.version), self.value).into_response()
    }
}
