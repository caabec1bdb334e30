//! Errors as [RFC 9457](https://www.rfc-editor.org/rfc/rfc9457) problem details.

use axum::Json;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::{Error, ErrorKind, excerpt, suggestion};

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused. A refused request changes nothing.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    #[schema(examples("about:blank"))]
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Names the field, line or token at fault, and says how to fix it.
    detail: String,
}

fn problem(status: StatusCode, detail: String) -> Response {
    let body = Problem {
        r#type: "about:blank",
        title: status.canonical_reason().unwrap_or("Error"),
        status: status.as_u16(),
        detail,
    };
    (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(body)).into_response()
}

/// The HTTP status for each kind of error.
pub fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Unreadable => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::NotAcceptable => StatusCode::NOT_ACCEPTABLE,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
        ErrorKind::OverLimit => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::UnsupportedMedia => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        ErrorKind::Invalid | ErrorKind::Usage => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::OverQuota(_) => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// The text of an error that its caller may see. The cause of an internal error goes only to the log.
pub fn public_detail(error: &Error) -> &str {
    match error.kind {
        ErrorKind::Internal => "the gateway failed; its log has the cause, under this response's X-Request-Id",
        _ => &error.detail,
    }
}

/// Builds the error for an unknown name, and suggests the nearest known one. `what` is a noun such as `field`.
pub fn unknown_name(what: &str, name: &str, known: &[&str]) -> Error {
    let name = excerpt(name, 60);
    let hint = suggestion(&name, known.iter().copied());
    Error::invalid(format!("the {what} `{name}` is unknown; {hint}"))
}

impl IntoResponse for Error {
    /// The error itself is kept in the response's extensions, where the audit log finds it.
    fn into_response(self) -> Response {
        let header = match self.kind {
            ErrorKind::Unauthenticated => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"infod\""))),
            ErrorKind::OverQuota(seconds) => Some((RETRY_AFTER, seconds.into())),
            ErrorKind::Unavailable => Some((RETRY_AFTER, 1.into())),
            ErrorKind::Internal => {
                tracing::error!(error = self.detail, "a request failed");
                None
            }
            _ => None,
        };
        let mut response = problem(status_of(self.kind), public_detail(&self).to_owned());
        response.headers_mut().extend(header);
        response.extensions_mut().insert(self);
        response
    }
}

/// Gives a problem body to an error response that the router or another layer has made without one.
pub fn explain_bare_error(method: &Method, path: &str, response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.extensions().get::<Error>().is_some() {
        return response;
    }
    let path = excerpt(path, 200);
    let (mut parts, _) = response.into_parts();
    let detail = match status {
        StatusCode::NOT_FOUND => format!("this version has no route {path}; /docs lists those that it has"),
        StatusCode::METHOD_NOT_ALLOWED => {
            format!("{path} does not take {method}; the Allow header lists what it takes")
        }
        _ => format!("the request for {path} cannot be served"),
    };
    parts.headers.remove(CONTENT_LENGTH);
    parts.headers.remove(CONTENT_TYPE);
    (parts, problem(status, detail)).into_response()
}
