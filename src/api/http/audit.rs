//! Recording refused requests in the audit log.

use axum::http::Method;
use axum::response::Response;

use super::logging::loggable_path;
use super::problem::status_of;
use super::services::Services;
use crate::model::{AuditRecord, Error, ErrorKind, Owner};

/// Writes an audit record if `response` refuses the request, and returns the response unchanged. Server errors and "not
/// found" are not refusals. `caller_name` is `None` if unknown.
pub async fn audit_refusal(
    services: &Services,
    caller_name: Option<Owner>,
    method: &Method,
    path: &str,
    response: Response,
) -> Response {
    let Some(error) = response.extensions().get::<Error>() else { return response };
    let status = status_of(error.kind);
    let reason = match error.kind {
        ErrorKind::Unauthenticated | ErrorKind::Forbidden | ErrorKind::OverQuota(_) => error.detail.as_str(),
        // The detail of any other refusal may quote what was sent, whose label is not known. So only the status is
        // recorded.
        kind if status.is_client_error() && kind != ErrorKind::NotFound => {
            status.canonical_reason().unwrap_or_default()
        }
        _ => return response,
    };
    let target = format!("{method} {}", loggable_path(path));
    let label = error.label.clone();
    let refusal = AuditRecord::new(caller_name, AuditRecord::REFUSED, target, reason.to_owned());
    // Boxing keeps what is rarely needed out of the future of every request.
    Box::pin(services.registry.record_refusal(AuditRecord { status: Some(status.as_u16()), label, ..refusal })).await;
    response
}
