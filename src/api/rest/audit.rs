//! The route that reads the audit log.

use axum::Json;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::Paging;
use super::{App, Routes};
use crate::api::http::problem::unknown_name;
use crate::broker::registry::{AuditLine, Page};
use crate::model::{AuditRecord, Result, parse_time};
use crate::storage::AuditQuery;

/// The one route under `/v1/admin` that is open to a role other than `admin`.
pub const AUDIT_ROUTE: &str = "/v1/admin/audit";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(audit_log))
}

/// Read the audit log
#[utoipa::path(get, path = AUDIT_ROUTE, tag = "Access",
    params(
        Paging,
        ("who" = Option<String>, Query, description = "Only lines about the principal with this name"),
        ("action" = Option<String>, Query, description = "`created`, `replaced`, `deleted`, `recalled`, `refused` or `configured`"),
        ("target" = Option<String>, Query,
            description = "Only lines whose target contains this text, such as `/subscriptions/`"),
        ("since" = Option<String>, Query, format = DateTime),
        ("until" = Option<String>, Query, format = DateTime),
    ),
    responses((status = OK, description = "One page, the newest first", body = Page<AuditLine>)))]
async fn audit_log(app: App, caller: Caller, query: Query) -> Result<Json<Page<AuditLine>>> {
    let action = |text: &str| {
        let known = AuditRecord::ACTIONS.into_iter().find(|action| *action == text);
        known.ok_or_else(|| unknown_name("action", text, &AuditRecord::ACTIONS))
    };
    let wanted = AuditQuery {
        who: query.get("who")?,
        action: query.read("action", action)?,
        target: query.text("target").map(str::to_owned),
        since: query.read("since", parse_time)?,
        until: query.read("until", parse_time)?,
        before: query.cursor()?,
        limit: query.limit()?,
    };
    app.registry.audit_log(&caller, wanted).await.map(Json)
}
